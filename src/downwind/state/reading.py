"""Queries over the log.

They are written for a log that is laid out as `state.layout` says. In any other, `recent_loads` stands for all the
loads, and a condition inside `pruning(…)`, which serves only to skip partitions, is left out. There,
`logged_since(…)` also takes the checks of older formats, which have no time.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import UTC, datetime, time, timedelta
from functools import cache
from typing import Any, NamedTuple, cast

from sqlglot import exp, parse_one

from downwind import sql
from downwind.schedule.history import CLOCK_SKEW, TICKS_KEPT, Basis, Histories, History, InputVersion, Load
from downwind.state.layout import RECENT
from downwind.state.migrations import FORMAT_VERSION, is_laid_out, log_rows, log_version
from downwind.state.tables import LOAD_COLUMNS, log_table
from downwind.warehouses.protocol import LOG_SCHEMA, Row, RowType, Session

_FEW_NAMES = 50
_ANNOUNCING = "announcing"
EARLIEST = datetime(1970, 1, 2, tzinfo=UTC)


class _Summary(NamedTuple):
    table_name: str
    last_number: int
    live_number: int | None
    began_at: datetime | None
    refreshed_at: datetime | None
    tick: datetime | None
    refreshed_by: int | None


# One pass over a few narrow columns finds the rows, and the other queries skip nearly all the rest.
_SUMMARY = """
select table_name, max(number), max(case when outcome = 'published' then number end), min(started_at),
  max(case when outcome = 'published' and full_refresh then started_at end),
  max(case when outcome = 'published' then tick end),
  max(case when outcome = 'published' and full_refresh then number end)
from downwind.recent_loads where $named group by table_name
"""
_COLUMNS = ", ".join(f'"{name}"' for name in LOAD_COLUMNS)
_LOADS_NUMBERED = f"""
select {_COLUMNS} from downwind.loads
where number in ($numbers) and table_name || ' ' || cast(number as varchar(20)) in ($loads) and $named
"""
_LATEST = f"""
select {_COLUMNS} from (
  select *, rank() over (partition by table_name, outcome order by number desc) as age
  from downwind.recent_loads where $named
) as ranked where age = 1
"""
_TICKS = """
with ticks as (
  select table_name, tick from downwind.recent_loads
  where outcome = 'published' and tick >= cast($oldest as timestamptz) and $named
), days as (
  select tick, cast(cast(tick at time zone $zone as timestamp) - $day_starts as date) as own_day
  from (select distinct tick from ticks) as each_tick
)
select table_name, max(ticks.tick) as last_tick from ticks join days on ticks.tick = days.tick
group by table_name, own_day
"""
_FILES = """
select f.path, f.size, f.stamp, f.digest, l.number
from downwind.files as f join downwind.loads as l on l.load_id = f.load_id
where f.table_name = $name and l.table_name = $name and l.number >= $since
"""
_NUMBERED_FILES = """
select path, size, stamp, digest, load_number from downwind.files where table_name = $name and load_number >= $since
"""
_VERSIONS = """
select table_name, max(coalesce(version, number)), max(changes_since) from downwind.recent_loads
where outcome = 'published' and table_name in ($names) group by table_name
"""
_CHECKS = """
select load_id, name, status, offenders, message, sample, kind, case when checked_with is not null then logged_at end
from downwind.checks where $named and load_id in ($ids) and logged_since($since)
"""
_MARKS = """
select table_name, count(*), max(finished_at) from downwind.recent_loads
where finished_at > cast($after as timestamptz) group by table_name
"""
_COUNT = "select count(*) from downwind.loads"

Marks = Mapping[str, tuple[int, datetime]]
"""For each table, something that differs once it has another load. It is much quicker to read than a history."""


def read_histories(
    session: Session, names: Collection[str], zone: str, day_starts: time, now: datetime
) -> dict[str, History]:
    histories = dict.fromkeys(names, History())
    named = _named(names)
    summaries = {own.table_name: own for own in _summaries(session, named) if own.table_name in histories}
    latest = [load for load in _latest(session, summaries.values(), named) if load.table_name in summaries]
    for load in sorted(latest, key=lambda load: (load.number, load.finished_at)):
        histories[load.table_name] = History(
            load, load if load.outcome == "published" else histories[load.table_name].published
        )
    refreshed_by = {name: own.refreshed_by or 0 for name, own in summaries.items()}
    summaries |= _without_the_future(session, summaries.values(), histories, now)
    ticks = _ticks(session, summaries.values(), named, zone, day_starts)
    for name, own in summaries.items():
        found = histories[name]
        ahead = found.last is not None and found.last.finished_at > now + CLOCK_SKEW
        facts = found.last, found.published, ticks.get(name, ()), own.began_at, own.refreshed_at, ahead
        histories[name] = History(*facts, refreshed_by=refreshed_by[name])
    return histories


def read_marks(session: Session, earlier: Marks) -> Marks:
    def after(moment: datetime) -> Marks:
        rows = fetch(session, _MARKS, tuple[str, int, datetime], after=sql.text(str(moment)))
        return {name: (loads, newest) for name, loads, newest in rows}

    if earlier and not is_laid_out(session):
        marks = dict(earlier)
        for name, (loads, newest) in after(max(newest for _, newest in earlier.values())).items():
            marks[name] = loads + (earlier[name][0] if name in earlier else 0), newest
        # The count shows that no new load is dated before those that were seen.
        if fetch(session, _COUNT, tuple[int]) == [(sum(loads for loads, _ in marks.values()),)]:
            return marks
    return after(EARLIEST)


def _named(names: Collection[str] | None) -> exp.Expr:
    """A long list would leave out little, and costs more to match than it saves."""
    if names is None or len(names) >= _FEW_NAMES:
        return exp.true()
    return sql.column("table_name").isin(*map(sql.text, sorted(names) or [""]))


def read_ahead(session: Session, reads: Callable[[], object]) -> None:
    """Lets a warehouse answer in one job the queries that these reads will send. To find them, each gets no rows."""
    if is_laid_out(session):
        session.memo[_ANNOUNCING] = True
        try:
            reads()
        finally:
            del session.memo[_ANNOUNCING]


def _latest(session: Session, summaries: Iterable[_Summary], named: exp.Expr) -> Iterable[Load]:
    """Each table's last load, and its live one. Among the few recent loads, they are found without the summaries."""
    if is_laid_out(session):
        return map(load_of, fetch(session, _LATEST, Row, named=named))
    wanted = [(own.table_name, number) for own in summaries for number in (own.last_number, own.live_number)]
    numbers = [exp.Literal.number(number) for number in {number for _, number in wanted if number is not None}]
    loads = {f"{name} {number}" for name, number in wanted}
    return map(
        load_of, fetch(session, _LOADS_NUMBERED, Row, named=named, numbers=numbers, loads=loads) if wanted else ()
    )


