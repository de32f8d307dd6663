"""Shows a run's records as steps, items and iterations, with secrets masked."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from downwind.errors import UsageError
from downwind.workflows import limits
from downwind.workflows.api import views
from downwind.workflows.definition.plan import FINALLY, WHOLE_LOOP, Node, PlannedStep, WorkflowPlan
from downwind.workflows.definition.progress import watched_value
from downwind.workflows.definition.records import ENDED, Record, Records, Scope
from downwind.workflows.definition.results import Results
from downwind.workflows.faults import not_found
from downwind.workflows.masking import without_secrets
from downwind.workflows.store import records, runs
from downwind.workflows.store import tables as t
from downwind.workflows.store.rows import RunRow
from downwind.workflows.store.versions import plan_of

_AS_RECORDED = ("attempt", "iteration", "tries", "started_at", "ended_at", "outputs", "error", "reason")


def run_detail(db: Connection, client: str, run_id: str) -> views.RunDetail:
    # The run is read before its records, so that a run that is shown as ended never has steps that are not.
    run = runs.get(db, client, run_id)
    shown, stages = _ShownRun(db, run), runs.stages_of(db, run.id)
    notices = [stage.steps["notify"] for stage in stages if stage.notice and stage.attempt == run.attempt]
    return views.RunDetail(
        **dict(views.run_summary(run)),
        params=run.params,
        event=run.event,
        outputs=run.outputs,
        steps=list(map(shown.step, shown.plan.steps.values())),
        groups=list(shown.groups()),
        iterations=shown.iterations(),
        notification=views.StepRun(id="notify", **notices[0]) if notices else None,
        dag_runs=[views.DagRun(dag_id=stage.dag_id, dag_run_id=stage.id) for stage in stages],
    )


def step_items(db: Connection, client: str, run_id: str, step_id: str) -> list[views.StepRun]:
    """The step for each item that has got as far as it, in order."""
    shown = _ShownRun(db, runs.get(db, client, run_id))
    if (step := shown.plan.steps.get(step_id)) is None:
        raise not_found("step", step_id)
    return [shown.one(step, record) for record in shown.latest(step) if record.step == step.id]


def item_of(plan: WorkflowPlan, scope: Scope) -> str | None:
    """Like `3`; or `3.1` inside two `for_each`."""
    return ".".join(str(number) for name, number in scope if plan.blocks[name].for_each is not None) or None


class _ShownRun:
    def __init__(self, db: Connection, run: RunRow):
        self._db, self._run = db, run
        self.plan = plan_of(db, run.workflow, run.version)
        stored = records.results_of(db, run, self.plan)
        self._masked, self._facts = stored.masked, stored.run
        self._current = list(map(self._hidden, records.find(db, run.id, t.records.c.is_current)))
        self._results = Results(self.plan, Records.of_all(self._current), self._facts)

    def step(self, step: PlannedStep) -> views.StepRun:
        found, above = list(self.latest(step)), self.plan.blocks_above(step)
        place = {
            "type": step.type,
            "needs": self.plan.steps_before(step),
            "groups": step.groups,
            "is_finally": bool(above) and above[0].id == FINALLY,
        }
        if all(block.for_each is None for block in above):
            shown = self.one(step, found[0]) if found else views.StepRun(id=step.id, state=self._state("queued"))
            return shown.model_copy(update=place)
        result = self._results.of(step.id)
        items = [record for record in found if record.step == step.id and len(record.scope) == len(above)]
        kept = set(sorted(items, key=lambda record: record.state in ("succeeded", "skipped"))[: limits.PAGE])
        # A block that is open says `running`, whatever its items do.
        states = {record.state for record in items if not record.has_ended}
        is_waiting = result.state not in ENDED and states == {"waiting"}
        return views.StepRun(
            id=step.id,
            **place,
            state=self._state("waiting" if is_waiting else result.state),
            reason=found[0].reason if found and result.state == "skipped" else None,
            attempt=max((record.attempt for record in found), default=None),
            tries=max((record.tries for record in items), default=0),
            started_at=min(filter(None, (record.started_at for record in items)), default=None),
            ended_at=max(filter(None, (r.ended_at for r in items)), default=None) if result.state in ENDED else None,
            outputs=result.outputs,
            error=result.error,
            counts=self._counts(step, items),
            items=[self.one(step, record) for record in items if record in kept],
        )

    def one(self, step: PlannedStep, record: Record) -> views.StepRun:
        """`record` may be that of a block around the step, if that was never opened."""
        item = item_of(self.plan, record.scope)
        around = self._results.blocks_around(record.scope) if item else ()
        return views.StepRun(
            **{name: getattr(record, name) for name in _AS_RECORDED},
            id=step.id,
            type=step.type,
            state=self._state(record.state),
            waiting=self._waiting(record) if record.state == "waiting" else None,
            run_id=record.data.get("run"),
            item=item,
            value=next((block.items[number] for _, block, number in around if block.items), None),
        )

    def latest(self, node: Node, scope: Scope = ()) -> Iterator[Record]:
        """Its record for each item, in the latest iteration of each loop; or that of a block that was not opened."""
        below = self.plan.blocks_above(node)[len(scope) :]
        record = self._results.records.within(scope).get((below[0] if below else node).id)
        if record and below and "opened" in record.data:
            numbers = range(record.data["opened"])
            for number in numbers if record.items is not None else numbers[-1:]:
                yield from self.latest(node, record.inner(number))
        elif record:
            yield record

    def groups(self) -> Iterator[views.GroupRun]:
        found = {name: step.groups[:at] for step in self.plan.steps.values() for at, name in enumerate(step.groups)}
        for name, above in found.items():
            block, result = self.plan.blocks.get(name), self._results.of(name)
            kind = (
                "repeat" if block and block.repeat else "for_each" if block and block.for_each is not None else "group"
            )
            yield views.GroupRun(id=name, groups=above, kind=kind, state=self._state(result.state), error=result.error)

    def iterations(self) -> list[views.Iteration]:
        """Those of earlier attempts too, each with the steps that it ran then."""
        if not any(block.repeat for block in self.plan.blocks.values()):
            return []
        earlier = map(self._hidden, records.find(self._db, self._run.id, ~t.records.c.is_current))
        within: dict[Scope, list[Record]] = defaultdict(list)
        for record in sorted([*earlier, *self._current], key=lambda record: record.seq or 0):
            for depth, (name, _) in enumerate(record.scope, 1):
                if self.plan.blocks[name].repeat:
                    within[record.scope[:depth]].append(record)
        first = {(scope, r.attempt): r.seq or 0 for scope, inside in within.items() for r in reversed(inside)}
        latest = sorted(first, key=first.__getitem__)[-limits.ITERATIONS :]
        return [self._iteration(scope, attempt, within[scope]) for scope, attempt in latest]

    def _iteration(self, scope: Scope, attempt: int, inside: list[Record]) -> views.Iteration:
        (name, number), value = scope[-1], None
        then = Records.of_all(record for record in inside if record.attempt <= attempt)
        with suppress(UsageError):
            value = watched_value(Results(self.plan, then, self._facts), self.plan.blocks[name], scope)
        own = (r for r in inside if r.attempt == attempt and r.scope == scope and r.step not in self.plan.blocks)
        steps = [
            views.StepRun(id=r.step, state=self._state(r.state), **{key: getattr(r, key) for key in _AS_RECORDED})
            for r in own
        ]
        loop, item = None if name == WHOLE_LOOP else name, item_of(self.plan, scope)
        return views.Iteration(loop=loop, item=item, number=number + 1, attempt=attempt, value=value, steps=steps)

    def _counts(self, step: PlannedStep, items: list[Record]) -> dict[str, int]:
        """Items that have not got as far as this step count as queued."""
        innermost = next(block for block in reversed(self.plan.blocks_above(step)) if block.for_each is not None)
        lists = (record.items for record in self.latest(innermost))
        counts = Counter(self._state(record.state) for record in items)
        counts[self._state("queued")] += sum(len(own or ()) for own in lists) - len(items)
        return dict(+counts)

    def _waiting(self, record: Record) -> views.Waiting:
        kind, _, event = (record.waits_for or "work").partition(" ")
        until = record.data.get("until") or record.data.get("deadline")
        message = self._masked(record.data.get("message"))
        return views.Waiting(kind=kind, message=message, event=event or None, until=until)

    def _state(self, state: str) -> Any:
        """A run may end without reaching a step."""
        if state in ENDED or not self._run.ended_at:
            return state
        return "cancelled" if self._run.state == "cancelled" else "skipped"

    def _hidden(self, record: Record) -> Record:
        step = self.plan.steps.get(record.step)
        record.outputs = self._masked(without_secrets(record.outputs, step.secret if step else False))
        record.error, record.items = self._masked(record.error), self._masked(record.items)
        return record
