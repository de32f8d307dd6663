"""Charts of the SQL box's answer. Where no chart would be true to it, there is none, and a note says why.

The first column is x, and each later column of numbers is a measure. The other columns name the series.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from downwind.console.charts import Chart
from downwind.console.sql_box import SqlBoxResult
from downwind.errors import count

SERIES_AT_ONCE = 20

_HEIGHT = 300
# With more, the answer is a listing.
_MOST_MEASURES, _MOST_LABELS = 6, 2
_AXES: dict[str, Literal["time", "number", "category"]] = {"time": "time", "number": "number", "text": "category"}

Label = tuple[str | None, ...]


@dataclass
class Plot:
    answer: SqlBoxResult
    measures: list[int] = field(default_factory=list)
    series: list[tuple[Label, dict[Any, list[Any]]]] = field(default_factory=list)
    """Largest first, each with its rows by x."""
    notes: list[str] = field(default_factory=list)

    def charts(self, series: Sequence[tuple[Label, dict[Any, list[Any]]]]) -> list[Chart]:
        """Of some of its series: one chart for each measure, or one for all if the rows are not grouped."""
        if not series:
            return []
        names, axis = self.answer.names, _AXES[self.answer.kinds[0]]

        def points(rows: dict[Any, list[Any]], measure: int) -> list[tuple[Any, Decimal | None]]:
            places = rows if axis == "category" else sorted(rows)
            return [(x, y if isinstance(y := rows[x][measure], Decimal) else None) for x in places]

        if series[0][0]:
            drawn = {names[at]: {_name(own): points(rows, at) for own, rows in series} for at in self.measures}
        else:
            each = {names[at]: points(series[0][1], at) for at in self.measures}
            drawn = {", ".join(each): each}
        bars = axis == "category"
        return [Chart(f"{title} by {names[0]}", own, axis, bars, height=_HEIGHT) for title, own in drawn.items()]


def plot_of(answer: SqlBoxResult) -> Plot:
    measures = [at for at, kind in enumerate(answer.kinds) if at and kind == "number"]
    labels = [at for at, kind in enumerate(answer.kinds) if at and kind != "number"]
    if not 0 < len(measures) <= _MOST_MEASURES or len(labels) > _MOST_LABELS:
        return Plot(answer)
    placed = [(x, row) for row in answer.rows if (x := _position(row[0], answer.kinds[0])) is not None]
    # Beside a name that is in one row only, as a table's owner is, other text describes it and groups nothing.
    if answer.kinds[0] == "text" and len({x for x, _ in placed}) == len(placed):
        labels = []
    series: dict[Label, dict[Any, list[Any]]] = defaultdict(dict)
    for x, row in placed:
        if series[tuple(row[at] for at in labels)].setdefault(x, row) is not row:
            keys = ", ".join(answer.names[at] for at in (0, *labels))
            fix = "Group by that, or cast to text a number that names a series."
            return Plot(answer, notes=[f"There is no chart, as several rows have the same {keys}. {fix}"])
    notes = []
    if left_out := len(answer.rows) - len(placed):
        notes.append(f"The chart leaves out {count(left_out, 'row')} whose {answer.names[0]} has no place on an axis.")
    if answer.more and placed:
        notes.append(f"The chart has only the first {len(answer.rows):,} rows.")

    def size(label: Label) -> Decimal:
        values = (row[measures[0]] for row in series[label].values())
        return sum((abs(value) for value in values if isinstance(value, Decimal)), Decimal())

    return Plot(answer, measures, [(label, series[label]) for label in sorted(series, key=size, reverse=True)], notes)


def _position(value: Any, kind: str) -> Any:
    if kind == "text":
        return _name((value,))
    if kind == "number":
        return float(value) if isinstance(value, Decimal) else None
    with suppress(TypeError, ValueError):  # It is NULL, infinite, or not in the years 1 to 9999.
        return datetime.fromisoformat(value)
    return None


def _name(label: Label) -> str:
    return ", ".join("NULL" if value is None else value for value in label)
