"""What a client can do. The routes and the pages both call these, and each is one transaction."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, select

from downwind.errors import listed
from downwind.workflows.api import views
from downwind.workflows.api.requests import Service
from downwind.workflows.api.run_detail import item_of, run_detail
from downwind.workflows.definition import times
from downwind.workflows.definition.plan import WorkflowPlan, digest
from downwind.workflows.definition.planner import check_grants, check_params, make_plan, validated
from downwind.workflows.definition.retry import has_same_tree
from downwind.workflows.faults import RefusedError, fault, not_found, refusal
from downwind.workflows.operators import registered
from downwind.workflows.store import lifecycle, names, records, runs, versions, workflows
from downwind.workflows.store import tables as t
from downwind.workflows.store.clients import grants_of
from downwind.workflows.store.rows import ClientRow, WorkflowRow
from downwind.workflows.store.sub_workflows import Alongside, check_sub_workflows
from downwind.workflows.store.versions import plan_of


def checked_plan(
    service: Service,
    client: ClientRow,
    document: Any,
    workflow_id: str | None = None,
    alongside: Alongside | None = None,
) -> WorkflowPlan:
    """`workflow_id` is that of the workflow that the document is to be a version of."""
    with service.database.reading() as db:
        operators = registered.get_all(db)
    plan = make_plan(document, client.name, grants_of(client), service.registry, operators)
    with service.database.reading() as db:
        check_sub_workflows(db, client.name, plan, document["name"], workflow_id, alongside or {})
    return plan


def create_workflow(service: Service, client: ClientRow, document: Any, key: str | None = None) -> views.SavedWorkflow:
    workflow_id = workflows.id_for(client.name, key)
    # Before validation, as a grant or a plugin may have changed since it was accepted.
    with service.database.reading() as db:
        if key and (row := workflows.replayed(db, workflow_id, document)):
            return _saved(db, row, "created")
    plan = checked_plan(service, client, document)
    with _changing(service) as db:
        return _saved(db, workflows.create(db, client, workflow_id, document, plan), "created")


def update_workflow(service: Service, client: ClientRow, workflow_id: str, document: Any) -> views.SavedWorkflow:
    with service.database.reading() as db:
        workflows.get(db, client.name, workflow_id)
    plan = checked_plan(service, client, document, workflow_id)
    with _changing(service) as db:
        return _revised(db, client, workflow_id, document, plan)


def apply_workflow(service: Service, client: ClientRow, document: Any) -> tuple[views.SavedWorkflow, bool]:
    """Updates the workflow of the document's name, or else creates it. Also returns whether it was created."""
    plan = checked_plan(service, client, document)
    with _changing(service) as db:
        # Locked, so that two requests for a new name make one workflow.
        db.execute(select(t.clients.c.name).where(t.clients.c.name == client.name).with_for_update())
        if found := names.with_name(db, client.name, document["name"]):
            return _revised(db, client, found.id, document, plan), False
        row = workflows.create(db, client, workflows.id_for(client.name, None), document, plan)
        return _saved(db, row, "created"), True


def set_state(service: Service, client: ClientRow, workflow_id: str, state: str) -> views.Workflow:
    with _changing(service) as db:
        if state == "deleted":
            row = workflows.get(db, client.name, workflow_id, lock=True)
        else:
            row = workflows.lock_for_change(db, client.name, workflow_id)
        return views.Workflow.model_validate(workflows.set_state(db, row, state))


def start_run(service: Service, client: ClientRow, workflow_id: str, body: Any, key: str | None = None) -> views.Run:
    given = validated(views.NewRun, body)
    fingerprint = digest(given.params, given.time, given.event) if given.time or given.event else None
    new = runs.NewRun("manual", key or secrets.token_hex(), given.params, fingerprint=fingerprint)
    with _changing(service) as db:
        workflow = workflows.get(db, client.name, workflow_id, lock=True)
        if key and (run := runs.replayed(db, workflow.id, new)):
            return views.run_summary(run)
        plan = _runnable_plan(db, service, client, workflow, given.params)
        time = times.run_time(plan, given.time, t.now())
        event = {**(plan.event_at(time) or {}), **(given.event or {})} or None
        return views.run_summary(lifecycle.start(db, workflow, plan, replace(new, time=time, event=event)))


def backfill(
    service: Service, client: ClientRow, workflow_id: str, body: Any, key: str | None = None
) -> views.Backfill:
    given, key = validated(views.NewBackfill, body), key or secrets.token_hex()
    with _changing(service) as db:
        workflow = workflows.get(db, client.name, workflow_id, lock=True)
        plan = _runnable_plan(db, service, client, workflow, given.params)
        if plan.concurrency and (given.concurrency or 0) > plan.concurrency:
            message = f"the workflow allows {plan.concurrency} at once"
            raise refusal([fault(("concurrency",), message, "lower it, or raise the workflow's own")])
        first = runs.NewRun("backfill", key, given.params, concurrency=given.concurrency or 1, fingerprint=digest(body))
        made = []
        for number, tick in enumerate(times.ticks(plan, given.start, given.end, t.now())):
            new = replace(first, key=f"{key} {number}", time=tick, event=plan.event_at(tick))
            made.append(views.run_summary(runs.create(db, workflow, plan, new)))
        return views.Backfill(runs=made)


