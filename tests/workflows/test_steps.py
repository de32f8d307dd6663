"""The built-in step types, through the test kit."""

import json
import logging
import signal
import threading
from base64 import b64encode
from urllib.parse import parse_qsl

import pytest

from downwind.errors import DownwindError, UsageError
from downwind.workflows import Connection
from downwind.workflows.steps import livy as livy_module
from downwind.workflows.steps.wait import Wait
from downwind.workflows.testing import run_step
from support.databases import Database
from support.web_mocks import Livy, Recorder
from support.workflows import AWKWARD

pytestmark = pytest.mark.slow

PARAMS = {"text": AWKWARD + "${params.number}", "number": 7, "object": {"a": [1, None]}}


def shell(script, *arguments):
    return run_step("command", {"args": ["sh", "-c", script, "sh", *arguments]}, params=PARAMS)


def test_a_command_gets_its_arguments_as_typed_and_expanded_once(tmp_path):
    arguments = [AWKWARD, "${params.text}", "${params.object}", "n=${params.object.a.0}", "$${params.text}", ""]

    shell(f"printf '%s\\0' \"$@\" > {tmp_path}/seen", *arguments)

    expected = [AWKWARD, PARAMS["text"], '{"a": [1, null]}', "n=1", "${params.text}", ""]
    assert (tmp_path / "seen").read_text().split("\0")[:-1] == expected


def test_a_command_reports_outputs_by_file_or_line_and_sees_no_connection(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_PAYROLL", "postgresql://secret")

    assert shell('echo "{\\"seen\\": \\"$AIRFLOW_CONN_PAYROLL\\"}" > "$DOWNWIND_OUTPUT"') == {"seen": ""}
    assert shell("""printf '\\377\\n'; echo 'DOWNWIND_OUTPUT {"n": 1}'""") == {"n": 1}


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo no space left; exit 3", "exited with 3, after: no space left"),
        ("echo DOWNWIND_OUTPUT 5", "not a JSON object"),
        ("""echo 'DOWNWIND_OUTPUT {"n": NaN}'""", "not JSON"),
        ("""printf 'DOWNWIND_OUTPUT {"n": "%070000d"}' 1""", "over the 65,536 allowed"),
    ],
)
def test_a_command_fails_with_its_cause(script, words):
    with pytest.raises(DownwindError, match=words):
        shell(script)


@pytest.mark.parametrize(("printed", "kept"), [('{"n": 1}', {"n": 1}), ('{"n": ', {})])
def test_a_command_that_fails_keeps_what_it_reported(printed, kept):
    with pytest.raises(DownwindError, match="exited with 3") as raised:
        shell(f"echo 'DOWNWIND_OUTPUT {printed}'; exit 3")

    assert raised.value.outputs == kept


@pytest.fixture
def site():
    with Recorder() as server:
        yield server


def call(site, params=PARAMS, extra=(), **options):
    connection = Connection(
        "http", f"{site.url}/base", login="me", password="secret", extra={"X-Team": "ml", **dict(extra)}
    )
    return run_step("http", {"connection": "api", **options}, params=params, connections={"api": connection}, key="k")


def test_http_keeps_values_in_their_places(site):
    body = {"text": "${params.text}", "object": "${params.object}"}

    found = call(
        site, {**PARAMS, "id": "a/b?c#d"}, method="POST", path="jobs/${params.id}?x=1", query={"q": AWKWARD}, body=body
    )

    [request] = site.requests
    assert (request.path, request.query) == ("/base/jobs/a%2Fb%3Fc%23d", {"x": "1", "q": AWKWARD})
    assert {
        "X-Team": "ml",
        "Idempotency-Key": "k",
        "Authorization": "Basic bWU6c2VjcmV0",
    }.items() <= request.headers.items()
    assert found == {"status": 200, "body": {"text": PARAMS["text"], "object": PARAMS["object"]}, "truncated": False}


