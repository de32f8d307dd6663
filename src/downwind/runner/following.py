"""The steps by which a build follows a change: what its load takes away, what it records, and what moved meanwhile."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from sqlglot import exp

from downwind import sql
from downwind.changes.differences import SIGN, VERSION, differences
from downwind.changes.inputs import is_small
from downwind.changes.recording import Recording, recorded, unrecorded
from downwind.changes.scratch import Scratch
from downwind.checks.delta import Delta
from downwind.project.table import Table
from downwind.runner.attempt import Attempt
from downwind.runner.plan import BuildPlan
from downwind.schedule.history import Basis
from downwind.state.reading import read_versions
from downwind.strategies.incremental import NEW, same_key
from downwind.strategies.state import TableState
from downwind.warehouses.protocol import Change, Session


@dataclass(frozen=True)
class Leaving:
    """The live rows that a load deletes."""

    rows: exp.Expr | None = None
    count: int = 0


def find_leaving(scratch: Scratch, plan: BuildPlan, *, counts: bool = False) -> tuple[BuildPlan, Leaving | None]:
    """None unless the load leaves the other rows as they are, and those are as the log knows them.

    With `counts`, the live rows are counted to make sure of that.
    """
    change, state = plan.change, plan.state
    if state.table.is_view:
        return plan, Leaving() if _view_has_the_same_rows(state) else None
    if change.replacement is not None or change.added_columns or not state.is_as_logged or state.why_plain:
        return plan, None
    if not state.table.strategy.stores_rows:
        return plan, None
    name = state.table.name
    if counts and scratch.session.count(state.live) != state.inputs.size(name):
        inputs = replace(state.inputs, edited=state.inputs.edited | {name})
        return replace(plan, state=replace(state, inputs=inputs)), None
    if not change.deletes:
        return plan, Leaving()
    rows, count = scratch.create("leaving", change.deleted(), "find the rows that are replaced")
    if count == 0:
        return replace(plan, change=replace(change, deletes=())), Leaving()
    if change.deletes_among and change.inserts and not state.redefined:
        # The key now says which rows they are, and spares the harder condition another pass over the table.
        deletes = [sql.exists(rows, NEW, same_key(state))]
        simpler = Change.partial(state.table, change.columns, state.live, deletes, change.inserts)
        plan = replace(plan, change=replace(change, deletes=deletes, rows=simpler.rows))
    return plan, Leaving(rows, count or 0)


def delta_for_checks(attempt: Attempt, session: Session, plan: BuildPlan, leaving: Leaving | None) -> Delta | None:
    """None where the checks must look at everything, as the live table is not known to have passed them."""
    state, load, last = plan.state, attempt.load, plan.state.history.published
    if leaving is None or last is None or attempt.options.reconcile:
        return None
    if (last.definition, last.checks_definition, last.timezone) != (*_hashes(state.table), load.timezone):
        return None
    change = plan.change
    came = change.present(change.inserts) if load.rows_written and change.inserts else None
    return Delta(session, change.for_checks(), came, leaving.count > 0, state.inputs)


def record_changes(attempt: Attempt, scratch: Scratch, plan: BuildPlan, leaving: Leaving | None) -> Recording:
    state, session, change, last = plan.state, scratch.session, plan.change, plan.state.history.published
    table, readers = state.table, attempt.context.project.followers(state.table.name)
    is_same_view = last and table.is_view and last.load == "view" and not state.redefined
    is_same_view = is_same_view and last and last.rendering == attempt.load.rendering
    if last and is_same_view and last.column_families in (None, attempt.load.column_families):
        return Recording({"version": last.rows_version})
    if last is None or not table.strategy.stores_rows:
        return unrecorded(session, last, "it was built anew")
    if readers and table.load == "auto" and not leaving and _are_small(attempt, session, readers):
        return unrecorded(session, last, "its readers were small then")
    is_idle = leaving is not None and not (leaving.count or attempt.load.rows_written)
    if not is_idle and (why := _why_unrecorded(state, plan, bool(readers))):
        return unrecorded(session, last, why)
    found = None
    if not is_idle:
        empty = sql.select(state.live, where=exp.false())
        old, new = (leaving.rows or empty, change.inserts or empty) if leaving else (state.live, change.rows)
        # The live rows passed the key's check only if they were published with this key.
        key = () if table.nullable_key or state.redefined else table.unique_key
        rows = differences(session.dialect, change.columns, old, new, key)
        changed, size = scratch.create("differences", rows, "find the rows that differ")
        found = changed, 1 if size is None else size
    log = attempt.histories(session, *readers) if last.changes_kept else {}
    bases = [load.basis if load else None for name in readers if log for load in [log[name].published]]
    seen = [basis.versions.get(table.name) if basis else None for basis in bases]
    return recorded(session, last, change.columns, found, seen, attempt.load.rows_total or 0)


def moved_inputs(attempt: Attempt, session: Session, state: TableState, basis: Basis) -> Collection[str]:
    """Those that have published other rows since the build began, or let go of changes that it was reading."""
    if not basis.versions:
        return ()
    if attempt.context.warehouse.capabilities.single_writer:
        log = attempt.histories(session, *basis.versions)
        now = {name: (own.rows_version, own.changes_since) for name in basis.versions if (own := log[name].published)}
    else:
        now = read_versions(session, basis.versions)
    last = state.inputs.last_basis or basis
    return [
        name
        for name, (version, since) in now.items()
        if version != basis.versions[name]
        or (since != _since(state, name) and (since or 0) > last.versions.get(name, 0))
    ]


def _view_has_the_same_rows(state: TableState) -> bool:
    """Counting them, and checking them, would read all of its inputs."""
    inputs, last = state.inputs, state.history.published
    if state.kind != "view" or state.redefined or state.full_refresh or state.why_plain or not (last and last.basis):
        return False
    is_same = last.load == "view" and last.timezone == inputs.project.settings.timezone
    return is_same and not inputs.why_untracked and inputs.are_unchanged(state.table.query_reads)


def _are_small(attempt: Attempt, session: Session, readers: Collection[str]) -> bool:
    project = attempt.context.project
    if not is_small(project, attempt.table, attempt.histories(session, *project.through_views(attempt.table.reads))):
        return False
    tables = [project.tables[name] for name in readers]
    log = attempt.histories(session, *readers, *project.through_views(name for each in tables for name in each.reads))
    return all(is_small(project, each, log) for each in tables)


def _why_unrecorded(state: TableState, plan: BuildPlan, has_readers: bool) -> str | None:
    if not has_readers:
        return "no table followed them then"
    if state.full_refresh:
        return "it was rebuilt with `--full-refresh`"
    if not state.is_as_logged:
        return "it was built anew" if state.kind != "table" else "it had been changed outside Downwind"
    if state.columns != plan.change.columns:
        return "its columns changed"
    if state.why_plain or any(name.lower().startswith((SIGN, VERSION)) for name in state.columns):
        return "they could not be recorded"
    return None


def _since(state: TableState, name: str) -> int | None:
    live = state.inputs.log[name].published
    return live.changes_since if live else None


def _hashes(table: Table) -> tuple[str, str]:
    return table.fingerprint.rows, table.fingerprint.checks
