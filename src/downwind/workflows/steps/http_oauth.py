"""Signs a step's requests with a token, for a connection whose extras have a `token_url`."""

import re
from collections.abc import Generator
from contextlib import suppress
from dataclasses import astuple
from typing import Any

import httpx

from downwind.errors import TemporaryError, UsageError
from downwind.producers.rest.oauth import ClientCredentials, Token
from downwind.redaction import redact
from downwind.workflows.context import Connection

_TIMEOUT_SECONDS = 30

# By all that each was asked for with. Only the triggerer lives long enough to use one twice.
_tokens: dict[str, Token] = {}


class TokenAuth(httpx.Auth):
    def __init__(self, name: str, connection: Connection):
        self._endpoint = f"the `token_url` of `{name}`"
        self._grant = ClientCredentials.of_connection(name, connection.login, connection.password, connection.extra)
        if not re.match(r"https?://", self._grant.token_url):
            raise UsageError(f"{self._endpoint} is not a URL", "begin it with https://")
        self._key = repr(astuple(self._grant))

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        if (kept := _tokens.get(self._key)) and kept.is_fresh:
            self.token = kept
            kept.sign(request)
            # It may have been revoked since.
            if (yield request).status_code != 401:
                return
        asking = self._grant.request()
        asking.extensions["timeout"] = httpx.Timeout(_TIMEOUT_SECONDS).as_dict()
        self.token = _tokens[self._key] = self._token_in((yield asking))
        self.token.sign(request)
        yield request

    def _token_in(self, response: httpx.Response) -> Token:
        answer: dict[str, Any] = {}
        response.read()
        with suppress(ValueError, TypeError):
            answer = dict(response.json())
        if response.is_success:
            return Token.from_answer(answer, self._endpoint)
        said = " ".join(str(answer[key]) for key in ("error", "error_description") if key in answer)
        message = f"{self._endpoint} answered {response.status_code} {' '.join(redact(said).split())[:300]}".strip()
        if response.is_server_error or response.status_code in (408, 429):
            raise TemporaryError(message)
        raise UsageError(message, "correct the connection's client id, secret, `scope` or `auth_method`")
