"""An HTTP client for one of Airflow's connections."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import httpx

from downwind.errors import TemporaryError, UsageError
from downwind.producers.rest.airflow_extras import header_extras, is_header_value
from downwind.redaction import redact, remember
from downwind.workflows.context import Connection
from downwind.workflows.steps.http_oauth import TokenAuth


def base_url(connection: Connection) -> str:
    """In Airflow, `schema` holds the scheme; but for a connection that was given as a URL, the path."""
    schemes = ("http", "https")
    scheme = next((word for word in (connection.schema, connection.conn_type) if word in schemes), "http")
    url = httpx.URL(connection.host if "://" in connection.host else f"{scheme}://{connection.host}")
    path = "" if connection.schema in ("", *schemes) else f"/{connection.schema}"
    return str(url.copy_with(port=connection.port or url.port)).rstrip("/") + path


@cache
def _tls(verify: str) -> ssl.SSLContext:
    """Kept, as reading the certificates costs more than a request, and the triggerer makes many."""
    if verify.lower() in ("true", "false"):
        return httpx.create_ssl_context(verify.lower() == "true")
    return ssl.create_default_context(cafile=verify)


@contextmanager
def client_for(name: str, connection: Connection, seconds: float) -> Iterator[httpx.Client]:
    """It follows no redirect, which would lead away from what was granted. No message repeats its URL."""
    auth: httpx.Auth | None = httpx.BasicAuth(connection.login, connection.password) if connection.login else None
    if "token_url" in connection.extra:
        auth = TokenAuth(name, connection)
    headers = header_extras(connection.extra)
    remember([connection.password, *(value for key, value in headers.items() if key.lower() == "authorization")])
    for key in (key for key, value in headers.items() if not is_header_value(value)):
        message = f"extra `{key}` of `{name}` is sent as a header, whose value can hold only printable ASCII"
        raise UsageError(message, "percent-encode it, or remove it from the connection")
    verify = str(connection.extra.get("verify", connection.extra.get("verify_ssl", True)))
    try:
        url = base_url(connection)
        with httpx.Client(base_url=url, headers=headers, auth=auth, verify=_tls(verify), timeout=seconds) as client:
            yield client
    except (httpx.InvalidURL, httpx.LocalProtocolError, httpx.UnsupportedProtocol, UnicodeError) as error:
        fix = "correct the connection's host, or the step's `path` or `headers`"
        raise UsageError(f"cannot build a request for `{name}`: {type(error).__name__}", fix) from None
    except httpx.HTTPError as error:
        raise TemporaryError(f"no answer from `{name}`: {redact(str(error)) or type(error).__name__}") from None
