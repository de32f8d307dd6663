"""Compares a project with a baseline, and says which tables must be rebuilt. When in doubt, a table must."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from downwind.errors import listed
from downwind.planning.baselines import Baseline
from downwind.project.definition import Definition
from downwind.project.project import Project
from downwind.project.table import Table
from downwind.project.versions import Version, Versions, linked
from downwind.sql.lineage import Relation
from downwind.sql.names import TableNames
from downwind.sql.query import Query

Kind = Literal["added", "removed", "breaking", "compatible", "upstream", "none"]


@dataclass(frozen=True)
class ColumnChanges:
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class TablePlan:
    name: str
    change: Kind
    rebuild: bool
    reason: str | None = None
    columns: ColumnChanges = field(default_factory=ColumnChanges)
    keeps_old_rows: bool = False
    """It is incremental, so the rows that it has would keep the old logic."""


def plan(project: Project, baseline: Baseline, queries: Iterable[Query] = ()) -> list[TablePlan]:
    """In the order of building, and then the removed tables. `queries` have been parsed already."""
    definitions = {name: Definition.of(table) for name, table in project.tables.items()}
    for name in baseline.unsound.keys() & definitions.keys():
        definitions[name] = Definition(f"{definitions[name].rows} anew", inputs=definitions[name].inputs)
    names = TableNames([*baseline.versions, *project.tables], project.dialect, project.catalog)
    planner, new = _Planner(baseline, Versions(names, queries)), linked(definitions)
    found = [_with_old_rows(table, planner.table(new[name])) for name, table in project.tables.items()]
    gone = "its file is gone; the table stays until `downwind prune --drop`"
    return [*found, *(TablePlan(name, "removed", False, gone) for name in sorted(baseline.versions) if name not in new)]


class _Planner:
    def __init__(self, baseline: Baseline, versions: Versions):
        self._baseline, self._versions = baseline, versions

    def table(self, new: Version) -> TablePlan:
        baseline, name = self._baseline, new.name
        if name not in baseline.versions or name in baseline.missing:
            return TablePlan(
                name, "added", True, "it is missing from the warehouse" if name in baseline.missing else "it is new"
            )
        if name in baseline.unsound:
            return TablePlan(name, "breaking", True, baseline.unsound[name])
        olds = [old for old in (baseline.versions[name], baseline.as_built.get(name)) if old]
        olds = [old for old in olds if self._versions.identity(old) != self._versions.identity(new)]
        plans = [self._compared(old, new) for old in olds]
        found = next((own for own in plans if own.rebuild), plans[0] if plans else TablePlan(name, "none", False))
        if name in baseline.other_checks and not found.rebuild:
            reason = "its checks or its build settings changed, and apply from its next build"
            return TablePlan(name, "compatible", False, reason)
        return found

    def _compared(self, old: Version, new: Version) -> TablePlan:
        before, after = self._versions.relation(old), self._versions.relation(new)
        columns, rows_differ = _column_changes(before, after), _rows_differ(before, after)
        if old.definition.rows != new.definition.rows:
            is_breaking = rows_differ or columns.removed or columns.changed
            reason = _own_reason(old.definition, new.definition, columns, rows_differ=rows_differ)
            return TablePlan(new.name, "breaking" if is_breaking else "compatible", True, reason, columns)
        reasons = list(self._changed_inputs(old, new))
        if before.whole.signature != after.whole.signature:
            return TablePlan(new.name, "upstream", True, "; ".join(reasons) or "an input changed", columns)
        changed = [name for name, own in new.inputs.items() if self._differs(old.inputs.get(name), own)]
        return TablePlan(
            new.name, "none", False, f"it reads nothing that changed in {', '.join(changed)}" if changed else None
        )

    def _differs(self, old: Version | None, new: Version) -> bool:
        relation = self._versions.relation
        return old is None or relation(old).whole.signature != relation(new).whole.signature

    def _changed_inputs(self, old: Version, new: Version) -> Iterator[str]:
        words = set(re.findall(r"\w+", (new.definition.sql or "").lower()))
        for name in dict.fromkeys([*new.inputs, *old.inputs]):
            if name not in new.inputs or name not in old.inputs:
                yield f"{name} is {'new' if name in new.inputs else 'no longer in the project'}"
            elif self._differs(old.inputs[name], new.inputs[name]):
                before, after = self._versions.relation(old.inputs[name]), self._versions.relation(new.inputs[name])
                found = _column_changes(before, after)
                every = [*found.removed, *found.changed, *found.added]
                if _rows_differ(before, after):
                    yield f"the rows of {name} may differ"
                elif read := [own for own in every if own.lower() in words]:
                    became = "changed" if len(read) > 1 else _became(read[0], found)
                    yield f"it reads {listed(read)} of {name}, which {became}"
                else:
                    yield f"the columns of {name} changed{f': {listed(every)}' if every else ''}"


def _became(name: str, columns: ColumnChanges) -> str:
    return "was removed" if name in columns.removed else "is new" if name in columns.added else "changed"


def _rows_differ(before: Relation, after: Relation) -> bool:
    def unnamed(own: Relation) -> list[int]:
        return [column.signature for column in own.columns if not column.name]

    return before.rows != after.rows or unnamed(before) != unnamed(after)[: len(unnamed(before))]


def _column_changes(before: Relation, after: Relation) -> ColumnChanges:
    old, new = ({own.name: own.signature for own in each.columns if own.name} for each in (before, after))
    others_changed = before.rest and before.rest.signature != (after.rest and after.rest.signature)
    return ColumnChanges(
        added=[name for name in new if name not in old],
        removed=[name for name in old if name not in new],
        changed=[*(name for name in new if name in old and old[name] != new[name]), *(["*"] if others_changed else [])],
    )


def _own_reason(old: Definition, new: Definition, columns: ColumnChanges, *, rows_differ: bool) -> str:
    if new.sql is None or old.sql is None:
        return "its definition changed" + (", and the old one is not known" if new.sql else "")
    parts = ["its rows may differ"] if rows_differ else []
    for verb, names in (("loses", columns.removed), ("changes", columns.changed), ("gains", columns.added)):
        parts += [f"it {verb} {listed(names)}"] if names else []
    if old.load != new.load:
        parts.append(f"its load changed from `{old.load}` to `{new.load}`")
    return "; ".join(parts) or "its definition changed, and gives the same values"


def _with_old_rows(table: Table, found: TablePlan) -> TablePlan:
    if not (found.rebuild and table.incremental and found.change != "added"):
        return found
    # With a period for its refreshes, a table is replaced when its own definition changes.
    if Definition.of(table).refreshes and found.change != "upstream":
        return found
    until = "for good" if table.is_protected else f"until `downwind run {table.name} --full-refresh`"
    return replace(found, keeps_old_rows=True, reason=f"{found.reason}; its old rows keep the old logic {until}")
