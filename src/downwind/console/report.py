"""One day's loads and checks, from the log."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from downwind.checks.wording import span
from downwind.errors import UsageError
from downwind.runner.context import BuildContext
from downwind.schedule.calendar import DAY, MOMENT, Period
from downwind.schedule.clocks import Clock
from downwind.schedule.history import Histories
from downwind.state import days
from downwind.state.migrations import log_exists
from downwind.warehouses.cost import size
from downwind.warehouses.protocol import Session

BASELINE_DAYS = 14
FIRST_DAY = date(2000, 1, 1)

_WAIT_SECONDS = 60
# Slow is twice the usual time, and by enough to matter.
_SLOW_FACTOR, _SLOW_SECONDS = 2, 10
_DEAREST_IN_JSON = 10
# A tick just before the day's end, or just before the report, has had no time to be built.
_TIME_TO_BUILD = timedelta(hours=1)


@dataclass(frozen=True)
class TableDay:
    name: str
    owner: str | None
    published: int
    failed: int
    rows_read: int | None
    rows_written: int | None
    rows: int | None
    seconds: float | None
    """The median of the day's published builds."""
    usual_seconds: float | None
    slow: bool
    error: str | None
    """Of the day's last failure."""
    recovered: bool
    """It was published after that, on the same day or the next."""
    bytes_billed: int | None
    """Of all the day's builds, failed ones too."""
    warehouse_seconds: float | None
    failed_at: datetime | None
    recovered_at: datetime | None

    @property
    def cost(self) -> float:
        """In the one that its warehouse bills by."""
        return self.bytes_billed or self.warehouse_seconds or 0


@dataclass(frozen=True)
class CheckDay:
    """A check that failed or warned, with the last such outcome of the day."""

    table: str
    name: str
    status: str
    message: str | None
    times: int
    flagged_at: datetime
    recovered_at: datetime | None
    """When it next passed, on the same day or the next."""
    flags_not_logged: int
    """The log keeps only the worst flags of a variance check."""


@dataclass(frozen=True)
class Report:
    """Its fields are the JSON of `downwind report`. The console keeps it, so what is derived is cached."""

    project: str
    day: date
    timezone: str
    tables: list[TableDay] = field(default_factory=list)
    not_built: list[str] = field(default_factory=list)
    """Tables whose present schedule has a tick that day, and that had no build."""
    missed: list[str] = field(default_factory=list)
    """Those of them that should have been built: they existed, and have had the time."""
    checks: list[CheckDay] = field(default_factory=list)
    flags: list[dict[str, Any]] = field(default_factory=list)
    dearest: list[str] = field(default_factory=list)
    """The tables that cost most, in that order."""
    is_over: bool = True
    today: "Report | None" = None
    """In yesterday's report. The builds of the night, which load yesterday's rows, are today's."""

    @cached_property
    def totals(self) -> dict[str, Any]:
        facts = ("published", "rows_read", "rows_written", "bytes_billed", "cost")
        return {fact: sum(getattr(table, fact) or 0 for table in self.tables) for fact in facts}

    @cached_property
    def failures(self) -> list[TableDay]:
        """Those that have not recovered come first."""
        return sorted((table for table in self.tables if table.failed), key=lambda table: table.recovered)

    @cached_property
    def slow(self) -> list[TableDay]:
        """The one that lost most time comes first."""
        slow = (table for table in self.tables if table.slow)
        return sorted(slow, key=lambda table: (table.usual_seconds or 0) - (table.seconds or 0))

    @cached_property
    def costs(self) -> list[tuple[str, str, float]]:
        """Dearest first: each table's name, its cost in words, and its share of all."""
        return [
            (own.name, size(own.bytes_billed) if own.bytes_billed else span(own.cost), own.cost / self.totals["cost"])
            for own in _by_cost(self.tables)
        ]

    def time(self, moment: datetime) -> str:
        """With its date, unless that is the report's."""
        local = moment.astimezone(ZoneInfo(self.timezone))
        return f"{local:%H:%M}" if local.date() == self.day else f"{local:%H:%M} on {local.day} {local:%b}"


