"""What the live tables were built from: the loads that they read, the loads that those read, and their definitions."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from downwind.project.definition import Definition
from downwind.project.project import Project
from downwind.project.versions import Version
from downwind.schedule.history import Histories
from downwind.state.definitions import PastLoad, read_definitions, read_past_loads
from downwind.warehouses.protocol import Session


@dataclass(frozen=True)
class AsBuilt:
    live: Mapping[str, PastLoad]
    """By table."""
    loads: Mapping[str, PastLoad]
    definitions: Mapping[str, Definition]
    """These two by load."""
    prefix: str
    """What an environment puts before the names that production has."""

    @classmethod
    def read(
        cls, session: Session, project: Project, log: Histories, names: Collection[str], env: str | None
    ) -> "AsBuilt":
        """`project` is production's or the environment's. `names` are as the log has them."""
        prefix = f"{env}_" if env else ""
        live = {name: PastLoad.of(load) for name in names if (load := log[name].published)}
        loads = _with_their_inputs(session, live.values())
        return cls(live, loads, _definitions(session, project, prefix, loads.values()), prefix)

    def versions(self, loads: Collection[PastLoad]) -> dict[str, Version]:
        """By table. A view holds no rows, so each of its readers saw the view's inputs as they were at its own time."""
        versions: dict[tuple[str, str], Version] = {}
        pending: list[tuple[Version, PastLoad, PastLoad]] = []

        def version(load: PastLoad, reader: PastLoad) -> Version:
            reader = reader if load.load == "view" else load
            if (key := (load.load_id, reader.load_id)) not in versions:
                versions[key] = Version(load.table_name.removeprefix(self.prefix), self.definitions[load.load_id])
                pending.append((versions[key], load, reader))
            return versions[key]

        found = {load.table_name: version(load, load) for load in loads}
        while pending:
            own, load, reader = pending.pop()
            for name in own.definition.inputs:
                used, latest = load.inputs.get(self.prefix + name), self.live.get(self.prefix + name)
                read = self.loads.get(used.load_id) if used else None
                if latest and (read is None or (load.load == "view" and latest.finished_at <= reader.started_at)):
                    read = latest
                if read:
                    own.inputs[name] = version(read, reader)
        return found


def _with_their_inputs(session: Session, live: Collection[PastLoad]) -> dict[str, PastLoad]:
    loads, asked = {load.load_id: load for load in live}, set[str]()
    while wanted := {
        used.load_id: (name, used.tick)
        for load in loads.values()
        for name, used in load.inputs.items()
        if used.load_id not in loads and used.load_id not in asked
    }:
        asked |= wanted.keys()
        loads |= {load.load_id: load for load in read_past_loads(session, wanted)}
    return loads


def _definitions(session: Session, project: Project, prefix: str, loads: Collection[PastLoad]) -> dict[str, Definition]:
    found = {}
    for load in loads:
        table = project.tables.get(load.table_name if project.env else load.table_name.removeprefix(prefix))
        if table and table.fingerprint.same_rows(load.definition):
            found[load.load_id] = Definition.of(table, project.env)
    others = [load for load in loads if load.load_id not in found]
    stored = read_definitions(session, {load.definition for load in others})
    for load in others:
        unknown = Definition(load.definition, inputs=[name.removeprefix(prefix) for name in load.inputs])
        found[load.load_id] = replace(stored.get((load.table_name, load.definition), unknown), rows=load.definition)
    return found
