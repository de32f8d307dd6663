"""Logs a load that something else has done."""

import math
import uuid
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from downwind import sql
from downwind.errors import UsageError
from downwind.project.connections import Connections
from downwind.project.layout import table_files
from downwind.project.table_file import table_name
from downwind.schedule.history import Load
from downwind.state.journal import Journal
from downwind.state.migrations import prepare_log
from downwind.state.reading import read_histories
from downwind.state.writing import write_load
from downwind.warehouses import open_warehouse


def record_load(connections: Connections, name: str, now: datetime, run_id: str, facts: Mapping[str, Any]) -> Load:
    """`facts` are `rows`, `rows_read` and `seconds`, as numbers or as a template gives them."""
    if name.count(".") != 1 or not all(name.split(".")):
        raise UsageError(f"`{name}` is not a table's name", "write it as schema.name")
    if name in map(table_name, table_files(connections.root)):
        raise UsageError(
            f"`{name}` is one of the project's tables, whose loads Downwind logs itself", "remove this task"
        )
    rows, read, seconds = (_number(fact, facts[fact]) for fact in ("rows", "rows_read", "seconds"))
    warehouse, settings, table = open_warehouse(connections), connections.settings, sql.table(name)
    with warehouse.session(f"recording a load of {name}") as session:
        prepare_log(session)
        last = read_histories(session, [name], settings.timezone, settings.day_starts, now)[name].last
        load = Load(
            load_id=uuid.uuid4().hex,
            table_name=name,
            number=last.number + 1 if last else 1,
            tick=None,
            outcome="published",
            started_at=now - timedelta(seconds=seconds or 0),
            finished_at=now,
            definition="",
            load="recorded",
            rows_read=None if read is None else int(read),
            rows_written=None if rows is None else int(rows),
            rows_total=session.count(table) if session.kind(table) else None,
            stage_seconds=seconds or 0,
            dag_run_id=run_id,
            project=settings.name,
        )
        with session.transaction():
            entry = write_load(session, load)
        Journal(warehouse).append(name, entry)
    return load


def _number(fact: str, value: Any) -> float | None:
    if value is None or value == "None":
        return None
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise UsageError(f"`{fact}` cannot be {str(value)[:50]!r}", "give it a number, or a template that makes one")
    return number
