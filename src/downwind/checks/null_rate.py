"""`null_rate`."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import median
from typing import Self, cast

from pydantic import model_validator
from sqlglot import exp

from downwind import sql
from downwind.checks.bands import ROBUST_DEVIATIONS, spread
from downwind.checks.check import (
    ROWS_KEPT,
    Check,
    CheckContext,
    CheckedTable,
    Comparison,
    Finding,
    Measure,
    Rule,
    Sample,
    Tallied,
)
from downwind.checks.scan import Scan, count_if, groups, named, one_if
from downwind.checks.wording import by_groups, in_group, percent
from downwind.errors import DownwindError, count, listed
from downwind.project.values import Names, Share, invalid
from downwind.warehouses.extract import FILE_COLUMN
from downwind.warehouses.plain import record
from downwind.warehouses.protocol import Row

_FEWEST_BUILDS = 3
# Each is a row of the log, at every build.
_MAX_RATES = 10_000


class NullRate(Check):
    """The share of NULLs is under a limit, or near its own history."""

    columns: Names = ()
    """By default, all."""
    by: Names = ()
    """Judge each group of these columns."""
    max: Share | None = None
    """Without it, each column is held to its own history."""
    min_change: Share = 0.05
    """A smaller rise over its history passes. In points: from 10% to 14% is 4%."""

    @model_validator(mode="after")
    def _one_limit(self) -> Self:
        if self.max is not None and "min_change" in self.model_fields_set:
            raise invalid("`min_change` does nothing with `max`", "remove one of them")
        if both := set(self.columns) & set(self.by):
            raise invalid(f"{listed(sorted(both))} is in both `columns` and `by`", "remove it from one")
        return self

    def column_names(self) -> tuple[str, ...]:
        return (*self.columns, *self.by)

    def subject(self) -> str:
        return by_groups(", ".join(self.columns), self.by)

    def counts_rows(self) -> bool:
        return False

    def blocks_by_default(self) -> bool:
        return self.max is not None

    def rule(self, table: CheckedTable, name: str) -> Rule | Comparison:
        # Before a first build, `downwind sql` may know no column.
        every = [column for column in table.columns if column != FILE_COLUMN] or ["each column"]
        by = table.spelt(self.by)
        judged = tuple(dict.fromkeys(column for column in table.spelt(self.columns) or every if column not in by))
        return _NullHistory(name, judged, by, self.min_change) if self.max is None else _NullLimit(judged, by, self.max)


def _nulls(name: str) -> exp.Expr:
    return count_if(sql.is_null(sql.column(name, "t")))


@dataclass(frozen=True)
class _NullLimit(Tallied):
    """In each group, no column has a greater share of NULLs than the limit."""

    columns: tuple[str, ...]
    by: tuple[str, ...]
    limit: float

    def scan(self, rows: exp.Expr) -> Scan:
        return Scan(rows, groups(self.by))

    def tally(self) -> exp.Expr:
        return one_if(self._broken())

    def offenders(self, rows: exp.Expr) -> exp.Expr:
        nulls = (named(_nulls(name), name) for name in self.columns)
        # In a subquery, as BigQuery's HAVING would take a column's name for the count that is named after it.
        total = sql.unused_name("_rows", [*self.by, *self.columns])
        counted = [*groups(self.by), named(sql.count_star(), total), *nulls]
        over = (self._over(sql.column(name, "t"), sql.column(total, "t")) for name in self.columns)
        return sql.select(self.scan(rows).query(counted), where=sql.any_of(over))

    def fault(self, offenders: int, sample: Sample) -> str:
        values, width = list(sample[0].values()), len(self.by)
        rates = {name: nulls / values[width] for name, nulls in zip(self.columns, values[width + 1 :], strict=True)}
        over = ", ".join(f"`{name}` is {percent(rate)} NULL" for name, rate in rates.items() if rate > self.limit)
        more = f", and likewise in {count(offenders - 1, 'other group')}" if offenders > 1 else ""
        return f"{over}{in_group(dict(zip(self.by, values, strict=False)))}, above {percent(self.limit)}{more}"

    def _broken(self) -> exp.Expr:
        return sql.any_of(self._over(_nulls(name), sql.count_star()) for name in self.columns)

    def _over(self, nulls: exp.Expr, rows: exp.Expr) -> exp.Expr:
        # In whole millionths, so that a rate exactly at the limit passes on every warehouse.
        return nulls * 1_000_000 > rows * round(self.limit * 1_000_000)


@dataclass(frozen=True)
class _NullHistory(Comparison):
    """Among the rows that a build writes, no column has many more NULLs than it usually has."""

    name: str
    columns: tuple[str, ...]
    by: tuple[str, ...]
    min_change: float

    def asks(self, context: CheckContext) -> tuple[Scan, list[exp.Expr]]:
        return Scan(context.new_rows, groups(self.by)), [sql.count_star(), *map(_nulls, self.columns)]

    def recall(self, context: CheckContext) -> None:
        context.past_measures(self.name)

    def verdict(self, context: CheckContext, answer: list[Row]) -> Finding:
        if len(answer) * len(self.columns) > _MAX_RATES:
            message = f"it would keep more than {_MAX_RATES:,} rates"
            raise DownwindError(message, "name fewer `columns`, choose a coarser `by`, or set `max`")
        past = defaultdict(list)
        for column, key, value in context.past_measures(self.name):
            past[column, key].append(value)
        risen, judged, width = [], False, len(self.by)
        for row in (row for row in answer if row[width]):
            group, (rows, *counts) = record(self.by, row[:width]), cast(tuple[int, ...], row[width:])
            key = json.dumps(group)
            for column, nulls in zip(self.columns, counts, strict=True):
                rate, rates = nulls / rows, past[column, key]
                context.measures.append(Measure(self.name, column, key, rate))
                if len(rates) >= _FEWEST_BUILDS:
                    judged, usual = True, median(rates)
                    # A small batch strays from the usual rate by chance alone.
                    noise = max(spread(rates, usual), math.sqrt(usual * (1 - usual) / rows))
                    if rate - usual > max(self.min_change, ROBUST_DEVIATIONS * noise):
                        risen.append((rate, usual, column, group))
        if not risen:
            if judged or not any(row[width] for row in answer):
                return Finding()
            return Finding(message=f"not enough history: it needs {_FEWEST_BUILDS} earlier builds", judged=False)
        risen.sort(key=lambda found: found[1] - found[0])
        rate, usual, column, group = risen[0]
        more = f"; {count(len(risen) - 1, 'other rate')} rose too" if risen[1:] else ""
        ours = [sql.unused_name(name, self.by) for name in ("_column", "_null_rate", "_usual")]
        sample = [
            {**group, **dict(zip(ours, (column, round(rate, 4), round(usual, 4)), strict=True))}
            for rate, usual, column, group in risen[:ROWS_KEPT]
        ]
        message = f"`{column}` is {percent(rate)} NULL{in_group(group)}, and usually {percent(usual)}{more}"
        return Finding(len(risen), message, sample)
