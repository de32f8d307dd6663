"""The daily report's page."""

from contextlib import suppress
from datetime import date, timedelta

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from downwind.console.report import BASELINE_DAYS, day_before, day_of
from downwind.console.report_page import headline
from downwind.console.site import Site


def routes(site: Site) -> APIRouter:
    router = APIRouter()

    @router.get("/report")
    def report(request: Request, day: str = "") -> HTMLResponse:
        context = site.reader.context()
        chosen, today = day_before(context, context.now()), day_of(context, context.now())
        with suppress(ValueError):
            chosen = max(min(date.fromisoformat(day), today), date(2000, 1, 1))
        made = site.reader.report(chosen)
        before, after = chosen - timedelta(days=1), chosen < today and chosen + timedelta(days=1)
        shown = {"report": made, "headline": headline(made), "baseline_days": BASELINE_DAYS}
        return site.page(request, "daily", None, (), 200, before=before, after=after, **shown)

    return router
