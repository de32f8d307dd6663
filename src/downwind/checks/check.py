"""What every kind of check provides, and what a check finds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any, ClassVar, Literal, Protocol, runtime_checkable

from sqlglot import exp

from downwind import sql
from downwind.checks.delta import Delta
from downwind.checks.scan import Scan, count_if
from downwind.errors import count
from downwind.project.check_settings import DeclaredCheck
from downwind.project.renderer import Renderer
from downwind.project.thresholds import Threshold
from downwind.project.values import Settings
from downwind.sql.expressions import parse_expression
from downwind.sql.query import Query
from downwind.warehouses.dialect import WarehouseDialect
from downwind.warehouses.extract import Columns, spelling
from downwind.warehouses.protocol import Row, Session

SAMPLE_ROWS = 5
ROWS_KEPT = 100
"""How many of a check's offending rows the log keeps, for the console."""
_FLAGS_PRINTED = 50

Sample = list[dict[str, Any]]


class Check(Settings):
    """A kind of check. Its fields are its settings, and its docstring is its description.

    Most kinds need only `offenders`. One that must know the table's types, or can share a scan, overrides `rule`.
    """

    shorthand: ClassVar[str | None] = None
    """The one setting, if the check is written as just its value, like `not_null: id`."""
    applies_where: ClassVar[bool] = False
    """Its rule is given every row, and applies `CheckedTable.where` itself."""

    def offenders(self, rows: exp.Expr) -> exp.Expr:
        """A query for the rows that break the check, in the warehouse's dialect. `rows` is a table or a query."""
        raise NotImplementedError(f"{type(self).__name__} defines neither `offenders` nor `rule`")

    def fault(self, offenders: int, sample: Sample) -> str:
        """What people are told, from the number of offending rows and the first few."""
        return count(offenders, "offending row")

    def column_names(self) -> tuple[str, ...]:
        """The columns that its settings name, which the table must have."""
        return ()

    def subject(self) -> str:
        """What it judges, for its default name."""
        return ", ".join(self.column_names())

    def blocks_by_default(self) -> bool:
        return True

    def tables(self) -> dict[str, tuple[str, ...]]:
        """The other tables that its settings name, each with the columns that it must have. They become inputs."""
        return {}

    def queries(self) -> dict[str, str]:
        """Its settings that are a SELECT. The tables that they read become inputs."""
        return {}

    def expressions(self) -> dict[str, str]:
        """Its settings that are an expression over the table's columns."""
        return {}

    def expression_columns(self, dialect: str) -> tuple[str, ...]:
        """Raises if an expression does not fit its place."""
        trees = [parse_expression(text, dialect, setting) for setting, text in self.expressions().items()]
        return tuple(column.name for tree in trees for column in tree.find_all(exp.Column) if not column.table)

    def judged_columns(self, dialect: str) -> tuple[str, ...]:
        """Those beside which the catalogue lists it."""
        return (*self.column_names(), *self.expression_columns(dialect))

    def rendered_late(self) -> str | None:
        """Its id, if it is a dbt test that is rendered when it is run."""
        return None

    def counts_source(self) -> bool:
        """Whether each load must count the rows in the source."""
        return False

    def counts_rows(self) -> bool:
        """Whether its offenders are rows or their values, so that they can be a share of the rows."""
        return True

    def refusal(self, item: DeclaredCheck) -> tuple[str, str] | None:
        """The fault and its fix, if the item has a setting that means nothing for this kind."""
        if not self.counts_rows() and any(own.is_share for own in item.thresholds.values()):
            message = f"the offenders of this `{item.kind}` check are not rows, so they have no share"
            return message, 'give a count, like ">2"'
        return None

    def rule(self, table: "CheckedTable", name: str) -> "Rule | Comparison":
        """`name` is the check's in the log."""
        return self


@dataclass(frozen=True)
class CheckedTable:
    """What is known of a table when its checks are turned into SQL."""

    name: str
    columns: Columns
    dialect: WarehouseDialect
    renderer: Renderer
    where: exp.Expr | None = None
    """The condition on the check's item."""

    def spelt(self, names: Iterable[str]) -> tuple[str, ...]:
        """Settings name columns in any case."""
        return tuple(spelling(name, self.columns) for name in names)

    def expression(self, text: str) -> exp.Expr:
        return self.renderer.expression(text, self.name)

    def is_volatile(self, expression: str) -> bool:
        """Whether it may give another value for the same row."""
        return Query(f"select {expression}\n", self.renderer.project.dialect).volatility is not None


class Rule(Protocol):
    """Builds a query for the offending rows, and runs nothing."""

    def offenders(self, rows: exp.Expr) -> exp.Expr: ...

    def fault(self, offenders: int, sample: Sample) -> str: ...


