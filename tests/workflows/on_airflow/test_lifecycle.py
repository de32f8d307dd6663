"""Triggers, routing, and what becomes of DAGs and runs afterwards."""

from datetime import datetime

import pytest

from downwind.workflows.testing import RefusedError
from support.servers import eventually, time_limit
from support.workflows import AWKWARD, flow, outputs, step

pytestmark = pytest.mark.long


def echo(body, name="echo", **settings):
    call = step(name, "http", {"connection": "site", "method": "POST", "path": "/echo", "body": body})
    return flow(call, **settings)


def runs_of(client, workflow):
    return client.call("GET", f"/workflows/{workflow['id']}/runs")["items"]


def first_run(client, workflow):
    return client.wait(eventually(lambda: runs_of(client, workflow), 200)[-1]["id"])


def dags(airflow, **filters):
    return {dag["dag_id"] for dag in airflow.pages("/dags", "dags", **filters)}


def is_in_a_file(world, text):
    return any(text in file.read_text() for file in world.remote_dags.glob("*.py"))


@pytest.fixture(scope="module", autouse=True)
def scheduled(world, remote_airflow):
    """Made first, as its tick may be a minute away."""
    client = world.new_client("scheduled", "--cluster", "remote")
    trigger = {"type": "cron", "cron": "* * * * *", "timezone": "Asia/Tokyo"}
    return client, client.call("POST", "/workflows", echo("${event.time}", trigger=trigger))


def test_a_client_is_split_between_two_clusters(world):
    client = world.new_client("split", "--cluster", "embedded=1", "--cluster", "remote=1")
    placed = {}
    while len(placed) < 2:
        workflow = client.call("POST", "/workflows", echo("hello", trigger={"type": "manual"}))
        placed[workflow["cluster"]] = workflow["id"]

    started = {name: client.call("POST", f"/workflows/{placed[name]}/runs")["id"] for name in placed}

    for name, run_id in started.items():
        run = client.wait(run_id, time_limit(200))
        assert (run["state"], run["cluster"]) == ("succeeded", name)
        assert "POST /echo: 200" in client.logs(run_id, "echo")
        holders = [own for own in placed if getattr(world, own).runs(run_id_prefix_pattern=run_id)]
        assert holders == [name]


def test_a_table_step_builds_the_table_and_events_carry_on_across_clusters(world):
    client = world.new_client("listening", "--cluster", "remote", "--table", "shop.fact.*")
    relay = step("relay", "emit", {"event": "built", "payload": {"rows": "${event.rows}", "text": AWKWARD}})
    on_table = client.call("POST", "/workflows", flow(relay, trigger={"type": "event", "table": "shop.fact.orders"}))
    on_event = client.call(
        "POST", "/workflows", echo(["${event.rows}", "${event.text}"], trigger={"type": "event", "event": "built"})
    )
    eventually(lambda: {"shop.fact.orders", "shop.fact.broken"} <= dags(world.embedded))

    run = world.service.run(
        flow(*(step(name, "table", {"table": f"shop.fact.{name}"}) for name in ("orders", "broken", "absent")))
    )

    orders, broken, absent = run["steps"]
    assert world.project.json("query", "select dag_run_id from downwind.loads where outcome = 'published'") == [
        orders["outputs"]
    ]
    assert "the build of `shop.fact.broken` failed" in broken["error"]
    assert "has no table `shop.fact.absent`" in absent["error"]
    assert outputs(first_run(client, on_event), "echo")["body"] == [1, AWKWARD]
    assert [[run["cause"] for run in runs_of(client, own)] for own in (on_table, on_event)] == [["table"], ["event"]]


def test_deleting_and_retention(world):
    client = world.new_client("forgetful", "--cluster", "remote")
    lone, shared, twin = (client.start(echo(1, name)) for name in ("lone", "shared", "shared"))
    lone, shared, twin = (client.wait(run) for run in (lone, shared, twin))
    lone_dag, shared_dag = (run["dag_runs"][0]["dag_id"] for run in (lone, shared))
    client.call("PUT", f"/workflows/{twin['workflow_id']}", echo(1, "shared", trigger={"type": "manual"}))

    for run in (lone, shared):
        client.call("DELETE", f"/workflows/{run['workflow_id']}")

    eventually(lambda: lone_dag not in dags(world.remote))
    assert not is_in_a_file(world, lone_dag)
    assert client.call("GET", f"/runs/{lone['id']}") == lone
    assert "POST /echo: 200" in client.logs(lone["id"], "lone")
    assert client.wait(client.call("POST", f"/workflows/{twin['workflow_id']}/runs")["id"])["state"] == "succeeded"

    world.admin("clients", "set", "forgetful", "--retention", "1s")

    eventually(
        lambda: lone_dag not in dags(world.remote, exclude_stale=False) and not client.call("GET", "/runs")["items"]
    )
    assert (world.remote.runs(shared_dag), shared_dag in dags(world.remote)) == ([], True)
    assert [workflow["id"] for workflow in client.call("GET", "/workflows")["items"]] == [twin["workflow_id"]]
    with pytest.raises(RefusedError, match="no workflow"):
        client.call("GET", f"/workflows/{lone['workflow_id']}")
    assert "theirs" in dags(world.remote)


def test_airflows_cron_starts_runs_until_it_is_paused(world, scheduled):
    client, workflow = scheduled

    run = first_run(client, workflow)
    [clock] = (dag_id for dag_id in dags(world.remote) if f"_clock.test.{workflow['id']}" in dag_id)
    assert {own["run_type"] for own in world.remote.runs(clock)} == {"scheduled"}
    [steps] = world.remote.runs(run_id_prefix_pattern=run["id"])
    assert ("-test-cron-" in steps["dag_run_id"], steps["note"]) == (True, f"`test`: the cron run of {run['time']}")
    client.call("POST", f"/workflows/{workflow['id']}/pause")

    tick = datetime.fromisoformat(outputs(run, "echo")["body"])
    assert (run["cause"], tick.second) == ("cron", 0)
    assert 0 < (tick - datetime.fromisoformat(workflow["created_at"])).total_seconds() < time_limit(200)
    eventually(lambda: not is_in_a_file(world, workflow["id"]))
    ticks = [client.call("GET", f"/runs/{found['id']}")["event"]["time"] for found in runs_of(client, workflow)]
    assert len(ticks) == len(set(ticks))
