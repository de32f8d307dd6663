"""How a table's definition changed from one published build to the next."""

from dataclasses import dataclass
from datetime import datetime
from difflib import unified_diff

from downwind.project.definition import Definition
from downwind.project.table import Table
from downwind.state.definitions import Redefinition, read_definitions, read_redefinitions
from downwind.warehouses.protocol import Session

_SETTINGS = ("load", "key", "cursor", "types", "dialect", "inputs")


@dataclass(frozen=True)
class Redefinitions:
    published: list[Redefinition]
    """Newest first."""
    definitions: dict[str, Definition]
    """By hash, those that the log has kept."""


@dataclass(frozen=True)
class Change:
    summary: str
    diff: str = ""
    load_id: str | None = None
    """None for an edit that has not been built."""
    published_at: datetime | None = None


def read(session: Session, name: str) -> Redefinitions:
    published = read_redefinitions(session, name)
    stored = read_definitions(session, {own.rows for own in published})
    return Redefinitions(published, {hashed: own for (table, hashed), own in stored.items() if table == name})


def unbuilt_change(table: Table, found: Redefinitions) -> Change | None:
    """Between the live table and its file."""
    live, now = found.published[0] if found.published else None, table.fingerprint
    if live is None or now.same(live.rows, live.checks):
        return None
    if now.same_rows(live.rows):
        return Change("Its checks or build settings have been edited.")
    return Change(*_compared(found.definitions.get(live.rows), Definition.of(table)))


def change(own: Redefinition, found: Redefinitions) -> Change:
    where, after = (own.load_id, own.published_at), found.definitions.get(own.rows)
    if own.earlier_rows is None:
        return Change("First published.", _diff([], _lines(after)) if after else "", *where)
    if own.earlier_checks is None and own.checks is not None:
        return Change("First built since an upgrade, so any change with it is not known.", "", *where)
    if own.earlier_rows == own.rows:
        return Change("Its checks or build settings changed.", "", *where)
    return Change(*_compared(found.definitions.get(own.earlier_rows), after), *where)


def _compared(before: Definition | None, after: Definition | None) -> tuple[str, str]:
    if before is None or after is None:
        return "Its definition changed. The log does not have both versions.", ""
    diff = _diff(_lines(before), _lines(after))
    return (
        "Its definition changed." if diff else "Its source, its code or a setting that decides its rows changed.",
        diff,
    )


def _lines(definition: Definition) -> list[str]:
    settings = {name: getattr(definition, name) for name in _SETTINGS}
    shown = [f"{name}: {', '.join(own) if isinstance(own, list) else own}" for name, own in settings.items() if own]
    return [*shown, "", *(definition.sql or "").strip().splitlines()]


def _diff(before: list[str], after: list[str]) -> str:
    """Without its two lines of file names."""
    return "\n".join(list(unified_diff(before, after, lineterm=""))[2:])
