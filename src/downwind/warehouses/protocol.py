"""What a warehouse provides. It raises our errors, never its driver's."""

import hashlib
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, runtime_checkable

from sqlglot import exp

from downwind import sql
from downwind.errors import DownwindError, TemporaryError, UsageError
from downwind.project.address import catalog_of
from downwind.project.connection import Connection
from downwind.project.connections import Connections
from downwind.project.table import Table
from downwind.warehouses.cost import Meter
from downwind.warehouses.dialect import WarehouseDialect
from downwind.warehouses.extract import Columns, Extract
from downwind.warehouses.metadata import Comments, Metadata
from downwind.warehouses.ranges import Ranges
from downwind.warehouses.statements import Batch, StatementResult

if TYPE_CHECKING:
    import pyarrow

Kind = Literal["table", "view"]
Row = tuple[object, ...]
RowType = TypeVar("RowType", bound=Row)

BUILD_WAIT_SECONDS = 3600.0
LOG_SCHEMA = "downwind"
LIVE = "live"
"""The alias of the live table in a `Change`'s conditions."""


class QueryError(DownwindError):
    """The warehouse refused a statement. The problem's line counts from the statement's start."""


class BusyError(TemporaryError):
    """Another process kept the warehouse for longer than the caller would wait."""


class OvertakenError(Exception):
    """Another build of the table published first, so this one's plan is out of date."""


@dataclass(frozen=True)
class Claim:
    """A build publishes only if no other has published its table since it began."""

    name: str
    found: str | None
    """The load that was live when it began."""
    rival: exp.Expr
    """Returns a row once another has published."""


@dataclass(frozen=True)
class Capabilities:
    """What shared code may ask of a warehouse, in place of its name."""

    single_writer: bool = False
    """It is a local file that one process writes at a time, so only one machine can use it."""
    postgres_types: bool = False
    """It has PostgreSQL's own types, so a PostgreSQL source keeps them."""
    cheap_count: bool = False
    """It counts a table's rows without reading them."""
    indexes: bool = False
    """It finds a few rows of a large table quickly only by an index, which `Session.index` makes."""
    free_reads: bool = False
    """A query is not billed and wakes nothing that is, so the console may read the log every few seconds."""


@dataclass(frozen=True)
class Change:
    """What a publish does to a table: it replaces all of it, or deletes some rows and inserts others."""

    table: Table
    old: Kind | None
    """What is live now, if anything."""
    columns: Columns
    rows: exp.Expr
    """The table as it would be once published, which is what its checks see."""
    replacement: exp.Expr | None = None
    """A scratch table, or a view's query, that takes the live one's place."""
    rewrites: bool = False
    """That scratch table is still to be made, from `rows`."""
    added_columns: Columns = field(default_factory=dict)
    deletes: Sequence[exp.Expr] = ()
    """A live row is deleted if it meets any of these. They are kept apart, as an OR would stop a join being used."""
    inserts: exp.Table | None = None
    scratch: Sequence[exp.Table] = ()
    """The scratch tables that are left over afterwards."""
    views: Collection[str] = ()
    """The project's own views, which it will build again."""
    apart_by: Sequence[str] = ()
    """If there are any: no live row that stays has the values of a new row in all these columns."""
    deletes_among: exp.Expr | None = None
    """A condition that every deleted row meets, and that is much quicker to test."""
    recording: Sequence[exp.Expr] = ()
    """Statements that record the change, for the tables that follow it."""
    metadata: Metadata = field(default_factory=Metadata)
    partitions: tuple[str, Ranges] | None = None
    """The column that the live table is partitioned by, and the days of all the rows that leave or come."""
    past: exp.Expr | None = None
    """A condition on the rows that are kept only as history, which checks pass over."""

    @classmethod
    def partial(
        cls,
        table: Table,
        columns: Columns,
        live: exp.Expr,
        deletes: Sequence[exp.Expr],
        inserts: exp.Table,
        apart_by: Sequence[str] = (),
    ) -> "Change":
        """`live` gives the live rows with these columns."""
        kept = sql.columns_of(live, columns, LIVE, _none_of(deletes))
        rows = exp.union(kept, sql.columns_of(inserts, columns), distinct=False, copy=False)
        return cls(
            table, "table", columns, rows, deletes=deletes, inserts=inserts, scratch=[inserts], apart_by=apart_by
        )

    def fitted_to(self, live: Columns, whole: exp.Table, rewrites: bool = False) -> "Change":
        """For a partial change to a table that has other columns. `whole` is the scratch table, if it is rewritten."""
        if rewrites or any(self.columns.get(name) != kind for name, kind in live.items()):
            # Not every warehouse can alter a column's type, and those that can rewrite the table to do it.
            return Change(
                self.table,
                self.old,
                self.columns,
                self.rows,
                whole,
                rewrites=True,
                scratch=self.scratch,
                past=self.past,
            )
        return replace(self, added_columns={name: kind for name, kind in self.columns.items() if name not in live})

    def present(self, rows: exp.Expr) -> exp.Expr:
        """Those of its rows that are not `past`."""
        return sql.columns_of(rows, self.columns, LIVE, _negated(self.past)) if self.past else rows

    def for_checks(self) -> "Change":
        """As if the rows that are `past` were deleted."""
        if self.past is None:
            return self
        return replace(self, rows=self.present(self.rows), deletes=[*self.deletes, self.past], past=None)

    def bounded(self, condition: exp.Expr, alias: str = LIVE) -> exp.Expr:
        """The condition, for just the `partitions`."""
        if self.partitions is None:
            return condition
        column, ranges = self.partitions
        return sql.all_of([ranges.holds(sql.column(column, alias)), condition.copy()])

    def kept(self, among: exp.Expr) -> exp.Select:
        """The live rows that stay, of those that meet a condition under the alias `t`."""
        some = sql.select(sql.table(self.table.name), where=among)
        return sql.columns_of(some, self.columns, LIVE, _none_of(self.deletes))

    def deleted(self) -> exp.Query:
        """The live rows that go, each once."""
        conditions = [[own.copy(), *map(_negated, self.deletes[:at])] for at, own in enumerate(self.deletes)]
        live: exp.Expr = sql.table(self.table.name)
        if self.deletes_among:
            live = sql.select(live, alias=LIVE, where=self.bounded(self.deletes_among.copy()))
        first, *others = (
            sql.columns_of(live, self.columns, LIVE, self.bounded(sql.all_of(each))) for each in conditions
        )
        return exp.union(first, *others, distinct=False, copy=False) if others else first


