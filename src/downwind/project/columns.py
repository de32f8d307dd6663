"""Every table's columns, as far as they can be known without building it, and where each comes from."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from downwind.project.definition import Definition
from downwind.project.project import Project
from downwind.project.table import Table
from downwind.sql.lineage import Fault, Relation, Source
from downwind.sql.query import Query

UNKNOWN = "*"
"""Stands for the columns of a table whose names are not known."""


class ProjectColumns:
    def __init__(
        self,
        project: Project,
        built: Mapping[str, Collection[str]] | None = None,
        queries: Mapping[str, Query | None] | None = None,
        earlier: "ProjectColumns | None" = None,
    ):
        """`built` has the columns that tables without SQL had when last built. `queries` have been parsed already.

        What `earlier` found is taken over for each table that, with all that it reads, is as it was.
        """
        self.relations: dict[str, Relation] = {}
        self.faults: dict[str, list[Fault]] = {}
        self._project, self._stored = project, dict[str, Relation]()
        self._built, same = built or {}, set[str]()
        for name, table in project.tables.items():
            if earlier and same.issuperset(table.reads) and self._is_as_in(earlier, table):
                same.add(name)
                self.relations[name], self.faults[name] = earlier.relations[name], earlier.faults[name]
                self._stored[name] = earlier._stored[name]
                continue
            query = (queries or {}).get(name) if table.query else None
            found, self.faults[name] = Definition.of(table).relation(
                project.names, self.stored, query=query, declared=table.columns
            )
            if table.query is None and (last := self._built.get(name)):
                found = _as_built(table, found, last)
            self.relations[name], self._stored[name] = found, found.as_table(name)

    def _is_as_in(self, earlier: "ProjectColumns", table: Table) -> bool:
        name = table.name
        return earlier._project.tables.get(name) == table and earlier._built.get(name) == self._built.get(name)

    def stored(self, name: str) -> Relation | None:
        """As SQL that names it sees it. In an environment, that is by its name in production."""
        return self._stored.get(self._project.redirects.get(name, name))

    def names(self, table: str) -> list[str] | None:
        """None unless the SQL alone says that these are all."""
        found = self.relations[table]
        return None if found.rest or found.last_built else found.names

    def lineage(self, table: str) -> dict[str, list[Source]]:
        """The input columns that each of a table's own comes from."""
        return self._lineage[table]

    def written_lineage(self, table: str) -> dict[str, list[str]]:
        """With each as schema.table.column."""
        return {name: list(map(".".join, sources)) for name, sources in self.lineage(table).items()}

    def sources(self, table: str, column: str) -> list[Source]:
        if (found := self.relations.get(table)) is None:
            return []
        if own := found.by_name.get(column.lower()):
            return sorted(own[0].sources)
        return sorted(found.rest.column(column).sources) if found.rest else []

    def readers(self, table: str, column: str) -> Iterator[Source]:
        """The columns that come from this one, in the tables that read its table."""
        for child in self._readers.get(table, ()):
            found, wanted = self.relations[child], {(table, column.lower()), (table, UNKNOWN)}
            for name, sources in self.lineage(child).items():
                if wanted.isdisjoint((other, own.lower()) for other, own in sources):
                    continue
                if name != UNKNOWN or not (found.rest and table in found.rest.tables):
                    yield child, name
                elif column.lower() not in found.by_name:
                    yield child, column

    @cached_property
    def _lineage(self) -> dict[str, dict[str, list[Source]]]:
        def own(found: Relation) -> dict[str, list[Source]]:
            columns = [*found.columns, *([found.rest.column(UNKNOWN)] if found.rest else [])]
            return {
                each.name: sorted(each.sources)
                for each in columns
                if each.name and (each.sources or each.name != UNKNOWN)
            }

        return {name: own(found) for name, found in self.relations.items()}

    @cached_property
    def _readers(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, table in self._project.tables.items():
            for other in (*table.reads, *table.external):
                found.setdefault(other, []).append(name)
        return found


def _as_built(table: Table, found: Relation, names: Collection[str]) -> Relation:
    assert found.rest is not None
    folded = {name.lower() for name in names}
    columns = [found.by_name.get(name.lower(), [found.rest.column(name)])[0].named(name) for name in names]
    columns += [own for own in found.columns if (own.name or "").lower() not in folded]
    return replace(found, columns=tuple(columns), rest=None, last_built=frozenset([table.name]))
