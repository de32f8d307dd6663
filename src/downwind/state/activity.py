"""What the console and `prune` read."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlglot import exp

from downwind import sql
from downwind.schedule.history import TICKS_KEPT, Load
from downwind.state.migrations import is_laid_out
from downwind.state.reading import fetch, load_of
from downwind.state.tables import LOAD_COLUMNS
from downwind.warehouses.protocol import Row, Session

_LOADS = "select " + ", ".join(f'"{name}"' for name in LOAD_COLUMNS)
_SINCE = "pruning(finished_at >= cast($since as timestamptz))"
_LAST_LOADS = f"{_LOADS} from downwind.loads where table_name = $name and number > $after and {_SINCE} order by number"
_OLDER_LOADS = f"""
{_LOADS} from downwind.loads
where table_name = $name and number < $before and number >= $start and outcome in ($outcomes)
order by number desc limit $most
"""
_ONE_LOAD = f"{_LOADS} from downwind.loads where table_name = $name and load_id = $id"
_CHECK_STATUSES = """
select load_id, name, status from downwind.checks
where table_name = $name and load_id in ($ids) and logged_since($since)
order by logged_at nulls first
"""
_BY_ID = f"{_LOADS} from downwind.loads where table_name in ($names) and load_id in ($ids) and {_SINCE}"
_LANDMARKS = "select table_name, number, finished_at from downwind.recent_loads where table_name in ($names)"
_BUILT = f"""
with latest as (
  select load_id, row_number() over (partition by table_name order by number desc) as age
  from downwind.recent_loads where outcome = 'published'
)
{_LOADS} from downwind.recent_loads where project = $project and "load" not in ('asset', 'recorded')
  and load_id in (select load_id from latest where age = 1) and load_id not in (select load_id from downwind.drops)
"""

_INPUTS_LOOKED_BACK = 300


def built_by(session: Session, project: str) -> list[Load]:
    """The last load of each table that the project was the last to write, and has not dropped since."""
    return list(map(load_of, fetch(session, _BUILT, Row, project=sql.text(project))))


def recent_loads(session: Session, last: Load, most: int) -> list[Load]:
    """A table's last so many, oldest first."""
    name, after = last.table_name, exp.Literal.number(last.number - most)
    found = fetch(session, _LAST_LOADS, Row, name=sql.text(name), after=after, since=_since(session, [name], most))
    return list(map(load_of, found))


def loads_before(session: Session, name: str, number: int, outcomes: Collection[str], most: int) -> list[Load]:
    """Newest first, however old they are."""

    def read(start: int) -> list[Row]:
        numbers = {
            key: exp.Literal.number(own) for key, own in {"start": start, "before": number, "most": most}.items()
        }
        return fetch(session, _OLDER_LOADS, Row, name=sql.text(name), outcomes=outcomes, **numbers)

    # Most lists are filled by the last few loads, which are found without reading the rest of the log.
    found = read(number - 2 * most)
    return list(map(load_of, found if len(found) == most or number <= 2 * most else read(0)))


def find_load(session: Session, name: str, load_id: str) -> Load | None:
    return next(map(load_of, fetch(session, _ONE_LOAD, Row, name=sql.text(name), id=sql.text(load_id))), None)


def check_statuses(session: Session, loads: Sequence[Load]) -> dict[str, dict[str, str]]:
    """Of some loads of one table: by check, and then by the load's id."""
    since = sql.text(str(min(load.finished_at for load in loads) - timedelta(days=1)))
    values: dict[str, Any] = {"name": sql.text(loads[0].table_name), "ids": [load.load_id for load in loads]}
    found: dict[str, dict[str, str]] = {}
    for load_id, name, status in fetch(session, _CHECK_STATUSES, tuple[str, str, str], since=since, **values):
        found.setdefault(name, {})[load_id] = status
    return found


def loads_by_id(session: Session, ids: Mapping[str, str]) -> list[Load]:
    if not ids:
        return []
    since = _since(session, ids, _INPUTS_LOOKED_BACK)
    return list(map(load_of, fetch(session, _BY_ID, Row, names=list(ids), ids=list(ids.values()), since=since)))


def _since(session: Session, names: Collection[str], most: int) -> exp.Expr:
    """For a log that is laid out: a time before each table's last so many loads, but no earlier than its ticks go."""
    found = fetch(session, _LANDMARKS, tuple[str, int, datetime], names=names) if is_laid_out(session) else []
    starts = []
    for name in {row[0] for row in found}:
        own = sorted((number, moment) for table, number, moment in found if table == name)
        last, newest = own[-1]
        starts.append(max([newest - TICKS_KEPT, *(moment for number, moment in own if number <= last - most)]))
    return sql.text(str(min(starts, default="9999-01-01")))
