"""Builds one table: stage, check, publish and log. It is the same under `downwind run` and in an Airflow task."""

import errno
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial

from downwind.changes.scratch import Scratch
from downwind.checks.check import CheckContext, CheckResult, Comparison
from downwind.checks.delta import Delta
from downwind.checks.running import run_checks
from downwind.errors import DownwindError, TemporaryError, count
from downwind.producers.producer import Producer
from downwind.producers.sql import SqlProducer
from downwind.project.renderer import StagedTable
from downwind.project.table import Table
from downwind.redaction import redact
from downwind.runner.attempt import AlreadyPublishedError, Attempt, Options
from downwind.runner.context import BuildContext
from downwind.runner.deferred_job import StillRunningError
from downwind.runner.following import Leaving, delta_for_checks, find_leaving, moved_inputs, record_changes
from downwind.runner.indexing import add_indexes
from downwind.runner.partitions import bounded_change, bounded_edit, stage_queries, with_required_filters
from downwind.runner.plan import BuildPlan, plan_build, require_columns
from downwind.runner.result import Result
from downwind.schedule.calendar import MOMENT
from downwind.state.baselines import past_builds, past_measures
from downwind.state.reading import published_after, read_ahead, read_checks, read_versions
from downwind.strategies.cursor import next_watermark
from downwind.strategies.state import TableState
from downwind.strategies.strategy import StageEdit
from downwind.warehouses.cost import OverLimitError
from downwind.warehouses.protocol import Claim, OvertakenError, Session

_ROUNDS, _SLICED_ROUNDS = 8, 2
_DISK_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))


class _NeedsAllFilesError(Exception):
    """The new and changed files are not enough for this load."""


class _DryRunError(Exception):
    """Rolls back a build that was asked not to publish."""


class _InputMovedError(Exception):
    """An input published while some of the table's slices were being computed, so they may not fit the others."""


class _CannotFollowError(Exception):
    """Following the change failed, where building the table plainly may not."""


def build(context: BuildContext, table: Table, options: Options) -> Result:
    """Whatever goes wrong with the table is its result, so that other tables go on."""
    attempt = Attempt(context, table, options)
    try:
        for round_ in range(_ROUNDS):
            try:
                return _build_once(attempt)
            except OvertakenError:
                pass
            except _NeedsAllFilesError:
                attempt.all_files = True
            except _InputMovedError as error:
                attempt.why_plain = f"{error} kept publishing during the build" if round_ >= _SLICED_ROUNDS else None
            except _CannotFollowError as error:
                attempt.why_plain = str(error)
            context.log.forget()
        raise TemporaryError("other builds of the table kept publishing first", "let them finish, and run it again")
    except AlreadyPublishedError as first:
        return Result(table.name, "published", first.load, notes=["another build published the tick first"])
    except (KeyboardInterrupt, StillRunningError):
        raise
    except Exception as error:
        logging.getLogger("downwind").debug("Building %s failed.", table.name, exc_info=True)
        return attempt.succeed() if attempt.committed else attempt.fail(_explained(error, context))
    except BaseException as error:
        # Airflow's timeout, for one, is no Exception.
        if not attempt.committed:
            attempt.fail(DownwindError(redact(f"{type(error).__name__}: {error}")))
        raise


def _build_once(attempt: Attempt) -> Result:
    table = attempt.table
    with ExitStack() as files, ExitStack() as connection:
        session = connection.enter_context(attempt.session())
        producer = attempt.begin(session)
        found = producer.state.history.published

        if producer.extracts:
            producer.look_up(session)
            connection.close()  # Others can have the warehouse meanwhile.
            with attempt.timed("extract", producer.interrupt):
                producer.extract(files)
            session = connection.enter_context(attempt.session())
            if (live := attempt.histories(session)[table.name].published) and live.number != (found and found.number):
                raise OvertakenError

        claim = Claim(
            table.name,
            found.load_id if found else None,
            published_after(session, table.name, found.number if found else 0),
        )
        _create_schemas(session, producer.state)
        producer.prepare(session)
        attempt.record_rendering(producer.rendered)
        producer.before(session)
        scratch = Scratch(session, producer.state.scratch)
        try:
            with suppress(_DryRunError), nullcontext() if attempt.options.rehearsal else session.building(claim):
                with attempt.timed("stage", session.interrupt):
                    plan = _stage(attempt, scratch, producer)
                    with _following(attempt):
                        plan, leaving = find_leaving(scratch, plan, counts=producer.reconciles)
                    plan = with_required_filters(session, plan)

                with attempt.timed("check", session.interrupt):
                    _check(attempt, scratch, producer, plan, leaving)
                attempt.notes += plan.notes
                if not attempt.options.publish:
                    attempt.staged[table.name] = StagedTable(plan.change.rows, plan.change.columns)
                    raise _DryRunError

                with attempt.timed("publish", session.interrupt):
                    attempt.record_columns(plan.change.columns)
                    with _following(attempt):
                        recording = record_changes(attempt, scratch, plan, leaving)
                    attempt.record(**recording.facts, **plan.change.metadata.facts)
                    left_over = [*plan.change.scratch, *scratch.tables]
                    change = replace(plan.change, recording=recording.statements, scratch=left_over)
                    session.publish(change, partial(_write_log, attempt, session, producer))
        except DownwindError as error:
            # Where a rival can publish in mid-build, that alone may have failed a check.
            if not (error.temporary or isinstance(error, OverLimitError)) and session.fetch(claim.rival):
                raise OvertakenError from None
            raise

        if attempt.options.publish:
            attempt.committed = True
            attempt.reach("committed")
            attempt.context.log.committed(session, attempt.load, attempt.entry)
            producer.published(session)
            if (
                attempt.context.warehouse.capabilities.indexes
                and (table.follows_changes or table.incremental)
                and attempt.load.rows_written
            ):
                add_indexes(session, producer, plan)
    return attempt.succeed()


