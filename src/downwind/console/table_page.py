"""What a table's page shows beyond its state."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from downwind.checks.replay import Replay, replays
from downwind.checks.running import later_checks, named_checks
from downwind.console.catalogue import Catalogue, Catalogues
from downwind.console.charts import Chart
from downwind.console.reader import Reading, WarehouseReader
from downwind.console.snapshot import UNKNOWN, Snapshot
from downwind.console.table_charts import band_chart, band_groups, load_charts
from downwind.errors import DownwindError
from downwind.project.document import read_text
from downwind.project.table import Table
from downwind.schedule.critical_path import PathStep, critical_path
from downwind.schedule.history import History, Load
from downwind.schedule.verdicts import standing_verdicts
from downwind.slicing.outlook import Outlook, Outlooks
from downwind.state.activity import check_statuses, loads_by_id, recent_loads
from downwind.state.reading import read_checks
from downwind.warehouses.protocol import Session

GROUPS_CHARTED = 6
_LOADS_CHARTED, _LOADS_IN_STRIP, _DAYS_CHARTED = 200, 30, 90


@dataclass(frozen=True)
class Past:
    loads: list[Load]
    """Oldest first."""
    checks: list[dict[str, Any]]
    statuses: dict[str, dict[str, str]]
    """Of each check, in each of the last few loads."""


@dataclass(frozen=True)
class Refreshes:
    """How some published builds were refreshed, and what that came to."""

    ways: Counter[str]
    rows_saved: int
    seconds_saved: float
    """Against the last full build before each. It is negative if they took longer."""
    bytes_billed: int
    warehouse_seconds: float

    @classmethod
    def of(cls, loads: Sequence[Load]) -> "Refreshes":
        published = [load for load in loads if load.outcome == "published" and load.refresh]
        partial = [load for load in published if load.refresh != "full"]
        return cls(
            Counter(str(load.refresh) for load in published),
            sum(load.rows_saved or 0 for load in partial),
            sum(load.full_seconds - load.seconds for load in partial if load.full_seconds is not None),
            sum(load.bytes_billed or 0 for load in loads),
            sum(load.warehouse_seconds or 0 for load in loads),
        )


@dataclass
class TableDetails:
    catalogue: Catalogue
    loads: list[Load] = field(default_factory=list)
    checks: list[dict[str, Any]] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    groups: list[tuple[Replay, str]] = field(default_factory=list)
    """Of its variance checks."""
    path: list[PathStep] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    outlook: Outlook | None = None
    """Of an `auto` model."""
    code: str | None = None
    """Of a Python model."""

    @property
    def error(self) -> str | None:
        return " ".join(self.notices) or None

    @property
    def bands(self) -> list[Chart]:
        return [band_chart(*group) for group in self.groups[:GROUPS_CHARTED]]

    @property
    def refreshes(self) -> Refreshes:
        return Refreshes.of(self.loads)


class TablePages:
    def __init__(self, reader: WarehouseReader, catalogues: Catalogues | None = None):
        self._reader, self._catalogues = reader, catalogues or Catalogues()

    def details(self, snapshot: Snapshot, table: Table) -> TableDetails:
        context, history = snapshot.context, snapshot.log[table.name]
        found = TableDetails(self._catalogues.at(snapshot))
        if table.load == "auto":
            found.outlook = Outlooks(context.project, found.catalogue.columns).of(table)
        if table.function:
            with suppress(DownwindError):
                found.code = read_text(context.project.kept_files, table.path)
        past, groups, path = self._past(table, history), self._groups(snapshot, table), self._path(snapshot, table)
        found.notices = list(dict.fromkeys(own.notice for own in (past, groups, path) if own.notice))
        found.groups, found.path = groups.value or [], path.value or []
        found.loads = past.value.loads if past.value else [history.last] if history.last else []
        found.charts = load_charts(past.value.loads, context.timetable.calendar.zone) if past.value else []
        is_known = snapshot.is_known and (history.last is None or found.loads[-1:] == [history.last])
        found.checks = _checks(table, past.value if is_known else None, is_known=is_known and not _is_lost(past))
        return found

    def _past(self, table: Table, history: History) -> Reading[Past]:
        if (last := history.last) is None:
            return Reading(None)

        def read(session: Session) -> Past:
            loads = recent_loads(session, last, _LOADS_CHARTED)
            statuses = check_statuses(session, loads[-_LOADS_IN_STRIP:] or [last])
            return Past(loads, _newest_checks(session, last, history), statuses)

        return self._reader.read(("past", table.name), (last.load_id, history.verdicts), read, tables=[table.name])

    def _groups(self, snapshot: Snapshot, table: Table) -> Reading[list[tuple[Replay, str]]]:
        """They take a scan of the table itself, so they are kept until it changes."""
        context, history = snapshot.context, snapshot.log[table.name]
        if not history.published or history.missing or not any(own.kind == "variance" for own in table.checks):
            return Reading(None)
        today = snapshot.now.astimezone(context.timetable.calendar.zone).date()

        def read(session: Session) -> list[tuple[Replay, str]]:
            return band_groups(replays(context.project, context.warehouse, session, table, today, _DAYS_CHARTED))

        return self._reader.read(("bands", table.name), (history.published.load_id, table.fingerprint, today), read)

    def _path(self, snapshot: Snapshot, table: Table) -> Reading[list[PathStep]]:
        project, live = snapshot.context.project, snapshot.log[table.name].published
        if live is None:
            return Reading(None)

        def find(session: Session | None, ids: Mapping[str, str]) -> list[Load]:
            """Most are still live, and need no query."""
            known = {name: own for name in ids if (own := snapshot.log[name].published) and own.load_id == ids[name]}
            older = {name: load_id for name, load_id in ids.items() if name not in known}
            if older and session is None:
                raise LookupError
            return [*known.values(), *(loads_by_id(session, older) if session else ())]

        with suppress(LookupError):
            return Reading(critical_path(project, live, partial(find, None)))
        return self._reader.read(
            ("path", table.name, live.load_id), project, lambda own: critical_path(project, live, partial(find, own))
        )


def _is_lost(past: Reading[Past]) -> bool:
    return past.value is None and past.notice is not None


def _checks(table: Table, past: Past | None, *, is_known: bool) -> list[dict[str, Any]]:
    """Those of its last build, worst first, and then those that it did not run."""
    stored = past.checks if past else []
    ran = sorted(stored, key=lambda check: (check["status"] != "failed", check["status"] == "passed"))
    declared = [*(["key"] if table.key else []), *named_checks(table)]
    blank: dict[str, Any] = {
        "status": "not run" if is_known else UNKNOWN,
        "message": None,
        "sample": [],
        "offenders": 0,
    }
    unrun = [{"name": name, **blank} for name in declared if all(name != check["name"] for check in ran)]
    later, loads = later_checks(table), past.loads[-_LOADS_IN_STRIP:] if past else []
    statuses = past.statuses if past else {}
    return [
        {
            **check,
            "after": later.get(check["name"], ()),
            "strip": [(load, statuses.get(check["name"], {}).get(load.load_id, "not run")) for load in loads],
        }
        for check in [*ran, *unrun]
    ]


def _newest_checks(session: Session, last: Load, history: History) -> list[dict[str, Any]]:
    """A check that reads a descendant may have last run on an earlier load."""
    seen = {name: verdict.loads[last.table_name] for name, verdict in standing_verdicts(history).items()}
    since = min([last.finished_at, *(verdict.checked_at for verdict in history.verdicts.values())])
    stored = read_checks(session, {last.load_id, *seen.values()}, since, [last.table_name])
    newest = {check["name"]: {**check, "load_id": last.load_id} for check in stored[last.load_id]}
    for name, load_id in seen.items():
        for check in (check for check in stored[load_id] if check["name"] == name):
            newest.setdefault(name, {**check, "load_id": load_id})
    return list(newest.values())
