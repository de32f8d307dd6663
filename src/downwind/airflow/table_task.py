"""One run of a table's DAG: ask the log, build, announce, and wake the children."""

import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from airflow.sdk import BaseOperator, Context

from downwind.airflow.assets import announcement, is_idle, is_known, table_asset, wake, wake_asset
from downwind.airflow.compat import AirflowException, AirflowFailException, AirflowSkipException, conf
from downwind.airflow.connections import airflow_connection
from downwind.airflow.deferral import Resumed, defer, deferral_state
from downwind.checks.check import CheckResult
from downwind.project.manifest import read_manifest
from downwind.project.project import Project
from downwind.runner.attempt import Options
from downwind.runner.backfill import build_or_backfill
from downwind.runner.builder import build
from downwind.runner.context import BuildContext
from downwind.runner.deferred_job import StillRunningError
from downwind.runner.live_checks import check_ancestors
from downwind.runner.project_hooks import task_hooks
from downwind.runner.result import Result
from downwind.schedule.history import Histories
from downwind.schedule.readiness import readiness
from downwind.schedule.rebuild import Rebuild
from downwind.schedule.wakes import children_to_wake, neighbours


@dataclass(frozen=True)
class Built:
    context: BuildContext
    log: Histories
    """As it stood after the build."""


def resume_table(
    task: BaseOperator, release: Path, name: str, context: Context, trigger_error: str | None
) -> Built | None:
    if trigger_error:
        task.log.warning(
            "No triggerer waited for the query (%s), so this task waits in its worker slot. Run `airflow triggerer`, "
            "with Downwind installed and the warehouse's credentials.",
            trigger_error,
        )
    return run_table(task, release, name, context, "without_trigger" if trigger_error else "by_trigger")


def run_table(
    task: BaseOperator, release: Path, name: str, context: Context, resumed: Resumed | None = None
) -> Built | None:
    """Returns None if it only sent an event that an earlier try or `downwind run` had left unsent."""
    project = read_manifest(release)
    table, run = project.tables[name], context["dag_run"]
    names = neighbours(project, table.name).union(project.through_views(table.reads))
    build_context = BuildContext(project, names, in_airflow=airflow_connection)
    _require_one_warehouse(build_context)
    wakes = [event.extra or {} for event in context["triggering_asset_events"][wake_asset(project.name, table.name)]]
    rebuilds = [rebuild for extra in wakes if (rebuild := Rebuild.from_event(project, extra))]
    if context["params"]["downstream"]:
        rebuilds.append(Rebuild(project, build_context.now(), frozenset(project.downstream([table.name]))))
    by_producer = bool(table.asset) and run.run_type == "asset_triggered" and not wakes
    by_hand = run.run_type not in ("scheduled", "asset_triggered") or bool(run.clear_number)

    # Holding the warehouse from the publish to the choice of wakes means that just one input wakes each child.
    with build_context.warehouse.kept_open(), build_context.log.shared():
        log = _read_log(build_context)
        before = log[table.name]
        verdict = readiness(
            build_context.timetable, log, table, build_context.now(), retry=context["ti"].try_number > 1
        )
        builds = verdict.ready or by_hand or by_producer or bool(rebuilds) or resumed is not None
        if builds:
            options = Options(
                full_refresh=context["params"]["full_refresh"] or any(each.full_refresh for each in rebuilds),
                # A try that Airflow has given up for dead may still be running, and publish before this one.
                only_if_ready=verdict.ready and not (by_hand or by_producer or rebuilds),
                dag_run_id=run.run_id,
                try_number=context["ti"].try_number,
                as_of=run.run_after if by_producer else None,
                deferral=deferral_state(context, resumed),
                on_step=lambda _, step: build_context.warehouse.release() if step == "extract" else None,
            )
            try:
                # One run may have been started by several wakes, and by its own tick too.
                ranges = dict.fromkeys(each.backfill for each in rebuilds if each.backfill)
                with task_hooks(build_context, table.name, rebuilds):
                    for dates in ranges if resumed is None else ():
                        backfill = replace(options, backfill=dates, deferral=None)
                        _report(task, build_or_backfill(build_context, table, backfill))
                    if not ranges or verdict.ready or resumed or not all(each.backfill for each in rebuilds):
                        _report(task, build(build_context, table, options))
            except StillRunningError as running:
                defer(task, release, context, project, running, resumed)
        # Even with no build, as an earlier try may have died between its publish and these.
        live_checks = _check_ancestors(task, build_context, table.name)
        if builds or live_checks:
            log = _read_log(build_context)

    event = announcement(
        context, project.name, log[table.name], ticks=not table.on_change, again=any(each.announce for each in rebuilds)
    )
    if event is None and not builds:
        raise AirflowSkipException(f"{table.name} is not ready: {verdict.reason}")
    own = table_asset(project.name, table.name)
    if event:
        context["outlet_events"][own].extra = event
    else:
        task.log.info("No event is sent, as there is no new tick to announce.")
        task.outlets = [outlet for outlet in task.outlets if outlet != own]

    _continue_rebuilds(context, project, table.name, rebuilds, log)
    idle, covered = partial(is_idle, context, project.name), {other for each in rebuilds for other in each.tables}
    if not covered.issuperset(project.children[table.name]):
        for child in (
            set(children_to_wake(build_context.timetable, log, table.name, before, build_context.now(), idle)) - covered
        ):
            if is_known(context, project.name, child):
                wake(context, project.name, child)
    return Built(build_context, log) if builds or live_checks else None


