"""What each construct of the language does, through the API. Airflow is simulated here, and real in on_airflow/."""

import json

import pytest

from support.simulated_airflow import job
from support.workflows import flow, group, outputs, shown, states, step

MANUAL = {"type": "manual"}
NEVER = {"value": "${iteration}", "equals": 0}


def ask(name="ask", **settings):
    return step(name, "approval", {"message": "Go?"}, **settings)


def counter(name="fit", **settings):
    return job(name, gives={"n": "${iteration}"}, **settings)


def until(number, cap=3, output="fit.n", **more):
    return {"output": output, "at_least": number, "max_iterations": cap, **more}


def post_event(team, name, **payload):
    team.ok("POST", "/events", {"name": name, "payload": payload})
    team.airflow.settle()


@pytest.mark.parametrize(
    ("value", "comparison", "state"),
    [
        ("2.50", {"equals": 2.5}, "succeeded"),
        (2.5, {"equals": "2.50"}, "succeeded"),
        (1, {"equals": True}, "skipped"),
        ("007", {"equals": "7"}, "skipped"),
        (None, {"equals": None}, "succeeded"),
        ([], {"equals": []}, "succeeded"),
        (2**53 + 1, {"equals": 2**53}, "skipped"),
        ("eu", {"in": ["us", "eu"]}, "succeeded"),
        (True, {"in": [1]}, "skipped"),
        (5, {"at_least": 5, "at_most": "${params.most}"}, "succeeded"),
        (6, {"at_least": 5, "at_most": "${params.most}"}, "skipped"),
        (None, {"at_least": 1}, "failed"),
        ("NaN", {"at_most": 1}, "failed"),
    ],
)
def test_a_condition_compares_values_as_json(team, value, comparison, state):
    then = job("b", needs=["a"], when={"value": "${steps.a.x}", **comparison})

    run = team.start(flow(job("a", gives={"x": value}), then, params={"most": 5}))

    assert (states(run)["b"], run["state"]) == (state, "failed" if state == "failed" else "succeeded")
    assert state != "failed" or "in `when`, `${steps.a.x}` is" in run["error"]


def test_one_part_of_a_condition_guards_the_next(team):
    ran, big = {"value": "${steps.a.state}", "equals": "succeeded"}, {"value": "${steps.a.x}", "at_least": 1}
    after = {"needs": ["a"], "run_on": "always"}

    run = team.start(
        flow(
            job("a", when=NEVER),
            job("guarded", **after, when={"all": [ran, big]}),
            job("negated", **after, when={"any": [{"not": ran}, big]}),
            job("bare", **after, when=big),
        )
    )

    assert states(run) == {"a": "skipped", "guarded": "skipped", "negated": "succeeded", "bare": "failed"}
    assert "as step `a` was skipped" in run["error"]


def test_branches_join_and_a_skip_goes_down_only_its_own(team):
    run = team.start(
        flow(
            job("left", when={"not": NEVER}),
            group("right", job("r1"), job("r2", needs=["r1"], run_on="always"), when=NEVER),
            job("after_right", needs=["right"]),
            job("join", needs=["left", "after_right"]),
        )
    )

    assert (run["state"], team.airflow.names()) == ("succeeded", ["left", "join"])
    assert [shown(run, name)["reason"] for name in ("r1", "r2", "after_right")] == ["condition"] * 3


def test_a_handler_reads_a_failure_which_still_fails_the_run(team):
    facts = {"state": "${steps.a.state}", "why": "${steps.a.error}", "code": "${steps.a.code}", "b": "${steps.b.state}"}
    workflow = flow(
        job("a", fails=True, gives={"code": 7}),
        job("b", needs=["a"]),
        job("tell", needs=["b"], run_on="failure", gives=facts),
        job("fine", gives={"state": "Ohio"}),
        job("unneeded", needs=["fine"], run_on="failure"),
        job("reads", needs=["fine"], gives={"state": "${steps.fine.state}", "error": "${steps.fine.error}"}),
    )

    run = team.start(workflow)

    assert (run["state"], run["error"]) == ("failed", "step `a` failed: boom")
    assert outputs(run, "tell") == {"state": "failed", "why": "boom", "code": 7, "b": "skipped"}
    assert outputs(run, "reads") == {"state": "Ohio", "error": None}
    assert [shown(run, name)["reason"] for name in ("b", "unneeded")] == ["failure", "condition"]


