"""A source's settings, its connection and the environment, made into its first request."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, tzinfo
from decimal import Decimal
from typing import Any
from urllib.parse import quote, quote_plus

import httpx

from downwind.errors import DownwindError
from downwind.producers.rest.airflow_extras import header_extras, is_header_value
from downwind.producers.rest.bodies import decode
from downwind.project.connection import VARIABLE, Connection
from downwind.project.rest_settings import NAMES_A_SECRET, WATERMARK, Rest
from downwind.redaction import remember
from downwind.strategies.cursor import CursorValue

_PLACEHOLDER = re.compile(f"{VARIABLE.pattern}|{WATERMARK.pattern}")


@dataclass(frozen=True)
class PageRequest:
    url: httpx.URL
    body: Any = None


def expanded(setting: str, text: str, watermark: str | None = None, escape: Callable[[str], str] = str) -> str:
    """With each ${NAME} and `$watermark` replaced, in one pass, so that no value is taken for a placeholder."""

    def value(found: re.Match[str]) -> str:
        if (name := found[1]) is None:
            return found[0] if watermark is None else escape(watermark)
        if not (own := os.environ.get(name, "").strip()):
            raise DownwindError(f"`{setting}` needs the environment variable {name}", f"export {name}")
        if setting not in ("url", "token_url") or NAMES_A_SECRET.search(name):
            keep_secret(own)
        return escape(own)

    return _PLACEHOLDER.sub(value, text)


def keep_secret(text: str) -> str:
    remember([text, quote_plus(text, errors="replace")])
    return text


def watermark_text(value: CursorValue, form: str, zone: tzinfo) -> str:
    """A time is rounded down, which at worst reads some rows again."""
    if not isinstance(value, date):
        return f"{value:f}" if isinstance(value, Decimal) else str(value)
    if form == "iso":
        whole = value.isoformat(timespec="seconds") if isinstance(value, datetime) else value.isoformat()
        return whole.replace("+00:00", "Z")
    if "%" in form:
        return value.strftime(form)
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    since_1970 = moment.replace(tzinfo=moment.tzinfo or zone) - datetime(1970, 1, 1, tzinfo=UTC)
    milliseconds = since_1970 // (1000 * since_1970.resolution)
    return str(milliseconds if form == "unix_ms" else milliseconds // 1000)


def first_request(rest: Rest, connection: Connection | None, watermark: str | None) -> PageRequest:
    address, mark, query = rest.url.partition("?")
    address = expanded("url", address, watermark and quote(watermark, safe=""))
    url = address_of("url", address + mark + expanded("params", query, watermark, quote_plus), connection)
    sent = [(name, value) for name, value in rest.parameters() if watermark is not None or value != "$watermark"]
    url = with_parameters(url, [(name, expanded(name, value, watermark)) for name, value in sent])
    if rest.body is None:
        return PageRequest(url)
    try:
        return PageRequest(url, decode(expanded("body", rest.body, watermark, lambda text: json.dumps(text)[1:-1])))
    except ValueError:
        raise DownwindError("`body` is not JSON once its placeholders are replaced", "put them in quotes") from None


def address_of(setting: str, text: str, connection: Connection | None) -> httpx.URL:
    try:
        if connection and not re.match(r"https?://", text, re.IGNORECASE):
            text = f"{base_url(connection)}/{text.lstrip('/')}"
        url = httpx.URL(text)
    except (httpx.InvalidURL, UnicodeError):
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo:
        fix = "write it like https://api.example.com/v1/orders, and give any login under `auth`"
        raise DownwindError(f"`{setting}` is not the address of an API", fix)
    return url


def base_url(connection: Connection) -> str:
    """In Airflow the host may be a whole URL, and the schema, which is our `path`, may be the scheme."""
    is_scheme = connection.path in ("http", "https")
    host = f"[{connection.host}]" if connection.host.count(":") > 1 and "/" not in connection.host else connection.host
    url = httpx.URL(host if "://" in host else f"{connection.path if is_scheme else connection.kind}://{host}")
    path = "" if is_scheme else connection.path
    return f"{str(url.copy_with(port=connection.port or url.port)).rstrip('/')}/{path}".rstrip("/")


def headers_of(rest: Rest, connection: Connection | None) -> httpx.Headers:
    extras = connection.options if connection and connection.from_airflow else {}
    headers = httpx.Headers({"Accept": "application/json", "User-Agent": "downwind"})
    for name, value in header_extras(extras).items():
        headers[name] = header_value(name, keep_secret(value) if NAMES_A_SECRET.search(name) else value)
        remember(value.split()[1:] if name.lower() == "authorization" else [])
    for name, value in rest.headers.items():
        headers[name] = header_value(name, expanded(name, value))
    return headers


def header_value(name: str, text: str) -> str:
    if not is_header_value(text := text.strip()):
        raise DownwindError(f"the header `{name}` holds a line break, or what is not ASCII", "correct its value")
    return text


def with_parameters(url: httpx.URL, parameters: list[tuple[str, str]]) -> httpx.URL:
    """The URL's other parameters stay exactly as they were written, since some APIs sign them."""
    if not parameters:
        return url
    names = {name for name, _ in parameters}
    kept = [part for part in url.query.decode().split("&") if part and names.isdisjoint(httpx.QueryParams(part))]
    added = (f"{quote(name, safe='')}={quote(value, safe='', errors='replace')}" for name, value in parameters)
    return url.copy_with(query="&".join([*kept, *added]).encode())


def same_server(one: httpx.URL, other: httpx.URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)
