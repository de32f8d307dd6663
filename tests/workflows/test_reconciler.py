"""What the reconciler gives a cluster, and in what order. A recorder stands in for Airflow."""

import json
import secrets
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import pytest
from sqlalchemy import update

from downwind.errors import TemporaryError
from downwind.workflows import limits
from downwind.workflows.reconciler.cluster import ClusterClient
from downwind.workflows.reconciler.dispatcher import dispatch
from downwind.workflows.reconciler.pools import ClientPools, fair_share
from downwind.workflows.reconciler.publisher import DagPublisher
from downwind.workflows.reconciler.retention import purge, purge_ticks
from downwind.workflows.reconciler.watcher import RunWatcher
from downwind.workflows.store import clients, clusters, events, lifecycle, runs, tables
from support.simulated_airflow import job
from support.web_mocks import Recorder
from support.workflows import flow, step

pytestmark = pytest.mark.slow


class Cluster:
    def __init__(self, database, airflow, folder):
        self.database, self.airflow, self.name = database, airflow, f"c{secrets.token_hex(4)}"
        with database.writing() as link:
            clusters.add(link, self.name, url=airflow.url, dags=str(folder))
            self.client = ClusterClient(clusters.get(link, self.name))
        airflow.script["/auth/token"] = [(200, {"access_token": "token"})]

    def set(self, table, state):
        with self.database.writing() as link:
            open_ones = (table.c.cluster == self.name, table.c.state.in_(("new", "busy")))
            link.execute(update(table).where(*open_ones).values(state=state))

    def dispatch(self, capacity):
        """The parameter `n` of each run that it is given."""
        self.set(tables.dag_templates, "live")
        self.airflow.requests.clear()
        dispatch(self.database, self.client, capacity)
        sent = (request.json for request in self.airflow.requests if request.method == "POST")
        return [json.loads(body["conf"]["values"])["params"]["n"] for body in sent]


@pytest.fixture
def cluster(service, tmp_path):
    with Recorder() as airflow, closing((made := Cluster(service.database, airflow, tmp_path)).client):
        yield made
    with service.database.writing() as link:
        link.execute(tables.clusters.delete().where(tables.clusters.c.name == made.name))


def submit(api, n, **settings):
    return api.create(flow(step("a", **settings), params={"n": n}))


def test_the_backlog_waits_for_room_which_deferred_runs_do_not_take(cluster, new_caller):
    api = new_caller({cluster.name: 1})
    held, *_ = (submit(api, n) for n in range(5))
    submit(api, "urgent", priority=5)
    api.ok("POST", f"/workflows/{held}/pause")

    assert [cluster.dispatch(2), cluster.dispatch(2)] == [["urgent", 1], []]
    cluster.set(tables.stages, "waiting")
    assert cluster.dispatch(9) == [2, 3, 4]
    api.ok("POST", f"/workflows/{held}/resume")
    assert cluster.dispatch(9) == [0]


def test_one_clients_burst_does_not_hold_up_another(cluster, new_caller):
    greedy, modest = new_caller({cluster.name: 1}), new_caller({cluster.name: 1})
    for n in range(6):
        submit(greedy, n)
    assert cluster.dispatch(3) == [0, 1, 2]
    for name in "abc":
        submit(modest, name)

    assert [cluster.dispatch(3), cluster.dispatch(6)] == [["a"], ["b", "c"]]
    submit(greedy, "urgent", priority=1000)
    submit(new_caller({cluster.name: 1}), "new")
    assert cluster.dispatch(8)[0] == "new"


def test_one_clients_notifications_cannot_take_every_worker(cluster, new_caller):
    def sent():
        cluster.set(tables.dag_templates, "live")
        cluster.airflow.requests.clear()
        dispatch(cluster.database, cluster.client, 16)
        return sum(request.path.endswith(".notify/dagRuns") for request in cluster.airflow.requests)

    at_once = flow(step("a", options={"seconds": "${params.n}"}), params={"n": 0}, notify={"connection": "ml_hook"})
    greedy, modest = new_caller({cluster.name: 1}), new_caller({cluster.name: 1})
    for _ in range(3):
        greedy.create(at_once)
    assert [sent(), sent()] == [2, 0]
    modest.create(at_once)
    assert sent() == 1
    cluster.set(tables.stages, "ended")
    assert sent() == 1


def test_a_long_list_does_not_hold_up_its_clients_later_runs(team):
    team.create(flow(job("item", for_each=[0] * 6, max_parallel=2)))
    team.create(flow(job("later")))

    team.airflow.settle()

    with team.airflow.database.reading() as link:
        own = tables.stages.select().where(tables.stages.c.client == team.name)
        order = [next(iter(row.steps)) for row in link.execute(own.order_by("turn", "seq"))]
    assert order == ["item", "item", "later", *["item"] * 4]


@pytest.mark.parametrize(
    ("slots", "demands", "share"),
    [(4, [16], 4), (4, [16, 1], 3), (4, [16, 9], 2), (12, [1, 2, 50, 50], 5), (2, [5] * 3, 1)],
)
def test_what_a_modest_client_leaves_is_shared_by_the_others(slots, demands, share):
    assert fair_share(slots, demands) == share


