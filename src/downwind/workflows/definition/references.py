"""Checks, when a workflow is posted, that each of its expressions will have something to refer to."""

from collections.abc import Iterator, Mapping
from typing import Any

from downwind.errors import UsageError, suggest
from downwind.workflows.definition import conditions
from downwind.workflows.definition.plan import FINALLY, Block, Node, PlannedStep, WorkflowPlan
from downwind.workflows.definition.progress import checked_items
from downwind.workflows.definition.schema import Cron, OnEvent, OnObject
from downwind.workflows.expressions import ExpressionValues, Reference, parse, references, strings
from downwind.workflows.faults import Fault, JsonPath, fault
from downwind.workflows.plugins import StepType

_OF_A_RUN = ("id", "time", "date", "state", "error")
_OF_AN_EVENT = {Cron: ("time",), OnObject: ("url", "name", "size", "time")}


class ReferenceChecker:
    def __init__(self, plan: WorkflowPlan, kinds: Mapping[str, StepType[Any]]):
        """`kinds` has the type of each step, by its id."""
        self._plan, self._kinds = plan, kinds

    def faults(self) -> Iterator[Fault]:
        plan = self._plan
        for step in plan.steps.values():
            is_shown = step.in_service or step.type == "emit"
            yield from self._in(step.options, (*step.place, "with"), step, is_shown=is_shown)
            yield from self._in(step.when, (*step.place, "when"), step)
            yield from self._in_secret(step)
        for block in plan.blocks.values():
            yield from self._in(block.when, (*block.place, "when"), block)
            yield from self._in(block.item_when, (*block.place, "when"), Node(id="", parent=block.id))
            yield from self._in(block.for_each, (*block.place, "for_each"), block, is_shown=True)
            yield from self._in_loop(block)
        yield from self._in(plan.outputs, ("outputs",), plan.end, is_shown=True)

    def _in(self, value: Any, under: JsonPath, node: Node, *, is_shown: bool = False) -> Iterator[Fault]:
        """`is_shown` if the service would store and show what the value expands to."""
        for place, text in strings(value, under):
            try:
                for reference in {part: None for part in parse(text) if isinstance(part, Reference)}:
                    self._check(reference, node)
                    if is_shown and self._is_secret(reference):
                        raise UsageError(f"{reference} is secret, and would be shown here", "pass on something else")
            except UsageError as error:
                yield fault(place, error.problem.message, error.problem.fix)

    def _in_loop(self, block: Block) -> Iterator[Fault]:
        if not block.repeat:
            return
        paths: dict[JsonPath, str] = {("initial", path): path for path in block.repeat.initial}
        for place, path in [(("output",), block.repeat.output), *paths.items()]:
            name, output = path.split(".")[:2]
            try:
                self._check_output(name, output)
                if block not in self._plan.blocks_above(self._plan.nodes_of(name)[0]):
                    raise UsageError(f"step `{name}` does not repeat", "name a step of this group")
            except UsageError as error:
                yield fault((*block.place, "repeat_until", *place), error.problem.message, error.problem.fix)

    def _in_secret(self, step: PlannedStep) -> Iterator[Fault]:
        known = self._kinds[step.id].outputs
        if step.secret and (step.in_service or step.type == "emit"):
            yield fault((*step.place, "secret"), f"a `{step.type}` step's outputs cannot be secret", "remove it")
        for at, path in enumerate(step.secret if isinstance(step.secret, list) else ()):
            if known is not None and (name := path.partition(".")[0]) not in known:
                yield fault(
                    (*step.place, "secret", at), f"step `{step.id}` has no output `{name}`", _among(name, known)
                )

    def _check(self, reference: Reference, node: Node) -> None:
        plan, above = self._plan, self._plan.blocks_above(node)
        lists = [block.id for block in above if block.for_each is not None]
        match reference.path:
            case ("params", name, *_) if name not in plan.params:
                raise UsageError(f"unknown parameter `{name}`", "declare it, with a default, under `params`")
            case ("event", name, *_):
                self._check_event(reference, name)
            case ("run", name) if name not in _OF_A_RUN:
                raise UsageError(f"a run has no `{name}`", suggest(name, _OF_A_RUN))
            case ("run", "state") if not (above and above[0].id == FINALLY):
                raise UsageError(f"{reference} is known only in `finally`", "read a step's, as ${steps.ID.state}")
            case ("item" | "index" | "items", *_) if not lists:
                raise UsageError(f"{reference} is not inside a `for_each`", "add `for_each` to the step or its group")
            case ("items", name, *_) if name not in lists:
                raise UsageError(f"`{name}` is not a `for_each` around this step", suggest(name, lists))
            case ("previous", name, output, *_):
                self._check_output(name, output)
                if not any(block.repeat and block in above for block in plan.blocks_above(plan.nodes_of(name)[0])):
                    fix = "put both steps in a group with `repeat_until`, or write ${steps.…}"
                    raise UsageError(f"step `{name}` does not repeat with this one", fix)
            case ("steps", name, output, *_):
                self._check_output(name, output)
                ended = {id(before) for before in plan.upstream(node)}
                for member in plan.nodes_of(name):
                    if ended.isdisjoint(map(id, (*plan.blocks_above(member), member))):
                        raise UsageError(
                            f"step `{name}` may not have ended by then", "add it, or its group, to `needs`"
                        )

    def _check_event(self, reference: Reference, name: str) -> None:
        triggers = self._plan.triggers
        if any(isinstance(trigger, OnEvent) for trigger in triggers):
            return
        if not (known := [key for trigger in triggers for key in _OF_AN_EVENT.get(type(trigger), ())]):
            fix = "change the trigger, or declare the value under `params` and write ${params.NAME}"
            raise UsageError(f"{reference} needs an `event`, `object` or `cron` trigger", fix)
        if name not in known:
            fix = "write ${run.date}" if name == "date" else suggest(name, known)
            raise UsageError(f"the trigger's event has no `{name}`", fix)

    def _check_output(self, name: str, output: str) -> None:
        plan = self._plan
        if not (nodes := plan.nodes_of(name)):
            raise UsageError(f"unknown step `{name}`", suggest(name, plan.steps))
        if name in plan.steps:
            known = self._kinds[name].outputs
        else:
            known = tuple(step.id for node in nodes for step in plan.steps_in(node))
        blocks = [*plan.blocks_above(nodes[0]), *([plan.blocks[name]] if name in plan.blocks else [])]
        is_index = output.isdigit() and any(block.for_each is not None for block in blocks)
        if known is not None and output not in (*known, "output", "state", "error") and not is_index:
            raise UsageError(f"step `{name}` has no output `{output}`", _among(output, known))

    def _is_secret(self, reference: Reference) -> bool:
        if reference.path[0] not in ("steps", "previous") or reference.path[2] in ("state", "error"):
            return False
        name, path = reference.path[1], reference.path[2:]
        if name not in self._plan.steps:
            return any(step.secret for node in self._plan.nodes_of(name) for step in self._plan.steps_in(node))
        if isinstance(secret := self._plan.steps[name].secret, bool):
            return secret
        read = [key for key in path[path[0] == "output" :] if not key.isdigit()]
        hidden = ([key for key in own.split(".") if not key.isdigit()] for own in secret)
        return any(keys[: len(read)] == read[: len(keys)] for keys in hidden)