def _summaries(session: Session, named: exp.Expr) -> list[_Summary]:
    return [_Summary(*row) for row in fetch(session, _SUMMARY, _Summary, named=named)]


def _without_the_future(
    session: Session, summaries: Iterable[_Summary], histories: Histories, now: datetime
) -> dict[str, _Summary]:
    """A build whose clock was ahead counts for no tick and no refresh: not now, and not once that time comes."""
    corrected, conditions = {}, []
    for own in summaries:
        live = histories[own.table_name].published
        horizon = min(now, live.started_at if live else now) + CLOCK_SKEW
        if any(moment and moment > horizon for moment in (own.tick, own.refreshed_at)):
            corrected[own.table_name] = own._replace(began_at=None, refreshed_at=None, tick=None)
            before = sql.column("started_at") <= exp.cast(sql.text(str(horizon)), "timestamptz")
            conditions.append(exp.paren(sql.all_of([sql.column("table_name").eq(sql.text(own.table_name)), before])))
    for start in range(0, len(conditions), _FEW_NAMES):
        some = sql.any_of(conditions[start : start + _FEW_NAMES])
        corrected |= {own.table_name: own for own in _summaries(session, some)}
    return corrected


def _ticks(
    session: Session, summaries: Iterable[_Summary], named: exp.Expr, zone: str, day_starts: time
) -> dict[str, tuple[datetime, ...]]:
    """The last published tick of each recent day."""
    newest = {own.table_name: own.tick for own in summaries if own.tick}
    if is_laid_out(session):
        oldest = EARLIEST
    elif newest:
        oldest = min(newest.values()) - TICKS_KEPT
    else:
        return {}
    ticks = {name: {tick} for name, tick in newest.items()}
    minutes = exp.Interval(this=sql.text(str(day_starts.hour * 60 + day_starts.minute)), unit=exp.var("MINUTE"))
    values = {"oldest": sql.text(str(oldest)), "zone": sql.text(zone), "day_starts": minutes}
    for name, tick in fetch(session, _TICKS, tuple[str, datetime], named=named, **values):
        # Another process may have published since the summary, and a history must be of one moment.
        if name in newest and newest[name] - TICKS_KEPT <= tick <= newest[name]:
            ticks[name].add(tick)
    return {name: tuple(sorted(own)) for name, own in ticks.items()}


def read_files(session: Session, name: str, since: int) -> list[tuple[str, int, str, str | None]]:
    """Path, size, stamp and digest of what was loaded from the load of that number on, oldest first."""
    query, row_type = _NUMBERED_FILES if is_laid_out(session) else _FILES, tuple[str, int, str, str | None, int]
    found = fetch(session, query, row_type, name=sql.text(name), since=exp.Literal.number(since))
    return [row[:4] for row in sorted(found, key=lambda row: row[4])]


