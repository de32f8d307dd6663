"""A client's runs, the page of one, and the page of one of its steps."""

from datetime import UTC, date, datetime, time
from typing import Annotated, Any, Literal, TypeVar, get_args

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, BeforeValidator, Field

from downwind.workflows.api import actions, views
from downwind.workflows.api.logs import read_log
from downwind.workflows.api.requests import Id, Service, ServiceDep
from downwind.workflows.api.run_detail import run_detail, step_items
from downwind.workflows.definition.planner import validated
from downwind.workflows.faults import RefusedError, not_found
from downwind.workflows.store import runs, workflows
from downwind.workflows.store.rows import ClientRow
from downwind.workflows.web import queries
from downwind.workflows.web.figures import Timeline, step_graph
from downwind.workflows.web.log_lines import log_lines
from downwind.workflows.web.rendering import page, see
from downwind.workflows.web.visitors import ClientDep, VisitorDep, WritersForm

router = APIRouter()

_PAGE = 50
_SHOWN_LOG_LINES = 1000

T = TypeVar("T")
# A form sends the fields that were left empty too.
Blank = Annotated[T | None, BeforeValidator(lambda value: value or None)]
Text = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]
Number = Annotated[int, Field(ge=1, le=2**31 - 1)]
Cursor = Annotated[str, Field(pattern=r"^[0-9]{1,18}$")]
Day = Annotated[date, Field(ge=date(2000, 1, 1))]


class RunFilter(BaseModel):
    name: Blank[Text] = None
    workflow: Blank[Text] = None
    state: Blank[views.RunState | Literal["approval"]] = None
    cause: Blank[views.Cause] = None
    since: Blank[Day] = None
    until: Blank[Day] = None
    cursor: Blank[Cursor] = None

    def for_store(self) -> runs.Filter:
        state: dict[str, Any] = {"waiting" if self.state == "approval" else "state": self.state}
        since = datetime.combine(self.since, time.min, UTC) if self.since else None
        until = datetime.combine(self.until, time.max, UTC) if self.until else None
        return runs.Filter(workflow=self.workflow, name=self.name, cause=self.cause, since=since, until=until, **state)


class StepChoice(BaseModel):
    """Which of a step's logs to show, or which of its items."""

    item: Blank[Annotated[str, Field(pattern=r"^[0-9.]{1,60}$")]] = None
    attempt: Blank[Number] = None
    iteration: Blank[Number] = None
    try_number: Blank[Number] = Field(None, alias="try")
    state: Blank[views.StepState] = None
    cursor: Blank[Cursor] = None

    def read_log(self, service: Service, client: ClientRow, run_id: str, step_id: str) -> str:
        return read_log(service, client, run_id, step_id, **self.model_dump(exclude={"state", "cursor"}))


@router.get("/runs")
def list_runs(
    request: Request, service: ServiceDep, client: ClientDep, chosen: Annotated[RunFilter, Query()]
) -> Response:
    with service.database.reading() as db:
        found = runs.page(db, client.name, chosen.for_store(), _PAGE, chosen.cursor)
        names = queries.workflow_names(db, client.name)
    return page(
        request,
        "runs",
        runs=list(map(views.run_summary, found.rows)),
        next=found.next,
        chosen=chosen,
        filters=chosen.model_dump(exclude={"cursor"}, exclude_none=True),
        names=names,
        run_states=get_args(views.RunState),
        causes=get_args(views.Cause),
    )


@router.get("/runs/{run_id}")
def show_run(request: Request, service: ServiceDep, client: ClientDep, run_id: Id) -> Response:
    with service.database.reading() as db:
        run = run_detail(db, client.name, run_id)
        workflow = workflows.get(db, client.name, run.workflow_id)
    return page(request, "run", run=run, workflow=workflow, graph=step_graph(run.steps), timeline=Timeline(run.steps))


@router.post("/runs/{run_id}/cancel")
def cancel_run(service: ServiceDep, client: ClientDep, run_id: Id, form: WritersForm) -> Response:
    actions.cancel_run(service, client, run_id, skip_finally="skip_finally" in form)
    return see("runs", run_id)


@router.post("/runs/{run_id}/retry")
def retry_run(service: ServiceDep, client: ClientDep, run_id: Id, form: WritersForm) -> Response:
    version = form.get("version", "")
    actions.retry_run(service, client, run_id, version=int(version[:9]) if version.isdecimal() else None)
    return see("runs", run_id)


@router.post("/runs/{run_id}/steps/{step_id}/decide")
def decide(
    service: ServiceDep, visitor: VisitorDep, client: ClientDep, run_id: Id, step_id: Id, form: WritersForm
) -> Response:
    if form.get("decision") not in ("approve", "reject"):
        raise RefusedError(422, "the form holds no decision", "press Approve or Reject")
    # A page may stay open through a retry, or into a loop's next iteration, which asks about other work.
    which = {"item": form.get("item") or None, "asked": form.get("asked", "")}
    record = validated(
        views.Decision, {name: form[name].strip() for name in ("by", "comment") if form.get(name, "").strip()}
    )
    approved = form["decision"] == "approve"
    actions.decide(service, client, run_id, step_id, approved=approved, token=visitor.token_id, **which, **dict(record))
    return see("runs", run_id)


@router.get("/runs/{run_id}/steps/{step_id}")
def show_step(
    request: Request,
    service: ServiceDep,
    client: ClientDep,
    run_id: Id,
    step_id: Id,
    which: Annotated[StepChoice, Query()],
) -> Response:
    run, step = _step(service, client, run_id, step_id, which.item)
    if which.iteration:
        chosen = (own for own in run.iterations if own.number == which.iteration and own.item == which.item)
        earlier = [s for own in chosen if which.attempt in (None, own.attempt) for s in own.steps if s.id == step_id]
        place = step.model_dump(include={"type", "groups", "item", "value"})
        step = earlier[-1].model_copy(update=place) if earlier else step
    items, text, problem = None, "", None
    if step.counts is not None:
        with service.database.reading() as db:
            found = [own for own in step_items(db, client.name, run_id, step_id) if which.state in (None, own.state)]
        start = int(which.cursor or 0)
        after = start + _PAGE
        items = views.Page[views.StepRun](items=found[start:after], next=str(after) if found[after:] else None)
    else:
        try:
            text = which.read_log(service, client, run_id, step_id)
        except RefusedError as error:
            problem = error.problem
    lines = text.splitlines()
    return page(
        request,
        "step",
        run=run,
        step=step,
        which=which,
        query=which.model_dump(by_alias=True, exclude_none=True),
        items=items,
        lines=log_lines(lines[-_SHOWN_LOG_LINES:]),
        earlier_lines=max(0, len(lines) - _SHOWN_LOG_LINES),
        problem=problem,
    )


@router.get("/runs/{run_id}/steps/{step_id}/log")
def show_log(
    service: ServiceDep, client: ClientDep, run_id: Id, step_id: Id, which: Annotated[StepChoice, Query()]
) -> Response:
    return PlainTextResponse(which.read_log(service, client, run_id, step_id))


def _step(
    service: Service, client: ClientRow, run_id: str, step_id: str, item: str | None
) -> tuple[views.RunDetail, views.StepRun]:
    with service.database.reading() as db:
        run = run_detail(db, client.name, run_id)
        found = [step for step in run.steps if step.id == step_id]
        if found and item is not None:
            items = step_items(db, client.name, run_id, step_id)
            found = [own for own in items if own.item == item]
    if not found:
        raise not_found("step", step_id if item is None else f"{step_id}[{item}]")
    return run, found[0]