def _none_of(conditions: Sequence[exp.Expr]) -> exp.Expr | None:
    return sql.all_of(map(_negated, conditions)) if conditions else None


def _negated(condition: exp.Expr) -> exp.Expr:
    return condition.this.copy() if isinstance(condition, exp.Not) else exp.not_(condition)


@dataclass(frozen=True)
class Replacement:
    """A change that replaces all of a live table or view."""

    table: Table
    old: Kind
    rows: exp.Expr
    """A scratch table; or, for a view, its query."""
    columns: Columns
    views: Collection[str]
    """The project's own views, which it will build again."""

    @property
    def live(self) -> exp.Table:
        return sql.table(self.table.name)

    @property
    def new(self) -> Kind:
        return self.table.strategy.kind


class Session(ABC):
    """One thread's connection."""

    dialect: WarehouseDialect
    driver: Any
    """The driver's own connection or client, for hand-written tasks."""
    log_schema: str
    memo: dict[str, Any]
    """For what has been read from the warehouse: emptied whenever another process may have written to it."""
    meter: Meter | None = None
    """During a build. A warehouse that bills adds each statement's cost to it, and keeps within its limits."""

    def publish(self, change: Change, write_log: Callable[[], None]) -> None:
        """The change and the log's rows commit together. Whenever the process dies, there are both or neither."""
        if change.rewrites and isinstance(change.replacement, exp.Table):
            self.stage(change.replacement, change.rows)
        statements = [*change.recording, *self.publishing(change)]
        with self.transaction():
            for statement in statements:
                self.execute(statement)
            write_log()

    def publishing(self, change: Change) -> list[exp.Expr]:
        """The statements that `publish` runs in its transaction. Finding them changes nothing."""
        statements, metadata = self._changing(change), change.metadata
        comments = metadata.changed_comments
        if metadata.comments and not self.keeps_comments(change, statements):
            comments = {**comments, **metadata.comments}
        return [
            *statements,
            *(self.commenting(change, comments) if comments else ()),
            *(self.granting(change) if metadata.grants or metadata.revoked else ()),
        ]

    def _changing(self, change: Change) -> list[exp.Expr]:
        live, dropped = sql.table(change.table.name), [sql.drop(table) for table in change.scratch]
        if change.replacement is None:
            return [
                *self.dialect.add_columns(live, change.added_columns),
                *(sql.delete(live, LIVE, change.bounded(condition)) for condition in change.deletes),
                *([sql.insert(live, change.columns, change.inserts)] if change.inserts else []),
                *dropped,
            ]
        if change.old is None:
            return [*dropped, *self.dialect.first_publish(change.table, change.replacement, change.columns)]
        replacement = Replacement(change.table, change.old, change.replacement, change.columns, change.views)
        return [*dropped, *self.replacing(replacement)]

    def replacing(self, replacement: Replacement) -> list[exp.Expr]:
        """The statements that do it. A warehouse overrides this to keep the views, grants and indexes on a table."""
        created = self.dialect.first_publish(replacement.table, replacement.rows, replacement.columns)
        return [sql.drop(replacement.live, replacement.old), *created]

    def keeps_comments(self, change: Change, statements: Sequence[exp.Expr]) -> bool:
        """Whether the live table still has its comments after these statements."""
        in_place = all(isinstance(statement, exp.Delete | exp.Insert | exp.Drop) for statement in statements)
        return change.replacement is None or in_place

    def commenting(self, change: Change, comments: Comments) -> Iterable[exp.Expr]:
        """The statements that set these comments once the change is made. By default a warehouse has none."""
        return ()

    def granting(self, change: Change) -> Iterable[exp.Expr]:
        """Likewise for those that take back `change.metadata.revoked`, and then give its `grants`."""
        return ()

    def keeping_scratch(self) -> AbstractContextManager[None]:
        """In place of `building`, for several builds that publish nothing and read each other's scratch tables."""
        return nullcontext()

    def count(self, rows: exp.Expr) -> int:
        [(total,)] = self.fetch(sql.count_rows(rows))
        return int(str(total))

    def prefetch(self, queries: Iterable[exp.Expr]) -> None:  # noqa: B027
        """Says that these may be fetched before the next write, so that a warehouse can answer them all at once.

        Their rows then come in any order. Most warehouses never run a generator of them.
        In a transaction, they are for after its commit.
        """

    def execute_many(self, statements: Iterable[exp.Expr]) -> None:
        for statement in statements:
            self.execute(statement)

    def fetch_sample(self, query: exp.Expr) -> list[Row]:
        """Rows that are only shown, so a value that Python cannot hold may come as the warehouse's text."""
        return self.fetch(query)

    def fetch_batches(self, query: exp.Expr) -> Iterator[list[Row]]:
        """For a result that may be large."""
        yield self.fetch(query)

    def arrow(self, query: exp.Expr, timezone: str) -> "pyarrow.Table":
        """The rows for a Python model, with instants in that zone. Override it if the driver can give Arrow."""
        from downwind.warehouses.arrow import fetch_arrow  # pyarrow is slow to import.

        return fetch_arrow(self, query, timezone)

    def all_rows(self, table: exp.Table) -> list[Row]:
        """Of a small table."""
        return self.fetch(sql.select(table))

    def filled_columns(self, table: exp.Table, names: Collection[str]) -> set[str]:
        """Those of the columns that are not NULL throughout."""
        return {name for name in names if self.fetch(sql.any_value_in(table, name))}

    def existing(self, names: Collection[str]) -> set[str]:
        """Those of the names, each as schema.name, that are a table or a view."""
        return {name for name in names if self.kind(sql.table(name))}

    def lock_tables(self, name: str | None = None) -> list[exp.Table]:
        """Any that publishing a table makes beside the log, which `prune` drops with it. With no name, all tables'."""
        return []

    def index(self, table: exp.Table, columns: Sequence[str]) -> None:  # noqa: B027
        """Makes sure that rows can be looked up by these columns, if it can do so without waiting."""

    def drop_indexes(self, table: exp.Table) -> None:  # noqa: B027
        """And its constraints, for hooks that will make them again."""

    def ask(self, statement: str) -> tuple[list[tuple[str, str]], list[Row]]:
        """Runs any one statement as it was written. Returns the names and types of its columns, and its rows."""
        if not re.match(r"(?i)[\s(]*(select|with)\b", statement):
            self.execute(sql.verbatim(statement))
            return [], []
        return list(self.columns(sql.parsed_select(statement)).items()), self.fetch(sql.verbatim(statement))

    def define(self, statement: exp.Expr) -> None:
        """Runs a CREATE … IF NOT EXISTS, which other processes may be running too."""
        self.execute(statement)

    def insert(self, table: exp.Table, rows: Sequence[Mapping[str, object]]) -> None:
        for statement in self.dialect.inserts(table, rows):
            self.execute(statement)

    @abstractmethod
    def execute(self, statement: exp.Expr) -> None: ...

    @abstractmethod
    def fetch(self, query: exp.Expr) -> list[Row]: ...

    @abstractmethod
    def read(self, sql: str) -> tuple[list[str], Iterator[Row]]:
        """Runs a user's query, refusing anything that could write. Returns its column names and its rows."""

    @abstractmethod
    def columns(self, relation: exp.Expr) -> Columns:
        """Of a table or a query, without running it."""

    @abstractmethod
    def kind(self, table: exp.Table) -> Kind | None: ...

    @abstractmethod
    def create_schema(self, name: str) -> None:
        """Unless it exists."""

    @abstractmethod
    def stage(self, table: exp.Table, rows: exp.Expr | Extract) -> int:
        """Makes a scratch table, and returns how many rows the warehouse says that it holds."""

    @abstractmethod
    def building(self, claim: Claim) -> AbstractContextManager[None]:
        """Scratch tables last this long. Raises OvertakenError rather than let a rival be overwritten."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """All or nothing. Only `execute` and `insert` may be used inside."""

    @abstractmethod
    def interrupt(self) -> None:
        """Stops the running statement. Called from another thread."""


@dataclass(frozen=True)
class Progress:
    state: Literal["running", "failed", "staged", "spent"]
    """`spent` succeeded, but its stage has gone since."""
    seconds: float


class Job(Protocol):
    """The making of one scratch table. It goes on when the process that started it has ended."""

    def start(self, rows: exp.Expr) -> None: ...

    def progress(self) -> Progress | None:
        """None if it was never started."""

    def wait(self, seconds: float | None) -> bool:
        """Whether it has ended. Raises its error, if it failed."""

    def collect(self) -> int:
        """Makes its table this build's to drop, and returns how many rows that holds."""

    def cancel(self) -> None: ...


