"""The log's record of when a dbt project's `on-run-start` and `on-run-end` were run in Airflow."""

import uuid
from datetime import datetime
from typing import Literal, NamedTuple

from sqlglot import exp

from downwind import sql
from downwind.state.reading import fetch
from downwind.state.tables import log_table
from downwind.warehouses.protocol import Claim, OvertakenError, Session

Step = Literal["starting", "started", "failed", "ended"]

_LAST = """
select event_id, number, step, digest, logged_at from downwind.dbt_runs where project = $project
order by number desc limit 1
"""


class RunEvent(NamedTuple):
    event_id: str
    number: int
    step: Step
    digest: str
    """Of the dbt project."""
    logged_at: datetime


def last_event(session: Session, project: str) -> RunEvent | None:
    found = fetch(session, _LAST, RunEvent, project=sql.text(project))
    return RunEvent(*found[0]) if found else None


def log_event(
    session: Session, project: str, after: RunEvent | None, step: Step, digest: str, now: datetime
) -> RunEvent | None:
    """None if another task has logged one since `after`. Tasks compete for it as builds do for a table."""
    table = log_table(session, "dbt_runs")
    event = RunEvent(uuid.uuid4().hex, after.number + 1 if after else 1, step, digest, now)
    later = [
        exp.EQ(this=sql.column("project", "t"), expression=sql.text(project)),
        sql.column("number", "t") >= event.number,
    ]
    rival = sql.select(table, sql.column("event_id", "t"), where=sql.all_of(later))
    try:
        with (
            session.building(Claim(f"{session.log_schema}.dbt_runs", after.event_id if after else None, rival)),
            session.transaction(),
        ):
            session.insert(table, [{"project": project, **event._asdict()}])
    except OvertakenError:
        return None
    return event
