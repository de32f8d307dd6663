"""Open pages follow the log, and say what they cannot read. In real Chromium, on DuckDB and on PostgreSQL."""

import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect

from support.browser import watched_page
from support.consoles import served
from support.databases import Database
from support.folder import DOWNWIND, Folder
from support.relay import Relay

pytestmark = pytest.mark.slow

RANGE = "#checks li:has-text('range(id)') .pill"
HOLD = "import duckdb\nheld = duckdb.connect('warehouse.duckdb'); print(flush=True); input()"


@pytest.fixture(params=["duckdb", "postgres"])
def project(request, tmp_path):
    """It has been built, and then its source failed on the same tick."""
    with ExitStack() as stack:
        folder = Folder(tmp_path)
        folder.database = None
        if request.param == "postgres":
            folder.database = database = Database(request.getfixturevalue("postgres_server"))
            folder.relay = stack.enter_context(Relay(database.port))
            url = database.url.replace(f":{database.port}/", f":{folder.relay.port}/")
            folder.write("downwind.yml", f"name: shop\nwarehouse: {url}\n")
        folder.write("a.csv", "id\n1\n")
        folder.source("raw.a", "a.csv", "key: id\nchecks: [{range: {column: id, min: 1}}]")
        folder.model("m.b", "select * from raw.a")
        folder.model("m.c", "select * from m.b")
        folder.build()
        folder.write("a.csv", "id\n1\n-7\n")
        folder.blocked = [name for name, result in folder.run().items() if result.status == "blocked"]
        yield folder


@contextmanager
def opened(browser, url, *paths):
    with ExitStack() as stack:
        pages = [stack.enter_context(watched_page(browser))[0] for _ in paths]
        for page, path in zip(pages, paths, strict=True):
            page.goto(url + path)
        yield pages


@contextmanager
def held(project):
    if project.database:
        with project.database.connect(autocommit=False) as link:
            link.execute("lock table downwind.loads")
            yield
        return
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD], cwd=project.root, **pipes) as holder:
        holder.stdout.readline()
        yield
        holder.communicate(b"\n")


def test_every_open_page_follows_the_command_that_mends_a_table(browser, project):
    paths = "/", "/tables/raw.a", "/lineage", "/report?day=today", "/tables/raw.a/builds"
    with served(project) as url, opened(browser, url, *paths) as (overview, table, lineage, report, builds):
        assert project.blocked == ["m.b", "m.c"]
        expect(table.locator("#why .chip")).to_have_text(project.blocked)
        expect(overview.locator("#causes")).to_contain_text("Holds up 2 tables")
        expect(lineage.locator(".node.failed")).to_have_count(1)
        expect(report.locator("#failed .pill")).to_have_text("failed")
        overview.locator("#search").press_sequentially("raw")

        project.write("a.csv", "id\n1\n7\n")
        program, *arguments = shlex.split(table.locator(".mend code").first.inner_text())
        assert program == "downwind"
        subprocess.run([*DOWNWIND, *arguments], check=True, cwd="/")

        expect(overview.locator("#tables .pill")).to_have_text(["current"])
        expect(overview.locator("[data-filter=current] b")).to_have_text("3")
        expect(overview.locator("#search")).to_have_value("raw")
        expect(overview.locator("#search")).to_be_focused()
        expect(table.locator("#state")).to_have_text("current")
        expect(table.locator(RANGE)).to_have_text("passed")
        expect(lineage.locator(".node.current")).to_have_count(3)
        expect(report.locator("#failed .pill")).to_have_text("recovered")
        expect(builds.locator("#builds .pill")).to_have_text(["published", "failed", "published"])


def test_pages_keep_the_last_results_while_the_warehouse_is_held(browser, project):
    paths = "/tables/raw.a", "/report?day=today"
    with served(project) as url, ExitStack() as holding:
        if project.database:
            # It has no journal, so it has only what the console has read.
            with opened(browser, url, *paths):
                pass
        holding.enter_context(held(project))
        # With no build since, the console knows DuckDB to be unchanged without opening it.
        with served(project) as later, opened(browser, url if project.database else later, *paths) as (table, report):
            for page in (table, report):
                expect(page.locator(".notice:visible")).to_contain_text("The log cannot be read")
            expect(table.locator("#checks .pill")).to_have_text(["failed", "passed", "passed", "passed"])
            expect(table.locator("#checks td").first).to_have_text("-7")
            expect(report.locator("#failed .name")).to_have_text("raw.a")
            holding.close()
            for page in (table, report):
                expect(page.locator(".notice:visible")).to_have_count(0)


@pytest.mark.parametrize("project", ["postgres"], indirect=True)
def test_a_warehouse_out_of_reach_makes_no_check_seem_not_to_have_run(browser, project):
    project.relay.limit = 0
    with served(project) as url, opened(browser, url, "/tables/raw.a", "/report?day=today") as (table, report):
        expect(table.locator(".notice:visible")).to_contain_text("last copy, and may be out of date")
        expect(table.locator("#checks .pill")).to_have_text(["unknown", "unknown"])
        expect(report.locator(".notice:visible")).to_contain_text("cannot be shown")
        expect(report.locator("main")).not_to_contain_text("nothing went wrong")
        project.relay.limit = None
        expect(table.locator("#checks .pill")).to_have_text(["failed", "passed", "passed", "passed"])
        expect(report.locator("#failed .name")).to_have_text("raw.a")


@pytest.mark.parametrize("project", ["duckdb"], indirect=True)
def test_a_page_says_when_the_project_does_not_load_or_the_console_has_gone(browser, project):
    with watched_page(browser) as (page, faults):
        with served(project) as url:
            page.goto(url)
            project.model("m.c", "select from where")
            expect(page.locator("#problems")).to_contain_text("tables/m/c.sql:1")
            project.model("m.c", "select id + 1 as id from m.b")
            expect(page.locator("#problems")).to_have_count(0)
            expect(page.locator("[id='table-m.c'] .pill")).to_have_text(["behind"])
        expect(page.locator("#offline")).to_be_visible()
        faults[:] = [fault for fault in faults if "net::ERR_" not in fault]
