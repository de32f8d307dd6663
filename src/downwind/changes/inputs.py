"""What has changed in a table's inputs since it was last published, as far as the log can tell.

Each table has a version, which rises when its rows may have changed; a view's rises when its SQL does. A load notes the
versions of the inputs that it read. The rows that changed between two versions are in the input's table of changes.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from sqlglot import exp

from downwind import sql
from downwind.changes.differences import VERSION
from downwind.project.project import Project
from downwind.project.table import Table
from downwind.schedule.history import Basis, Histories
from downwind.warehouses.server import short_hash

SMALL_ROWS = 2000
_EXTERNAL = "is not one of the project's tables"


@dataclass(frozen=True)
class InputChange:
    rows: exp.Expr
    """Those that left or came, with their signs and versions."""
    exact: bool = True
    """If not, the reader may already have seen some of them."""


def changes_table(log_schema: str, name: str) -> exp.Table:
    return sql.table(f"{log_schema}.changes_{name.replace('.', '_')[:30].lower()}_{short_hash(name)}")


def is_small(project: Project, table: Table, log: Histories) -> bool:
    """Whether an `auto` model is built in full after any change, since finding its slices would take longer."""
    if table.load != "auto" or table.full_above is not None:
        return False
    loads = (log[name].published for name in [table.name, *project.through_views(table.query_reads)])
    return all(load and (load.rows_total or 0) < SMALL_ROWS for load in loads)


def why_untracked(project: Project, model: Table | None, tables: Sequence[Table]) -> str | None:
    """Why a model's query over these tables and views, or any query, could give other rows with no change recorded."""
    for table in [*([model] if model else []), *(table for table in tables if table.is_view)]:
        subject = "" if table is model else f"in {table.name}, "
        if table.volatile:
            return subject + table.volatile
        if external := [name for name in table.external if name not in table.checks_only]:
            place = "is read from production" if external[0] in project.redirects else _EXTERNAL
            return f"{subject}{external[0]} {place}, so its changes are not known"
    for table in tables:
        if table.asset:
            return f"another DAG writes {table.name}, so its changes are not known"
    for table in [*([model] if model else []), *tables]:
        if table.hooked_by:
            return f"a hook in {table.hooked_by} writes to {table.name}, so its changes are not known"
    if model and (collated := project.collated.get(model.name)):
        return f"{collated} uses `COLLATE`, under which values that differ may be equal"
    return None


@dataclass(frozen=True)
class Inputs:
    project: Project
    table: Table
    log: Histories
    """Of the table, and of all that it reads itself or through views."""
    log_schema: str
    edited: frozenset[str] = frozenset()
    """Those whose rows have been counted, and are not as many as the log says."""
    rendered: Mapping[str, Table] = field(default_factory=dict)
    """The views that dbt renders late, with the SQL that they have in the warehouse."""

    def as_built(self, name: str) -> Table:
        return self.rendered.get(name) or self.project.tables[name]

    @cached_property
    def basis(self) -> Basis:
        """The versions that a build reads now."""
        live = {name: self.log[name].published for name in self.project.through_views(self.table.reads)}
        return Basis({name: load.rows_version for name, load in live.items() if load})

    @cached_property
    def of_query(self) -> list[str]:
        """The tables and views that its rows come from, without those that only checks read."""
        return self.project.through_views(self.table.query_reads)

    @property
    def last_basis(self) -> Basis | None:
        live = self.log[self.table.name].published
        return live.basis if live else None

    @property
    def why_untracked(self) -> str | None:
        """Why the model's query could give other rows although the log shows no change."""
        return why_untracked(self.project, self.table, list(map(self.as_built, self.of_query)))

    def why_unknown(self, name: str) -> str | None:
        """Why the rows that changed in one table or view cannot be listed."""
        table, live, last = self.project.tables[name], self.log[name].published, self.last_basis
        seen = last.versions.get(name) if last else None
        if live is None or seen is None:
            return f"the last build did not note its version of {name}"
        if name in self.edited:
            return f"{name} was changed outside Downwind"
        if table.is_view != (live.load == "view") or (
            table.is_view and not table.fingerprint.same_rows(live.definition)
        ):
            return f"the view {name} has not been built since its SQL changed"
        if live.rows_version == seen:
            return None
        if table.is_view:
            return f"the view {name} changed"
        if live.changes_since is None or not live.changes_since <= seen < live.rows_version:
            return f"the changes to {name} are not known, as {live.changes_lost or 'they were not recorded'}"
        return None

    def changed(self, names: Iterable[str]) -> dict[str, InputChange]:
        """Those of the tables that changed, if `why_unknown` has nothing to say of them."""
        last, found = self.last_basis or Basis({}), {}
        for name in names:
            if (seen := last.versions.get(name, 0)) != self.basis.versions.get(name):
                rows = sql.select(changes_table(self.log_schema, name), where=sql.column(VERSION, "t") > seen)
                found[name] = InputChange(rows, exact=name not in last.uncertain)
        return found

    def are_unchanged(self, names: Iterable[str]) -> bool:
        """Whether these tables and views surely have the rows that the last build saw."""
        reached = self.project.through_views(names)
        untracked = why_untracked(self.project, None, list(map(self.as_built, reached)))
        return not (untracked or any(map(self.why_unknown, reached)) or self.changed(reached))

    def size(self, name: str) -> int:
        live = self.log[name].published
        return live.rows_total or 0 if live else 0
