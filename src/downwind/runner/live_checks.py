"""Checks that run on a live table, outside its builds. They can keep no row out, so they are logged and alert.

They are those that read a descendant, and the freshness of a table that another DAG writes.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from downwind import sql
from downwind.checks.check import CheckContext, CheckedTable, CheckResult
from downwind.checks.freshness import Freshness
from downwind.checks.running import bind_check, later_checks, named_checks, run_checks
from downwind.errors import DownwindError, listed
from downwind.project.renderer import Renderer, StagedTable
from downwind.project.table import Table
from downwind.runner.context import BuildContext
from downwind.runner.rehearsal import Rehearsal
from downwind.runner.result import Result
from downwind.schedule.calendar import MOMENT
from downwind.schedule.history import Histories, History, Verdict
from downwind.sql.variables import period_variables
from downwind.state.verdicts import write_verdicts
from downwind.warehouses.protocol import Session

LiveResults = dict[str, list[CheckResult]]
"""By the table whose checks they are."""

_LOOKS_PER_AGE, _LONGEST_GAP = 12, timedelta(hours=1)
_WATCHDOG_WAIT_SECONDS = 1


def check_ancestors(context: BuildContext, name: str) -> LiveResults:
    """Runs the checks that wait for this table, unless the log shows that they have seen its live load."""
    tables = [context.project.tables[own] for own in context.project.checking_ancestors[name]]
    if not tables:
        return {}
    found = {}
    with context.warehouse.session(f"running the checks that read {name}") as session:
        for table in tables:
            log = context.log.histories(session, [table.name, *table.checked_after])
            waiting = {check: after for check, after in later_checks(table).items() if name in after}
            if due := {check: after for check, after in waiting.items() if _is_due(table, check, after, log)}:
                found[table.name] = _run(context, session, table, due)
    return found


def rehearse_ancestors(context: BuildContext, name: str, built: Collection[str], rehearsal: Rehearsal) -> LiveResults:
    """Under `--no-publish`: the same checks, on the tables as they would have been published. Nothing is logged."""
    found: LiveResults = {}
    session, staged = rehearsal.session, rehearsal.staged
    for table in (context.project.tables[own] for own in context.project.checking_ancestors[name]):
        log = context.log.histories(session, [table.name, *table.checked_after], writes=False)
        # A live descendant can stand beside a live table, but was not made from a staged one.
        live = {own for own in table.checked_after if own in log and own not in built and log[own].published}
        ready = staged.keys() | (set() if table.name in staged else live)
        for check, after in later_checks(table).items():
            if name in after and ready >= set(after):
                found.setdefault(table.name, []).append(_judge(context, session, table, log[table.name], check, staged))
    return found


def with_live_checks(
    context: BuildContext, result: Result, built: Collection[str], rehearsal: Rehearsal | None
) -> Result:
    """For a table that passed its own checks, in a run of the tables `built`."""
    notes = [
        f"check `{check}` was not run, as it waits for {listed(unbuilt)} to be built"
        for check, after in later_checks(context.project.tables[result.name]).items()
        if (unbuilt := [name for name in after if name not in built])
    ]
    try:
        if rehearsal:
            found = rehearse_ancestors(context, result.name, built, rehearsal)
        else:
            found = check_ancestors(context, result.name) if result.status == "published" else {}
        return replace(result, notes=[*result.notes, *notes], live_checks=found)
    except DownwindError as error:
        problem = replace(error.problem, message=f"the checks that read it could not run: {error.problem.message}")
        return replace(result, problem=problem, temporary=error.temporary)


def check_freshness(context: BuildContext, log: Histories) -> bool:
    """For the watchdog, as no build comes once the other DAG has stopped. Returns whether it judged any table."""
    judged = False
    for table in context.project.tables.values():
        if table.asset and (due := [name for name in named_checks(table) if _is_old(context, table, name, log)]):
            # Its next run tries again.
            with (
                suppress(DownwindError),
                context.warehouse.session(
                    f"checking the freshness of {table.name}", wait=_WATCHDOG_WAIT_SECONDS
                ) as session,
            ):
                judged |= bool(_run(context, session, table, dict.fromkeys(due, ())))
    return judged


def _is_due(table: Table, check: str, after: Iterable[str], log: Histories) -> bool:
    """Of several descendants the last to publish runs it, as until then they would differ for no fault of theirs."""
    own, last = log[table.name].published, log[table.name].verdicts.get(check)
    loads = [load for name in after if name in log and (load := log[name].published)]
    if own is None or len(loads) < len(list(after)):
        return False
    if last is None:
        return all(load.finished_at >= own.finished_at for load in loads)
    unseen = [load for load in loads if last.loads.get(load.table_name) != load.load_id]
    return bool(unseen) and all(load in unseen or load.finished_at >= own.finished_at for load in loads)


def _is_old(context: BuildContext, table: Table, name: str, log: Histories) -> bool:
    """Whether it is a freshness check that has not been judged for a twelfth of its shortest age."""
    check, history = named_checks(table)[name].check, log[table.name]
    if not isinstance(check, Freshness) or history.last is None or history.failure:
        return False
    last = history.verdicts.get(name)
    judged_at = max(history.last.finished_at, last.checked_at) if last else history.last.finished_at
    return context.now() - judged_at >= min(min(check.ages) / _LOOKS_PER_AGE, _LONGEST_GAP)


def _run(
    context: BuildContext, session: Session, table: Table, checks: Mapping[str, Iterable[str]]
) -> list[CheckResult]:
    """`checks` has the descendants that each reads."""
    log = context.log.histories(session, [table.name, *table.checked_after])
    history, verdicts = log[table.name], []
    for name, after in checks.items():
        result, last = _judge(context, session, table, history, name, {}), history.verdicts.get(name)
        # Workers' clocks differ, and the newest verdict is the one that counts.
        now = max(context.now(), last.checked_at + MOMENT) if last else context.now()
        loads = {own: load.load_id for own in (table.name, *after) if (load := log[own].published)}
        verdicts.append((result, Verdict(result.status, result.message, now, loads)))
    logged = [(result.for_log(), verdict) for result, verdict in verdicts]
    entry = write_verdicts(session, context.project, table.name, logged)
    newest = {result.name: verdict for result, verdict in verdicts}
    context.log.judged(session, table.name, newest, entry)
    return [result for result, _ in verdicts]


def _judge(
    context: BuildContext,
    session: Session,
    table: Table,
    history: History,
    name: str,
    staged: Mapping[str, StagedTable],
) -> CheckResult:
    """A check that cannot run has failed, as it would have in a build."""
    warehouse, calendar, declared = context.warehouse, context.timetable.calendar, named_checks(table)[name]
    own, now = staged.get(table.name), context.now()
    live = table.strategy.current(own.rows if own else sql.table(table.name))
    tick = history.tick or now
    period = calendar.period(context.timetable.periods.get(table.name, "day"), tick)
    variables, today = period_variables(*period, calendar.zone), tick.astimezone(calendar.zone).date()
    renderer = Renderer(context.project, warehouse.dialect.name, warehouse.catalog, variables, session.columns, staged)
    try:
        checked = CheckedTable(
            table.name, dict(own.columns) if own else session.columns(live), warehouse.dialect, renderer
        )
        check_context = CheckContext(
            session=session,
            rows=live,
            new_rows=live,
            total=session.count(live),
            rows_read=0,
            source_rows=None,
            seconds=0,
            now=now,
            today=today,
            since=lambda: today,
            past_builds=list,
            past_measures=lambda check: [],
        )
        return run_checks([bind_check(name, declared, checked)], check_context)[0]
    except DownwindError as error:
        if error.temporary:
            raise
        return CheckResult(name, "failed", 0, error.problem.message, [], declared.kind)
