"""Workflows: creating, changing and finding them."""

import secrets
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from downwind.workflows.definition.plan import DagTemplate, WorkflowPlan, digest, task_of
from downwind.workflows.definition.schema import Cron, OnObject, source_of
from downwind.workflows.definition.segments import usual_stages
from downwind.workflows.faults import RefusedError, check_replay, not_found
from downwind.workflows.store import clients, dag_templates, lifecycle, runs, versions
from downwind.workflows.store import tables as t
from downwind.workflows.store.rows import (
    ClientRow,
    RowPage,
    RunRow,
    TriggerRow,
    WorkflowRow,
    fetch_all,
    fetch_first,
    fetch_one,
    fetch_page,
    insert_new,
)
from downwind.workflows.store.stages import slug
from downwind.workflows.store.versions import plan_of

_ONCE = runs.NewRun("once", "once")


def get(db: Connection, client: str, workflow_id: str, *, lock: bool = False) -> WorkflowRow:
    """Another client's workflow gives the same 404 as one that does not exist."""
    query = select(t.workflows).where(t.workflows.c.id == workflow_id, t.workflows.c.client == client)
    if row := fetch_first(db, WorkflowRow, query.with_for_update() if lock else query):
        return row
    raise not_found("workflow", workflow_id)


def page(
    db: Connection, client: str, name: str | None, state: str | None, limit: int, cursor: str | None
) -> RowPage[WorkflowRow]:
    """Without `state`, all but the deleted."""
    where = [
        t.workflows.c.client == client,
        t.workflows.c.state == state if state else t.workflows.c.state != "deleted",
    ]
    where += [t.workflows.c.name == name] if name else []
    return fetch_page(db, WorkflowRow, t.workflows, where, limit, cursor)


def lock_for_change(db: Connection, client: str, workflow_id: str) -> WorkflowRow:
    if (row := get(db, client, workflow_id, lock=True)).state == "deleted":
        raise RefusedError(409, "the workflow is deleted", "create a new one with POST /v1/workflows")
    return row


def id_for(client: str, key: str | None) -> str:
    return f"wf_{digest(client, key)[:20] if key else secrets.token_hex(10)}"


def replayed(db: Connection, workflow_id: str, document: object) -> WorkflowRow | None:
    """The workflow that an earlier request with the same idempotency key created."""
    if row := fetch_first(db, WorkflowRow, select(t.workflows).where(t.workflows.c.id == workflow_id)):
        check_replay(row.id, row.fingerprint, digest(document))
    return row


def create(
    db: Connection, client: ClientRow, workflow_id: str, document: dict[str, Any], plan: WorkflowPlan
) -> WorkflowRow:
    """A workflow that runs once is stored together with its run, so that a kill cannot come between the two."""
    place = {"id": workflow_id, "client": client.name, "cluster": clients.route(client, workflow_id)}
    fresh = {
        "state": "active",
        "version": 1,
        "fingerprint": digest(document),
        **dict.fromkeys(("created_at", "updated_at"), t.now()),
    }
    row = insert_new(db, WorkflowRow, t.workflows, **place, **fresh, **summary(document, plan))
    if row is None:
        row = get(db, client.name, workflow_id)
        check_replay(row.id, row.fingerprint, digest(document))
        return row
    _add_version(db, row, document, plan)
    if row.trigger == "once":
        lifecycle.start(db, row, plan, _ONCE)
    return row


def first_run(db: Connection, workflow_id: str) -> RunRow | None:
    """The run that creating the workflow started, while that is kept."""
    return runs.replayed(db, workflow_id, _ONCE)


def triggers_of(db: Connection, workflow_id: str) -> list[TriggerRow]:
    return fetch_all(db, TriggerRow, select(t.triggers).where(t.triggers.c.workflow == workflow_id))


def revise(db: Connection, row: WorkflowRow, document: dict[str, Any], plan: WorkflowPlan) -> WorkflowRow:
    """Adds a version, unless it equals the latest. Runs that have started keep theirs."""
    latest = versions.get(db, row.id, row.version).definition, plan_of(db, row.id, row.version)
    if _essence(*latest) == _essence(document, plan):
        return row
    row = _change(db, row, version=row.version + 1, updated_at=t.now(), **summary(document, plan))
    _add_version(db, row, document, plan)
    return row