def read_versions(session: Session, names: Collection[str]) -> dict[str, tuple[int, int | None]]:
    """Each table's version at this moment, and the version from which on its changes are recorded."""
    found = fetch(session, _VERSIONS, tuple[str, int, int | None], names=names)
    return {name: (version, since) for name, version, since in found}


def published_after(session: Session, name: str, number: int) -> exp.Expr:
    """Returns the ids of the table's loads that were published after that one."""
    texts = {"table_name": name, "outcome": "published"}
    own = [exp.EQ(this=sql.column(column, "t"), expression=sql.text(text)) for column, text in texts.items()]
    later = sql.all_of([*own, exp.GT(this=sql.column("number", "t"), expression=exp.Literal.number(number))])
    if not log_version(session):  # A dry run makes no log.
        return sql.select(exp.select("1 AS one"), where=exp.false())
    return sql.select(
        log_table(session, RECENT if is_laid_out(session) else "loads"), sql.column("load_id", "t"), where=later
    )


def read_checks(
    session: Session, load_ids: Collection[str], since: datetime = EARLIEST, names: Collection[str] | None = None
) -> dict[str, list[dict[str, Any]]]:
    """Of a check that has run again on the live table, the newest result.

    The loads are of the tables in `names`, and none ended before `since`.
    """
    start = sql.text(str(since - timedelta(days=1)))  # Another machine, with another clock, may have run it again.
    checks: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    values: dict[str, Any] = {"named": _named(names), "ids": load_ids, "since": start}
    stored = fetch(session, _CHECKS, tuple[str, str, str, int, str | None, str, str | None, Any], **values)
    stored.sort(key=lambda row: row[-1].timestamp() if row[-1] else 0)
    for load_id, name, status, offenders, message, sample, kind, _ in stored:
        fields = {"name": name, "status": status, "offenders": offenders, "message": message, "kind": kind}
        checks[load_id][name] = {**fields, "sample": json.loads(sample)}
    return defaultdict(list, {load_id: list(own.values()) for load_id, own in checks.items()})


def inputs_of(stored: str) -> dict[str, InputVersion]:
    return {
        name: InputVersion(used["load_id"], used["tick"] and datetime.fromisoformat(used["tick"]), used.get("columns"))
        for name, used in json.loads(stored).items()
    }


def load_of(row: Row) -> Load:
    fields: dict[str, Any] = dict(zip(LOAD_COLUMNS, row, strict=True))
    fields["inputs"] = inputs_of(fields["inputs"])
    for name, nothing in (("warnings", "{}"), ("notes", "[]"), ("column_families", "null")):
        fields[name] = json.loads(fields[name] or nothing)
    for name in ("comments", "grants", "column_types"):
        fields[name] = json.loads(fields[name] or "null")
    if basis := json.loads(fields["basis"] or "null"):
        fields["basis"] = Basis(basis["versions"], tuple(basis["uncertain"]))
    return Load(**fields)


def fetch(
    session: Session, query: str, row_type: type[RowType], /, **values: exp.Expr | Collection[str | exp.Expr]
) -> list[RowType]:
    """Runs one of our queries over the log, in any warehouse's dialect. Times come back in UTC."""
    if not (version := log_version(session)):
        return []
    tree = _parsed(query, session.log_schema, is_laid_out(session)).copy()
    for table in list(tree.find_all(exp.Table)) if version < FORMAT_VERSION else ():
        if table.db:
            table.replace(sql.aliased(log_rows(session, table.name), table.alias_or_name))
    for mark in list(tree.find_all(exp.Placeholder)):
        value = values[mark.name]
        if isinstance(value, exp.Expr):
            mark.replace(value.copy())
        else:
            mark.replace([sql.text(item) if isinstance(item, str) else item for item in value or [""]])
    if _ANNOUNCING in session.memo:
        session.prefetch([tree])
        return []
    return cast(list[RowType], [tuple(map(_in_utc, row)) for row in session.fetch(tree)])


def _in_utc(value: object) -> object:
    return value.astimezone(UTC) if isinstance(value, datetime) else value


@cache
def _parsed(query: str, log_schema: str, laid_out: bool) -> exp.Expr:
    tree = parse_one(query, dialect="duckdb")
    for call in [call for call in tree.find_all(exp.Anonymous) if call.name == "pruning"]:
        call.replace(call.expressions[0] if laid_out else exp.true())
    for call in [call for call in tree.find_all(exp.Anonymous) if call.name == "logged_since"]:
        recent = exp.column("logged_at") >= exp.cast(call.expressions[0], "timestamptz")
        call.replace(recent if laid_out else exp.paren(recent.or_(exp.column("logged_at").is_(exp.null()))))
    for table in tree.find_all(exp.Table):
        if table.name == RECENT and not laid_out:
            table.set("this", sql.identifier("loads"))
        if table.db == LOG_SCHEMA:
            table.set("db", sql.identifier(log_schema))
    for name in list(tree.find_all(exp.Identifier)):
        name.replace(sql.identifier(name.name))  # Each warehouse reserves other words.
    return tree
