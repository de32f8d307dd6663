import base64
import json
import logging
import time
from email.utils import formatdate
from urllib.parse import parse_qsl

import pytest

from downwind.producers.retrying import asked_wait
from downwind.project.manifest import dump_manifest
from support.web_mocks import Recorder

SECRET = "s3cr3t +/=value"
BASIC = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
ROW = [{"id": 1}]


def test_each_way_of_signing_in_reaches_every_page_and_no_message(api, project, monkeypatch, caplog):
    monkeypatch.setenv("VALUE", SECRET)
    host = api.url.removeprefix("http://")
    stored = {"conn_type": "http", "host": f"{api.url}/v1", "extra": {"Authorization": f"Token {SECRET}", "timeout": 5}}
    monkeypatch.setenv("AIRFLOW_CONN_STORED", json.dumps(stored))
    project.write("downwind.yml", f"name: shop\nconnections:\n  own: http://me:${{VALUE}}@{host}/v1\n")
    ways = {
        "bearer": ("auth: {type: bearer, token: '${VALUE}'}", None, "Authorization", f"Bearer {SECRET}"),
        "header": ("auth: {type: api_key, key: '${VALUE}', header: X-Key}", None, "X-Key", SECRET),
        "query": ("auth: {type: api_key, key: '${VALUE}', param: k}", None, "k", SECRET),
        "basic": ("auth: {type: basic, user: me, password: '${VALUE}'}", None, "Authorization", BASIC),
        "login": ("", "own", "Authorization", BASIC),
        "password": ("auth: bearer", "own", "Authorization", f"Bearer {SECRET}"),
        "extra": ("", "stored", "Authorization", f"Token {SECRET}"),
    }
    for name, (auth, connection, _, _) in ways.items():
        where = f"url: {name}, connection: {connection}" if connection else f"url: URL/v1/{name}"
        api.source(f"{where}, params: {{sort_key: updated_at}}, {auth}", name=name)

    def answer(request):
        if "page" in request.query:
            return 400, {"echo": [request.target, request.query, request.headers.get("Authorization")]}
        return 200, ROW, ("Link", '<?page=2>; rel="next"')

    api.answer = answer
    with caplog.at_level(logging.DEBUG):
        done = project.cli("run", "--json")
    for name, (_, _, place, value) in ways.items():
        assert [{**own.headers, **own.query}[place] for own in api.to(f"/v1/{name}")] == [value, value]
    assert done.output.count("400 Bad Request") >= len(ways)
    said = done.output + caplog.text + str(project.rows("from downwind.loads")) + dump_manifest(project.load())
    assert "s3cr3t" not in said
    assert BASIC[6:] not in said


def test_a_token_is_fetched_once_and_again_when_it_is_refused(api, project, monkeypatch):
    def answer(request):
        if request.path == "/token":
            return 200, {"access_token": f"token-{len(api.to('/token'))}", "expires_in": "3600"}
        page = int(request.query["page"])
        if page == 3 and request.headers["Authorization"] == "Bearer token-1":
            return 401, {}
        return 200, [{"id": page}] if page < 4 else []

    monkeypatch.setenv("VALUE", SECRET)
    api.answer = answer
    auth = "type: oauth, token_url: URL/token, client_id: me, client_secret: '${VALUE}', token_params: {scope: read}"
    api.source(f"url: URL/t, paging: page, auth: {{{auth}}}")
    project.build()
    assert api.ids() == [1, 2, 3]
    form = {"grant_type": "client_credentials", "scope": "read", "client_id": "me", "client_secret": SECRET}
    assert [dict(parse_qsl(own.content.decode())) for own in api.to("/token")] == [form, form]

    extra = {"token_url": f"{api.url}/token", "client_id": "me", "client_secret": "word1234", "scope": ["a", "b"]}
    monkeypatch.setenv("AIRFLOW_CONN_STORED", json.dumps({"conn_type": "http", "host": api.url, "extra": extra}))
    api.source("url: t, paging: page", connection="stored")
    project.build()
    assert api.to("/token")[-1].headers["Authorization"] == f"Basic {base64.b64encode(b'me:word1234').decode()}"
    assert dict(parse_qsl(api.to("/token")[-1].content.decode()))["scope"] == "a b"
    assert "word1234" not in str(api.to("/t"))


def test_nothing_is_sent_to_another_server(api, project):
    with Recorder() as other:
        api.script = {"/link": [(200, ROW, ("Link", f'<{other.url}/t>; rel="next"'))], "/moved": [(301, {})]}
        api.script["/elsewhere"] = [(200, ROW)]  # Where the mock redirects to.
        api.source("url: URL/link", name="link")
        api.source("url: URL/moved", name="moved")
        project.write("downwind.yml", f"name: shop\nconnections: {{own: '{api.url}'}}\n")
        api.source(f"url: {other.url}/t", name="own", connection="own")
        results = project.run()
    assert "leads on to another server" in results["raw.link"].problem.message
    assert "is not on the server of `own`" in results["raw.own"].problem.message
    assert (other.requests, api.ids("moved")) == ([], [1])


