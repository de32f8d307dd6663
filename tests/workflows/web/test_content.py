"""Every construct on the pages, and in the command's output, with Airflow simulated."""

import html
import re

import pytest

from downwind.cli import workflow_client_output as output
from downwind.workflows.web import run_pages
from support.simulated_airflow import job
from support.workflows import flow, outputs, states, step

TRICK = "\"'></textarea></pre><x-trick>"
MANUAL = {"trigger": {"type": "manual"}}


def ask(name, **settings):
    return step(name, "approval", {"message": TRICK}, **settings)


def loop(name, *steps, **settings):
    goal = {"output": f"{steps[0]['id']}.n", "at_least": 2, "max_iterations": 3}
    return {"id": name, "steps": list(steps), "repeat_until": goal, **settings}


EVERYTHING = flow(
    job("token", gives={"value": "s3${params.rest}"}, secret=True),
    job("uses", needs=["token"], gives={TRICK: "${steps.token.value}"}),
    job("breaks", fails=True, gives={"why": TRICK}),
    job("after", needs=["breaks"]),
    job("never", when={"value": "${params.text}", "equals": "other"}),
    job("none", for_each=[]),
    job("turned_down", for_each=[1], when={"value": "${params.text}", "equals": "other"}),
    job("no_list", for_each="${steps.uses.output}", needs=["uses"]),
    {"id": "outer", "for_each": [TRICK, {"a": None}], "steps": [ask("inner", for_each=[None, 1])]},
    {"id": "each", "for_each": [1, 2], "steps": [loop("again", job("count", gives={"n": "${iteration}"}))]},
    step("event", "wait", {"event": "landed"}),
    step("sleep", "wait", {"seconds": 600}),
    step("child", "workflow", {"workflow": "child"}),
    name=f"a/b {TRICK}",
    description=TRICK,
    params={"text": f"\n{TRICK}", "list": [TRICK], "rest": "cret-value"},
    **{"finally": [job("tidy")]},
)


def crawl(browser):
    """The text of every page that links lead to."""
    found, waiting = {}, ["/ui/"]
    while waiting:
        if (path := waiting.pop()) not in found:
            answer = browser.get(path)
            assert answer.status_code == 200, (path, answer.text)
            found[path] = answer.text
            waiting += map(html.unescape, re.findall(r'<a [^>]*href="([^"]+)"', answer.text))
    return found


@pytest.fixture(autouse=True)
def _logs(monkeypatch):
    monkeypatch.setattr("downwind.workflows.api.logs._from_airflow", lambda *_: "2030-01-31T06:00:00Z ERROR <b>\n")


def test_every_link_leads_to_a_page_that_shows_text_as_text_and_no_secret(visit, team, capsys):
    team.create(flow(ask("asks"), name="child", **MANUAL))
    browser, run = visit(team.token), team.start(EVERYTHING)
    assert {"waiting", "failed", "skipped", "succeeded", "queued"} <= set(states(run).values())

    pages = crawl(browser)
    ended = team.do(team.do(team.do(run, "cancel"), "retry"), "cancel")
    later = crawl(browser)

    assert {f"/ui/runs/{run['id']}/steps/inner?item=1.1", f"/ui/runs/{run['id']}/steps/tidy"} <= pages.keys()
    shown = "".join(text for path, text in [*pages.items(), *later.items()] if "/log" not in path)
    assert [word for word in ("<x-trick", "<span><b>", "s3cret", "None") if word in shown] == []
    assert "&lt;x-trick&gt;" in shown
    for seen in (run, ended):
        output.Progress(False).show(seen)
        assert all(own["id"] in output.run_text(seen, "").plain for own in seen["steps"])
    assert "None" not in capsys.readouterr().out


def test_a_page_left_open_cannot_decide_a_later_question(visit, team):
    browser = visit(team.token)
    # The inner loop's first iteration comes again in each of the outer one's.
    inner = loop("inner", job("once", gives={"n": 2}), ask("ask"))
    run = team.start(
        flow(loop("outer", job("count", gives={"n": "${iteration}"}), inner), **{"finally": [ask("last")]})
    )

    def decide(asked, decision):
        answer = browser.submit(f"/runs/{run['id']}/steps/ask/decide", asked=asked, decision=decision, by=" Ada ")
        team.airflow.settle()
        return answer.status_code

    def asked():
        return re.search(r'name="asked" value="(.*?)"', browser.get(f"/ui/runs/{run['id']}").text)[1]

    first = asked()
    assert [decide(first, "approve"), decide(first, "approve"), decide(asked(), "reject")] == [303, 409, 303]

    assert outputs(team.read(run), "ask")["by"] == "Ada"
    browser.submit(f"/runs/{run['id']}/cancel")
    assert 'name="skip_finally"' in browser.get(f"/ui/runs/{run['id']}").text
    browser.submit(f"/runs/{run['id']}/cancel", skip_finally="true")
    assert team.read(run)["state"] == "cancelled"


def test_runs_are_filtered_and_long_lists_go_on(visit, team, monkeypatch):
    monkeypatch.setattr(run_pages, "_PAGE", 2)
    browser = visit(team.token)
    good, bad = team.start(flow(job("a"), name="good")), team.start(flow(job("a", fails=True), name="bad"))
    asks = team.start(flow(ask("a", for_each=[1, 2, 3]), name="asks"))
    day = asks["created_at"][:10]

    def listed(path, pattern=r'class="name" href="/ui/runs/([^"]+)"'):
        text = browser.get(path).text
        onward = re.search(r'href="([^"]+)">\w+ →', text)
        return re.findall(pattern, text) + (listed(html.unescape(onward[1])) if onward else [])

    assert listed(f"/ui/runs?name=&state=&since=2020-01-01&until={day}") == [asks["id"], bad["id"], good["id"]]
    assert [listed(f"/ui/runs?{query}") for query in ("state=failed", "state=approval", "name=good")] == [
        [run["id"]] for run in (bad, asks, good)
    ]
    assert listed("/ui/runs?until=2020-01-01") == listed("/ui/runs?cause=cron") == []
    assert [path[-1] for path in listed(f"/ui/runs/{asks['id']}/steps/a")] == ["0", "1", "2"]
