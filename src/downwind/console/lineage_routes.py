"""The lineage graph: of the whole project, of one table's trace, or of one column's."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from downwind.console.catalogue import Catalogues
from downwind.console.folding import Folded, Group, fold
from downwind.console.layout import lay_out
from downwind.console.paging import Page, address
from downwind.console.site import NotFoundError, Site, table_named
from downwind.console.snapshot import MARKS, Snapshot
from downwind.errors import nearest, suggest
from downwind.sql.lineage import Source

_MATCHES_SHOWN = 30


@dataclass(frozen=True)
class Graph:
    inputs: dict[str, list[str]]
    focus: str | None = None
    columns: dict[str, Source] | None = None
    """If its nodes are columns, the table and the column that each is."""

    def table_of(self, name: str) -> str:
        return self.columns[name][0] if self.columns else name


def routes(site: Site, catalogues: Catalogues) -> APIRouter:
    router = APIRouter()

    @lru_cache(8)
    def drawn(
        snapshot: Snapshot, table: str, column: str, opened: tuple[str, ...]
    ) -> tuple[Graph, Folded, dict[str, dict[str, int]]]:
        """An open page asks again every few seconds."""
        graph = _column_graph(snapshot, catalogues, table, column) if table and column else _graph(snapshot, table)
        folded = fold(graph.inputs, graph.focus, opened)
        return graph, folded, {group.key: _marks(snapshot, graph, group) for group in folded.groups}

    @router.get("/lineage", response_model=None)
    def lineage(
        request: Request,
        table: str = "",
        column: str = "",
        q: str = "",
        opened: Annotated[list[str] | None, Query(alias="open")] = None,
    ) -> Response | HTMLResponse:
        snapshot, opened = site.reader.snapshot(), opened or []
        tables = snapshot.context.project.tables
        matches = _matches(list(tables), q)
        if len(matches) == 1:
            return RedirectResponse(address(request, table=matches[0], q=None, column=None, open=None, view=None), 303)
        graph, folded, groups = drawn(snapshot, table, column, tuple(opened))
        labels = {name: name for name in folded.names}
        labels |= {group.key: f"{group.label} ({len(group.members):,})" for group in folded.groups}
        return site.page(
            request,
            "lineage",
            snapshot,
            graph=graph,
            layout=lay_out(labels, folded.edges),
            groups=groups,
            is_full=folded.is_full,
            opened=opened,
            table=table,
            column=column,
            text=q.strip(),
            matches=Page.of(matches, request, "page", _MATCHES_SHOWN),
            nearest=nearest(q.strip(), tables) if q.strip() and not matches else None,
            marks=MARKS,
        )

    return router


def _matches(names: list[str], text: str) -> list[str]:
    """A table of exactly that name, with or without its schema, is what was meant."""
    if not (wanted := text.strip().lower()):
        return []
    found = sorted(name for name in names if wanted in name.lower())
    exact = [name for name in found if name.lower() == wanted]
    return exact or [name for name in found if name.lower().partition(".")[2] == wanted] or found


def _graph(snapshot: Snapshot, focus: str) -> Graph:
    project = snapshot.context.project
    if not focus:
        return Graph({name: list(table.reads) for name, table in project.tables.items()})
    around = [table_named(snapshot, focus).name]
    names = project.upstream(around) | project.downstream(around)
    shown = (table for name, table in project.tables.items() if name in names)
    return Graph({table.name: [own for own in table.reads if own in names] for table in shown}, focus)


def _column_graph(snapshot: Snapshot, catalogues: Catalogues, table: str, column: str) -> Graph:
    catalogue = catalogues.at(snapshot)
    names = [entry.name for entry in catalogue.of(table_named(snapshot, table))]
    if column.lower() not in map(str.lower, names):
        raise NotFoundError(f"`{table}` has no known column `{column}`", suggest(column, names) if names else None)
    trace = catalogue.trace(table, column)
    inputs = {".".join(own): list(map(".".join, sources)) for own, sources in trace.items()}
    return Graph(inputs, f"{table}.{column.lower()}", {".".join(own): own for own in trace})


def _marks(snapshot: Snapshot, graph: Graph, group: Group) -> dict[str, int]:
    """How many of its members are in each state, from the worst."""
    found = Counter(snapshot.marks.get(graph.table_of(name), ["external"])[0] for name in group.members)
    return {mark: found[mark] for mark in (*MARKS, *found) if found[mark]}
