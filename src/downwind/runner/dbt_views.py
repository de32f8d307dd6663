"""The SQL of the views that dbt renders when they are built, which a reader needs to follow changes through them."""

from downwind.project.dbt.rendered import as_rendered
from downwind.project.project import Project
from downwind.project.table import Table
from downwind.schedule.history import Histories
from downwind.state.definitions import read_definitions
from downwind.warehouses.protocol import Session


def rendered_views(session: Session, project: Project, log: Histories, catalog: str) -> dict[str, Table]:
    """Those in `log`, each with the SQL that it has in the warehouse. One whose SQL was not kept is left out."""
    live = {name: log[name].published for name in project.views.intersection(log) if project.tables[name].opaque}
    hashes = {name: load.rendering for name, load in live.items() if load and load.rendering}
    kept = read_definitions(session, set(hashes.values()))
    return {
        name: as_rendered(project.tables[name], own.sql, catalog)
        for name, hashed in hashes.items()
        if (own := kept.get((name, hashed))) and own.sql
    }
