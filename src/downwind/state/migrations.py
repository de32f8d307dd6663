"""Creates the log, and brings an older one up to the current format.

A format may add tables and nullable columns, and nothing else. So a migration changes no row, can be repeated after a
crash or by two processes at once, and a reader that may not write can show an older log as if it had been migrated.
"""

from collections.abc import Mapping

from sqlglot import exp

from downwind import sql
from downwind.errors import UsageError
from downwind.state.layout import LAYOUTS, RECENT, has_recent_loads, lay_out
from downwind.state.tables import COLUMNS, LOAD_COLUMNS, log_table
from downwind.warehouses.partitioned import Layout, PartitionedSession
from downwind.warehouses.protocol import QueryError, Session

ADDED: Mapping[int, Mapping[str, tuple[str, ...]]] = {
    2: {
        "loads": (
            *("checks_definition", "timezone", "column_families", "notes", "refresh", "refresh_reason", "full_seconds"),
            *("version", "changes_since", "changes_kept", "changes_lost", "basis"),
        ),
        "drops": tuple(COLUMNS["drops"]),
    },
    3: {
        "loads": ("comments", "grants", "protected", "bytes_billed", "warehouse_seconds", "definition_kept"),
        "checks": ("logged_at", "checked_with"),
        "files": ("load_number",),
        "measures": ("logged_at",),
        "definitions": tuple(COLUMNS["definitions"]),
    },
    4: {"loads": ("try_number", "column_types", "rendering"), "dbt_runs": tuple(COLUMNS["dbt_runs"])},
}
"""The columns that each format added. A table all of whose columns are listed is new."""

FORMAT_VERSION = max(ADDED)


def log_version(session: Session) -> int:
    """0 if there is no log. Refuses one that a later release wrote."""
    if known := session.memo.get("log_version"):
        return int(known)
    if session.kind(log_table(session, "format")) is None:
        return 0
    version = max((int(str(found)) for (found,) in session.all_rows(log_table(session, "format"))), default=0)
    if version > FORMAT_VERSION:
        message = f"the warehouse's log has format {version}, and this Downwind reads up to format {FORMAT_VERSION}"
        raise UsageError(message, "upgrade Downwind")
    session.memo["log_version"] = version
    return version


def log_exists(session: Session) -> bool:
    return log_version(session) > 0


def prepare_log(session: Session) -> None:
    """For a session that is about to write to it. The version is written last, and says that all is done."""
    if (version := log_version(session)) == FORMAT_VERSION:
        if isinstance(session, PartitionedSession) and not has_recent_loads(session):
            lay_out(session)
        return
    session.create_schema(session.log_schema)
    for table, columns in {**COLUMNS, "format": {"version": "int"}}.items():
        own = {name: session.dialect.own_type(kind) for name, kind in columns.items()}
        lacking = _lacking(table, version)
        if not version or len(lacking) == len(columns):
            _define(session, table, own)
        # An older release may have died while it was creating the log, so even a new one is looked at.
        if lacking and len(lacking) < len(columns):
            _add_columns(session, log_table(session, table), {name: own[name] for name in lacking})
    if isinstance(session, PartitionedSession):
        lay_out(session)
        own = {name: session.dialect.own_type(kind) for name, kind in LOAD_COLUMNS.items()}
        _add_columns(session, log_table(session, RECENT), own)
    with session.transaction():
        session.insert(log_table(session, "format"), [{"version": FORMAT_VERSION}])
    session.memo["log_version"] = FORMAT_VERSION


def log_rows(session: Session, name: str) -> exp.Expr:
    """One of the log's tables with the current format's columns, whatever format it is stored in."""
    table, lacking = log_table(session, name), _lacking(name, log_version(session))
    if not lacking:
        return table
    items = [
        sql.cast(exp.Null(), session.dialect.own_type(kind)).as_(sql.identifier(column))
        if column in lacking
        else sql.column(column, "t")
        for column, kind in COLUMNS[name].items()
    ]
    if len(lacking) < len(items):
        return sql.select(table, *items)
    return sql.select(log_table(session, "format"), *items, where=exp.false())


def is_laid_out(session: Session) -> bool:
    """Whether reads can keep to `recent_loads` and to a few partitions."""
    return has_recent_loads(session) and log_version(session) == FORMAT_VERSION


def _define(session: Session, name: str, columns: dict[str, str]) -> None:
    if isinstance(session, PartitionedSession):
        session.define_table(log_table(session, name), columns, LAYOUTS.get(name, Layout()))
    else:
        session.define(sql.create_empty(log_table(session, name), columns, exists=True))


def _lacking(table: str, version: int) -> list[str]:
    return [name for since, added in ADDED.items() if since > version for name in added.get(table, ())]


def _add_columns(session: Session, table: exp.Table, columns: Mapping[str, str]) -> None:
    def missing() -> dict[str, str]:
        found = session.columns(table)
        return {name: kind for name, kind in columns.items() if name not in found}

    while wanted := missing():
        try:
            for statement in session.dialect.add_columns(table, wanted):
                session.execute(statement)
            return
        except QueryError:
            if missing() == wanted:  # Otherwise another process is adding them too.
                raise