def test_items_keep_their_order_and_their_limit(team):
    each = job("each", for_each="${params.all}", max_parallel=2, gives={"n": "${item.n}", "at": "${index}"})
    reads = {"all": "${steps.each.output}", "ns": "${steps.each.n}", "second": "${steps.each.1.n}"}
    workflow = flow(each, job("sum", needs=["each"], gives=reads), params={"all": [{"n": n} for n in (5, 6, 7, 8)]})
    run_id, widths = team.ok("POST", "/workflows", workflow)["run_id"], []

    team.airflow.settle(lambda ready: widths.append(len(ready)) or ready[-1])

    run, listed = team.read(run_id), [{"n": 5 + at, "at": at} for at in range(4)]
    assert (max(widths), [found["at"] for _, _, found in team.airflow.ran[:4]]) == (2, [1, 2, 3, 0])
    assert outputs(run, "each") == listed
    assert outputs(run, "sum") == {"all": listed, "ns": [5, 6, 7, 8], "second": 6}
    assert [(item["item"], item["value"]["n"]) for item in shown(run, "each")["items"]][-1] == ("3", 8)
    page = team.ok("GET", f"/runs/{run_id}/steps/each/items?limit=3")
    assert [
        item["item"] for item in team.ok("GET", f"/runs/{run_id}/steps/each/items?cursor={page['next']}")["items"]
    ] == ["3"]


def test_an_item_is_sent_only_what_it_reads_and_is_never_expanded_again(team):
    items = ["${params.all}", "{{ ds }}"]

    run = team.start(flow(job("each", for_each="${params.all}", gives={"x": "${item}"}), params={"all": items}))

    assert outputs(run, "each") == [{"x": item} for item in items]
    assert [json.loads(conf["values"])["params"] for conf in team.airflow.confs.values()] == [{}, {}]


def test_groups_of_items_nest_and_a_condition_may_pick_items(team):
    inner = job(
        "city",
        for_each="${item.cities}",
        when={"not": {"value": "${item}", "equals": "Lyon"}},
        needs=["land"],
        gives={"name": "${item}, ${items.lands.name}, ${steps.land.code}"},
    )
    lands = [{"name": "France", "cities": ["Lyon", "Nice"]}, {"name": "Monaco", "cities": []}]
    outer = group("lands", job("land", gives={"code": "${index}"}), inner, for_each=lands)
    reads = {"cities": "${steps.city.name}", "group": "${steps.lands.1}"}

    run = team.start(flow(outer, job("end", needs=["lands"], gives=reads)))

    assert outputs(run, "end") == {
        "cities": [[None, "Nice, France, 0"], []],
        "group": {"land": {"code": 1}, "city": []},
    }
    assert shown(run, "city")["counts"] == {"skipped": 1, "succeeded": 1}
    assert [item["item"] for item in shown(run, "city")["items"]] == ["0.0", "0.1"]


@pytest.mark.parametrize(("value", "words"), [("eu", "`eu` is not a list"), ([0] * 10_001, "over the 10,000 allowed")])
def test_an_output_that_is_no_list_to_go_through_fails_the_step(team, value, words):
    run = team.start(flow(job("a", gives={"x": value}), job("b", needs=["a"], for_each="${steps.a.x}")))

    assert (states(run)["b"], words in run["error"]) == ("failed", True)


def test_a_failed_item_stops_no_other_and_a_retry_runs_only_it(team):
    each = job("each", for_each=[False, True, False, True], max_parallel=1, fails="${item}", gives={"at": "${index}"})
    run = team.start(flow(each, job("after", needs=["each"])))
    assert run["error"] == "step `each` failed: item 1: boom (and 1 more of its 4 items)"
    assert shown(run, "each")["counts"] == {"succeeded": 2, "failed": 2}

    team.airflow.mended = True
    run = team.do(run, "retry")

    assert (run["state"], outputs(run, "each")) == ("succeeded", [{"at": at} for at in range(4)])
    assert [scope for _, scope, _ in team.airflow.ran[4:]] == ["each:1", "each:3", ""]


