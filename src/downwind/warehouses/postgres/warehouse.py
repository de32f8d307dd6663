"""A build on PostgreSQL is one transaction, under a lock on its table's name."""

import logging
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

from psycopg.pq import TransactionStatus
from sqlglot import exp

from downwind import sql
from downwind.errors import DownwindError, TemporaryError
from downwind.warehouses.dialect import WarehouseDialect
from downwind.warehouses.extract import Extract
from downwind.warehouses.metadata import Comments, comment_on
from downwind.warehouses.postgres.connecting import Link, LockTimeoutError, connect, our_errors
from downwind.warehouses.postgres.dialect import PostgresDialect
from downwind.warehouses.postgres.dropped_views import restore_settings, take_settings
from downwind.warehouses.postgres.grants import grant_statements
from downwind.warehouses.postgres.indexes import DROPPING_INDEXES, add_index
from downwind.warehouses.postgres.locks import LockWait
from downwind.warehouses.postgres.replacing import Script, frozen_copy, script_for
from downwind.warehouses.postgres.statements import keep_times, run_batch
from downwind.warehouses.postgres.wire_session import WireSession
from downwind.warehouses.protocol import (
    BUILD_WAIT_SECONDS,
    Capabilities,
    Change,
    Claim,
    OvertakenError,
    Replacement,
    Row,
    Warehouse,
)
from downwind.warehouses.server import short_hash
from downwind.warehouses.statements import Batch, StatementResult

_CHUNK_BYTES = 1 << 18
_IS_ANOTHERS = "SELECT 1 FROM pg_class WHERE oid = to_regclass(%s) AND NOT pg_has_role(relowner, 'USAGE')"


class Postgres(Warehouse):
    dialect: WarehouseDialect = PostgresDialect()
    capabilities = Capabilities(postgres_types=True, indexes=True, free_reads=True)

    @contextmanager
    def session(
        self, purpose: str, *, wait: float = BUILD_WAIT_SECONDS, read_only: bool = False
    ) -> Iterator["PostgresSession"]:
        with closing(connect(self.connection)) as link:
            session = PostgresSession(link, self.dialect, self.timezone, self.log_schema, wait, self.workspace)
            session.run(
                "SET standard_conforming_strings TO on; SET intervalstyle TO postgres; SET application_name TO %s",
                [f"downwind: {purpose}"],
            )
            # Otherwise a killed build's query runs on, and keeps its lock. Older servers and Windows lack this.
            with suppress(DownwindError):
                session.run("SET client_connection_check_interval TO '2s'")
            if read_only and wait < BUILD_WAIT_SECONDS:
                session.run("SET lock_timeout TO %s", [f"{wait}s"])
            yield session
            session.vacuum()

    def run_batch(self, batch: Batch) -> StatementResult:
        return run_batch(connect(self.connection), batch)


