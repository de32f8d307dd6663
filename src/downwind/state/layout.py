"""Lays the log out for a warehouse that bills for what is read, so that no read grows with the log's age.

Its tables are partitioned by time. But a table's history also needs a few loads that may be of any age: the first, the
live one, the last full refresh. So each load is also written to `recent_loads`, from which the others are deleted.
"""

from datetime import datetime

from sqlglot import exp, parse_one

from downwind import sql
from downwind.schedule.history import TICKS_KEPT, History, Load
from downwind.state.tables import LOAD_COLUMNS, log_table
from downwind.warehouses.partitioned import Layout, PartitionedSession
from downwind.warehouses.protocol import Session

RECENT = "recent_loads"
LAYOUTS = {
    "loads": Layout("finished_at", ["table_name"]),
    "checks": Layout("logged_at", ["table_name"]),
    "measures": Layout("logged_at", ["table_name"]),
    "files": Layout(None, ["table_name", "load_number"]),
    "alerts": Layout("raised_at"),
    "definitions": Layout(None, ["definition"]),
}

_TRIMMED_EVERY = 10
_FROM_THE_LOAD = {"checks": "finished_at", "measures": "finished_at", "files": "number"}
_NEEDED = f"""
select * from (
  select *, max(number) over own as last_number, min(started_at) over own as began_at,
    max(case when outcome = 'published' then number end) over own as live_number,
    max(case when outcome = 'published' and full_refresh then number end) over own as refreshed_by,
    max(case when outcome = 'published' and tick <= current_timestamp then tick end) over own as last_tick
  from loads window own as (partition by table_name)
) as each_load
where number in (last_number, live_number, refreshed_by) or started_at = began_at
  or (outcome = 'published' and tick + interval {TICKS_KEPT.days} day >= last_tick)
"""


def has_recent_loads(session: Session) -> bool:
    if not isinstance(session, PartitionedSession):
        return False
    if not session.memo.get(RECENT):
        session.memo[RECENT] = session.kind(log_table(session, RECENT)) is not None
    return bool(session.memo[RECENT])


def lay_out(session: PartitionedSession) -> None:
    """For a log that has the current columns. It can be repeated, and by several processes at once."""
    loads, recent = log_table(session, "loads"), log_table(session, RECENT)
    for name, layout in LAYOUTS.items():
        table = log_table(session, name)
        # A table that is there already cannot be partitioned, and to make another could lose a row.
        is_newly_clustered = session.cluster(table, layout)
        if name in _FROM_THE_LOAD and session.count(table):
            own, value = sql.column(layout.time or "load_number", "t"), sql.column(_FROM_THE_LOAD[name], "l")
            lacks = sql.all_of([sql.column("load_id", "t").eq(sql.column("load_id", "l")), sql.is_null(own)])
            each_once = sql.columns_of(loads, ["load_id", value.name]).distinct()
            filling = exp.update(table, {own.name: value}, where=lacks)
            filling.set("this", sql.aliased(table, "t"))
            session.execute(filling.from_(sql.aliased(each_once, "l")))
        elif is_newly_clustered and layout.time:
            session.execute(exp.update(table, {layout.time: sql.column(layout.time)}, where=exp.true()))
    needed = parse_one(_NEEDED, dialect="duckdb")
    next(needed.find_all(exp.Table)).replace(loads)
    if has_recent_loads(session):  # An earlier migration died, and an older release may have written since.
        known = sql.exists(recent, "known", sql.column("load_id", "known").eq(sql.column("load_id", "t")))
        session.execute(sql.insert(recent, list(session.columns(recent)), sql.select(needed, where=exp.not_(known))))
    else:
        create = sql.create(recent, sql.columns_of(needed, LOAD_COLUMNS))
        create.set("exists", True)
        session.define(create)


def trim_recent_loads(session: Session, history: History, load: Load) -> None:
    """In the transaction that logs the load, which comes after this history.

    The rows go once it has committed, as of two transactions that delete from one table, one is aborted.
    """
    if load.number % _TRIMMED_EVERY or not isinstance(session, PartitionedSession) or history.last is None:
        return

    def among(column: str, moments: list[datetime | None]) -> exp.Expr:
        kind = session.dialect.own_type("TIMESTAMPTZ")
        values = [sql.cast(sql.text(str(moment)), kind) for moment in moments if moment]
        return exp.func("coalesce", sql.column(column, "t").isin(*values), exp.false()) if values else exp.false()

    number = sql.column("number", "t")
    needed = [
        number >= history.last.number,
        number.isin(history.published.number if history.published else 0, history.refreshed_by),
        among("started_at", [history.began_at, history.refreshed_at]),
        sql.all_of([sql.column("outcome", "t").eq(sql.text("published")), among("tick", [*history.ticks])]),
    ]
    own = sql.column("table_name", "t").eq(sql.text(load.table_name))
    session.after_commit(sql.delete(log_table(session, RECENT), "t", sql.all_of([own, exp.not_(sql.any_of(needed))])))
