"""OAuth 2's client credentials grant (RFC 6749, section 4.4), for sources and for workflows' steps.

It sends nothing itself, as each of those has its own limits and retries.
"""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote_plus

import httpx

from downwind.errors import UsageError, listed
from downwind.redaction import remember

_FORM_FIELDS = ("scope", "audience", "resource")
EXTRAS = {"token_url", "client_id", "client_secret", "auth_method", *_FORM_FIELDS}
"""Those of a connection that describe the grant."""

_METHODS = ("client_secret_basic", "client_secret_post")
# Servers have many names for a bearer token, so only the types that are known to need more than a header are refused.
_NOT_BEARER = ("mac", "dpop", "pop", "n_a")
# So that a token does not expire on its way.
_MARGIN_SECONDS = 30


@dataclass(frozen=True)
class ClientCredentials:
    token_url: str
    client_id: str
    client_secret: str = field(repr=False)
    form: Mapping[str, Any] = field(repr=False)
    """Further fields of the request, such as `scope`."""
    in_body: bool
    """Whether the id and the secret go in the form, and not in a header."""

    @classmethod
    def of_connection(cls, name: str, login: str, password: str, extras: Mapping[str, Any]) -> Self:
        client_id, secret = str(extras.get("client_id", login)), str(extras.get("client_secret", password))
        if not (client_id and secret):
            fix = "give it the client's id as its login, and the client's secret as its password"
            raise UsageError(f"`{name}` has a `token_url`, but no client id and secret", fix)
        if (method := extras.get("auth_method", _METHODS[0])) not in _METHODS:
            raise UsageError(f"`{name}` has an unknown `auth_method`", f"use one of {listed(_METHODS)}")
        form = {key: _list_or_text(extras[key]) for key in _FORM_FIELDS if key in extras}
        if isinstance(form.get("scope"), list):
            form["scope"] = " ".join(map(str, form["scope"]))
        return cls(str(extras["token_url"]), client_id, secret, form, method == "client_secret_post")

    def request(self) -> httpx.Request:
        """It has none of a connection's headers, which are meant for another server."""
        form = {"grant_type": "client_credentials", **self.form}
        form |= {"client_id": self.client_id, "client_secret": self.client_secret} if self.in_body else {}
        headers = {"Accept": "application/json", "User-Agent": "downwind"}
        request = httpx.Request("POST", self.token_url, data=form, headers=headers)
        if not self.in_body:
            next(httpx.BasicAuth(quote_plus(self.client_id), quote_plus(self.client_secret)).auth_flow(request))
        encoded = request.headers.get("Authorization", "").removeprefix("Basic ")
        remember([self.client_secret, quote_plus(self.client_secret), encoded])
        return request


@dataclass(frozen=True)
class Token:
    text: str = field(repr=False)
    _renew_at: float

    @classmethod
    def from_answer(cls, answer: Any, source: str) -> Self:
        """`source` is what an error calls the token endpoint."""
        given = answer if isinstance(answer, dict) else {}
        text, kind = given.get("access_token"), str(given.get("token_type")).lower()
        if not (isinstance(text, str) and re.fullmatch(r"[ -~]+", text := text.strip())) or kind in _NOT_BEARER:
            raise UsageError(f"{source} gave no bearer token", "give the address of an OAuth 2 token endpoint")
        remember([text, quote_plus(text)])
        seconds = math.inf
        with suppress(KeyError, TypeError, ValueError):
            seconds = float(given["expires_in"])
        return cls(text, time.monotonic() + max(seconds - _MARGIN_SECONDS, seconds / 2))

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() < self._renew_at

    def sign(self, request: httpx.Request) -> None:
        request.headers["Authorization"] = f"Bearer {self.text}"


def _list_or_text(extra: Any) -> Any:
    """Where a connection's extras are all text, a list arrives as its JSON."""
    with suppress(ValueError):
        return json.loads(extra) if isinstance(extra, str) and extra.startswith("[") else extra
    return extra