def _require_one_warehouse(build_context: BuildContext) -> None:
    """Otherwise each machine, or each release, would silently build a DuckDB file of its own."""
    project = build_context.project
    if not build_context.warehouse.capabilities.single_writer:
        return
    executors = [name.strip() for name in str(conf.get("core", "executor")).split(",")]
    if not project.one_machine and (spread := [name for name in executors if not name.endswith("LocalExecutor")]):
        raise AirflowFailException(
            f"the warehouse is a DuckDB file, which only one machine can use, and this Airflow has {spread[0]}\n"
            "  fix: use PostgreSQL or a cloud warehouse; or, if all workers share one machine, deploy `--one-machine`"
        )
    if not project.runs_locally and not build_context.connections.warehouse().path.startswith("/"):
        raise AirflowFailException(
            "the warehouse is a DuckDB file that would lie inside the release\n"
            "  fix: give its full path, as in duckdb:////srv/warehouse.duckdb"
        )


def _read_log(build_context: BuildContext) -> Histories:
    with build_context.warehouse.session("reading the log") as session:
        return dict(build_context.log.histories(session))


def _continue_rebuilds(context: Context, project: Project, name: str, rebuilds: list[Rebuild], log: Histories) -> None:
    for rebuild in rebuilds:
        for child in project.children[name]:
            if rebuild.is_due(child, log):
                wake(context, project.name, child, rebuild.to_event())


def _check_ancestors(task: BaseOperator, build_context: BuildContext, name: str) -> bool:
    """Whether any ran. One that fails does not fail the task, whose table is published and must be announced."""
    found = check_ancestors(build_context, name)
    for ancestor, checks in found.items():
        for check in checks:
            _report_check(task, f"{check.name} of {ancestor}", check)
    return bool(found)


def _report_check(task: BaseOperator, name: str, check: CheckResult) -> None:
    if check.status == "passed":
        task.log.info("Check %s passed.", name)
    else:
        sample = "\n".join(json.dumps(row, ensure_ascii=False) for row in check.sample)
        task.log.warning("Check %s %s: %s\n%s", name, check.outcome, check.message, sample)


def _report(task: BaseOperator, result: Result) -> None:
    for check in result.checks:
        _report_check(task, check.name, check)
    for note in result.notes:
        task.log.info("Note: %s", note)
    if not result.ok or result.load is None:
        # Bad rows and bad SQL would only fail again.
        raise (AirflowException if result.temporary else AirflowFailException)(str(result.problem))
    load = result.load
    task.log.info(
        "Published %s for tick %s: %s rows, %s written.", result.name, load.tick, load.rows_total, load.rows_written
    )
