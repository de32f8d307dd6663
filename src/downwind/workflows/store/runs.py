"""The rows of runs: making, finding and waking them. `lifecycle` takes a run from its start to its end."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, insert, select, update

from downwind.workflows.definition.plan import WorkflowPlan, digest
from downwind.workflows.faults import check_replay, not_found
from downwind.workflows.store import tables as t
from downwind.workflows.store.rows import (
    RowPage,
    RunRow,
    StageRow,
    WorkflowRow,
    fetch_all,
    fetch_first,
    fetch_one,
    fetch_page,
    insert_new,
)


@dataclass(frozen=True)
class Filter:
    workflow: str | None = None
    name: str | None = None
    state: str | None = None
    cause: str | None = None
    parent: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    waiting: str | None = None
    """What one of its steps waits for, such as `approval`."""


@dataclass(frozen=True)
class NewRun:
    cause: str
    key: str
    """With the workflow and the cause, it gives the run's id, so that one cause never makes two runs."""
    params: Mapping[str, Any] | None = None
    """They replace the plan's defaults."""
    event: Mapping[str, Any] | None = None
    time: datetime | None = None
    """In the time zone that its date is to be read in. By default, now."""
    chain: int = 0
    parent: str | None = None
    concurrency: int | None = None
    """In place of the workflow's own."""
    fingerprint: str | None = None
    """Of the request, if that held more than `params`."""


def get(db: Connection, client: str, run_id: str, *, lock: bool = False) -> RunRow:
    query = select(t.runs).where(t.runs.c.id == run_id, t.runs.c.client == client)
    if row := fetch_first(db, RunRow, query.with_for_update() if lock else query):
        return row
    raise not_found("run", run_id)


def find(db: Connection, run_id: str, *, lock: bool = False) -> RunRow | None:
    """For the service's own use, as it does not ask whose the run is."""
    query = select(t.runs).where(t.runs.c.id == run_id)
    return fetch_first(db, RunRow, query.with_for_update() if lock else query)


def page(db: Connection, client: str, wanted: Filter, limit: int, cursor: str | None) -> RowPage[RunRow]:
    equal = {name: getattr(wanted, name) for name in ("workflow", "name", "state", "cause", "parent")}
    where = [t.runs.c[name] == value for name, value in {"client": client, **equal}.items() if value is not None]
    where += [t.runs.c.created_at >= wanted.since] if wanted.since else []
    where += [t.runs.c.created_at < wanted.until] if wanted.until else []
    if wanted.waiting:
        waits = (t.records.c.client == client, t.records.c.waits_for.startswith(wanted.waiting))
        where.append(t.runs.c.id.in_(select(t.records.c.run).where(*waits)))
    return fetch_page(db, RunRow, t.runs, where, limit, cursor)


def stages_of(db: Connection, run_id: str) -> list[StageRow]:
    return fetch_all(db, StageRow, select(t.stages).where(t.stages.c.run == run_id).order_by(t.stages.c.number))


def create(db: Connection, workflow: WorkflowRow, plan: WorkflowPlan, new: NewRun) -> RunRow:
    """Stores a run that is held, for the reconciler to begin when its turn comes. Or finds the run of this key."""
    time = new.time or t.now().astimezone(ZoneInfo(plan.timezone))
    run = insert_new(
        db,
        RunRow,
        t.runs,
        id=_id_for(workflow.id, new),
        fingerprint=_fingerprint(new),
        workflow=workflow.id,
        **{name: getattr(workflow, name) for name in ("name", "version", "client", "cluster")},
        **{name: getattr(new, name) for name in ("cause", "event", "chain", "parent")},
        params={**plan.params, **(new.params or {})},
        time=time.isoformat(timespec="seconds"),
        concurrency=new.concurrency or plan.concurrency,
        state="queued",
        is_held=True,
        attempt=1,
        iteration=1,
        size=0,
        created_at=t.now(),
    )
    run = run or replayed(db, workflow.id, new)
    assert run
    return run


def replayed(db: Connection, workflow_id: str, new: NewRun) -> RunRow | None:
    """The run that an earlier request with this idempotency key started."""
    if run := find(db, _id_for(workflow_id, new)):
        check_replay(run.id, run.fingerprint, _fingerprint(new))
    return run


def change(db: Connection, run: RunRow, **values: object) -> RunRow:
    return fetch_one(db, RunRow, update(t.runs).where(t.runs.c.id == run.id).values(**values).returning(t.runs))


def stopping_after_cancel(run: RunRow, skip_finally: bool) -> str:
    """A run that is already stopping keeps its reason."""
    return "abort" if skip_finally else run.stopping or "cancel"


def wake(db: Connection, run_id: str, due: datetime | None = None) -> None:
    """Has the reconciler look at the run, now or later. It locks nothing, so one run may do this to any other."""
    if cluster := db.scalar(select(t.runs.c.cluster).where(t.runs.c.id == run_id)):
        db.execute(insert(t.wakes).values(run=run_id, cluster=cluster, due=due or t.now()))


def _id_for(workflow_id: str, new: NewRun) -> str:
    return f"run_{digest(workflow_id, new.cause, new.key)[:20]}"


def _fingerprint(new: NewRun) -> str:
    return new.fingerprint or digest(new.params or {})
