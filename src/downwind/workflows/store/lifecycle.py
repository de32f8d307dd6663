"""Takes a run from its start to its end. Each function wants the run's row locked, and leaves all of it consistent.

A run may lock the runs that its `workflow` steps started. Any other it only wakes, so no two wait for each other.
"""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, delete, select

from downwind.errors import UsageError
from downwind.workflows import limits
from downwind.workflows.definition import retry as retrying
from downwind.workflows.definition.plan import FINALLY, WorkflowPlan
from downwind.workflows.definition.progress import Progress
from downwind.workflows.definition.records import ENDED, Record
from downwind.workflows.definition.results import Results
from downwind.workflows.execution import check_size
from downwind.workflows.faults import RefusedError, fault, one_line, refusal
from downwind.workflows.store import records, runs, stages
from downwind.workflows.store import tables as t
from downwind.workflows.store.rows import Json, RunRow, StageRow, WorkflowRow, storable
from downwind.workflows.store.versions import plan_of
from downwind.workflows.store.waits import Waits


def start(db: Connection, workflow: WorkflowRow, plan: WorkflowPlan, new: runs.NewRun) -> RunRow:
    """A run with a limit on concurrency is left held. Only the reconciler admits those, so that no two race."""
    run = runs.create(db, workflow, plan, new)
    return begin(db, run, plan) if run.is_held and not run.concurrency else run


def begin(db: Connection, run: RunRow, plan: WorkflowPlan) -> RunRow:
    deadline = t.now() + timedelta(seconds=plan.timeout) if plan.timeout else None
    run = runs.change(db, run, is_held=False, deadline=deadline)
    if deadline:
        runs.wake(db, run.id, deadline)
    return advance(db, run, records.results_of(db, run, plan))


def look_at(db: Connection, run: RunRow) -> RunRow:
    """Does whatever is due, such as after a wake."""
    if run.ended_at or (run.is_held and not run.stopping):
        return run
    if run.is_held:
        return _end(db, run, None, state="cancelled")
    plan = plan_of(db, run.workflow, run.version)
    results = records.results_of(db, run, plan)
    if run.deadline and run.deadline <= t.now() and not run.stopping and FINALLY not in results.records.within(()):
        return _fail(db, run, f"the run took longer than its timeout of {plan.timeout} s")
    if run.stopping:
        stages.stop(db, run, results)
    return advance(db, run, results)


def cancel(db: Connection, run: RunRow, *, skip_finally: bool = False) -> RunRow:
    """It ends at once unless Airflow has some of its steps, or it has `finally` steps to run."""
    if run.state in ("succeeded", "failed"):
        raise RefusedError(409, f"the run has already {run.state}")
    if run.ended_at:
        return run
    return look_at(db, runs.change(db, run, stopping=runs.stopping_after_cancel(run, skip_finally)))


def retry(db: Connection, run: RunRow, plan: WorkflowPlan, **changes: Any) -> RunRow:
    if run.state not in ("failed", "cancelled"):
        raise RefusedError(409, f"the run's state is {run.state}", "only a failed or cancelled run can be retried")
    earlier, cleared = run, dict.fromkeys(("error", "ended_at", "stopping", "deadline"))
    run = runs.change(db, run, state="queued", attempt=run.attempt + 1, is_held=True, size=0, **cleared, **changes)
    results = records.results_of(db, run, plan, whole=True)
    retrying.reopen(results)
    if run.version != earlier.version:
        facts = replace(results.run, params=earlier.params)
        before = Results(plan_of(db, run.workflow, earlier.version), results.records, facts)
        if changed := retrying.changed_decision(before, results):
            name, field = changed
            raise other_version_refusal(run.version, f"gives the `{field}` of `{name}` another value")
    records.save(db, run, results.records)
    return run if run.concurrency else begin(db, run, plan)


def other_version_refusal(version: int, difference: str) -> RefusedError:
    message = f"version {version} {difference}, so the run's results cannot be kept"
    return refusal([fault(("version",), message, "start a new run with POST /v1/workflows/{id}/runs")])


def decide(db: Connection, run: RunRow, plan: WorkflowPlan, waiting: Record, decision: Json) -> None:
    """Ends an approval. A rejection fails it, whatever its `retries`."""
    results, now = records.results_of(db, run, plan), t.now()
    comment = f": {decision['comment']}" if decision["comment"] else ""
    results.records.change(
        results.records.within(waiting.scope)[waiting.step],
        state="succeeded" if decision["approved"] else "failed",
        error=None if decision["approved"] else f"rejected by {decision['by']}{comment}",
        outputs={**decision, "at": now.isoformat()},
        ended_at=now,
        waits_for=None,
    )
    advance(db, run, results)


