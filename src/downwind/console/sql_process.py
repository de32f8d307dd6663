"""The process behind the SQL box. It reads a query and some tables from its input, and prints the answer."""

import json
import pickle
import re
import resource
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import accumulate
from typing import Any

import duckdb

from downwind.warehouses.plain import distinct_names

MAX_ROWS = 10_000

_MAX_BYTES, _MAX_CHARACTERS, _LONGEST_ERROR = 3 << 30, 20_000_000, 2000
_LOCKED_DOWN = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "1GB",
    "temp_directory": "",
    "threads": 2,
}
_QUERY_START = re.compile(r"(?is)(?>[\s(]|--[^\n]*|/\*.*?\*/)*+(select|from|with|(un)?pivot\w*|describe|summarize)\b")

Schema = Mapping[str, Mapping[str, str]]
"""The type of each column, by table."""


def answer(query: str, timezone: str, schema: Schema, tables: Mapping[str, Any]) -> dict[str, Any]:
    """`tables` has, in Arrow, the columns of the schema that the query may read."""
    try:
        return _run(query, timezone, schema, tables)
    except duckdb.BinderException:
        # With every column there, DuckDB can say which one was meant.
        _run(query, timezone, schema, {})
        raise


def _run(query: str, timezone: str, schema: Schema, tables: Mapping[str, Any]) -> dict[str, Any]:
    with _database(timezone, schema, tables) as copy:
        if not _is_one_query(copy, query):
            return {"error": "the box runs one SELECT, PIVOT, SHOW, DESCRIBE or SUMMARIZE"}
        result = copy.sql(query)
        # As DuckDB's own text, since Python would round or refuse some values: 14 months, infinity, the year 12000.
        texts = ", ".join(f"#{place}::varchar" for place, _ in enumerate(result.columns, 1))
        found = result.limit(MAX_ROWS + 1).project(texts).fetchall()
        sizes = accumulate(sum(len(value or "") for value in row) for row in found[:MAX_ROWS])
        rows = found[: sum(size <= _MAX_CHARACTERS for size in sizes)]
        if found and not rows:
            return {"error": f"the first row has more than {_MAX_CHARACTERS:,} characters"}
        kinds = [_kind(str(own)) for own in result.types]
        return {"names": distinct_names(result.columns), "kinds": kinds, "rows": rows, "more": len(found) > len(rows)}


def _is_one_query(copy: duckdb.DuckDBPyConnection, query: str) -> bool:
    """DuckDB takes SHOW, DESCRIBE and SUMMARIZE for a SELECT, but any statement with a PIVOT in it for several."""
    kinds = [statement.type for statement in copy.extract_statements(query)]
    if len(kinds) != 1:
        return False
    if kinds[0] == duckdb.StatementType.MULTI:
        return _QUERY_START.match(query) is not None
    return bool(kinds[0] == duckdb.StatementType.SELECT)


@contextmanager
def _database(timezone: str, schema: Schema, tables: Mapping[str, Any]) -> Iterator[duckdb.DuckDBPyConnection]:
    with duckdb.connect(config=_LOCKED_DOWN) as copy:  # type: ignore[arg-type]
        copy.execute("SET TimeZone = ?", [timezone])
        copy.execute("SET enable_progress_bar = false; CREATE SCHEMA downwind")
        for name, columns in schema.items():
            if name in tables:
                copy.register(name, tables[name])
            else:
                definitions = ", ".join(f'"{column}" {kind}' for column, kind in columns.items())
                copy.execute(f"CREATE TEMP TABLE {name} ({definitions})")
            copy.execute(f"CREATE VIEW downwind.{name} AS FROM temp.main.{name}")
        copy.execute("SET enable_external_access = false; SET lock_configuration = true")
        yield copy


def _kind(own: str) -> str:
    if re.fullmatch(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM|FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)", own):
        return "number"
    return "time" if re.fullmatch(r"DATE|TIMESTAMP[\w ]*", own) else "text"


if __name__ == "__main__":
    # The console ends a long query sooner, unless it has itself been stopped.
    signal.alarm(60)
    job = pickle.load(sys.stdin.buffer)
    # A second guard, in case DuckDB's own settings are bypassed: the process may not write to any file.
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (_MAX_BYTES, _MAX_BYTES))
    try:
        print(json.dumps(answer(*job)))
    except (duckdb.Error, ValueError) as error:
        print(json.dumps({"error": str(error)[:_LONGEST_ERROR]}))
