import re
from collections import Counter

import pytest
from sqlalchemy import select

from downwind.workflows.store import clients, tables
from support.workflows import AWKWARD, flow, step

MANUAL = {"type": "manual"}


def dag_of(api, workflow):
    [run] = api.runs(api.create(workflow))
    return api.ok("GET", f"/runs/{run['id']}")["dag_runs"][0]["dag_id"]


def test_a_repeated_key_gives_the_same_workflow_and_one_run(api, new_caller):
    first, again = (api("POST", "/workflows", flow(), "key") for _ in range(2))

    assert (first.status_code, again.status_code, again.json()) == (201, 201, first.json())
    assert [run["state"] for run in api.runs(first.json()["id"])] == ["queued"]
    assert api("POST", "/workflows", flow(name="other"), "key").status_code == 409
    assert new_caller().ok("POST", "/workflows", flow(), "key")["id"] != first.json()["id"]


def test_creating_gives_the_runs_id_and_runs_show_their_workflows_name(api):
    created = api.ok("POST", "/workflows", flow(name="Daily sales"))
    assert api.ok("POST", "/workflows", flow(name="other", trigger=MANUAL))["run_id"] is None
    api.create(flow())

    [run] = api.ok("GET", "/runs", params={"name": "Daily sales", "cause": "once", "since": created["created_at"]})[
        "items"
    ]

    assert (run["id"], run["name"]) == (created["run_id"], "Daily sales")
    assert api.ok("GET", "/runs", params={"until": created["created_at"]})["items"] == []
    assert "-Daily-sales-once-" in api.ok("GET", f"/runs/{run['id']}")["dag_runs"][0]["dag_run_id"]


def test_a_name_is_created_once_and_then_updated(api, new_caller):
    answers = [api("PUT", "/workflows", flow(step(name))) for name in "aab"]

    found = [(answer.status_code, answer.json()["change"], answer.json()["version"]) for answer in answers]
    assert found == [(201, "created", 1), (200, "unchanged", 1), (200, "updated", 2)]
    assert len(api.ok("GET", "/workflows")["items"]) == len(api.ok("GET", "/runs")["items"]) == 1
    assert new_caller()("PUT", "/workflows", flow()).status_code == 201
    api.create(flow())
    assert "several workflows are named `test`" in api("PUT", "/workflows", flow()).json()["detail"]


def test_a_handler_keeps_a_field_whose_name_the_language_has_since_taken(api):
    [found] = api.ok("POST", "/workflows/validate", {"name": "x", "type": "patient", "timeout": "never"})["steps"]

    assert found["with"]["payload"] == {"timeout": "never"}


def test_validating_stores_nothing(api):
    found = api.ok("POST", "/workflows/validate", flow({"id": "g", "steps": [step("a")]}, step("b", needs=["g"])))

    assert [(entry["id"], entry["needs"]) for entry in found["steps"]] == [("a", []), ("b", ["a"])]
    assert api.ok("GET", "/workflows")["items"] == []


def test_pages_hold_each_workflow_once_while_more_arrive(api):
    made = [api.create(flow(name=f"w{n}")) for n in range(5)]

    seen, cursor = [], {}
    while cursor is not None:
        page = api.ok("GET", "/workflows", params={"limit": 2, **cursor})
        seen += [item["id"] for item in page["items"]]
        cursor = page["next"] and {"cursor": page["next"]}
        api.create(flow())

    assert seen == made[::-1]
    assert [item["id"] for item in api.ok("GET", "/workflows?name=w3")["items"]] == [made[3]]


def test_an_update_is_a_new_version_that_starts_no_run(api):
    workflow = api.create(flow(description=AWKWARD))

    versions = [api.ok("PUT", f"/workflows/{workflow}", flow(step("b")))["version"] for _ in range(2)]
    api.ok("POST", f"/workflows/{workflow}/runs")

    assert versions == [2, 2]
    assert api.ok("GET", f"/workflows/{workflow}?version=1")["definition"] == flow(description=AWKWARD)
    assert [run["version"] for run in api.runs(workflow)] == [2, 1]


