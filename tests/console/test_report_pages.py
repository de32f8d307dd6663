"""The report and the SQL box, in real Chromium."""

from datetime import date

import pytest
from playwright.sync_api import expect

from downwind.console.report import make_report
from downwind.console.report_page import report_message, report_page
from support.consoles import PHONE, is_too_wide
from support.nights import MORNING, build_three_nights

pytestmark = pytest.mark.slow


def run(page, query):
    page.fill("textarea", query)
    with page.expect_navigation():
        page.press("textarea", "Control+Enter")


def test_the_report_opens_on_the_night_and_any_day_can_be_picked(page, url, shop):
    page.goto(f"{url}/report")
    expect(page.locator("#today-failed .name")).to_have_text("raw.a")
    page.fill("#picker", "2020-02-29")
    page.click("text=Show")
    expect(page.locator("h1")).to_have_text("Saturday 2020-02-29")
    expect(page.locator(".summary")).to_contain_text("0 loads; nothing went wrong")


def test_failures_can_be_read_on_a_phone_in_the_file_and_the_email(page, project):
    report = make_report(build_three_nights(project).context(MORNING), date(2026, 1, 21))
    page.set_viewport_size(PHONE)
    for html in (report_page(report), report_message(report).html):
        page.set_content(html)
        assert not is_too_wide(page)
        assert page.locator("#today-failed .cause").first.bounding_box()["width"] > 280


def test_back_puts_each_query_above_its_own_answer(page, url):
    page.goto(f"{url}/sql")
    long = f"select length('{'x' * 4100}') as n"
    run(page, long)
    run(page, "select 12345678901234567.89 as n")
    expect(page.locator("#answer td")).to_have_text("12345678901234567.89")
    page.go_back()
    expect(page.locator("#answer td")).to_have_text("4100")
    expect(page.locator("textarea")).to_have_value(long)
    page.fill("textarea", "x" * 70_000)
    assert "too long" in page.locator("textarea").evaluate("box => box.validationMessage")
    run(page, "from lods")
    expect(page.locator("pre[role=alert]")).to_contain_text("did you mean `loads`?")


def test_the_sql_box_draws_every_series_and_shows_text_as_text(page, url, shop):
    page.goto(f"{url}/sql")
    run(page, f"select '{shop.trick}' || outcome as what, count(*) as n from loads group by 1 order by 1")
    expect(page.locator("#answer td")).to_have_text([f"{shop.trick}failed", "1", f"{shop.trick}published", "9"])
    expect(page.locator(".chart .xtick")).to_have_text([f"{shop.trick}failed", f"{shop.trick}published"])
    run(page, "select day, 't' || n as name, n as read, -n as written from range(3) as a(day), range(18) as b(n)")
    expect(page.locator("figcaption")).to_have_text(["read by day", "written by day"])
    expect(page.locator(".chart .scatterlayer .trace")).to_have_count(36)
    page.set_viewport_size(PHONE)
    expect(page.locator(".legendtext").first).to_have_text("t17")
    expect(page.locator(".legendtext").first).to_be_visible()