def test_several_loops_nest_and_read_their_previous_iteration(team):
    page = job("page", gives={"n": "${iteration}", "trail": "${previous.page.trail}.${steps.fit.n}"})
    pages = group("pages", page, needs=["fit"], repeat_until=until(2, output="page.n", initial={"page.trail": "start"}))
    fit = job("fit", gives={"n": "${iteration}", "before": "${previous.page.trail}"})
    last = job("last", needs=["train"], gives={"at": "${iteration}", "fit": "${steps.fit.before}"})
    beside = group("beside", counter("other"), repeat_until=until(3, output="other.n"))

    run = team.start(flow(group("train", fit, pages, repeat_until=until(2)), beside, last))

    assert outputs(run, "last") == {"at": 2, "fit": "start.1.1"}
    assert next(found for name, _, found in team.airflow.ran if name == "fit")["before"] is None
    seen = [(found["loop"], found["value"]) for found in run["iterations"] if found["loop"] != "beside"]
    assert seen == [("train", 1), ("pages", 1), ("pages", 2), ("train", 2), ("pages", 1), ("pages", 2)]


def test_the_cap_fails_the_run_after_its_clean_up_and_a_retry_starts_over(team):
    loop = group("train", counter(), needs=["prepare"], repeat_until=until(9, cap=2))
    run = team.start(
        flow(job("prepare"), loop, job("ship", needs=["train"]), job("tidy", needs=["ship"], run_on="always"))
    )
    assert run["error"] == "after 2 of 2 iterations, `fit.n` is `2`, under 9"

    run = team.do(run, "retry")

    assert team.airflow.names() == ["prepare", "fit", "fit", "tidy", "fit", "fit", "tidy"]
    assert [(found["attempt"], found["value"]) for found in run["iterations"]] == [(1, 1), (1, 2), (2, 1), (2, 2)]


def test_a_retry_resumes_at_the_failed_iteration(team):
    second = job("check", needs=["fit"], fails=True, when={"value": "${iteration}", "equals": 2})
    run = team.start(flow(counter(), second, repeat_until=until(3)))
    team.airflow.mended = True

    assert (run["error"], team.do(run, "retry")["iteration"]) == ("step `check` failed: boom", 3)
    assert team.airflow.names() == ["fit", "fit", "check", "check", "fit"]


@pytest.mark.parametrize(
    ("gives", "words"), [({}, "`n` is missing"), ({"n": None}, "not a number"), ({"n": True}, "not a number")]
)
def test_an_output_that_cannot_be_judged_ends_the_loop(team, gives, words):
    run = team.start(flow(job("fit", gives=gives), repeat_until=until(1)))

    assert (words in run["error"], team.airflow.names()) == (True, ["fit"])


def test_a_loop_after_a_failure_runs_only_its_clean_up(team):
    loop = group("train", counter(), job("tidy", needs=["fit"], run_on="always"), needs=["a"], repeat_until=until(2))

    run = team.start(flow(job("a", fails=True), loop, job("ship", needs=["train"])))

    assert (run["error"], team.airflow.names()) == ("step `a` failed: boom", ["a", "tidy"])


FINALLY = {
    "finally": [
        job("tidy", gives={"state": "${run.state}", "error": "${run.error}", "ask": "${steps.ask.state}"}),
        job("alarm", run_on="failure"),
    ]
}


@pytest.mark.parametrize(
    ("ending", "state", "error", "asked"),
    [
        ("steps/ask/approve", "succeeded", None, "succeeded"),
        ("steps/ask/reject", "failed", "step `ask` failed: rejected by Ann: too soon", "failed"),
        ("cancel", "cancelled", None, "cancelled"),
        (None, "failed", "the run took longer than its timeout of 3600 s", "cancelled"),
    ],
)
def test_finally_runs_however_the_run_ends(team, ending, state, error, asked):
    run = team.start(flow(ask(), job("after", needs=["ask"]), timeout="1h", **FINALLY))
    assert (run["state"], shown(run, "ask")["waiting"]["message"], team.airflow.ran) == ("running", "Go?", [])

    if ending:
        team.do(run, ending, {"by": "Ann", "comment": "too soon"} if "ask" in ending else None)
    team.airflow.pass_time(3600)

    run = team.read(run)
    assert (run["state"], run["error"], run["stopping"]) == (state, error, False)
    assert outputs(run, "tidy") == {"state": state, "error": error, "ask": asked}
    assert ("after" in team.airflow.names(), "alarm" in team.airflow.names()) == (
        state == "succeeded",
        state != "succeeded",
    )


def test_finally_outlasts_a_timeout_and_a_second_cancel_unless_it_is_skipped(team):
    run = team.start(flow(job("a"), timeout=60, **{"finally": [ask()]}))
    team.airflow.pass_time(60)

    again = [team.do(run, "cancel") for _ in range(2)][-1]

    assert (again["state"], again["stopping"], states(again)["ask"]) == ("running", True, "waiting")
    assert team.do(run, "cancel?skip_finally=true")["state"] == "cancelled"


