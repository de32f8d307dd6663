"""Finds a client's workflow by its name, which need not be unique."""

from sqlalchemy import ColumnElement, Connection, select

from downwind.errors import listed
from downwind.workflows.faults import RefusedError, not_found, quoted
from downwind.workflows.store import tables as t
from downwind.workflows.store.rows import WorkflowRow, fetch_all

_MOST_LISTED = 5


def with_name(db: Connection, client: str, name: str) -> WorkflowRow | None:
    """Raises if there are several. Deleted workflows do not count."""
    found = _find(db, client, t.workflows.c.name == name)
    if len(found) > 1:
        message = f"several workflows are named {quoted(name)}, such as {listed(row.id for row in found)}"
        raise RefusedError(409, message, "use an id, or delete or rename all but one")
    return found[0] if found else None


def named(db: Connection, client: str, name_or_id: str) -> WorkflowRow:
    if by_id := _find(db, client, t.workflows.c.id == name_or_id):
        return by_id[0]
    if found := with_name(db, client, name_or_id):
        return found
    raise not_found("workflow", name_or_id)


def _find(db: Connection, client: str, which: ColumnElement[bool]) -> list[WorkflowRow]:
    query = select(t.workflows).where(t.workflows.c.client == client, t.workflows.c.state != "deleted", which)
    return fetch_all(db, WorkflowRow, query.order_by(t.workflows.c.seq).limit(_MOST_LISTED))
