"""Statements run on an open DuckDB file."""

import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import duckdb
from sqlglot import exp

from downwind import sql
from downwind.errors import TemporaryError, UsageError
from downwind.warehouses.dialect import WarehouseDialect
from downwind.warehouses.duckdb.ambiguity import with_catalog
from downwind.warehouses.duckdb.indexes import INDEXES, Index, restoring
from downwind.warehouses.duckdb.tuning import Tuning
from downwind.warehouses.extract import Columns, Extract
from downwind.warehouses.metadata import Comments, comment_on
from downwind.warehouses.protocol import Change, Claim, Kind, QueryError, Replacement, Row, Session

DIALECT = WarehouseDialect()

_TEMPORARY = (duckdb.IOException, duckdb.OutOfMemoryException, duckdb.TransactionException)
_CATALOG = """
select lower(schema_name), lower(table_name), false from duckdb_tables() where database_name = current_database()
union all
select lower(schema_name), lower(view_name), true from duckdb_views() where database_name = current_database()
"""


def configuration() -> dict[str, Any]:
    # Only the wheel's own extensions are used, so nothing is ever downloaded.
    return {"autoinstall_known_extensions": False, "python_enable_replacements": False}


def first_lines(error: duckdb.Error) -> str:
    """DuckDB's message, without its echo of the statement."""
    message = re.split(r"\n\s*LINE \d+:", str(error))[0]
    return " ".join(re.sub(r"^[\w ]+ Error: ", "", message).split())


@dataclass
class Database:
    """What the sessions of one opening share."""

    connection: duckdb.DuckDBPyConnection
    tuning: Tuning
    catalog: str = ""
    memo: dict[str, Any] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)
    schemas: set[str] = field(default_factory=set)
    # Listing the catalog costs as much for one table as for all, so it is listed again only for a changed table.
    kinds: dict[tuple[str, str], Kind] | None = None
    changed: set[tuple[str, str]] = field(default_factory=set)
    indexes: list[Index] | None = None
    parsed: dict[str, duckdb.Statement] = field(default_factory=dict)


