"""The console's app. Its routes change nothing."""

from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from downwind.console import lineage_routes, report_routes, sql_routes, table_routes
from downwind.console.access import access_control
from downwind.console.background import started
from downwind.console.catalogue import Catalogues
from downwind.console.charts import plotly_script
from downwind.console.paging import Page
from downwind.console.reader import WarehouseReader
from downwind.console.site import NotFoundError, Site
from downwind.console.snapshot import MARKS
from downwind.errors import DownwindError, Problem, UsageError, listed

_CAUSES_SHOWN = 6


def console_app(
    reader: WarehouseReader, airflow_url: str | None = None, password: str | None = None, *, warm: bool = False
) -> FastAPI:
    """With `warm`, it reads the log and all the SQL at once, so that the first visitor need not wait for that."""
    # FastAPI's status pages of documentation come from a CDN.
    app = FastAPI(openapi_url=None, default_response_class=HTMLResponse)
    app.middleware("http")(access_control(password))
    app.mount("/static", StaticFiles(packages=[("downwind.console", "static")]))
    site, catalogues = Site(reader, airflow_url), Catalogues()
    _answer_with_pages(app, site)
    for router in (
        table_routes.routes(site, catalogues),
        lineage_routes.routes(site, catalogues),
        report_routes.routes(site),
        sql_routes.routes(site),
    ):
        app.include_router(router)

    @app.get("/")
    def overview(request: Request, q: str = "", state: str = "", held_by: str = "") -> HTMLResponse:
        if state and state not in MARKS:
            raise UsageError(f"`{state}` is not a state", f"use one of {listed(MARKS)}")
        snapshot = reader.snapshot()
        tables = Page.of(snapshot.matching(q, state, held_by), request, "page")
        roots = Page.of(snapshot.roots, request, "causes", _CAUSES_SHOWN)
        return site.page(
            request, "overview", snapshot, tables=tables, roots=roots, marks=MARKS, text=q, state=state, held_by=held_by
        )

    @app.get("/columns")
    def columns(request: Request, q: str = "") -> HTMLResponse:
        snapshot = reader.snapshot()
        catalogue = catalogues.at(snapshot)
        found = Page.of(catalogue.matching(q), request, "page")
        return site.page(request, "columns", snapshot, catalogue=catalogue, columns=found, text=q)

    @app.get("/plotly.js")
    def plotly() -> FileResponse:
        # It is several megabytes, and changes only with an upgrade.
        return FileResponse(plotly_script(), media_type="text/javascript", headers={"Cache-Control": "max-age=86400"})

    if warm:
        started(lambda: catalogues.at(reader.snapshot()).matching(" "))
    return app


def _answer_with_pages(app: FastAPI, site: Site) -> None:
    def page(request: Request, code: int, problem: Problem) -> HTMLResponse:
        response = site.page(request, "error", problem=problem, is_temporary=code == 503)
        response.status_code = code
        return response

    @app.exception_handler(DownwindError)
    def refused(request: Request, error: DownwindError) -> HTMLResponse:
        code = 404 if isinstance(error, NotFoundError) else 400 if isinstance(error, UsageError) else 503
        return page(request, code, error.problem)

    @app.exception_handler(RequestValidationError)
    def misread(request: Request, error: RequestValidationError) -> HTMLResponse:
        fault = error.errors()[0]
        message = f"`{fault['loc'][1]}` in the address cannot be `{fault.get('input')}`"
        return page(request, 400, Problem(message, fault["msg"].replace("Input", "it")))

    @app.exception_handler(HTTPException)
    def unknown(request: Request, error: HTTPException) -> HTMLResponse:
        is_missing = error.status_code == 404
        message = f"there is no page at {request.url.path}" if is_missing else HTTPStatus(error.status_code).phrase
        return page(request, error.status_code, Problem(message))
