"""Reads a run's records: how a step or a group came out, and what each expression stands for."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from downwind.errors import UsageError
from downwind.workflows.definition.plan import FINALLY, Block, Node, WorkflowPlan
from downwind.workflows.definition.records import ENDED, Record, Records, Scope
from downwind.workflows.expressions import ExpressionValues, Reference, has_output, output_at, run_values, value_at
from downwind.workflows.masking import Masker, secret_texts


@dataclass(frozen=True)
class RunFacts:
    id: str
    time: str
    params: Mapping[str, Any]
    event: Mapping[str, Any] | None
    attempt: int
    created_at: datetime
    stopping: str | None = None
    """`cancel` or `failure`, after which only `finally` goes on; or `abort`, which stops that too."""
    error: str | None = None
    """Why it is stopping, after a `failure`."""


@dataclass(frozen=True)
class Result:
    state: str
    error: str | None = None
    outputs: Any = None
    """A list for each `for_each` that lies between the reader and the step."""


class Results:
    def __init__(
        self, plan: WorkflowPlan, records: Records, run: RunFacts, secrets: Callable[[], Iterable[str]] = tuple
    ):
        """`secrets` gives the texts that stored records have marked secret. It is called only if they are needed."""
        self.plan, self.records, self.run, self._secrets = plan, records, run, secrets

    @cached_property
    def masked(self) -> Masker:
        return Masker({*self._secrets(), *secrets_in(self.plan, self.records.changed)})

    def of(self, name: str, reader: Scope = ()) -> Result:
        """Seen from outside, a loop gives its latest iteration, and a `for_each` all of its items."""
        nodes = [self.plan.steps[name]] if name in self.plan.steps else self.plan.nodes_of(name)
        above = self.plan.blocks_above(nodes[0])
        return self._below(above, _shared(above, reader), name, nodes)

    def first_failure(self, scope: Scope, nodes: Sequence[Node] | None = None) -> str | None:
        found = self.records.within(scope)
        for node in nodes or self.plan.body(scope[-1][0] if scope else None):
            if (record := found.get(node.id)) and record.state == "failed":
                return f"step `{node.id}` failed: {record.error}" if node.id in self.plan.steps else record.error
        return None

    def run_error(self) -> str | None:
        return self.run.error or self.first_failure(())

    def iteration(self, node: Node, scope: Scope) -> int:
        """Of the innermost loop around the node; or else the last of the nearest loop before it."""
        for name, number in reversed(scope):
            if self.plan.blocks[name].repeat:
                return number + 1
        if any(block.repeat for block in self.plan.blocks.values()):
            for before in reversed(self.plan.upstream(node)):
                if isinstance(before, Block) and before.repeat:
                    record = self.records.within(scope[: len(self.plan.blocks_above(before))]).get(before.id)
                    return record.data.get("opened", 1) if record else 1
        return 1

    def blocks_around(self, scope: Scope) -> Iterator[tuple[Block, Record, int]]:
        """Innermost first, each with its record and the number of this item or iteration."""
        for depth, (name, number) in reversed(list(enumerate(scope))):
            yield self.plan.blocks[name], self.records.within(scope[:depth])[name], number

    def values(self, node: Node | None, scope: Scope) -> "ScopeValues":
        return ScopeValues(self, self.iteration(node, scope) if node else 1, scope)

    def _below(self, above: list[Block], scope: Scope, name: str, nodes: Sequence[Node]) -> Result:
        found = self.records.within(scope)
        if len(scope) == len(above):
            return self._here(scope, name, nodes)
        block = above[len(scope)]
        if (record := found.get(block.id)) is None:
            return Result("queued")
        if "opened" not in record.data:
            return Result(record.state, record.error)
        if block.for_each is None:
            return self._below(above, record.inner(record.data["opened"] - 1), name, nodes)
        items = [self._below(above, inner, name, nodes) for inner in self._items(record)]
        items += [Result("cancelled" if record.has_ended else "queued")] * (len(record.items or ()) - len(items))
        outputs = [item.outputs for item in items] if record.has_ended else None
        if block.id == name:
            return Result(record.state, record.error, outputs)
        errors = (f"item {number}: {item.error}" for number, item in enumerate(items) if item.error)
        return Result(combined([item.state for item in items]), next(errors, None), outputs)

    def _here(self, scope: Scope, name: str, nodes: Sequence[Node]) -> Result:
        found = self.records.within(scope)
        if name in self.plan.steps:
            record = found.get(name)
            return Result(record.state, record.error, record.outputs) if record else Result("queued")

        def outputs(reader: Scope) -> dict[str, Any]:
            return {step.id: self.of(step.id, reader).outputs for node in nodes for step in self.plan.steps_in(node)}

        state = combined([found[node.id].state if node.id in found else "queued" for node in nodes])
        if name in found and found[name].items is not None:
            return Result(state, found[name].error, list(map(outputs, self._items(found[name]))))
        return Result(state, self.first_failure(scope, nodes), outputs(scope))

    def _items(self, record: Record) -> list[Scope]:
        """Those that have been opened."""
        scopes = [record.inner(number) for number in range(record.data["opened"])]
        self.records.load(scopes)
        return scopes


def secrets_in(plan: WorkflowPlan, records: Iterable[Record]) -> Iterator[str]:
    for record in records:
        if (step := plan.steps.get(record.step)) and step.secret:
            yield from secret_texts(record.outputs, step.secret)


def combined(states: Sequence[str]) -> str:
    """The state of several steps or items together."""
    if not set(states).issubset(ENDED):
        begun = next((state for state in ("running", "retrying", "waiting") if state in states), None)
        return begun or ("running" if set(states) - {"queued"} else "queued")
    return next((state for state in ("failed", "cancelled", "succeeded", "skipped") if state in states), "succeeded")


def _shared(above: list[Block], reader: Scope) -> Scope:
    """The part of the reader's scope that also lies around these blocks' contents."""
    return tuple(part for part, block in zip(reader, above, strict=False) if part[0] == block.id)


class ScopeValues(ExpressionValues):
    """What expressions stand for in the service, which knows the whole run."""

    def __init__(self, results: Results, iteration: int, scope: Scope):
        super().__init__(results.run.params, results.run.event, iteration)
        self._results, self._scope = results, scope

    def find(self, reference: Reference) -> Any:
        results, subject = self._results, str(reference)
        match reference.path:
            case ("steps", name, *path):
                return self._read(name, self._scope, tuple(path), subject)
            case ("previous", name, *path):
                return self._previous(name, tuple(path), subject)
            case ("run", "error"):
                return results.masked(results.run_error())
            case ("run", "state"):
                nodes = [node for node in results.plan.body(None) if node.id != FINALLY]
                failed = results.run.error or results.first_failure((), nodes)
                return "cancelled" if results.run.stopping == "cancel" else "failed" if failed else "succeeded"
            case ("run", name):
                return run_values(results.run.id, results.run.time)[name]
            case ("item" | "items" | "index" as kind, *path):
                group = path.pop(0) if kind == "items" else None
                around = results.blocks_around(self._scope)
                items, number = next(
                    (record.items, number)
                    for block, record, number in around
                    if record.items is not None and group in (None, block.id)
                )
                return number if kind == "index" else value_at(items[number], tuple(path), subject)
        return super().find(reference)

    def _previous(self, name: str, path: tuple[str, ...], subject: str) -> Any:
        plan = self._results.plan
        holders = [block.id for block in plan.blocks_above(plan.nodes_of(name)[0])]
        block, record, number = next(
            found for found in self._results.blocks_around(self._scope) if found[0].repeat and found[0].id in holders
        )
        assert block.repeat
        if number == 0:
            return block.repeat.initial.get(".".join((name, *path)))
        return self._read(name, record.inner(number - 1), path, subject)

    def _read(self, name: str, reader: Scope, path: tuple[str, ...], subject: str) -> Any:
        result = self._results.of(name, reader)
        if path in (("state",), ("error",)) and not has_output(result.outputs, path[0]):
            # An error may quote a secret, and is often passed on to where it is shown.
            return result.state if path[0] == "state" else self._results.masked(result.error)
        if result.outputs is None:
            cause = "was skipped" if result.state == "skipped" else "did not succeed"
            raise UsageError(f"{subject} has no value, as step `{name}` {cause}")
        return output_at(result.outputs, path, subject)
