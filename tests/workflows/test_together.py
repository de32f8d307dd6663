"""Constructs inside one another, and cancels, timeouts and pauses that come at awkward moments."""

import json
from datetime import timedelta

import pytest

from downwind.workflows import limits
from downwind.workflows.reconciler import timekeeper
from downwind.workflows.store import lifecycle, runs, tables
from support.simulated_airflow import job
from support.workflows import flow, group, outputs, shown, states, step

MANUAL = {"type": "manual"}
ASK, CALL = step("ask", "approval", {}), step("call", "workflow", {"workflow": "child"})


def child(team, *steps, **settings):
    return team.create(flow(*steps, name="child", trigger=MANUAL, **settings))


def lastly(*steps):
    return {"finally": list(steps)}


def child_of(team, run):
    return team.read(shown(team.read(run), "call")["run_id"])


def test_a_cancelled_run_waits_for_its_sub_workflows_finally_before_its_own(team):
    child(team, ASK, **lastly(step("sure", "approval", {}), job("inner", needs=["sure"])))
    first, second = (team.do(team.start(flow(CALL, **lastly(job("outer")))), "cancel") for _ in range(2))
    assert (first["stopping"], states(first)["call"], team.airflow.ran) == (True, "waiting", [])

    team.do(child_of(team, first), "steps/sure/approve")
    team.do(second, "cancel?skip_finally=true")

    assert team.airflow.names() == ["inner", "outer"]
    assert {own["state"] for run in (first, second) for own in (team.read(run), child_of(team, run))} == {"cancelled"}


def test_the_next_try_of_a_late_sub_workflow_begins_only_once_the_last_has_stopped(team):
    workflow = child(team, ASK, **lastly(step("drain", options={"seconds": 30})))
    run = team.start(flow({**CALL, "timeout": 60, "retries": 1, "retry_delay": 1}))

    seen = []
    for seconds in (60, 10, 20, 1, 60, 30):
        team.airflow.pass_time(seconds)
        seen.append([own["state"][0] for own in team.runs(workflow)])

    assert list(map("".join, seen)) == ["r", "r", "c", "rc", "rc", "cc"]
    assert team.read(run)["error"] == "step `call` failed: it took longer than its timeout of 60 s"


def test_a_sub_workflow_that_succeeds_just_before_a_cancel_is_not_run_again(team):
    child(team, ASK)
    run = team.start(flow(CALL, job("after", needs=["call"])))

    team.ok("POST", f"/runs/{child_of(team, run)['id']}/steps/ask/approve")
    assert states(team.do(run, "cancel")) == {"call": "succeeded", "after": "cancelled"}

    assert (team.do(run, "retry")["state"], team.airflow.names()) == ("succeeded", ["after"])


def test_a_paused_workflow_starts_no_sub_workflow_but_those_of_a_cancelled_runs_finally(team):
    child(team, job("a"))
    later = team.start(flow(ASK, {**CALL, "needs": ["ask"]}))
    cancelled = team.start(flow(ASK, **lastly(CALL)))
    for run in (later, cancelled):
        team.ok("POST", f"/workflows/{run['workflow_id']}/pause")

    assert states(team.do(later, "steps/ask/approve"))["call"] == "queued"
    assert states(team.do(cancelled, "cancel"))["call"] == "succeeded"
    team.ok("POST", f"/workflows/{later['workflow_id']}/resume")
    team.airflow.settle()

    assert (team.read(later)["state"], team.airflow.names()) == ("succeeded", ["a", "a"])


def test_finally_hears_of_a_cancel_that_comes_as_the_last_step_succeeds_and_its_failure_is_shown(team):
    run_id = team.ok("POST", "/workflows", flow(job("a"), **lastly(job("alarm", run_on="failure", fails=True))))[
        "run_id"
    ]
    with team.airflow.database.writing() as link:
        [stage] = runs.stages_of(link, run_id)
        lifecycle.update_stage(link, runs.find(link, run_id), stage, {"a": {"state": "running"}}, "busy")
        stopping = lifecycle.cancel(link, runs.find(link, run_id))
        lifecycle.end_stage(link, stopping, *runs.stages_of(link, run_id), {"a": {"state": "succeeded"}})

    team.airflow.settle()

    run = team.read(run_id)
    assert (run["state"], run["error"]) == ("cancelled", "step `alarm` failed: boom")


@pytest.mark.parametrize("workflow", [flow({**ASK, "timeout": 60}), flow(ASK, timeout=60)], ids=["step", "run"])
def test_an_approval_comes_too_late_though_the_reconciler_has_yet_to_look(team, monkeypatch, workflow):
    run, now = team.start(workflow), tables.now
    monkeypatch.setattr(tables, "now", lambda: now() + timedelta(seconds=60))

    assert team("POST", f"/runs/{run['id']}/steps/ask/approve").status_code == 409


def test_a_workflows_outputs_read_the_last_iteration(team):
    goal = {"output": "fit.n", "at_least": 2, "max_iterations": 3}

    run = team.start(flow(job("fit", gives={"n": "${iteration}"}), repeat_until=goal, outputs={"n": "${iteration}"}))

    assert run["outputs"] == {"n": 2}


