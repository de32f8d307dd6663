"""Why a published table may differ from what a build would give now."""

from downwind.project.project import Project
from downwind.project.table import Table
from downwind.schedule.history import Histories, Load
from downwind.schedule.time_zones import depends_on_time_zone


def why_behind(project: Project, table: Table, log: Histories) -> str | None:
    live = log[table.name].published
    if live is None:
        return None
    if log[table.name].missing:
        return f"the {table.strategy.kind} is missing from the warehouse"
    if reason := why_redefined(project, table, log):
        return reason
    if not same_definition(table, live):
        return "its checks or its build settings changed"
    if table.is_view:
        return _why_view_is_behind(table, live, log)
    # A source's rows do not come from the tables that its checks read.
    if table.is_model and not log[table.name].spared and (rebuilt := rebuilt_inputs(table, log)):
        return f"{', '.join(rebuilt)} {'was' if len(rebuilt) == 1 else 'were'} rebuilt"
    return None


def rebuilt_inputs(table: Table, log: Histories) -> list[str]:
    """Those that it reads, itself or through views, and that have been built again for no newer tick."""
    if (live := log[table.name].published) is None:
        return []
    rebuilt = [name for name in table.reads if _rebuilt(name, live, log)]
    return rebuilt + sorted(_rebuilt_behind_views(table, live, log).difference(rebuilt))


def why_redefined(project: Project, table: Table, log: Histories) -> str | None:
    """Whether what decides its rows has changed since it was published."""
    live, zone = log[table.name].published, project.settings.timezone
    if live is None:
        return None
    if not table.fingerprint.same_rows(live.definition):
        return "its files or its definition changed" if table.on_change else "its definition changed"
    if live.timezone not in (None, zone) and depends_on_time_zone(table, log):
        return f"the time zone changed from {live.timezone} to {zone}"
    return None


def same_definition(table: Table, load: Load) -> bool:
    """In its checks too."""
    return table.fingerprint.same(load.definition, load.checks_definition)


def _why_view_is_behind(table: Table, live: Load, log: Histories) -> str | None:
    """A view shows its inputs' rows as they are now, but was made for the columns that they had."""
    for name in table.reads:
        used, latest = live.inputs.get(name), log[name].published
        if log[name].missing:
            return f"{name} is missing from the warehouse"
        if used and latest and used.columns and latest.columns_hash not in (None, used.columns):
            return f"the columns of {name} changed"
    return None


def _rebuilt(name: str, live: Load, log: Histories) -> bool:
    used, latest = live.inputs.get(name), log[name].published
    if used is None or latest is None or used.load_id == latest.load_id:
        return False
    return latest.tick is None or (used.tick is not None and latest.tick <= used.tick)


def _rebuilt_behind_views(table: Table, live: Load, log: Histories) -> set[str]:
    found, met, pending = set(), set(table.reads), list(table.reads)
    while pending:
        view = log[pending.pop()].published
        if view is None or view.load != "view":
            continue
        for name in view.inputs:
            latest = log[name].published if name in log else None
            if latest and name not in met:
                met.add(name)
                pending.append(name)
            if latest and latest.finished_at > live.started_at and _rebuilt(name, view, log):
                found.add(name)
    return found
