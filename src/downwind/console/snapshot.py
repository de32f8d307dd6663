"""Every table's state at one moment, arranged as the pages need it. Many requests share one."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from downwind.runner.context import BuildContext
from downwind.runner.result import blockers
from downwind.schedule.causes import root_causes
from downwind.schedule.history import Histories
from downwind.schedule.status import Status, statuses

MARKS = ("failed", "late", "waiting", "behind", "warned", "current")
"""What a table can be said to be, from the worst. It has one state, and may also be late or have warned."""
UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False)
class Snapshot:
    context: BuildContext
    now: datetime
    log: Histories
    version: int
    """Rises whenever the log or the project changes."""
    trouble: str | None = None
    """Why the warehouse could not be read."""
    notice: str | None = None
    """That, and what is shown instead."""
    is_known: bool = True
    """False if the log has never been read, so that no table's state is known."""

    @cached_property
    def statuses(self) -> dict[str, Status]:
        return statuses(self.context.timetable, self.log, self.now)

    @cached_property
    def marks(self) -> dict[str, list[str]]:
        """Each table's, from the worst."""
        return {name: _marks(status) if self.is_known else [UNKNOWN] for name, status in self.statuses.items()}

    @cached_property
    def totals(self) -> Counter[str]:
        return Counter(mark for marks in self.marks.values() for mark in marks)

    @cached_property
    def worst_first(self) -> list[str]:
        rank = {mark: place for place, mark in enumerate((*MARKS, UNKNOWN))}
        return sorted(self.marks, key=lambda name: (rank[self.marks[name][0]], name))

    @cached_property
    def causes(self) -> dict[str, list[str]]:
        """The other tables that each one is held up by: those that it waits for, and the failures that would block it.

        A table can be current and yet held up, when its input fails to build again a tick that both have published.
        """
        if not self.is_known:
            return {}
        waiting, blocked, unbuilt = root_causes(self.statuses), dict[str, tuple[str, ...]](), set[str]()
        for name, table in self.context.project.tables.items():
            blocked[name] = blockers(table, blocked, unbuilt)
            if self.log[name].failure:
                blocked[name] = (*blocked[name], name)
            if blocked[name] and not self.log[name].published:
                unbuilt.add(name)
        found = {name: sorted({*waiting.get(name, ()), *roots} - {name}) for name, roots in blocked.items()}
        return {name: roots for name, roots in found.items() if roots}

    @cached_property
    def held_up(self) -> dict[str, list[str]]:
        """For each root cause, the tables that it holds up."""
        found: dict[str, list[str]] = {}
        for name, roots in self.causes.items():
            for root in roots:
                found.setdefault(root, []).append(name)
        return found

    @cached_property
    def roots(self) -> list[str]:
        """Where each failure or lateness starts, with those that hold up most first."""
        found = set()
        for name, marks in self.marks.items():
            if "failed" in marks:
                found.add(name)
            elif "late" in marks:
                found.update(self.causes.get(name, [name]))
        return sorted(found, key=lambda name: (-len(self.held_up.get(name, ())), name))

    def matching(self, text: str, mark: str = "", held_by: str = "") -> list[str]:
        """The tables that have all these words, worst first."""
        names, held = self.worst_first, set(self.held_up.get(held_by, ()))
        if mark:
            names = [name for name in names if mark in self.marks[name]]
        if held_by:
            names = [name for name in names if name in held]
        for word in text.lower().split():
            names = [name for name in names if word in self._words[name]]
        return names

    @cached_property
    def _words(self) -> dict[str, str]:
        return {
            name: " ".join([name, *self.marks[name], table.owner or "", table.description or "", *table.tags]).lower()
            for name, table in self.context.project.tables.items()
        }


def _marks(status: Status) -> list[str]:
    also = {"failed": status.failed_checks, "late": status.overdue, "warned": status.warnings}
    return [mark for mark in MARKS if mark == status.state or also.get(mark)]
