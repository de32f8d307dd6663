"""The definitions that have been published, which `plan` compares a project with."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from sqlglot import exp

from downwind import sql
from downwind.project.definition import Definition
from downwind.project.project import Project
from downwind.schedule.history import CLOCK_SKEW, Histories, InputVersion, Load
from downwind.state.reading import EARLIEST, fetch, inputs_of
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
select inputs, load_id, table_name, number, definition, load, tick, timezone, rows_total, started_at, finished_at
from downwind.loads
where table_name in ($names) and load_id in ($ids) and finished_at >= cast($since as timestamptz)
"""
_CHANGES = """
select number, definition, checks_definition, earlier, earlier_checks from (
  select number, definition, checks_definition,
    lag(definition) over (order by number) as earlier, lag(checks_definition) over (order by number) as earlier_checks
  from downwind.loads where table_name = $name and outcome = 'published'
) as each_load
where earlier is null or earlier <> definition or earlier_checks <> checks_definition order by number desc
"""
_NUMBERED = "select number, load_id, finished_at from downwind.loads where table_name = $name and number in ($numbers)"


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
    """Some fields of a `Load`."""

    inputs: dict[str, InputVersion]
    load_id: str
    table_name: str
    number: int
    definition: str
    load: str
    tick: datetime | None
    timezone: str | None
    rows_total: int | None
    started_at: datetime
    finished_at: datetime

    @classmethod
    def of(cls, load: Load) -> "PastLoad":
        return cls(*(getattr(load, name) for name in cls._fields))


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
    """Newest first. Ids and times are most of a log's bytes, so they are read only for these few."""
    changes = fetch(session, _CHANGES, tuple[Any, ...], name=sql.text(name))
    values: dict[str, Any] = {"name": sql.text(name), "numbers": [exp.Literal.number(own[0]) for own in changes]}
    loads = {own[0]: own[1:] for own in fetch(session, _NUMBERED, tuple[Any, ...], **values)} if changes else {}
    return [Redefinition._make([*loads[number], *hashes]) for number, *hashes in changes]


def read_past_loads(session: Session, wanted: Mapping[str, tuple[str, datetime | None]]) -> list[PastLoad]:
    """`wanted` has each load's table and tick, by its id. A load ends after its tick, so older ones are not read."""

    def read(ids: Collection[str], since: datetime) -> list[PastLoad]:
        names = {wanted[own][0] for own in ids}
        stored = (
            fetch(session, _LOADS, tuple[Any, ...], names=names, ids=ids, since=sql.text(str(since))) if ids else []
        )
        return [PastLoad(inputs_of(inputs), *others) for inputs, *others in stored]

    ticks = {own: tick for own, (_, tick) in wanted.items() if tick}
    found = read(ticks, min(ticks.values()) - CLOCK_SKEW) if ticks else []
    # A table with no ticks is loaded only when its files change, so it has few loads.
    return found + read(wanted.keys() - {load.load_id for load in found}, EARLIEST)
