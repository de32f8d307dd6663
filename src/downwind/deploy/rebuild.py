"""Starts a rebuild in an Airflow, and follows its runs to their end."""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any
from urllib.parse import quote

from downwind.checks.check import CheckResult
from downwind.deploy.client import AirflowClient, Json
from downwind.errors import Problem
from downwind.project.airflow_names import airflow_link, dag_id, wake_uri
from downwind.runner.context import BuildContext
from downwind.runner.result import Result, blockers
from downwind.schedule.history import Histories, Load
from downwind.schedule.rebuild import Rebuild
from downwind.state.reading import read_checks

_POLL_SECONDS = 1.0
_MAX_WAKES = 3
# If no run has ended for this long and none is active, the tables that are due are woken again.
_QUIET_SECONDS = 15


class AirflowRebuild(ABC):
    """What a rebuild needs in any Airflow. Subclasses say how its runs are recognised, and where their logs are."""

    def __init__(self, context: BuildContext, client: AirflowClient, rebuild: Rebuild):
        self.context = context
        self.client = client
        self.project = context.project
        self.rebuild = rebuild
        self.results: dict[str, Result] = {}
        self._tables = {dag_id(self.project.name, name): name for name in rebuild.tables}
        self._wakes = dict.fromkeys(rebuild.tables, 0)
        self._seen_until = rebuild.since.isoformat()

    def run(self) -> Iterator[Result]:
        """Yields each table's result as it comes. Passed checks are filled in by `with_checks`."""
        yield from self._newly_blocked(self.context.log.glance())
        self._wake_due(first=True)
        last_progress = time.monotonic()
        while len(self.results) < len(self._tables):
            self._pause()
            results = self._finished()
            if not results and time.monotonic() - last_progress > _QUIET_SECONDS:
                last_progress = time.monotonic()
                results = self._wake_due(first=False) if self._is_quiet() else []
            elif results:
                last_progress = time.monotonic()
            self.results.update({result.name: result for result in results})
            yield from results
            if not all(result.ok for result in results):
                yield from self._newly_blocked(self._histories(self.project.tables))

    def with_checks(self, results: list[Result]) -> list[Result]:
        if not (loads := [result.load for result in results if result.load]):
            return results
        with self.context.warehouse.session("reading the log", read_only=True) as session:
            checks = read_checks(session, [load.load_id for load in loads], min(load.finished_at for load in loads))
        return [
            replace(
                result,
                checks=[CheckResult.from_log(**check) for check in checks[result.load.load_id]],
                notes=result.load.notes,
            )
            if result.load
            else result
            for result in results
        ]

    @abstractmethod
    def _histories(self, names: Collection[str]) -> Histories: ...

    @abstractmethod
    def _result(self, name: str, run: Json, load: Load | None) -> Result | None:
        """The result of a run that has ended, or None if it is not part of the rebuild. The run logged `load`."""

    @abstractmethod
    def _logs(self, name: str) -> str:
        """Where the user can read the table's task logs."""

    def _pause(self) -> None:
        time.sleep(_POLL_SECONDS)

    def _is_quiet(self) -> bool:
        return not any(run["dag_id"] in self._tables for run in self._runs(state=["queued", "running"]))

    def _wake(self, name: str, *, first: bool) -> Problem | None:
        if self._wakes[name] > _MAX_WAKES:
            return Problem("Airflow did not run it", f"read {self._logs(name)}", self.project.tables[name].path)
        self.client.post_event(wake_uri(self.project.name, name), self.rebuild.to_event())
        return None

    def _wake_due(self, *, first: bool) -> list[Result]:
        """At first this starts the tables with no input in the rebuild. Later, any that its inputs failed to wake."""
        log, given_up = self.context.log.glance(), []
        for name, table in self.project.tables.items():
            if name in self.results or name not in self._wakes:
                continue
            if self.rebuild.is_due(name, log) or all(s in self.results for s in table.reads if s in self._wakes):
                self._wakes[name] += 1
                if problem := self._wake(name, first=first):
                    given_up.append(Result(name, "failed", problem=problem))
        return given_up

    def _runs(self, **filters: Any) -> list[Json]:
        return self.client.runs(dag_id_pattern=f"{self.project.name}.", **filters)

    def _finished(self) -> list[Result]:
        runs = self._runs(end_date_gte=self._seen_until, state=["success", "failed"])
        self._seen_until = max((run["end_date"] for run in runs), key=datetime.fromisoformat, default=self._seen_until)
        waiting = [(self._tables[run["dag_id"]], run) for run in runs if run["dag_id"] in self._tables]
        waiting = [(name, run) for name, run in waiting if name not in self.results]
        log, found = self._histories([name for name, _ in waiting]) if waiting else {}, {}
        for name, run in waiting:
            load = log[name].last
            own = load and load.dag_run_id == run["dag_run_id"] and load.finished_at >= self.rebuild.since
            if result := self._result(name, run, load if own else None):
                found[name] = replace(result, dag_run_id=run["dag_run_id"])
        return list(found.values())

    def _failure(self, name: str, load: Load | None, logs: str) -> Result:
        cause = load.error if load and load.error else "its task ended without logging a load"
        return Result(name, "failed", load, problem=Problem(cause, f"read {logs}"))

    def _newly_blocked(self, log: Histories) -> Iterator[Result]:
        failed = {name for name, result in self.results.items() if result.status == "failed"}
        causes: dict[str, tuple[str, ...]] = {}
        unbuilt: set[str] = set()
        for name, table in self.project.tables.items():
            causes[name] = (name,) if name in failed else blockers(table, causes, unbuilt)
            if log[name].published is None and (causes[name] or name not in self._wakes):
                unbuilt.add(name)
            if causes[name] and name in self._wakes and name not in self.results:
                self.results[name] = Result(name, "blocked", blocked_by=causes[name])
                yield self.results[name]


class RemoteRebuild(AirflowRebuild):
    """A rebuild in an Airflow that goes on with its ordinary ticks meanwhile."""

    def _histories(self, names: Collection[str]) -> Histories:
        return self.context.log.glance()

    def _logs(self, name: str) -> str:
        return airflow_link(self.client.url, self.project.name, name)

    def _result(self, name: str, run: Json, load: Load | None) -> Result | None:
        path = f"/dags/{run['dag_id']}/dagRuns/{quote(run['dag_run_id'], safe='')}/upstreamAssetEvents"
        events = self.client.request("GET", path)["asset_events"]
        if self.rebuild.since.isoformat() not in [(event["extra"] or {}).get("rebuild_since") for event in events]:
            return None
        if run["state"] == "success":
            return Result(name, "published", load)
        return self._failure(name, load, self._logs(name))
