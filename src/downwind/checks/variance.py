"""`variance`: a metric for each day and group, against its history. The warehouse does the aggregating."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, Self, cast

from pydantic import Field, model_validator
from sqlglot import exp

from downwind import sql
from downwind.checks.bands import Band, Method
from downwind.checks.check import Check, CheckContext, CheckedTable, Comparison, Finding
from downwind.checks.scan import Scan, groups
from downwind.checks.wording import by_groups, in_group, number
from downwind.errors import DownwindError, count
from downwind.project.values import Days, Names, Share, Text, invalid
from downwind.sql.expressions import require_aggregate
from downwind.sql.types import NUMBERS
from downwind.warehouses.plain import record
from downwind.warehouses.protocol import Row, Session

_FLAGS_KEPT = 400
_WEEK = timedelta(days=7)


class Variance(Check):
    """Each day's metric is near its history."""

    metric: Text
    """An aggregate, like sum(units)."""
    date: Text
    """A date or time column."""
    by: Names = ()
    """Judge each group of these columns."""
    where: Text | None = None
    """A condition that picks the rows to judge."""
    method: Literal["robust", "sigma"] = "robust"
    """`robust` compares a day with the median of its weekday, and `sigma` with the mean of the window."""
    deviations: Annotated[float, Field(gt=0, le=1000)] | None = None
    """By default 3.5, or 2 for sigma."""
    window: Days | None = None
    """The history that a day is compared with. By default 8w, or 7d for sigma."""
    min_change: Share | None = None
    """A smaller change passes. By default 8%, or 0 for sigma."""
    lag: Days = 0
    """How many days after its end a day's rows are complete."""

    @model_validator(mode="after")
    def _long_enough(self) -> Self:
        if self.window is not None and self.window < (least := 3 if self.method == "sigma" else 28):
            raise invalid(f"`window` is too short for the {self.method} rule", f"give it at least {least}d")
        return self

    def column_names(self) -> tuple[str, ...]:
        return (self.date, *self.by)

    def subject(self) -> str:
        return by_groups(self.metric, self.by)

    def expressions(self) -> dict[str, str]:
        return {name: text for name, text in (("metric", self.metric), ("where", self.where)) if text}

    def expression_columns(self, dialect: str) -> tuple[str, ...]:
        require_aggregate(self.metric, dialect)
        return super().expression_columns(dialect)

    def counts_rows(self) -> bool:
        return False

    def blocks_by_default(self) -> bool:
        return False

    def rule(self, table: CheckedTable, name: str) -> "DailyMetric":
        [day] = table.spelt([self.date])
        if (kind := table.columns.get(day)) and table.dialect.family(kind) in (*NUMBERS, "boolean"):
            message = f"the `date` of check `{name}` is `{day}`, which is {kind}"
            raise DownwindError(message, "name a column of dates or times")
        metric, where = table.expression(self.metric), table.expression(self.where) if self.where else None
        method = Method.of(self.method, self.deviations, self.window, self.min_change)
        return DailyMetric(self.metric, metric, day, table.spelt(self.by), where, method, timedelta(days=self.lag))


@dataclass(frozen=True)
class Point:
    day: date
    group: dict[str, Any]
    value: float
    band: Band | None

    @property
    def flagged(self) -> bool:
        return self.band is not None and not self.band.holds(self.value)

    def document(self) -> dict[str, Any]:
        assert self.band is not None
        numbers = {"value": self.value, "low": self.band.low, "high": self.band.high}
        return {
            "date": self.day.isoformat(),
            "group": self.group,
            **{k: float(f"{v:.12g}") for k, v in numbers.items()},
        }


@dataclass(frozen=True)
class DailyMetric(Comparison):
    label: str
    metric: exp.Expr
    date_column: str
    by: tuple[str, ...]
    where: exp.Expr | None
    method: Method
    lag: timedelta

    def asks(self, context: CheckContext) -> tuple[Scan, list[exp.Expr]]:
        days = max((context.today - context.since()).days, 1)
        return self.scan(context.session, context.rows, context.today, days), [self.metric]

    def verdict(self, context: CheckContext, answer: list[Row]) -> Finding:
        """Judges the days that have ended since the tick before, and at least the newest that has rows."""
        days = days_in(answer)
        points = list(self.points(answer, min(max(days), context.since() - self.lag))) if days else []
        last = context.today - self.lag - timedelta(days=1)
        if last not in days and {last - _WEEK, last - 2 * _WEEK} <= days:
            return Finding(1, f"there are no rows for {last}, unlike the two weeks before")
        if flags := sorted((point for point in points if point.flagged), key=_distance, reverse=True):
            worst = flags[0]
            assert worst.band is not None
            message = (
                f"{self.label}{in_group(worst.group)} was {number(worst.value)} on {worst.day}, "
                f"outside {number(worst.band.low)} to {number(worst.band.high)}"
            )
            more = f"; {count(len(flags) - 1, 'other flag')}" if flags[1:] else ""
            return Finding(len(flags), message + more, [flag.document() for flag in flags[:_FLAGS_KEPT]])
        if any(point.band for point in points):
            return Finding()
        return Finding(message=f"not enough history: it needs {self.method.needs} earlier days", judged=False)

    def scan(self, session: Session, rows: exp.Expr, today: date, days: int) -> Scan:
        """Of the newest finished `days` that have rows, and of their history."""
        day = exp.Cast(this=sql.column(self.date_column, "t"), to=sql.data_type("date"))
        finished = exp.and_(self.where, day < _date(today - self.lag))
        [(newest,)] = Scan(rows, where=finished).fetch(session, [exp.Max(this=day.copy())])
        start = date.fromordinal(
            max((newest if isinstance(newest, date) else today).toordinal() - days - self.method.window, 1)
        )
        return Scan(rows, (day, *groups(self.by)), exp.and_(finished, day >= _date(start)))

    def points(
        self, answer: list[Row], since: date, whole: Callable[[dict[str, Any]], bool] | None = None
    ) -> Iterator[Point]:
        """Group by group. From its first day on, a group counts as zero on a day on which only others have rows.

        `whole` picks groups to draw: only those are given, with their whole bands.
        """
        found: dict[str, dict[int, float]] = defaultdict(dict)
        names = {}
        for day, *group, value in answer:
            # By its text, as NaN equals nothing and a list cannot be a key.
            names[key := repr(group)] = group
            found[key][cast(date, day).toordinal()] = self._number(value)
        days = sorted({day for series in found.values() for day in series})
        for key, values in sorted(found.items()):
            first, group_values = min(values), record(self.by, names[key])
            if whole and not whole(group_values):
                continue
            series = {day: values.get(day, 0.0) for day in days if day >= first}
            for day, value in series.items():
                if day >= since.toordinal():
                    band = self.method.band(series, first, day, whole=bool(whole))
                    yield Point(date.fromordinal(day), group_values, value, band)

    def _number(self, value: object) -> float:
        if not isinstance(value, int | float | Decimal | None):
            raise DownwindError(f"the metric `{self.label}` is not a number", "use a count, a sum or an average")
        return float(value) if value is not None and math.isfinite(value) else 0.0


def days_in(answer: list[Row]) -> set[date]:
    return {cast(date, row[0]) for row in answer}


def _date(day: date) -> exp.Expr:
    return exp.Cast(this=sql.text(day.isoformat()), to=sql.data_type("date"))


def _distance(point: Point) -> float:
    return abs(point.value - point.band.expected) if point.band else 0