class PostgresSession(WireSession):
    def __init__(
        self, link: Link, dialect: WarehouseDialect, timezone: str, log_schema: str, wait: float, workspace: Path
    ):
        super().__init__(link, dialect, timezone, log_schema)
        self._wait = wait
        self._workspace = workspace
        self._interrupted = threading.Event()
        self._refilled: list[str] = []

    def fetch_sample(self, query: exp.Expr) -> list[Row]:
        statement = self.dialect.render(query)
        with our_errors(self.link, statement), self.link.cursor() as cursor:
            keep_times(cursor.adapters)
            return cursor.execute(statement).fetchall()

    def execute(self, statement: exp.Expr) -> None:
        if replacement := statement.meta.get("replacement"):
            self._replace(replacement)
        elif isinstance(statement, exp.Alter | exp.Drop | exp.Delete) and (table := statement.find(exp.Table)):
            name = ".".join(self.dialect.render(part) for part in table.parts)
            exclusive = [] if isinstance(statement, exp.Delete) else [name]
            with self.transaction():
                wait = self._lock_wait(name)
                while not wait.succeeded:
                    with wait.attempt(exclusive):
                        super().execute(statement)
        else:
            super().execute(statement)

    def stage(self, table: exp.Table, rows: exp.Expr | Extract) -> int:
        name = self.dialect.render(table)
        if isinstance(rows, Extract):
            with self.transaction():  # COPY FREEZE needs one, and a rehearsal has none open.
                self.execute(sql.create_empty(table, rows.columns))
                written = self._copy(name, rows)
        else:
            written = self.run(self.dialect.render(sql.create(table, rows))).rowcount
        # Autovacuum cannot see the table, and the checks and the next model need statistics now.
        self.run(f"ANALYZE {name}")
        return written

    def replacing(self, replacement: Replacement) -> list[exp.Expr]:
        # One statement, since the script is tried again as a whole, and its COPY needs this process to carry the rows.
        statement = sql.verbatim(str(self._script(replacement)))
        statement.meta["replacement"] = replacement
        return [statement]

    def publish(self, change: Change, write_log: Callable[[], None]) -> None:
        settings = take_settings(self, change.table.name)
        super().publish(change, write_log)
        if settings:
            # They are as they were when the view was dropped, so what the project now declares goes on top.
            restore_settings(self, change.table.name, settings)
            comments = change.metadata.changed_comments
            for statement in (*self.commenting(change, comments), *self.granting(change)):
                self.execute(statement)

    def keeps_comments(self, change: Change, statements: Sequence[exp.Expr]) -> bool:
        return change.old is not None

    def commenting(self, change: Change, comments: Comments) -> Iterable[exp.Expr]:
        # The right to write a table's rows is enough to build it, but only its owner may comment on it.
        if self.run(_IS_ANOTHERS, [self.dialect.render(sql.table(change.table.name))]).fetchone():
            logging.getLogger("downwind").warning("%s is another role's, so it gets no comments.", change.table.name)
            return ()
        return comment_on(self.dialect, change.table, comments)

    def granting(self, change: Change) -> Iterable[exp.Expr]:
        def grantee(name: str) -> str:
            return "PUBLIC" if name.lower() == "public" else self.dialect.render(sql.identifier(name))

        def exists(name: str) -> bool:
            return name.lower() == "public" or bool(
                self.run("SELECT FROM pg_roles WHERE rolname = %s", [name]).rowcount
            )

        if change.metadata.new_grants:
            # Of two transactions that grant on one schema, the second would fail.
            yield sql.verbatim("SELECT pg_advisory_xact_lock(hashtext('downwind grants'))")
        yield from grant_statements(self.dialect, change, grantee, exists)

    @contextmanager
    def building(self, claim: Claim) -> Iterator[None]:
        # At a stricter level, the snapshot would be older than the lock, and would hide a rival.
        with self.begun("BEGIN ISOLATION LEVEL READ COMMITTED"):
            self.run("SELECT pg_advisory_xact_lock(%s)", [int(short_hash(f"downwind {claim.name}"), 16) >> 1])
            if self.fetch(claim.rival):
                raise OvertakenError
            yield

    def transaction(self) -> AbstractContextManager[None]:
        return self.begun() if self.link.info.transaction_status == TransactionStatus.IDLE else nullcontext()

    def interrupt(self) -> None:
        self._interrupted.set()
        super().interrupt()

    def index(self, table: exp.Table, columns: Sequence[str]) -> None:
        add_index(self, table, columns)

    def drop_indexes(self, table: exp.Table) -> None:
        for (statement,) in self.select(tuple[str], DROPPING_INDEXES, {"table": self.dialect.render(table)}):
            self.run(statement)

    def vacuum(self) -> None:
        """Lets the next build reuse the space of the rows that this one replaced. Autovacuum may come too seldom."""
        for name in self._refilled:
            # The build is committed, so nothing here may fail it. Shortening the file would lock readers out.
            with suppress(DownwindError):
                self.run(f"VACUUM (ANALYZE, SKIP_LOCKED, TRUNCATE false) {name}")

    def _lock_wait(self, name: str) -> LockWait:
        self._interrupted.clear()
        return LockWait(self, name, self._wait, self._interrupted)

    def _script(self, replacement: Replacement) -> Script:
        # Reading a view's definition locks what it reads, and a build of that would then wait for this one.
        with self.transaction(), self.savepoint(undo=True):
            return script_for(self, replacement)

    def _replace(self, replacement: Replacement) -> None:
        if replacement.old == replacement.new == "view" and self._is_same_view(replacement):
            return
        name = self.dialect.render(replacement.live)
        self._workspace.mkdir(parents=True, exist_ok=True)
        with self.transaction(), tempfile.TemporaryFile(dir=self._workspace) as rows:
            wait = self._lock_wait(name)
            prepared: list[str] = []
            while not wait.succeeded:
                # Written anew for each try: whoever held the table may have given it an index, a view or a grant.
                script = self._script(replacement)
                if script.preparation != prepared:
                    self.run(f"DROP TABLE IF EXISTS {frozen_copy(self, replacement)}")
                    self._run_all(script.preparation, rows)
                    prepared = script.preparation
                    continue
                with wait.attempt(script.exclusive):
                    if script.exclusive and script != self._script(replacement):
                        raise LockTimeoutError("the table was altered while the build waited for it")
                    self._run_all(script.statements, rows)
        if script.refills:
            self._refilled.append(name)

    def _is_same_view(self, replacement: Replacement) -> bool:
        """A view that is built again with the same query needs no lock, and so need not wait for its readers."""
        trial = self.dialect.render(self.dialect.scratch(replacement.table.name, "stage", ""))
        names = [trial, self.dialect.render(replacement.live)]
        with self.transaction(), self.savepoint(undo=True):
            self.run(f"CREATE VIEW {trial} AS {self.dialect.render(replacement.rows)}")
            [(same,)] = self.run("SELECT pg_get_viewdef(%s::regclass) = pg_get_viewdef(%s::regclass)", names)
            return bool(same) and self.columns(replacement.live) == replacement.columns

    def _run_all(self, statements: list[str], rows: IO[bytes]) -> None:
        for statement in statements:
            if statement.startswith("COPY "):
                self._copy_through(statement, rows)
            else:
                self.run(statement)

    def _copy_through(self, statement: str, rows: IO[bytes]) -> None:
        """`rows` stands for the statement's STDOUT or STDIN."""
        try:
            rows.seek(0)
            with our_errors(self.link), self.link.cursor().copy(statement) as copy:
                if statement.endswith("TO STDOUT"):
                    rows.truncate()
                    rows.writelines(copy)
                else:
                    shutil.copyfileobj(rows, copy, _CHUNK_BYTES)
        except OSError as error:
            message = f"cannot keep the table's rows in {self._workspace}: {error.strerror}"
            raise TemporaryError(message, "free some space there, or set XDG_CACHE_HOME to another disk") from None

    def _copy(self, name: str, extract: Extract) -> int:
        cursor = self.link.cursor()
        with our_errors(self.link), cursor.copy(f"COPY {name} FROM STDIN (FORMAT csv, FREEZE)") as copy:
            for part in extract.parts:
                with part.open("rb") as file:
                    while chunk := file.read(_CHUNK_BYTES):
                        copy.write(chunk)
        return cursor.rowcount
