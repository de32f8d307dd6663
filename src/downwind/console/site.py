"""What all the console's pages share."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse

from downwind.console.access import is_loopback
from downwind.console.mending import Mender
from downwind.console.paging import address
from downwind.console.reader import WarehouseReader
from downwind.console.rendering import render
from downwind.console.snapshot import Snapshot
from downwind.errors import UsageError, suggest
from downwind.project.airflow_names import airflow_link
from downwind.project.table import Table

_FREE_SECONDS, _BILLED_SECONDS = 2, 60


class NotFoundError(UsageError):
    pass


@dataclass(frozen=True)
class Site:
    reader: WarehouseReader
    airflow_url: str | None

    def page(
        self,
        request: Request,
        name: str,
        snapshot: Snapshot | None = None,
        notices: Iterable[str | None] = (),
        **values: Any,
    ) -> HTMLResponse:
        context = snapshot.context if snapshot else self.reader.context()
        project = context.project
        shared = {
            "page": name,
            "snapshot": snapshot,
            "project": project,
            "now": context.now(),
            "notices": _notices(snapshot, notices),
            "problems": self.reader.problems,
            "poll_seconds": _FREE_SECONDS if context.warehouse.capabilities.free_reads else _BILLED_SECONDS,
            "address": partial(address, request),
            "airflow_url": self.airflow_url,
            "airflow_link": self.airflow_url and partial(airflow_link, self.airflow_url, project.name),
            "mender": Mender(project, self.airflow_url, is_local=is_loopback(request.url.hostname or "")),
        }
        return HTMLResponse(render(f"{name}.html", **shared, **values))


def table_named(snapshot: Snapshot, name: str) -> Table:
    tables = snapshot.context.project.tables
    if name not in tables:
        raise NotFoundError(f"the project has no table `{name}`", suggest(name, tables))
    return tables[name]


def _notices(snapshot: Snapshot | None, others: Iterable[str | None]) -> list[str]:
    """The cause that the first gives is not repeated."""
    if not (snapshot and snapshot.notice and snapshot.trouble):
        return list(dict.fromkeys(filter(None, others)))
    cause = f": {snapshot.trouble.rstrip('.')}."
    return [" ".join([snapshot.notice, *dict.fromkeys(own.replace(cause, ".") for own in others if own)])]
