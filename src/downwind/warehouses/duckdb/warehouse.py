"""A DuckDB file as the warehouse: opening it, sharing it between threads, and letting it go."""

import logging
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb

from downwind.errors import DownwindError
from downwind.project.connection import Connection
from downwind.project.connections import Connections
from downwind.warehouses.duckdb.session import DIALECT, Database, DuckDBSession, configuration, first_lines
from downwind.warehouses.duckdb.statements import BatchRunner
from downwind.warehouses.duckdb.tuning import Tuning
from downwind.warehouses.duckdb.write_lock import WriteLock, busy
from downwind.warehouses.protocol import BUILD_WAIT_SECONDS, BusyError, Capabilities, Warehouse
from downwind.warehouses.statements import Batch, StatementResult

_SILENT_SECONDS = 3


class DuckDB(Warehouse):
    dialect = DIALECT
    capabilities = Capabilities(single_writer=True, cheap_count=True, free_reads=True)

    def __init__(self, connection: Connection, connections: Connections):
        super().__init__(connection, connections)
        self._root = connections.root
        self.path = connections.root / connection.path
        self.workspace = self.path.with_name(f"{self.path.name}.work")
        self._write_lock = WriteLock(self.workspace)
        self._guard = threading.Condition()
        self._lenders = 0
        self._database: Database | None = None
        self._purposes: list[str] = []
        self._keep = self._keep_read_only = False

    def run_batch(self, batch: Batch) -> StatementResult:
        return BatchRunner(self, batch).run()

    def exists(self) -> bool:
        return self.path.exists()

    def stamp(self) -> object:
        found = []
        for path in (self.path, self.path.with_name(f"{self.path.name}.wal")):
            with suppress(OSError):
                stat = path.stat()
                found.append((stat.st_ino, stat.st_ctime_ns, stat.st_size))
        return found

    @contextmanager
    def session(
        self, purpose: str, *, wait: float = BUILD_WAIT_SECONDS, read_only: bool = False
    ) -> Iterator[DuckDBSession]:
        with self._guard:
            if self._database is None:
                self._database = self._open_or_wait(purpose, wait, self._keep_read_only if self._keep else read_only)
            session, tuning = DuckDBSession(self._database, self.log_schema), self._database.tuning
            self._purposes.append(purpose)
            self._write_lock.explain(self._purposes)
        try:
            with tuning.in_session():
                yield session
        finally:
            session.cursor.close()
            with self._guard:
                self._purposes.remove(purpose)
                self._guard.notify_all()
                if not self._keep:
                    self.release()

    @contextmanager
    def kept_open(self, *, read_only: bool = False) -> Iterator[None]:
        self._keep, self._keep_read_only = True, read_only
        try:
            yield
        finally:
            self._keep = False
            self.release()

    @contextmanager
    def lent(self, purpose: str) -> Iterator[None]:
        """This process closes the file, and keeps its turn."""
        with self._guard:
            self._lenders += 1
            try:
                self._guard.wait_for(lambda: not self._purposes)
                self.release()
                self._write_lock.take(time.monotonic() + BUILD_WAIT_SECONDS)
                try:
                    self._write_lock.explain([purpose])
                    yield
                finally:
                    self._write_lock.end()
            finally:
                self._lenders -= 1

    def wanted(self) -> bool:
        return self._lenders > 0 or (self._database is not None and self._write_lock.wanted())

    def release(self) -> None:
        if self._database is None:
            return  # Checked before the guard too, which a thread holds while it waits for the write lock.
        with self._guard:
            if self._database is not None and not self._purposes:
                database, self._database = self._database, None
                try:
                    database.connection.close()
                finally:
                    self._write_lock.end()

    def _open_or_wait(self, purpose: str, wait: float, read_only: bool) -> Database:
        start = time.monotonic()
        if wait > _SILENT_SECONDS:
            try:
                return self._open(purpose, start + _SILENT_SECONDS, read_only)
            except BusyError as error:
                logging.getLogger("downwind").warning("Waiting, as %s.", error.problem.message)
        return self._open(purpose, start + wait, read_only)

    def _open(self, purpose: str, deadline: float, read_only: bool) -> Database:
        try:
            self._write_lock.take(deadline)
        except OSError as error:
            fix = "give `warehouse` a path in a folder that you can write to"
            raise DownwindError(f"cannot use {self.path}: {error.strerror}", fix) from None
        try:
            self._write_lock.explain([purpose])
            connection = self._connect(deadline, read_only)
            connection.execute("SET GLOBAL TimeZone = ?", [self.timezone])
            connection.execute("SET GLOBAL file_search_path = ?", [str(self._root)])
            tuning = Tuning(connection)
            if not read_only:
                tuning.prepare_to_write()
            return Database(connection, tuning, self.catalog)
        except BaseException:
            self._write_lock.end()
            raise

    def _connect(self, deadline: float, read_only: bool) -> duckdb.DuckDBPyConnection:
        if read_only and not self.exists():
            return duckdb.connect(config=configuration())  # As empty as the file would be, without making one.
        while True:
            try:
                return duckdb.connect(self.path, read_only=read_only, config=configuration())
            except duckdb.Error as error:
                # A program that ignores our lock, such as a SQL editor, may have the file open.
                holder = re.search(r"Could not set lock(?:.* is held in (.*?\(PID \d+\)))?", str(error))
                if not holder:
                    fix = "check that `warehouse` names a DuckDB file that you can write to"
                    raise DownwindError(f"cannot open {self.path}: {first_lines(error)}", fix) from None
                if time.monotonic() > deadline:
                    raise busy(holder[1] or "another program") from None
                time.sleep(0.05)