def test_http_stays_below_its_connection(site):
    site.script["/base/moved"] = [(302, {})]

    with pytest.raises(DownwindError, match="not relative"):
        call(site, {"id": ".."}, path="/${params.id}/admin")
    with pytest.raises(DownwindError, match="answered 302"):
        call(site, path="/moved")
    assert [request.path for request in site.requests] == ["/base/moved"]


def test_http_cuts_a_long_answer_short(site):
    site.script["/base/"] = [(404, b"\x01" * 1_000_000)]

    assert call(site, expect=[404])["truncated"]


@pytest.mark.parametrize(
    ("body", "own", "of_connection", "sent"),
    [
        ("a,é\n", None, None, '"a,é\\n"'.encode()),
        ("a,é\n", "text/csv", None, "a,é\n".encode()),
        ("é", "text/plain; charset=ISO-8859-1", None, b"\xe9"),
        ('{"n": ${params.number}}', "application/json", None, b'{"n": 7}'),
        ("<a/>", None, "application/xml", b"<a/>"),
        ("a", None, "application/json", b'"a"'),
        ({"a": [1, True], "b": "x&y"}, "application/x-www-form-urlencoded", None, b"a=1&a=true&b=x%26y"),
        ([1], "application/vnd.api+json", None, b"[1]"),
    ],
)
def test_http_writes_its_body_as_the_content_type_says(site, body, own, of_connection, sent):
    site.script["/base/"] = [(200, {})]
    headers, extra = ({"content-type": kind} if kind else {} for kind in (own, of_connection))

    call(site, extra=extra, method="POST", body=body, headers=headers)

    [request] = site.requests
    kinds = [value for name, value in request.headers.items() if name.lower() == "content-type"]
    assert (request.content, kinds) == (sent, [own or of_connection or "application/json"])


@pytest.mark.parametrize(
    "text", ['{"a": NaN}', "[1e999]", '"\\ud800"', "[" * 40 + "]" * 40, "[" * 9000, "{"], ids=lambda text: text[:12]
)
def test_http_gives_json_that_cannot_be_an_output_as_text(site, text):
    site.script["/base/"] = [(200, text.encode())]

    assert call(site) == {"status": 200, "body": text, "truncated": False}


def test_http_names_an_extra_that_cannot_be_a_header(site):
    with pytest.raises(DownwindError, match=r"extra `City` of `api` .* only printable ASCII"):
        call(site, extra={"City": "Zürich"})


@pytest.mark.parametrize(("status", "is_final"), [(400, True), (422, True), (404, False), (429, False), (503, False)])
def test_http_is_not_retried_when_the_request_itself_is_at_fault(site, status, is_final):
    site.script["/base/"] = [(status, {"why": "no"})]

    with pytest.raises(DownwindError, match=f"answered {status}") as raised:
        call(site)

    assert raised.value.retry != is_final
    assert raised.value.outputs == {"status": status, "body": {"why": "no"}, "truncated": False}


def token(text, **more):
    return 200, {"access_token": text, "token_type": "Bearer", **more}


@pytest.mark.parametrize(
    ("extra", "basic", "form"),
    [
        ({"scope": ["read", "write"]}, b"me:secret", {"scope": "read write"}),
        ({"client_id": "a:b", "client_secret": "c+d é"}, b"a%3Ab:c%2Bd+%C3%A9", {}),
        (
            {"auth_method": "client_secret_post", "audience": "api"},
            None,
            {"audience": "api", "client_id": "me", "client_secret": "secret"},
        ),
    ],
)
def test_http_trades_client_credentials_for_a_token(site, extra, basic, form):
    site.script["/token"] = [token("t0ken-one", expires_in=0)]

    call(site, extra={"token_url": f"{site.url}/token", **extra})

    asked, made = site.requests
    assert dict(parse_qsl(asked.content.decode())) == {"grant_type": "client_credentials", **form}
    assert asked.headers.get("Authorization") == (basic and f"Basic {b64encode(basic).decode()}")
    assert "X-Team" not in asked.headers
    assert made.headers["Authorization"] == "Bearer t0ken-one"
    assert not {"token_url", *extra} & made.headers.keys()


