"""The daily report's page."""

from datetime import date

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from downwind.console import report
from downwind.console.paging import Page
from downwind.console.reader import WarehouseReader
from downwind.console.report_page import page_values
from downwind.console.site import Site
from downwind.console.snapshot import Snapshot
from downwind.schedule.calendar import DAY

_ROWS_SHOWN = 50


def routes(site: Site) -> APIRouter:
    router = APIRouter()

    @router.get("/report")
    def daily(request: Request, day: str = "") -> HTMLResponse:
        snapshot = site.reader.snapshot()
        today = report.day_of(snapshot.context, snapshot.now)
        chosen = report.parse_day(day, today)
        made, notices = _read(site.reader, snapshot, chosen)
        days = {"day": chosen, "before": chosen - DAY, "after": chosen + DAY, "today": today}
        values = page_values(made, lambda items, name: Page.of(items, request, name, _ROWS_SHOWN))
        return site.page(request, "daily", snapshot, notices, first_day=report.FIRST_DAY, **days, **values)

    return router


def _read(reader: WarehouseReader, snapshot: Snapshot, day: date) -> tuple[report.Report | None, list[str | None]]:
    context, now = snapshot.context, snapshot.now
    periods = [report.period_of(context, own) for own in report.days_in_report(context, day, now)]
    usual = reader.read(("usual", day), periods, lambda session: report.read_usual(session, context, day, now))
    version = snapshot.version, usual.value is None, [report.clocks_due(context, own, now) for own in periods]
    made = reader.read(
        ("report", day),
        version,
        lambda session: report.read_report(session, context, snapshot.log, day, now, usual.value or {}),
        since=periods[0].start,
    )
    if made.value is None:
        return None if made.notice else report.empty_report(context, day, now), [made.notice]
    # The journal serves only if it has all of the day.
    return made.value, [None if made.is_partial else made.notice, usual.notice and "Usual times cannot be shown."]
