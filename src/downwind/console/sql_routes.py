"""The SQL box's page."""

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from downwind.console import sql_box
from downwind.console.site import Site
from downwind.errors import DownwindError
from downwind.state.tables import COLUMNS

_DAYS = (1, 7, 30, 90, 365, 3650)


def routes(site: Site) -> APIRouter:
    router = APIRouter()

    @router.get("/sql")
    def sql(request: Request, q: str = "", days: int = 30) -> HTMLResponse:
        answer = problem = None
        days = days if days in _DAYS else 30
        # A link from another site fills the box in, but does not run it.
        if q.strip() and request.headers.get("Sec-Fetch-Site") != "cross-site":
            try:
                answer = sql_box.ask(site.reader, q, days)
            except DownwindError as error:
                problem = error.problem
        found = {"answer": answer, "chart": answer and sql_box.chart_of(answer), "problem": problem}
        return site.page(request, "sql", None, (), 200, query=q, days=days, choices=_DAYS, columns=COLUMNS, **found)

    return router
