"""What a chart shows. Plotly draws it in the browser; see static/charts.js."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from importlib.resources import files
from typing import Literal

X = float | Decimal | str | date
"""A datetime is drawn as its clock reads, in whichever zone it has."""


@dataclass(frozen=True)
class Chart:
    title: str
    series: Mapping[str, Sequence[tuple[X, float | Decimal | None]]]
    """A line has a gap where y is None."""
    x: Literal["time", "number", "category"] = "time"
    bars: bool = False
    unit: str = ""
    band: Sequence[tuple[X, float, float]] = ()
    """At each x, the low and the high end of what was expected."""
    flags: Sequence[tuple[X, float, str]] = ()
    """Points that are marked in red, each with what it says."""
    height: int = 190

    def as_json(self) -> str:
        return json.dumps(
            {
                "x": self.x,
                "bars": self.bars,
                "unit": self.unit,
                "height": self.height,
                "series": [[name, _plain(points)] for name, points in self.series.items()],
                "band": _plain(self.band),
                "flags": _plain(self.flags),
            },
            separators=(",", ":"),
        )


def plotly_script() -> str:
    """The path of the copy that Plotly's Python package carries, so that the console needs no other site."""
    return str(files("plotly") / "package_data" / "plotly.min.js")


def _plain(points: Sequence[Sequence[object]]) -> list[list[object]]:
    return [list(map(_value, point)) for point in points]


def _value(value: object) -> object:
    if isinstance(value, date):
        return (value.replace(tzinfo=None) if isinstance(value, datetime) else value).isoformat()
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value
