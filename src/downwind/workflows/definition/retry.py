"""Prepares a run's records for another attempt. What succeeded is kept, unless something before it runs again."""

from contextlib import suppress
from typing import Any

from downwind.errors import UsageError
from downwind.workflows.definition.conditions import holds
from downwind.workflows.definition.plan import FINALLY, Block, Node, WorkflowPlan
from downwind.workflows.definition.progress import unmet_criterion
from downwind.workflows.definition.records import Record, Scope
from downwind.workflows.definition.results import Results
from downwind.workflows.expressions import as_text


def reopen(results: Results, scope: Scope = ()) -> bool:
    """Returns whether anything in the scope is left to do."""
    found, outstanding = results.records.within(scope), set[str]()
    for node in results.plan.body(scope[-1][0] if scope else None):
        record = found.get(node.id)
        is_stale = node.id == FINALLY or outstanding.intersection(node.needs)
        if record and record.has_ended and not record.is_failure and not is_stale:
            continue
        outstanding.add(node.id)
        if record and (is_stale or not isinstance(node, Block) or not _resume(results, node, record)):
            results.records.discard(record)
    return bool(outstanding)


def has_same_tree(one: WorkflowPlan, other: WorkflowPlan) -> bool:
    """Whether the records of a run of one are of use to the other."""

    def tree(plan: WorkflowPlan) -> tuple[object, object]:
        steps = {step.id: (step.parent, set(step.needs)) for step in plan.steps.values()}
        blocks = {b.id: (b.parent, set(b.needs), b.for_each is None, b.repeat is None) for b in plan.blocks.values()}
        return steps, blocks

    return tree(one) == tree(other)


def changed_decision(before: Results, after: Results, scope: Scope = ()) -> tuple[str, str] | None:
    """A step or group, and its field, that one version decides otherwise than the other, though its record is kept.

    The two share their records, which `reopen` has been through.
    """
    parent, found = scope[-1][0] if scope else None, after.records.within(scope)
    earlier = {node.id: node for node in before.plan.body(parent)}
    for node in after.plan.body(parent):
        if (record := found.get(node.id)) is None:
            continue
        then, now = _decisions(before, earlier[node.id], record), _decisions(after, node, record)
        if fields := [field for field in now if now[field] != then[field]]:
            return node.id, fields[0]
        for number in range(record.data.get("opened", 0)):
            if inside := changed_decision(before, after, record.inner(number)):
                return inside
    return None


def _decisions(results: Results, node: Node, record: Record) -> dict[str, Any]:
    """By field, what turned the node down, or opened it, or gave it its items."""
    values, found = results.values(node, record.scope), dict[str, Any]()
    if record.reason == "condition" or not record.has_ended:
        conditions = (node.when, results.plan.blocks[node.parent].item_when if node.parent else None)
        found = {"run_on": node.run_on, "when": None}
        with suppress(UsageError):
            found["when"] = all(holds(condition, values) for condition in conditions if condition)
    if isinstance(node, Block) and record.items is not None:
        found["for_each"] = None
        with suppress(UsageError):
            found["for_each"] = as_text(values.expand(node.for_each))
    return found


def _resume(results: Results, block: Block, record: Record) -> bool:
    """Opens the block again where it stopped. Returns False if it must start over instead."""
    if "opened" not in record.data:
        return False
    data: dict[str, Any] = {
        name: record.data[name] for name in ("opened", "after_failure", "since") if name in record.data
    }
    last = record.inner(data["opened"] - 1)
    if record.items is not None:
        data.update(open=[], again=[n for n in range(data["opened"]) if reopen(results, record.inner(n))])
    elif not reopen(results, last) and block.repeat:
        try:
            if unmet_criterion(results, block, last) and data["opened"] >= block.repeat.max_iterations:
                return False
        except UsageError:
            results.records.discard_all(last)
    fresh = {"state": "running", "error": None, "reason": None, "ended_at": None}
    results.records.change(record, **fresh, attempt=results.run.attempt, data=data)
    return True
