"""One attempt at a table: what it was asked to do, what it has learnt so far, and its row in the log."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from sqlglot import exp

from downwind import sql
from downwind.changes.inputs import Inputs
from downwind.checks.check import CheckResult, Measure
from downwind.errors import DownwindError
from downwind.producers.producer import Producer, ProducerContext
from downwind.project.definition import Definition
from downwind.project.table import Table
from downwind.runner.context import BuildContext
from downwind.runner.dbt_views import rendered_views
from downwind.runner.deferred_job import DeferralState, DeferredJob
from downwind.runner.limits import Stopwatch, peak_memory_mb
from downwind.runner.protection import protect
from downwind.runner.rehearsal import Rehearsal
from downwind.runner.result import Result
from downwind.schedule.behind import why_redefined
from downwind.schedule.calendar import Period
from downwind.schedule.history import Histories, InputVersion, Load
from downwind.schedule.readiness import readiness
from downwind.sql.variables import period_variables
from downwind.state.definitions import is_kept, write_definitions
from downwind.state.layout import trim_recent_loads
from downwind.state.writing import Entry, abridged, fits, write_load
from downwind.strategies.state import TableState
from downwind.strategies.strategy import Scope
from downwind.warehouses.cost import Meter
from downwind.warehouses.extract import Columns
from downwind.warehouses.protocol import BUILD_WAIT_SECONDS, BusyError, Detaching, Session

Phase = Literal["extract", "stage", "check", "publish", "log", "commit", "committed"]

_LOG_FAILURE_WAIT_SECONDS = 60
_NOTES_LOGGED, _LONGEST_NOTE = 30, 300


@dataclass(frozen=True)
class Options:
    full_refresh: bool = False
    publish: bool = True
    reconcile: bool = False
    """Count an incremental source's rows, even if that has been done today, and check every row."""
    verify: bool = False
    """Compute a model's whole query too, and compare."""
    only_if_ready: bool = False
    """If another build publishes the tick first, its load stands for this one."""
    dag_run_id: str | None = None
    try_number: int | None = None
    as_of: datetime | None = None
    """The build counts for the newest tick that had passed by this time; by default, by its start."""
    backfill: Period | None = None
    """Only these rows are built, and the table's tick and watermark stay as they are."""
    period: Period | None = None
    """What the SQL reads as its own; by default, that of the tick."""
    deferral: DeferralState | None = None
    """Lets another process finish the build, where the warehouse's jobs allow that."""
    reads_staged: bool = True
    """Without `publish`, each table reads its inputs as they would have been published, and not the live ones."""
    rehearsal: Rehearsal | None = None
    """What the tables before this one would then have published."""
    on_step: Callable[[str, Phase], None] = lambda table, phase: None
    erase_history: bool = False
    """A table that has or had `load: history` starts anew."""


class AlreadyPublishedError(Exception):
    def __init__(self, load: Load):
        self.load = load