def day_of(context: BuildContext, moment: datetime) -> date:
    """A project's day has the date on which it starts."""
    calendar = context.timetable.calendar
    return calendar.period("day", moment).start.astimezone(calendar.zone).date()


def day_before(context: BuildContext, moment: datetime) -> date:
    return day_of(context, moment) - DAY


def parse_day(text: str | None, today: date) -> date:
    """By default, yesterday."""
    if not text or text in ("yesterday", "today"):
        return today if text == "today" else today - DAY
    with suppress(ValueError):
        if FIRST_DAY <= (day := date.fromisoformat(text)) <= today:
            return day
    fix = "write it like 2026-01-31, or `today` or `yesterday`"
    raise UsageError(f"`{text[:50]}` is not a date from {FIRST_DAY.year} up to today", fix)


def period_of(context: BuildContext, day: date) -> Period:
    calendar = context.timetable.calendar
    return calendar.period("day", calendar.instant(day, calendar.day_starts))


def days_in_report(context: BuildContext, day: date, now: datetime) -> list[date]:
    return [day, day + DAY] if day == day_before(context, now) else [day]


def baseline_of(context: BuildContext, day: date) -> Period:
    """The days whose builds say how long a table usually takes."""
    return Period(period_of(context, day - BASELINE_DAYS * DAY).start, period_of(context, day).start)


def make_report(context: BuildContext, day: date) -> Report:
    now = context.now()
    if context.warehouse.exists():
        with context.warehouse.session("making the report", wait=_WAIT_SECONDS, read_only=True) as session:
            if log_exists(session):
                log, usual = context.log.histories(session, writes=False), read_usual(session, context, day, now)
                return read_report(session, context, log, day, now, usual)
    return empty_report(context, day, now)


def read_usual(session: Session, context: BuildContext, day: date, now: datetime) -> dict[date, dict[str, float]]:
    """It reads most of a report's rows, and no later build changes it."""
    return {own: days.usual_seconds(session, baseline_of(context, own)) for own in days_in_report(context, day, now)}


def read_report(
    session: Session,
    context: BuildContext,
    log: Histories,
    day: date,
    now: datetime,
    usual: Mapping[date, Mapping[str, float]],
) -> Report:
    wanted = days_in_report(context, day, now)
    return _joined(*(_read_day(session, context, log, own, now, usual.get(own, {})) for own in wanted))


def empty_report(context: BuildContext, day: date, now: datetime) -> Report:
    """Of a project that has no log yet."""
    return _joined(*(_empty_day(context, own, now) for own in days_in_report(context, day, now)))


def _joined(report: Report, today: Report | None = None) -> Report:
    return replace(report, today=today)


def _empty_day(context: BuildContext, day: date, now: datetime) -> Report:
    period, project = period_of(context, day), context.project
    ticked = _ticked(context, period, now)
    return Report(project.name, day, project.settings.timezone, not_built=ticked, is_over=period.end <= now)


def _read_day(
    session: Session, context: BuildContext, log: Histories, day: date, now: datetime, usual: Mapping[str, float]
) -> Report:
    project, period, horizon = context.project, period_of(context, day), period_of(context, day + DAY).end
    totals = days.totals(session, period, project.name, project.tables)
    has_failures = any("failed" in own for own in totals.values())
    recovered = days.republished(session, period, horizon) if has_failures else {}
    owners = {name: table.owner for name, table in project.tables.items()}
    tables = [
        _table_day(name, owners.get(name), own, usual.get(name), recovered.get(name))
        for name, own in sorted(totals.items())
    ]
    flagged = [own for own in days.flagged_checks(session, period) if own.table in totals or own.table in owners]
    passed = days.passed_again(session, period, horizon, {own.table for own in flagged}) if flagged else {}
    empty = _empty_day(context, day, now)
    return replace(
        empty,
        tables=tables,
        not_built=[name for name in empty.not_built if name not in totals],
        missed=_missed(session, context, log, period, now, totals),
        checks=_checks(flagged, passed),
        flags=_flags(flagged),
        dearest=[table.name for table in _by_cost(tables)[:_DEAREST_IN_JSON]],
    )


