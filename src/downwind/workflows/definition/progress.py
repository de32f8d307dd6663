"""What a run does next. It looks only at the parts of the tree that are open, and can be asked again at any time."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from downwind.errors import UsageError
from downwind.workflows import limits
from downwind.workflows.definition import conditions
from downwind.workflows.definition.plan import FINALLY, Block, Node, PlannedStep
from downwind.workflows.definition.records import Record, Scope
from downwind.workflows.definition.results import Results, combined
from downwind.workflows.definition.segments import segments_of
from downwind.workflows.expressions import Reference, as_text
from downwind.workflows.faults import one_line, quoted

# One call opens no more items or iterations after this many new records, so that its transaction stays short.
_RECORDS_A_CALL = 2000


class ServiceSteps(Protocol):
    """Carries out the steps that wait in the service."""

    def advance(self, step: PlannedStep, record: Record) -> None:
        """Begins a `queued` step, or looks whether a waiting one can end."""

    def stop(self, record: Record) -> None:
        """Ends the step, unless it must first wait for what it started to stop."""


@dataclass
class Advance:
    stages: list[list[Record]] = field(default_factory=list)
    """The steps of each DAG run that is to be started."""
    has_ended: bool = False
    has_more: bool = False
    """Whether it left work for another call."""
    new_records: int = 0
    iteration: int | None = None
    """The last that it began."""


class Progress:
    def __init__(self, results: Results, service: ServiceSteps, now: datetime):
        self._results, self._service, self._now = results, service, now
        self._plan, self._records, self._run = results.plan, results.records, results.run
        self._segments = segments_of(self._plan)
        self._done = Advance()

    def advance(self) -> Advance:
        self._done.has_ended = self._advance((), after_failure=False)
        return self._done

    def _advance(self, scope: Scope, *, after_failure: bool) -> bool:
        """Returns whether everything in the scope has ended. `after_failure` is about the needs of its block."""
        found, body = self._records.within(scope), self._plan.body(scope[-1][0] if scope else None)
        stages: dict[Hashable, list[Record]] = defaultdict(list)
        for node in body:
            record = found.get(node.id) or self._decide(node, scope, stages, after_failure)
            if record is None or record.has_ended:
                continue
            if isinstance(node, Block):
                self._advance_block(node, record)
            elif isinstance(node, PlannedStep) and node.in_service and not record.stage:
                if self._is_stopped(node.id, scope):
                    self._service.stop(record)
                else:
                    self._service.advance(node, record)
        self._done.stages += stages.values()
        return all(node.id in found and found[node.id].has_ended for node in body)

    def _decide(
        self, node: Node, scope: Scope, stages: dict[Hashable, list[Record]], after_failure: bool
    ) -> Record | None:
        """Makes the node's record, unless it must wait for its needs."""
        if self._is_stopped(node.id, scope):
            return self._add(node, scope, "cancelled")
        found = self._records.within(scope)
        segment = self._segments.get(node.id) if isinstance(node, PlannedStep) else None
        needs = [found.get(need) for need in node.needs]
        # A step whose needs are about to be sent goes with them, and Airflow starts it in its turn.
        if not all(need and (need.has_ended or need in stages.get(segment, ())) for need in needs):
            return None
        ended = [need for need in needs if need and need.has_ended]
        if needs:
            # A run may be stopped just as its last step succeeds, and has then not succeeded itself.
            is_cut_short = node.id == FINALLY and self._run.stopping is not None
            after_failure = is_cut_short or any(need.is_failure for need in ended)
        elif scope and node.run_on == "success" and self._plan.blocks[scope[-1][0]].run_on != "success":
            after_failure = False

        if node.run_on == "success" and after_failure and not _cleans_up(node):
            return None if len(ended) < len(needs) else self._add(node, scope, "skipped", reason="failure")
        all_turned_down = needs and all(need and need.reason == "condition" for need in needs)
        if (node.run_on == "failure" and not after_failure) or (node.run_on == "success" and all_turned_down):
            return self._add(node, scope, "skipped", reason="condition")
        try:
            if node.when and not conditions.holds(node.when, self._results.values(node, scope)):
                return self._add(node, scope, "skipped", reason="condition")
        except UsageError as error:
            return self._add(node, scope, "failed", error=self._about(node, f"in `when`, {one_line(error)}"))
        if isinstance(node, Block):
            return self._open(node, scope, after_failure)
        record = self._add(node, scope, "queued")
        if segment is not None:
            stages[segment].append(record)
        return record

    def _open(self, block: Block, scope: Scope, after_failure: bool) -> Record:
        items = None
        if block.for_each is not None:
            try:
                items = checked_items(self._results.values(block, scope).expand(block.for_each))
            except UsageError as error:
                return self._add(block, scope, "failed", error=self._about(block, f"in `for_each`, {one_line(error)}"))
        data = {"opened": 0, "open": [], "after_failure": after_failure}
        record = self._add(block, scope, "running", started_at=self._now, items=items, data=data)
        if items is None:
            self._begin_next(block, record)
        return record

    def _begin_next(self, block: Block, record: Record) -> None:
        number = record.data["opened"]
        self._records.begin(record.inner(number))
        self._note(record, opened=number + 1)
        if block.repeat:
            self._done.iteration = number + 1
            self._note(record, since=self._now.isoformat() if number else None)

    def _advance_block(self, block: Block, record: Record) -> None:
        if record.items is not None:
            self._advance_items(block, record, len(record.items))
            return None
        while True:
            number = record.data["opened"] - 1
            scope = record.inner(number)
            if not self._advance(scope, after_failure=record.data["after_failure"] and not number):
                return None
            inside = self._records.within(scope).values()
            state = combined([found.state for found in inside])
            if state in ("failed", "cancelled"):
                return self._end(record, state, error=self._results.first_failure(scope))
            if any(found.reason == "failure" for found in inside):
                return self._end(record, "skipped", reason="failure")
            if not block.repeat:
                return self._end(record, state, reason="condition" if state == "skipped" else None)
            try:
                unmet = unmet_criterion(self._results, block, scope)
            except UsageError as error:
                return self._end(record, "failed", error=error.problem.message)
            if not unmet:
                return self._end(record, "succeeded")
            if number + 1 >= (cap := block.repeat.max_iterations):
                return self._end(record, "failed", error=f"after {number + 1} of {cap} iterations, {unmet}")
            if self._is_stopped(block.id, record.scope):
                return self._end(record, "cancelled")
            if self._has_done_enough():
                return None
            self._begin_next(block, record)

    def _advance_items(self, block: Block, record: Record, total: int) -> None:
        """An item that fails stops no other. `again` lists the items that a retry of the run has yet to take up."""
        is_stopped = self._is_stopped(block.id, record.scope)
        self._records.load(map(record.inner, record.data["open"]))
        still_open = [number for number in record.data["open"] if not self._advance_item(block, record, number)]
        again, width = list(record.data.get("again", ())), self._width(block, record)
        while again or record.data["opened"] < total:
            if is_stopped or len(still_open) >= width or self._has_done_enough():
                break
            if again:
                number = again.pop(0)
            else:
                number = record.data["opened"]
                self._begin_next(block, record)
            if not self._advance_item(block, record, number):
                still_open.append(number)
        self._note(record, open=still_open, again=again)
        is_cut_short = again or record.data["opened"] < total
        if still_open or (is_cut_short and not is_stopped):
            return
        if failures := record.data.get("failures"):
            number, error = record.data["first_failure"]
            more = f" (and {failures - 1:,} more of its {total:,} items)" if failures > 1 else ""
            whose = "" if block.id in self._plan.steps else f" of `{block.id}`"
            self._end(record, "failed", error=f"item {number}{whose}: {error}{more}")
        else:
            self._end(record, "cancelled" if is_cut_short or record.data.get("was_cancelled") else "succeeded")

    def _width(self, block: Block, record: Record) -> int:
        """How many of its items may be under way. Nested lists share one limit, as each call looks at all of those."""
        room = limits.PARALLEL_ITEMS
        for outer, around, _ in reversed(list(self._results.blocks_around(record.scope))):
            if around.items:
                room //= min(outer.max_parallel, len(around.items), room)
        return min(block.max_parallel, room)

    def _advance_item(self, block: Block, record: Record, number: int) -> bool:
        scope = record.inner(number)
        found = self._records.within(scope)
        if block.item_when and not found:
            self._judge_item(block, scope)
        if not self._advance(scope, after_failure=record.data["after_failure"]):
            return False
        if error := self._results.first_failure(scope):
            error = found[block.id].error if block.id in found else error
            first = min(record.data.get("first_failure") or [number, error], [number, error])
            self._note(record, failures=record.data.get("failures", 0) + 1, first_failure=first)
        elif any(inner.state == "cancelled" for inner in found.values()):
            self._note(record, was_cancelled=True)
        return True

    def _judge_item(self, block: Block, scope: Scope) -> None:
        assert block.item_when
        body = self._plan.body(block.id)
        try:
            if conditions.holds(block.item_when, self._results.values(body[0], scope)):
                return
            reason = "condition"
        except UsageError as error:
            self._add(body[0], scope, "failed", error=f"in `when`, {one_line(error)}")
            body, reason = body[1:], "failure"
        for node in body:
            self._add(node, scope, "skipped", reason=reason)

    def _is_stopped(self, name: str, scope: Scope) -> bool:
        is_finally = (scope[0][0] if scope else name) == FINALLY
        return self._run.stopping == "abort" or (self._run.stopping is not None and not is_finally)

    def _has_done_enough(self) -> bool:
        self._done.has_more = self._done.new_records >= _RECORDS_A_CALL
        return self._done.has_more

    def _about(self, node: Node, error: str) -> str:
        return error if node.id in self._plan.steps else f"group `{node.id}` failed: {error}"

    def _add(self, node: Node, scope: Scope, state: str, **values: Any) -> Record:
        self._done.new_records += 1
        iteration = self._results.iteration(node, scope)
        return self._records.add(Record(scope, node.id, state, self._run.attempt, iteration, **values))

    def _end(self, record: Record, state: str, **values: Any) -> None:
        self._records.change(record, state=state, ended_at=self._now, **values)

    def _note(self, record: Record, **data: Any) -> None:
        self._records.change(record, data={**record.data, **data})


