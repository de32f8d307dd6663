"""Copies as much of the log as a query in the SQL box can read: its tables, its columns, and the chosen days."""

import re
from collections.abc import Iterator
from datetime import datetime

import pyarrow as pa
from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from downwind import sql
from downwind.errors import UsageError, count
from downwind.state.migrations import is_laid_out, log_rows
from downwind.state.tables import COLUMNS
from downwind.warehouses.protocol import Session

MAX_VALUES = 25_000_000

_TIMES = ("finished_at", "raised_at", "dropped_at", "logged_at")
# Each of these reads columns that the query does not name.
_UNNAMED = (exp.Columns, exp.PositionalColumn, exp.Pivot, exp.Summarize, exp.Describe)
_CATALOG = re.compile(r"information_schema|(duckdb|pragma|pg|sqlite)_")


def columns_needed(query: str) -> dict[str, list[str]]:
    """By table. Where there is any doubt, that is all of a table's columns."""
    words = set(re.findall(r"\w+", query.lower()))
    # These two functions take a query or a table's name from any expression.
    if re.search(r"(?i)\bquery(_table)?\W*\(", query):
        return {name: list(columns) for name, columns in COLUMNS.items()}
    whole = {name: list(columns) for name, columns in COLUMNS.items() if name in words}
    try:
        tree = parse_one(query, dialect="duckdb")
    except (SqlglotError, RecursionError):
        return whole
    if isinstance(tree, exp.Describe) and isinstance(tree.this, exp.Table):
        return {}
    if not isinstance(tree, exp.Query) or any(map(_CATALOG.match, words)) or _reads_unnamed_columns(tree):
        return whole
    # One column is enough to count rows by, and the time is narrow.
    return {
        name: [column for column in columns if column in words] or [_time_of(name) or columns[0]]
        for name, columns in whole.items()
    }


def _reads_unnamed_columns(tree: exp.Expr) -> bool:
    tables = [table for table in tree.find_all(exp.Table) if table.name.lower() in COLUMNS]
    # As a column, a table's name stands for its whole row.
    rows = {table.alias_or_name.lower() for table in tables}
    return (
        tree.find(*_UNNAMED) is not None
        or any(not isinstance(star.parent, exp.Count) for star in tree.find_all(exp.Star))
        or any(join.method for join in tree.find_all(exp.Join))
        or any(alias.columns for alias in tree.find_all(exp.TableAlias))
        or any(column.name.lower() in rows for column in tree.find_all(exp.Column))
    )


def copy_rows(session: Session, name: str, columns: list[str], since: datetime, timezone: str) -> pa.Table:
    queries = [sql.columns_of(log_rows(session, name), columns, where=own) for own in _recent(session, name, since)]
    size = sum(map(session.count, queries))
    if size * len(columns) > MAX_VALUES:
        raise UsageError(
            f"`{name}` has {size:,} rows in those days, and the query needs {count(len(columns), 'column')} of it. "
            f"The SQL box copies at most {MAX_VALUES:,} values of a table",
            "choose fewer days, name the columns in place of `*`, or use `downwind query`",
        )
    return pa.concat_tables(session.arrow(query, timezone) for query in queries)


def _recent(session: Session, name: str, since: datetime) -> Iterator[exp.Expr]:
    """Conditions that each pick some of the table's recent rows, and no row twice."""
    start, time = sql.cast(sql.text(str(since)), session.dialect.own_type("timestamptz")), _time_of(name)
    same = sql.column("load_id", "l").eq(sql.column("load_id", "t"))
    of_recent_load = sql.exists(log_rows(session, "loads"), "l", same, sql.column("finished_at", "l") >= start)
    if time is None:
        yield of_recent_load if "load_id" in COLUMNS[name] else exp.true()
        return
    yield sql.column(time, "t") >= start
    # Before the log's format 3, such a row had no time but its load's. Laying a log out fills that in.
    if time == "logged_at" and "load_id" in COLUMNS[name] and not is_laid_out(session):
        yield sql.all_of([sql.is_null(sql.column(time, "t")), of_recent_load])


def _time_of(name: str) -> str | None:
    return next((column for column in _TIMES if column in COLUMNS[name]), None)
