"""`downwind workflows`, against a service with a real Airflow."""

import json
from pathlib import Path

import pytest

from downwind.cli import workflow_client, workflow_client_commands
from support.servers import eventually, free_port
from support.web_mocks import Proxy
from support.workflows import flow, invoke, step

RELEASE = """\
name: release
trigger: {type: manual}
params: {code: 0, text: on}
steps:
  - id: say
    type: command
    with: {args: [sh, -c, 'printf "%s\\033]0;title\\007\\n" "$1"; exit $2', sh, "${params.text}", "${params.code}"]}
"""


@pytest.fixture(scope="module")
def token(world):
    return world.admin("clients", "add", "command", "--step", "command", "--step", "approval", "--step", "w*")["token"]


@pytest.fixture(autouse=True)
def _as_the_client(world, token, monkeypatch, tmp_path):
    monkeypatch.setenv("DOWNWIND_SERVICE_URL", world.service.url)
    monkeypatch.setenv("DOWNWIND_SERVICE_TOKEN", token)
    monkeypatch.setattr(workflow_client, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(workflow_client_commands, "_POLL_SECONDS", 0.3)
    monkeypatch.chdir(tmp_path)


def command(*arguments, code=0):
    result = invoke("workflows", *arguments)
    assert result.exit_code == code, result.output
    return result


def document(*arguments, code=0):
    return json.loads(command(*arguments, "--json", code=code).stdout)


def write(name, content):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content, indent="\t"))
    return name


def test_a_file_is_applied_run_followed_and_retried_with_its_correction():
    def applied(*options):
        [found] = document("apply", "release.yml", *options)["workflows"]
        return found["change"], found.get("version")

    write("release.yml", RELEASE)
    assert [applied("--dry-run"), applied(), applied()] == [("created", None), ("created", 1), ("unchanged", 1)]

    failed = document("run", "release", "--param", "code=3", "--param", "text=007", "--key", "ci é", "--follow", code=1)
    assert (failed["state"], failed["params"]) == ("failed", {"code": 3, "text": "007"})
    assert document("run", "release", "--param", "code=3", "--param", "text=007", "--key", "ci é")["id"] == failed["id"]
    for text in (command("logs", "release").stdout, command("show", failed["id"]).stdout):
        assert ("007\\x1b]0;title" in text, "\x1b" in text) == (True, False)

    write("release.yml", RELEASE.replace("exit $2", "true"))
    assert [applied("--dry-run"), applied()] == [("updated", 1), ("updated", 2)]
    command("retry", failed["id"], "--version", 2)
    [log] = [own for own in document("logs", failed["id"], "say", "--follow")["logs"] if own["state"] == "succeeded"]
    assert "exited with 3" not in log["log"]
    assert "exited with 3" in command("logs", failed["id"], "say", "--attempt", 1).stdout
    assert "succeeded" in command("follow", "release").stdout.splitlines()[-1]

    assert document("pause", "release")["state"] == "paused"
    assert "paused" in command("run", "release", code=2).stderr
    assert document("resume", "release")["state"] == "active"
    assert [run["id"] for run in document("runs", "release")["runs"]] == [failed["id"]]
    command("delete", "release")
    assert "release" not in command("list").stdout


def test_steps_are_approved_and_rejected_and_a_run_is_cancelled():
    asks = flow(step("ask", "approval", {"message": "Send ${item}?"}, for_each=["a", "b", "c"]), name="asks")
    asks["finally"] = [step("sure", "approval", {})]
    [applied] = document("apply", write("asks.json", asks))["workflows"]
    run_id = applied["run_id"]
    eventually(lambda: document("show", run_id)["steps"][0]["counts"] == {"waiting": 3})

    assert f"Send b?  (downwind workflows approve {run_id} ask --item 1)" in command("show", "asks").stdout
    assert run_id in command("runs", "--approvals").stdout
    assert "3 steps of this run wait" in command("approve", run_id, code=2).stderr
    command("approve", run_id, "ask", "--item", 0, "--by", "Ada")
    command("reject", run_id, "--item", 1, "--comment", "no")
    command("cancel", run_id, "--skip-finally")

    first, second, third = document("follow", run_id, code=1)["steps"][0]["items"]
    assert (first["outputs"]["by"], second["outputs"]["comment"], third["state"]) == ("Ada", "no", "cancelled")


