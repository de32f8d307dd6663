"""An accepted workflow: a tree of steps, with defaults filled in. It is stored, so fields may only be added.

A plain group is flattened into its members' `needs`. A *block* is a part of the tree that the service opens: once for
each item, once for each iteration, or once if its condition holds.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any

from pydantic import BaseModel, model_validator

from downwind.workflows.definition.schema import (
    Cron,
    Notification,
    OnEvent,
    OnObject,
    RepeatUntil,
    RunOn,
    Trigger,
    source_of,
)
from downwind.workflows.faults import JsonPath
from downwind.workflows.grants import DEFAULT_QUEUE, Kind
from downwind.workflows.operators.registration import STEP_TYPE as OPERATOR
from downwind.workflows.steps.wait import is_long

AS_WRITTEN = {"id", "type", "retries", "retry_delay", "timeout", "queue", "priority", "cpu", "memory", "secret"}
_IN_TEMPLATE = {*AS_WRITTEN, "version", "groups", "run_on"} - {"secret"}

# No client can write these ids.
FINALLY = "$finally"
WHOLE_LOOP = "$repeat"


class Node(BaseModel):
    id: str
    place: JsonPath = ()
    parent: str | None = None
    """The block that it is in."""
    needs: list[str] = []
    """Steps and blocks of the same parent. A plain group is replaced by its members."""
    groups: list[str] = []
    run_on: RunOn = "success"
    when: dict[str, Any] | None = None


class PlannedStep(Node):
    type: str
    version: int = 1
    options: dict[str, Any] = {}
    retries: int = 0
    retry_delay: int = 30
    timeout: int | None = None
    queue: str | None = None
    priority: int = 0
    cpu: str | None = None
    memory: str | None = None
    secret: bool | list[str] = False
    connections: dict[str, str] = {}
    """By the option that names each."""
    tables: dict[str, str] = {}
    has_outputs: bool = False
    in_service: bool = False
    """Whether it only waits, and does so in the service's database and not in Airflow."""


class Block(Node):
    """A step with `for_each` is a block that holds just that step, under the same id."""

    for_each: Any = None
    max_parallel: int = 1
    item_when: dict[str, Any] | None = None
    """A condition that reads the item, and so is judged for each."""
    repeat: RepeatUntil | None = None