def set_state(db: Connection, row: WorkflowRow, state: str) -> WorkflowRow:
    if row.state == state:
        return row
    row = _change(db, row, state=state, updated_at=t.now())
    db.execute(update(t.triggers).where(t.triggers.c.workflow == row.id).values(since=t.now()))
    _use_templates(db, row, plan_of(db, row.id, row.version))
    unfinished = select(t.runs).where(t.runs.c.workflow == row.id, t.runs.c.state.in_(t.UNFINISHED))
    if state == "active":
        # For the `workflow` steps that the pause has held.
        for run in fetch_all(db, RunRow, unfinished.where(~t.runs.c.is_held)):
            runs.wake(db, run.id)
    elif state == "deleted":
        for run in fetch_all(db, RunRow, unfinished.order_by(t.runs.c.seq).with_for_update()):
            lifecycle.cancel(db, run)
    return row


def _essence(document: dict[str, Any], plan: WorkflowPlan) -> str:
    """The same JSON gives another plan once a plugin has changed, but not because plans have a newer format."""
    return digest(document, plan.handler_version, plan.outline(), list(map(task_of, plan.steps.values())))


def _change(db: Connection, row: WorkflowRow, **values: Any) -> WorkflowRow:
    changed = update(t.workflows).where(t.workflows.c.id == row.id).values(**values)
    return fetch_one(db, WorkflowRow, changed.returning(t.workflows))


def summary(document: dict[str, Any], plan: WorkflowPlan) -> dict[str, Any]:
    """The columns that a workflow takes from its latest version."""
    kinds = [trigger.type for trigger in plan.triggers]
    about = {"name": document["name"], "description": document.get("description", ""), "type": plan.handler}
    return {**about, "trigger": kinds[0], "triggers": kinds}


def _add_version(db: Connection, row: WorkflowRow, document: dict[str, Any], plan: WorkflowPlan) -> None:
    versions.add(db, row.id, row.version, document, plan)
    sources = list(filter(None, map(source_of, plan.triggers)))
    db.execute(delete(t.triggers).where(t.triggers.c.workflow == row.id, t.triggers.c.source.not_in(sources)))
    # A trigger that stays keeps its `since`, so a tick that has not been seen yet still counts.
    for source in sources:
        insert_new(db, TriggerRow, t.triggers, workflow=row.id, source=source, since=row.updated_at)
    _use_templates(db, row, plan)


def _clock(db: Connection, row: WorkflowRow, trigger: Cron) -> DagTemplate:
    """The DAG that it has, if there is one: a new one would not know of a tick that has just passed."""
    spec = {"client": row.client, "cron": trigger.cron, "timezone": trigger.timezone}
    held = select(t.dag_templates).join(t.uses, t.uses.c.dag_id == t.dag_templates.c.dag_id)
    for clock in db.execute(held.where(t.uses.c.workflow == row.id, t.dag_templates.c.kind == "clock")):
        if spec.items() <= clock.spec.items():
            return DagTemplate(clock.dag_id.partition(".")[2], "clock", clock.spec)
    spec["since"] = row.updated_at.isoformat()
    return DagTemplate(f"{slug(row.name)}.{row.id}.{digest(spec)[:8]}", "clock", spec)


def _use_templates(db: Connection, row: WorkflowRow, plan: WorkflowPlan) -> None:
    """Publishes the DAG of every usual stage now, so that no later stage waits for Airflow to parse its DAG."""
    wanted = [plan.dag_template(row.client, steps) for steps in usual_stages(plan) if row.state != "deleted"]
    for trigger in plan.triggers if row.state == "active" else ():
        if isinstance(trigger, Cron):
            wanted.append(_clock(db, row, trigger))
        elif isinstance(trigger, OnObject):
            wanted.append(dag_templates.lister(row.client))
    db.execute(delete(t.uses).where(t.uses.c.workflow == row.id))
    # In one order, so that two requests for the same new templates cannot deadlock.
    dag_ids = {
        dag_templates.ensure(db, row.cluster, template)
        for template in sorted(wanted, key=lambda template: template.name)
    }
    if dag_ids:
        db.execute(insert(t.uses), [{"workflow": row.id, "dag_id": dag_id} for dag_id in dag_ids])