def test_passing_faults_are_tried_again_and_others_are_not(api, project):
    used_up = ("X-RateLimit-Remaining", "0"), ("X-RateLimit-Reset", "1700000000")
    faults = [(429, {}, ("Retry-After", "0.3")), (503, {}), None, (200, b'[{"id"'), (403, {}, *used_up)]
    api.script = {
        "/t": [*faults, (200, ROW)],
        "/down": [(500, {})] * 9,
        "/slow": [(429, {}, ("Retry-After", "3600"))],
        "/bad": [(403, {})],
    }
    for name in ("t", "down", "slow", "bad"):
        api.source(f"url: URL/{name}", name=name)
    results = project.run()
    assert (api.ids(), results["raw.t"].load.extract_seconds >= 0.3) == ([1], True)
    assert {name: (len(api.to(f"/{name}")), results[f"raw.{name}"].temporary) for name in ("down", "slow", "bad")} == {
        "down": (6, True),
        "slow": (1, True),
        "bad": (1, False),
    }
    assert "it asks for a wait of 1 h" in results["raw.slow"].problem.message


def test_the_tables_timeout_ends_a_wait(api, project):
    api.script = {"/t": [(429, {}, ("Retry-After", "200"))]}
    api.source("url: URL/t", "timeout: 1s")
    assert "timeout" in str(project.failure().problem)


def test_a_wait_may_be_a_date():
    assert asked_wait({"Retry-After": formatdate(time.time() + 500, usegmt=True)}) == pytest.approx(500, abs=60)
    assert [asked_wait({"Retry-After": text}) for text in ("soon", "nan", "-1")] == [None, None, 0]


REFUSED = {
    f"url: URL, auth: {{type: bearer, token: {SECRET}}}": "has a secret typed into it",
    f"url: URL, headers: {{X-Api-Key: {SECRET}}}": "has a secret typed into it",
    "url: 'URL?key=s3cr3t12'": "has a secret typed into it",
    "url: 'https://me:s3cr3t@example.test'": "has a login in it",
    "url: orders": "is not a whole address",
    "url: URL, auth: bearer": "lacks its `token`",
    "url: URL, paging: cursor": "needs the next page's cursor",
    "url: URL, paging: {type: ofset}": "did you mean `offset`?",
    "url: URL, paging: {type: page, nxt: a}": "did you mean `next`?",
    "url: URL, rows: $.data": "is not a JMESPath",
    "url: URL, params: {since: $watermark}": "needs a cursor",
    "url: URL, params: {q: at > $watermark}": "a first load needs a value",
}


def test_bad_settings_are_refused_without_repeating_a_secret(api, project):
    for at, settings in enumerate(REFUSED):
        api.source(settings, name=f"t{at}")
    errors = {problem.file: str(problem) for problem in project.errors()}
    for at, text in enumerate(REFUSED.values()):
        assert text in errors[f"tables/raw/t{at}.yml"]
    assert "s3cr3t" not in str(errors)


FUNCTIONS = """
import urllib.request
import httpx, requests
from downwind.errors import TemporaryError

def by_httpx(cursor):
    yield {"id": 0}
    yield httpx.get("URL/by_httpx").raise_for_status().json()

def by_requests(cursor):
    yield {"id": 0}
    try:
        (response := requests.get("URL/by_requests")).raise_for_status()
    except requests.RequestException as error:
        raise RuntimeError("the service's own client") from error
    yield response.json()

def by_urllib(cursor):
    urllib.request.urlopen("URL/by_urllib").close()
    yield [{"id": 0}, {"id": 1}]

def by_saying_so(cursor):
    httpx.get("URL/by_saying_so")
    raise TemporaryError("the export is not ready")

def not_found(cursor):
    httpx.get("URL/not_found").raise_for_status()
"""


def test_a_function_that_meets_a_passing_fault_is_called_again_from_the_start(api, project):
    clients = ("by_httpx", "by_requests", "by_urllib")
    api.script = {f"/{name}": [None, (429, {}, ("Retry-After", "0")), (200, ROW)] for name in clients}
    api.script["/not_found"] = [(404, {})] * 3
    project.write("calls.py", FUNCTIONS.replace("URL", api.url))
    for name in (*clients, "by_saying_so", "not_found"):
        project.write(f"tables/raw/{name}.yml", f"from: {{python: 'calls.py:{name}'}}")
    results = project.run()
    assert [api.ids(name) for name in clients] == [[0, 1]] * 3
    assert (len(api.to("/by_saying_so")), len(api.to("/not_found"))) == (3, 1)
    assert (results["raw.by_saying_so"].temporary, results["raw.by_saying_so"].problem.file) == (True, "calls.py")