def test_a_token_is_kept_until_it_expires_or_is_refused_and_is_never_shown(site, caplog):
    extra = {"token_url": f"{site.url}/token", "scope": "kept"}
    site.script["/token"] = [token("t0ken-a", expires_in="0"), token("t0ken-b"), token("t0ken-c", expires_in=3600)]
    site.script["/base/"] = [(200, {}), (200, {}), (401, {}), (200, {"seen": "t0ken-c"}), (500, {"bad": "t0ken-c"})]

    with caplog.at_level("DEBUG"):
        bodies = [call(site, extra=extra, method="POST", body=1)["body"] for _ in range(3)]
        with pytest.raises(DownwindError, match="answered 500") as raised:
            call(site, extra=extra)

    assert [request.headers["Authorization"][-1] for request in site.to("/base/")] == list("abbcc")
    assert site.to("/base/")[3].content == b"1"
    assert "t0ken" not in f"{bodies} {raised.value} {caplog.text}"


@pytest.mark.parametrize(
    ("answer", "words", "is_final"),
    [
        ((401, {"error": "invalid_client", "error_description": "secret is wrong"}), r"invalid_client \*\*\* is", True),
        ((302, {}), "answered 302", True),
        ((503, b"<html>"), "answered 503", False),
        (None, "no answer", False),
        ((200, [1]), "no bearer token", True),
        (token("a\r\nb"), "no bearer token", True),
        (token("abcd", token_type="mac"), "no bearer token", True),
    ],
)
def test_no_request_is_made_without_a_token(site, answer, words, is_final):
    site.script["/token"] = [answer]

    with pytest.raises(DownwindError, match=words) as raised:
        call(site, extra={"token_url": f"{site.url}/token", "scope": "refused"})

    assert (isinstance(raised.value, UsageError), len(site.requests)) == (is_final, 1)


@pytest.mark.parametrize(("given", "seconds"), [("10m", 600), (0.5, 0.5), ("1.50", 1.5)])
def test_wait_takes_a_number_or_a_duration(given, seconds):
    assert Wait().run(Wait.options(seconds=given), None).seconds == seconds


@pytest.fixture(params=["duckdb", "postgres"])
def query(request, tmp_path, monkeypatch):
    def run(sql):
        return run_step("sql", {"connection": "dw", "sql": sql}, params=PARAMS, connections={"dw": Connection("any")})

    if request.param == "duckdb":
        monkeypatch.setenv("AIRFLOW_CONN_DW", f"duckdb:///{tmp_path}/dw.duckdb")
        yield run
        with pytest.raises(DownwindError, match="disabled"):
            run(f"from read_text('{__file__}')")
    else:
        monkeypatch.setenv("AIRFLOW_CONN_DW", Database(request.getfixturevalue("postgres_server")).url)
        yield run


def test_sql_binds_values_and_runs_a_list_as_one(query):
    query(["create table t (text text, n int)", "insert into t values (${params.text}, ${params.number})"])
    with pytest.raises(DownwindError, match="nowhere"):
        query(["delete from t", "select * from nowhere"])

    found = query(
        [
            "select 1",
            "select text, cast(1.10 as decimal(5, 2)) as d, date '2030-01-31' as on_day, '5% {{ x }}' as raw "
            "from t where n = ${params.number}",
        ]
    )

    assert found["rows"] == [{"text": PARAMS["text"], "d": "1.10", "on_day": "2030-01-31", "raw": "5% {{ x }}"}]
    assert (found["value"], found["row_count"]) == (PARAMS["text"], 1)
    many = query("select * from generate_series(1, 250)")
    assert (len(many["rows"]), many["row_count"]) == (100, 250)