@runtime_checkable
class Detaching(Protocol):
    """A session whose scratch tables and statements outlast it."""

    def staging_job(self, table: exp.Table) -> Job: ...


class Warehouse(ABC):
    """The defaults suit a server, which any number of processes may use at once."""

    dialect: WarehouseDialect
    capabilities = Capabilities()
    log_schema = LOG_SCHEMA
    """An environment has a log of its own."""

    def __init__(self, connection: Connection, connections: Connections):
        """Connects to nothing."""
        self.connection = connection
        self.timezone = connections.settings.timezone
        self.catalog = catalog_of(connection)
        """The first part of a three-part name for one of its tables."""
        place = repr((connection.kind, connection.host, connection.port, self.catalog))
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.workspace = cache / "downwind" / hashlib.sha256(place.encode()).hexdigest()[:16]
        """A local folder for extracts, and for the copy of the log that is read while the warehouse is busy."""

    @abstractmethod
    def session(
        self, purpose: str, *, wait: float = BUILD_WAIT_SECONDS, read_only: bool = False
    ) -> AbstractContextManager[Session]:
        """`purpose` is shown to whoever has to wait. A read-only session may still make temporary tables."""

    def run_batch(self, batch: Batch) -> StatementResult:
        """For a workflow's `sql` step: any statements at all, but none that reads or writes this machine's files."""
        message = f"a `sql` step cannot use `{self.connection.name}`, a {self.connection.kind} connection"
        raise UsageError(message, "give it a connection to DuckDB, PostgreSQL, Redshift, BigQuery or Snowflake")

    def exists(self) -> bool:
        return True

    def stamp(self) -> object | None:
        """Something that differs after any write, and is found with no session. None if there is no such thing."""
        return None

    def kept_open(self, *, read_only: bool = False) -> AbstractContextManager[None]:
        """With a single writer, keeps other processes out between sessions."""
        return nullcontext()

    def lent(self, purpose: str) -> AbstractContextManager[None]:
        """Lets a program that knows nothing of Downwind write. The caller has no session open."""
        return nullcontext()

    def wanted(self) -> bool:
        """Whether another process is waiting for this one to let go."""
        return False

    def release(self) -> None:  # noqa: B027
        """Lets go, unless a session is open."""
