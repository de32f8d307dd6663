"""The pages' application. It is apart from the API's, so a cookie opens no route there and a bearer token none here."""

import re
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from starlette.exceptions import HTTPException

from downwind.console.access import HEADERS, Handler
from downwind.workflows.faults import RefusedError
from downwind.workflows.web import login, run_pages, service_page, workflow_pages
from downwind.workflows.web.rendering import ROOT, page, url
from downwind.workflows.web.visitors import LoginNeededError

_HEADERS = {
    **HEADERS,
    # With no referrer at all, a browser would also hide the `Origin` of the pages' own forms.
    "Referrer-Policy": "same-origin",
}


def mount(api: FastAPI) -> None:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.service = api.state.service
    app.middleware("http")(_add_headers)
    app.mount("/static", StaticFiles(packages=[(__package__, "static"), ("downwind.console", "static")]))
    for module in (login, workflow_pages, run_pages, service_page):
        app.include_router(module.router)
    _answer_with_pages(app)
    for path in ("/", ROOT):
        api.add_api_route(path, lambda: RedirectResponse(url("")), name="open_pages", include_in_schema=False)
    api.mount(ROOT, app, name="pages")


async def _add_headers(request: Request, handle: Handler) -> Response:
    response = await handle(request)
    response.headers.update(_HEADERS)
    # So that Back shows nothing after a logout.
    if not request.url.path.startswith(url("static", "")):
        response.headers["Cache-Control"] = "no-store"
    return response


def _answer_with_pages(app: FastAPI) -> None:
    def problem(request: Request, status: int, message: str, fix: str | None = None) -> Response:
        # A form's address begins with that of the run or the workflow that it was on.
        back = request.method == "POST" and re.match(rf"{ROOT}/(runs|workflows)/[\w-]+", request.url.path)
        said = {"heading": HTTPStatus(status).phrase, "message": message, "fix": fix, "back": back and back[0]}
        return page(request, "problem", status, **said)

    @app.exception_handler(LoginNeededError)
    def log_in_first(request: Request, error: LoginNeededError) -> Response:
        here = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        return RedirectResponse(url("login", next=here if request.method == "GET" and here != url("") else None), 303)

    @app.exception_handler(RefusedError)
    def refused(request: Request, error: RefusedError) -> Response:
        return problem(request, error.status, error.problem.message, error.problem.fix)

    @app.exception_handler(RequestValidationError)
    def bad_parameter(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return problem(request, 422, f"`{first['loc'][-1]}` in the address is not valid", first["msg"])

    @app.exception_handler(HTTPException)
    def no_page(request: Request, error: HTTPException) -> Response:
        return problem(request, error.status_code, "there is no such page")

    @app.exception_handler(OperationalError)
    @app.exception_handler(InterfaceError)
    @app.exception_handler(PoolTimeoutError)
    def no_database(request: Request, error: Exception) -> Response:
        return problem(request, 503, "the service's database is not available", "try again in a moment")