def test_a_run_takes_parameters_that_fit(api):
    workflow = flow(step("a", options={"seconds": "${params.s}"}), params={"s": None, "t": 1}, trigger=MANUAL)
    path = f"/workflows/{api.create(workflow)}/runs"

    run, again = (api.ok("POST", path, {"params": {"s": 3}}, "key") for _ in range(2))

    assert api.ok("GET", f"/runs/{run['id']}")["params"] == {"s": 3, "t": 1}
    assert api.ok("GET", path)["items"] == [again]
    assert api("POST", path, {"params": {"s": 4}}, "key").status_code == 409
    assert api("POST", path, {"params": {"z": 3}}).json()["errors"][0]["path"] == "$.params.z"
    assert api("POST", path).status_code == 422


def test_a_queued_run_is_cancelled_at_once_and_can_be_retried(api):
    [run] = api.runs(api.create(flow()))

    assert api("POST", f"/runs/{run['id']}/retry").status_code == 409
    assert api.ok("POST", f"/runs/{run['id']}/cancel")["state"] == "cancelled"
    retried = api.ok("POST", f"/runs/{run['id']}/retry")
    assert (retried["id"], retried["state"], retried["attempt"]) == (run["id"], "queued", 2)


def test_deleting_cancels_runs_and_keeps_history(api):
    workflow = api.create(flow())

    assert api("DELETE", f"/workflows/{workflow}").status_code == 204

    assert api.ok("GET", f"/workflows/{workflow}")["state"] == "deleted"
    assert [run["state"] for run in api.runs(workflow)] == ["cancelled"]
    assert api.ok("GET", "/workflows")["items"] == []
    assert {api("POST", f"/workflows/{workflow}/{verb}").status_code for verb in ("runs", "resume")} == {409}


def test_an_event_starts_only_its_own_clients_active_listeners(api, new_caller):
    listener, other = flow(trigger={"type": "event", "event": "landed"}), new_caller()
    active, paused, foreign = api.create(listener), api.create(listener), other.create(listener)
    api.ok("POST", f"/workflows/{paused}/pause")

    event, again = (api.ok("POST", "/events", {"name": "landed", "payload": {"n": 1}}, "key") for _ in range(2))

    assert event == again
    assert event["runs"] == [run["id"] for run in api.runs(active)] != []
    assert api.runs(paused) == other.runs(foreign) == other.ok("GET", "/events")["items"] == []


def test_a_client_sees_nothing_of_anothers(api, new_caller):
    workflow, other = api.create(flow()), new_caller()
    own, run = f"/workflows/{workflow}", f"/runs/{api.runs(workflow)[0]['id']}"
    requests = [("GET", path) for path in (own, f"{own}/runs", run, f"{run}/steps/a/logs", f"{run}/steps/a/items")]
    requests += [("POST", f"{own}/backfill", {"start": "2020-01-01", "end": "2020-01-01"})]
    requests += [("POST", f"{run}/steps/a/{verb}") for verb in ("approve", "reject")]
    requests += [("POST", f"{own}/{verb}") for verb in ("runs", "pause", "resume")]
    requests += [("POST", f"{run}/cancel"), ("POST", f"{run}/retry"), ("DELETE", own), ("PUT", own, flow())]

    assert {other(*request).status_code for request in requests} == {404}
    lists = ["/workflows", "/runs", f"/runs?workflow_id={workflow}", "/runs?name=test"]
    assert [other.ok("GET", path)["items"] for path in lists] == [[]] * 4


def test_runs_can_be_listed_from_the_first_time_to_the_last(api):
    api.create(flow())

    found = api.ok("GET", "/runs", params={"since": "0001-01-01T00:00:00+05:00", "until": "9999-12-31T23:59:59-05:00"})

    assert len(found["items"]) == 1


def test_every_route_needs_a_token_and_writing_needs_its_scope(api, service, web):
    with service.database.writing() as link:
        api.token = clients.issue_token(link, api.name, "read")
    paths = {path: methods for path, methods in web.get("/openapi.json").json()["paths"].items() if "/v1" in path}

    for path, method in [(own, method) for own, methods in paths.items() for method in methods]:
        assert web.request(method, url := re.sub("{.*?}", "x", path)).status_code == 401
        writes = method != "get" and not path.endswith("validate")
        assert (api(method, url.removeprefix("/v1")).status_code == 403) == writes, path


