"""Deletes what is older than a client's retention: from Airflow first, so that a kill leaves no orphan there."""

import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Select, delete, exists, select

from downwind.deploy.client import Json
from downwind.workflows.reconciler.cluster import ClusterClient, ignoring, run_path
from downwind.workflows.store import clients, dag_templates, runs
from downwind.workflows.store import tables as t
from downwind.workflows.store.database import Database
from downwind.workflows.store.rows import DagTemplateRow, Row, RunRow, WorkflowRow, fetch_all

_BATCH = 100
_DAG_RUNS_AT_ONCE = 25
# New runs are not dispatched during a purge, so it stops after this long.
_BUDGET_SECONDS = 0.5
_KEEP_TICKS = timedelta(days=2)


def purge(database: Database, cluster: ClusterClient) -> bool:
    """Returns whether there is more to do."""
    deadline = time.monotonic() + _BUDGET_SECONDS
    with database.reading() as db:
        everyone = clients.get_all(db)
    for client in everyone:
        cutoff = t.now() - timedelta(seconds=client.retention_seconds)
        scope = (cluster.name, client.name, cutoff)
        is_done = (
            _purge(database, cluster, RunRow, _old_runs(*scope), _remove_run, deadline)
            and _purge(database, cluster, WorkflowRow, _old_workflows(*scope), _remove_workflow, deadline)
            and _purge(database, cluster, DagTemplateRow, _old_templates(*scope), _remove_template, deadline)
        )
        if not is_done:
            return True
        with database.writing() as db:
            old = (t.events.c.client == client.name, t.events.c.created_at < cutoff)
            db.execute(delete(t.events).where(*old))
    return False


def purge_ticks(cluster: ClusterClient) -> bool:
    """Deletes the old runs of cron triggers' DAGs. Returns whether there is more to do."""
    deadline, prefix = time.monotonic() + _BUDGET_SECONDS, f"{cluster.prefix}_clock"
    old: Json = {"limit": _BATCH, "end_date_lte": (t.now() - _KEEP_TICKS).isoformat()}
    ticks = cluster.airflow.get("/dags/~/dagRuns", dag_id_pattern=prefix, **old)["dag_runs"]
    if not all(tick["dag_id"].startswith(prefix) for tick in ticks):
        # Before 3.2, Airflow ignores the filter, so it is asked about one DAG at a time.
        found = (cluster.airflow.get(f"/dags/{dag['dag_id']}/dagRuns", **old) for dag in cluster.airflow.dags(prefix))
        ticks = next((page["dag_runs"] for page in found if page["dag_runs"]), [])
    for tick in ticks:
        cluster.delete_dag_run(f"/dags/{tick['dag_id']}/dagRuns/{tick['dag_run_id']}")
        if time.monotonic() > deadline:
            break
    return bool(ticks)


def _purge(
    database: Database,
    cluster: ClusterClient,
    kind: type[Row],
    query: Select[Any],
    remove: Callable[[Database, ClusterClient, Row, Select[Any]], None],
    deadline: float,
) -> bool:
    """Returns whether it finished its batch in time. `remove` gets the query, to check the row again under a lock."""
    with database.reading() as db:
        rows = fetch_all(db, kind, query.limit(_BATCH))
    for row in rows:
        remove(database, cluster, row, query)
        if time.monotonic() > deadline:
            return False
    return True


def _old_runs(cluster: str, client: str, cutoff: datetime) -> Select[Any]:
    notifying = exists().where(t.stages.c.run == t.runs.c.id, t.stages.c.state != "ended")
    parents = t.runs.alias("parents")
    awaited = exists().where(parents.c.id == t.runs.c.parent, parents.c.ended_at.is_(None))
    return select(t.runs).where(
        t.runs.c.client == client, t.runs.c.ended_at < cutoff, t.runs.c.cluster == cluster, ~notifying, ~awaited
    )


def _remove_run(database: Database, cluster: ClusterClient, run: RunRow, still_old: Select[Any]) -> None:
    with database.reading() as db:
        stages = runs.stages_of(db, run.id)
    # A run of many items goes a part at a time, as nothing is dispatched meanwhile.
    part = [stage for stage in stages if stage.state == "ended"][:_DAG_RUNS_AT_ONCE]
    for stage in part:
        cluster.delete_dag_run(run_path(stage))
    with database.writing() as db:
        if len(stages) > _DAG_RUNS_AT_ONCE:
            db.execute(delete(t.stages).where(t.stages.c.id.in_([stage.id for stage in part])))
            return
        if db.execute(still_old.where(t.runs.c.id == run.id).with_for_update()).first():
            for table in (t.stages, t.records, t.wakes):
                db.execute(delete(table).where(table.c.run == run.id))
            db.execute(delete(t.runs).where(t.runs.c.id == run.id))


def _old_workflows(cluster: str, client: str, cutoff: datetime) -> Select[Any]:
    """Those that are deleted or run once, and have no runs left."""
    w = t.workflows.c
    finished = ((w.state == "deleted") | (w.trigger == "once")) & ~exists().where(t.runs.c.workflow == w.id)
    return select(t.workflows).where(w.client == client, w.cluster == cluster, w.updated_at < cutoff, finished)


def _remove_workflow(database: Database, cluster: ClusterClient, workflow: WorkflowRow, still_old: Select[Any]) -> None:
    with database.writing() as db:
        db.execute(select(t.workflows.c.id).where(t.workflows.c.id == workflow.id).with_for_update())
        if db.execute(still_old.where(t.workflows.c.id == workflow.id)).first():
            for table in (t.uses, t.triggers, t.versions):
                db.execute(delete(table).where(table.c.workflow == workflow.id))
            db.execute(delete(t.workflows).where(t.workflows.c.id == workflow.id))


def _old_templates(cluster: str, client: str, cutoff: datetime) -> Select[Any]:
    """Deleting a DAG deletes its runs, so it stays as long as any of them is kept."""
    s = t.dag_templates.c
    unused = ~exists().where(t.stages.c.dag_id == s.dag_id) & ~dag_templates.is_in_use()
    return select(t.dag_templates).where(
        s.cluster == cluster, s.state.in_(("retired", "invalid")), s.client == client, unused
    )


def _remove_template(
    database: Database, cluster: ClusterClient, template: DagTemplateRow, still_old: Select[Any]
) -> None:
    with ignoring(404):
        # Until Airflow has seen that the DAG is gone from its file, a parse under way could bring it back.
        if not cluster.airflow.request("GET", f"/dags/{template.dag_id}")["is_stale"]:
            return
        cluster.airflow.request("DELETE", f"/dags/{template.dag_id}")
    with database.writing() as db:
        db.execute(
            select(t.dag_templates.c.dag_id).where(t.dag_templates.c.dag_id == template.dag_id).with_for_update()
        )
        if db.execute(still_old.where(t.dag_templates.c.dag_id == template.dag_id)).first():
            db.execute(delete(t.dag_templates).where(t.dag_templates.c.dag_id == template.dag_id))
