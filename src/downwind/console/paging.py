"""Long lists come a page at a time, and the address says which."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import quote, urlencode

from fastapi import Request

from downwind.errors import UsageError

T = TypeVar("T")


def address(request: Request, **changes: object) -> str:
    """Of this page, with other values for some parameters. One that is None or empty is left out."""
    pairs = [pair for pair in request.query_params.multi_items() if pair[0] not in changes]
    for name, value in changes.items():
        pairs += [(name, str(own)) for own in (value if isinstance(value, list) else [value]) if own not in (None, "")]
    return quote(request.url.path) + (f"?{urlencode(pairs)}" if pairs else "")


@dataclass(frozen=True)
class Page(Generic[T]):
    items: Sequence[T]
    first: int
    """The place of its first item in the whole list, from 1."""
    total: int
    previous: str | None
    next: str | None

    @classmethod
    def of(cls, items: Sequence[T], request: Request, parameter: str, size: int = 100) -> "Page[T]":
        """Past the end is the last page, as a list may shrink while it is open."""
        text = request.query_params.get(parameter) or "1"
        if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
            raise UsageError(f"`{parameter}` is `{text}`, which is not a page's number", "give a whole number from 1")
        last = max(-(-len(items) // size), 1)
        number = min(int(text), last)
        start = (number - 1) * size

        def to(other: int) -> str | None:
            return address(request, **{parameter: other if other > 1 else None}) if 1 <= other <= last else None

        return cls(items[start : start + size], start + 1, len(items), to(number - 1), to(number + 1))
