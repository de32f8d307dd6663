"""What a table's page shows beyond its state."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import partial
from typing import Any

from downwind.checks.replay import Replay, replays
from downwind.checks.running import later_checks, named_checks
from downwind.checks.variance import Point
from downwind.checks.wording import in_group, span
from downwind.console.charts import Chart, DataPoint, chart
from downwind.console.reader import Snapshot, WarehouseReader
from downwind.errors import DownwindError
from downwind.project.columns import ProjectColumns
from downwind.project.document import read_text
from downwind.project.settings import Column
from downwind.project.table import Table
from downwind.runner.known_columns import built_columns
from downwind.schedule.critical_path import PathStep, critical_path
from downwind.schedule.history import History, Load
from downwind.schedule.verdicts import standing_verdicts
from downwind.slicing.outlook import Outlook, Outlooks
from downwind.sql.lineage import Source
from downwind.state.activity import loads_by_id, recent_loads
from downwind.state.reading import read_checks
from downwind.warehouses.protocol import Session

_LOADS_CHARTED, _DAYS_CHARTED, _GROUPS_CHARTED = 200, 90, 6


@dataclass(frozen=True)
class ColumnDetails:
    name: str
    type: str | None
    description: str | None
    sources: list[Source]
    readers: list[Source]


@dataclass
class TableDetails:
    loads: list[Load] = field(default_factory=list)
    checks: list[dict[str, Any]] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    bands: list[Chart] = field(default_factory=list)
    groups_left_out: int = 0
    path: list[PathStep] = field(default_factory=list)
    error: str | None = None
    outlook: Outlook | None = None
    """Of an `auto` model."""
    columns: list[ColumnDetails] = field(default_factory=list)
    code: str | None = None
    """Of a Python model."""


class TablePages:
    def __init__(self, reader: WarehouseReader):
        self._reader = reader
        # Bands take a scan of the table itself, so they are kept until it changes.
        self._bands: dict[str, tuple[object, list[Chart], int]] = {}
        self._columns: tuple[object, ProjectColumns] | None = None

    def _known_columns(self, snapshot: Snapshot) -> ProjectColumns:
        """Finding them reads all the SQL, so they are kept until the project or a source's columns change."""
        project = snapshot.context.project
        key = project, (built := built_columns(project, snapshot.log))
        if self._columns is None or self._columns[0] != key:
            self._columns = key, ProjectColumns(project, built)
        return self._columns[1]

    def details(self, snapshot: Snapshot, table: Table) -> TableDetails:
        context, found, live = snapshot.context, TableDetails(), snapshot.log[table.name].published
        zone, replayed = context.timetable.calendar.zone, None
        today = snapshot.now.astimezone(zone).date()
        columns = self._known_columns(snapshot)
        found.columns = _columns(columns, table, (live and live.column_families) or {})
        if table.load == "auto":
            found.outlook = Outlooks(context.project, columns).of(table)
        if table.function:
            with suppress(DownwindError):
                found.code = read_text(context.project.kept_files, table.path)
        version = live and live.load_id, table.fingerprint, today
        try:
            with self._reader.reading() as session:
                newest = snapshot.log[table.name].last
                found.loads = recent_loads(session, newest, _LOADS_CHARTED) if newest else []
                for last in found.loads[-1:]:
                    found.checks = _newest_checks(session, last, snapshot.log[table.name])
                if live:
                    found.path = critical_path(context.project, live, partial(loads_by_id, session))
                    if (
                        any(own.kind == "variance" for own in table.checks)
                        and self._bands.get(table.name, [None])[0] != version
                    ):
                        replayed = replays(context.project, context.warehouse, session, table, today, _DAYS_CHARTED)
            if replayed is not None:
                self._bands[table.name] = version, *_band_charts(replayed)
        except DownwindError as error:
            found.error = error.problem.message
        if (kept := self._bands.get(table.name)) and kept[0] == version:
            _, found.bands, found.groups_left_out = kept
        ran = {check["name"] for check in found.checks}
        unrun = [name for name in [*(["key"] if table.key else []), *named_checks(table)] if name not in ran]
        found.checks.sort(key=lambda check: (check["status"] != "failed", check["status"] == "passed"))
        found.checks += [{"name": name, "status": "not run", "message": None, "sample": []} for name in unrun]
        later = later_checks(table)
        found.checks = [{**check, "after": later.get(check["name"], ())} for check in found.checks]
        found.charts = _load_charts([load for load in found.loads if load.outcome == "published"], zone)
        return found


