"""Moves stages from the backlog into Airflow, no faster than it can take them."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, exists, func, select, update

from downwind.deploy.client import AirflowError
from downwind.errors import UsageError
from downwind.workflows.faults import RefusedError
from downwind.workflows.reconciler.cluster import ClusterClient, ignoring, run_path
from downwind.workflows.reconciler.conf import request_for
from downwind.workflows.reconciler.rounds import for_a_while, try_each
from downwind.workflows.store import dag_templates, lifecycle, runs
from downwind.workflows.store import tables as t
from downwind.workflows.store.database import Database
from downwind.workflows.store.rows import StageRow, fetch_all

# Limits one round, so that runs are still watched while a large cluster fills.
_BATCH = 50
# Notifications run outside the clients' pools, so one client's may take only this part of the capacity.
_NOTICES_SHARE = 1 / 8
# It lets the backlog's index find them.
_NOTICE_RANK = -dag_templates.NOTIFY_STEP.priority


def dispatch(
    database: Database, cluster: ClusterClient, capacity: int, is_wanted: Callable[[], bool] = lambda: False
) -> None:
    with database.reading() as db:
        chosen = _choose(db, cluster.name, capacity)
    if chosen:
        # Marked before they are sent, because after a kill it is unknown whether Airflow has them.
        with database.writing() as db:
            unsent = update(t.stages).where(t.stages.c.id.in_(chosen), t.stages.c.state == "pending")
            db.execute(unsent.values(state="sending"))
    with database.reading() as db:
        claimed = _backlog(cluster.name, "sending").add_columns(t.stages).where(~t.stages.c.cancelling)
        stages = fetch_all(db, StageRow, claimed)
        busy = _busy(db, cluster.name) if stages else Counter()
    # A stage's priority counts only among its own client's.
    stages.sort(key=lambda stage: busy[stage.client])
    try_each(for_a_while(stages, is_wanted), lambda stage: _send(database, cluster, stage))


def _backlog(cluster: str, state: str) -> Select[Any]:
    """The stages whose DAGs Airflow has read, in the order in which they are sent. The caller adds the columns."""
    query = select().select_from(t.stages).join(t.dag_templates, t.dag_templates.c.dag_id == t.stages.c.dag_id)
    ready = query.where(t.stages.c.cluster == cluster, t.stages.c.state == state, t.dag_templates.c.state == "live")
    return ready.order_by(t.stages.c.rank, t.stages.c.turn, t.stages.c.seq)


def _busy(db: Connection, cluster: str, *conditions: ColumnElement[bool]) -> Counter[str]:
    working = (t.stages.c.cluster == cluster, t.stages.c.state.in_(t.WORKING), *conditions)
    counts = select(t.stages.c.client, func.count()).where(*working).group_by(t.stages.c.client)
    return Counter(dict(db.execute(counts).all()))


def _choose(db: Connection, cluster: str, capacity: int) -> list[str]:
    """Free capacity goes to the client with the fewest busy stages, so that one's burst does not delay another."""
    here = t.stages.c.cluster == cluster
    waiting = select(t.stages.c.id).where(here, t.stages.c.state == "pending", t.stages.c.client == t.clients.c.name)
    names = db.scalars(select(t.clients.c.name).where(waiting.exists())).all()
    if not names:
        return []
    busy = _busy(db, cluster)
    free = min(capacity - busy.total(), _BATCH)
    is_notice = t.stages.c.notice.is_not(None)
    is_stopping = exists().where(t.runs.c.id == t.stages.c.run, t.runs.c.stopping.is_not(None))
    pending = _backlog(cluster, "pending").add_columns(t.stages.c.id)
    steps = pending.join(t.workflows, t.workflows.c.id == t.stages.c.workflow)
    steps = steps.where(~is_notice, (t.workflows.c.state != "paused") | is_stopping)
    notifying = _busy(db, cluster, is_notice)

    def queue(client: str) -> list[str]:
        own, room = t.stages.c.client == client, math.ceil(capacity * _NOTICES_SHARE) - notifying[client]
        notices = pending.where(own, t.stages.c.rank == _NOTICE_RANK, is_notice).limit(max(room, 0))
        return [*db.scalars(notices), *db.scalars(steps.where(own).limit(max(free, 1)))]

    queues = {name: queue(name) for name in names if free > 0 or not busy[name]}
    chosen: list[str] = []
    while ready := [name for name in queues if queues[name]]:
        name = min(ready, key=busy.__getitem__)
        # A client with no busy stage gets one even on a full cluster, as other clients' stages may be stuck.
        if len(chosen) >= free and busy[name]:
            break
        chosen.append(queues[name].pop(0))
        busy[name] += 1
    return chosen


def _send(database: Database, cluster: ClusterClient, stage: StageRow) -> None:
    error = None
    try:
        with database.reading() as db:
            body = request_for(db, stage)
        # A conflict means that an earlier try arrived.
        with ignoring(409):
            cluster.airflow.request("POST", f"/dags/{stage.dag_id}/dagRuns", body)
    except UsageError as withdrawn:
        error = withdrawn.faults[0].message if isinstance(withdrawn, RefusedError) else withdrawn.problem.message
        with ignoring(404):
            cluster.airflow.request("PATCH", run_path(stage), {"state": "failed"})
    except AirflowError as refused:
        if refused.status == 404 or "import errors" in str(refused):
            with database.writing() as db:
                dag_templates.change_state(db, [stage.dag_id], ["live"], "new")
            return
        if refused.status not in (400, 413, 422):
            raise
        error = str(refused)
    with database.writing() as db:
        run = runs.get(db, stage.client, stage.run, lock=True)
        sent = update(t.stages).where(t.stages.c.id == stage.id, t.stages.c.state == "sending").values(state="busy")
        if db.execute(sent).rowcount and error:
            lifecycle.end_stage(db, run, stage, stage.steps, error=error)
