"""The charts of a table's page."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, tzinfo

from downwind.checks.replay import Replay
from downwind.checks.variance import Point
from downwind.checks.wording import in_group, number
from downwind.console.charts import Chart
from downwind.schedule.history import Load

_FLAG_LETTERS = 80


def load_charts(loads: Sequence[Load], zone: tzinfo) -> list[Chart]:
    """Failed builds are marked on the first two."""
    published, failed = ([load for load in loads if load.outcome == kind] for kind in ("published", "failed"))

    def line(fact: Callable[[Load], float | None]) -> list[tuple[datetime, float]]:
        points = ((load.finished_at.astimezone(zone), fact(load)) for load in published)
        return [(at, value) for at, value in points if value is not None]

    def flags(fact: Callable[[Load], float]) -> list[tuple[datetime, float, str]]:
        return [
            (load.finished_at.astimezone(zone), fact(load), f"failed: {load.error or ''}"[:_FLAG_LETTERS])
            for load in failed
        ]

    rows = {"in the table": line(lambda load: load.rows_total)}
    if any(not load.full_refresh for load in published):
        rows["written"] = line(lambda load: load.rows_written)
    charts = [
        Chart("Rows", rows, flags=flags(lambda load: 0) if any(rows.values()) else ()),
        Chart(
            "Duration", {"": line(lambda load: round(load.seconds, 3))}, unit="s", flags=flags(lambda own: own.seconds)
        ),
        Chart("Billed", {"": line(lambda load: load.bytes_billed and load.bytes_billed / 2**30)}, unit="GiB"),
        Chart("Warehouse time", {"": line(lambda load: load.warehouse_seconds)}, unit="s"),
        Chart("Peak memory of the process", {"": line(lambda load: load.peak_memory_mb)}, unit="MB"),
    ]
    return [chart for chart in charts if chart.flags or any(chart.series.values())]


def band_groups(replays: Sequence[Replay]) -> list[tuple[Replay, str]]:
    """Each check's groups: those flagged latest, and then the largest."""
    found: list[tuple[Replay, str]] = []
    for replay in replays:
        groups: dict[str, list[Point]] = defaultdict(list)
        for point in replay.points():
            groups[in_group(point.group)].append(point)
        found += [(replay, name) for name in sorted(groups, key=lambda name: _rank(groups[name]), reverse=True)]
    return found


def band_chart(replay: Replay, group: str) -> Chart:
    points = [own for own in replay.points(whole=lambda each: in_group(each) == group) if in_group(own.group) == group]
    # A band's lower edge may dip below zero where no value could.
    floor = 0 if all(point.value >= 0 for point in points) else float("-inf")
    return Chart(
        f"{replay.rule.label}{group}",
        {"": [(point.day, point.value) for point in points]},
        band=[(point.day, max(point.band.low, floor), point.band.high) for point in points if point.band],
        flags=[
            (point.day, point.value, f"expected {number(point.band.low)} to {number(point.band.high)}")
            for point in points
            if point.band and point.flagged
        ],
    )


def _rank(points: list[Point]) -> tuple[int, float]:
    return max((p.day.toordinal() for p in points if p.flagged), default=0), sum(abs(p.value) for p in points)