def _columns(known: ProjectColumns, table: Table, families: dict[str, str]) -> list[ColumnDetails]:
    """The live table names those that its SQL does not."""
    found, declared = known.relations[table.name], {name.lower(): own for name, own in table.columns.items()}
    names = found.names + [name for name in families if found.rest and name.lower() not in found.by_name]
    kinds = {name.lower(): family for name, family in families.items()}
    return [
        ColumnDetails(
            name,
            (own := declared.get(name.lower(), Column())).type or kinds.get(name.lower()),
            own.description,
            known.sources(table.name, name),
            list(known.readers(table.name, name)),
        )
        for name in names
    ]


def _newest_checks(session: Session, last: Load, history: History) -> list[dict[str, Any]]:
    """A check that reads a descendant may have last run on an earlier load."""
    seen = {name: verdict.loads[last.table_name] for name, verdict in standing_verdicts(history).items()}
    since = min([last.finished_at, *(verdict.checked_at for verdict in history.verdicts.values())])
    stored = read_checks(session, {last.load_id, *seen.values()}, since)
    newest = {check["name"]: check for check in stored[last.load_id]}
    for name, load_id in seen.items():
        for check in (check for check in stored[load_id] if check["name"] == name):
            newest.setdefault(name, check)
    return list(newest.values())


def _load_charts(loads: list[Load], zone: tzinfo) -> list[Chart]:
    short = bool(loads) and (loads[-1].finished_at - loads[0].finished_at).days < 3

    def line(fact: Callable[[Load], float | None]) -> list[DataPoint]:
        points = ((load.finished_at.astimezone(zone), fact(load)) for load in loads)
        return [
            DataPoint(at.timestamp(), value, f"{at.day} {at:%b}{f' {at:%H:%M}' if short else ''}")
            for at, value in points
            if value is not None
        ]

    rows = {"in the table": line(lambda load: load.rows_total)}
    if any(not load.full_refresh for load in loads):
        rows["written"] = line(lambda load: load.rows_written)
    charts = [
        chart("Rows", rows),
        chart("Duration, in seconds", {"": line(lambda load: load.seconds)}, format_value=span),
        chart("Peak memory of the process, in MB", {"": line(lambda load: load.peak_memory_mb)}),
    ]
    return [own for own in charts if own]


def _band_charts(found: list[Replay]) -> tuple[list[Chart], int]:
    """Charts of each check's latest flagged groups, and then its largest; and how many groups were left out."""
    charts, left_out = [], 0
    for replay in found:
        groups: dict[str, list[Point]] = defaultdict(list)
        for point in replay.points():
            groups[in_group(point.group)].append(point)
        ranked = sorted(groups, key=lambda name: _rank(groups[name]), reverse=True)
        shown: dict[str, list[Point]] = {name: [] for name in ranked[:_GROUPS_CHARTED]}
        left_out += len(groups) - len(shown)
        for point in replay.points(whole=lambda group: in_group(group) in shown):  # noqa: B023
            shown[in_group(point.group)].append(point)
        for name, points in shown.items():
            values = [DataPoint(p.day.toordinal(), p.value, f"{p.day.day} {p.day:%b}", p.flagged) for p in points]
            band = [(p.day.toordinal(), p.band.low, p.band.high) for p in points if p.band]
            charts.append(chart(f"{replay.rule.label}{name}", {"": values}, band=band, size=(580, 190)))
    return [own for own in charts if own], left_out


def _rank(points: list[Point]) -> tuple[int, float]:
    return max((p.day.toordinal() for p in points if p.flagged), default=0), sum(abs(p.value) for p in points)
