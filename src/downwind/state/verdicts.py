"""The results of checks that ran on a live table, outside its builds. They are rows of `downwind.checks`."""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from downwind import sql
from downwind.project.project import Project
from downwind.schedule.history import History, Verdict
from downwind.state.reading import fetch
from downwind.state.tables import log_table
from downwind.state.writing import Entry, findings
from downwind.warehouses.protocol import Session

_NEWEST = """
select table_name, name, status, message, logged_at, checked_with from (
  select table_name, name, status, message, logged_at, checked_with,
    row_number() over (partition by table_name, name order by logged_at desc) as age
  from downwind.checks where checked_with is not null and table_name in ($names)
    and pruning(logged_at >= cast($since as timestamptz))
) as ranked where age = 1
"""
# Where reads are billed, an older verdict is forgotten, and its check runs again.
_REMEMBERED = timedelta(days=35)


def with_verdicts(
    session: Session, project: Project, histories: Mapping[str, History], now: datetime
) -> dict[str, History]:
    """The histories of those tables that have any. It asks nothing of the warehouse where no table can."""
    names = [name for name in sorted(histories) if name in project.tables and project.tables[name].is_checked_live]
    found: dict[str, dict[str, Verdict]] = {}
    values: dict[str, Any] = {"names": names, "since": sql.text(str(now.date() - _REMEMBERED))} if names else {}
    rows = fetch(session, _NEWEST, tuple[str, str, Any, str | None, datetime, str], **values) if names else []
    for table, name, status, message, checked_at, checked_with in rows:
        seen = json.loads(checked_with)
        # The check of that name may since have been removed, or have become another.
        if seen["checks"] == project.tables[table].fingerprint.checks:
            found.setdefault(table, {})[name] = Verdict(status, message, checked_at, seen["loads"])
    return {name: replace(histories[name], verdicts=verdicts) for name, verdicts in found.items()}


def write_verdicts(
    session: Session, project: Project, table: str, verdicts: Collection[tuple[Mapping[str, Any], Verdict]]
) -> Entry:
    """Each comes with its check's whole result, and joins the checks of the load that is live."""
    definition = project.tables[table].fingerprint.checks
    rows = [
        {
            "load_id": verdict.loads[table],
            "table_name": table,
            **result,
            **findings(result),
            "logged_at": verdict.checked_at,
            "checked_with": json.dumps({"checks": definition, "loads": verdict.loads}),
        }
        for result, verdict in verdicts
    ]
    with session.transaction():
        session.insert(log_table(session, "checks"), rows)
    return {"checks": rows}
