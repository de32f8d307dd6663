"""The readers of a rebuilt table that are not behind.

That table was edited and took in no new rows, and they read nothing of it that changed. As in `plan`, a reader's
signature is compared with the one that it would have now. But here two loads of a table count as alike only if both
are computed from their inputs and nothing else.
"""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from downwind.files import write_atomically
from downwind.project.definition import Definition
from downwind.project.project import Project
from downwind.project.table import Table
from downwind.schedule.behind import rebuilt_inputs, same_definition
from downwind.schedule.history import Histories, Load
from downwind.state.definitions import PastLoad
from downwind.warehouses.protocol import Session


def with_spared(project: Project, log: Histories, workspace: Path, session: Session | None) -> Histories:
    """An answer holds for as long as the same loads are live, so it is kept. With no session, only those are known."""
    if not project.tables.keys() <= log.keys():
        return log
    keys = {name: _key(project, table, log) for name, table in project.tables.items() if _may_be(project, table, log)}
    path, known = workspace / f"spared-{project.name}-{project.env or ''}.json", dict[str, bool]()
    with suppress(OSError, ValueError):
        known = json.loads(path.read_bytes()) if keys else {}
    if session and (unknown := [name for name, key in keys.items() if key not in known]):
        found = _spared(session, project, log, unknown)
        known = {key: known.get(key, name in found) for name, key in keys.items()}
        with suppress(OSError):
            write_atomically(path, json.dumps(known))
    spared = {name for name, key in keys.items() if known.get(key)}
    return {
        name: own if own.spared == (name in spared) else replace(own, spared=not own.spared)
        for name, own in log.items()
    }


def _may_be(project: Project, table: Table, log: Histories) -> bool:
    live = log[table.name].published
    if live is None or table.is_view or not (rebuilt := rebuilt_inputs(table, log)):
        return False
    tables = [table, *map(project.tables.get, rebuilt)]
    return same_definition(table, live) and all(own and own.sql and not own.opaque for own in tables)


def _key(project: Project, table: Table, log: Histories) -> str:
    loads = (log[name].published for name in (table.name, *project.through_views(table.reads)))
    return " ".join(load.load_id for load in loads if load)


def _spared(session: Session, project: Project, log: Histories, names: Collection[str]) -> set[str]:
    # Imported late, as most readings of the log need no lineage.
    from downwind.project.versions import Versions
    from downwind.state.as_built import AsBuilt

    built = AsBuilt.read(session, project, log, project.upstream(names), project.env)
    then = [built.live[name] for name in names]
    now = [_rebuilt_now(load) for load in then]

    # The load's id stands in for whatever may differ from one build to the next: a source's rows, or the clock.
    by_load = {}
    for load in built.loads.values():
        table, live = project.tables.get(load.table_name), log.get(load.table_name)
        is_alike = table and live and live.published and _is_recomputed(project, table, load, live.published)
        own = built.definitions[load.load_id] if is_alike else Definition("")
        by_load[load.load_id] = replace(own, rows=load.load_id)

    def with_readers(definitions: Mapping[str, Definition]) -> AsBuilt:
        same = {new.load_id: definitions[old.load_id] for old, new in zip(then, now, strict=True)}
        return replace(built, definitions={**definitions, **same})

    versions = Versions(project.names, ())
    as_defined, as_loaded = with_readers(built.definitions), with_readers(by_load)
    before, after = as_defined.versions(then), as_defined.versions(now)
    edited = [name for name in names if versions.identity(before[name]) != versions.identity(after[name])]
    before, after = as_loaded.versions(then), as_loaded.versions(now)
    return {
        name
        for name in edited
        if versions.relation(before[name]).whole.signature == versions.relation(after[name]).whole.signature
    }


def _rebuilt_now(load: PastLoad) -> PastLoad:
    """With no input named, it reads the live ones."""
    return load._replace(load_id=f"after {load.load_id}", inputs={}, started_at=datetime.max.replace(tzinfo=UTC))


def _is_recomputed(project: Project, table: Table, past: PastLoad, live: Load) -> bool:
    """Whether the two loads can differ only through their definitions and their inputs' loads."""
    if past.load_id == live.load_id or (table.is_view and past.load == "view"):
        return True
    if not table.fingerprint.same_rows(live.definition):
        return False  # What follows asks the file, which has been edited again.
    views = [project.tables[name] for name in project.through_views(table.query_reads) if name in project.views]
    if table.external or table.hooked_by or any(view.external or view.volatile for view in views):
        return False
    if table.incremental and (live.number != past.number + 1 or live.full_refresh or live.backfill_from):
        return False
    return (past.tick, past.timezone, past.rows_total) == (live.tick, live.timezone, live.rows_total)