def test_an_approval_is_decided_once_by_its_own_client_and_says_who(team, new_caller):
    run = team.start(flow(ask(), job("a")))
    path = f"/runs/{run['id']}/steps"
    assert new_caller()("POST", f"{path}/ask/approve", {}).status_code == 404
    assert [team("POST", f"{path}/{name}/approve", {}).status_code for name in ("a", "nothing")] == [409, 404]
    assert [found["id"] for found in team.ok("GET", "/runs?waiting=approval")["items"]] == [run["id"]]

    decided = outputs(team.ok("POST", f"{path}/ask/approve", {}), "ask")

    assert decided.pop("at") > run["created_at"][:19]
    assert decided == {"approved": True, "by": team.name, "token": team.token.split("_")[1], "comment": None}
    assert team("POST", f"{path}/ask/reject", {}).status_code == 409
    assert team.ok("GET", "/runs?waiting=approval")["items"] == []
    assert f"approved by {team.name}" in team("GET", f"{path}/ask/logs").text


def test_each_item_has_its_own_approval_which_may_time_out(team):
    run = team.start(flow(ask(for_each=["a", "b"], timeout="1d")))
    assert (states(run), "?item=" in team("POST", f"/runs/{run['id']}/steps/ask/approve").json()["fix"]) == (
        {"ask": "waiting"},
        True,
    )

    team.do(run, "steps/ask/approve?item=1")
    team.airflow.pass_time(86400)

    assert team.read(run)["error"] == "step `ask` failed: item 0: it took longer than its timeout of 86400 s"


def test_a_wait_takes_its_own_clients_first_matching_event_since_the_run_began(team, new_caller):
    def wait(name, need):
        return step(name, "wait", {"event": "paid", "match": {"order.id": "${params.id}"}}, needs=[need])

    post_event(team, "paid", order={"id": 7}, n=0)
    run = team.start(flow(ask(), wait("first", "ask"), wait("second", "first"), params={"id": 7}))
    post_event(team, "paid", order={"id": 7}, n=1)
    run = team.do(run, "steps/ask/approve")
    assert (outputs(run, "first")["payload"]["n"], shown(run, "second")["waiting"]["event"]) == (1, "paid")

    new_caller().ok("POST", "/events", {"name": "paid", "payload": {"order": {"id": 7}, "n": 2}})
    post_event(team, "paid", order={"id": 8}, n=3)
    post_event(team, "paid", order=None, n=4)
    post_event(team, "paid", order={"id": 7}, n=5)

    assert outputs(team.read(run), "second")["payload"]["n"] == 5


def test_each_iteration_waits_for_an_event_of_its_own(team):
    run = team.start(flow(step("w", "wait", {"event": "tick"}), repeat_until=until(2, output="w.payload.n")))

    for number in range(3):
        post_event(team, "tick", n=number)

    assert [found["value"] for found in team.read(run)["iterations"]] == [0, 1, 2]


def test_a_long_wait_is_no_dag_run_and_holds_up_nothing_beside_it(team):
    run = team.start(
        flow(step("w", options={"seconds": "1h"}), job("after", needs=["w"]), job("a"), job("b", needs=["a"]))
    )
    team.airflow.pass_time(3590)
    assert (len(run["dag_runs"]), team.airflow.names()) == (1, ["a", "b"])

    team.airflow.pass_time(10)

    assert team.read(run)["state"] == "succeeded"


def child(team, *steps, name="child", **settings):
    return team.create(flow(*steps, name=name, trigger=MANUAL, **settings))


def calls(name="child", params=None, **settings):
    return step("call", "workflow", {"workflow": name, "params": params or {}}, **settings)


def test_a_sub_workflow_gets_parameters_and_the_time_and_gives_outputs(team):
    gives = {"x": "${params.x}", "day": "${run.date}"}
    child(team, job("a", gives=gives), params={"x": None}, outputs={"all": "${steps.a.output}"})
    parent = team.create(flow(calls(params={"x": "${item}"}, for_each=[1, 2]), trigger=MANUAL))

    run = team.ok("POST", f"/workflows/{parent}/runs", {"time": "2026-01-05T23:30:00-05:00"})
    team.airflow.settle()

    found = outputs(team.read(run), "call")
    assert [own["all"] for own in found] == [{"x": x, "day": "2026-01-05"} for x in (1, 2)]
    children = team.ok("GET", f"/runs?parent={run['id']}")["items"]
    assert {(own["id"], own["cause"], own["name"]) for own in children} == {
        (o["run_id"], "workflow", "child") for o in found
    }


