"""Two replicas on PostgreSQL reach a real Airflow through a proxy that kills them, or goes dead."""

import json
import os
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest

from downwind.deploy.client import AirflowError
from downwind.workflows.execution import RESULT_KEY
from support.databases import Database
from support.folder import DOWNWIND
from support.servers import eventually, free_port
from support.web_mocks import Proxy
from support.workflows import admin, flow, group, outputs, states, step

pytestmark = pytest.mark.long


class Replicas:
    def __init__(self, folder, database, proxy):
        self.folder, self.database, self.proxy = folder, database, proxy
        self.processes = dict.fromkeys([free_port(), free_port()])
        self.token = admin("clients", "add", "team", "--connection", "*", *self.options)["token"]
        self.http = httpx.Client(headers={"Authorization": f"Bearer {self.token}"}, timeout=60, trust_env=False)

    @property
    def options(self):
        return ["--database", self.database, "--home", self.folder]

    def revive(self):
        for port, process in self.processes.items():
            if process is None or process.poll() is not None:
                command = [*DOWNWIND, "serve", "--port", str(port), "--database", self.database]
                with (self.folder / "output.txt").open("a") as output:
                    home = ["--home", self.folder / str(port)]
                    self.processes[port] = subprocess.Popen([*command, *home], stdout=output, stderr=output)

    def kill(self):
        for process in self.processes.values():
            process.kill()
            process.wait()

    def kill_sender(self, request):
        for process in self.processes.values():
            with suppress(psutil.Error):
                if any(link.laddr.port == request.port for link in psutil.Process(process.pid).net_connections()):
                    process.kill()
                    return True
        return False

    def call(self, method, path, ports=None, **arguments):
        """As a client behind a load balancer does."""

        def attempt():
            self.revive()
            for port in ports or self.processes:
                with suppress(httpx.TransportError):
                    return [self.http.request(method, f"http://127.0.0.1:{port}{path}", **arguments).raise_for_status()]
            return None

        return eventually(attempt)[0].json()

    def only_run(self, workflow):
        [run] = self.call("GET", f"/v1/workflows/{workflow['id']}/runs")["items"]
        return self.call("GET", f"/v1/runs/{run['id']}")


@pytest.fixture(scope="module")
def replicas(world, remote_airflow, postgres_server, tmp_path_factory):
    folder, database = tmp_path_factory.mktemp("replicas"), Database(postgres_server).url
    with Proxy(world.remote.url) as proxy:
        admin("clusters", "add", "remote", *world.remote_options(proxy.url), "--database", database, "--home", folder)
        made = Replicas(folder, database, proxy)
        try:
            for port in made.processes:
                made.call("GET", "/health", [port])
            yield made
        finally:
            for process in made.processes.values():
                process.terminate()
            for process in made.processes.values():
                process.wait()
    assert "Traceback" not in (folder / "output.txt").read_text()


def test_the_curl_line_that_is_printed_works(replicas):
    output = replicas.folder / "output.txt"
    line = eventually(lambda: next((line for line in output.read_text().splitlines() if " -d " in line), None))

    done = subprocess.run(["sh", "-c", line], env={**os.environ, "TOKEN": replicas.token}, capture_output=True)

    eventually(lambda: replicas.only_run(json.loads(done.stdout))["state"] == "succeeded")


def counting(name):
    count = step("count", "http", {"connection": "site", "method": "POST", "path": f"/{name}", "body": "${iteration}"})
    loop = {
        "id": "loop",
        "steps": [count],
        "repeat_until": {"output": "count.body", "at_least": 2, "max_iterations": 2},
    }
    return flow(loop, step("tell", "emit", {"event": name}, needs=["loop"]), notify={"connection": "hook"})


def assert_ran_exactly_once(world, replicas, name, workflow):
    eventually(lambda: (replicas.only_run(workflow)["notification"] or {}).get("state") == "succeeded", 240)
    run = replicas.only_run(workflow)
    assert run["state"] == "succeeded"
    assert [request.json for request in world.site.to(f"/{name}")] == [1, 2]
    in_airflow = [found["dag_run_id"] for found in world.remote.runs(run_id_prefix_pattern=run["id"])]
    assert (len(in_airflow), in_airflow) == (4, [found["dag_run_id"] for found in run["dag_runs"]])
    assert len(replicas.call("GET", f"/v1/events?name={name}")["items"]) == 1
    assert [request.json["run_id"] for request in world.site.to("/hook")].count(run["id"]) == 1