def _stage(attempt: Attempt, scratch: Scratch, producer: Producer) -> BuildPlan:
    session, table, state = scratch.session, attempt.table, producer.state
    with _following(attempt):
        renderer = producer.context.renderer(session.columns)
        scope = producer.scope = table.strategy.narrow(state, producer.scope, scratch, renderer)
    attempt.record_scope(scope, state)
    with _following(attempt) if scope.slices else nullcontext():
        staged = producer.stage(session)
    if scope.slices and staged.columns != state.columns:
        raise _CannotFollowError("its columns or their types changed")
    attempt.record(rows_read=staged.count, rows_written=staged.count)
    require_columns(table, staged.columns if scope.full else producer.state.columns | staged.columns)
    plan = plan_build(producer, staged, session, session.columns)
    _prepare_stage(attempt, session, producer, plan)
    plan = bounded_change(session, plan)
    if plan.needs_all_files and session.fetch(plan.needs_all_files):
        raise _NeedsAllFilesError
    return plan


@contextmanager
def _following(attempt: Attempt) -> Iterator[None]:
    """A statement that follows a change may meet rows or types that the model's own query never does."""
    try:
        yield
    except DownwindError as error:
        if error.temporary or isinstance(error, OverLimitError) or attempt.why_plain or attempt.watch.is_up():
            raise
        raise _CannotFollowError(f"following the change failed: {error.problem.message}") from None


def _create_schemas(session: Session, state: TableState) -> None:
    schemas = {state.scratch("stage").db, "" if state.dry_run else state.table.schema_name}
    for schema in schemas - {"", state.dialect.temp_schema, "" if state.dry_run else session.log_schema}:
        session.create_schema(str(schema))


def _prepare_stage(attempt: Attempt, session: Session, producer: Producer, plan: BuildPlan) -> None:
    """Leaves in the stage just the rows that are to be written."""
    for edit in plan.alignment:
        _run(session, edit)
    session.prefetch(stage_queries(session, plan))
    attempt.record(watermark=next_watermark(session, plan.state, plan.staged, producer.scope.watermark))
    for edit in filter(None, (bounded_edit(session, plan, edit) for edit in plan.edits)):
        if edit.only_if is not None and not session.fetch(edit.only_if):
            continue
        made = _run(session, edit)
        if edit.aside:
            attempt.notes += filter(None, [edit.note])
            attempt.record(rows_written=attempt.load.rows_written if made is None else made)
        else:
            before, left = attempt.load.rows_written or 0, session.count(plan.staged.rows)
            attempt.record(rows_written=left)
            if edit.note and left < before:
                attempt.notes.append(f"passed over {count(before - left, 'row')} {edit.note}")


def _run(session: Session, edit: StageEdit) -> int | None:
    """Returns how many rows the table that it makes has."""
    made = session.stage(*edit.creates) if edit.creates else None
    session.execute_many(edit.statements)
    return made


def _check(attempt: Attempt, scratch: Scratch, producer: Producer, plan: BuildPlan, leaving: Leaving | None) -> None:
    session, table, state, written = scratch.session, attempt.table, plan.state, attempt.load.rows_written
    if leaving:
        total = state.inputs.size(table.name) - leaving.count + (written or 0)
        if not (leaving.count or written) and table.incremental:
            attempt.record(refresh="unchanged")
    else:
        total = written if producer.scope.full and written is not None else session.count(plan.change.rows)
    checked = plan.change.for_checks()
    current = session.count(checked.rows) if plan.change.past else total
    empties = current == 0 and table.strategy.stores_rows and state.kind == "table" and not table.allow_empty
    if empties and (live := session.count(state.current(state.live))):
        _note_moved_inputs(attempt, session, producer)
        message = (
            f"the result is empty, and would {'close' if table.keeps_versions else 'replace'} {count(live, 'row')}"
        )
        raise DownwindError(message, "if that is right, set `allow_empty: true`")
    attempt.record(rows_total=total)
    producer.verify(session, checked, current)
    delta = delta_for_checks(attempt, session, plan, leaving)
    context = _check_context(attempt, session, producer, plan, delta, current)
    read_ahead(session, partial(_log_reads, attempt, plan, context))
    attempt.checks += run_checks(plan.checks, context)
    attempt.measures = context.measures
    compared = None
    if isinstance(producer, SqlProducer) and not (producer.scope.full or table.keeps_versions):
        from downwind.runner.comparing import find_drift, verify  # Imported late, as most builds are full.

        if table.incremental:
            with _following(attempt):
                compared = find_drift(scratch, producer, plan, whole=attempt.options.verify)
        elif attempt.options.verify:
            compared = verify(scratch, producer, plan)
    if not _note_moved_inputs(attempt, session, producer) and compared:
        attempt.checks.append(compared)
    if failed := [result for result in attempt.checks if result.status == "failed"]:
        message = "; ".join(f"check `{result.name}` failed: {result.message}" for result in failed)
        fix = "correct those rows where they come from; or give the check `severity: warn`, to publish all the same"
        if failed[0].kind == "key":
            fix = "give every row a key of its own, or name more columns under `key`"
            if plan.staged.from_source and table.strategy.needs_key:
                fix = "every row needs a key, and different rows with one key need different values of a `cursor`"
        if failed[0].kind == "verify":
            fix = f"`downwind run {table.name} --full-refresh` mends it. Unless a table was edited by hand, report this"
        if live_anyway := table.strategy.live_despite_failure(state):
            attempt.bad_rows_are_live, message = True, f"{message}. {live_anyway}"
        raise DownwindError(message, fix)


