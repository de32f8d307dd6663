"""A function's dicts, written as JSON Lines, so that they get the types that a file would.

Arrow's own inference is not used: it takes its columns from the first row, and drops a time's zone to match others.
"""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any
from uuid import UUID

from downwind.errors import DownwindError, listed
from downwind.producers.extraction.rows import Request, Rows, no_rows
from downwind.producers.files.jsonl import read_jsonl

_EXACT_IN_A_DOUBLE = 2**53
_KNOWN = {Decimal: "DECIMAL", bytes: "BLOB", timedelta: "INTERVAL"}


class _Long:
    """Marks a column with an integer that a double would change."""


class DictRows:
    def __init__(self, path: Path):
        self.path = path
        self.rows = 0
        self._kinds: dict[str, set[type]] = defaultdict(set)
        self._encode = json.JSONEncoder(default=_as_text, separators=(",", ":"), check_circular=False).encode
        self._file = path.open("w")

    def write(self, row: Mapping[str, Any]) -> None:
        for name, value in row.items():
            kind = type(value)
            self._kinds[name].add(_Long if kind is int and abs(value) > _EXACT_IN_A_DOUBLE else kind)
        try:
            self._file.write(self._encode(row if type(row) is dict else dict(row)) + "\n")
        except (TypeError, ValueError, RecursionError) as error:
            name = next((name for name, value in row.items() if not self._is_storable({name: value})), "")
            fix = "yield text, numbers, Decimals, bytes, dates, times, UUIDs, lists and dicts"
            raise DownwindError(f"column `{name}` holds what cannot be stored: {error}", fix) from None
        self.rows += 1

    def close(self) -> None:
        self._file.close()

    def read(self, request: Request) -> Rows | None:
        if not self.rows:
            return no_rows(request)
        known = {str(name): kind for name, kinds in self._kinds.items() if (kind := _known_type(name, kinds))}
        as_text = dict.fromkeys(map(str.lower, known), "VARCHAR")
        rows = read_jsonl(replace(request, declared={**request.declared, **as_text}))
        if rows:
            rows.known = known
            rows.text = {name: kinds for name, kinds in rows.text.items() if name not in known}
        return rows

    def _is_storable(self, value: Any) -> bool:
        try:
            return bool(self._encode(value))
        except (TypeError, ValueError, RecursionError):
            return False


def _known_type(name: str, kinds: set[type]) -> str | None:
    kinds = kinds - {type(None)}
    if kinds <= {Decimal, _Long, int, float} and (Decimal in kinds or {_Long, float} <= kinds):
        return "DECIMAL"
    special = kinds & _KNOWN.keys()
    if special and len(kinds) > 1:
        names = sorted("int" if kind is _Long else kind.__name__ for kind in kinds)
        raise DownwindError(f"column `{name}` holds {listed(names)}", "yield one type of value in each column")
    return _KNOWN[special.pop()] if special else None


def _as_text(value: Any) -> Any:
    match value:
        case Decimal():
            return f"{value:f}"
        case date() | time():
            return value.isoformat()
        case bytes():
            return value.hex()
        case timedelta():
            if value % timedelta(microseconds=1):  # pandas' kind can have nanoseconds.
                raise ValueError(f"the duration {value}, which is finer than a microsecond")
            return f"{value // timedelta(microseconds=1)} microseconds"
        case UUID():
            return str(value)
        case Enum():
            return value.value
        case Mapping():
            return dict(value)
    raise TypeError(f"a {type(value).__name__}")
