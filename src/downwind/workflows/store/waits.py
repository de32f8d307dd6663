"""Carries out the steps that wait in the service: for a time, an event, a person or another workflow.

Airflow's scheduler visits every unfinished DAG run in turn, so each that only waited would slow all the others.
Here a wait is a record, and costs nothing until something wakes its run.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache, cached_property
from typing import Any

from sqlalchemy import Connection, select

from downwind.errors import DownwindError, UsageError
from downwind.workflows import limits
from downwind.workflows.definition.conditions import is_same
from downwind.workflows.definition.plan import PlannedStep
from downwind.workflows.definition.planner import check_grants, check_params
from downwind.workflows.definition.records import Record
from downwind.workflows.definition.results import Results
from downwind.workflows.execution import expanded_options
from downwind.workflows.expressions import value_at
from downwind.workflows.faults import one_line
from downwind.workflows.operators import registered
from downwind.workflows.plugins import Outputs, StepError
from downwind.workflows.registry import installed
from downwind.workflows.steps.in_service import ApprovalOptions, SubWorkflowOptions
from downwind.workflows.steps.wait import WaitOptions
from downwind.workflows.store import clients, runs
from downwind.workflows.store import tables as t
from downwind.workflows.store.names import named
from downwind.workflows.store.records import scope_text
from downwind.workflows.store.rows import EventRow, RunRow, fetch_all
from downwind.workflows.store.sub_workflows import TOO_DEEP
from downwind.workflows.store.versions import plan_of

# An event and the wait for it may be stored at the same moment, with neither seeing the other.
_SECOND_LOOK = timedelta(seconds=10)
_MOMENT = timedelta(microseconds=1)
_OPTIONS: dict[str, Any] = {"approval": ApprovalOptions, "wait": WaitOptions, "workflow": SubWorkflowOptions}


class Waits:
    def __init__(self, db: Connection, run: RunRow, results: Results):
        self._db, self._run, self._results = db, run, results
        self._now = t.now()
        self._events = cache(self._events_since)

    def advance(self, step: PlannedStep, record: Record) -> None:
        try:
            is_due = record.state == "queued" or (record.state == "retrying" and self._is_past(record.data["retry_at"]))
            if is_due and not (step.type == "workflow" and self._is_paused):
                self._begin(step, record)
            if record.state != "waiting":
                return
            if (outputs := self._outputs(record)) is not None:
                self._end(record, "succeeded", outputs=outputs)
            elif self._is_past(record.data["deadline"]) and self._stop_child(record):
                raise StepError(f"it took longer than its timeout of {step.timeout} s")
        except DownwindError as error:
            failure = {"error": one_line(error), "outputs": getattr(error, "outputs", None)}
            if isinstance(error, StepError) and record.tries <= step.retries:
                data = {**record.data, "retry_at": self._wake_after(step.retry_delay)}
                self._change(record, state="retrying", data=data, waits_for=None, **failure)
            else:
                self._end(record, "failed", **failure)

    def stop(self, record: Record) -> None:
        if not self._stop_child(record):
            return
        # What it waited for may have come first. A retry must not then run a whole workflow a second time.
        with suppress(DownwindError):
            if record.state == "waiting" and (outputs := self._outputs(record)) is not None:
                self._end(record, "succeeded", outputs=outputs)
                return
        self._end(record, "cancelled")

    def _stop_child(self, record: Record) -> bool:
        """Returns whether nothing that the step started is still under way. The end of a child wakes its parent."""
        child = runs.find(self._db, record.data["run"], lock=True) if record.waits_for == "workflow" else None
        if child is None or child.ended_at:
            return True
        if (stopping := runs.stopping_after_cancel(child, self._run.stopping == "abort")) != child.stopping:
            runs.change(self._db, child, stopping=stopping)
            runs.wake(self._db, child.id)
        return False

    @cached_property
    def _is_paused(self) -> bool:
        """As for steps in Airflow, a pause does not hold the `finally` of a run that is stopping."""
        state = self._db.scalar(select(t.workflows.c.state).where(t.workflows.c.id == self._run.workflow))
        return state == "paused" and not self._run.stopping

    def _begin(self, step: PlannedStep, record: Record) -> None:
        self._change(record, tries=record.tries + 1, started_at=record.started_at or self._now)
        options = expanded_options(_OPTIONS[step.type], step.options, self._results.values(step, record.scope))
        data: dict[str, Any]
        if isinstance(options, ApprovalOptions):
            waits_for, data = "approval", {"message": options.message}
        elif isinstance(options, SubWorkflowOptions):
            waits_for, data = "workflow", {"run": self._start_child(options, record)}
        elif options.event:
            since = self._first_moment(step, record, options.event).isoformat()
            waits_for, data = f"event {options.event}", {"match": options.match, "since": since}
            self._wake_after(_SECOND_LOOK.total_seconds())
        else:
            seconds = (options.until - self._now).total_seconds() if options.until else options.seconds
            waits_for, data = "time", {"until": self._wake_after(max(seconds, 0))}
        data["deadline"] = step.timeout and self._wake_after(step.timeout)
        self._change(record, state="waiting", waits_for=waits_for, data=data, error=None, outputs=None)

    def _outputs(self, record: Record) -> Outputs | None:
        """None while it must wait. What came in time counts, however late the service is in looking."""
        deadline = record.data["deadline"] and datetime.fromisoformat(record.data["deadline"])
        match (record.waits_for or "").split():
            case ["time"]:
                until = datetime.fromisoformat(record.data["until"])
                return {} if until <= min(self._now, deadline or until) else None
            case ["event", name]:
                for event in self._events(name, record.data["since"]):
                    if matches(event.payload, record.data["match"]) and not (deadline and event.created_at > deadline):
                        return {"event": name, "payload": event.payload, "time": event.created_at.isoformat()}
            case ["workflow"]:
                return self._outputs_of_child(record.data["run"], deadline)
        return None

    def _first_moment(self, step: PlannedStep, record: Record, event: str) -> datetime:
        """An answer may come before the wait for it begins. So an event counts if it is later than the start of the
        run or of this iteration, and than the event of any earlier wait for it."""
        results, moments = self._results, [self._run.created_at]
        for _, block, _ in results.blocks_around(record.scope):
            moments += [datetime.fromisoformat(since)] if (since := block.data.get("since")) else []
        for before in (own for node in results.plan.upstream(step) for own in results.plan.steps_in(node)):
            outputs = results.of(before.id, record.scope).outputs if before.type == "wait" else None
            if isinstance(outputs, dict) and outputs.get("event") == event:
                moments.append(datetime.fromisoformat(outputs["time"]) + _MOMENT)
        return max(moments)

    def _events_since(self, name: str, since: str) -> list[EventRow]:
        own = (t.events.c.client == self._run.client, t.events.c.name == name)
        query = select(t.events).where(*own, t.events.c.created_at >= datetime.fromisoformat(since))
        return fetch_all(self._db, EventRow, query.order_by(t.events.c.seq))

    def _start_child(self, options: SubWorkflowOptions, record: Record) -> str:
        db, run = self._db, self._run
        ancestor, depth = run, 1
        while ancestor.parent and (found := runs.find(db, ancestor.parent)):
            ancestor, depth = found, depth + 1
        if depth > limits.WORKFLOW_DEPTH:
            raise UsageError(TOO_DEEP)
        workflow = named(db, run.client, options.workflow)
        plan = plan_of(db, workflow.id, workflow.version)
        check_grants(plan, run.client, clients.grants_of(clients.get(db, run.client)))
        check_params(plan, options.params, installed(), registered.get_all(db))
        key = f"{run.id} {run.created_at} {run.attempt} {scope_text(record.scope)} {record.step} {record.tries}"
        time = datetime.fromisoformat(run.time)
        new = runs.NewRun("workflow", key, options.params, plan.event_at(time), time, run.chain, run.id)
        return runs.create(db, workflow, plan, new).id

    def _outputs_of_child(self, run_id: str, deadline: datetime | None) -> Outputs | None:
        if (child := runs.find(self._db, run_id)) is None:
            raise UsageError(f"its run, {run_id}, has been purged")
        if not child.ended_at or (deadline and child.ended_at > deadline):
            return None
        if child.state == "succeeded":
            return {"run_id": child.id, **(child.outputs or {})}
        cause = f"failed: {child.error}" if child.state == "failed" else "was cancelled"
        raise StepError(f"workflow `{child.name}` {cause}", outputs={"run_id": child.id})

    def _wake_after(self, seconds: float) -> str:
        runs.wake(self._db, self._run.id, due := self._now + timedelta(seconds=seconds))
        return due.isoformat()

    def _is_past(self, moment: str | None) -> bool:
        return moment is not None and datetime.fromisoformat(moment) <= self._now

    def _end(self, record: Record, state: str, **values: Any) -> None:
        self._change(record, state=state, ended_at=self._now, waits_for=None, **values)

    def _change(self, record: Record, **values: Any) -> None:
        self._results.records.change(record, **values)


def matches(payload: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    """`wanted` has a value for each of some paths in the payload, like `order.id`."""
    try:
        return all(is_same(value_at(payload, tuple(path.split(".")), path), value) for path, value in wanted.items())
    except UsageError:
        return False
