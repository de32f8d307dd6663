"""What every producer provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import ClassVar

from sqlglot import exp

from downwind import sql
from downwind.checks.check import CheckResult
from downwind.project.connections import Connections
from downwind.project.definition import Definition
from downwind.project.project import Project
from downwind.project.renderer import Renderer, StagedTable
from downwind.sql.query import ColumnTypes
from downwind.sql.variables import Variables
from downwind.strategies.state import Staged, TableState
from downwind.strategies.strategy import Scope, StageEdit
from downwind.warehouses.extract import Columns
from downwind.warehouses.protocol import Change, Session, Warehouse


@dataclass(kw_only=True)
class ProducerContext:
    """One build, as its producer sees it."""

    project: Project
    connections: Connections
    warehouse: Warehouse
    state: TableState
    scope: Scope
    variables: Variables
    load_id: str
    built_inputs: frozenset[str] = frozenset()
    staged: Mapping[str, StagedTable] = field(default_factory=dict)
    """Rows that are read in place of some of the project's tables, as those would have been published."""
    reconcile: bool = False
    """Count the source's rows, even if that has been done today."""
    all_files: bool = False
    """Read the files that have not changed too."""
    run_job: Callable[[exp.Table, exp.Expr], int] | None = None
    """Stages a query as a job that a later process can take up, where the warehouse and the task allow that."""
    notes: list[str] = field(default_factory=list)
    checks: list[CheckResult] = field(default_factory=list)

    def renderer(self, column_types: ColumnTypes) -> Renderer:
        return Renderer(
            self.project, self.warehouse.dialect.name, self.warehouse.catalog, self.variables, column_types, self.staged
        )


class Producer(ABC):
    """One is made for each build."""

    runs_a_query: ClassVar[bool] = False
    """Its rows come from one query in the warehouse."""
    extracts: ClassVar[bool] = False
    """It reads its rows outside the warehouse: the runner calls `look_up`, then `extract` with no session open."""

    def __init__(self, context: ProducerContext):
        self.context = context
        self.state, self.scope, self.table = context.state, context.scope, context.state.table
        self.source_rows: int | None = None
        """How many rows the source has, if they were counted."""
        self.reconciles = False
        """It compares the table's rows with its source's, so they must be counted."""
        self.files: Sequence[Mapping[str, object]] = ()
        """Rows for the log's `files`."""
        self.rendered: Definition | None = None
        """What dbt rendered for this build, where later builds go by that."""

    def look_up(self, session: Session) -> None:  # noqa: B027
        """Reads from the warehouse what the extraction needs to know."""

    def extract(self, cleanup: ExitStack) -> None:  # noqa: B027
        """Reads the rows in scope into local files, which last until `cleanup` is closed."""

    def interrupt(self) -> None:  # noqa: B027
        """Stops the extraction. Called from another thread."""

    def prepare(self, session: Session) -> None:  # noqa: B027
        """Settles what a build or a preview will run. It may change `state` and `scope`."""

    def before(self, session: Session) -> None:  # noqa: B027
        """Runs what comes before the build's transaction."""

    def publishing(self, session: Session) -> None:  # noqa: B027
        """Runs what is to commit with the publish, once the live table has changed."""

    def published(self, session: Session) -> None:  # noqa: B027
        """Runs what comes after the commit."""

    @abstractmethod
    def stage(self, session: Session) -> Staged:
        """Puts the rows that the scope asks for where they can be checked."""

    @abstractmethod
    def preview(self, session: Session, column_types: ColumnTypes) -> tuple[StageEdit, Staged]:
        """What `stage` would run and give, found without reading a source or changing the warehouse."""

    def verify(self, session: Session, change: Change, total: int) -> None:  # noqa: B027
        """Adds the producer's own checks of the table as it would be published, which has `total` rows."""

    def nothing(self) -> Staged:
        """For a scope that is empty."""
        return Staged(sql.select(self.state.live, where=exp.false()), self.state.columns, 0)

    def supposed_columns(self, session: Session) -> Columns:
        """For a preview that cannot know better: the live table's, or before a first build just the key."""
        live = session.columns(self.state.live) if self.state.kind else {}
        own = {name: kind for name, kind in live.items() if name not in self.table.added_columns}
        return own or dict.fromkeys(self.table.key, "text")