@pytest.mark.parametrize(
    ("workflow", "path"),
    [
        (flow(step("a", "command", {"args": ["true"]})), "$.steps[0].type"),
        (flow(step("a", "sql", {"connection": "payroll", "sql": "select 1"})), "$.steps[0].with.connection"),
        (flow(step("a", "spark", {"application": "a.py", "connection": "payroll"})), "$.steps[0].with.connection"),
        (flow(step("a", "table", {"table": "shop.fact.orders"})), "$.steps[0].with.table"),
        (flow(notify={"connection": "payroll"}), "$.notify.connection"),
        (flow(trigger={"type": "event", "table": "shop.fact.orders"}), "$.trigger.table"),
        (flow(trigger=[MANUAL, {"type": "object", "url": "s3://a/", "connection": "x"}]), "$.trigger[1].connection"),
        (flow(**{"finally": [step("b", "command", {"args": ["true"]})]}), "$.finally[0].type"),
        ({"name": "by way of a handler", "type": "sneaks"}, "$"),
    ],
)
def test_only_what_is_granted_may_be_used(new_caller, workflow, path):
    problem = new_caller(steps=["*"])("POST", "/workflows", workflow).json()

    assert (problem["status"], problem["errors"][0]["path"]) == (403, path)
    assert "downwind clients grant" in problem["fix"]


def test_weights_split_new_workflows_and_move_no_old_one(new_caller, service):
    api = new_caller({"blue": 3, "green": 1})
    placed = api.ok("POST", "/workflows", flow())
    with service.database.writing() as link:
        shares = Counter(clients.route(clients.get(link, api.name), f"wf_{n}") for n in range(400))
        clients.change(link, api.name, routes={({"blue", "green"} - {placed["cluster"]}).pop(): 1})

    assert 75 < shares["green"] < 125
    assert api.ok("PUT", f"/workflows/{placed['id']}", flow(step("b")))["cluster"] == placed["cluster"]
    assert api.ok("POST", "/workflows", flow())["cluster"] != placed["cluster"]


def test_values_share_a_dag_and_shapes_and_clients_do_not(api, new_caller, service):
    usual = dag_of(api, flow(step("a"), step("b")))

    assert dag_of(api, flow(step("b", options={"seconds": 9}), step("a"), name="other", params={"x": 1})) == usual
    for change in ({"needs": ["a"]}, {"retries": 1}, {"timeout": "1h"}, {"queue": "gpu"}, {"priority": 1}):
        assert dag_of(api, flow(step("a"), step("b", **change))) != usual
    assert dag_of(new_caller(), flow(step("a"), step("b"))) != usual
    with service.database.reading() as link:
        assert "seconds" not in str(link.scalars(select(tables.dag_templates.c.spec)).all())


def test_a_faulty_plugin_costs_only_its_own_type(api, web):
    raised = api("POST", "/workflows", {"name": "x", "type": "raises"})
    types = api.ok("GET", "/types")

    assert (raised.status_code, raised.json()["detail"]) == (500, "the handler of `raises` failed with KeyError")
    assert "broken: SystemExit" in api("POST", "/workflows", {"name": "x", "type": "exits"}).json()["detail"]
    assert "broken: ModuleNotFoundError" in api("POST", "/workflows", flow(step("a", "missing"))).json()["detail"]
    assert [kind["description"] for kind in types["steps"] if kind["name"] == "sql"] == ["Runs SQL."]
    assert 'downwind_plugin_broken{name="missing"} 1.0' in web.get("/metrics").text
    assert api.create(flow())


def test_monitoring_names_no_client(api, web):
    api.create(flow())

    metrics = web.get("/metrics").text

    assert re.search(r'downwind_runs{cluster="blue",state="queued"} [1-9]', metrics)
    assert 'downwind_request_seconds_count{operation="create_workflow",status="201"}' in metrics
    assert api.name not in metrics
    assert web.get("/health").json() == {"status": "degraded", "clusters": {"blue": "unknown", "green": "unknown"}}


def test_the_docs_need_no_other_host(web):
    links = re.findall(r'(?:src|href)="(.*?)"', web.get("/docs").text)

    assert len(links) == 3
    assert all(link.startswith("/") and web.head(link).is_success for link in links)
