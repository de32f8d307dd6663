"""Who may see the console, and what its pages may do."""

import base64
import ipaddress
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse

PASSWORD_VARIABLE = "DOWNWIND_CONSOLE_PASSWORD"
HEADERS = {
    # Should users' text ever get past the escaping, it can neither run nor fetch anything.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
# Plotly styles its charts inline. A style can still fetch nothing from elsewhere.
_POLICY = HEADERS["Content-Security-Policy"].replace("style-src 'self'", "style-src 'self' 'unsafe-inline'")

Handler = Callable[[Request], Awaitable[Response]]


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def access_control(password: str | None) -> Callable[[Request, Handler], Awaitable[Response]]:
    async def admit(request: Request, handle: Handler) -> Response:
        if password and not secrets.compare_digest(_password_of(request), password.encode()):
            return PlainTextResponse("Log in.", 401, {"WWW-Authenticate": 'Basic realm="Downwind", charset="UTF-8"'})
        # Another site can point a name of its own at this machine, and a proxy can forward requests from anyone.
        if not password and not is_loopback(request.url.hostname or ""):
            return PlainTextResponse(f"Open it as localhost, or set {PASSWORD_VARIABLE} and start it again.", 403)
        response = await handle(request)
        for name, value in {**HEADERS, "Content-Security-Policy": _POLICY}.items():
            response.headers.setdefault(name, value)
        return response

    return admit


def _password_of(request: Request) -> bytes:
    try:
        return base64.b64decode(request.headers.get("Authorization", "").partition(" ")[2]).partition(b":")[2]
    except ValueError:
        return b""