@pytest.mark.parametrize("status", [200, 403])
def test_pools_follow_the_clients_that_have_work_if_they_may_be_managed(cluster, new_caller, tmp_path, status):
    cluster.airflow.script["/api/v2/pools"] = [(status, {"pools": [{"name": "default_pool", "slots": 128}]})]
    cluster.airflow.script["/auth/token"] *= 2  # The service logs in again after a 403.
    pools, sizes = ClientPools(cluster.database, cluster.client), []
    for width in (40, 3):
        new_caller({cluster.name: 1}).create(flow(*(step(f"s{n}") for n in range(width)), params={"n": 0}))
        cluster.dispatch(32)
        pools.share(None, 32)
        sizes.append([request.json["slots"] for request in cluster.airflow.requests if request.method == "PATCH"])
    cluster.airflow.script["/api/v2/dags"] = [(200, {"dags": []})] * 2

    DagPublisher(cluster.database, cluster.client, SimpleNamespace(import_error=lambda template: None), pools).publish()

    assert sizes == ([[128], [29, 29]] if status == 200 else [[], []])
    assert "".join(file.read_text() for file in tmp_path.glob("*.py")).count("'pool'") == (43 if status == 200 else 0)


def test_a_withdrawn_grant_fails_a_queued_run(cluster, new_caller, service):
    api = new_caller({cluster.name: 1})
    workflow = submit(api, 1)
    with service.database.writing() as link:
        clients.change(link, api.name, steps=[])

    assert cluster.dispatch(9) == []
    assert "not granted step type `wait`" in api.runs(workflow)[0]["error"]


def test_a_run_that_airflow_chokes_on_holds_up_no_other(cluster, new_caller, monkeypatch):
    monkeypatch.setattr("downwind.deploy.client._TRIES", 1)
    api = new_caller({cluster.name: 1})
    [run] = api.runs(submit(api, "poison", priority=1))
    submit(api, "fine")
    dag_id = api.ok("GET", f"/runs/{run['id']}")["dag_runs"][0]["dag_id"]
    cluster.airflow.script[f"/api/v2/dags/{dag_id}/dagRuns"] = [(500, {})]

    with pytest.raises(TemporaryError, match="500"):
        cluster.dispatch(9)

    assert "fine" in cluster.airflow.requests[-1].json["conf"]["values"]
    assert cluster.dispatch(9) == ["poison"]


def test_a_dag_that_fails_its_check_is_not_published_and_fails_only_its_runs(cluster, new_caller, tmp_path):
    class DagValidator:
        def import_error(self, template):
            return "no good" if "'bad'" in str(template.spec) else None

    api = new_caller({cluster.name: 1})
    bad, good = (api.create(flow(step(name))) for name in ("bad", "good"))
    cluster.airflow.script["/api/v2/dags"] = [(200, {"dags": []})] * 2

    DagPublisher(cluster.database, cluster.client, DagValidator()).publish()

    files = "".join(file.read_text() for file in tmp_path.glob("*.py"))
    assert ("'bad'" in files, "'good'" in files) == (False, True)
    assert [api.runs(workflow)[0]["error"] for workflow in (bad, good)] == [
        "Airflow would refuse its DAG: no good",
        None,
    ]


@pytest.mark.parametrize(("started_at", "dag_runs"), [(None, 4), ("2030-01-01T00:00:00Z", 1)])
def test_a_step_that_airflow_drops_before_it_begins_is_sent_again(api, service, started_at, dag_runs):
    run_id = api.runs(submit(api, 1))[0]["id"]

    with service.database.writing() as link:
        while (run := runs.get(link, api.name, run_id)).ended_at is None:
            record = {"state": "failed", "tries": 1, "started_at": started_at, "error": "lost"}
            lifecycle.end_stage(link, run, runs.stages_of(link, run_id)[-1], {"a": record})

    found = api.ok("GET", f"/runs/{run_id}")
    assert (found["state"], len(found["dag_runs"])) == ("failed", dag_runs)


@pytest.mark.parametrize(("run_on", "state"), [("always", "failed"), ("success", "running")])
def test_a_dropped_step_is_not_sent_again_if_that_would_repeat_another(api, service, run_on, state):
    beside, needs = step("beside"), step("next", needs=["a"], run_on=run_on)
    run_id = api.runs(api.create(flow(step("a"), beside, needs)))[0]["id"]
    done = {"state": "succeeded", "tries": 1, "started_at": "2030-01-01T00:00:00Z"}
    records = {
        "a": {"state": "failed", "tries": 1, "started_at": None, "error": "lost"},
        "beside": done,
        "next": done if run_on == "always" else {"state": "skipped"},
    }

    with service.database.writing() as link:
        lifecycle.end_stage(link, runs.get(link, api.name, run_id), runs.stages_of(link, run_id)[0], records)
        resent = [set(stage.steps) for stage in runs.stages_of(link, run_id)[1:]]

    assert api.ok("GET", f"/runs/{run_id}")["state"] == state
    assert resent == ([] if run_on == "always" else [{"a", "next"}])


