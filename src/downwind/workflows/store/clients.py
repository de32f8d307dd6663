"""Clients, their tokens, and where their workflows go."""

import hashlib
import secrets
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from sqlalchemy import Connection, select, update

from downwind.errors import UsageError, suggest
from downwind.workflows import limits
from downwind.workflows.definition.plan import digest
from downwind.workflows.grants import Grants
from downwind.workflows.store import clusters
from downwind.workflows.store import tables as t
from downwind.workflows.store.rows import ClientRow, TokenRow, fetch_all, fetch_first, insert_new

DEFAULT_STEPS = ("approval", "copy", "emit", "http", "spark", "sql", "table", "wait", "workflow")

_DEFAULTS = {
    "steps": DEFAULT_STEPS,
    "connections": (),
    "tables": (),
    "operators": (),
    "queues": ("*",),
    "retention_seconds": 30 * 86400,
    "requests_per_minute": limits.REQUESTS_PER_MINUTE,
}


def get_all(db: Connection) -> list[ClientRow]:
    return fetch_all(db, ClientRow, select(t.clients).order_by(t.clients.c.name))


def get(db: Connection, name: str) -> ClientRow:
    if row := fetch_first(db, ClientRow, select(t.clients).where(t.clients.c.name == name)):
        return row
    names = [row.name for row in get_all(db)]
    raise UsageError(
        f"there is no client `{name}`", suggest(name, names) if names else "run `downwind clients add NAME`"
    )


def grants_of(client: ClientRow) -> Grants:
    return Grants(**{field.name: getattr(client, field.name) for field in fields(Grants)})


def add(db: Connection, name: str, routes: Mapping[str, int], **settings: Any) -> None:
    clusters.check_name(name)
    _check_routes(db, routes)
    if not insert_new(db, ClientRow, t.clients, name=name, routes=dict(routes), **{**_DEFAULTS, **settings}):
        raise UsageError(f"client `{name}` exists", "change it with `downwind clients set` or `grant`")


def change(db: Connection, name: str, **settings: Any) -> None:
    get(db, name)
    if "routes" in settings:
        _check_routes(db, settings["routes"])
    if settings:
        db.execute(update(t.clients).where(t.clients.c.name == name).values(**settings))


def route(client: ClientRow, workflow_id: str) -> str:
    """The cluster for a new workflow, by weight. The same id always gives the same one."""
    weights = client.routes
    point = int(digest("route", workflow_id), 16) % sum(weights.values())
    return next(cluster for cluster, weight in sorted(weights.items()) if (point := point - weight) < 0)


def issue_token(db: Connection, client: str, scope: str) -> str:
    get(db, client)
    token = new_token()
    insert_new(
        db, TokenRow, t.tokens, id=token_id(token), client=client, scope=scope, hash=hashed(token), created_at=t.now()
    )
    return token


def new_token() -> str:
    return f"dw_{secrets.token_hex(6)}_{secrets.token_hex(24)}"


def token_id(token: str) -> str:
    """The part of a token that is no secret."""
    return token.removeprefix("dw_").partition("_")[0]


def revoke_token(db: Connection, token: str) -> None:
    """By its id, or by the token itself."""
    if not db.execute(update(t.tokens).where(t.tokens.c.id == token_id(token)).values(revoked_at=t.now())).rowcount:
        raise UsageError("there is no such token", "see their ids in `downwind clients list`")


def active_tokens(db: Connection, client: str) -> list[TokenRow]:
    query = select(t.tokens).where(t.tokens.c.client == client, t.tokens.c.revoked_at.is_(None))
    return fetch_all(db, TokenRow, query.order_by(t.tokens.c.seq))


def authenticate(db: Connection, token: str) -> tuple[ClientRow, str] | None:
    """The token's client and scope, unless the token is unknown or revoked."""
    query = select(t.clients, t.tokens.c.scope).join(t.tokens, t.tokens.c.client == t.clients.c.name)
    row = db.execute(query.where(t.tokens.c.hash == hashed(token), t.tokens.c.revoked_at.is_(None))).first()
    columns = (column.name for column in t.clients.c)
    return None if row is None else (ClientRow(**{name: row._mapping[name] for name in columns}), row.scope)


def hashed(secret: str) -> str:
    """A token or a login's secret has at least 192 random bits, so it needs no salt and no slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()


def _check_routes(db: Connection, routes: Mapping[str, int]) -> None:
    for cluster in routes:
        clusters.get(db, cluster)
    if not sum(routes.values()):
        raise UsageError("the client has no cluster", "give `--cluster NAME`, or NAME=WEIGHT for each of several")