def test_nested_lists_share_the_limit_on_items_under_way(team, monkeypatch):
    monkeypatch.setattr(limits, "PARALLEL_ITEMS", 7)

    run = team.start(flow(group("outer", {**ASK, "for_each": [0] * 5}, for_each=[0] * 3)))

    assert shown(run, "ask")["counts"] == {"waiting": 6, "queued": 9}


@pytest.mark.parametrize("is_finally", [False, True])
def test_a_run_stops_at_the_limit_on_its_size(team, monkeypatch, is_finally):
    monkeypatch.setattr(limits, "STEPS_IN_A_RUN", 50)
    monkeypatch.setattr("downwind.workflows.definition.progress._RECORDS_A_CALL", 20)
    items = {"for_each": [0] * 30}
    large = group("g", job("a", when={"value": "${item}", "equals": 1}, **items), **items)

    run = team.start(flow(job("b"), **lastly(large)) if is_finally else flow(large, **lastly(job("b"))))

    assert (run["state"], "more than 50 steps" in run["error"], team.airflow.names()) == ("failed", True, ["b"])
    assert shown(run, "a")["counts"]["skipped"] < 150


def test_one_clients_many_sub_workflows_do_not_hold_up_anothers(team, new_caller, monkeypatch):
    other = new_caller({team.airflow.cluster: 1})
    for client, items in ((team, 6), (other, 1)):
        child(client, step("nap", options={"seconds": "${params.none}"}), params={"none": 0})
        run_id = client.ok("POST", "/workflows", flow({**CALL, "for_each": [0] * items}))["run_id"]
    monkeypatch.setattr(timekeeper, "for_a_while", lambda items: list(items)[:2])
    monkeypatch.setattr(timekeeper, "_BATCH", 2)
    with team.airflow.database.writing() as link:
        for run in team.ok("GET", "/runs")["items"]:
            runs.wake(link, run["id"])

    for job_of_the_loop in (timekeeper.admit_runs, timekeeper.wake_runs):
        job_of_the_loop(team.airflow.database, team.airflow.cluster)

    assert other.ok("GET", f"/runs/{run_id}")["state"] == "succeeded"


def test_a_secret_that_is_repeated_stays_out_of_questions_items_and_passed_on_errors(team):
    token = "s3cret-271828"
    child(team, job("a"), params={"why": None})
    why = {"workflow": "child", "params": {"why": ["${steps.judge.error}", "${run.error}"]}}
    workflow = flow(
        job("fetch", gives={"rows": [{"token": "s3${params.rest}", "n": 1}]}, secret=["rows.token"]),
        job("raw", gives={"body": "token=s3${params.rest}2"}, secret=["body.token"]),
        job("echo", needs=["fetch"], gives={"all": ["${steps.fetch.rows.0.token}"]}),
        step("ask", "approval", {"message": "Use ${item}?"}, needs=["echo"], for_each="${steps.echo.all}"),
        job("judge", needs=["fetch"], when={"value": "${steps.fetch.rows.0.token}", "at_least": 1}),
        step("call", "workflow", why, needs=["judge"], run_on="failure"),
        params={"rest": token[2:]},
    )

    run = team.start(workflow)

    assert (outputs(run, "fetch"), outputs(run, "raw")) == ({"rows": [{"token": "***", "n": 1}]}, {"body": "***"})
    assert shown(run, "ask")["items"][0]["waiting"]["message"] == "Use ***?"
    assert all("is `***`" in text for text in child_of(team, run)["params"]["why"])
    assert token not in json.dumps(run)


@pytest.mark.parametrize(
    ("correction", "refused"),
    [
        ({"params": {"regions": ["eu", "us"]}}, "the `for_each` of `each`"),
        ({"params": {"least": 0}}, "the `when` of `pick`"),
        ({"params": {"mode": "full"}}, "the `when` of `inner`"),
        ({"run_on": "always"}, "the `run_on` of `handler`"),
        ({"params": {"mode": "other", "least": 0.5}}, None),
    ],
)
def test_a_retry_never_ignores_what_a_corrected_version_decides_otherwise(team, correction, refused):
    def version(params=(), run_on="failure"):
        inner = job("inner", when={"value": "${params.mode}", "equals": "full"})
        return flow(
            group("each", inner, job("send", fails=True), for_each="${params.regions}"),
            job("pick", for_each=[0, 1], when={"value": "${item}", "at_least": "${params.least}"}),
            job("handler", needs=["pick"], run_on=run_on),
            params={"regions": ["eu", "uss"], "least": 1, "mode": "quick", **dict(params)},
        )

    run, team.airflow.mended = team.start(version()), True
    team.ok("PUT", f"/workflows/{run['workflow_id']}", version(**correction))

    answer = team("POST", f"/runs/{run['id']}/retry", {"version": 2})
    team.airflow.settle()

    if refused:
        assert (answer.status_code, refused in answer.json()["detail"], team.read(run)) == (422, True, run)
    else:
        assert (team.read(run)["state"], team.airflow.names()[3:]) == ("succeeded", ["send", "send"])
