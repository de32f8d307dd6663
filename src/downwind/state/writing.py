"""A load's rows in the log."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from downwind.schedule.history import Load
from downwind.state.layout import RECENT, has_recent_loads
from downwind.state.tables import log_table
from downwind.warehouses.plain import plain
from downwind.warehouses.protocol import Session

# Redshift holds 65,535 bytes of text.
_LONGEST_MESSAGE, _LONGEST_SAMPLE = 10_000, 60_000

Rows = Sequence[Mapping[str, Any]]
Entry = Mapping[str, Rows]
"""Rows that were written together, by the log's table."""


def write_load(session: Session, load: Load, checks: Rows = (), files: Rows = (), measures: Rows = ()) -> Entry:
    """Belongs in the transaction that publishes. Call `Log.committed` after it, with what this returns."""
    owner = {"load_id": load.load_id, "table_name": load.table_name}
    inputs = {
        name: {key: value for key, value in vars(used).items() if value or key == "tick"}
        for name, used in load.inputs.items()
    }
    texts = {
        "inputs": json.dumps(plain(inputs)),
        "error": cut(load.error),
        "warnings": _storable(json.dumps(load.warnings, ensure_ascii=False)) if load.warnings else None,
        "basis": json.dumps(vars(load.basis)) if load.basis and fits(vars(load.basis)) else None,
        "refresh_reason": cut(load.refresh_reason),
        "notes": json.dumps(load.notes) if load.notes else None,
        "column_families": json.dumps(load.column_families) if load.column_families else None,
        "comments": json.dumps(load.comments) if load.comments and fits(load.comments) else None,
        "column_types": json.dumps(load.column_types) if load.column_types and fits(load.column_types) else None,
        "grants": json.dumps(load.grants) if load.grants else None,
    }
    loads = [{**vars(load), **texts}]
    for name in ["loads", RECENT] if has_recent_loads(session) else ["loads"]:
        session.insert(log_table(session, name), loads)
    # By these, a read of the other tables is narrowed without a join.
    dated, numbered = {**owner, "logged_at": load.finished_at}, {**owner, "load_number": load.number}
    results = [{**dated, **check, **findings(check)} for check in checks]
    session.insert(log_table(session, "checks"), results)
    session.insert(log_table(session, "files"), [{**numbered, **file} for file in files])
    session.insert(log_table(session, "measures"), [{**dated, **measure} for measure in measures])
    return {"loads": loads, "checks": results}


def write_drop(session: Session, load: Load, now: datetime) -> None:
    """Says that the table which that load published is gone, so that a later one of its name is not taken for ours."""
    row = {"load_id": load.load_id, "table_name": load.table_name, "dropped_at": now}
    session.insert(log_table(session, "drops"), [row])


def abridged(warnings: Mapping[str, str]) -> dict[str, str]:
    """Short enough for the load's own row. Its checks' rows have them whole."""
    return {name[:150]: message[:350] for name, message in list(warnings.items())[:30]}


def cut(text: str | None) -> str | None:
    return text and _storable(text[:_LONGEST_MESSAGE])


def fits(value: object) -> bool:
    """Whether it can be stored as JSON in one column."""
    return len(json.dumps(value)) <= _LONGEST_SAMPLE


def _storable(text: str) -> str:
    """A message may quote a file's name that is not UTF-8, which no warehouse takes."""
    return text.encode(errors="backslashreplace").decode()


def findings(check: Mapping[str, Any]) -> dict[str, Any]:
    rows = list(check["sample"])
    while not fits(rows):
        del rows[len(rows) * 9 // 10 :]
    return {"message": cut(check["message"]), "sample": json.dumps(rows)}
