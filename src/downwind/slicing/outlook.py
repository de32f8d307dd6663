"""How an `auto` model will be refreshed, as far as the project's files tell.

A build knows each table's columns and types, and this guesses them. So a build may choose other slices, or find a
reason for a full refresh that is not found here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from downwind.changes.inputs import why_untracked
from downwind.errors import listed
from downwind.project.columns import ProjectColumns
from downwind.project.dbt.rendered import NOT_RENDERED
from downwind.project.project import Project
from downwind.project.table import Table
from downwind.slicing.analysis import StoredTable
from downwind.slicing.relations import NoSlicesError, NotSliceableError, UnknownColumnsError, UnlinkedError
from downwind.slicing.slices import SlicedModel
from downwind.slicing.texts import QueryText
from downwind.warehouses.dialect import WarehouseDialect


@dataclass(frozen=True)
class Outlook:
    slices: Sequence[str] | None = None
    reason: str | None = None
    """Why every refresh will be full. With neither this nor slices, only a build can tell."""
    full_after: Mapping[str, str] = field(default_factory=dict)
    """The inputs after whose changes it is built in full all the same, with the reason."""

    def __str__(self) -> str:
        if self.slices is None:
            return (
                f"full: {self.reason}"
                if self.reason
                else "decided by each build, which knows the columns; `downwind sql` shows it"
            )
        exceptions = [f"; full when {name} changes: {reason}" for name, reason in self.full_after.items()]
        return f"sliced by {listed(self.slices)}{''.join(exceptions)}"


class Outlooks:
    def __init__(self, project: Project, columns: ProjectColumns | None = None):
        self._project, self._dialect = project, WarehouseDialect(project.dialect)
        self._columns = (columns or ProjectColumns(project)).names

    def of(self, table: Table) -> Outlook:
        project = self._project
        inputs = project.through_views(table.query_reads)
        model_table, *read = (_as_if_rendered(each) for each in [table, *(project.tables[name] for name in inputs)])
        if reason := why_untracked(project, model_table, read):
            return Outlook(reason=reason)
        texts = [table, *(each for each in read if each.is_view)]
        if any(each.opaque for each in texts):
            return Outlook()
        guessed = sorted({name for each in texts for name in self._named_columns(each)})

        def catalog(node: exp.Table) -> StoredTable | QueryText:
            other = project.tables[project.table_named(node) or ""]
            if other.is_view:
                return _text(other)
            columns = self._columns(other.name) or [*other.key, *other.columns, *guessed]
            return StoredTable(other.name, dict.fromkeys([*columns, *other.added_columns]), other.unique_key)

        stored = [name for name in inputs if name not in project.views]
        doubted = () if all(map(self._columns, stored)) else _doubted(texts, len(stored))
        model, found, reasons = SlicedModel(_text(table), catalog, self._dialect, table.key), [], {}
        for name in stored or [""]:
            try:
                found.append(model.columns([name]))
            except UnknownColumnsError:
                return Outlook()
            except NotSliceableError as error:
                if isinstance(error, doubted):
                    return Outlook()
                reasons[name] = str(error)
        return Outlook(found[0], full_after=reasons) if found else Outlook(reason=next(iter(reasons.values())))

    def _named_columns(self, table: Table) -> set[str]:
        """Without the names that seem to be a select list's aliases."""
        assert table.query is not None
        tree = table.query.tree
        aliases = {node.alias.lower() for node in tree.find_all(exp.Alias)}
        found = {name for name in table.key if name.lower() not in aliases}
        tables = {node.name.lower() for node in tree.find_all(exp.Table, exp.TableAlias)}
        for column in (column for column in tree.find_all(exp.Column) if not column.is_star):
            if column.table and not column.db and column.table.lower() not in tables:
                found.add(column.table.lower())  # A struct, of which this is a field.
                continue
            within = column.find_ancestor(exp.Alias)
            if (
                column.table
                or column.name.lower() not in aliases
                or (within and within.alias.lower() == column.name.lower())
            ):
                found.add(column.name if column.this.args.get("quoted") else column.name.lower())
        return found | {name.name.lower() for join in tree.find_all(exp.Join) for name in join.args.get("using") or ()}


def _as_if_rendered(table: Table) -> Table:
    """That dbt has still to render it is no reason for a full refresh."""
    return table.model_copy(update={"volatile": None}) if table.volatile == NOT_RENDERED else table


def _doubted(texts: Sequence[Table], tables: int) -> tuple[type[NotSliceableError], ...]:
    """The reasons that may come of a wrong guess: at what `*` gives, or at which table has a column."""
    nodes = [node for each in texts if each.query for node in each.query.tree.find_all(exp.Star, exp.Column)]
    if tables > 1 and any(isinstance(node, exp.Column) and not node.table for node in nodes):
        return NoSlicesError, UnlinkedError
    has_star = any(isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count) for node in nodes)
    return (NoSlicesError,) if has_star else ()


def _text(table: Table) -> QueryText:
    assert table.query is not None
    return QueryText(table.query, table.name if table.is_view else None, table.sql_line)