class DuckDBSession(Session):
    dialect = DIALECT

    def __init__(self, database: Database, log_schema: str):
        self.log_schema = log_schema
        self._database = database
        self.memo = database.memo
        self.cursor = database.connection.cursor()
        self.driver: Any = self.cursor
        self._building = False

    def execute(self, statement: exp.Expr) -> None:
        if isinstance(statement, exp.Create | exp.Drop | exp.Alter):
            for node in [statement.this, *statement.args.get("tables", ())]:
                if table := node and node.find(exp.Table):
                    self._database.changed.add(_key(table))
            if rename := next((a for a in statement.args.get("actions", ()) if isinstance(a, exp.AlterRename)), None):
                self._database.changed.add((statement.this.db.lower(), rename.this.name.lower()))
        elif isinstance(statement, exp.Delete) and "$" not in statement.this.name:
            with _our_errors():
                self._database.tuning.before_deleting(self.cursor, self._unambiguous(DIALECT.render(statement.this)))
        self.fetch(statement)

    def fetch(self, query: exp.Expr) -> list[Row]:
        return self._run(DIALECT.render(query))

    def arrow(self, query: exp.Expr, timezone: str) -> Any:
        with _our_errors():
            return self.cursor.sql(self._unambiguous(DIALECT.render(sql.select(query)))).to_arrow_table()

    def read(self, sql: str) -> tuple[list[str], Iterator[Row]]:
        with _our_errors():
            kinds = [statement.type for statement in self.cursor.extract_statements(sql)]
            # EXPLAIN ANALYZE runs its statement, which could be a COPY to a file.
            explains = kinds == [duckdb.StatementType.EXPLAIN] and not re.search(r"\banaly[sz]e\b", sql, re.IGNORECASE)
            # DuckDB makes several statements of a PIVOT, whatever holds it.
            pivots = kinds == [duckdb.StatementType.MULTI] and re.match(r"(?i)[\s(]*(select|from|with|pivot)\b", sql)
            if kinds != [duckdb.StatementType.SELECT] and not explains and not pivots:
                raise UsageError("`query` runs one read-only statement", "write one SELECT; a model changes a table")
            self.cursor.execute(sql)
        return [column[0] for column in self.cursor.description], self._rows()

    def ask(self, statement: str) -> tuple[list[tuple[str, str]], list[Row]]:
        rows = self._run(statement)
        return [(column[0], str(column[1])) for column in self.cursor.description or ()], rows

    def drop_indexes(self, table: exp.Table) -> None:
        own = "where database_name = current_database() and (lower(schema_name), lower(table_name)) = (?, ?)"
        for (name,) in self._run(f"select index_name from duckdb_indexes() {own}", list(_key(table))):
            self.execute(sql.drop(sql.table(f"{table.db}.{name}"), "INDEX"))
        if not self._run(f"select 1 from duckdb_constraints() {own}", list(_key(table))):
            return
        # A constraint cannot be dropped, so the table is made again.
        bare = DIALECT.scratch(f"{table.db}.{table.name}", "bare", "")
        self.stage(bare, sql.select(table))
        self.execute(sql.drop(table))
        self.execute(sql.alter(bare, exp.AlterRename(this=exp.Table(this=table.this.copy()))))

    def insert(self, table: exp.Table, rows: Sequence[Mapping[str, object]]) -> None:
        for start in range(0, len(rows), 500):
            batch = rows[start : start + 500]
            # Each value costs time to bind, and a third of a load's are NULL.
            given = [name for name in batch[0] if any(row[name] is not None for row in batch)]
            names = ", ".join(f'"{name}"' for name in given)
            marks = ", ".join([f"({', '.join('?' * len(given))})"] * len(batch))
            values = [row[name] for row in batch for name in given]
            self._run(self._parsed(f"INSERT INTO {_written(table.db, table.name)} ({names}) VALUES {marks}"), values)

    def columns(self, relation: exp.Expr) -> Columns:
        # This only binds the query, in a quarter of the time of DESCRIBE.
        with _our_errors():
            bound = self.cursor.sql(self._unambiguous(DIALECT.render(sql.select(relation))))
        return dict(zip(bound.columns, map(str, bound.types), strict=True))

    def kind(self, table: exp.Table) -> Kind | None:
        database = self._database
        with database.lock:
            if database.kinds is None or _key(table) in database.changed:
                kinds: dict[tuple[str, str], Kind] = {
                    (str(schema), str(name)): "view" if is_view else "table"
                    for schema, name, is_view in self._run(_CATALOG)
                }
                database.kinds = kinds
            return database.kinds.get(_key(table))

    def create_schema(self, name: str) -> None:
        # Two transactions that create one schema conflict, even with IF NOT EXISTS.
        with self._database.lock:
            if name not in self._database.schemas:
                quoted = DIALECT.render(sql.identifier(name))
                is_ambiguous = name.lower() == self._database.catalog.lower()
                self._run(f"CREATE SCHEMA IF NOT EXISTS {f'{quoted}.' if is_ambiguous else ''}{quoted}")
                self._database.schemas.add(name)

    def stage(self, table: exp.Table, rows: exp.Expr | Extract) -> int:
        if isinstance(rows, Extract):
            with _our_errors(), self._database.tuning.streaming(self.cursor, rows.parts):
                return self.stage(table, sql.verbatim(rows.query))
        # DuckDB makes several statements of a PIVOT, and then gives no count.
        written = self.fetch(DIALECT.create_scratch(table, rows))
        return int(str(written[0][0])) if written else self.count(table)

    def replacing(self, replacement: Replacement) -> list[exp.Expr]:
        """Views find a table by its name, and there are no grants."""
        database = self._database
        with database.lock:
            if database.indexes is None:
                database.indexes = [
                    Index(str(schema), str(table), str(text), bool(is_key))
                    for schema, table, text, is_key in self._run(INDEXES)
                ]
        own = [index for index in database.indexes if (index.schema, index.table) == _key(replacement.live)]
        return [*super().replacing(replacement), *restoring(own, replacement)]

    def commenting(self, change: Change, comments: Comments) -> Iterable[exp.Expr]:
        return comment_on(DIALECT, change.table, comments)

    @contextmanager
    def building(self, claim: Claim) -> Iterator[None]:
        """No rival can publish while this process holds the write lock."""
        with self._begun():
            self._building = True
            try:
                yield
            finally:
                self._building = False

    def transaction(self) -> AbstractContextManager[None]:
        return nullcontext() if self._building else self._begun()

    @contextmanager
    def _begun(self) -> Iterator[None]:
        self._run("BEGIN")
        try:
            yield
        except BaseException:
            with suppress(duckdb.Error):
                self.cursor.execute("ROLLBACK")
            raise
        self._run("COMMIT")

    def interrupt(self) -> None:
        self.cursor.interrupt()

    def _parsed(self, statement: str) -> duckdb.Statement:
        """Parsing is a fifth of the cost of a row in the log."""
        known = self._database.parsed
        if statement not in known:
            [known[statement]] = self.cursor.extract_statements(statement)
        return known[statement]

    def _run(self, statement: str | duckdb.Statement, values: list[object] | None = None) -> list[Row]:
        with _our_errors():
            sent = self._unambiguous(statement) if isinstance(statement, str) else statement
            return self.cursor.execute(sent, values).fetchall()

    def _unambiguous(self, statement: str) -> str:
        catalog = self._database.catalog
        if (whole := with_catalog(statement, catalog)) == statement:
            return statement
        is_a_schema = "select 1 from duckdb_schemas() where database_name = ? and lower(schema_name) = lower(?)"
        return whole if self.cursor.execute(is_a_schema, [catalog, catalog]).fetchall() else statement

    def _rows(self) -> Iterator[Row]:
        with _our_errors():
            while batch := self.cursor.fetchmany(2048):
                yield from batch


@cache
def _written(schema: str, name: str) -> str:
    return DIALECT.render(exp.Table(this=sql.identifier(name), db=sql.identifier(schema) if schema else None))


def _key(table: exp.Table) -> tuple[str, str]:
    return table.db.lower(), table.name.lower()


@contextmanager
def _our_errors() -> Iterator[None]:
    try:
        yield
    except _TEMPORARY as error:
        raise TemporaryError(first_lines(error)) from None
    except duckdb.Error as error:
        line = re.search(r"\n\s*LINE (\d+):", str(error))
        raise QueryError(first_lines(error), line=int(line[1]) if line else None) from None


@contextmanager
def in_memory(log_schema: str, timezone: str) -> Iterator[DuckDBSession]:
    """On an empty database that lasts as long as the session."""
    with _our_errors(), duckdb.connect(config=configuration()) as connection:
        connection.execute("SET GLOBAL TimeZone = ?", [timezone])
        yield DuckDBSession(Database(connection, Tuning(connection), "memory"), log_schema)
