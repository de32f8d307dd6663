"""The `http` step."""

import json
import re
from contextlib import suppress
from email.message import Message
from typing import Annotated, Any, Literal
from urllib.parse import quote, unquote, urlencode

import httpx
from pydantic import AfterValidator, Field

from downwind.errors import UsageError
from downwind.producers.rest.airflow_extras import is_header_value
from downwind.project.values import invalid
from downwind.redaction import redact
from downwind.workflows import limits
from downwind.workflows.context import StepContext
from downwind.workflows.execution import checked_outputs
from downwind.workflows.expressions import as_text
from downwind.workflows.plugins import Argument, ConnectionName, Options, Outputs, StepError, StepType, Unexpanded
from downwind.workflows.steps.http_client import client_for
from downwind.workflows.steps.http_oauth import TokenAuth

_ESCAPES_BASE = re.compile(r"^[/\\]{2}|^[A-Za-z][\w+.-]*:[/\\]|(^|[/\\])\.\.($|[/\\;])")
_PATH_FIX = "write a path below the connection's URL, like /jobs/7, with no host and no `..`"
_BODY_BYTES = limits.OUTPUT_BYTES // 2
_TIMEOUT_SECONDS = 3600
_FORM = "application/x-www-form-urlencoded"
# These find fault with the request itself. Others, such as 404 and 409, may change with what the server holds.
_NOT_RETRIED = (400, 405, 406, 410, 411, 413, 414, 415, 422, 431)


def _escapes_base(path: str) -> bool:
    return bool(_ESCAPES_BASE.search(unquote(path.partition("?")[0])))


def _relative(path: str) -> str:
    if _escapes_base(path):
        raise invalid("the path is not relative", _PATH_FIX)
    return path


def _header(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name) or name.lower() in ("host", "content-length", "transfer-encoding"):
        raise invalid("this header cannot be set", "remove it")
    return name


def _header_value(text: str) -> str:
    if not is_header_value(text):
        raise invalid("a header's value can hold only printable ASCII", "percent-encode it, or send it in the body")
    return text.strip()


class HttpOptions(Options):
    connection: ConnectionName
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"] = "GET"
    path: Annotated[Unexpanded, AfterValidator(_relative)] = "/"
    """Below the connection's URL. The values of expressions are percent-encoded."""
    query: dict[str, Argument] = {}
    headers: dict[Annotated[str, AfterValidator(_header)], Annotated[Argument, AfterValidator(_header_value)]] = {}
    body: Any = None
    """Sent as JSON. With a Content-Type header, text is sent as it is, and for a form an object is encoded."""
    expect: list[Annotated[int, Field(ge=200, le=599)]] = []
    """The statuses that are a success; by default, any 2xx."""


class Http(StepType[HttpOptions]):
    """Makes one HTTP request."""

    options = HttpOptions
    outputs = ("status", "body", "truncated")

    def run(self, options: HttpOptions, context: StepContext) -> Outputs:
        path = context.expand(options.path, lambda value: quote(as_text(value), safe=""))
        if _escapes_base(path):
            raise UsageError("once expanded, the path is not relative", _PATH_FIX)
        content = b""
        with client_for(options.connection, context.connection(options.connection), _TIMEOUT_SECONDS) as client:
            request = client.build_request(options.method, f"/{path.lstrip('/')}", **_body(options, client.headers))
            request.url = request.url.copy_merge_params(options.query) if options.query else request.url
            request.headers.update({"Idempotency-Key": context.key})
            request.headers.update(options.headers)
            response = client.send(request, stream=True)
            for chunk in response.iter_bytes():
                if len(content := content + chunk) > _BODY_BYTES:
                    break
            response.close()
        status, truncated = response.status_code, len(content) > _BODY_BYTES
        text = _decoded(content[:_BODY_BYTES], response.encoding or "utf-8")
        if isinstance(client.auth, TokenAuth):
            # A server may repeat a request's headers, and the token is not the workflow's to see.
            text = text.replace(client.auth.token.text, "***")
        context.log.info("%s %s: %s", options.method, path, status)
        outputs = self._outputs(status, text, truncated, "json" in response.headers.get("Content-Type", "").lower())
        if not (status in options.expect if options.expect else response.is_success):
            message = f"`{options.connection}` answered {status}: {' '.join(redact(text).split())[:300]}"
            # A refusal may repeat the credentials that it refused.
            shown = outputs if redact(text) == text else self._outputs(status, redact(text), truncated, False)
            raise StepError(message, outputs=shown, retry=status not in _NOT_RETRIED)
        return outputs

    def _outputs(self, status: int, text: str, truncated: bool, is_json: bool) -> Outputs:
        # A request that worked must not fail for its answer, whose JSON may hold what no output can, such as NaN.
        if is_json and not truncated:
            with suppress(ValueError, RecursionError, UsageError):
                return checked_outputs(self, {"status": status, "body": json.loads(text), "truncated": False})
        with suppress(UsageError):
            return checked_outputs(self, {"status": status, "body": text, "truncated": truncated})
        # Escapes can make text six times its size.
        return {"status": status, "body": text[: limits.OUTPUT_BYTES // 8], "truncated": True}


def _body(options: HttpOptions, of_connection: httpx.Headers) -> dict[str, Any]:
    """As arguments of a request."""
    body, own = options.body, httpx.Headers(options.headers).get("Content-Type")
    declared = Message()
    declared["Content-Type"] = own or of_connection.get("Content-Type", "application/json")
    kind, charset = declared.get_content_type(), declared.get_content_charset("utf-8")
    try:
        if isinstance(body, dict) and kind == _FORM:
            lists = {name: value if isinstance(value, list) else [value] for name, value in body.items()}
            pairs = [(name, as_text(value)) for name, values in lists.items() for value in values]
            return {"content": urlencode(pairs, encoding=charset)}
        # A JSON Content-Type on the connection applies to all its steps, and does not mean that this text is JSON.
        if isinstance(body, str) and (own or "json" not in kind):
            return {"content": body.encode(charset)}
    except (LookupError, UnicodeError):
        raise UsageError(f"the body cannot be written in charset `{charset}`", "use `charset=utf-8`") from None
    return {"json": body}


def _decoded(content: bytes, charset: str) -> str:
    try:
        # Some charsets can spell half of a surrogate pair.
        return content.decode(charset, "replace").encode(errors="replace").decode()
    except (LookupError, UnicodeError):
        return content.decode(errors="replace")
