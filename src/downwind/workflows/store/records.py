"""Stores and loads the records of a run's steps."""

from collections.abc import Collection
from dataclasses import fields
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, insert, select, update

from downwind.workflows.definition.plan import WorkflowPlan
from downwind.workflows.definition.records import Record, Records, Scope
from downwind.workflows.definition.results import Results, RunFacts, secrets_in
from downwind.workflows.store import tables as t
from downwind.workflows.store.rows import RunRow, storable

_FIELDS = [field.name for field in fields(Record)]
_SCOPES_A_QUERY = 500


def scope_text(scope: Scope) -> str:
    return "/".join(f"{name}:{number}" for name, number in scope)


def parse_scope(text: str) -> Scope:
    return tuple((name, int(number)) for name, number in (part.split(":") for part in text.split("/") if part))


def find(db: Connection, run_id: str, *conditions: ColumnElement[bool]) -> list[Record]:
    """In the order in which they were made, and with those of earlier attempts."""
    query = select(*(t.records.c[name] for name in _FIELDS)).where(t.records.c.run == run_id, *conditions)
    return [Record(parse_scope(scope), *rest) for scope, *rest in db.execute(query.order_by(t.records.c.seq))]


def results_of(db: Connection, run: RunRow, plan: WorkflowPlan, *, whole: bool = False) -> Results:
    """With `whole`, all of the run's records are read at once, and not as they are needed."""

    def load(scopes: Collection[Scope]) -> list[Record]:
        texts = list(map(scope_text, scopes))
        batches = (texts[at : at + _SCOPES_A_QUERY] for at in range(0, len(texts), _SCOPES_A_QUERY))
        return [r for batch in batches for r in find(db, run.id, t.records.c.is_current, t.records.c.scope.in_(batch))]

    records = Records.of_all(find(db, run.id, t.records.c.is_current)) if whole else Records(load)
    facts = RunFacts(run.id, run.time, run.params, run.event, run.attempt, run.created_at, run.stopping, run.error)
    return Results(plan, records, facts, lambda: secrets_of(db, run.id, plan))


def save(db: Connection, run: RunRow, records: Records) -> None:
    """Call it once, as the last use of `records`."""
    by_seq = update(t.records).where(t.records.c.seq == bindparam("own_seq"))
    new = [record for record in records.changed if record.seq is None]
    if changed := [{**_columns(record), "own_seq": record.seq} for record in records.changed if record.seq]:
        db.execute(by_seq, changed)
    if records.discarded:
        db.execute(by_seq, [{"own_seq": record.seq, "is_current": False} for record in records.discarded])
    if new:
        owner = {"run": run.id, "client": run.client, "is_current": True}
        db.execute(insert(t.records), [{**_columns(record), **owner, "items": record.items} for record in new])


def secrets_of(db: Connection, run_id: str, plan: WorkflowPlan) -> set[str]:
    """Each text that one of the run's steps has marked secret."""
    if not (steps := [step.id for step in plan.steps.values() if step.secret]):
        return set()
    return set(secrets_in(plan, find(db, run_id, t.records.c.step.in_(steps))))


def _columns(record: Record) -> dict[str, Any]:
    """Without `items`, which may be long and never changes."""
    own = {name: getattr(record, name) for name in _FIELDS if name not in ("seq", "items")}
    return {**own, "scope": scope_text(record.scope), "error": storable(record.error)}