def clocks_due(context: BuildContext, period: Period, now: datetime) -> set[Clock]:
    """Those whose tables should have been built in the period by now. Nothing else in a report goes by the time."""
    return _clocks_ticked(context, period, now - _TIME_TO_BUILD)


def _clocks_ticked(context: BuildContext, period: Period, until: datetime) -> set[Clock]:
    end = min(period.end, until + MOMENT)
    return {clock for clock in set(context.timetable.clocks.values()) if clock.first_from(period.start) < end}


def _ticked(context: BuildContext, period: Period, now: datetime) -> list[str]:
    clocks = _clocks_ticked(context, period, now)
    return sorted(name for name, clock in context.timetable.clocks.items() if clock in clocks)


def _missed(
    session: Session, context: BuildContext, log: Histories, period: Period, now: datetime, built: Collection[str]
) -> list[str]:
    clocks = clocks_due(context, period, now)
    missed = {name for name, clock in context.timetable.clocks.items() if clock in clocks and name not in built}
    # A table's first load is all that shows when it came to exist. Today, all exist once the project has begun.
    begun = {name for name, history in log.items() if history.began_at and history.began_at < period.end}
    if now < period.end:
        return sorted(missed) if begun else []
    missed &= begun
    return sorted(missed - days.ended_after(session, period, period.end + _TIME_TO_BUILD)) if missed else []


def _table_day(
    name: str, owner: str | None, totals: Mapping[str, days.Totals], usual: float | None, recovered_at: datetime | None
) -> TableDay:
    good, bad = (totals.get(outcome, days.Totals()) for outcome in ("published", "failed"))
    seconds = good.median_seconds

    def of_both(fact: str) -> Any:
        values = [value for own in (good, bad) if (value := getattr(own, fact)) is not None]
        return sum(values) if values else None

    return TableDay(
        name=name,
        owner=owner,
        published=good.loads,
        failed=bad.loads,
        rows_read=good.rows_read,
        rows_written=good.rows_written,
        rows=good.last_rows_total,
        seconds=seconds,
        usual_seconds=usual,
        slow=seconds is not None and usual is not None and seconds > max(usual * _SLOW_FACTOR, usual + _SLOW_SECONDS),
        error=bad.last_error,
        recovered=recovered_at is not None,
        bytes_billed=of_both("bytes_billed"),
        warehouse_seconds=of_both("warehouse_seconds"),
        failed_at=bad.last_finished_at,
        recovered_at=recovered_at,
    )


def _by_cost(tables: list[TableDay]) -> list[TableDay]:
    return sorted((table for table in tables if table.cost), key=lambda table: -table.cost)


def _checks(results: list[days.FlaggedCheck], passed: Mapping[tuple[str, str], datetime]) -> list[CheckDay]:
    """Each check once, however many of the day's builds repeated it. Those that have not recovered come first."""
    checks: dict[tuple[str, str], CheckDay] = {}
    for own in results:
        key = own.table, own.name
        times = checks[key].times + 1 if key in checks else 1
        not_logged = (own.offenders or 0) - len(own.flags) if own.flags else 0
        checks[key] = CheckDay(*key, own.status, own.message, times, own.logged_at, passed.get(key), not_logged)
    return sorted(checks.values(), key=lambda own: (bool(own.recovered_at), own.status, own.table, own.name))


def _flags(results: list[days.FlaggedCheck]) -> list[dict[str, Any]]:
    """Each variance flag once, with its last value."""
    flags = {
        (own.table, own.name, flag["date"], repr(flag["group"])): {"table": own.table, "check": own.name, **flag}
        for own in results
        for flag in own.flags
    }
    return list(flags.values())
