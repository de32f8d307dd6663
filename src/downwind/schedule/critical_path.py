"""The chain of builds that decided when a table landed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from downwind.project.project import Project
from downwind.schedule.history import Load

FindLoads = Callable[[Mapping[str, str]], list[Load]]
"""Takes the id of a load of each of some tables."""


@dataclass(frozen=True)
class PathStep:
    load: Load
    could_start: datetime
    """When its last input landed; for the first step, its tick."""
    other_inputs: tuple[Load, ...] = ()
    """Those that it also waited for, and that landed sooner."""
    gain: float = 0
    """At most how much sooner the path would end, if this step took no time at all."""
    limited_by: str | None = None
    """The input that would decide then. None if that is the schedule, or if all the step's time would be gained."""

    @property
    def waited(self) -> float:
        return max((self.load.started_at - self.could_start).total_seconds(), 0)

    @property
    def took(self) -> float:
        return (self.load.finished_at - self.load.started_at).total_seconds()


def critical_path(project: Project, load: Load, find: FindLoads) -> list[PathStep]:
    """From the table that the clock started down to this load, always through the input that landed last."""
    steps = []
    while True:
        waits_for = project.tables[load.table_name].waits_for
        used = find({name: version.load_id for name, version in load.inputs.items() if name in waits_for})
        # An input from before the tick was there already, and held nothing up.
        gates = sorted((own for own in used if not load.tick or own.finished_at > load.tick), key=_landed)
        if not gates:
            steps.append(PathStep(load, load.tick or load.started_at))
            steps.reverse()
            return [_with_gain(project, step, steps[at + 1 :]) for at, step in enumerate(steps)]
        steps.append(PathStep(load, gates[-1].finished_at, tuple(gates[:-1])))
        load = gates[-1]


def _with_gain(project: Project, step: PathStep, later: list[PathStep]) -> PathStep:
    """A later step can start no sooner than its tick and its other inputs, unless those would be hurried too."""
    hurried = project.downstream([step.load.table_name])
    limits: list[tuple[float, str | None]] = [(step.waited + step.took, None)]
    for own in later:
        others = [(load.finished_at, load.table_name) for load in own.other_inputs if load.table_name not in hurried]
        for moment, name in [*others, *([(own.load.tick, None)] if own.load.tick else [])]:
            limits.append((max((own.could_start - moment).total_seconds(), 0), name))
    gain, limited_by = min(limits, key=lambda limit: limit[0])
    return replace(step, gain=gain, limited_by=limited_by)


def _landed(load: Load) -> datetime:
    return load.finished_at
