"""/v1/workflows."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import TypeAdapter, ValidationError

from downwind.workflows.api import actions, views
from downwind.workflows.api.connections import connection_warnings
from downwind.workflows.api.problems import documented
from downwind.workflows.api.requests import (
    Body,
    Cursor,
    Id,
    IdempotencyKey,
    Limit,
    Reader,
    ServiceDep,
    TextFilter,
    Writer,
    takes,
)
from downwind.workflows.faults import Fault, refusal
from downwind.workflows.store import versions, workflows
from downwind.workflows.store.versions import plan_of

router = APIRouter(tags=["Workflows"])

_WORKFLOW = takes("NewWorkflow")
_PARAMETERS = TypeAdapter(dict[str, list[str]])
_EXAMPLE = '{"one-region": ["region"]}'
_Alongside = Annotated[
    str, Query(description=f"Sub-workflows that will be stored before it, each with its parameters, like `{_EXAMPLE}`.")
]


@router.post("/workflows", status_code=201, openapi_extra=_WORKFLOW, responses=documented(400, 409, 413))
def create_workflow(
    service: ServiceDep, client: Writer, body: Body, response: Response, key: IdempotencyKey = None
) -> views.SavedWorkflow:
    """Unless it has another trigger, it runs once, now."""
    saved = actions.create_workflow(service, client, body, key)
    response.headers["Location"] = f"/v1/workflows/{saved.id}"
    return saved


@router.put(
    "/workflows", openapi_extra=_WORKFLOW, responses={201: {"model": views.SavedWorkflow}, **documented(400, 409, 413)}
)
def apply_workflow(service: ServiceDep, client: Writer, body: Body, response: Response) -> views.SavedWorkflow:
    """Adds a version to the workflow that has this `name`, unless nothing has changed. If none has it, creates one."""
    saved, is_new = actions.apply_workflow(service, client, body)
    response.status_code = 201 if is_new else 200
    response.headers["Location"] = f"/v1/workflows/{saved.id}"
    return saved


@router.post("/workflows/validate", openapi_extra=_WORKFLOW, responses=documented(400, 413))
def validate_workflow(
    service: ServiceDep, client: Reader, body: Body, alongside: _Alongside = "{}"
) -> views.Validation:
    """Makes the same checks as creating the workflow, and stores nothing. It also asks clusters for its connections."""
    try:
        others = _PARAMETERS.validate_json(alongside)
    except ValidationError:
        raise refusal([Fault("alongside", "it is not an object of lists", f"write it like {_EXAMPLE}")]) from None
    plan = actions.checked_plan(service, client, body, alongside=others)
    return views.Validation(steps=plan.outline(), warnings=list(connection_warnings(service, client, plan)))


@router.get("/workflows")
def list_workflows(
    service: ServiceDep,
    client: Reader,
    name: TextFilter = None,
    state: Annotated[views.WorkflowState | None, Query(description="By default, all but the deleted.")] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> views.Page[views.Workflow]:
    with service.database.reading() as db:
        page = workflows.page(db, client.name, name, state, limit, cursor)
    return views.Page[views.Workflow](items=list(map(views.Workflow.model_validate, page.rows)), next=page.next)


@router.get("/workflows/{workflow_id}", responses=documented(404))
def read_workflow(
    service: ServiceDep,
    client: Reader,
    workflow_id: Id,
    version: Annotated[int | None, Query(ge=1, le=2**31 - 1, description="By default, the latest.")] = None,
) -> views.WorkflowDetail:
    with service.database.reading() as db:
        row = workflows.get(db, client.name, workflow_id)
        found = versions.get(db, row.id, version or row.version)
        then = workflows.summary(found.definition, plan_of(db, row.id, found.version))
        errors = [trigger.error for trigger in workflows.triggers_of(db, row.id) if trigger.error]
    return views.WorkflowDetail.model_validate({**vars(row), **vars(found), **then, "trigger_errors": errors})


@router.put("/workflows/{workflow_id}", openapi_extra=_WORKFLOW, responses=documented(400, 404, 409, 413))
def update_workflow(service: ServiceDep, client: Writer, workflow_id: Id, body: Body) -> views.SavedWorkflow:
    """Adds a version for later runs. It starts no run, and the workflow stays on its cluster."""
    return actions.update_workflow(service, client, workflow_id, body)


@router.post("/workflows/{workflow_id}/pause", responses=documented(404, 409))
def pause_workflow(service: ServiceDep, client: Writer, workflow_id: Id) -> views.Workflow:
    """Its triggers start nothing, and whatever of its runs has not been sent to Airflow is held back."""
    return actions.set_state(service, client, workflow_id, "paused")


@router.post("/workflows/{workflow_id}/resume", responses=documented(404, 409))
def resume_workflow(service: ServiceDep, client: Writer, workflow_id: Id) -> views.Workflow:
    """Ticks, events and objects that came while it was paused start no runs."""
    return actions.set_state(service, client, workflow_id, "active")


@router.delete("/workflows/{workflow_id}", status_code=204, response_class=Response, responses=documented(404))
def delete_workflow(service: ServiceDep, client: Writer, workflow_id: Id) -> None:
    """Cancels its unfinished runs. It and its runs can still be read, until the client's retention purges them."""
    actions.set_state(service, client, workflow_id, "deleted")
