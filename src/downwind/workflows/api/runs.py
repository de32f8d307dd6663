"""/v1/runs, and the runs of one workflow."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse
from pydantic import AfterValidator, AwareDatetime

from downwind.workflows.api import actions, views
from downwind.workflows.api.logs import read_log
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
    TokenId,
    Writer,
    takes,
)
from downwind.workflows.api.run_detail import run_detail, step_items
from downwind.workflows.definition.planner import validated
from downwind.workflows.store import runs, workflows
from downwind.workflows.store.rows import RowPage, RunRow

router = APIRouter(tags=["Runs"])

_EARLIEST, _LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)

Item = Annotated[
    str | None, Query(pattern=r"^[0-9]{1,5}(\.[0-9]{1,5}){0,5}$", description="Under `for_each`, its position from 0.")
]
# With an offset, a time in the first or the last year has none in UTC.
_Moment = Annotated[AwareDatetime, AfterValidator(lambda moment: min(max(moment, _EARLIEST), _LATEST))]
Since = Annotated[_Moment | None, Query(description="Created at this time or later.")]
Until = Annotated[_Moment | None, Query(description="Created before this time.")]
WaitsFor = Annotated[
    Literal["approval", "event", "time", "workflow"] | None, Query(description="What one of its steps waits for.")
]

_DECISION: dict[str, Any] = {
    "openapi_extra": takes("Decision", required=False),
    "responses": documented(400, 404, 409, 413),
}


@router.post(
    "/workflows/{workflow_id}/runs",
    status_code=201,
    openapi_extra=takes("NewRun", required=False),
    responses=documented(400, 404, 409, 413),
)
def start_run(
    service: ServiceDep, client: Writer, workflow_id: Id, body: Body, response: Response, key: IdempotencyKey = None
) -> views.Run:
    """Starts a run of the workflow's latest version, whatever its trigger."""
    run = actions.start_run(service, client, workflow_id, body, key)
    response.headers["Location"] = f"/v1/runs/{run.id}"
    return run


@router.post(
    "/workflows/{workflow_id}/backfill",
    status_code=201,
    openapi_extra=takes("NewBackfill"),
    responses=documented(400, 404, 409, 413),
)
def backfill_workflow(
    service: ServiceDep, client: Writer, workflow_id: Id, body: Body, key: IdempotencyKey = None
) -> views.Backfill:
    """Starts a run for each tick of its cron triggers in a range, whether or not the tick has had one."""
    return actions.backfill(service, client, workflow_id, body, key)


@router.get("/workflows/{workflow_id}/runs", responses=documented(404))
def list_workflow_runs(
    service: ServiceDep,
    client: Reader,
    workflow_id: Id,
    state: views.RunState | None = None,
    cause: views.Cause | None = None,
    since: Since = None,
    until: Until = None,
    waiting: WaitsFor = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> views.Page[views.Run]:
    wanted = runs.Filter(workflow_id, None, state, cause, None, since, until, waiting)
    with service.database.reading() as db:
        workflows.get(db, client.name, workflow_id)
        return _page(runs.page(db, client.name, wanted, limit, cursor))


@router.get("/runs")
def list_runs(
    service: ServiceDep,
    client: Reader,
    name: TextFilter = None,
    workflow_id: TextFilter = None,
    state: views.RunState | None = None,
    cause: views.Cause | None = None,
    parent: TextFilter = None,
    since: Since = None,
    until: Until = None,
    waiting: WaitsFor = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> views.Page[views.Run]:
    wanted = runs.Filter(workflow_id, name, state, cause, parent, since, until, waiting)
    with service.database.reading() as db:
        return _page(runs.page(db, client.name, wanted, limit, cursor))


@router.get("/runs/{run_id}", responses=documented(404))
def read_run(service: ServiceDep, client: Reader, run_id: Id) -> views.RunDetail:
    with service.database.reading() as db:
        return run_detail(db, client.name, run_id)


@router.post("/runs/{run_id}/cancel", status_code=202, responses=documented(404, 409))
def cancel_run(service: ServiceDep, client: Writer, run_id: Id, skip_finally: bool = False) -> views.RunDetail:
    """No further step runs but those of `finally`. Its state is `cancelled` once all its steps have ended."""
    return actions.cancel_run(service, client, run_id, skip_finally=skip_finally)


@router.post(
    "/runs/{run_id}/retry",
    status_code=202,
    openapi_extra=takes("Retry", required=False),
    responses=documented(400, 404, 409, 413),
)
def retry_run(service: ServiceDep, client: Writer, run_id: Id, body: Body) -> views.RunDetail:
    """Runs again the steps and items that did not succeed, and the steps after them."""
    return actions.retry_run(service, client, run_id, validated(views.Retry, body).version)


@router.post("/runs/{run_id}/steps/{step_id}/approve", **_DECISION)
def approve_step(
    service: ServiceDep, client: Writer, token: TokenId, run_id: Id, step_id: Id, body: Body, item: Item = None
) -> views.RunDetail:
    """Lets the run go on from an `approval` step that is waiting."""
    given = dict(validated(views.Decision, body))
    return actions.decide(service, client, run_id, step_id, approved=True, token=token, item=item, **given)


@router.post("/runs/{run_id}/steps/{step_id}/reject", **_DECISION)
def reject_step(
    service: ServiceDep, client: Writer, token: TokenId, run_id: Id, step_id: Id, body: Body, item: Item = None
) -> views.RunDetail:
    """Fails an `approval` step that is waiting."""
    given = dict(validated(views.Decision, body))
    return actions.decide(service, client, run_id, step_id, approved=False, token=token, item=item, **given)


@router.get("/runs/{run_id}/steps/{step_id}/items", responses=documented(404))
def list_step_items(
    service: ServiceDep,
    client: Reader,
    run_id: Id,
    step_id: Id,
    state: views.StepState | None = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> views.Page[views.StepRun]:
    """The step for each item that has got as far as it."""
    with service.database.reading() as db:
        items = list(enumerate(step_items(db, client.name, run_id, step_id)))
    found = [(at, item) for at, item in items[int(cursor or 0) :] if state in (None, item.state)]
    following = str(found[limit][0]) if found[limit:] else None
    return views.Page[views.StepRun](items=[item for _, item in found[:limit]], next=following)


@router.get("/runs/{run_id}/steps/{step_id}/logs", response_class=PlainTextResponse, responses=documented(404))
def read_step_log(
    service: ServiceDep,
    client: Reader,
    run_id: Id,
    step_id: Id,
    attempt: Annotated[int | None, Query(ge=1, description="Of the run. By default, the step's latest.")] = None,
    iteration: Annotated[int | None, Query(ge=1, description="By default, the latest.")] = None,
    try_number: Annotated[int | None, Query(ge=1, alias="try", description="By default, the latest.")] = None,
    item: Item = None,
) -> str:
    """Read from the run's cluster. Empty until the step has started. Without `item`, it is the latest item's."""
    return read_log(service, client, run_id, step_id, attempt, iteration, try_number, item)


def _page(page: RowPage[RunRow]) -> views.Page[views.Run]:
    return views.Page[views.Run](items=list(map(views.run_summary, page.rows)), next=page.next)