def test_a_range_is_backfilled_once_for_its_key_and_followed():
    # Steps that end at once in the service, so that no DAG is needed.
    day = step("day", options={"seconds": "${params.nap}"}, when={"value": "${params.n}", "equals": 2})
    yearly = {"type": "cron", "cron": "0 0 1 1 *", "timezone": "Asia/Tokyo"}
    command("apply", write("yearly.json", flow(day, name="yearly", params={"n": 1, "nap": 0}, trigger=yearly)))
    backfill = ["backfill", "yearly", "--from", "2020-01-01", "--to", "2021-01-01", "--param", "n=2", "--key", "ci"]

    runs = document(*backfill, "--follow")["runs"]

    assert [(run["time"], run["steps"][0]["state"]) for run in runs] == [
        (f"{year}-01-01T00:00:00+09:00", "succeeded") for year in (2020, 2021)
    ]
    assert "Started 2 runs of yearly" in command(*backfill).stdout
    assert (
        len(document("runs", "yearly", "--state", "succeeded")["runs"]) == len(document("runs", "yearly")["runs"]) == 2
    )
    assert "no tick" in command("backfill", "yearly", "--from", "2020-02-01", "--to", "2020-03-01", code=2).stderr
    command("delete", "yearly")


def test_files_that_run_one_another_are_checked_together_and_stored_in_order():
    def file(name, *called, **given):
        steps = (step(own, "workflow", {"workflow": own, "params": given}) for own in called)
        workflow = flow(step("a", "approval", {}), *steps, name=name, params={"size": 1}, trigger={"type": "manual"})
        return write(f"{name}.json", workflow)

    def refusal(*files):
        return document("apply", *files, code=2)["problems"][0]["message"]

    assert "unknown parameter `sise`" in refusal(file("top", "mid", sise=2), file("mid"))
    assert "would run itself" in refusal(file("top", "mid"), file("mid", "top"))
    assert "there is no workflow `low`" in refusal(file("top", "mid"), file("mid", "low"))
    applied = document("apply", file("top", "mid", size=2), file("mid", "low"), file("low"))["workflows"]
    assert [(own["name"], own["change"]) for own in applied] == [(name, "created") for name in ("low", "mid", "top")]


def test_nothing_is_stored_unless_every_file_is_valid():
    good = flow(step("a", "approval", {"message": "?"}), name="good", trigger={"type": "manual"})
    files = [
        write("good.json", good),
        write("again.json", good),
        write("misspelt.yml", RELEASE + "    retrys: 1\n"),
        write("typo.json", {**good, "name": "typo", "stepz": []}),
        write("comma.json", '{\n"name": "a",\n}'),
        write("twice.json", '{"name": "a", "name": "b"}'),
        write("twice.yml", "name: a\nname: b"),
        write("laughs.yml", "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))),
        write("empty.yml", ""),
        "absent.json",
    ]

    problems = document("apply", *files, code=2)["problems"]

    lines = {problem["file"]: problem["line"] for problem in problems}
    assert list(lines) == files[1:]
    assert [lines[name] for name in ("misspelt.yml", "typo.json", "twice.yml")] == [8, 15, 2]
    assert "good" not in command("list").stdout


def test_a_lost_answer_is_asked_for_again_and_starts_one_run(world):
    asks = flow(step("a", "approval", {"message": "?"}), name="lost", trigger={"type": "manual"})
    command("apply", write("lost.json", asks))
    with Proxy(world.service.url) as proxy:
        proxy.after = lambda request: request.method == "POST" and len(proxy.to(request.path)) < 3
        run = document("run", "lost", "--url", proxy.url)

    assert [own["id"] for own in document("runs", "lost")["runs"]] == [run["id"]]
    assert proxy.statuses.count(201) == 3
    command("cancel", "lost")


@pytest.mark.parametrize(
    ("arguments", "variables", "code", "words"),
    [
        (["list"], {"TOKEN": ""}, 2, "holds no token"),
        (["list"], {"TOKEN": "dw_wrong"}, 2, "put a valid token in DOWNWIND_SERVICE_TOKEN"),
        (["list"], {"URL": "localhost"}, 2, "not the address of a service"),
        (["list"], {"URL": "http://127.0.0.1:{free}"}, 1, "no answer from"),
        (["list"], {"URL": "{airflow}"}, 1, "not as the workflow service does"),
        (["run", "../events"], {}, 2, "there is no workflow"),
        (["show", "run_0"], {}, 2, "there is no run"),
    ],
)
def test_errors_say_what_to_do(world, monkeypatch, arguments, variables, code, words):
    for name, value in variables.items():
        monkeypatch.setenv(
            f"DOWNWIND_SERVICE_{name}", value.format(free=free_port(), airflow=world.service.airflow_url)
        )

    assert words in command(*arguments, code=code).stderr
