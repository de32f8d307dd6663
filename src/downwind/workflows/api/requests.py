"""What routes ask of a request: who sent it, and its body. The sender is checked before any body is read."""

import json
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, Header, Path, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from downwind.errors import suggest
from downwind.workflows import limits
from downwind.workflows.faults import Fault, JsonPath, RefusedError, fault, quoted, refusal
from downwind.workflows.registry import WorkflowPlugins
from downwind.workflows.store import clients
from downwind.workflows.store.database import Database
from downwind.workflows.store.rows import ClientRow


class RateLimiter:
    """A token bucket for each client, which holds a minute's requests. Each replica has its own."""

    def __init__(self) -> None:
        self._buckets: dict[str, tuple[float, float]] = {}
        self._lock = threading.Lock()

    def spend(self, client: str, per_minute: int) -> None:
        with self._lock:
            now = time.monotonic()
            left, then = self._buckets.get(client, (per_minute, now))
            left = min(per_minute, left + (now - then) * per_minute / 60)
            self._buckets[client] = (left - (left >= 1), now)
        if left < 1:
            error = RefusedError(
                429, f"the client may make {per_minute:,} requests a minute", "wait for the seconds in Retry-After"
            )
            error.headers["Retry-After"] = str(math.ceil((1 - left) * 60 / per_minute))
            raise error


@dataclass(frozen=True)
class Service:
    database: Database
    registry: WorkflowPlugins
    wake: Callable[[], None] = lambda: None
    rates: RateLimiter = field(default_factory=RateLimiter)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


ServiceDep = Annotated[Service, Depends(_service)]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False, scheme_name="token"))]


def _authenticated(service: ServiceDep, bearer: _Bearer) -> tuple[ClientRow, str]:
    with service.database.reading() as db:
        found = clients.authenticate(db, bearer.credentials) if bearer else None
    if not found:
        message = "the token is unknown or revoked" if bearer else "the request has no token"
        error = RefusedError(401, message, "send `Authorization: Bearer TOKEN`; `downwind clients token` makes one")
        error.headers["WWW-Authenticate"] = "Bearer"
        raise error
    service.rates.spend(found[0].name, found[0].requests_per_minute)
    return found


_ClientAndScope = Annotated[tuple[ClientRow, str], Depends(_authenticated)]


async def _reader(caller: _ClientAndScope) -> ClientRow:
    return caller[0]


async def _writer(caller: _ClientAndScope) -> ClientRow:
    client, scope = caller
    if scope != "write":
        raise RefusedError(403, "this token may only read", "use one with the scope `write`")
    return client


async def _token_id(bearer: _Bearer, _: _ClientAndScope) -> str:
    return clients.token_id(bearer.credentials if bearer else "")


TokenId = Annotated[str, Depends(_token_id)]
Reader = Annotated[ClientRow, Depends(_reader)]
Writer = Annotated[ClientRow, Depends(_writer)]


async def known_parameters(request: Request, _: Reader) -> None:
    """FastAPI ignores an unknown or repeated query parameter, so a list would wrongly seem to be filtered."""
    known = [parameter.alias for parameter in request.scope["route"].dependant.query_params]
    for name in request.query_params:
        if name not in known:
            fix = suggest(name[:100], known) if known else "this request takes none"
            raise refusal([Fault(name[:100], f"unknown parameter {quoted(name)}", fix)])
        if len(request.query_params.getlist(name)) > 1:
            raise refusal([Fault(name, "it is given more than once", "give one value")])


async def _body(request: Request, _: Reader) -> Any:
    """The body is read as JSON whatever its Content-Type, because `curl -d` labels JSON as a form."""
    too_large = RefusedError(413, f"the body is over {limits.BODY_BYTES:,} bytes", "keep large values in a bucket")
    if int(request.headers.get("Content-Length", 0)) > limits.BODY_BYTES:
        raise too_large
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > limits.BODY_BYTES:
            raise too_large
    return parsed_body(bytes(content))


def parsed_body(content: bytes | str) -> Any:
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats) if content else {}
    except RecursionError:
        raise _too_deep(()) from None
    except ValueError as error:
        raise refusal([fault((), f"the body is not JSON: {error}")], 400) from None
    _check(document, ())
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {quoted(ascii(key)[1:-1])} appears twice in one object")
        found[key] = value
    return found


def _check(value: Any, place: JsonPath) -> None:
    """Refuses what could not reach a step as it was sent."""
    if len(place) > limits.JSON_DEPTH:
        raise _too_deep(place)
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check(key, place)
            _check(item, (*place, key))
    elif isinstance(value, float) and not math.isfinite(value):
        raise refusal([fault(place, "the number is not finite", "send null, or text")])
    elif isinstance(value, str) and ("\0" in value or value.encode(errors="ignore").decode() != value):
        raise refusal([fault(place, "the text holds a NUL or half of a surrogate pair", "remove it")])


def _too_deep(place: JsonPath) -> RefusedError:
    return refusal([fault(place, f"the body nests more than {limits.JSON_DEPTH} deep", "flatten it")])


Body = Annotated[Any, Depends(_body)]
Id = Annotated[str, Path(pattern=r"^[A-Za-z0-9_-]+$", max_length=100)]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=200,
        description="A repeated request with the same key and body gives the first one's result, and does nothing.",
    ),
]
Limit = Annotated[int, Query(ge=1, le=limits.PAGE)]
Cursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$", description="The `next` of the page before.")]
TextFilter = Annotated[str | None, Query(max_length=200, pattern=r"^[^\x00]*$")]


def takes(schema: str, *, required: bool = True) -> dict[str, Any]:
    """For OpenAPI, which cannot tell from `Body` what the schema is."""
    content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}
    return {"requestBody": {"required": required, "content": content}}
