"""The tables that a project built, and no longer defines."""

from dataclasses import dataclass
from datetime import datetime

from downwind import sql
from downwind.changes.inputs import changes_table
from downwind.errors import listed
from downwind.project.project import Project
from downwind.project.table import Table
from downwind.runner.context import BuildContext
from downwind.schedule.history import Load
from downwind.state.activity import built_by
from downwind.state.layout import RECENT
from downwind.state.migrations import log_exists, prepare_log
from downwind.state.tables import COLUMNS, log_table
from downwind.state.writing import write_drop
from downwind.warehouses.protocol import Kind, QueryError, Session


@dataclass(frozen=True)
class Leftover:
    name: str
    kind: Kind
    published_at: datetime
    read_by: tuple[str, ...]
    """Models that still read it, as an external table."""
    dropped: bool
    kept: str | None
    """Why it stays, if it does."""


def prune(context: BuildContext, *, drop: bool, everything: bool, erase_history: bool = False) -> list[Leftover]:
    """Only the log says what is ours, so no other table is ever listed. `everything` takes the log too."""
    if not context.warehouse.exists():
        return []
    with context.warehouse.session("pruning", read_only=not drop) as session:
        if not log_exists(session):
            return []
        tables, found = [] if everything else list(context.project.tables.values()), []
        for load, kind in undefined(session, context.project, tables):
            readers = tuple(
                table.name for table in tables if any(_means(read, load.table_name) for read in table.external)
            )
            kept = f"still read by {listed(readers)}" if readers else _why_not_ours(session, load, kind)
            if load.protected and not (kept or erase_history or everything):
                why = "it keeps history" if load.load == "history" else "it had `full_refresh: never`"
                kept = f"{why}; `--erase-history` drops it"
            if drop and not kept:
                kept = _drop(session, load, kind, context.now())
            found.append(Leftover(load.table_name, kind, load.finished_at, readers, drop and not kept, kept))
        if everything and all(each.dropped for each in found) and drop:
            _drop_log(session, context.project)
    return found


def undefined(session: Session, project: Project, tables: list[Table]) -> list[tuple[Load, Kind]]:
    """What the project built besides these tables. Views come first, newest first, so each can be dropped in turn."""
    defined = {table.name.lower() for table in tables}
    loads = [load for load in built_by(session, project.name) if load.table_name.lower() not in defined]
    found = [(load, kind) for load in loads if (kind := session.kind(sql.table(load.table_name)))]
    return sorted(found, key=lambda each: (each[1] == "view", each[0].finished_at), reverse=True)


def _why_not_ours(session: Session, load: Load, kind: Kind) -> str | None:
    """Someone may have dropped our table and made another of its name, or put rows of their own in it."""
    table = sql.table(load.table_name)
    try:
        same = kind == ("view" if load.load == "view" else "table")
        if same and kind == "table" and load.column_families:
            same = set(map(str.lower, session.columns(table))) == set(map(str.lower, load.column_families))
        if same and (kind == "view" or session.count(table) == load.rows_total):
            return None
    except QueryError as error:
        return error.problem.message
    return "it is not as Downwind left it; if it is not wanted, drop it by hand"


def _drop(session: Session, load: Load, kind: Kind, now: datetime) -> str | None:
    """Returns the warehouse's reason, if it refuses."""
    prepare_log(session)
    try:
        with session.transaction():
            session.execute(sql.drop(sql.table(load.table_name), kind))
            for table in (changes_table(session.log_schema, load.table_name), *session.lock_tables(load.table_name)):
                session.execute(sql.drop(table, exists=True))
            write_drop(session, load, now)
    except QueryError as error:
        return error.problem.message
    return None


def _drop_log(session: Session, project: Project) -> None:
    """Its version goes first, so that whatever is left is taken for no log."""
    # These are of tables that were dropped by hand.
    changes = [changes_table(session.log_schema, load.table_name) for load in built_by(session, project.name)]
    for table in (
        *(log_table(session, name) for name in ("format", RECENT, *COLUMNS)),
        *changes,
        *session.lock_tables(),
    ):
        if session.kind(table):
            session.execute(sql.drop(table))


def _means(read: str, name: str) -> bool:
    """`read` may have a catalog, or lack a schema."""
    read, name = f".{read.lower()}", f".{name.lower()}"
    return read.endswith(name) or name.endswith(read)
