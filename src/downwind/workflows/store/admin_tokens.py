"""Tokens of the service's operator. They open the page of clusters and use, and no client's work."""

from datetime import datetime

from sqlalchemy import Connection, insert, select, update

from downwind.errors import UsageError
from downwind.workflows.store import tables as t
from downwind.workflows.store.clients import hashed, new_token, token_id

_ACTIVE = t.admin_tokens.c.revoked_at.is_(None)


def issue(db: Connection) -> str:
    token = new_token()
    db.execute(insert(t.admin_tokens).values(id=token_id(token), hash=hashed(token), created_at=t.now()))
    return token


def revoke(db: Connection, token: str) -> None:
    """By its id, or by the token itself."""
    chosen = update(t.admin_tokens).where(t.admin_tokens.c.id == token_id(token))
    if not db.execute(chosen.values(revoked_at=t.now())).rowcount:
        raise UsageError("there is no such token", "see their ids in `downwind admins list`")


def active(db: Connection) -> dict[str, datetime]:
    """When each was made, by its id."""
    query = select(t.admin_tokens).where(_ACTIVE).order_by(t.admin_tokens.c.created_at)
    return {row.id: row.created_at for row in db.execute(query)}


def is_valid(db: Connection, token: str) -> bool:
    return db.scalar(select(t.admin_tokens.c.id).where(t.admin_tokens.c.hash == hashed(token), _ACTIVE)) is not None