def test_a_sub_workflow_fails_its_step_and_is_tried_again(team):
    child(team, job("a", fails=True))

    run = team.start(flow(calls(retries=1, retry_delay=5)))
    assert states(run) == {"call": "retrying"}
    team.airflow.pass_time(5)

    assert team.read(run)["error"] == "step `call` failed: workflow `child` failed: step `a` failed: boom"
    assert team.airflow.names() == ["a", "a"]


def test_a_sub_workflow_that_cannot_be_run_is_refused(team, new_caller):
    def refusal(workflow, path="/workflows", method="POST"):
        problem = team(method, path, workflow).json()
        return problem["status"] == 422 and f"{problem['detail']}; {problem['fix']}"

    theirs = new_caller().create(flow(name="theirs", trigger=MANUAL))
    first = child(team, job("a"), name="w0", params={"size": 1})
    for number in range(1, 6):
        child(team, calls(f"w{number - 1}"), name=f"w{number}")

    assert "there is no workflow" in refusal(flow(calls(theirs)))
    assert "did you mean `size`" in refusal(flow(calls("w0", {"sise": 1})))
    assert "at most 5 deep" in refusal(flow(calls("w5")))
    assert "would run itself" in refusal(flow(calls("w2"), name="renamed"), f"/workflows/{first}", "PUT")
    assert "would run itself" in refusal(flow(calls("test")))
    child(team, job("a"), name="w0")
    assert "several workflows are named `w0`" in refusal(flow(calls("w0")))


def test_runs_past_the_concurrency_wait_their_turn_and_their_timeout_with_them(team):
    workflow = child(team, ask(), concurrency=1, timeout=100, **FINALLY)
    first, second, third = (team.ok("POST", f"/workflows/{workflow}/runs") for _ in range(3))
    team.airflow.pass_time(0)
    team.airflow.pass_time(90)
    assert [team.read(run)["state"] for run in (first, second, third)] == ["running", "queued", "queued"]

    assert (team.do(second, "cancel")["state"], team.airflow.ran) == ("cancelled", [])
    team.do(first, "steps/ask/approve")
    team.airflow.pass_time(90)
    team.do(second, "retry")

    assert [team.read(run)["state"] for run in (first, second, third)] == ["succeeded", "queued", "running"]


def test_a_secret_output_reaches_the_next_step_and_no_answer_of_the_api(team):
    token = "tok/" + "3141592653" * 10
    fetch = job("fetch", gives={"body": {"token": "${params.a}${params.b}", "ttl": 60}}, secret=["body.token"])
    use = job("use", needs=["fetch"], when={"not": NEVER}, gives={"echo": "Bearer ${steps.fetch.body.token}"})
    judge = job("judge", needs=["fetch"], when={"value": "${steps.fetch.body.token}", "at_least": 1})

    run = team.start(flow(fetch, use, judge, params={"a": token[:5], "b": token[5:]}))

    assert team.airflow.ran[1][2] == {"echo": f"Bearer {token}"}
    assert (outputs(run, "fetch"), outputs(run, "use")) == (
        {"body": {"token": "***", "ttl": 60}},
        {"echo": "Bearer ***"},
    )
    assert "is `***`, which is not a number" in run["error"]
    assert token[:20] not in json.dumps(
        [run, team.ok("GET", "/runs"), team.ok("GET", f"/runs/{run['id']}/steps/use/items")]
    )


def test_a_retry_can_use_a_corrected_version_that_has_the_same_steps(team):
    def version(fails, *more):
        return flow(job("a"), job("b", needs=["a"], fails="${params.fails}"), *more, params={"fails": fails})

    run = team.start(version(True))
    for corrected in (version(False), version(False, job("c"))):
        team.ok("PUT", f"/workflows/{run['workflow_id']}", corrected)

    refused = [
        team("POST", f"/runs/{run['id']}/retry", body).json() for body in ({"version": 3}, {"version": 4}, {"v": 2})
    ]
    run = team.do(run, "retry", {"version": 2})

    assert [problem["status"] for problem in refused] == [422] * 3
    assert (run["state"], run["version"], team.airflow.names()) == ("succeeded", 2, ["a", "b", "b"])