@runtime_checkable
class Calculated(Protocol):
    """A rule that may be judged by another number than that of its offenders."""

    def calculation(self, rows: exp.Expr) -> exp.Expr | None:
        """A query for that number."""


class Tallied(ABC):
    """A rule that can count its offenders in a scan that it shares with others."""

    def scan(self, rows: exp.Expr) -> Scan:
        return Scan(rows)

    @abstractmethod
    def tally(self) -> exp.Expr:
        """An aggregate: the offenders in one group of the scan."""

    def without_groups(self) -> int:
        """The offenders where the scan finds no group."""
        return 0


class EachRow(Tallied):
    """A rule that judges each row by its own values alone."""

    @abstractmethod
    def broken(self) -> exp.Expr: ...

    def tally(self) -> exp.Expr:
        return count_if(self.broken())

    def offenders(self, rows: exp.Expr) -> exp.Expr:
        return sql.select(rows, where=self.broken())

    def rows_to_check(self, delta: Delta) -> exp.Expr | None:
        return delta.came


@dataclass(frozen=True)
class Measure:
    """A number that later builds compare theirs with: a row of `downwind.measures`."""

    name: str
    column_name: str
    group_key: str
    value: float


@dataclass(frozen=True, kw_only=True)
class CheckContext:
    """A build, as its checks see it."""

    session: Session
    rows: exp.Expr
    """The table as it would be once published."""
    new_rows: exp.Expr
    total: int
    rows_read: int
    source_rows: int | None
    seconds: float
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    today: date
    """The day of its tick."""
    since: Callable[[], date]
    """The day of the tick before."""
    past_builds: Callable[[], list[tuple[float, int]]]
    """The seconds and rows of builds like it, oldest first."""
    past_measures: Callable[[str], list[tuple[str, str, float]]]
    """Column, group and value, from a check's recent builds."""
    measures: list[Measure] = field(default_factory=list)
    delta: Delta | None = None
    """What the load changes, if the live table has been through the same checks."""
    warned: Mapping[str, "CheckResult"] = field(default_factory=dict)
    """The checks that the live table did not pass, or passed with some offenders."""


@dataclass(frozen=True)
class Finding:
    offenders: int = 0
    message: str | None = None
    sample: Sample = field(default_factory=list)
    judged: bool = True
    only_warns: bool = False
    """It is too slight to block, even if its check does."""
    value: float | None = None
    """What thresholds are held against, if it is not the number of offenders."""


class Comparison(ABC):
    """Compares a few numbers with others: the table's history, or another table."""

    def asks(self, context: CheckContext) -> tuple[Scan, list[exp.Expr]] | None:
        """The aggregates that it needs."""
        return None

    def recall(self, context: CheckContext) -> None:  # noqa: B027
        """Asks the context for the earlier builds that its verdict will, so that they can be read with the scans."""

    @abstractmethod
    def verdict(self, context: CheckContext, answer: list[Row]) -> Finding:
        """Each row of the answer has a group's values, and then its aggregates."""


@dataclass(frozen=True)
class BoundCheck:
    """A check of one table, ready to run."""

    name: str
    kind: str
    rule: Rule | Comparison
    blocking: bool = True
    where: exp.Expr | None = None
    volatile: bool = False
    """`where` may pick other rows of the same table, as when it reads the clock."""
    applies_where: bool = False
    thresholds: Mapping[str, Threshold] = field(default_factory=dict)

    def picked(self, rows: exp.Expr) -> exp.Expr:
        return sql.select(rows, where=self.where.copy()) if self.where else rows

    def given(self, rows: exp.Expr) -> exp.Expr:
        """What its rule is given."""
        return rows if self.applies_where else self.picked(rows)


@dataclass(frozen=True)
class CheckResult:
    name: str
    status: Literal["passed", "warned", "failed", "not_enough_history"]
    offenders: int = 0
    message: str | None = None
    rows_kept: Sample = field(default_factory=list)
    kind: str | None = None
    """None for the checks that every source has."""

    @classmethod
    def from_log(cls, sample: Sample, **facts: Any) -> "CheckResult":
        return cls(rows_kept=sample, **facts)

    def for_log(self) -> dict[str, Any]:
        facts = {"name": self.name, "status": self.status, "offenders": self.offenders, "message": self.message}
        return {**facts, "sample": self.rows_kept, "kind": self.kind}

    @property
    def sample(self) -> Sample:
        """The offending rows that a command or a task prints."""
        return self.rows_kept[: _FLAGS_PRINTED if self.kind == "variance" else SAMPLE_ROWS]

    @property
    def outcome(self) -> str:
        return "not judged" if self.status == "not_enough_history" else self.status