def _log_reads(attempt: Attempt, plan: BuildPlan, context: CheckContext) -> None:
    """What is asked of the log during the checks, and after them."""
    for check in plan.checks:
        if isinstance(check.rule, Comparison):
            check.rule.recall(context)
    if attempt.load.basis and attempt.load.basis.versions:
        read_versions(context.session, attempt.load.basis.versions)


def _note_moved_inputs(attempt: Attempt, session: Session, producer: Producer) -> bool:
    """Whether any input published during the build. One statement sees one moment, but slices take several."""
    basis, state, scope = attempt.load.basis, producer.state, producer.scope
    if basis is None or not (moved := moved_inputs(attempt, session, state, basis)):
        if state.backfill and state.table.incremental and not scope.full:
            attempt.record(basis=state.inputs.last_basis)  # The changes to other days are still to be looked at.
        return False
    if not scope.full and not state.table.incremental and set(moved) & set(state.inputs.of_query):
        raise _InputMovedError(", ".join(moved))
    # Its next build looks again at every change that this one may have missed.
    earlier = state.inputs.last_basis if state.table.incremental and not scope.full else None
    attempt.record(basis=replace(earlier or basis, uncertain=tuple((earlier or basis).versions if earlier else moved)))
    return True


def _check_context(
    attempt: Attempt, session: Session, producer: Producer, plan: BuildPlan, delta: Delta | None, total: int
) -> CheckContext:
    load, timetable, full = attempt.load, attempt.context.timetable, producer.scope.full
    clock, zone, tick = timetable.clocks.get(load.table_name), timetable.calendar.zone, load.tick or load.started_at
    last, warned = plan.state.history.published, {}
    if delta and last and (last.warnings or any(check.thresholds for check in plan.checks)):
        stored = read_checks(session, [last.load_id], last.finished_at, [last.table_name])[last.load_id]
        warned = {
            own["name"]: CheckResult.from_log(**own) for own in stored if own["status"] == "warned" or own["offenders"]
        }
    return CheckContext(
        session=session,
        rows=plan.change.for_checks().rows,
        new_rows=plan.staged.rows if attempt.table.incremental else plan.change.rows,
        total=total,
        rows_read=load.rows_read or 0,
        # A full refresh has read the whole source, and like the source's own count takes each key once.
        source_rows=total if full else producer.source_rows,
        seconds=sum(attempt.watch.seconds.get(phase, 0) for phase in ("extract", "stage")),
        now=load.started_at,
        today=tick.astimezone(zone).date(),
        since=lambda: (clock.last_until(tick - MOMENT) if clock else tick).astimezone(zone).date(),
        past_builds=partial(past_builds, session, load),
        past_measures=partial(past_measures, session, load),
        delta=delta,
        warned=warned,
    )


def _write_log(attempt: Attempt, session: Session, producer: Producer) -> None:
    attempt.reach("log")
    attempt.record(outcome="published")
    attempt.write_log(session, producer.files)
    attempt.context.log.read_after_commit(session)
    producer.publishing(session)
    attempt.reach("commit")


def _explained(error: Exception, context: BuildContext) -> DownwindError:
    cause: BaseException | None = error
    while cause is not None:
        # A reader may have taken a full disk for a bad file, so the whole chain is looked at.
        if not isinstance(cause, TemporaryError) and (
            full := next((text for text in _DISK_FULL if text in str(cause)), None)
        ):
            place = getattr(cause, "filename", None) or context.warehouse.workspace
            return TemporaryError(
                f"the disk that holds {place} is full: {full}", "free some space there, and run it again"
            )
        cause = cause.__context__
    if isinstance(error, DownwindError):
        return error
    message = redact(f"the build failed unexpectedly: {type(error).__name__}: {error}")
    return DownwindError(message, "this is a bug in Downwind or in a plugin; report it with this table's file")
