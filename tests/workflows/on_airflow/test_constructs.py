"""The language and the clients' shares, on the service's own Airflow. test_faults.py has them across restarts."""

import json

import psycopg
import pytest

from support.servers import eventually, time_limit
from support.workflows import flow, outputs, states, step

pytestmark = pytest.mark.slow

PUBLISH = json.loads("""
{"name": "publish", "params": {"regions": ["eu", "us"]}, "timeout": "6h", "concurrency": 1,
 "trigger": [{"type": "cron", "cron": "0 6 * * *", "timezone": "Europe/Berlin"}, {"type": "event", "event": "landed"}],
 "steps": [
   {"id": "count", "type": "sql",
    "with": {"connection": "dw", "sql": "select count(*) from sales where day = ${run.date}"}},
   {"id": "ask", "type": "approval", "needs": ["count"], "when": {"value": "${steps.count.value}", "at_least": 1},
    "with": {"message": "Publish?"}},
   {"id": "send", "type": "http", "needs": ["ask"], "for_each": "${params.regions}", "max_parallel": 4,
    "with": {"connection": "api", "method": "POST", "path": "regions/${item}"}},
   {"id": "tell", "type": "emit", "needs": ["send"], "run_on": "failure",
    "with": {"event": "publish_failed", "payload": {"state": "${steps.send.state}", "why": "${steps.send.error}"}}}]}
""")


def call(name, path, body=None, **settings):
    return step(name, "http", {"connection": "site", "method": "POST", "path": path, "body": body}, **settings)


def test_a_workflow_that_counts_asks_sends_and_tells(world):
    service = world.service
    with psycopg.connect(world.variables["AIRFLOW_CONN_DW"]) as link:
        link.execute("create table sales as select date '2026-01-05' as day")
    [warning] = service.call("POST", "/workflows/validate", PUBLISH)["warnings"]
    assert warning["path"] == "$.steps[2].with.connection"
    assert warning["message"] == "cluster `embedded` has no connection `api`"
    world.embedded.request(
        "POST", "/connections", {"connection_id": "api", "conn_type": "http", "host": world.site.url}
    )
    assert service.call("POST", "/workflows/validate", PUBLISH)["warnings"] == []
    world.site.script["/regions/us"] = [(503, "later")]
    workflow = service.call("PUT", "/workflows", PUBLISH)["id"]

    empty, full = (
        service.call("POST", f"/workflows/{workflow}/runs", {"time": given})["id"]
        for given in ("2026-01-04", "2026-01-04T23:30:00Z")
    )
    eventually(lambda: states(service.call("GET", f"/runs/{full}"))["ask"] == "waiting")
    assert service.call("POST", f"/runs/{full}/steps/ask/approve", {})["state"] == "running"

    assert states(service.wait(empty)) == {"count": "succeeded", **dict.fromkeys(("ask", "send", "tell"), "skipped")}
    run = service.wait(full, time_limit(200))
    assert (run["state"], [own["status"] for own in outputs(run, "send")]) == ("failed", [200, 503])
    [event] = service.call("GET", "/events", name="publish_failed")["items"]
    assert event["payload"] == {"state": "failed", "why": 'item 1: `api` answered 503: "later"'}
    assert "POST regions/eu: 200" in service.logs(full, "send", item=0)
    in_airflow = world.embedded.runs(run["dag_runs"][0]["dag_id"])[-1]
    assert "-publish-manual-" in in_airflow["dag_run_id"]
    assert in_airflow["note"] == "`publish`: the manual run of 2026-01-05T00:30:00+01:00"
    service.call("DELETE", f"/workflows/{workflow}")


def test_a_secret_reaches_the_next_steps_and_no_log(world):
    token = "s3cret-2718281828"
    world.site.script["/token"] = [(200, {"access_token": token})]
    printing = {"args": ["echo", "got", "${steps.fetch.body.access_token}"]}

    run = world.service.run(
        flow(
            call("fetch", "/token", secret=["body.access_token"]),
            step("beside", "command", printing, needs=["fetch"]),
            step("later", "command", printing, needs=["fetch"], for_each=[1]),
            call("use", "/use", "${steps.fetch.body.access_token}", needs=["fetch"]),
        )
    )

    assert (run["state"], world.site.to("/use")[0].json, token in json.dumps(run)) == ("succeeded", token, False)
    assert all("got ***" in world.service.logs(run["id"], name) for name in ("beside", "later"))
    assert not [log for log in world.service.home.rglob("attempt=*.log") if token in log.read_text()]


def test_a_clients_priority_takes_no_other_clients_share(world, tmp_path):
    greedy = world.new_client("greedy", "--cluster", "embedded", "--step", "command")
    modest = world.new_client("modest", "--cluster", "embedded")
    hold = {"args": ["sh", "-c", 'until [ -e "$0" ]; do sleep 0.2; done', str(tmp_path / "go")]}
    flood = greedy.start(flow(*(step(f"s{n}", "command", hold, priority=1000) for n in range(8))))

    def running():
        return list(states(greedy.call("GET", f"/runs/{flood}")).values()).count("running")

    try:
        eventually(lambda: running() == 4)
        run = modest.run(flow(), time_limit(100))
        assert (run["state"], running()) == ("succeeded", 4)
    finally:
        greedy.call("POST", f"/runs/{flood}/cancel")
        (tmp_path / "go").touch()
