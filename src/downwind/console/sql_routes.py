"""The SQL box's page."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from downwind.console import sql_box
from downwind.console.paging import Page
from downwind.console.site import Site
from downwind.console.sql_charts import SERIES_AT_ONCE, plot_of
from downwind.errors import DownwindError
from downwind.state.tables import COLUMNS

_DAYS = (1, 7, 30, 90, 365, 3650)


def routes(site: Site) -> APIRouter:
    router = APIRouter()

    @router.get("/sql")
    def sql(request: Request, q: str = "", days: Annotated[int, Query(ge=1, le=_DAYS[-1])] = 30) -> HTMLResponse:
        found: dict[str, Any] = {"plot": None, "problem": None}
        # A link from another site fills the box in, but does not run it.
        if q.strip() and request.headers.get("Sec-Fetch-Site") != "cross-site":
            try:
                found["plot"] = plot_of(sql_box.ask(site.reader, q, days))
            except DownwindError as error:
                found["problem"] = error.problem
        if plot := found["plot"]:
            found["rows"] = Page.of(plot.answer.rows, request, "page")
            found["series"] = Page.of(plot.series, request, "lines", SERIES_AT_ONCE)
        return site.page(request, "sql", query=q, days=days, choices=sorted({*_DAYS, days}), columns=COLUMNS, **found)

    return router
