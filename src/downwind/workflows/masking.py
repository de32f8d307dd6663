"""Keeps the outputs that a step marks `secret` out of what the service shows."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote

from downwind.workflows.expressions import strings
from downwind.workflows.faults import JsonPath

MASK = "***"

Secret = bool | Sequence[str]
"""All of a step's outputs, or those at these paths."""

# Hiding anything shorter wherever it occurs would garble other values.
_SHORTEST = 6


def secret_texts(outputs: Any, secret: Secret) -> Iterator[str]:
    for place, text in strings(outputs):
        if len(text) >= _SHORTEST and _covers(secret, place):
            yield text


def without_secrets(value: Any, secret: Secret, place: JsonPath = ()) -> Any:
    """A step's own outputs, with those that are secret masked."""
    # An answer that could not be parsed is text, with the secret somewhere in it.
    if place and (_covers(secret, place) or (isinstance(value, str) and _leads_into(secret, place))):
        return MASK
    if secret and isinstance(value, dict):
        return {key: without_secrets(item, secret, (*place, key)) for key, item in value.items()}
    if secret and isinstance(value, list):
        return [without_secrets(item, secret, (*place, index)) for index, item in enumerate(value)]
    return value


def _covers(secret: Secret, place: JsonPath) -> bool:
    if isinstance(secret, bool):
        return secret
    # Also without the positions in lists, as `rows.token` stands for that of every row.
    spellings = _dotted(place), _dotted([key for key in place if isinstance(key, str)])
    return any(own.startswith(f"{path}.") for path in secret for own in spellings)


def _leads_into(secret: Secret, place: JsonPath) -> bool:
    return not isinstance(secret, bool) and any(path.startswith(_dotted(place)) for path in secret)


def _dotted(keys: Iterable[str | int]) -> str:
    return "".join(f"{key}." for key in keys)


class Masker:
    """Hides secrets where other steps have repeated them: in their outputs, errors and logs."""

    def __init__(self, secrets: Iterable[str]):
        forms = {form for text in secrets for form in (text, json.dumps(text)[1:-1], quote(text, safe=""))}
        whole = map(re.escape, sorted(forms, key=len, reverse=True))
        # An error cuts short a long value that it quotes.
        cut = {f"{re.escape(form[:_SHORTEST])}[^`…]{{0,200}}…" for form in forms}
        self._pattern = re.compile("|".join([*whole, *cut])) if forms else None

    def __call__(self, value: Any) -> Any:
        if self._pattern is None:
            return value
        if isinstance(value, dict):
            return {self(key): self(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self, value))
        return self._pattern.sub(MASK, value) if isinstance(value, str) else value