def test_a_kill_at_each_step_leaves_exactly_one_run(world, replicas):
    def triggers(number):
        return lambda r: r.method == "POST" and r.path.endswith("/dagRuns") and r.json["dag_run_id"].endswith(number)

    before = {"published": lambda r: "parseDagFile" in r.path, "claimed": triggers("-1")}
    after = {
        "sent": triggers("-1"),
        "outputs read": lambda r: "/count/xcomEntries" in r.path,
        "iteration sent": triggers("-2"),
        "event read": lambda r: "/tell/xcomEntries" in r.path,
        "notification sent": triggers("-4"),
    }

    def killing(points):
        def hook(request):
            name = next((name for name in list(points) if points[name](request)), None)
            return name and replicas.kill_sender(request) and points.pop(name)

        return hook

    def create(number, port):
        arguments = {"json": counting(f"kill{number}"), "headers": {"Idempotency-Key": f"key{number}"}}
        return replicas.http.post(f"http://127.0.0.1:{port}/v1/workflows", **arguments).raise_for_status().json()

    # Held back, so that both replicas are there to be sent each request at the same moment.
    replicas.proxy.before = lambda request: True
    with ThreadPoolExecutor() as pool:
        pairs = [list(pool.map(create, [number] * 2, replicas.processes)) for number in range(3)]
    replicas.proxy.before, replicas.proxy.after = killing(before), killing(after)

    for number, (one, other) in enumerate(pairs):
        assert one == other
        assert_ran_exactly_once(world, replicas, f"kill{number}", one)
    assert before == after == {}
    assert 409 in replicas.proxy.statuses


def test_a_cluster_that_is_down_past_its_tokens_life_loses_nothing(world, replicas):
    proxy = replicas.proxy
    under_way = replicas.call("POST", "/v1/workflows", json=counting("under_way"))
    eventually(lambda: world.site.to("/under_way"))

    proxy.before = lambda request: True
    eventually(lambda: replicas.call("GET", "/health")["clusters"] == {"remote": "down"})
    waiting = replicas.call("POST", "/v1/workflows", json=counting("waiting"))
    [cluster] = admin("clusters", "list", *replicas.options)["clusters"]
    assert (replicas.only_run(waiting)["state"], cluster["state"]) == ("queued", "down")
    assert "an-Airflow-password" not in json.dumps(cluster)
    stale = {"Authorization": next(r for r in reversed(proxy.requests) if "/api/" in r.path).headers["Authorization"]}
    eventually(lambda: httpx.get(f"{world.remote.url}/api/v2/dags", headers=stale, trust_env=False).is_client_error)
    proxy.statuses.clear()
    proxy.before = lambda request: False

    assert_ran_exactly_once(world, replicas, "under_way", under_way)
    assert_ran_exactly_once(world, replicas, "waiting", waiting)
    assert {401, 403} & set(proxy.statuses)
    assert replicas.call("GET", "/health")["status"] == "ok"


@pytest.fixture
def inbox(world, remote_airflow, s3):
    """A folder that the cluster can list, with an object from an earlier second."""
    login = {"login": s3.variables["AWS_ACCESS_KEY_ID"], "password": s3.variables["AWS_SECRET_ACCESS_KEY"]}
    extra = json.dumps({"endpoint_url": s3.variables["AWS_ENDPOINT_URL"]})
    world.remote.request(
        "POST", "/connections", {"connection_id": "inbox", "conn_type": "aws", **login, "extra": extra}
    )
    s3.put(f"{(folder := s3.folder())}/old.csv", "before")
    second = int(time.time())
    eventually(lambda: int(time.time()) > second)  # Buckets keep whole seconds.
    return folder


def kill_once_a_listing_is_deleted(world, replicas, name):
    """The listing that found `name` is then gone from Airflow, and its run has yet to be stored."""
    found, killed = [], []

    def note(request):
        if request.method == "DELETE" and not killed:
            with suppress(AirflowError):
                result = f"{request.path.removeprefix('/api/v2')}/taskInstances/list/xcomEntries/{RESULT_KEY}"
                found.extend([request] if name in str(world.remote.request("GET", result)) else [])

    def kill(request):
        killed.extend([request] if found and request is found[-1] and replicas.kill_sender(request) else [])
        return bool(killed) and request is killed[0]

    replicas.proxy.before, replicas.proxy.after = note, kill
    return killed


