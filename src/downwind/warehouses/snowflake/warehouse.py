"""A build on Snowflake stages in tables of its own, then publishes and logs in one request."""

import json
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import islice
from typing import Any

from snowflake.connector import SnowflakeConnection
from sqlglot import TokenType, exp, tokenize

from downwind import sql
from downwind.errors import DownwindError, UsageError
from downwind.warehouses.extract import Columns, Extract
from downwind.warehouses.metadata import Comments
from downwind.warehouses.protocol import (
    BUILD_WAIT_SECONDS,
    Capabilities,
    Change,
    Claim,
    Kind,
    Replacement,
    Row,
    Session,
    Warehouse,
)
from downwind.warehouses.server import require_one_select
from downwind.warehouses.snowflake.catalog import Catalog, described_type
from downwind.warehouses.snowflake.client import Client, shown_names
from downwind.warehouses.snowflake.connecting import LOCK_SECONDS, connect, require_database, session_parameters
from downwind.warehouses.snowflake.dialect import SCRATCH_PREFIX, SnowflakeDialect
from downwind.warehouses.snowflake.loading import load
from downwind.warehouses.snowflake.logins import asks_a_person
from downwind.warehouses.snowflake.metadata import commenting, granting
from downwind.warehouses.snowflake.publishing import LOCK_PREFIX, Publisher, Script, lock_table
from downwind.warehouses.snowflake.replacing import reclustering, replacing
from downwind.warehouses.snowflake.staging_job import StagingJob
from downwind.warehouses.snowflake.statements import run_batch
from downwind.warehouses.statements import BATCH_ROWS, Batch, StatementResult

# Snowflake ends a query after two days unless it is told otherwise.
_SCRATCH_KEPT = timedelta(days=3)
# A request should be under a megabyte long, so longer rows wait for it in a scratch table.
_ROWS_IN_A_SCRIPT_BYTES = 100_000


class Snowflake(Warehouse):
    capabilities = Capabilities(cheap_count=True)
    _idle: list[SnowflakeConnection] | None = None
    _is_swept = False

    @cached_property
    def dialect(self) -> SnowflakeDialect:  # type: ignore[override]
        return SnowflakeDialect(self.log_schema)

    @contextmanager
    def session(
        self, purpose: str, *, wait: float = BUILD_WAIT_SECONDS, read_only: bool = False
    ) -> Iterator["SnowflakeSession"]:
        require_database(self.connection)
        client = self._client(purpose)
        session = SnowflakeSession(client, self.dialect, self.log_schema, wait, read_only=read_only)
        try:
            yield session
            if session.has_built and not self._is_swept:
                self._is_swept = True
                session.drop_abandoned_scratch()
        finally:
            if (idle := self._idle) is None or client.is_in_doubt:
                client.driver.close()
            else:
                idle.append(client.driver)

    @contextmanager
    def kept_open(self, *, read_only: bool = False) -> Iterator[None]:
        """Only a new session is sure to see what others have just committed, so few runs use a connection again."""
        idle: list[SnowflakeConnection] = []
        self._idle = idle if asks_a_person(self.connection) else None
        try:
            yield
        finally:
            self._idle = None
            for driver in idle:
                driver.close()

    def run_batch(self, batch: Batch) -> StatementResult:
        with closing(connect(self.connection, {"QUERY_TAG": self._tag("running a workflow's step")})) as driver:
            return run_batch(Client(driver), batch)

    def _tag(self, purpose: str) -> str:
        own = session_parameters(self.connection).get("QUERY_TAG")
        return str(own or json.dumps({"application": "downwind", "purpose": purpose}))

    def _client(self, purpose: str) -> Client:
        tag = self._tag(purpose)
        with suppress(IndexError):
            client = Client((self._idle or []).pop())
            try:
                client.command(f"ALTER SESSION SET QUERY_TAG = {self.dialect.render(sql.text(tag))}")
                return client
            except DownwindError:  # It has been idle for too long.
                client.driver.close()
        # A publish and a deferred query must go on when their process has gone.
        fixed = {"TIMEZONE": self.timezone, "LOCK_TIMEOUT": LOCK_SECONDS, "ABORT_DETACHED_QUERY": False}
        return Client(connect(self.connection, {**fixed, "QUERY_TAG": tag}))