def test_sql_gives_each_value_unchanged(query):
    expected = {
        "cast(0 as decimal(18, 8))": "0.00000000",
        "cast(-0.00000001 as decimal(18, 8))": "-0.00000001",
        "array[cast(0 as decimal(18, 8)), null]": ["0.00000000", None],
        "cast(12345678901234567.89 as decimal(20, 2))": "12345678901234567.89",
        "cast(0.1 as real)": 0.1,
        "cast('NaN' as float8)": "nan",
        "cast('infinity' as date)": "infinity",
        "array[cast('-infinity' as timestamp), timestamp '2030-01-31 10:00']": ["-infinity", "2030-01-31T10:00:00"],
        "date '9999-12-31'": "9999-12-31",
        "date '12000-01-31'": "12000-01-31",
        "time '24:00:00'": "24:00:00",
        "interval '1 year 3 days'": "1 year 3 days",
        "interval '26 hours'": "1 day, 2:00:00",
        "cast('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11' as uuid)": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "cast('ab' as bytea)": "6162",
        "true": True,
        "null": None,
    }
    columns = ", ".join(f"{expression} as c{at}" for at, expression in enumerate(expected))

    found = query(f"select {columns} from generate_series(1, 10250)")

    assert dict(zip(expected, found["row"].values(), strict=True)) == expected
    assert (len(found["rows"]) > 1, found["row_count"]) == (True, 10250)
    assert query("select date '2030-01-31' where false")["rows"] == []


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (
            "duckdb",
            {
                "timestamp_ns '2030-01-31 10:00:00.123456789'": "2030-01-31T10:00:00.123456789",
                "timestamptz '2030-01-31 10:00+02'": "2030-01-31T08:00:00+00:00",
                "timetz '10:00:00+02'": "10:00:00+02:00",
                "{'a b': [interval 1 month], 'n': 1}": {"a b": ["1 month"], "n": 1},
                "map {cast(0 as decimal(18, 8)): cast(0.1 as float)}": {"0.00000000": 0.1},
                "map {[1]: 2}": {"key": [[1]], "value": [2]},
                "(1, date 'infinity')": [1, "infinity"],
                "cast(170141183460469231731687303715884105727 as hugeint)": 2**127 - 1,
                "cast('x' as enum('x', 'y'))": "x",
                "cast('[1.10]' as json)": "[1.10]",
                "cast('101' as bit)": "101",
                "union_value(a := [1])": [1],
                "cast([1.5, 2] as float[2])": [1.5, 2],
            },
        ),
        (
            "postgres",
            {
                "cast('[1.5, 12345678901234567.89, 1e999]' as json)": [1.5, "12345678901234567.89", "1e999"],
                "array[interval '1 month']": ["1 mon"],
                "date '0044-03-15 BC'": "0044-03-15 BC",
                "numrange(0.00000000, 1)": "[0.00000000,1)",
                "cast('NaN' as numeric)": "NaN",
            },
        ),
    ],
    indirect=["query"],
)
def test_sql_gives_the_types_of_one_database_unchanged(query, expected):
    columns = ", ".join(f"{expression} as c{at}" for at, expression in enumerate(expected))
    assert dict(zip(expected, query(f"select {columns}")["row"].values(), strict=True)) == expected


def test_sql_refuses_two_columns_of_one_name_and_undoes_its_list(query):
    query("create table t as select 1 as id")

    with pytest.raises(DownwindError, match="more than one column named `id`"):
        query(["delete from t", "select 1 as id, 2 as id"])

    assert query("select * from t")["row"] == {"id": 1}


class TimeIsUp(BaseException):
    """Raised from a signal handler, as Airflow's timeout is."""


