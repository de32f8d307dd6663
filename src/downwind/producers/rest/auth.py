"""Signing in."""

import base64
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import httpx

from downwind.errors import DownwindError
from downwind.producers.rest.endpoint import address_of, expanded, header_value, keep_secret, with_parameters
from downwind.producers.rest.oauth import ClientCredentials, Token
from downwind.project.connection import Connection
from downwind.project.rest_settings import Auth


class Login:
    """Adds credentials to a request. This one has none."""

    def sign(self, request: httpx.Request) -> None:
        pass

    def renew(self) -> bool:
        """After a 401: whether other credentials can be had."""
        return False


class _InHeader(Login):
    def __init__(self, name: str, value: str):
        self._name, self._value = name, header_value(name, value)

    def sign(self, request: httpx.Request) -> None:
        request.headers[self._name] = self._value


class _InQuery(Login):
    def __init__(self, name: str, value: str):
        self._parameter = name, value

    def sign(self, request: httpx.Request) -> None:
        request.url = with_parameters(request.url, [self._parameter])


class _WithToken(Login):
    def __init__(self, grant: ClientCredentials, connection: Connection | None, ask: Callable[[httpx.Request], Any]):
        self._grant = replace(grant, token_url=str(address_of("token_url", grant.token_url, connection)))
        self._ask = ask
        self._token: Token | None = None

    def sign(self, request: httpx.Request) -> None:
        if not (self._token and self._token.is_fresh):
            self._token = Token.from_answer(self._ask(self._grant.request()), "`token_url`")
        self._token.sign(request)

    def renew(self) -> bool:
        self._token = None
        return True


def login_for(auth: Auth | None, connection: Connection | None, ask: Callable[[httpx.Request], Any]) -> Login:
    """`ask` sends a request for a token, and gives the answer's JSON."""
    user, password = (connection.user, connection.password) if connection else ("", "")
    if connection and (extras := connection.options).get("token_url"):
        if auth is None:
            return _WithToken(ClientCredentials.of_connection(connection.name, user, password, extras), connection, ask)
        user, password = extras.get("client_id", user), extras.get("client_secret", password)
    if auth is None:
        if password and not user:
            raise DownwindError("the connection has a password and no login", "say how to send it, like `auth: bearer`")
        return _basic(user, password) if user else Login()

    def given(setting: str, otherwise: str) -> str:
        if (text := getattr(auth, setting)) is not None:
            return expanded(setting, text)
        if not otherwise and setting in auth.needs:
            fix = f'give the connection its login and password, or add `{setting}: "${{NAME}}"`'
            raise DownwindError(f"neither `auth` nor the connection has the `{setting}`", fix)
        return otherwise

    match auth.type:
        case "bearer":
            return _InHeader("Authorization", f"Bearer {keep_secret(given('token', password))}")
        case "api_key":
            key = keep_secret(given("key", password))
            return _InHeader(auth.header, key) if auth.header else _InQuery(auth.param or "", key)
        case "basic":
            return _basic(given("user", user), given("password", password))
    client = given("client_id", user), given("client_secret", password)
    form = {name: expanded(name, text) for name, text in auth.token_params.items()}
    grant = ClientCredentials(given("token_url", ""), *client, form, in_body=auth.client_auth == "body")
    return _WithToken(grant, connection, ask)


def _basic(user: str, password: str) -> Login:
    # Some APIs take their key as the user's name, with no password or a stand-in.
    keep_secret(password if len(password) > 1 else user)
    pair = base64.b64encode(f"{user}:{password}".encode(errors="replace")).decode()
    return _InHeader("Authorization", f"Basic {keep_secret(pair)}")