class SnowflakeSession(Session):
    dialect: SnowflakeDialect

    def __init__(self, client: Client, dialect: SnowflakeDialect, log_schema: str, wait: float, *, read_only: bool):
        self.dialect, self.log_schema = dialect, log_schema
        self.memo: dict[str, Any] = {}
        self.driver: Any = client.driver
        self.has_built = False
        self._client, self._catalog = client, Catalog(client, dialect)
        client.meter = lambda: self.meter
        self._wait, self._read_only = wait, read_only
        self._publisher: Publisher | None = None
        self._scratch: set[str] = set()
        self._script: list[exp.Expr] | None = None

    def execute(self, statement: exp.Expr) -> None:
        target = statement.find(exp.Table) if isinstance(statement, exp.Create | exp.Drop) else None
        scratch = self.dialect.render(target) if target and self.dialect.is_scratch(target) else None
        if scratch and isinstance(statement, exp.Create):
            self._scratch.add(scratch)
            self._client.run(self.dialect.render(statement))
        elif self._script is None:
            self._client.run(self.dialect.render(statement))
            self._scratch.discard(scratch)
        elif not scratch:  # Scratch tables are still read by the script, and go when the build ends.
            self._script.append(statement)

    def fetch(self, query: exp.Expr) -> list[Row]:
        return self._client.fetch(self.dialect.render(query))

    def fetch_batches(self, query: exp.Expr) -> Iterator[list[Row]]:
        rows = self._client.rows(self._client.run(self.dialect.render(query)))
        while batch := list(islice(rows, BATCH_ROWS)):
            yield batch

    def read(self, sql: str) -> tuple[list[str], Iterator[Row]]:
        require_one_select(sql, "snowflake")
        for token in tokenize(sql, "snowflake"):
            # The first passes a result on to another statement. The others may cancel, abort or change things.
            if token.token_type is TokenType.DARROW or (
                token.token_type is not TokenType.STRING and token.text.upper().startswith("SYSTEM$")
            ):
                raise UsageError(f"`query` runs one read-only statement, and `{token.text}` may write", "leave it out")
        cursor = self._client.run(sql)
        return shown_names(cursor), self._client.rows(cursor)

    def ask(self, statement: str) -> tuple[list[tuple[str, str]], list[Row]]:
        """With the columns' names as Snowflake gives them. SHOW, DESCRIBE and CALL have rows too."""
        if self._script is not None:
            return super().ask(statement)
        cursor = self._client.run(statement)
        return [(own.name, described_type(own)) for own in cursor.description], list(self._client.rows(cursor))

    def columns(self, relation: exp.Expr) -> Columns:
        return self._catalog.columns(relation)

    def kind(self, table: exp.Table) -> Kind | None:
        found = self._catalog.find(table)
        return None if found is None else "view" if "VIEW" in found["kind"] else "table"

    def existing(self, names: Collection[str]) -> set[str]:
        schemas = {name.partition(".")[0].upper() for name in names}
        found = {f"{schema}.{own['name']}" for schema in schemas for own in self._catalog.objects(schema)}
        return {name for name in names if name.upper() in found}

    def lock_tables(self, name: str | None = None) -> list[exp.Table]:
        if name:
            return [lock_table(self.log_schema, name)]
        found = (own["name"].lower() for own in self._catalog.objects(self.log_schema, f"{LOCK_PREFIX}%"))
        return [sql.table(f"{self.log_schema}.{own}") for own in found if own.startswith(LOCK_PREFIX)]

    def create_schema(self, name: str) -> None:
        # Even with IF NOT EXISTS, the role would need the right to create one.
        if not self._catalog.find_schema(name):
            [current] = self._client.fetch("SELECT CURRENT_DATABASE(), CURRENT_SCHEMA()")
            self._client.command(f"CREATE SCHEMA IF NOT EXISTS {self._catalog.schema(name)}")
            # That has made it the session's schema, in which a model's bare names would now be looked for.
            parts = [sql.identifier(str(part)).sql("snowflake") for part in current if part]
            self._client.command(f"USE {'SCHEMA' if current[1] else 'DATABASE'} {'.'.join(parts)}")

    def insert(self, table: exp.Table, rows: Sequence[Mapping[str, object]]) -> None:
        if self._script is None or len(repr(rows)) <= _ROWS_IN_A_SCRIPT_BYTES:
            super().insert(table, rows)
            return
        waiting = self.dialect.scratch(table.name, "rows", uuid.uuid4().hex)
        self._create(waiting, sql.select(table, where=exp.false()))
        for statement in self.dialect.inserts(waiting, rows):
            self._client.run(self.dialect.render(statement))
        self.execute(sql.insert(table, list(rows[0]), waiting))

    def stage(self, table: exp.Table, rows: exp.Expr | Extract) -> int:
        if isinstance(rows, Extract):
            arrival = sql.table(f"{table.db}.{table.name}_arrival")
            self._scratch.add(self.dialect.render(arrival))
            rows = load(self._client, self.dialect, arrival, rows)
        self._create(table, rows)
        return self.count(table)

    def staging_job(self, table: exp.Table) -> StagingJob:
        return StagingJob(self, self._client, self._catalog, table, self._scratch)

    def publishing(self, change: Change) -> list[exp.Expr]:
        statements = super().publishing(change)
        if change.replacement is None and change.old == "table" and change.table.strategy.stores_rows:
            statements += reclustering(self._catalog, self.dialect, change.table, change.columns)
        return statements

    def replacing(self, replacement: Replacement) -> list[exp.Expr]:
        return replacing(self._catalog, self.dialect, replacement)

    def keeps_comments(self, change: Change, statements: Sequence[exp.Expr]) -> bool:
        return not any(statement.meta.get("replaces") for statement in statements)

    def commenting(self, change: Change, comments: Comments) -> Iterable[exp.Expr]:
        return commenting(self.dialect, change.table, comments)

    def granting(self, change: Change) -> Iterable[exp.Expr]:
        return granting(self._catalog, self.dialect, change)

    @contextmanager
    def building(self, claim: Claim) -> Iterator[None]:
        publisher = None if self._read_only else Publisher(self._client, self.dialect, self.log_schema, claim)
        if publisher:
            publisher.wait_for_turn(self._wait)
        with self.keeping_scratch():
            self._publisher, self.has_built = publisher, publisher is not None
            try:
                yield
            finally:
                self._publisher = None
                if publisher and publisher.is_pending:
                    self._scratch.clear()  # Whoever finishes the publish reads them.

    @contextmanager
    def keeping_scratch(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._drop(self._scratch)
            self._scratch.clear()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Nothing is sent until the end."""
        statements = self._script = []
        try:
            yield
        finally:
            self._script = None
        script = Script.of(statements, self.dialect)
        if self._publisher:
            self._publisher.publish(script)
        else:
            self._client.run_script(script.unguarded)

    def interrupt(self) -> None:
        self._client.interrupt()

    def drop_abandoned_scratch(self) -> None:
        """What killed builds left. Snowflake's tables cannot be made to expire."""
        with suppress(DownwindError):
            before = datetime.now(UTC) - _SCRATCH_KEPT
            found = self._catalog.objects(self.log_schema, f"{SCRATCH_PREFIX}%")
            tables = [
                sql.table(f"{self.log_schema}.{own['name'].lower()}") for own in found if own["created_on"] < before
            ]
            self._drop([self.dialect.render(table) for table in tables if self.dialect.is_scratch(table)])

    def _create(self, table: exp.Table, rows: exp.Expr) -> None:
        self._scratch.add(self.dialect.render(table))
        # A role needs no right of its own to make a temporary table.
        kind = "TEMPORARY" if self._read_only else "TRANSIENT"
        self._client.run(self.dialect.render(self.dialect.create_scratch(table, rows, kind)))

    def _drop(self, tables: Collection[str]) -> None:
        if tables and not self._client.is_in_doubt:
            with suppress(DownwindError):  # A later build drops them.
                self._client.command(*(f"DROP TABLE IF EXISTS {name}" for name in tables))
