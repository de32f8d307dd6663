"""The versions of a workflow: its JSON as it was sent, and the plan that was made of it."""

import json
from functools import lru_cache

from sqlalchemy import Connection, Text, cast, insert, select

from downwind.workflows.definition.plan import WorkflowPlan
from downwind.workflows.faults import not_found
from downwind.workflows.store import tables as t
from downwind.workflows.store.rows import Json, VersionRow, fetch_first


def add(db: Connection, workflow_id: str, version: int, definition: Json, plan: WorkflowPlan) -> None:
    values = {"definition": definition, "plan": plan.model_dump(mode="json")}
    db.execute(insert(t.versions), {"workflow": workflow_id, "version": version, **values})


def get(db: Connection, workflow_id: str, version: int) -> VersionRow:
    query = select(t.versions).where(t.versions.c.workflow == workflow_id, t.versions.c.version == version)
    if row := fetch_first(db, VersionRow, query):
        return row
    raise not_found("version", str(version))


def plan_of(db: Connection, workflow_id: str, version: int) -> WorkflowPlan:
    """The plan is shared between callers, so none may change it."""
    query = select(cast(t.versions.c.plan, Text)).filter_by(workflow=workflow_id, version=version)
    return _parsed(db.execute(query).scalar_one())


# By its text, as a workflow's id may be used again after a purge.
@lru_cache(maxsize=64)
def _parsed(text: str) -> WorkflowPlan:
    return WorkflowPlan.model_validate(json.loads(text))