def test_every_construct_goes_on_across_restarts_of_the_service_and_the_scheduler(world, replicas, s3, inbox):
    def note(name, body=None, **settings):
        return step(
            name, "http", {"connection": "site", "method": "POST", "path": "/once", "body": body or name}, **settings
        )

    def post(path, body=None):
        return replicas.call("POST", f"/v1{path}", json=body)

    def read(name):
        return replicas.call("GET", f"/v1/runs/{started[name]}")

    def loop(name, **settings):
        count = note(name, {"step": name, "n": "${iteration}", "before": f"${{previous.{name}.body.n}}"})
        goal = {"output": f"{name}.body.n", "at_least": 2, "max_iterations": 2}
        return group(f"{name}s", count, repeat_until=goal, **settings)

    def heard():
        return Counter(json.dumps(request.json) for request in world.site.to("/once"))

    def put(name):
        for suffix in ("", ".txt"):
            s3.put(f"{inbox}/{name}{suffix}", "new")

    def object_runs():
        return replicas.call("GET", "/v1/runs?cause=object")["items"]

    bucket = {"type": "object", "url": f"{inbox}/*.csv", "connection": "inbox", "every": 5}
    broken = {**bucket, "connection": "nowhere", "every": "1h"}
    listener = (
        f"/v1/workflows/{post('/workflows', flow(note('object', '${event.url}'), trigger=[bucket, broken]))['id']}"
    )
    put("a ${b}.csv")
    ask, go = step("ask", "approval", {}), {"value": "${steps.heard.payload.go}", "equals": True}
    post("/workflows", flow(ask, note("child", needs=["ask"]), name="child", trigger={"type": "manual"}))
    workflows = {
        "items": flow(note("item", "item ${item}", for_each=list(range(6)), max_parallel=2)),
        "loops": flow(loop("first"), loop("second", needs=["firsts"])),
        "branches": flow(
            step("heard", "wait", {"event": "go"}),
            note("yes", needs=["heard"], when=go),
            note("no", needs=["heard"], when={"not": go}),
        ),
        "handled": flow(ask, note("handler", needs=["ask"], run_on="failure")),
        "parent": flow(step("call", "workflow", {"workflow": "child"}), note("parent", needs=["call"])),
        "cancelled": flow(ask, **{"finally": [note("tidy", "${run.state}")]}),
        "late": flow(step("long", options={"seconds": 600}), timeout=10, **{"finally": [note("tidy", "${run.state}")]}),
        "timer": flow(step("long", options={"seconds": 11}), note("woken", needs=["long"])),
    }
    started = {name: post("/workflows", workflow)["run_id"] for name, workflow in workflows.items()}
    daily = flow(note("day", "${run.date}"), trigger={"type": "cron", "cron": "0 0 1 1 *"}, concurrency=1)
    backfill = post(
        f"/workflows/{post('/workflows', daily)['id']}/backfill", {"start": "2020-01-01", "end": "2021-01-01"}
    )
    started |= {run["time"]: run["id"] for run in backfill["runs"]}
    eventually(lambda: '"item 1"' in heard() and object_runs() and replicas.call("GET", listener)["trigger_errors"])
    assert "no connection `nowhere`" in replicas.call("GET", listener)["trigger_errors"][0]

    with world.remote_scheduler_stopped():
        replicas.kill()
        killed = kill_once_a_listing_is_deleted(world, replicas, "meanwhile.csv")
        put("meanwhile.csv")
        post(f"/runs/{started['handled']}/steps/ask/reject")
        post(f"/runs/{started['cancelled']}/cancel")
        post("/events", {"name": "go", "payload": {"go": True}})
        child = eventually(lambda: replicas.call("GET", "/v1/runs?name=child&waiting=approval")["items"])[0]["id"]
        post(f"/runs/{child}/steps/ask/approve")
        replicas.kill()

    eventually(lambda: object_runs() and killed, 300)
    put("after.csv")
    eventually(lambda: len(object_runs()) >= 3, 300)
    started |= {run["id"]: run["id"] for run in object_runs()}
    eventually(lambda: all(read(name)["ended_at"] for name in started), 300)
    replicas.call("POST", f"{listener}/pause")
    assert len(object_runs()) == 3
    unusual = {name: state for name in started if (state := read(name)["state"]) != "succeeded"}
    assert unusual == {"handled": "failed", "cancelled": "cancelled", "late": "failed"}, [
        read(name) for name in unusual
    ]
    words = ["yes", "handler", "child", "parent", "cancelled", "failed", "woken", "2020-01-01", "2021-01-01"]
    words += [f"{inbox}/{name}.csv" for name in ("a ${b}", "meanwhile", "after")]
    rounds = [{"step": name, "n": n, "before": n - 1 or None} for name in ("first", "second") for n in (1, 2)]
    assert heard() == Counter(map(json.dumps, [*words, *rounds, *(f"item {n}" for n in range(6))]))
    assert [own["body"] for own in outputs(read("items"), "item")] == [f"item {n}" for n in range(6)]
    assert states(read("branches"))["no"] == "skipped"
