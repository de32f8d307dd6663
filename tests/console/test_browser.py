"""What the pages about tables show, in real Chromium."""

import pytest
from playwright.sync_api import expect

from support.consoles import PHONE, is_too_wide, served_to
from support.nights import write_loads

pytestmark = pytest.mark.slow


def test_tables_can_be_searched_and_filtered_in_light_and_dark(page, url):
    page.goto(url)
    names = page.locator("#tables .name")
    expect(names).to_have_text(["raw.a", "m.c", "m.b", "m.alone"])
    expect(page.locator(".causes")).to_contain_text("Holds up 2 tables")
    page.fill("#search", "GOLD")
    expect(names).to_have_text(["m.c"])
    page.reload()
    expect(names).to_have_text(["m.c"])
    page.fill("#search", "")
    expect(names).to_have_count(4)
    page.click("[data-filter=failed]")
    expect(names).to_have_text(["raw.a"])
    page.go_back()
    expect(names).to_have_count(4)
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 247, 250)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 20, 28)")


def test_a_tables_page_says_why_and_shows_users_text_as_text(page, url, shop):
    page.goto(f"{url}/tables/m.c")
    expect(page.locator("#why")).to_contain_text("It is held up by raw.a which failed")
    page.click("#why .chip >> text=raw.a")
    expect(page.locator(".lead")).to_have_text(shop.trick)
    expect(page.locator(".checks td").nth(2)).to_have_text(shop.trick)
    expect(page.locator("text=Runs in Airflow")).to_have_attribute("href", "http://127.0.0.1:1/dags/shop.raw.a")
    page.click(".facts >> text=m.b")
    expect(page.locator("pre.code")).to_contain_text(f"'</pre>{shop.trick}'")
    expect(page.locator("#bands .trace").last.locator(".point")).to_have_count(1)
    expect(page.locator("#path .chip")).to_have_text(["raw.a", "m.b"])


def test_a_column_can_be_found_and_traced(page, url):
    page.goto(f"{url}/columns")
    page.fill("#search", "units")
    expect(page.locator("#columns .chip")).to_have_text(["m.b", "m.c", "raw.a"])
    row = page.locator("[id='column-m.b.units'] td")
    expect(row).to_contain_text(["units", "m.b", "bigint", "", "variance", "raw.a.units", "m.c.units"])
    row.locator(".name").click()
    expect(page.locator(".node text")).to_have_text(["raw.a.units", "m.b.units", "m.c.units"])


def test_no_page_is_wider_than_a_phone(page, url):
    page.set_viewport_size(PHONE)
    tables = [f"/tables/raw.a{own}" for own in ("", "/builds", "/changes")]
    for path in ("/", "/columns", "/lineage", "/report", "/sql?q=from loads", "/tables/m.b", *tables):
        page.goto(url + path, wait_until="networkidle")
        assert not is_too_wide(page), path


def test_the_first_page_shows_warnings_lateness_and_every_root_cause(page, project):
    project.model("m.warns", "select 1 as id", "checks: [{range: {column: id, min: 2}, severity: warn}]")
    for number in range(8):
        project.model(f"m.t{number}", "select 1 as id", "due: '00:00'")
    project.build(now="2026-01-05 06:00")
    for number in range(8):
        project.model(f"m.t{number}", "select cast('x' as int) as id", "due: '00:00'")
    project.run()
    with served_to(page, project) as url:
        page.goto(url)
        expect(page.locator("[id='table-m.warns'] .pill")).to_have_text(["warned", "current"])
        expect(page.locator("[id='table-m.t0'] .pill")).to_have_text(["failed", "late"])
        expect(page.locator("#causes .pager")).to_contain_text("1 to 6 of 8 root causes")
        page.click("#causes [rel=next]")
        expect(page.locator("#causes .chip")).to_have_text(["m.t6", "m.t7"])


def test_an_old_failure_is_in_the_charts_and_its_rows_can_be_reached(page, project):
    project.model("m.a", "from range(12) as t(id)", "checks: [{range: {column: id, min: 100}}]")
    project.failure(now="2026-01-05 06:00")
    write_loads(project, *(("m.a", n, f"2026-01-06 06:{n:02}", {"rows_total": n}) for n in range(2, 60)))
    with served_to(page, project) as url:
        page.goto(f"{url}/tables/m.a")
        expect(page.locator("#recent .pager")).to_contain_text("The last 15 of 59 builds")
        expect(page.locator("#charts .chart").first.locator(".trace").last.locator(".point")).to_have_count(1)
        page.click("text=All builds")
        expect(page.locator("#builds tbody tr")).to_have_count(50)
        page.click("text=Older")
        expect(page.locator("#builds tbody tr")).to_have_count(9)
        page.click("#outcomes >> text=Failed")
        expect(page.locator("#builds .pill")).to_have_text(["failed"])
        page.click("#builds a")
        expect(page.locator("#checks tbody tr")).to_have_count(12)


def test_the_critical_paths_advice_names_its_best_row(page, project):
    project.model("m.a", "select 1 as id")
    project.model("m.b", "from m.a")
    project.model("m.c", "from m.b")
    for name, minute in [("m.a", "01"), ("m.b", "31"), ("m.c", "33")]:
        project.build(name, now=f"2026-01-05 00:{minute}")
    with served_to(page, project) as url:
        page.goto(f"{url}/tables/m.c")
        expect(page.locator("#path p")).to_contain_text("to be gained at m.b: up to 30 min, by starting it sooner")
        expect(page.locator("#path .gain")).to_have_text(["1 min", "30 min", "2 min"])
