"""Writes DAG templates into a cluster's DAG files, and removes those that are no longer used."""

import time
from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta
from operator import attrgetter

from sqlalchemy import select

from downwind.workflows.reconciler.cluster import ClusterClient, ignoring
from downwind.workflows.reconciler.dag_files import DagValidator, dag_file
from downwind.workflows.reconciler.pools import ClientPools
from downwind.workflows.reconciler.rounds import in_turns
from downwind.workflows.store import dag_templates, lifecycle, runs
from downwind.workflows.store import tables as t
from downwind.workflows.store.database import Database
from downwind.workflows.store.rows import DagTemplateRow, StageRow, fetch_all

_BATCH = 100
_PARSE_REQUEST_SECONDS = 10
_USUAL_PARSE_SECONDS = 5
_OVERDUE = timedelta(minutes=6)
# Airflow closes a DAG run a moment after its last task. If the DAG is removed first, the run stays open.
_SETTLING_SECONDS = 4


class DagPublisher:
    def __init__(
        self, database: Database, cluster: ClusterClient, validator: DagValidator, pools: ClientPools | None = None
    ):
        self._database, self._cluster, self._validator = database, cluster, validator
        self._pools = pools
        self._tokens: dict[int, str] = {}
        """Airflow's `file_token` of each shard's file."""
        self._parse_requested_at = self._polled_at = 0.0
        self.is_expecting = False
        """Whether a DAG has just been written, and may be read at any moment."""
        self._unused_since: dict[str, float] = {}
        with database.writing() as db:
            self._notifier = dag_templates.ensure(db, cluster.name, dag_templates.NOTIFIER)
        # The last reconciler may have died in mid-write, or the cluster been given another folder.
        self._dirty = {row.shard for row in self._templates(*dag_templates.PUBLISHED)}

    def publish(self) -> None:
        pending = self._templates("new", "retiring")
        new = in_turns((row for row in pending if row.state == "new"), attrgetter("client"))[:_BATCH]
        retiring = [row for row in pending if row.state == "retiring"]
        valid = [row for row in new if self._validate(row)]
        shards = self._dirty | {row.shard for row in (*valid, *retiring)}
        for shard in shards:
            kept = self._templates(*dag_templates.PUBLISHED, shard=shard)
            rows = sorted([*kept, *(row for row in valid if row.shard == shard)], key=lambda row: row.dag_id)
            self._cluster.write(f"{self._cluster.prefix}_{shard:02}.py", dag_file(map(self._in_pool, rows)))
        if shards:
            self._dirty = set()
            with self._database.writing() as db:
                dag_templates.change_state(db, [row.dag_id for row in valid], ["new"], "written")
                dag_templates.change_state(db, [row.dag_id for row in retiring], ["retiring"], "retired")
            self._request_parse(shards)

    def retire(self) -> None:
        """Retires the templates that nothing uses, and revives any that came into use while they were being retired."""
        mine = select(t.dag_templates.c.dag_id).where(
            t.dag_templates.c.cluster == self._cluster.name, t.dag_templates.c.dag_id != self._notifier
        )
        with self._database.reading() as db:
            unused = db.scalars(
                mine.where(t.dag_templates.c.state.in_(dag_templates.PUBLISHED), ~dag_templates.is_in_use())
            ).all()
            revived = db.scalars(mine.where(t.dag_templates.c.state == "retired", dag_templates.is_in_use())).all()
        self._unused_since = {dag_id: self._unused_since.get(dag_id, time.monotonic()) for dag_id in unused}
        settled = [
            dag_id for dag_id, since in self._unused_since.items() if time.monotonic() - since > _SETTLING_SECONDS
        ]
        if settled or revived:
            with self._database.writing() as db:
                dag_templates.change_state(db, settled[:1000], dag_templates.PUBLISHED, "retiring")
                dag_templates.change_state(db, revived[:1000], ["retired"], "new")

    def audit(self) -> str | None:
        """Rewrites the DAGs that have gone from Airflow. Returns an error if Airflow is not reading the files."""
        live = [row.dag_id for row in self._templates("live")]
        parsed = self._parsed(self._cluster.prefix)
        overdue = [row for row in self._templates("written") if t.now() - row.changed_at > _OVERDUE]
        self._dirty |= {row.shard for row in overdue}
        with self._database.writing() as db:
            dag_templates.change_state(db, [dag_id for dag_id in live if dag_id not in parsed], ["live"], "new")
        for error in self._cluster.airflow.pages("/importErrors", "import_errors"):
            if self._cluster.prefix in error["filename"]:
                return f"Airflow cannot read {error['filename']}: {error['stack_trace'].strip().splitlines()[-1]}"
        return "Airflow has not read the DAG files; check that `--dags` is one of its bundles" if overdue else None

    def _in_pool(self, template: DagTemplateRow) -> DagTemplateRow:
        """The pool is a key of each step, as an older Downwind on the cluster ignores unknown ones there."""
        is_clients = template.kind == "steps" and template.dag_id != self._notifier
        if not (is_clients and self._pools and (pool := self._pools.pool_of(template.client))):
            return template
        return replace(template, spec={**template.spec, "steps": [{**s, "pool": pool} for s in template.spec["steps"]]})

    def _validate(self, template: DagTemplateRow) -> bool:
        if (error := self._validator.import_error(template)) is None:
            return True
        waiting = select(t.stages).where(t.stages.c.dag_id == template.dag_id, t.stages.c.state == "pending")
        with self._database.writing() as db:
            dag_templates.change_state(db, [template.dag_id], ["new"], "invalid", error=error)
            for stage in fetch_all(db, StageRow, waiting):
                run = runs.get(db, stage.client, stage.run, lock=True)
                if db.execute(waiting.where(t.stages.c.id == stage.id)).first():
                    lifecycle.end_stage(db, run, stage, stage.steps, error=f"Airflow would refuse its DAG: {error}")
        return False

    def confirm(self) -> None:
        """Marks as live the DAGs that Airflow has read, so that their stages can be sent."""
        self.is_expecting = False
        if not (written := self._templates("written")):
            return
        waited = (t.now() - max(row.changed_at for row in written)).total_seconds()
        self.is_expecting = waited < _USUAL_PARSE_SECONDS
        # A cluster that is slow to read its files is asked less and less often.
        if time.monotonic() - self._polled_at < min(max(waited / 20, len(written) / 50), 5):
            return
        self._polled_at = time.monotonic()
        prefixes = [row.dag_id for row in written] if len(written) <= 5 else [self._cluster.prefix]
        parsed = {dag_id: token for prefix in prefixes for dag_id, token in self._parsed(prefix).items()}
        with self._database.writing() as db:
            dag_templates.change_state(db, [row.dag_id for row in written if row.dag_id in parsed], ["written"], "live")
        late = {row.shard for row in written if row.dag_id not in parsed}
        if late and time.monotonic() - self._parse_requested_at > _PARSE_REQUEST_SECONDS:
            self._request_parse(late)

    def _parsed(self, prefix: str) -> dict[str, str]:
        dags = self._cluster.airflow.dags(prefix)
        parsed = {dag["dag_id"]: dag["file_token"] for dag in dags if not dag["has_import_errors"]}
        self._tokens.update({dag_templates.shard_of(dag_id): token for dag_id, token in parsed.items()})
        return parsed

    def _request_parse(self, shards: Collection[int]) -> None:
        """A new file would wait for its bundle's refresh, five minutes by default. Asking for any file forces one."""
        self._parse_requested_at = time.monotonic()
        if not self._tokens:
            self._parsed(self._cluster.prefix)
        if anchor := self._tokens.get(dag_templates.shard_of(self._notifier)):
            tokens = {self._tokens.get(shard, anchor) for shard in shards}
        else:
            others = self._cluster.airflow.request("GET", "/dags", limit=100)["dags"]
            tokens = set({dag["bundle_name"]: dag["file_token"] for dag in others}.values())
        for token in tokens:
            # A request that is already waiting is a conflict; a file without DAGs is not found.
            with ignoring(403, 404, 409):
                self._cluster.airflow.request("PUT", f"/parseDagFile/{token}")

    def _templates(self, *states: str, shard: int | None = None) -> list[DagTemplateRow]:
        query = select(t.dag_templates).where(
            t.dag_templates.c.cluster == self._cluster.name, t.dag_templates.c.state.in_(states)
        )
        with self._database.reading() as db:
            return fetch_all(
                db, DagTemplateRow, query if shard is None else query.where(t.dag_templates.c.shard == shard)
            )