@pytest.mark.parametrize("delay", [0, 0.3])
@pytest.mark.parametrize(
    "endless",
    [
        "select count(*) from generate_series(1, 1000000) a(n), generate_series(1, 1000000) b(n) where a.n + b.n = 1",
        "with recursive r(n) as (select 1 union all select n from r) select count(*) from r",
    ],
    ids=["join", "recursion"],
)
def test_a_timeout_stops_a_query_and_frees_the_warehouse(query, endless, delay, caplog):
    def expire(*_):
        raise TimeIsUp

    def on_statement(record):
        if record.getMessage() == endless:
            threading.Timer(delay, signal.pthread_kill, (threading.main_thread().ident, signal.SIGUSR1)).start()

    query("create table t as select 1 as id")
    log, usual = logging.getLogger("downwind.step"), signal.signal(signal.SIGUSR1, expire)
    log.addFilter(on_statement)
    try:
        with caplog.at_level("INFO", log.name), pytest.raises(TimeIsUp):
            query(["delete from t", endless])
    finally:
        log.removeFilter(on_statement)
        signal.signal(signal.SIGUSR1, usual)

    assert query("delete from t returning id")["value"] == 1


@pytest.fixture
def livy(monkeypatch):
    monkeypatch.setattr(livy_module, "_PAUSE_SECONDS", 0)
    with Livy() as server:
        yield server


def spark(livy, **settings):
    options = {"connection": "livy", "application": "job.py", "args": [AWKWARD], "num_executors": 2, "poll_seconds": 1}
    connection = Connection("livy", "127.0.0.1", livy.server_port)
    return run_step("spark", options, connections={"livy": connection}, key="k", **settings)


def test_livy_is_waited_out_through_overload_a_lost_answer_and_odd_states(livy):
    livy.overloaded = livy.lose_answers = 1
    livy.states["job.py"] = ["not_started", "recovering", "something_new", "running", "success"]

    assert spark(livy)["args"] == [AWKWARD]
    assert [(body["file"], body["numExecutors"]) for body in livy.created] == [("job.py", 2)]


@pytest.mark.parametrize("state", ["dead", "killed", "error"])
def test_a_failed_batch_fails_and_the_next_try_starts_another(livy, state):
    livy.states["job.py"] = [state]
    with pytest.raises(DownwindError, match=f"batch 0 is {state}"):
        spark(livy)
    livy.states.clear()

    assert spark(livy, try_number=2)
    assert spark(livy, try_number=3)
    assert [body["name"] for body in livy.created] == ["downwind-k-1", "downwind-k-2"]


def test_an_id_that_livy_gave_to_another_job_is_not_trusted(livy):
    usual = livy.answer

    def restart_once_started(request):
        answer = usual(request)
        if request.method == "POST":
            livy.restart()
            request.content = json.dumps({"file": "other.py", "name": "other"})
            usual(request)
        return answer

    livy.answer, livy.states = restart_once_started, {"other.py": ["success"]}

    with pytest.raises(DownwindError, match="outcome is unknown"):
        spark(livy)
    assert livy.killed == []


def test_a_batch_that_overruns_is_killed(livy):
    livy.states["job.py"] = ["running"]

    with pytest.raises(TimeoutError):
        spark(livy, seconds=0)
    assert livy.killed == ["job.py"]


def test_a_long_log_warns_that_livy_may_have_dropped_outputs(livy, caplog):
    usual = livy.answer
    livy.answer = lambda request: (200, {"log": ["line"] * 200}) if request.path.endswith("/log") else usual(request)

    assert spark(livy) == {}
    assert "livy.cache-log.size" in caplog.text


def test_a_result_counts_only_if_the_job_wrote_it(livy, s3, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", s3.connection)
    s3.put(result := f"{s3.folder()}/result.json", '{"accuracy": 0.1}')
    options = {"application": "job.py", "connection": "livy", "result": result, "result_connection": "lake"}
    connections = {"lake": Connection("any"), "livy": Connection("livy", livy.url)}

    def run(try_number):
        return run_step("spark", options, connections=connections, key="k", try_number=try_number)

    with pytest.raises(DownwindError, match="from before it"):
        run(1)
    # The next try attaches to the first one's batch, which has by then written it.
    s3.put(result, '{"accuracy": 0.75}')

    assert run(2) == {"accuracy": 0.75}
    assert len(livy.created) == 1
