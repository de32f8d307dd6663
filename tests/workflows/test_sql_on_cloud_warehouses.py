"""The `sql` step on the stand-ins for Redshift, BigQuery and Snowflake. test_steps.py has DuckDB and PostgreSQL."""

import uuid
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from downwind.errors import DownwindError, UsageError
from downwind.workflows import Connection
from downwind.workflows.testing import run_step
from support.databases import Database
from support.redshift import Redshift
from support.snowflake import PASSWORD
from support.workflows import AWKWARD

pytestmark = pytest.mark.long

PARAMS = {"text": AWKWARD, "number": 7, "nothing": None, "list": ["a", "b"]}


def step_on(connection):
    schema = f"step_{uuid.uuid4().hex[:8]}"

    def run(*statements):
        options = {"connection": "dw", "sql": [text.replace("own.", f"{schema}.") for text in statements]}
        return run_step("sql", options, params=PARAMS, connections={"dw": connection})

    run(f"create schema {schema}")
    return run


@pytest.fixture
def snowflake(snowflake_server):
    extra = {"account": "test", "database": "shop", **snowflake_server.options}
    return step_on(Connection("snowflake", login="etl", password=PASSWORD, extra=extra))


@pytest.fixture
def google(bigquery):
    extra = {"project": "shop", "endpoint": bigquery.partition("endpoint=")[2].partition("&")[0]}
    return step_on(Connection("google_cloud_platform", extra=extra))


@pytest.fixture
def redshift(postgres_server):
    database = Database(postgres_server)
    # A step stages nothing in a bucket.
    with Redshift(database, SimpleNamespace(folder=str)) as stand_in:
        url, extra = urlsplit(stand_in.url), {"sslmode": "disable", "gssencmode": "disable"}
        yield step_on(Connection("redshift", url.hostname, url.port, url.username, url.password, database.name, extra))


@pytest.mark.parametrize(
    ("kind", "columns", "item"),
    [
        # It has no arrays to bind a list to.
        ("redshift", "id int, note varchar(1000)", "'b'"),
        ("snowflake", "id int, note string", "${params.list}[1]::string"),
        ("google", "id int64, note string", "cast(${params.list} as array<string>)[offset(1)]"),
    ],
)
def test_values_are_bound_and_a_list_is_one_transaction(request, kind, columns, item):
    run = request.getfixturevalue(kind)
    run(f"create table own.t ({columns})")
    inserted = run("insert into own.t values (${params.number}, ${params.text}), (8, ${params.nothing})")
    assert inserted == {"value": None, "row": None, "rows": [], "row_count": 2}

    with pytest.raises(DownwindError, match=r"(?i)nonesuch"):
        run("delete from own.t where true", "select * from own.nonesuch")

    found = run("update own.t set id = id + 1 where id = 8 -- why", "select id, note from own.t order by id;")
    assert (found["rows"], found["row_count"]) == ([{"id": 7, "note": AWKWARD}, {"id": 9, "note": None}], 2)
    exact = f"select {item} as item, cast('2026-01-05' as date) as day"
    assert run(exact)["row"] == {"item": "b", "day": "2026-01-05"}


def test_a_variant_is_json_and_a_quoted_name_keeps_its_case(snowflake):
    found = snowflake("""select parse_json('{"a": [1, null]}') as body, 1.50 as "Price" """)
    assert found["row"] == {"body": {"a": [1, None]}, "Price": "1.50"}


def test_snowflake_cannot_be_sent_the_workers_files(snowflake, tmp_path):
    (file := tmp_path / "private.csv").write_text("1\n")
    snowflake("create stage own.files")
    with pytest.raises(UsageError, match="the worker's own files"):
        snowflake(f"/* first */ put 'file://{file}' @own.files")
