"""Runs a user's query on a copy of the log, in a process that can reach neither files nor the warehouse."""

import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

from downwind.console.reader import WarehouseReader
from downwind.console.sql_copy import columns_needed, copy_rows
from downwind.errors import UsageError, suggest
from downwind.state.tables import COLUMNS

SECONDS = 15

_NO_TABLE = re.compile(r'Catalog Error: Table with name "?(.+?)"? does not exist')
_NO_CATALOG = re.compile(r'Binder Error: Catalog "(.+?)" does not exist')
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class SqlBoxResult:
    names: list[str]
    kinds: list[str]
    """Each is number, time or text."""
    rows: list[list[Any]]
    """A number is a `Decimal`, with every digit. Any other value is DuckDB's text for it."""
    more: bool


def ask(reader: WarehouseReader, query: str, days: int) -> SqlBoxResult:
    # DuckDB would take it for the query's end.
    if "\0" in query:
        raise UsageError("the query has a NUL character", "remove it, or write chr(0)")
    context, tables = reader.context(), {}
    since, timezone = context.now() - timedelta(days=days), context.project.settings.timezone
    with _one_at_a_time:
        if needed := columns_needed(query):
            with reader.reading() as session:
                tables = {name: copy_rows(session, name, own, since, timezone) for name, own in needed.items()}
        found = _in_sandbox(query, timezone, COLUMNS, tables)
    if "error" in found:
        raise _explained(found["error"], context.project.tables)
    kinds = found["kinds"]
    rows = [list(map(_value, row, kinds)) for row in found["rows"]]
    return SqlBoxResult(found["names"], kinds, rows, found["more"])


def _in_sandbox(*job: object) -> Any:
    command = [sys.executable, "-P", "-m", "downwind.console.sql_process"]
    # Only what Python needs to find the packages, so that no secret is passed on.
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONDONTWRITEBYTECODE": "1"}
    # A file with no name, as `subprocess` feeds a pipe only 4 KB at a time.
    with tempfile.TemporaryFile() as file:
        pickle.dump(job, file, pickle.HIGHEST_PROTOCOL)
        file.seek(0)
        try:
            done = subprocess.run(command, stdin=file, capture_output=True, timeout=SECONDS, env=environment)
        except subprocess.TimeoutExpired:
            message = f"the query took more than {SECONDS} seconds"
            raise UsageError(message, "simplify the query, or choose fewer days") from None
    if done.returncode:
        raise UsageError("the query needed too much memory", "simplify the query, or choose fewer days")
    return json.loads(done.stdout)


def _value(text: str | None, kind: str) -> Any:
    return Decimal(text) if kind == "number" and text and Decimal(text).is_finite() else text


def _explained(error: str, own_tables: Collection[str]) -> UsageError:
    """For a table that is not there, DuckDB would offer one of its own, such as pg_constraint."""
    if not (missing := _NO_TABLE.match(error) or _NO_CATALOG.match(error)):
        return UsageError(error)
    name = re.sub(r"(?i)^downwind\.", "", missing[1])
    elsewhere = "`downwind query` reads the warehouse's tables"
    if "." in name or missing.re is _NO_CATALOG or any(own.endswith(f".{name.lower()}") for own in own_tables):
        return UsageError(f"the SQL box sees only the log, and `{name}` is not part of it", elsewhere)
    return UsageError(f"the log has no table `{name}`", suggest(name, COLUMNS))
