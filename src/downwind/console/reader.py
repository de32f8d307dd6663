"""Reads the warehouse for the console: briefly, once for each change, and never so that a page hangs."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

from downwind.console.background import started
from downwind.console.follower import LOCK_SECONDS, NO_ANSWER, Follower, Seen
from downwind.console.snapshot import Snapshot
from downwind.errors import DownwindError, Problem
from downwind.project.project import Project
from downwind.runner.context import BuildContext
from downwind.state.log import GLANCE_SECONDS
from downwind.state.migrations import log_exists
from downwind.warehouses.protocol import Session

T = TypeVar("T")

_PATIENCE_SECONDS = 10
_ANSWERS_KEPT = 200


class NothingBuiltError(DownwindError):
    def __init__(self) -> None:
        super().__init__("nothing has been built yet", "run `downwind run`")


@dataclass(frozen=True)
class Reading(Generic[T]):
    value: T | None
    """None if it could not be read, which `notice` then says, or if there is no log yet."""
    notice: str | None = None
    is_partial: bool = False
    """It comes from the journal, which has only recent builds."""


class WarehouseReader:
    def __init__(self, project: Callable[[], Project], now: Callable[[], datetime] = lambda: datetime.now(UTC)):
        """`project` gives the same object for as long as the project is the same."""
        self.problems: Sequence[Problem] = ()
        """Why the project's files, as they are now, could not be loaded."""
        self._lock, self._following, self._one_read = threading.RLock(), threading.Lock(), threading.Lock()
        self._project, self._now = project, now
        self._context = BuildContext(project(), now=now)
        self._follower = self._context, Follower(self._context)
        self._last: tuple[Seen, Snapshot] | None = None
        self._answers: OrderedDict[Hashable, tuple[object, Any]] = OrderedDict()
        self._jobs: dict[Hashable, tuple[object, Future[Any]]] = {}

    def context(self) -> BuildContext:
        with self._lock:
            if (project := self._project()) is not self._context.project:
                self._context = BuildContext(project, now=self._now)
            return self._context

    def snapshot(self) -> Snapshot:
        """The same one until the log, the project or the minute changes."""
        with self._following:
            context = self.context()
            if self._follower[0] is not context:
                self._follower = context, Follower(context)
            seen, now, version = self._follower[1].look(), context.now(), 0
            if self._last:
                seen_before, before = self._last
                is_same = before.context is context and seen_before.log == seen.log
                if is_same and seen_before.notice == seen.notice and _minute(before.now) == _minute(now):
                    return before
                version = before.version + (not is_same)
            found = Snapshot(context, now, seen.log.histories, version, seen.trouble, seen.notice, seen.is_known)
            self._last = seen, found
            return found

    def read(
        self,
        key: Hashable,
        version: object,
        query: Callable[[Session], T],
        *,
        since: datetime | None = None,
        tables: Collection[str] | None = None,
    ) -> Reading[T]:
        """Runs `query` once for each `version` of what `key` names.

        If the warehouse cannot be read, the query runs on the journal, provided that it needs only the `loads` and
        `checks` from `since` on, or the last few of some `tables`. Failing that, an earlier version's answer serves.
        """
        with self._lock:
            kept = self._answers.get(key)
        if kept and kept[0] == version:
            return Reading(kept[1])
        snapshot = self._last[1] if self._last else self.snapshot()
        try:
            if snapshot.trouble:
                raise DownwindError(snapshot.trouble)
            return Reading(self._answer(key, version, query, has_other_source=bool(kept or since or tables)))
        except NothingBuiltError:
            return Reading(None)
        except DownwindError as error:
            trouble = error.problem.message.rstrip(".")
        with suppress(DownwindError):
            if since or tables:
                value = self._from_journal(snapshot, key, version, query, since, tables)
                return Reading(value, f"Only recent builds can be shown: {trouble}.", is_partial=True)
        if kept:
            return Reading(kept[1], f"Some of this page is out of date: {trouble}.")
        return Reading(None, f"Some of this page cannot be shown: {trouble}.")

    @contextmanager
    def reading(self, seconds: float = LOCK_SECONDS) -> Iterator[Session]:
        """One at a time, so that builds get their turn. Raises if there is no log, or if it stays locked."""
        warehouse = self.context().warehouse
        if not warehouse.exists():
            raise NothingBuiltError
        if not self._one_read.acquire(timeout=_PATIENCE_SECONDS):
            raise DownwindError(NO_ANSWER, "try again in a moment")
        try:
            with warehouse.session("serving the console", wait=seconds, read_only=True) as session:
                if not log_exists(session):
                    raise NothingBuiltError
                yield session
        finally:
            self._one_read.release()

    def _answer(self, key: Hashable, version: object, query: Callable[[Session], T], *, has_other_source: bool) -> T:
        """A read that outlasts the request goes on, and the page shows its answer when it next asks."""
        is_quick = has_other_source and self.context().warehouse.capabilities.single_writer

        def work() -> T:
            try:
                with self.reading(GLANCE_SECONDS if is_quick else LOCK_SECONDS) as session:
                    return self._keep(key, version, query(session))
            finally:
                with self._lock:
                    del self._jobs[key]

        with self._lock:
            if key not in self._jobs:
                self._jobs[key] = version, started(work)
            running, job = self._jobs[key]
        if not wait([job], _PATIENCE_SECONDS).done:
            raise DownwindError(NO_ANSWER)
        value: T = job.result()
        return value if running == version else self._answer(key, version, query, has_other_source=has_other_source)

    def _from_journal(
        self,
        snapshot: Snapshot,
        key: Hashable,
        version: object,
        query: Callable[[Session], T],
        since: datetime | None,
        tables: Collection[str] | None,
    ) -> T:
        with self._lock:
            kept: tuple[object, T] | None = self._answers.get(("journal", key))
        if kept and kept[0] == version:
            return kept[1]
        if not snapshot.is_known:
            raise DownwindError("nothing says whether the journal is whole")
        with snapshot.context.log.journal.session(snapshot.log, tables, since) as session:
            return self._keep(("journal", key), version, query(session))

    def _keep(self, key: Hashable, version: object, value: T) -> T:
        with self._lock:
            self._answers[key] = version, value
            self._answers.move_to_end(key)
            while len(self._answers) > _ANSWERS_KEPT:
                self._answers.popitem(last=False)
        return value


def _minute(moment: datetime) -> datetime:
    """Ticks and deadlines fall on whole minutes."""
    return moment.replace(second=0, microsecond=0)