class WorkflowPlan(BaseModel):
    format: int = 2
    """As it was stored. One of format 1 is converted whenever it is read."""
    handler: str
    handler_version: int
    params: dict[str, Any]
    triggers: list[Trigger]
    notify: Notification | None
    timeout: int | None = None
    concurrency: int | None = None
    outputs: dict[str, Any] = {}
    steps: dict[str, PlannedStep]
    """Each comes after those that it needs."""
    blocks: dict[str, Block] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_any_format(cls, stored: dict[str, Any]) -> dict[str, Any]:
        return _from_first_format(stored) if "triggers" not in stored else stored

    @property
    def timezone(self) -> str:
        """Of a run that no tick started."""
        return next((trigger.timezone for trigger in self.triggers if isinstance(trigger, Cron)), "UTC")

    @property
    def end(self) -> Node:
        """Where the workflow's `outputs` are read from: after all of its steps."""
        return Node(id="", needs=[node.id for node in self.body(None)])

    def trigger_for(self, source: str) -> Trigger | None:
        return next((trigger for trigger in self.triggers if source_of(trigger) == source), None)

    def event_at(self, time: datetime) -> dict[str, Any] | None:
        """What stands in for a tick's event, in a run that no tick started."""
        has_cron = any(isinstance(trigger, Cron) for trigger in self.triggers)
        return {"time": time.astimezone(UTC).isoformat(timespec="seconds")} if has_cron else None

    def body(self, block: str | None) -> list[Node]:
        """What is directly in a block, or in the workflow itself. Each comes after those that it needs."""
        return self._bodies[block]

    def blocks_above(self, node: Node) -> list[Block]:
        """Outermost first."""
        return [*self.blocks_above(block := self.blocks[node.parent]), block] if node.parent else []

    def nodes_of(self, name: str) -> list[Node]:
        """What stands for a step or a group in the tree: one node, or else a plain group's members."""
        if node := self.blocks.get(name) or self.steps.get(name):
            return [node]
        inside = [node for body in self._bodies.values() for node in body if name in node.groups]
        return [node for node in inside if not node.parent or name not in self.blocks[node.parent].groups]

    def steps_in(self, node: Node) -> list[PlannedStep]:
        if isinstance(node, PlannedStep):
            return [node]
        return [step for member in self.body(node.id) for step in self.steps_in(member)]

    def upstream(self, node: Node) -> list[Node]:
        """The nodes that have ended before this one begins, in its own block and in those above. Nearest last."""
        needed, found = set(node.needs), list[Node]()
        for sibling in reversed(self.body(node.parent)):
            if sibling.id in needed:
                needed.update(sibling.needs)
                found.insert(0, sibling)
        return [*self.upstream(self.blocks[node.parent]), *found] if node.parent else found

    def steps_before(self, node: Node) -> list[str]:
        """Its needs as steps only, for a reader who sees no blocks."""
        if not node.needs and node.parent:
            return self.steps_before(self.blocks[node.parent])
        return [step.id for need in node.needs for step in self.steps_in(self.nodes_of(need)[0])]

    def outline(self) -> list[dict[str, Any]]:
        steps = self.steps.values()
        return [{"id": s.id, "type": s.type, "needs": self.steps_before(s), "with": s.options} for s in steps]

    def uses(self) -> Iterator[tuple[JsonPath, Kind, str]]:
        """Everything that it uses, and that therefore needs a grant."""
        for step in self.steps.values():
            if step.type == OPERATOR:
                yield (*step.place, "with", OPERATOR), "operator", step.options[OPERATOR]
            else:
                yield (*step.place, "type"), "step type", step.type
            yield from (((*step.place, "with", key), "connection", name) for key, name in step.connections.items())
            yield from (((*step.place, "with", key), "table", name) for key, name in step.tables.items())
            if not step.in_service:
                yield (*step.place, "queue"), "queue", step.queue or DEFAULT_QUEUE
        if self.notify:
            yield ("notify", "connection"), "connection", self.notify.connection
        for at, trigger in enumerate(self.triggers):
            place = ("trigger", at) if len(self.triggers) > 1 else ("trigger",)
            if isinstance(trigger, OnEvent) and trigger.table:
                yield (*place, "table"), "table", trigger.table
            elif isinstance(trigger, OnObject):
                yield (*place, "connection"), "connection", trigger.connection

    def dag_template(self, client: str, ids: Collection[str]) -> "DagTemplate":
        tasks = [
            task_of(step) | ({"needs": needs} if (needs := sorted(set(step.needs).intersection(ids))) else {})
            for step in sorted((self.steps[name] for name in ids), key=lambda step: step.id)
        ]
        spec = {"client": client, "handler": f"{self.handler} {self.handler_version}", "steps": tasks}
        return DagTemplate(f"{client}.{digest(spec)[:12]}", "steps", spec)

    @cached_property
    def _bodies(self) -> dict[str | None, list[Node]]:
        members: dict[str | None, dict[str, Node]] = defaultdict(dict)
        for node in (*self.steps.values(), *self.blocks.values()):
            members[node.parent][node.id] = node
        return {
            parent: [nodes[name] for name in TopologicalSorter({n.id: n.needs for n in nodes.values()}).static_order()]
            for parent, nodes in members.items()
        }


@dataclass(frozen=True)
class DagTemplate:
    """A DAG without any workflow's values. Its DAG file calls `dags.<kind>(dag_id, **spec)`."""

    name: str
    kind: str
    spec: dict[str, Any]


def task_of(step: PlannedStep) -> dict[str, Any]:
    return step.model_dump(include=_IN_TEMPLATE, exclude_defaults=True)


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _from_first_format(stored: dict[str, Any]) -> dict[str, Any]:
    """It had one trigger, and at most one loop, whose steps were listed in `loop`."""
    steps, loop, blocks = {name: dict(step) for name, step in stored["steps"].items()}, stored["loop"], {}
    for step in steps.values():
        step["in_service"] = step["type"] == "wait" and is_long(step["options"])
    if loop:
        outermost = {(steps[name]["groups"] or [WHOLE_LOOP])[0] for name in loop}
        block = outermost.pop() if len(outermost) == 1 else WHOLE_LOOP
        entry = {need: None for name in loop for need in steps[name]["needs"] if need not in loop}
        blocks[block] = {"id": block, "needs": list(entry), "repeat": stored["repeat"]}
        for name, step in steps.items():
            if name in loop:
                step.update(parent=block, needs=[need for need in step["needs"] if need in loop])
            else:
                step["needs"] = list({block if need in loop else need: None for need in step["needs"]})
    return {**stored, "triggers": [stored["trigger"]], "steps": steps, "blocks": blocks}
