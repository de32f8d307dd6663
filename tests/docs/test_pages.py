"""Follows each page as a reader would: saves the files that it says to save, and runs its `console` blocks.

A block is saved if the sentence before it ends with a file's name, as in "Save this as `a.sql`:". Each line that is
shown under a command must be among the lines that it prints. Timings may differ, and … stands for any text.
"""

import re
import shlex
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

import pytest
from typer.testing import CliRunner

from downwind.alerts.review import AirflowView, review
from downwind.cli.app import app
from downwind.loading import load
from downwind.runner.context import BuildContext
from support.databases import Database
from support.inboxes import Slack
from support.pages import DOCS, PAGES, blocks
from support.web_mocks import Recorder

pytestmark = pytest.mark.slow

# These need a server, and have tests of their own.
APART = TUTORIAL, DATABASES, WAREHOUSES, APIS = [
    DOCS / f"{name}.md" for name in ("tutorial", "databases", "warehouses", "rest-apis")
]
OTHERS = [page for page in PAGES if blocks("console", pages=[page]) and page not in APART]


def plain(line):
    return " ".join(re.sub(r"\d+\.\d+ s\b", "", line).split())


def run(command, shown=()):
    program, *arguments = shlex.split(command, comments=True)
    assert program == "downwind"
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    expected = re.search(r"# exits (\d)", command)
    assert result.exit_code == (int(expected[1]) if expected else 0), f"{command}\n{result.output}"
    printed = [plain(line) for line in result.output.splitlines()]
    for line in shown:
        pattern = ".*".join(map(re.escape, plain(line).split("…")))
        assert any(re.fullmatch(pattern, each) for each in printed), f"{command}\nlacks: {line}\n{result.output}"


@pytest.fixture
def follow(tmp_path, monkeypatch):
    def follow(page, edit=lambda text: text):
        monkeypatch.chdir(tmp_path)
        if "$ downwind init shop" not in page.read_text():
            run("downwind init shop")
            monkeypatch.chdir("shop")
            run("downwind run")
        for block in blocks(pages=[page]):
            if block.file:
                Path(block.file).parent.mkdir(parents=True, exist_ok=True)
                with Path(block.file).open("a" if "Add this to" in " ".join(block.lead.split()) else "w") as file:
                    file.write(edit(block.text))
            for command, shown in block.commands() if block.language == "console" else ():
                if command.startswith("cd "):
                    monkeypatch.chdir(command.removeprefix("cd "))
                else:
                    run(command, shown)

    return follow


@pytest.mark.parametrize("page", OTHERS, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_a_page_does_what_it_says(follow, page):
    follow(page)


def test_the_page_on_databases(follow, postgres_server, monkeypatch):
    database = Database(postgres_server)
    database.run("create table payments as select 1 as payment_id, timestamp '2026-01-05 09:00' as updated_at")
    monkeypatch.setenv("SHOP_DB_URL", database.url)
    follow(DATABASES)
    run("downwind query 'select payment_id + 41 from raw.payments'", ["42"])


def test_the_page_on_warehouses(follow, postgres_server, monkeypatch):
    database = Database(postgres_server)
    monkeypatch.setenv("WAREHOUSE_URL", database.url)
    follow(WAREHOUSES)
    assert database.run("select count(*) from summary.daily_revenue") == [(3,)]


def test_the_page_on_apis(follow, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "a-token")
    with Recorder() as api:
        issues = [{"id": 1, "updated_at": "2026-01-05T09:00:00Z"}]
        api.answer = lambda _: (200, issues)
        follow(APIS, lambda text: re.sub(r"https://[^/]+", api.url, text))
    assert [request.query.get("since") for request in api.requests] == [None, "2026-01-05T08:50:00Z"]


def test_the_tutorial_does_what_it_says(follow, monkeypatch):
    with Slack() as slack:
        monkeypatch.setenv("SLACK_WEBHOOK_URL", slack.url)
        follow(TUTORIAL)
        assert [headline.split()[-1] for headline in slack.headlines] == ["Test", "failed", "published"]

        # Just after the next tick, which is at 06:00.
        morning = datetime.combine(datetime.now(UTC) + timedelta(hours=18), time(7, 1), UTC)
        context = BuildContext(load(Path()), now=lambda: morning)
        assert context.project.tables["summary.net_revenue"].due == time(7)
        review(context, AirflowView(lambda name: "paused" if name == "raw.refunds" else "idle", lambda *_: None))
        [late] = blocks("text", pages=[TUTORIAL])
        assert slack.about(late.text.strip()), slack.payloads[3:]
