"""Copies task states from Airflow. A DAG run's own state is no use: a `run_on: always` step hides a failure in it."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from downwind.deploy.client import AirflowError, Json
from downwind.workflows.definition.records import ENDED
from downwind.workflows.reconciler.cluster import ClusterClient, ignoring, run_path
from downwind.workflows.reconciler.rounds import for_a_while, in_turns, try_each
from downwind.workflows.store import events, lifecycle, runs
from downwind.workflows.store import tables as t
from downwind.workflows.store.database import Database
from downwind.workflows.store.rows import RunRow, StageRow, fetch_all, fetch_one
from downwind.workflows.store.versions import plan_of

_PAGE = 100
_STATES = {
    "running": "running",
    "deferred": "waiting",
    "up_for_reschedule": "waiting",
    "up_for_retry": "retrying",
    "success": "succeeded",
    "failed": "failed",
    "removed": "failed",
    "upstream_failed": "skipped",
    "skipped": "skipped",
}
_WANT_A_WORKER = {"scheduled", "queued", "running", "restarting"}
# Airflow's API server also serves the workers, so watching takes no more than this share of its time.
_SHARE = {"busy": 0.2, "waiting": 0.05}
_SHORTEST_PAUSE = {"busy": 0.25, "waiting": 0.5}
_LONGEST_PAUSE = 3


class RunWatcher:
    def __init__(self, database: Database, cluster: ClusterClient, is_wanted: Callable[[], bool] = lambda: False):
        self._database, self._cluster, self._is_wanted = database, cluster, is_wanted
        self._due = dict.fromkeys(_SHARE, 0.0)
        self._reached = dict.fromkeys(_SHARE, 0)

    def watch(self) -> None:
        """A page of each kind at a time, in turn, so that many waiting stages do not slow the busy ones."""
        try_each((state for state in _SHARE if time.monotonic() >= self._due[state]), self._watch_page)

    def cancel(self) -> None:
        stages = self._stages(t.stages.c.state.in_(t.OPEN[1:]), t.stages.c.cancelling)
        try_each(for_a_while(in_turns(stages, attrgetter("client")), self._is_wanted), self._stop)

    def _watch_page(self, state: str) -> None:
        stages = self._stages(t.stages.c.state == state, t.stages.c.seq > self._reached[state], ~t.stages.c.cancelling)
        self._reached[state] = stages[-1].seq if len(stages) == _PAGE else 0
        start = time.monotonic()
        tasks = self._tasks(stages)
        pause = (time.monotonic() - start) * (1 / _SHARE[state] - 1)
        self._due[state] = time.monotonic() + min(max(pause, _SHORTEST_PAUSE[state]), _LONGEST_PAUSE)
        try_each(for_a_while(stages, self._is_wanted), lambda stage: self._follow(stage, tasks[stage.id]))

    def _stop(self, stage: StageRow) -> None:
        # The steps are read first, because Airflow marks those that it stops as failed.
        steps = self._records(stage, self._tasks([stage])[stage.id])
        with ignoring(404):
            self._cluster.airflow.request("PATCH", run_path(stage), {"state": "failed"})
        self._save(stage, steps, "ended")

    def _stages(self, *conditions: ColumnElement[bool]) -> list[StageRow]:
        query = select(t.stages).where(t.stages.c.cluster == self._cluster.name, *conditions)
        with self._database.reading() as db:
            return fetch_all(db, StageRow, query.order_by(t.stages.c.seq).limit(_PAGE))

    def _tasks(self, stages: list[StageRow]) -> dict[str, dict[str, Json]]:
        found: dict[str, dict[str, Json]] = defaultdict(dict)
        for batch in _batches(stages):
            body = {
                "dag_ids": list({s.dag_id for s in batch}),
                "dag_run_ids": [s.id for s in batch],
                "page_limit": _PAGE,
            }
            total, offset = 1, 0
            # A cluster may have been given smaller pages.
            while offset < total:
                page = self._cluster.airflow.request(
                    "POST", "/dags/~/dagRuns/~/taskInstances/list", body | {"page_offset": offset}
                )
                total, offset = page["total_entries"], offset + (len(page["task_instances"]) or _PAGE)
                for task in page["task_instances"]:
                    found[task["dag_run_id"]][task["task_id"]] = task
        return found

    def _follow(self, stage: StageRow, tasks: dict[str, Json]) -> None:
        if not tasks:
            try:
                self._cluster.airflow.request("GET", run_path(stage))
            except AirflowError as error:
                if error.status != 404:
                    raise
                self._save(stage, stage.steps, "ended", error="its DAG run was deleted from Airflow")
            return
        steps = self._records(stage, tasks)
        states = {record["state"] for record in steps.values()}
        demand = sum(task["state"] in _WANT_A_WORKER for task in tasks.values())
        is_deferred = states & {"waiting", "retrying"} and not demand
        state = "ended" if states.issubset(ENDED) else "waiting" if is_deferred else "busy"
        # A DAG run that Airflow has yet to look at has no task that wants a worker.
        demand = demand or (stage.demand if states == {"queued"} else 1)
        if (steps, state, demand) != (stage.steps, stage.state, stage.demand):
            self._save(stage, steps, state, demand=demand)

    def _records(self, stage: StageRow, tasks: dict[str, Json]) -> dict[str, Any]:
        steps = dict(stage.steps)
        for name in steps.keys() & tasks.keys():
            task = tasks[name]
            record = {"state": _STATES.get(task["state"], "queued"), "tries": task["try_number"]}
            if record["state"] == "queued" == steps[name]["state"]:
                continue
            if record["state"] == "queued" and steps[name]["state"] == "waiting":
                record["state"] = "waiting"  # It is going back to a worker.
            if task["state"] == "skipped":
                record["reason"] = "condition"
            if record["state"] != "skipped":
                record["started_at"] = steps[name].get("started_at") or task["start_date"]
                record["ended_at"] = task["end_date"] if record["state"] in ENDED else None
            # A failed step's tries come from its result, as Airflow also counts a try that the worker refused to begin.
            seen = {**steps[name], "tries": record["tries"]} if record["state"] == "failed" else steps[name]
            if record.items() <= seen.items():
                continue
            if record["state"] in ("succeeded", "failed", "retrying"):
                result = self._cluster.result(run_path(stage), name)
                if record["state"] == "succeeded":
                    record["outputs"] = result.get("outputs", {})
                else:
                    record["error"] = result.get("error", "Airflow stopped it or lost it; see its log")
                    record["outputs"] = result.get("outputs")
                    record["tries"] = result.get("last_begun", record["tries"])
            steps[name] = record
        return steps

    def _save(
        self, seen: StageRow, steps: dict[str, Any], state: str, *, demand: int = 1, error: str | None = None
    ) -> None:
        with self._database.writing() as db:
            run = runs.get(db, seen.client, seen.run, lock=True)
            stage = fetch_one(db, StageRow, select(t.stages).where(t.stages.c.id == seen.id))
            # A cancellation that has just come in is for the next round.
            if stage.state == "ended" or stage.cancelling != seen.cancelling:
                return
            if state == "ended":
                lifecycle.end_stage(db, run, stage, steps, error=error)
            else:
                lifecycle.update_stage(db, run, stage, steps, state, demand)
            for name, record in steps.items():
                if record["state"] == "succeeded" != stage.steps[name]["state"] and "event" in record["outputs"]:
                    _emit(db, run, name, record["outputs"])


def _emit(db: Connection, run: RunRow, step: str, outputs: Json) -> None:
    if plan_of(db, run.workflow, run.version).steps[step].type == "emit":
        events.post(db, run.client, outputs["event"], outputs["payload"], None, run.chain + 1)


def _batches(stages: list[StageRow]) -> Iterator[list[StageRow]]:
    """Splits the stages into batches whose tasks fit on one page."""
    batch: list[StageRow] = []
    for stage in stages:
        if batch and sum(len(member.steps) for member in (*batch, stage)) > _PAGE:
            yield batch
            batch = []
        batch.append(stage)
    if batch:
        yield batch
