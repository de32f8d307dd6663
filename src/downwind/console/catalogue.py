"""Every table's columns, with their types, descriptions, checks and lineage."""

import threading
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter

from downwind.checks.running import named_checks
from downwind.console.snapshot import Snapshot
from downwind.project.columns import UNKNOWN, ProjectColumns
from downwind.project.project import Project
from downwind.project.settings import Column
from downwind.project.table import Table
from downwind.runner.known_columns import built_columns
from downwind.sql.lineage import Source


@dataclass(frozen=True)
class Entry:
    table: str
    name: str
    type: str | None
    """The live table's, or else the one that its definition gives."""
    description: str | None
    checks: list[str]


class Catalogue:
    def __init__(self, project: Project, columns: ProjectColumns, live_types: dict[str, dict[str, str]]):
        self.project, self.columns, self.live_types = project, columns, live_types

    def of(self, table: Table) -> list[Entry]:
        """The live table names those that its SQL does not."""
        found, live = self.columns.relations[table.name], self.live_types.get(table.name, {})
        names = found.names + [name for name in live if found.rest and name.lower() not in found.by_name]
        types = {(own.name or "").lower(): own.type for own in found.columns}
        types |= {name.lower(): kind for name, kind in live.items()}
        declared, checks = {name.lower(): own for name, own in table.columns.items()}, _checks_by_column(table)
        return [
            Entry(table.name, name, types.get(key), declared.get(key, Column()).description, checks.get(key, []))
            for name, key in zip(names, map(str.lower, names), strict=True)
        ]

    def sources(self, entry: Entry) -> list[Source]:
        return self.columns.sources(entry.table, entry.name)

    def readers(self, entry: Entry) -> list[Source]:
        return list(self.columns.readers(entry.table, entry.name))

    def matching(self, text: str) -> list[Entry]:
        """Those that have all these words. A column of exactly that name comes first."""
        found, wanted = self._index, text.strip().lower()
        for word in wanted.split():
            found = [own for own in found if word in own[0]]
        if wanted:
            found = sorted(found, key=lambda own: (wanted not in own[1], wanted not in own[1][0]))
        return [entry for _, _, entry in found] if wanted else self._entries

    def trace(self, table: str, column: str) -> dict[Source, list[Source]]:
        """The columns that this one comes from and goes into, each after its sources. All are in lower case."""
        start = table, column.lower()
        inputs: dict[Source, list[Source]] = {start: []}
        for is_upstream in (True, False):
            pending = [start]
            while pending:
                own = pending.pop()
                others = self.columns.sources(*own) if is_upstream else self.columns.readers(*own)
                for other in dict.fromkeys((name, each.lower()) for name, each in others if name != own[0]):
                    if other not in inputs:
                        inputs[other] = []
                        pending += [other] if other[1] != UNKNOWN else []
                    inputs[own if is_upstream else other].append(other if is_upstream else own)
        return {own: inputs[own] for own in TopologicalSorter(inputs).static_order()}

    @cached_property
    def _entries(self) -> list[Entry]:
        return [entry for name in sorted(self.project.tables) for entry in self.of(self.project.tables[name])]

    @cached_property
    def _index(self) -> list[tuple[str, tuple[str, str], Entry]]:
        """Each entry with its words, and its short and full name."""
        return [
            (f"{full} {own.type or ''} {own.description or ''}".lower(), (own.name.lower(), full.lower()), own)
            for own in self._entries
            for full in [f"{own.table}.{own.name}"]
        ]


class Catalogues:
    """Finding the columns reads all the SQL, so they are kept until the project or a table's columns change."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._version: int | None = None
        self._built: dict[str, list[str]] = {}
        self._kept: Catalogue | None = None

    def at(self, snapshot: Snapshot) -> Catalogue:
        with self._lock:
            kept, project = self._kept, snapshot.context.project
            if kept and kept.project is project and self._version == snapshot.version:
                return kept
            live = {name: own.published for name, own in snapshot.log.items()}
            types = {name: load.column_types or load.column_families or {} for name, load in live.items() if load}
            built = built_columns(project, snapshot.log)
            if not kept or kept.project is not project or (built, types) != (self._built, kept.live_types):
                kept = Catalogue(project, ProjectColumns(project, built, earlier=kept.columns if kept else None), types)
            self._kept, self._version, self._built = kept, snapshot.version, built
            return kept


def _checks_by_column(table: Table) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {name.lower(): ["key"] for name in table.key}
    for name, declared in named_checks(table).items():
        for column in dict.fromkeys(map(str.lower, declared.check.judged_columns(table.dialect))):
            found.setdefault(column, []).append(name)
    return found
