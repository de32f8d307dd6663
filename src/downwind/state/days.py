"""What the daily report reads. The warehouse adds up, so a table with many loads a day costs no more to fetch."""

import json
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from sqlglot import exp

from downwind import sql
from downwind.schedule.calendar import Period
from downwind.state.migrations import is_laid_out
from downwind.state.reading import fetch
from downwind.warehouses.protocol import Row, Session

_SECONDS = "extract_seconds + stage_seconds + check_seconds + publish_seconds"
# The warehouses have no one function for a median. It is the mean of the middle row or two.
_MEDIAN = "avg(case when 2 * place between builds and builds + 2 then seconds end)"


def _between(column: str, end: str = "$until") -> str:
    return f"{column} >= cast($start as timestamptz) and {column} < cast({end} as timestamptz)"


_TOTALS = f"""
with ranked as (
  select table_name, outcome, project, finished_at, rows_read, rows_written, rows_total, error, bytes_billed,
    warehouse_seconds, {_SECONDS} as seconds,
    row_number() over (partition by table_name, outcome order by {_SECONDS}) as place,
    count(*) over (partition by table_name, outcome) as builds,
    number = max(number) over (partition by table_name, outcome) as is_last
  from downwind.loads where {_between("finished_at")}
)
select table_name, outcome, max(case when project is null or project = $project then 1 else 0 end), count(*),
  sum(rows_read), sum(rows_written), sum(bytes_billed), sum(warehouse_seconds), {_MEDIAN},
  max(case when is_last then rows_total end), max(case when is_last then error end),
  max(case when is_last then finished_at end)
from ranked group by table_name, outcome
"""
_USUAL = f"""
with ranked as (
  select table_name, {_SECONDS} as seconds, row_number() over (partition by table_name order by {_SECONDS}) as place,
    count(*) over (partition by table_name) as builds
  from downwind.loads where outcome = 'published' and {_between("finished_at")}
)
select table_name, {_MEDIAN} from ranked group by table_name
"""
_REPUBLISHED = f"""
with failed as (
  select table_name, max(number) as last_number from downwind.loads
  where outcome = 'failed' and {_between("finished_at")} group by table_name
)
select l.table_name, min(l.finished_at)
from downwind.loads as l join failed as f on f.table_name = l.table_name and l.number > f.last_number
where l.outcome = 'published' and {_between("l.finished_at", "$horizon")} group by l.table_name
"""
_ENDED_AFTER = f"""
select distinct table_name from downwind.loads
where outcome = 'published' and {_between("tick")}
  and finished_at >= cast($until as timestamptz) and finished_at < cast($horizon as timestamptz)
"""

_RESULTS = f"""
select table_name, name, kind, status, offenders, message, sample, logged_at from downwind.checks
where {_between("logged_at", "$horizon")} and $wanted
"""
# Before the log's format 3, a result had no time but its load's. Laying a log out fills that in.
_UNDATED_RESULTS = f"""
select c.table_name, name, kind, status, offenders, message, sample, l.finished_at
from (select * from downwind.checks where logged_at is null and $wanted) as c
join downwind.loads as l on l.load_id = c.load_id where {_between("l.finished_at", "$horizon")}
"""
_FLAGGED = """
select table_name, name, status, offenders, message, case when kind = 'variance' then sample end, logged_at
from results order by logged_at
"""
_PASSED_AGAIN = """
select r.table_name, r.name, min(r.logged_at) from results as r join (
  select table_name, name, max(logged_at) as flagged_at from results
  where status in ('failed', 'warned') and logged_at < cast($until as timestamptz) group by table_name, name
) as f on f.table_name = r.table_name and f.name = r.name
where r.status = 'passed' and r.logged_at > f.flagged_at group by r.table_name, r.name
"""


class Totals(NamedTuple):
    """Of a table's loads that had one outcome."""

    loads: int = 0
    rows_read: int | None = None
    rows_written: int | None = None
    bytes_billed: int | None = None
    warehouse_seconds: float | None = None
    median_seconds: float | None = None
    last_rows_total: int | None = None
    last_error: str | None = None
    last_finished_at: datetime | None = None


class FlaggedCheck(NamedTuple):
    table: str
    name: str
    status: str
    offenders: int | None
    message: str | None
    flags: list[dict[str, Any]]
    """Of a variance check."""
    logged_at: datetime


def totals(session: Session, period: Period, project: str, names: Collection[str]) -> dict[str, dict[str, Totals]]:
    """By table and outcome. Projects may share a log, so a table must be in `names` or loaded by this one."""
    rows: list[Any] = fetch(session, _TOTALS, Row, project=sql.text(project), **_bounds(period))
    found: dict[str, dict[str, Totals]] = {}
    for name, outcome, is_ours, loads, read, written, billed, *rest in rows:
        if is_ours or name in names:
            # Some warehouses give a sum of whole numbers as a decimal.
            sums = (None if value is None else int(value) for value in (read, written, billed))
            found.setdefault(name, {})[outcome] = Totals._make([loads, *sums, *rest])
    return found


def usual_seconds(session: Session, period: Period) -> dict[str, float]:
    """The median of each table's published builds."""
    return dict(fetch(session, _USUAL, tuple[str, float], **_bounds(period)))


def republished(session: Session, period: Period, horizon: datetime) -> dict[str, datetime]:
    """When each table was first published after its last failure of the period, if that was before `horizon`."""
    return dict(fetch(session, _REPUBLISHED, tuple[str, datetime], **_bounds(period, horizon)))


def ended_after(session: Session, period: Period, horizon: datetime) -> set[str]:
    """The tables that published a tick of the period between its end and `horizon`."""
    return {name for (name,) in fetch(session, _ENDED_AFTER, tuple[str], **_bounds(period, horizon))}


def flagged_checks(session: Session, period: Period) -> list[FlaggedCheck]:
    """The results that failed or warned, oldest first."""
    wanted = sql.column("status").isin(sql.text("failed"), sql.text("warned"))
    rows: list[Any] = fetch(session, _over_results(session, _FLAGGED), Row, wanted=wanted, **_bounds(period))
    return [FlaggedCheck._make([*row[:5], json.loads(row[5] or "[]"), row[6]]) for row in rows]


def passed_again(
    session: Session, period: Period, horizon: datetime, names: Collection[str]
) -> dict[tuple[str, str], datetime]:
    """As `republished`, for the checks of these tables."""
    values = {"wanted": sql.column("table_name").isin(*map(sql.text, sorted(names))), **_bounds(period, horizon)}
    rows = fetch(session, _over_results(session, _PASSED_AGAIN), tuple[str, str, datetime], **values)
    return {(table, name): moment for table, name, moment in rows}


def _over_results(session: Session, query: str) -> str:
    results = _RESULTS if is_laid_out(session) else f"{_RESULTS} union all {_UNDATED_RESULTS}"
    return f"with results as ({results}) {query}"


def _bounds(period: Period, horizon: datetime | None = None) -> dict[str, exp.Expr]:
    moments = {"start": period.start, "until": period.end, "horizon": horizon or period.end}
    return {name: sql.text(str(moment)) for name, moment in moments.items()}
