"""Who is looking at a page, and whether a form came from one of these pages.

A login is a row in the database, so it holds on every replica, and ends when its token is revoked. The cookie holds
only the login's own secret: browsers send a host's cookies to each of its ports.
"""

import hmac
import secrets
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from sqlalchemy import Connection, delete, insert, select

from downwind.workflows import limits
from downwind.workflows.api.requests import ServiceDep
from downwind.workflows.faults import RefusedError
from downwind.workflows.store import admin_tokens, clients
from downwind.workflows.store import tables as t
from downwind.workflows.store.clients import hashed
from downwind.workflows.store.rows import ClientRow

COOKIE = "downwind_login"
LIFETIME = timedelta(hours=12)

# A form spends up to three bytes on each of its values' bytes.
_FORM_BYTES = 3 * limits.BODY_BYTES


class LoginNeededError(Exception):
    pass


@dataclass(frozen=True)
class Visitor:
    client: ClientRow | None
    """None for the service's operator."""
    token_id: str
    may_write: bool
    secret: str

    @property
    def form_key(self) -> str:
        """Each form carries it, and no other site can know it."""
        return hmac.new(self.secret.encode(), b"form", "sha256").hexdigest()


def log_in(db: Connection, token: str) -> str | None:
    """The new login's secret, unless the token is unknown or revoked."""
    if not (clients.authenticate(db, token) or admin_tokens.is_valid(db, token)):
        return None
    secret, now = secrets.token_urlsafe(32), t.now()
    db.execute(delete(t.web_sessions).where(t.web_sessions.c.expires_at < now))
    values = {"hash": hashed(secret), "token_id": clients.token_id(token), "expires_at": now + LIFETIME}
    db.execute(insert(t.web_sessions).values(values))
    return secret


def log_out(db: Connection, secret: str) -> None:
    db.execute(delete(t.web_sessions).where(t.web_sessions.c.hash == hashed(secret)))


def _find(db: Connection, secret: str) -> Visitor | None:
    login = (t.web_sessions.c.hash == hashed(secret), t.web_sessions.c.expires_at > t.now())
    if (token_id := db.scalar(select(t.web_sessions.c.token_id).where(*login))) is None:
        return None
    token = db.execute(select(t.tokens).where(t.tokens.c.id == token_id, t.tokens.c.revoked_at.is_(None))).first()
    if token:
        return Visitor(clients.get(db, token.client), token_id, token.scope == "write", secret)
    return Visitor(None, token_id, False, secret) if token_id in admin_tokens.active(db) else None


def _visitor(request: Request, service: ServiceDep) -> Visitor:
    with service.database.reading() as db:
        visitor = _find(db, request.cookies.get(COOKIE, ""))
    if visitor is None:
        raise LoginNeededError
    request.state.visitor = visitor
    # Counted apart from the API's requests, so that open pages cannot use up a client's rate.
    service.rates.spend(f"pages of {visitor.client and visitor.client.name}", limits.REQUESTS_PER_MINUTE)
    return visitor


VisitorDep = Annotated[Visitor, Depends(_visitor)]


async def _client(visitor: VisitorDep) -> ClientRow:
    if visitor.client is None:
        raise RefusedError(403, "this token opens only the service's own page", "log in with a client's token")
    return visitor.client


ClientDep = Annotated[ClientRow, Depends(_client)]


async def _form(request: Request) -> dict[str, str]:
    """Refuses one that the browser says is from elsewhere. It sends `Sec-Fetch-Site` only over TLS or to localhost."""
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    hosts = (request.headers.get("Host"), request.headers.get("X-Forwarded-Host"))
    if site != "same-origin" and (site or (origin and origin.partition("://")[2] not in hosts)):
        raise _from_elsewhere()
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > _FORM_BYTES:
            raise RefusedError(413, "the form is too large", "keep large values in a bucket")
    fields = dict(parse_qsl(content.decode(errors="replace"), keep_blank_values=True))
    if any("\0" in name + value for name, value in fields.items()):
        raise RefusedError(422, "the form holds a NUL", "remove it")
    # Browsers send each line's end as CRLF.
    return {name: value.replace("\r\n", "\n") for name, value in fields.items()}


AnonymousForm = Annotated[dict[str, str], Depends(_form)]


async def _own_form(visitor: VisitorDep, form: AnonymousForm) -> dict[str, str]:
    if not hmac.compare_digest(form.get("form_key", "").encode(), visitor.form_key.encode()):
        raise _from_elsewhere()
    return form


OwnForm = Annotated[dict[str, str], Depends(_own_form)]


async def _writers_form(visitor: VisitorDep, form: OwnForm) -> dict[str, str]:
    if not visitor.may_write:
        raise RefusedError(403, "this token may only read", "log in with one that has the scope `write`")
    return form


WritersForm = Annotated[dict[str, str], Depends(_writers_form)]


def _from_elsewhere() -> RefusedError:
    return RefusedError(403, "the form is from another site, or from an earlier login", "open the page again")
