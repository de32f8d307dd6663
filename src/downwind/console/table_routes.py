"""The pages of one table: its state, its builds, one build, and the changes of its definition."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from downwind.console import redefinitions
from downwind.console.catalogue import Catalogues
from downwind.console.paging import Page
from downwind.console.site import NotFoundError, Site, table_named
from downwind.console.table_charts import band_chart
from downwind.console.table_page import GROUPS_CHARTED, TablePages
from downwind.schedule.history import Load
from downwind.state.activity import find_load, loads_before
from downwind.state.reading import read_checks
from downwind.warehouses.protocol import Session

_BUILDS_SHOWN, _CHANGES_SHOWN = 50, 20
_NEWEST = 10**15


def routes(site: Site, catalogues: Catalogues) -> APIRouter:
    router, reader = APIRouter(prefix="/tables/{name}"), site.reader
    table_pages = TablePages(reader, catalogues)

    @router.get("")
    def table(request: Request, name: str) -> HTMLResponse:
        snapshot = reader.snapshot()
        found = table_named(snapshot, name)
        details = table_pages.details(snapshot, found)
        groups = Page.of(details.groups, request, "groups", GROUPS_CHARTED)
        return site.page(
            request,
            "table",
            snapshot,
            details.notices,
            table=found,
            details=details,
            every=snapshot.context.timetable.periods.get(name),
            groups=groups,
            bands=[band_chart(*group) for group in groups.items],
            columns=Page.of(details.catalogue.of(found), request, "columns", 200),
        )

    @router.get("/builds")
    def builds(
        request: Request,
        name: str,
        outcome: Literal["", "published", "failed"] = "",
        before: Annotated[int, Query(ge=1, le=_NEWEST)] = _NEWEST,
    ) -> HTMLResponse:
        snapshot, outcomes = reader.snapshot(), [outcome] if outcome else ["published", "failed"]
        found, last = table_named(snapshot, name), snapshot.log[name].last

        def read(session: Session) -> list[Load]:
            return (
                loads_before(session, name, min(before, last.number + 1), outcomes, _BUILDS_SHOWN + 1) if last else []
            )

        loads = reader.read(("builds", name, outcome, before), last, read, tables=[name])
        shown = (loads.value or [])[:_BUILDS_SHOWN]
        older = shown[-1].number if len(loads.value or ()) > _BUILDS_SHOWN else None
        paged = {"outcome": outcome, "older": older, "is_newest": before == _NEWEST, "is_whole": not loads.notice}
        return site.page(request, "builds", snapshot, [loads.notice], table=found, loads=shown, **paged)

    @router.get("/builds/{load_id}")
    def build(request: Request, name: str, load_id: str) -> HTMLResponse:
        snapshot = reader.snapshot()
        found, history = table_named(snapshot, name), snapshot.log[name]

        def read(session: Session) -> tuple[Load, list[dict[str, Any]]] | None:
            load = find_load(session, name, load_id) if load_id.isprintable() else None
            return (load, read_checks(session, [load_id], load.finished_at, [name])[load_id]) if load else None

        reading = reader.read(("build", name, load_id), (history.last, history.verdicts), read, tables=[name])
        if reading.value is None and not reading.notice:
            raise NotFoundError(f"the log has no build `{load_id}` of `{name}`", "choose one from the table's builds")
        load, checks = reading.value or (None, [])
        notices = [] if load and reading.is_partial else [reading.notice]
        return site.page(request, "build", snapshot, notices, table=found, load=load, checks=checks)

    @router.get("/changes")
    def changes(request: Request, name: str) -> HTMLResponse:
        snapshot = reader.snapshot()
        found, live = table_named(snapshot, name), snapshot.log[name].published
        reading = reader.read(("changes", name), live, lambda session: redefinitions.read(session, name))
        stored = reading.value or redefinitions.Redefinitions([], {})
        page = Page.of(stored.published, request, "page", _CHANGES_SHOWN)
        unbuilt = None if page.previous or reading.notice else redefinitions.unbuilt_change(found, stored)
        shown = [*filter(None, [unbuilt]), *(redefinitions.change(own, stored) for own in page.items)]
        return site.page(request, "changes", snapshot, [reading.notice], table=found, changes=shown, paged=page)

    return router
