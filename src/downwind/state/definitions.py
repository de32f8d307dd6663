"""The definitions that have been published, which `plan` compares a project with."""

import json
import uuid
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from downwind import sql
from downwind.project.definition import Definition
from downwind.project.project import Project
from downwind.schedule.history import Histories, Load
from downwind.state.reading import fetch
from downwind.state.tables import log_table
from downwind.warehouses.protocol import Session

# Redshift holds 65,535 bytes of text, and a statement on BigQuery has at most a million characters.
_PART, _LONGEST = 60_000, 480_000
_MANY = 20

_DEFINITIONS = """
select table_name, definition, write_id, part, content from downwind.definitions where definition in ($hashes)
order by write_id, part
"""
_LOADS = """
select load_id, table_name, definition, load, inputs, started_at, finished_at from downwind.loads
where table_name in ($names) and load_id in ($ids)
"""
_CHANGES = """
select load_id, finished_at, definition, checks_definition, earlier, earlier_checks from (
  select load_id, number, finished_at, definition, checks_definition,
    lag(definition) over (order by number) as earlier, lag(checks_definition) over (order by number) as earlier_checks
  from downwind.loads where table_name = $name and outcome = 'published'
) as each_load
where earlier is null or earlier <> definition or earlier_checks <> checks_definition order by number desc
"""


class Redefinition(NamedTuple):
    """A table's first published load, or one whose fingerprint was not that of the one before."""

    load_id: str
    published_at: datetime
    rows: str
    checks: str | None
    """None in the log's format 1."""
    earlier_rows: str | None
    earlier_checks: str | None


class PastLoad(NamedTuple):
    load_id: str
    table_name: str
    definition: str
    load: str
    inputs: dict[str, str]
    """The load of each input that it read."""
    started_at: datetime
    finished_at: datetime

    @classmethod
    def of(cls, load: Load) -> "PastLoad":
        inputs = {name: used.load_id for name, used in load.inputs.items()}
        return cls(load.load_id, load.table_name, load.definition, load.load, inputs, load.started_at, load.finished_at)


def is_kept(live: Load | None, definition: str) -> bool:
    return bool(live and live.definition_kept and live.definition == definition)


def write_definitions(session: Session, definitions: Mapping[str, Definition]) -> None:
    """By table. One that is too long is left out, and `plan` then takes any change of it for a breaking one."""
    write_id, rows = uuid.uuid4().hex, []
    for name, definition in definitions.items():
        text, owner = definition.as_json(), {"write_id": write_id, "table_name": name, "definition": definition.rows}
        parts = [text[start : start + _PART] for start in range(0, len(text), _PART)] if len(text) <= _LONGEST else []
        rows += [{**owner, "part": number, "content": part} for number, part in enumerate(parts)]
    session.insert(log_table(session, "definitions"), rows)


def keep_ahead(session: Session, project: Project, names: Collection[str], log: Histories) -> set[str]:
    """Writes the new definitions of many tables at once, which is much quicker than each with its publish.

    Returns those tables. A definition that is never published does no harm, as it is looked up by its hash.
    """
    tables = (project.tables[name] for name in names)
    new = {
        table.name: Definition.of(table, project.env)
        for table in tables
        if not is_kept(log[table.name].published, table.fingerprint.rows)
    }
    if len(new) < _MANY or sum(len(own.as_json()) for own in new.values()) > _LONGEST:
        return set()
    with session.transaction():
        write_definitions(session, new)
    return set(new)


def read_definitions(session: Session, hashes: Collection[str]) -> dict[tuple[str, str], Definition]:
    """By table and hash."""
    texts: dict[tuple[str, str, str], str] = defaultdict(str)
    stored = fetch(session, _DEFINITIONS, tuple[str, str, str, int, str], hashes=hashes) if hashes else []
    for name, hashed, write_id, _, content in stored:
        texts[name, hashed, write_id] += content
    return {(name, hashed): Definition.from_json(text) for (name, hashed, _), text in texts.items()}


def read_redefinitions(session: Session, name: str) -> list[Redefinition]:
    """Newest first."""
    return [Redefinition(*row) for row in fetch(session, _CHANGES, Redefinition, name=sql.text(name))]


def read_past_loads(session: Session, names: Collection[str], ids: Collection[str]) -> list[PastLoad]:
    stored = fetch(session, _LOADS, tuple[str, str, str, str, str, datetime, datetime], names=names, ids=ids)
    return [
        PastLoad(*row[:4], {name: used["load_id"] for name, used in json.loads(row[4]).items()}, *row[5:])
        for row in stored
    ]
