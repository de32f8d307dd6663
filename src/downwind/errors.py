"""Faults that users can mend. Each keeps place, cause and fix apart, so that any interface can show it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

_MAX_CHOICES = 12


@dataclass(frozen=True)
class Problem:
    message: str
    fix: str | None = None
    file: str | None = None
    line: int | None = None
    # A breach of the naming convention fails `validate`, but stops no build.
    severity: Literal["error", "convention", "warning"] = "error"

    def __str__(self) -> str:
        place = "".join(f"{part}:" for part in (self.file, self.line) if part)
        label = "warning:" if self.severity == "warning" else ""
        text = " ".join(part for part in (place, label, self.message) if part)
        return f"{text}\n  fix: {self.fix}" if self.fix else text


class DownwindError(Exception):
    exit_code = 1
    temporary = False

    def __init__(self, message: str, fix: str | None = None, *, file: str | None = None, line: int | None = None):
        self.problem = Problem(message, fix, file, line)
        super().__init__(message)

    @property
    def problems(self) -> Sequence[Problem]:
        return [self.problem]

    def __str__(self) -> str:
        return str(self.problem)


class TemporaryError(DownwindError):
    """Trying again may work with nothing changed."""

    temporary = True


class UsageError(DownwindError):
    exit_code = 2


class InvalidProjectError(UsageError):
    def __init__(self, problems: Sequence[Problem]):
        super().__init__(f"the project has {count(len(problems), 'error')}")
        self._problems = problems

    @property
    def problems(self) -> Sequence[Problem]:
        return self._problems


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    names = list(names)
    rest = f" and {len(names) - _MAX_CHOICES} more" if len(names) > _MAX_CHOICES else ""
    return ", ".join(f"`{name}`" for name in names[:_MAX_CHOICES]) + rest


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word.lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    match = nearest(word, choices)
    return f"did you mean `{match}`?" if match else f"use one of {listed(choices)}"
