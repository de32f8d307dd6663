"""The DAGs that each cluster should have. Workflows that differ only in their values share one template."""

import zlib
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, exists, select, update

from downwind.workflows.definition.plan import DagTemplate, PlannedStep, task_of
from downwind.workflows.execution import NEW_OBJECTS, NOTIFY
from downwind.workflows.store import tables as t
from downwind.workflows.store.rows import DagTemplateRow, insert_new

_SHARDS = 16
PUBLISHED = ("written", "live")

NOTIFY_STEP = PlannedStep(id="notify", type=NOTIFY, retries=4, retry_delay=60, timeout=120, priority=1001)
# Always published, because the service needs a DAG of its own to ask Airflow to parse new files at once.
NOTIFIER = DagTemplate(
    "notify", "steps", {"client": "downwind", "handler": "notifications", "steps": [task_of(NOTIFY_STEP)]}
)
LIST_STEP = PlannedStep(id="list", type=NEW_OBJECTS, timeout=600)


def lister(client: str) -> DagTemplate:
    """Lists buckets for all of a client's `object` triggers, within its share of the workers."""
    spec = {"client": client, "handler": "object triggers", "steps": [task_of(LIST_STEP)]}
    return DagTemplate(f"{client}.objects", "steps", spec)


def ensure(db: Connection, cluster: str, template: DagTemplate) -> str:
    """Stores or revives the template, and returns its DAG's id. The row lock keeps it from being purged meanwhile."""
    prefix = db.scalar(select(t.clusters.c.prefix).where(t.clusters.c.name == cluster))
    dag_id = f"{prefix}{'_clock' if template.kind == 'clock' else ''}.{template.name}"
    query = (
        select(t.dag_templates.c.state)
        .where(t.dag_templates.c.dag_id == dag_id)
        .with_for_update(read=True, key_share=True)
    )
    if (state := db.scalar(query)) is None:
        facts = {"cluster": cluster, "client": template.spec["client"], "kind": template.kind, "spec": template.spec}
        insert_new(
            db,
            DagTemplateRow,
            t.dag_templates,
            dag_id=dag_id,
            state="new",
            shard=shard_of(dag_id),
            changed_at=t.now(),
            **facts,
        )
    elif state in ("retiring", "retired", "invalid"):
        change_state(db, [dag_id], (state,), "new")
    return dag_id


def shard_of(dag_id: str) -> int:
    return zlib.crc32(dag_id.encode()) % _SHARDS


def change_state(db: Connection, dag_ids: Collection[str], old: Collection[str], new: str, **values: Any) -> None:
    if dag_ids:
        chosen = update(t.dag_templates).where(t.dag_templates.c.dag_id.in_(dag_ids), t.dag_templates.c.state.in_(old))
        db.execute(chosen.values(state=new, changed_at=t.now(), **values))


def is_in_use() -> ColumnElement[bool]:
    dag_id = t.dag_templates.c.dag_id
    running = exists().where(t.stages.c.dag_id == dag_id, t.stages.c.state.in_(t.OPEN))
    return exists().where(t.uses.c.dag_id == dag_id) | running
