"""Starts runs for new objects in buckets. A worker lists each bucket, as only Airflow has its credentials."""

import math
import secrets
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, select, update

from downwind.deploy.client import AirflowError, Json
from downwind.workflows.definition.schema import OnObject
from downwind.workflows.grants import denial
from downwind.workflows.reconciler.cluster import ClusterClient, ignoring
from downwind.workflows.reconciler.conf import conf_of, own_step
from downwind.workflows.reconciler.rounds import try_each
from downwind.workflows.store import clients, dag_templates, events, lifecycle, runs
from downwind.workflows.store import tables as t
from downwind.workflows.store.database import Database
from downwind.workflows.store.rows import TriggerRow, WorkflowRow, fetch_all, fetch_first, fetch_one, storable
from downwind.workflows.store.versions import plan_of

# S3 dates an object from when its upload began, so one may appear that is older than another that has been seen.
_OVERLAP_SECONDS = 3600
_MOST_REMEMBERED = 5000
_BATCH = 20
_STEP = dag_templates.LIST_STEP.id


class ObjectListener:
    def __init__(self, database: Database, cluster: ClusterClient):
        self._database, self._cluster = database, cluster

    def poll(self) -> None:
        own = t.triggers.c
        is_due = (t.workflows.c.state == "active") & (own.due.is_(None) | (own.due <= t.now()))
        query = (
            select(t.triggers)
            .join(t.workflows, t.workflows.c.id == own.workflow)
            .where(own.source.startswith("object "), t.workflows.c.cluster == self._cluster.name)
            .where(own.listing.is_not(None) | is_due)
        )
        with self._database.reading() as db:
            rows = fetch_all(db, TriggerRow, query.order_by(own.due.nulls_first()).limit(_BATCH))
        try_each(rows, self._follow)

    def _follow(self, row: TriggerRow) -> None:
        with self._database.reading() as db:
            workflow = fetch_one(db, WorkflowRow, select(t.workflows).where(t.workflows.c.id == row.workflow))
            trigger = plan_of(db, workflow.id, workflow.version).trigger_for(row.source)
            grants = clients.grants_of(clients.get(db, workflow.client))
        if not isinstance(trigger, OnObject):
            return
        dag_id = f"{self._cluster.prefix}.{dag_templates.lister(workflow.client).name}"
        path = f"/dags/{dag_id}/dagRuns/{row.listing}"
        if row.listing and workflow.state != "active":
            # Its DAG may be retired, and the listing would then never end.
            self._cluster.delete_dag_run(path)
            self._take(row, trigger, {})
        elif row.listing:
            self._read_listing(row, trigger, path)
        elif grants.allow("connection", trigger.connection):
            self._ask_for_listing(row, trigger, dag_id)
        else:
            self._take(row, trigger, {"error": denial(workflow.client, "connection", trigger.connection)[0]})

    def _ask_for_listing(self, row: TriggerRow, trigger: OnObject, dag_id: str) -> None:
        listing = f"{row.workflow}-objects-{secrets.token_hex(4)}"
        with self._database.writing() as db:
            is_live = db.scalar(select(t.dag_templates.c.state).where(t.dag_templates.c.dag_id == dag_id)) == "live"
            # Noted before it is sent, so that a kill leaves no DAG run that nothing would delete.
            _change(db, row, listing=listing if is_live else None, due=t.now())
        if is_live:
            # Buckets keep whole seconds.
            known = {"since": math.floor(row.since.timestamp()), "seen": list(row.seen or ())}
            values = own_step(_STEP, {"url": trigger.url, "connection": trigger.connection, **known})
            conf = conf_of(values, workflow=row.workflow, run=listing, iteration=1)
            with ignoring(404, 409):
                body = {"dag_run_id": listing, "logical_date": None, "conf": conf}
                self._cluster.airflow.request("POST", f"/dags/{dag_id}/dagRuns", body)

    def _read_listing(self, row: TriggerRow, trigger: OnObject, path: str) -> None:
        try:
            state = self._cluster.airflow.request("GET", path)["state"]
        except AirflowError as error:
            if error.status != 404:
                raise
            state = None
        if state in ("queued", "running"):
            with self._database.writing() as db:
                _change(db, row, due=t.now())  # Others get their turn.
            return
        result = self._cluster.result(path, _STEP) if state else {}
        if state == "failed":
            result.setdefault("error", "Airflow stopped the listing or lost it")
        # Deleted first: after a kill, the next listing finds the same objects.
        self._cluster.delete_dag_run(path)
        self._take(row, trigger, result)

    def _take(self, listed: TriggerRow, trigger: OnObject, result: Json) -> None:
        outputs = result.get("outputs", {})
        with self._database.writing() as db:
            workflow = events.lock_if_active(db, listed.workflow)
            same = (t.triggers.c.workflow == listed.workflow, t.triggers.c.source == listed.source)
            if not (row := fetch_first(db, TriggerRow, select(t.triggers).where(*same))):
                return
            seen = dict(row.seen or {})
            if workflow and outputs.get("objects"):
                plan = plan_of(db, workflow.id, workflow.version)
                for found in outputs["objects"]:
                    moment = datetime.fromisoformat(found["event"]["time"]).timestamp()
                    if moment >= math.floor(row.since.timestamp()):
                        lifecycle.start(db, workflow, plan, runs.NewRun("object", found["key"], event=found["event"]))
                        seen[found["key"]] = moment
            times = sorted(seen.values())[-_MOST_REMEMBERED:] or [0]
            oldest = times[0] if len(seen) > _MOST_REMEMBERED else 0
            since = math.floor(max(row.since.timestamp(), times[-1] - _OVERLAP_SECONDS, oldest))
            _change(
                db,
                row,
                listing=None,
                due=t.now() + timedelta(seconds=0 if outputs.get("has_more") else trigger.every),
                error=storable(result.get("error")),
                since=datetime.fromtimestamp(since, UTC),
                seen={key: moment for key, moment in seen.items() if moment >= since},
            )


def _change(db: Connection, row: TriggerRow, **values: Any) -> None:
    db.execute(update(t.triggers).filter_by(workflow=row.workflow, source=row.source).values(**values))
