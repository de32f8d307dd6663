"""Runs a user's query on a copy of the log, in a process that can reach neither files nor the warehouse."""

import json
import os
import pickle
import re
import subprocess
import sys
import threading
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

import duckdb
import pyarrow as pa
from sqlglot import exp

from downwind import sql
from downwind.console.charts import Chart
from downwind.console.reader import WarehouseReader
from downwind.errors import UsageError
from downwind.state.migrations import log_rows
from downwind.state.tables import COLUMNS
from downwind.warehouses.protocol import Session, Warehouse

MAX_ROWS_COPIED = 500_000
SECONDS = 15

_ARROW = {
    "text": pa.string(),
    "bigint": pa.int64(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "timestamptz": pa.timestamp("us", "UTC"),
}
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class SqlBoxResult:
    names: list[str]
    kinds: list[str]
    """Each is number, time or text."""
    rows: list[list[Any]]
    more: bool


def ask(reader: WarehouseReader, query: str, days: int) -> SqlBoxResult:
    context = reader.context()
    since = sql.cast(
        sql.text(str(context.now() - timedelta(days=days))), context.warehouse.dialect.own_type("timestamptz")
    )
    with _one_at_a_time:
        with reader.reading() as session:
            named = [name for name in COLUMNS if re.search(rf"\b{name}\b", query, re.IGNORECASE)]
            tables = {name: _copy(context.warehouse, session, name, since) for name in named}
        job = pickle.dumps((query, context.project.settings.timezone, tables))
        command = [sys.executable, "-P", "-m", "downwind.console.sql_process"]
        try:
            done = subprocess.run(command, input=job, capture_output=True, timeout=SECONDS, env=_environment())
        except subprocess.TimeoutExpired:
            raise UsageError(
                f"the query took more than {SECONDS} seconds", "simplify the query, or choose fewer days"
            ) from None
    if done.returncode:
        raise UsageError("the query needed too much memory", "simplify the query, or choose fewer days")
    found = json.loads(done.stdout)
    if "error" in found:
        raise UsageError(found["error"])
    return SqlBoxResult(**found)


def chart_of(answer: SqlBoxResult) -> Chart | None:
    """Each column of numbers against the first column. If the columns are x, a name and a number, a line per name."""
    numbers = [index for index, kind in enumerate(answer.kinds) if index and kind == "number"]
    bars = answer.kinds[0] == "text"
    series = defaultdict(list)
    for row in (row for row in answer.rows if row[0] is not None):
        for index in (index for index in numbers if isinstance(row[index], int | float)):
            name = str(row[1]) if answer.kinds[1:] == ["text", "number"] else answer.names[index]
            series[name].append((row[0], row[index]))
    title = f"{', '.join(answer.names[index] for index in numbers)} by {answer.names[0]}"
    x: Any = "category" if bars else answer.kinds[0]
    return Chart(title, series, x, bars, height=260) if series else None


def _copy(warehouse: Warehouse, session: Session, name: str, since: exp.Expr) -> pa.Table:
    columns = COLUMNS[name]
    if own := next((column for column in ("finished_at", "raised_at") if column in columns), None):
        recent: exp.Expr = sql.column(own, "t") >= since
    else:
        same = sql.column("load_id", "l").eq(sql.column("load_id", "t"))
        recent = sql.exists(log_rows(session, "loads"), "l", same, sql.column("finished_at", "l") >= since)
    query = sql.columns_of(log_rows(session, name), columns, where=recent)
    size = session.count(query)
    if size > MAX_ROWS_COPIED:
        message = f"`{name}` has {size:,} rows in those days, and the SQL box copies at most {MAX_ROWS_COPIED:,}"
        raise UsageError(message, "choose fewer days, or use `downwind query`")
    if isinstance(session.driver, duckdb.DuckDBPyConnection):
        return session.driver.sql(warehouse.dialect.render(query)).to_arrow_table()
    rows = session.fetch(query)
    arrays = [pa.array([row[index] for row in rows], _ARROW[kind]) for index, kind in enumerate(columns.values())]
    return pa.table(arrays, names=list(columns))


def _environment() -> dict[str, str]:
    """Only what Python needs to find the packages, so that no secret is passed on."""
    return {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONDONTWRITEBYTECODE": "1"}
