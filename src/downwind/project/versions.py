"""A table's definition together with the versions of its inputs, and the columns that those give it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from downwind.project.definition import Definition
from downwind.sql.lineage import Relation
from downwind.sql.names import TableNames
from downwind.sql.query import Query

T = TypeVar("T")


@dataclass(eq=False)
class Version:
    name: str
    definition: Definition
    inputs: dict[str, "Version"] = field(default_factory=dict)


def linked(definitions: Mapping[str, Definition]) -> dict[str, Version]:
    """Each table reads the others as they are here."""
    versions = {name: Version(name, definition) for name, definition in definitions.items()}
    for version in versions.values():
        version.inputs = {name: versions[name] for name in version.definition.inputs if name in versions}
    return versions


class Versions:
    """Looks into the SQL of only those versions that it is asked about, and into each once."""

    def __init__(self, names: TableNames, queries: Iterable[Query]):
        self._names = names
        self._queries = {(query.statement.strip(), query.dialect): query for query in queries}
        self._identities: dict[Version, int] = {}
        self._relations: dict[Version, Relation] = {}
        self._by_identity: dict[int, Relation] = {}

    def identity(self, version: Version) -> int:
        """The same for two versions whose definitions are the same all the way up."""

        def own(each: Version) -> int:
            inputs = sorted((name, self._identities.get(other)) for name, other in each.inputs.items())
            return hash((each.name, each.definition.rows, *inputs))

        return _inputs_first(version, self._identities, own)

    def relation(self, version: Version) -> Relation:
        def own(each: Version) -> Relation:
            if (identity := self.identity(each)) not in self._by_identity:
                inputs = {name: self._relations.get(other) for name, other in each.inputs.items()}
                query = self._queries.get((each.definition.sql or "", each.definition.dialect))
                found, _ = each.definition.relation(self._names, inputs.get, query=query)
                self._by_identity[identity] = found.as_table(each.name)
            return self._by_identity[identity]

        return _inputs_first(version, self._relations, own)


def _inputs_first(version: Version, known: dict[Version, T], compute: Callable[[Version], T]) -> T:
    """Without recursion, as a chain of tables may be long. Tables built at different times may form a circle."""
    pending, entered = [version], set[Version]()
    while pending:
        if (each := pending[-1]) in known:
            pending.pop()
        elif each in entered:
            known[each] = compute(pending.pop())
        else:
            entered.add(each)
            pending += [other for other in each.inputs.values() if other not in entered]
    return known[version]