def update_stage(
    db: Connection, run: RunRow, stage: StageRow, tasks: stages.Tasks, state: str, demand: int = 1
) -> None:
    """Takes note of what Airflow says of a DAG run's tasks, and goes on from any that has ended."""
    stages.save(db, stage, tasks, state, demand)
    if stage.notice:
        return
    results = records.results_of(db, run, plan_of(db, run.workflow, run.version))
    # Until the stage has ended, steps that will be sent again keep their state, so that nothing follows their failure.
    again = set() if stage.cancelling else stages.to_resend(db, results.plan, stage, tasks)
    left_out = again | stages.skipped_early(results.plan, tasks)
    stages.copy_tasks(results, stage, {name: task for name, task in tasks.items() if name not in left_out})
    for name in again if state == "ended" else ():
        if record := stages.record_of(results, stage, name):
            results.records.discard(record)
    if state == "ended" or any(task["state"] in ENDED for task in tasks.values()):
        advance(db, run, results)
    else:
        _save(db, run, results)


def end_stage(db: Connection, run: RunRow, stage: StageRow, tasks: stages.Tasks, *, error: str | None = None) -> None:
    """Steps that have not ended are cancelled. With an `error` they fail, and so does the whole run, at once."""
    if error and not (stage.notice or stages.is_finally(stage) or run.stopping):
        run = runs.change(db, run, stopping="failure", error=storable(error))
    update_stage(db, run, stage, stages.interrupted(tasks, error), "ended")
    if error and (stopping := runs.find(db, run.id)):
        look_at(db, stopping)


def advance(db: Connection, run: RunRow, results: Results) -> RunRow:
    """Starts all that can start, and stores what has changed in `results`."""
    done = Progress(results, Waits(db, run, results), t.now()).advance()
    if done.stages:
        stages.add(db, run, results.plan, done.stages)
    run = _save(db, run, results, size=run.size + done.new_records, iteration=done.iteration or run.iteration)
    if done.has_ended:
        return _finish(db, run, results)
    too_large = f"the run has more than {limits.STEPS_IN_A_RUN:,} steps, with its items and iterations"
    if run.size > limits.STEPS_IN_A_RUN and not run.stopping:
        return _fail(db, run, too_large)
    # Only `finally` is going on, which is allowed as many again.
    if run.size > 2 * limits.STEPS_IN_A_RUN and run.stopping != "abort":
        return look_at(db, runs.change(db, run, stopping="abort", error=run.error or too_large))
    if done.has_more:
        runs.wake(db, run.id)
    return run


def _save(db: Connection, run: RunRow, results: Results, **values: Any) -> RunRow:
    starts = [record.started_at for record in results.records.changed if record.started_at and record.tries]
    if starts and run.state == "queued":
        values.update(state="running", started_at=run.started_at or min(starts))
    records.save(db, run, results.records)
    changes = {name: value for name, value in values.items() if value != getattr(run, name)}
    return runs.change(db, run, **changes) if changes else run


def _fail(db: Connection, run: RunRow, error: str) -> RunRow:
    return look_at(db, runs.change(db, run, stopping="failure", error=error))


def _finish(db: Connection, run: RunRow, results: Results) -> RunRow:
    plan = results.plan
    if run.stopping and not run.error:
        in_finally = results.first_failure((), [plan.blocks[FINALLY]]) if FINALLY in plan.blocks else None
        return _end(db, run, plan, state="cancelled", error=storable(results.masked(in_finally)))
    not_run = (f"step `{name}` did not run" for name, record in results.records.within(()).items() if record.is_failure)
    error, outputs = results.run_error() or next(not_run, None), None
    if plan.outputs and not error:
        try:
            check_size(outputs := results.values(plan.end, ()).expand(plan.outputs))
        except UsageError as problem:
            error, outputs = f"in the workflow's `outputs`, {one_line(problem)}", None
    ending = {"error": storable(results.masked(error)), "outputs": results.masked(outputs)}
    return _end(db, run, plan, state="failed" if error else "succeeded", **ending)


def _end(db: Connection, run: RunRow, plan: WorkflowPlan | None, **ending: Any) -> RunRow:
    run = runs.change(db, run, **ending, ended_at=t.now(), is_held=False, stopping=None)
    db.execute(delete(t.wakes).where(t.wakes.c.run == run.id))
    if run.parent:
        runs.wake(db, run.parent)
    if plan and plan.notify and {"succeeded": "success", "failed": "failure"}.get(run.state) in plan.notify.on:
        name = db.scalar(select(t.workflows.c.name).where(t.workflows.c.id == run.workflow))
        facts = {"workflow": name, "workflow_id": run.workflow, "run_id": run.id, "state": run.state}
        facts |= {"iterations": run.iteration, "error": run.error}
        stages.add_notice(db, run, {"connection": plan.notify.connection, "run": facts})
    return run
