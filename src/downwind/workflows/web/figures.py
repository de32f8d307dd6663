"""Where a run's steps go in its graph and on its timeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from downwind.console.layout import Node, lay_out
from downwind.workflows.api.views import StepRun
from downwind.workflows.store.tables import now

_THINNEST_PERCENT = 0.6


@dataclass(frozen=True)
class StepGraph:
    nodes: list[tuple[Node, StepRun]]
    paths: list[str]
    width: int
    height: int


def step_graph(steps: Sequence[StepRun]) -> StepGraph:
    labels = {step.id: step.id + (f" ×{sum(step.counts.values())}" if step.counts else "") for step in steps}  # noqa: RUF001
    layout = lay_out(labels, [(need, name) for name, needs in _direct_needs(steps).items() for need in needs])
    paths = [path for _, _, path in layout.edges]
    return StepGraph(list(zip(layout.nodes, steps, strict=True)), paths, layout.width, layout.height)


def _direct_needs(steps: Sequence[StepRun]) -> dict[str, list[str]]:
    """Without those that another need already follows. The `finally` steps follow all the others."""
    others = [step.id for step in steps if not step.is_finally]
    upstream: dict[str, set[str]] = {}
    direct = {}
    for step in steps:
        needs = [*step.needs, *(others if step.is_finally else ())]
        implied = {earlier for need in needs for earlier in upstream[need]}
        direct[step.id] = [need for need in dict.fromkeys(needs) if need not in implied]
        upstream[step.id] = implied.union(needs)
    return direct


class Timeline:
    """From the first start of these steps to their last end, or to now."""

    def __init__(self, steps: Sequence[StepRun]):
        self._now = now()
        started = [step for step in steps if step.started_at]
        self.start: datetime | None = min((step.started_at for step in started if step.started_at), default=None)
        self.end = max((self._end_of(step) for step in started), default=self._now)

    def bar(self, step: StepRun) -> tuple[float, float] | None:
        """Its left edge and its width, in percent."""
        if not (self.start and step.started_at):
            return None
        whole = max((self.end - self.start).total_seconds(), 0.001)
        width = max(100 * (self._end_of(step) - step.started_at).total_seconds() / whole, _THINNEST_PERCENT)
        left = min(100 * (step.started_at - self.start).total_seconds() / whole, 100 - width)
        return round(max(left, 0), 2), round(width, 2)

    def _end_of(self, step: StepRun) -> datetime:
        return step.ended_at or self._now
