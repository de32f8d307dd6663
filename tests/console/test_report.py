"""What the report says. test_report_pages.py has how it looks."""

import random
import re
from dataclasses import replace
from datetime import date
from statistics import median

import pytest

from downwind.console.report import make_report
from downwind.console.report_page import headline, report_message, report_page
from support.databases import Database
from support.folder import Folder, at
from support.inboxes import Slack, smtp
from support.nights import MORNING, build_three_nights, result, write_loads


@pytest.fixture(params=["duckdb", pytest.param("postgres", marks=pytest.mark.slow)])
def project(request, tmp_path):
    if request.param == "duckdb":
        return Folder(tmp_path)
    return Folder(tmp_path, f"name: shop\nwarehouse: {Database(request.getfixturevalue('postgres_server')).url}\n")


def report_of(project, day, now=MORNING):
    return make_report(project.context(now), date(2026, 1, day))


def test_the_morning_report_has_the_night_and_says_what_recovered(project):
    report = report_of(build_three_nights(project), 21)
    message = report_message(report)
    assert message.headline == (
        "[shop] Today so far: 1 table failed, 1 check failed or warned. Report for 2026-01-21: 3 loads; "
        "1 table failed (1 recovered), 1 check failed or warned (1 recovered)"
    )
    parts = {part.title: part.text for part in message.parts}
    assert parts["Failed today"].startswith("• m.newest: ")
    assert parts["Variance flags today"] == "• m.daily: 99 on 2026-01-21, outside 9.2 to 10.8"
    assert parts["Failed"].startswith("• raw.sales (recovered at 09:15): ")
    assert parts["Checks"] == "• raw.sales: range(id) failed (recovered at 09:15): 1 row with id below 1"
    assert [(check.times, check.flagged_at) for check in report.checks] == [(2, at("2026-01-21 02:30"))]

    before, first = report_of(project, 19), report_of(project, 20)
    assert (headline(before), headline(first)) == ("0 loads; nothing went wrong", "2 loads; nothing went wrong")
    assert (first.today, first.not_built) == (None, ["m.newer", "m.newest"])
    assert report_of(project, 23, now="2026-01-30").missed == ["m.daily", "m.newer", "m.newest", "raw.sales"]


def test_a_tick_is_given_time_to_be_built(project):
    project.write("a.csv", "id\n1\n")
    project.source("raw.a", "a.csv", "schedule: 50 23 * * 1")
    project.source("raw.b", "a.csv", "schedule: 0 8 * * *")
    assert headline(report_of(project, 5, "2026-01-05 12:00")) == "0 loads; nothing went wrong"
    project.build(now="2026-01-05 12:00")
    project.build("raw.a", now="2026-01-13 00:05")
    assert report_of(project, 12).missed == ["raw.b"]
    assert [headline(report_of(project, 14, f"2026-01-14 {time}")) for time in ("08:59", "09:00")] == [
        "0 loads; nothing went wrong",
        "0 loads; 1 table not built yet",
    ]


def test_only_what_follows_the_last_failure_is_a_recovery(project):
    project.model("m.a", "select 1 as id")

    def load(name, number, time, status):
        outcome = "failed" if status == "failed" else "published"
        return name, number, f"2026-01-{time}", {"outcome": outcome, "checks": [result("c", status)]}

    write_loads(
        project,
        *(load("m.a", n, f"05 0{n}:00", status) for n, status in enumerate(["failed", "passed", "failed"], 1)),
        *[load("m.b", 1, "05 23:00", "failed"), load("m.b", 2, "06 01:00", "passed")],
        *[load("m.c", 1, "05 23:00", "failed"), load("m.c", 2, "07 01:00", "passed")],
        *[load("m.d", 1, "05 01:00", "warned"), load("m.d", 2, "05 02:00", "not_enough_history")],
    )
    expected = [("m.a", None), ("m.c", None), ("m.d", None), ("m.b", at("2026-01-06 01:00"))]
    report = report_of(project, 5)
    assert [(check.table, check.recovered_at) for check in report.checks] == expected
    assert [(own.name, own.recovered_at) for own in report.failures] == [own for own in expected if own[0] != "m.d"]
    assert "(recovered at 01:00 on 6 Jan)" in report_message(report).parts[1].text

    # As the log's earlier formats wrote them.
    with project.context().warehouse.session("testing") as session:
        session.ask("update downwind.checks set logged_at = null")
    assert report_of(project, 5) == report


