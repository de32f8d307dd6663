import re
from datetime import timedelta

import pytest

from downwind.console.report import make_report
from downwind.errors import UsageError
from downwind.runner.recorded import record_load
from support.consoles import client
from support.folder import at
from support.inboxes import Slack, smtp
from support.nights import write_loads


def test_a_password_is_asked_for_everywhere_and_needed_beyond_loopback(shop):
    guarded = client(shop, password="sésame")
    for path in ("/", "/sql?q=select 1", "/static/console.css"):
        assert guarded.get(path).status_code == guarded.get(path, auth=("me", "wrong")).status_code == 401
    assert guarded.get("/sql", auth=("me", "sésame")).status_code == 200
    assert client(shop).get("/", headers={"Host": "elsewhere.example"}).status_code == 403
    refused = shop.cli("console", "--host", "0.0.0.0")
    assert (refused.exit_code, "DOWNWIND_CONSOLE_PASSWORD" in refused.stderr) == (2, True)


def test_a_link_from_another_site_fills_the_sql_box_without_running_it(shop):
    pages = client(shop)
    other, own = (pages.get("/sql?q=select 6*7", headers={"Sec-Fetch-Site": s}) for s in ("cross-site", "same-origin"))
    assert ("select 6*7" in other.text, 'id="answer"' in other.text, 'id="answer"' in own.text) == (True, False, True)


def test_pages_are_whole_before_anything_is_built(project):
    project.model("m.a", "select 1 as id", "key: id")
    pages = client(project)
    assert [pages.get(path).status_code for path in ("/", "/lineage", "/report", "/tables/m.a")] == [200] * 4
    assert "did you mean <code>m.a</code>" in pages.get("/tables/m.aa").text
    assert not (project.root / "warehouse.duckdb").exists()


def test_the_report_has_the_days_loads_failures_and_flags(shop, tmp_path):
    report = shop.json("report", "--output", str(tmp_path / "r.html"))
    source = next(table for table in report["tables"] if table["name"] == "raw.a")
    assert (source["published"], source["rows_read"], source["rows_written"]) == (1, 19, 19)
    assert source["seconds"] > 0 < source["usual_seconds"]
    assert [(flag["table"], flag["value"], flag["group"]) for flag in report["flags"]] == [
        ("m.b", 1, {"kind": shop.trick})
    ]
    page = (tmp_path / "r.html").read_text()
    assert "&lt;img src=x" in page
    assert not re.search(r"<(img|script|link)|href=|url\(", page)

    today = shop.json("report", "--day", "today")
    assert today["not_built"] == ["m.b", "m.c"]
    assert [(check["table"], check["status"]) for check in today["checks"]] == [("raw.a", "failed")]
    assert shop.cli("report", "--day", "31/01/2026").exit_code == 2


def test_a_recorded_load_is_reported_against_its_median_and_sent(project):
    project.model("m.a", "select 1 as id")
    with Slack() as slack, smtp("secret") as mails:
        server = f"smtp://me:secret@127.0.0.1:{mails.port}"
        project.write("downwind.yml", f"name: shop\nalerts:\n slack: {slack.url}\n email: a@x.example\n smtp: {server}")
        context, start = project.context(), at("2026-01-05 06:00")
        for day, seconds in enumerate([10, 900, 20, 90]):
            facts = {"rows": "7", "rows_read": None, "seconds": seconds}
            record_load(context.connections, "old.orders", start + timedelta(days=day), "run", facts)
        [table] = make_report(context, at("2026-01-08").date()).tables
        assert (table.rows_written, table.seconds, table.usual_seconds, table.slow) == (7, 90, 20, True)
        assert project.cli("report", "--day", "2026-01-08", "--send").exit_code == 0
    assert slack.about("old.orders: 1 min 30 s, and usually 20 s")
    assert "4.5" in mails[0].get_body(["html"]).get_content()
    with pytest.raises(UsageError, match="one of the project's tables"):
        record_load(context.connections, "m.a", start, "run", facts)


def test_a_python_model_shows_its_code(project):
    project.write("tables/ml/m.py", "# downwind\ndef model():\n    return '<b>'\n")
    page = client(project).get("/tables/ml.m").text
    assert ("<h2>Python</h2>" in page, "&lt;b&gt;" in page, "<b>'" in page) == (True, True, False)


@pytest.mark.parametrize(
    ("path", "code", "message"),
    [
        ("/nowhere", 404, "there is no page at /nowhere"),
        ("/sql?days=abc", 400, "<code>days</code> in the address cannot be <code>abc</code>"),
        ("/report?day=31/01/2026", 400, "is not a date from 2000 up to today"),
        ("/report?day=today", 200, ", so far</h1>"),
        ("/?page=0", 400, "not a page&#39;s number"),
        ("/?page=99", 200, "raw.a"),
        ("/?state=faild", 400, "is not a state"),
        ("/tables/raw.a/builds/x%00", 404, "the log has no build"),
        ("/tables/raw.a/builds?before=" + "9" * 30, 400, "<code>before</code> in the address"),
        ("/lineage?table=m.b&column=unit", 404, "did you mean <code>units</code>"),
    ],
)
def test_any_address_gives_a_page(shop, path, code, message):
    answer = client(shop).get(path)
    assert (answer.status_code, answer.headers["content-type"]) == (code, "text/html; charset=utf-8")
    assert message in answer.text


def test_a_load_that_is_dated_before_those_already_seen_is_noticed(project):
    project.model("m.a", "select 1 as id")
    project.model("m.b", "select 1 as id")
    project.build(now="2026-01-05 06:00")
    pages = client(project)
    for number, (name, time) in enumerate([("m.a", "07:00"), ("m.b", "06:30")]):
        assert pages.get("/").text.count('data-state="failed"') == number
        write_loads(project, (name, 2, f"2026-01-05 {time}", {"outcome": "failed", "error": "no"}))
    assert pages.get("/").text.count('data-state="failed"') == 2


def test_a_tables_changes_of_definition_are_shown_as_diffs(project):
    for value in (1, 2):
        project.model("m.a", f"select {value} as id")
        project.build()
    project.model("m.a", "select 3 as id")
    page = client(project).get("/tables/m.a/changes").text
    assert re.findall(r"([-+])select (\d)", page)[:4] == [("-", "2"), ("+", "3"), ("-", "1"), ("+", "2")]
    assert page.count("not built yet") == 1
