"""In Airflow each table has a task of its own, and those that follow one another share one of dbt's runs.

The first to come runs `on-run-start`, and the one that leaves no table to be built runs `on-run-end`. The log says
whether a run is open, so nothing coordinates them.
"""

import logging
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta

from downwind.errors import DownwindError
from downwind.producers.dbt.rendering import dbt_project
from downwind.producers.dbt.run_hooks import RunHooks
from downwind.runner.context import BuildContext
from downwind.runner.deferred_job import StillRunningError
from downwind.schedule.history import Histories
from downwind.schedule.readiness import readiness
from downwind.schedule.rebuild import Rebuild
from downwind.state.dbt_runs import RunEvent, Step, last_event, log_event

_POLL_SECONDS = 0.5
_ABANDONED_AFTER = timedelta(minutes=15)
"""A task that has been running `on-run-start` for this long is taken to have died."""


class SharedRun:
    def __init__(self, context: BuildContext, name: str, rebuilds: Sequence[Rebuild]):
        self._context, self._project, self._name, self._rebuilds = context, context.project, name, rebuilds
        self._hooks = RunHooks(context.project, context.warehouse, context.connections)
        self._digest = dbt_project(context.project).digest
        self._nodes = {name for name, table in context.project.tables.items() if table.dbt}
        # A run goes on while a table of Downwind's own is being built for one of dbt's.
        self._members = context.project.upstream(self._nodes)

    @contextmanager
    def joined(self) -> Iterator[None]:
        if self._name in self._nodes:
            self._join()
        try:
            yield
        except StillRunningError:
            raise
        except Exception:
            with _only_warning():  # As in dbt, a run with a failed table ends too.
                self._end_if_last()
            raise
        self._end_if_last()

    def _join(self) -> None:
        while True:
            live, last = self._histories([self._name])[self._name].published, self._last()
            if last and self._is_under_way(last):
                time.sleep(_POLL_SECONDS)
            elif last and last.step == "started":
                if last.digest == self._digest and not (live and live.finished_at > last.logged_at):
                    self._hooks.set_up_process()
                    return
                # The table has come round again, so that run was left open, as by a DAG that is paused.
                with _only_warning():
                    self._end(last)
            elif starting := self._log(last, "starting"):
                self._start(starting)
                return

    def _is_under_way(self, last: RunEvent) -> bool:
        """With one writer, a task that is starting a run has the warehouse to itself."""
        if last.step != "starting" or self._context.warehouse.capabilities.single_writer:
            return False
        return self._context.now() - last.logged_at < _ABANDONED_AFTER

    def _start(self, starting: RunEvent) -> None:
        try:
            self._hooks.start(self._nodes)
        except BaseException:
            with suppress(DownwindError):
                self._log(starting, "failed")
            raise
        self._log(starting, "started")

    def _end_if_last(self) -> None:
        if self._name not in self._members:
            return
        self._context.log.forget()
        # Most tasks have just made a child ready, and need not read the rest of the log.
        if any(map(self._has_pending, (self._members.intersection(self._project.children[self._name]), self._members))):
            return
        if (last := self._last()) and last.step in ("started", "ended"):
            self._end(last)

    def _has_pending(self, names: Collection[str]) -> bool:
        context, tables = self._context, self._project.tables
        log = self._histories({*names, *(other for name in names for other in tables[name].reads)})
        if self._rebuilds:
            return any(rebuild.is_due(name, log) for rebuild in self._rebuilds for name in names)
        return any(readiness(context.timetable, log, tables[name], context.now()).ready for name in names)

    def _end(self, last: RunEvent) -> None:
        """`last` is the run's start; or its end, if some tables were still being built then."""
        log = self._histories(self._nodes)
        loads = [load for name in self._nodes if (load := log[name].last) and load.finished_at >= last.logged_at]
        results = {load.table_name: (load.outcome, load.seconds) for load in loads if load.dag_run_id}
        if not ((results or last.step == "started") and self._log(last, "ended")):
            return
        try:
            self._hooks.end(results)
        except DownwindError as error:
            # It may read a table that waits for a source, which is no fault of this task's.
            if all(log[name].published for name in self._nodes):
                raise
            message = "Some of dbt's tables are not built yet, so this is passed over: %s"
            logging.getLogger("downwind").warning(message, error)

    def _histories(self, names: Collection[str]) -> Histories:
        with self._context.warehouse.session("reading the log") as session:
            return dict(self._context.log.histories(session, names))

    def _last(self) -> RunEvent | None:
        with self._context.warehouse.session("reading the log") as session:
            return last_event(session, self._project.name)

    def _log(self, after: RunEvent | None, step: Step) -> RunEvent | None:
        with self._context.warehouse.session("running dbt's hooks") as session:
            return log_event(session, self._project.name, after, step, self._digest, self._context.now())


@contextmanager
def _only_warning() -> Iterator[None]:
    try:
        yield
    except DownwindError as error:
        logging.getLogger("downwind").warning("dbt's `on-run-end` failed: %s", error)