def _cleans_up(node: Node) -> bool:
    """A loop after a failure is opened once all the same, so that its `run_on: always` steps run, as a group's do."""
    return isinstance(node, Block) and node.repeat is not None and not node.when


def checked_items(items: Any) -> list[Any]:
    if not isinstance(items, list):
        raise UsageError(f"{quoted(as_text(items))} is not a list", "give a list, or an expression that is one")
    if len(items) > limits.ITEMS:
        message = f"the list has {len(items):,} items, over the {limits.ITEMS:,} allowed"
        raise UsageError(message, "make each item a batch")
    return items


def watched_value(results: Results, loop: Block, scope: Scope) -> Any:
    """The output that `repeat_until` watches, in one iteration. Raises if there is none."""
    assert loop.repeat
    return results.values(None, scope).find(Reference(("steps", *loop.repeat.output.split("."))))


def unmet_criterion(results: Results, loop: Block, scope: Scope) -> str | None:
    """Why `repeat_until` is not met, or None if it is. Raises if the output is missing or of the wrong type."""
    assert loop.repeat
    value = watched_value(results, loop, scope)
    criterion: Mapping[str, Any] = loop.repeat.model_dump(include=set(conditions.COMPARISONS), exclude_none=True)
    if type(criterion.get("equals")) in (int, float) and conditions.as_number(value) is None:
        raise UsageError(f"`{loop.repeat.output}` is {quoted(as_text(value))}, which is not a number")
    return conditions.shortfall(loop.repeat.output, value, criterion)