def test_the_figures_are_those_of_the_days_loads_in_the_projects_time_zone(project):
    project.write("downwind.yml", f"{(project.root / 'downwind.yml').read_text()}timezone: America/New_York\n")
    project.model("m.a", "select 1 as id")
    chance, loads = random.Random(1), []
    for name, owner in [("m.a", "other"), ("m.gone", "shop"), ("m.old", None), ("m.theirs", "other")]:
        for number, hour in enumerate(sorted(chance.sample(range(96), 40)), 1):
            facts = {fact: chance.randrange(10**12) for fact in ("rows_read", "rows_total", "bytes_billed")}
            facts |= {"outcome": chance.choice(["published", "failed"]), "error": f"e{chance.random()}"}
            facts |= {"stage_seconds": chance.randrange(99), "project": owner}
            loads.append((name, number, f"2026-01-{4 + hour // 24:02} {hour % 24:02}:00", facts))
    write_loads(project, *loads)
    report = report_of(project, 6)
    assert [table.name for table in report.tables] == ["m.a", "m.gone", "m.old"]
    for table in report.tables:
        own = [(time, facts) for name, _, time, facts in loads if name == table.name]
        day = [facts for time, facts in own if "2026-01-06 05:00" <= time < "2026-01-07 05:00"]
        good, bad = ([facts for facts in day if facts["outcome"] == word] for word in ("published", "failed"))
        earlier = [facts for time, facts in own if time < "2026-01-06 05:00" and facts["outcome"] == "published"]
        assert table == replace(
            table,
            published=len(good),
            failed=len(bad),
            rows_read=sum(facts["rows_read"] for facts in good),
            rows_written=None,
            rows=good[-1]["rows_total"],
            seconds=median(facts["stage_seconds"] for facts in good),
            usual_seconds=median(facts["stage_seconds"] for facts in earlier),
            error=bad[-1]["error"],
            bytes_billed=sum(facts["bytes_billed"] for facts in day),
        )


@pytest.mark.parametrize("project", ["duckdb"], indirect=True)
def test_a_list_that_is_cut_says_so_and_where_the_rest_is(project):
    project.model("m.a", "select 1 as id")
    flags = [{"date": "2026-01-04", "group": {"shop": n}, "value": 1, "low": 2, "high": 3} for n in range(60)]
    spikes = result("v", "warned", kind="variance", sample=flags, offenders=75)
    failures = [(f"m.t{n:03}", 1, "2026-01-05 06:00", {"outcome": "failed", "error": "é" * 900}) for n in range(300)]
    write_loads(project, ("m.a", 1, "2026-01-05 06:00", {"checks": [spikes]}), *failures)
    with Slack() as slack, smtp("secret") as mails:
        server = f"smtp://me:secret@127.0.0.1:{mails.port}"
        project.write("downwind.yml", f"name: shop\nalerts:\n slack: {slack.url}\n email: a@x.example\n smtp: {server}")
        assert project.cli("report", "--day", "2026-01-05", "--send").exit_code == 0
    [text], [letter] = slack.about("Report for"), mails
    assert re.findall(r"…and (\d+) more. `downwind report --day 2026-01-05`", text) == ["290", "50"]
    body, [file] = letter.get_body(["html"]).get_content(), letter.iter_attachments()
    assert re.findall(r"…and (\d+ more \w+), in the attached", body) == [
        "280 more tables",
        "40 more flags",
        "281 more tables",
    ]
    assert len(body.encode()) < 102_000
    whole = report_page(report_of(project, 5))
    assert (file.get_filename(), file.get_content().splitlines()) == ("report-2026-01-05.html", whole.splitlines())
    assert (whole.count("é" * 900), whole.count("outside 2 to 3"), "lists the other 15." in whole) == (300, 60, True)