def control_faults(plan: WorkflowPlan, params: Mapping[str, Any]) -> Iterator[Fault]:
    """Tries each `when` and each `for_each` that reads nothing but these parameters."""
    for node in (*plan.blocks.values(), *plan.steps.values()):
        key = "when"
        try:
            if is_turned_down(plan, node, params):
                continue
            key = "for_each"
            if isinstance(node, Block) and node.for_each is not None and (values := _known(node.for_each, params)):
                checked_items(values.expand(node.for_each))
        except UsageError as error:
            yield fault((*node.place, key), error.problem.message, error.problem.fix)
            return


def is_turned_down(plan: WorkflowPlan, node: Node, params: Mapping[str, Any]) -> bool:
    """Whether these parameters are enough to tell that its `when`, or that of a group around it, does not hold."""
    written = (own.when for own in (*plan.blocks_above(node), node) if own.when)
    return any((values := _known(when, params)) and not conditions.holds(when, values) for when in written)


def _known(value: Any, params: Mapping[str, Any]) -> ExpressionValues | None:
    """What expands the value, if it reads nothing but these parameters."""
    is_known = all(found.path[0] == "params" and found.path[1] in params for found in references(value))
    return ExpressionValues(params) if is_known else None


def _among(name: str, known: tuple[str, ...]) -> str:
    return suggest(name, known) if known else "a step of its type has none"