def test_a_handler_waits_for_every_step_before_it_though_airflow_gives_up_early(api, service):
    handler = step("handler", needs=["both"], run_on="failure")
    run_id = api.runs(api.create(flow(step("a"), step("slow"), step("both", needs=["a", "slow"]), handler)))[0]["id"]
    begun = {"tries": 1, "started_at": "2030-01-01T00:00:00Z"}
    tasks, sent = {"a": {"state": "failed", "error": "boom", **begun}, "both": {"state": "skipped"}}, []

    with service.database.writing() as link:
        for slow, state in (("running", "busy"), ("succeeded", "ended")):
            run, stage = runs.get(link, api.name, run_id), runs.stages_of(link, run_id)[0]
            lifecycle.update_stage(link, run, stage, {**tasks, "slow": {"state": slow, **begun}}, state)
            sent.append(len(runs.stages_of(link, run_id)))

    assert sent == [1, 2]


def test_a_run_of_many_items_is_purged_a_part_at_a_time_with_its_records(team, cluster, monkeypatch):
    run = team.start(flow(job("item", for_each=[0] * 30)))
    team.airflow.pass_time(31 * 86400)
    monkeypatch.setattr(cluster.client, "name", team.airflow.cluster)

    left = []
    for _ in range(2):
        purge(cluster.database, cluster.client)
        with cluster.database.reading() as link:
            own = (table.select().where(table.c.run == run["id"]) for table in (tables.stages, tables.records))
            left.append([len(link.execute(query).all()) for query in own])

    assert left == [[5, 31], [0, 0]]
    assert sum(request.method == "DELETE" for request in cluster.airflow.requests) == 30


def test_a_dag_that_has_gone_from_airflow_is_written_again(cluster, new_caller, tmp_path):
    submit(new_caller({cluster.name: 1}), 1)
    cluster.set(tables.dag_templates, "live")
    cluster.airflow.script |= {
        "/api/v2/dags": [(200, {"dags": []})] * 9,
        "/api/v2/importErrors": [(200, {"import_errors": []})],
    }
    publisher = DagPublisher(cluster.database, cluster.client, SimpleNamespace(import_error=lambda template: None))
    publisher.publish()
    [file] = (file for file in tmp_path.iterdir() if "'wait'" in file.read_text())
    file.unlink()

    publisher.audit()
    publisher.publish()

    assert "'wait'" in file.read_text()


def test_a_dag_run_that_was_deleted_fails_its_run_and_is_not_made_again(cluster, new_caller):
    api = new_caller({cluster.name: 1})
    [run] = api.runs(submit(api, 1))
    cluster.dispatch(1)
    [sent] = api.ok("GET", f"/runs/{run['id']}")["dag_runs"]
    cluster.airflow.script |= {
        "/api/v2/dags/~/dagRuns/~/taskInstances/list": [(200, {"task_instances": [], "total_entries": 0})],
        "/api/v2/dags/{dag_id}/dagRuns/{dag_run_id}".format(**sent): [(404, {})],
    }

    RunWatcher(cluster.database, cluster.client).watch()

    assert api.ok("GET", f"/runs/{run['id']}")["error"] == "its DAG run was deleted from Airflow"
    assert cluster.dispatch(1) == []


@pytest.mark.parametrize(("overlap", "started"), [("skip", 1), ("allow", 2)])
def test_a_tick_counts_once_and_may_wait_for_the_last(api, service, overlap, started):
    workflow, now = api.create(flow(trigger={"type": "cron", "cron": "@daily", "overlap": overlap})), tables.now()

    with service.database.writing() as link:
        for days in (-1, 1, 1, 2):
            events.fire_trigger(link, workflow, "cron UTC 0 0 * * *", now + timedelta(days), {})

    assert len(api.runs(workflow)) == started


def test_workflows_that_wake_each_other_stop(api, service):
    api.create(flow(trigger={"type": "event", "event": "again"}))

    with service.database.writing() as link:
        started = [events.post(link, api.name, "again", {}, None, limits.EVENT_CHAIN + n).runs for n in (0, 1)]

    assert list(map(len, started)) == [1, 0]


def test_only_the_services_own_old_ticks_are_purged_where_airflow_ignores_the_filter(cluster):
    clock, theirs = f"{cluster.client.prefix}_clock.wf", {"dag_id": "theirs", "dag_run_id": "old"}
    cluster.airflow.script |= {
        "/api/v2/dags/~/dagRuns": [(200, {"dag_runs": [theirs]})],
        "/api/v2/dags": [(200, {"dags": [theirs, {"dag_id": clock}]})],
        f"/api/v2/dags/{clock}/dagRuns": [(200, {"dag_runs": [{"dag_id": clock, "dag_run_id": "tick"}]})],
    }

    purge_ticks(cluster.client)

    deleted = [request.path for request in cluster.airflow.requests if request.method == "DELETE"]
    assert deleted == [f"/api/v2/dags/{clock}/dagRuns/tick"]
