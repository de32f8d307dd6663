"""Keeps the console's view of the log up to date, at as little cost to the warehouse as it can."""

import time
from concurrent.futures import Future, wait
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from downwind.console.background import started
from downwind.errors import DownwindError
from downwind.runner.context import BuildContext
from downwind.schedule.history import History
from downwind.state.log import GLANCE_SECONDS, Followed

LOCK_SECONDS = 2
NO_ANSWER = "the warehouse has not answered yet"

_PATIENCE_SECONDS, _FIRST_PATIENCE_SECONDS = 3, 10
_SLOW_SECONDS, _REST = 1, 5
"""A read that takes longer is not waited for the next time, which comes after a rest of so many times its length."""
_BILLED_REST_SECONDS = 20


@dataclass(frozen=True)
class Seen:
    log: Followed
    trouble: str | None = None
    notice: str | None = None
    is_known: bool = True


class Follower:
    """For one thread at a time."""

    def __init__(self, context: BuildContext):
        self._context = context
        self._job: Future[None] | None = None
        self._followed: Followed | None = None
        self._stamp: object = None
        self._read_at: datetime | None = None
        self._error: str | None = None
        self._began = self._ended = self._took = 0.0

    def look(self) -> Seen:
        if not self._context.warehouse.exists():
            return Seen(Followed(dict.fromkeys(self._context.project.tables, History()), {}))
        if self._job is None and self._is_due():
            self._began, self._job = time.monotonic(), started(self._read)
        if job := self._job:
            patience = _PATIENCE_SECONDS if self._followed else _FIRST_PATIENCE_SECONDS
            if self._took < _SLOW_SECONDS:
                wait([job], max(self._began + patience - time.monotonic(), 0))
            if job.done():
                self._job = None
                job.result()
            elif not self._error and (not self._followed or time.monotonic() > self._began + patience + 2 * self._took):
                return self._instead(NO_ANSWER)
        return self._instead(self._error) if self._error or not self._followed else Seen(self._followed)

    def _is_due(self) -> bool:
        warehouse, since = self._context.warehouse, time.monotonic() - self._ended
        if self._error or not self._followed:
            return True
        if (stamp := warehouse.stamp()) is not None:
            return stamp != self._stamp or any(own.dated_ahead for own in self._followed.histories.values())
        rest = 0 if self._took < _SLOW_SECONDS else _REST * self._took
        return since >= max(rest, 0 if warehouse.capabilities.free_reads else _BILLED_REST_SECONDS)

    def _read(self) -> None:
        warehouse, earlier = self._context.warehouse, self._followed
        # The copy on disk is as good as the log only where every build is on this machine.
        seconds = GLANCE_SECONDS if warehouse.capabilities.single_writer else LOCK_SECONDS
        stamp, now = warehouse.stamp(), self._context.now()
        try:
            with warehouse.session("serving the console", wait=seconds, read_only=True) as session:
                self._followed = self._context.log.follow(session, earlier)
            self._stamp, self._read_at, self._error = stamp, now, None
        except DownwindError as error:
            self._error = error.problem.message
        self._ended = time.monotonic()
        self._took = self._ended - self._began if earlier or self._error else 0

    def _instead(self, trouble: str | None) -> Seen:
        trouble, context = trouble or NO_ANSWER, self._context
        said, is_local = f"The log cannot be read: {trouble.rstrip('.')}.", context.warehouse.capabilities.single_writer
        if self._followed and self._read_at and not is_local:
            read_at = self._read_at.astimezone(ZoneInfo(context.project.settings.timezone))
            return Seen(self._followed, trouble, f"{said} This is how it was at {read_at:%Y-%m-%d %H:%M}.")
        copies = context.log.with_spared(context.log.copies(context.project.tables))
        if not any(history.last for history in copies.values()):
            return Seen(Followed(copies, {}), trouble, f"{said} So no table's state is known.", is_known=False)
        source = "the copy that each build keeps" if is_local else "this machine's last copy, and may be out of date"
        return Seen(Followed(copies, {}), trouble, f"{said} States come from {source}.")