def cancel_run(service: Service, client: ClientRow, run_id: str, *, skip_finally: bool = False) -> views.RunDetail:
    with _changing(service) as db:
        lifecycle.cancel(db, runs.get(db, client.name, run_id, lock=True), skip_finally=skip_finally)
        return run_detail(db, client.name, run_id)


def retry_run(service: Service, client: ClientRow, run_id: str, version: int | None = None) -> views.RunDetail:
    with _changing(service) as db:
        _require_active(workflows.get(db, client.name, runs.get(db, client.name, run_id).workflow, lock=True))
        run = runs.get(db, client.name, run_id, lock=True)
        plan, changes = plan_of(db, run.workflow, run.version), dict[str, Any]()
        if version not in (None, run.version):
            own, plan = plan, _other_version(db, run.workflow, version, plan)
            given = {key: value for key, value in run.params.items() if key in plan.params and value != own.params[key]}
            check_params(plan, given, service.registry, registered.get_all(db))
            changes = {"version": version, "params": {**plan.params, **given}}
        check_grants(plan, client.name, grants_of(client))
        lifecycle.retry(db, run, plan, **changes)
        return run_detail(db, client.name, run_id)


def decide(
    service: Service,
    client: ClientRow,
    run_id: str,
    step_id: str,
    *,
    approved: bool,
    token: str,
    by: str | None = None,
    comment: str | None = None,
    item: str | None = None,
    asked: str | None = None,
) -> views.RunDetail:
    """Approves or rejects. `token` is the id of the one that was used, while `by` is only what its holder says.

    `asked` is when the question that was read began to wait, in ISO format. No later one is then decided.
    """
    with _changing(service) as db:
        # Its time may be up, though the reconciler has yet to see that.
        run = lifecycle.look_at(db, runs.get(db, client.name, run_id, lock=True))
        plan = plan_of(db, run.workflow, run.version)
        if step_id not in plan.steps:
            raise not_found("step", step_id)
        own = records.find(db, run.id, t.records.c.step == step_id, t.records.c.waits_for == "approval")
        waiting = {item_of(plan, record.scope): record for record in own if item in (None, item_of(plan, record.scope))}
        if not waiting:
            fix = "see the steps' `state` and `waiting` in GET /v1/runs/{id}"
            raise RefusedError(409, f"step `{step_id}` is not waiting for approval", fix)
        if len(waiting) > 1:
            fix = f"add ?item= with one of {listed(map(str, waiting))}"
            raise RefusedError(409, f"step `{step_id}` is waiting for several items", fix)
        [question] = waiting.values()
        if question.started_at and asked not in (None, question.started_at.isoformat()):
            raise RefusedError(409, "the step has asked again since it was read", "open the run, and read it again")
        decision = {"approved": approved, "by": by or client.name, "token": token, "comment": comment}
        lifecycle.decide(db, run, plan, question, decision)
        return run_detail(db, client.name, run_id)


@contextmanager
def _changing(service: Service) -> Iterator[Connection]:
    with service.database.writing() as db:
        yield db
    service.wake()


def _revised(
    db: Connection, client: ClientRow, workflow_id: str, document: Any, plan: WorkflowPlan
) -> views.SavedWorkflow:
    before = workflows.lock_for_change(db, client.name, workflow_id)
    after = workflows.revise(db, before, document, plan)
    return _saved(db, after, "unchanged" if after.version == before.version else "updated")


def _saved(db: Connection, row: WorkflowRow, change: str) -> views.SavedWorkflow:
    run = workflows.first_run(db, row.id) if change == "created" else None
    return views.SavedWorkflow.model_validate({**vars(row), "change": change, "run_id": run and run.id})


def _runnable_plan(
    db: Connection, service: Service, client: ClientRow, workflow: WorkflowRow, params: dict[str, Any]
) -> WorkflowPlan:
    plan = plan_of(db, _require_active(workflow).id, workflow.version)
    check_grants(plan, client.name, grants_of(client))
    check_params(plan, params, service.registry, registered.get_all(db))
    return plan


def _other_version(db: Connection, workflow_id: str, version: int, own: WorkflowPlan) -> WorkflowPlan:
    try:
        plan = WorkflowPlan.model_validate(versions.get(db, workflow_id, version).plan)
    except RefusedError as error:
        raise refusal([fault(("version",), error.problem.message, "see GET /v1/workflows/{id}")]) from None
    if not has_same_tree(own, plan):
        raise lifecycle.other_version_refusal(version, "has other steps, needs or loops")
    return plan


def _require_active(workflow: WorkflowRow) -> WorkflowRow:
    if workflow.state != "active":
        fix = f"POST /v1/workflows/{workflow.id}/resume" if workflow.state == "paused" else None
        raise RefusedError(409, f"the workflow is {workflow.state}", fix)
    return workflow
