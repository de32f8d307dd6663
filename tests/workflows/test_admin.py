"""`downwind clients` and `downwind clusters`, and the database under them."""

import sqlite3
from contextlib import closing
from dataclasses import fields
from typing import get_args

import pytest

from downwind.workflows.store.versions import plan_of
from support.workflows import admin, flow, invoke, step

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _home(service, monkeypatch):
    monkeypatch.setenv("DOWNWIND_HOME", str(service.database.home))


def test_a_client_is_added_granted_and_revoked_while_the_service_runs(api, service):
    api.token = admin("clients", "add", "ml", "--cluster", "blue=0", "--cluster", "green=5")["token"]
    command = flow(step("a", "command", {"args": ["true"]}))

    assert api("POST", "/workflows", command).status_code == 403
    admin("clients", "grant", "ml", "--step", "command")
    created = api.ok("POST", "/workflows", command)
    assert created["cluster"] == "green"
    admin("clients", "withdraw", "ml", "--step", "command")
    assert api("POST", f"/workflows/{created['id']}/runs").status_code == 403

    [client] = admin("clients", "set", "ml", "--retention", "2d")["clients"]
    assert client["retention_seconds"] == 2 * 86400
    assert all(api.token[-48:].encode() not in file.read_bytes() for file in service.database.home.glob("service.db*"))
    admin("clients", "revoke", client["tokens"][0]["id"])
    assert api("GET", "/runs").status_code == 401
    api.token = admin("clients", "token", "ml", "--scope", "read")["token"]
    assert (api("GET", "/runs").status_code, api("POST", "/events", {"name": "e"}).status_code) == (200, 403)
    assert f"{api.token.split('_')[1]}:read" in invoke("clients", "list").stdout


def test_a_client_is_kept_to_its_queues_and_ceilings(api, service):
    limited = ["--queue", "ml", "--queue", "ml_*", "--max-priority", 10, "--max-cpu", 1.5, "--max-memory", "4Gi"]
    api.token = admin("clients", "add", "limited", "--cluster", "blue", *limited)["token"]
    greedy = flow(step("a", queue="finance", priority=11, cpu=64, memory="512Gi"))

    refused = api("POST", "/workflows", greedy).json()

    paths = [f"$.steps[0].{name}" for name in ("queue", "priority", "cpu", "memory")]
    assert (refused["status"], [fault["path"] for fault in refused["errors"]]) == (403, paths)
    workflow = api.create(flow(step("a", queue="ml_gpu", priority=10, cpu="1500m", memory="4G"), step("b")))
    with service.database.reading() as link:
        assert plan_of(link, workflow, 1).steps["b"].queue == "ml"
    admin("clients", "set", "limited", "--max-cpu", "1")
    assert api("POST", f"/workflows/{workflow}/runs").status_code == 403
    admin("clients", "set", "limited", "--max-cpu", "", "--max-priority", "", "--max-memory", "")
    admin("clients", "grant", "limited", "--queue", "*")
    assert api.create(greedy)


@pytest.mark.parametrize(("name", "options"), [("plain", []), ("starred", ["--step", "*"])])
def test_no_code_leaves_out_every_step_that_hands_over_a_worker(api, name, options):
    api.token = admin("clients", "add", name, "--cluster", "blue", "--no-code", *options)["token"]

    denied = {kind["name"] for kind in api.ok("GET", "/types")["steps"] if not kind["granted"]}

    assert {"command", "spark"} <= denied
    assert not denied & {"approval", "http", "sql", "wait", "workflow"}


def test_a_cluster_is_added_changed_and_removed(tmp_path):
    admin("clusters", "add", "red", "--url", "https://127.0.0.1:1/api/v2/", "--dags", "s3://dags/red")

    [cluster] = admin("clusters", "set", "red", "--capacity", 7, "--slots", 3, "--dags", tmp_path)["clusters"]

    assert (cluster["url"], cluster["dags"], cluster["capacity"]) == ("https://127.0.0.1:1", str(tmp_path), 7)
    assert cluster["slots"] == 3
    assert "red" in invoke("clusters", "list").stdout
    admin("clusters", "remove", "red")
    assert [found["name"] for found in admin("clusters", "list")["clusters"]] == ["blue", "green"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("clients add x", "has no cluster"),
        ("clients add x --cluster bleu", "did you mean `blue`"),
        ("clients add x --cluster blue=half", "blue=90"),
        ("clients add a.b --cluster blue", "cannot be a name"),
        ("clients add x --cluster blue --retention 30", "not a duration"),
        ("clients withdraw {client} --connection ml_slack", "has no grant `ml_slack`"),
        ("clients grant {client} --step comand", "did you mean `command`"),
        ("clients add x --cluster blue --step comm*", "grants no step type"),
        ("clients grant {client} --table fact.orders", "project.schema.name"),
        ("clients grant {client} --connection dw,slack", "repeat the option"),
        ("clients add x --cluster blue --no-code --step spark", "runs the client's own code"),
        ("clients set {client} --max-memory 512", "like 512Mi or 4Gi"),
        ("clients set {client} --max-priority -1", "from 0 to 1000"),
        ("clients grant {client} --queue a,b", "repeat the option"),
        ("clients grant {client} --operator kubernetes_pdo", "did you mean `kubernetes_pod`"),
        ("clients revoke nothing", "no such token"),
        ("clients list --home {folder}/absent", "there is no service"),
        ("clients list --database mysql://a:hunter2@127.0.0.1/x", "not a PostgreSQL URL"),
        ("clusters add x --dags .", "needs `--url`"),
        ("clusters add x --dags . --url http://a:hunter2@127.0.0.1", "with no password"),
        ("clusters add x --dags . --url http://127.0.0.1 --username u --password-env hunter2!", "not the secret"),
        ("clusters add blue --dags . --url http://127.0.0.1", "exists"),
        ("clusters remove blue", "is routed to"),
    ],
)
def test_bad_usage_is_explained(api, tmp_path, arguments, words):
    result = invoke(*arguments.format(client=api.name, folder=tmp_path).split())

    assert result.exit_code == 2
    assert words in result.stderr
    assert "hunter2" not in result.output


def test_the_migrations_make_todays_tables(service):
    from alembic.autogenerate import compare_metadata
    from alembic.migration import MigrationContext

    from downwind.workflows.store import database, tables

    with service.database.reading() as link:
        context = MigrationContext.configure(link, opts={"version_table": database.VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []


def test_each_row_class_has_the_columns_of_its_table():
    from downwind.workflows.store import rows, tables

    names = ["Cluster", "Client", "Token", "Workflow", "Version", "DagTemplate", "Run", "Stage", "Event", "Trigger"]
    for name in names:
        table = getattr(tables, "dag_templates" if name == "DagTemplate" else f"{name.lower()}s")
        found = {own.name: type(None) in get_args(own.type) for own in fields(getattr(rows, f"{name}Row"))}
        assert found == {column.name: column.nullable for column in table.c}


def test_a_later_database_asks_for_an_upgrade(tmp_path):
    with closing(sqlite3.connect(tmp_path / "service.db")) as link:
        link.executescript("create table downwind_revision as select '9999' as version_num")

    assert "upgrade Downwind" in invoke("clients", "list", "--home", tmp_path).stderr