class Attempt:
    def __init__(self, context: BuildContext, table: Table, options: Options):
        self.context = context
        self.table = table
        self.options = options
        self.watch = Stopwatch(table.timeout)
        self.checks: list[CheckResult] = []
        self.measures: list[Measure] = []
        self.notes: list[str] = []
        self._rendered: Definition | None = None
        self.all_files = self.committed = False
        # What dbt does to a table that it builds itself is not ours to promise.
        self.bad_rows_are_live = table.load == "dbt"
        self.why_plain: str | None = None
        """Why this round follows no change: it replaces an `auto` table, checks every row, and records nothing."""
        self.staged = options.rehearsal.staged if options.rehearsal else {}
        if not self.staged.keys().isdisjoint(table.reads):
            self.why_plain = "an input is staged, and not published"
        now = context.now()
        self.load = Load(
            load_id=uuid.uuid4().hex,
            table_name=table.name,
            number=0,
            tick=None,
            outcome="failed",
            started_at=now,
            finished_at=now,
            definition=table.fingerprint.rows,
            checks_definition=table.fingerprint.checks,
            timezone=context.project.settings.timezone,
            load=table.strategy.name,
            cursor_column=table.cursor,
            protected=table.is_protected or None,
            dag_run_id=options.dag_run_id,
            try_number=options.try_number,
            project=context.project.name,
            backfill_from=options.backfill.start if options.backfill else None,
            backfill_until=options.backfill.end if options.backfill else None,
        )
        self.meter = Meter(table, self.load.load_id)
        self.entry: Entry = {}

    @contextmanager
    def session(self, wait: float = BUILD_WAIT_SECONDS) -> Iterator[Session]:
        purpose = f"building {self.table.name}"
        shared = self.options.rehearsal and nullcontext(self.options.rehearsal.session)
        with shared or self.context.warehouse.session(
            purpose, wait=wait, read_only=not self.options.publish
        ) as session:
            session.meter = self.meter
            yield session

    def histories(self, session: Session, *others: str) -> Histories:
        return self.context.log.histories(session, [self.table.name, *others], writes=self.options.publish)

    def record(self, **facts: Any) -> None:
        # This is called a dozen times a build, and `replace` would take ten times as long over so many fields.
        earlier, self.load = self.load, object.__new__(Load)
        vars(self.load).update(vars(earlier), **facts)

    def reach(self, phase: Phase) -> None:
        self.options.on_step(self.table.name, phase)

    def timed(self, phase: Phase, interrupt: Callable[[], None]) -> AbstractContextManager[None]:
        self.reach(phase)
        return self.watch.step(phase, interrupt)

    def begin(self, session: Session, *, preview: bool = False) -> Producer:
        """Fixes the tick that this counts for, the versions of its inputs, and which rows are to be produced."""
        context, table, options, now = self.context, self.table, self.options, self.context.now()
        log = self.histories(session, *context.project.through_views(table.reads))
        history, verdict = log[table.name], readiness(context.timetable, log, table, options.as_of or now, retry=True)
        if options.only_if_ready and history.published and not verdict.ready:
            raise AlreadyPublishedError(history.published)
        self.checks, self.measures, self.notes = [], [], []
        inputs = {
            name: InputVersion(load.load_id, load.tick, load.columns_hash if table.is_view else None)
            for name in table.reads
            if (load := log[name].published)
        }
        state = self._live_table(session, log, now)
        if preview:
            state = replace(state, dry_run=False, build_id="preview")  # It shows the scratch tables of a real build.
        state = protect(state, self.notes, erase_history=options.erase_history)
        scope = table.strategy.scope(state)
        if state.backfill and table.cursor and scope.full and not state.by_period:
            raise DownwindError(
                "the table has not been built yet", "build it with `downwind run`, which reads all days"
            )
        tick = history.tick if options.backfill else verdict.tick
        basis = state.inputs.basis if table.follows_changes or table.is_loaded or table.is_view else None
        self.record(outcome="failed", started_at=now, tick=tick, inputs=inputs, full_refresh=scope.full, basis=basis)
        job = None
        if (
            options.deferral
            and table.producer.runs_a_query
            and table.strategy.stores_rows
            and (scope.full or table.incremental)
            and isinstance(session, Detaching)
        ):
            job = DeferredJob(options.deferral, session, self.watch)
            state, self.load = job.begin(state, scope, self.load)
        if live := history.published:
            if state.redefined and not (scope.full or table.on_change or table.keeps_versions):
                self.notes.append(
                    f"{why_redefined(context.project, table, log)}; older rows stay as they were until `--full-refresh`"
                )
            if state.backfill and not scope.full:
                # The other days keep their old logic, so the table stays behind, and any refresh stays due.
                self.record(
                    definition=live.definition, checks_definition=live.checks_definition, timezone=live.timezone
                )
            if live.project not in (None, context.project.name):
                self.notes.append(f"it was last built by another project, `{live.project}`")
        calendar, every = context.timetable.calendar, context.timetable.periods.get(table.name, "day")
        period = options.period or calendar.period(every, self.load.tick or now)
        return table.producer(
            ProducerContext(
                project=context.project,
                connections=context.connections,
                warehouse=context.warehouse,
                state=state,
                scope=scope,
                variables=period_variables(*period, calendar.zone),
                load_id=self.load.load_id,
                built_inputs=frozenset([*inputs, *self.staged]),
                staged=self.staged,
                reconcile=options.reconcile or table.counts_source,
                all_files=self.all_files or scope.all_files,
                run_job=job.stage if job else None,
                notes=self.notes,
                checks=self.checks,
            )
        )

    def record_scope(self, scope: Scope, state: TableState) -> None:
        last = state.history.published
        self.record(full_refresh=scope.full, full_seconds=last and last.full_seconds)
        if self.table.strategy.stores_rows:
            refresh = "full" if scope.full else "unchanged" if scope.unchanged else "incremental"
            self.record(refresh=refresh, refresh_reason=scope.reason)
        if self.why_plain and self.options.publish and scope.reason != self.why_plain:
            self.notes.append(f"its changes were not recorded, as {self.why_plain}")

    def record_rendering(self, rendered: Definition | None) -> None:
        self._rendered = rendered
        self.record(rendering=rendered and rendered.rows)

    def record_columns(self, columns: Columns) -> None:
        families: dict[str, str] = {name: self.context.warehouse.dialect.family(kind) for name, kind in columns.items()}
        self.record(
            column_families=families if fits(families) else None, column_types=dict(columns) if fits(columns) else None
        )

    def write_log(self, session: Session, files: Sequence[Mapping[str, object]] = ()) -> None:
        history = self.histories(session)[self.table.name]
        if self.load.outcome == "published":
            self._keep_definition(session, history.published)
        self._measure(
            number=history.last.number + 1 if history.last else 1,
            warnings=abridged({check.name: check.message or "" for check in self.checks if check.status == "warned"}),
            notes=[note[:_LONGEST_NOTE] for note in self.notes[:_NOTES_LOGGED]],
        )
        checks = [check.for_log() for check in self.checks]
        self.entry = write_load(session, self.load, checks, files, list(map(vars, self.measures)))
        trim_recent_loads(session, history, self.load)

    def _keep_definition(self, session: Session, live: Load | None) -> None:
        table, context = self.table, self.context
        was_kept = is_kept(live, self.load.definition)
        # A backfill leaves the table with the definition that it had.
        is_new = not was_kept and self.load.definition == table.fingerprint.rows
        if is_new and table.name not in context.kept_definitions:
            write_definitions(session, {table.name: Definition.of(table, context.project.env)})
        if (rendered := self._rendered) and rendered.sql and not (live and live.rendering == rendered.rows):
            write_definitions(session, {table.name: rendered})
        self.record(definition_kept=was_kept or is_new)

    def succeed(self) -> Result:
        if not self.committed:
            self._measure()
        self._record_cost()  # The commit's own is known only now.
        return Result(
            self.table.name, "published" if self.committed else "checked", self.load, self.checks, notes=self.notes
        )

    def fail(self, error: DownwindError) -> Result:
        problem = error.problem if error.problem.file else replace(error.problem, file=self.table.path)
        cause, self.notes = str(replace(problem, fix=None)), []  # Notes tell what a publish changed.
        self.record(outcome="failed", error=cause, rows_written=None, rows_total=None, watermark=None)
        self.record(version=None, changes_since=None, changes_kept=None, changes_lost=None, basis=None)
        self.meter.limited = False
        self.context.log.forget()
        if self.options.publish and not isinstance(error, BusyError):
            # The build's own error matters more than a failure to log it.
            with suppress(DownwindError, OSError), self.session(_LOG_FAILURE_WAIT_SECONDS) as session:
                self.histories(session)
                with session.transaction():
                    self.write_log(session)
                self.context.log.committed(session, self.load, self.entry)
        facts = self.load, self.checks, problem, error.temporary
        return Result(self.table.name, "failed", *facts, bad_rows_are_live=self.bad_rows_are_live)

    def _live_table(self, session: Session, log: Histories, now: datetime) -> TableState:
        context, table, options = self.context, self.table, self.options
        kind = session.kind(live := sql.table(table.name))
        follows = (
            table.follows_changes or table.incremental or table.is_loaded or bool(context.project.followers(table.name))
        )
        columns = session.columns(live) if kind == "table" and follows else {}
        # The histories are copied, as other builds in this process go on to replace them.
        known = {name: log[name] for name in [table.name, *context.project.through_views(table.reads)]}
        edited = self._edited(session, known, now) if columns or kind == "view" else frozenset()
        reads_views = table.follows_changes and context.project.dbt
        rendered = rendered_views(session, context.project, known, context.warehouse.catalog) if reads_views else {}
        state = TableState(
            table=table,
            dialect=context.warehouse.dialect,
            calendar=context.timetable.calendar,
            now=now,
            build_id=uuid.uuid4().hex,
            kind=kind,
            columns=columns,
            history=log[table.name],
            inputs=Inputs(context.project, table, known, session.log_schema, edited, rendered),
            why_plain=self.why_plain,
            redefined=why_redefined(context.project, table, log) is not None,
            full_refresh=options.full_refresh,
            backfill=options.backfill,
            by_period=options.period is not None,
            dry_run=not options.publish,
        )
        return state.spelt_as(columns)

    def _edited(self, session: Session, log: Histories, now: datetime) -> frozenset[str]:
        """The table and its inputs, if they have more or fewer rows than their loads left."""
        context, table, own = self.context, self.table, log[self.table.name].published
        if own is None or (self.options.full_refresh and not table.is_protected):
            return frozenset()
        is_cheap = context.warehouse.capabilities.cheap_count or self.options.reconcile
        if not is_cheap and own.started_at >= context.timetable.calendar.period("day", now).start:
            return frozenset()
        names = log if is_cheap and (table.follows_changes or table.is_view) else [table.name]
        loads = {
            name: load for name in names if (load := log[name].published) and load.load not in ("view", "asset", "dbt")
        }
        gone = {name for name in loads if log[name].missing and name != table.name}
        counted = [name for name in loads if name not in gone]
        totals = [exp.Subquery(this=sql.count_rows(sql.table(name))) for name in counted]
        found: Sequence[object]
        if len(counted) > 1:
            [found] = session.fetch(exp.Select(expressions=totals))
        else:
            found = [session.count(sql.table(name)) for name in counted]  # For some, that takes no query.
        return frozenset(gone).union(
            name for name, rows in zip(counted, found, strict=True) if rows != loads[name].rows_total
        )

    def _measure(self, **facts: Any) -> None:
        seconds = {f"{phase}_seconds": round(taken, 4) for phase, taken in self.watch.so_far().items()}
        self.record(finished_at=self.context.now(), peak_memory_mb=peak_memory_mb(), **seconds, **facts)
        if self.load.refresh == "full":
            self.record(full_seconds=round(self.load.seconds, 4))
        self._record_cost()

    def _record_cost(self) -> None:
        self.record(bytes_billed=self.meter.bytes_billed, warehouse_seconds=self.meter.warehouse_seconds)
