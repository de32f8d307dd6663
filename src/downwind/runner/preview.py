"""The plan of a table's next build, found without changing anything."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from sqlglot import exp

from downwind.changes.scratch import Scratch
from downwind.checks.running import counts, rows_to_check
from downwind.project.table import Table
from downwind.runner.attempt import Attempt, Options
from downwind.runner.context import BuildContext
from downwind.runner.following import delta_for_checks, find_leaving, record_changes
from downwind.runner.plan import plan_build
from downwind.strategies.strategy import Scope, StageEdit
from downwind.warehouses.extract import type_of
from downwind.warehouses.protocol import QueryError

_WAIT_SECONDS = 30


@dataclass(frozen=True)
class Preview:
    steps: list[tuple[str, list[exp.Expr]]]
    """Each one's title and statements."""
    scope: Scope
    is_unchanged: bool
    """No input has changed, so the steps are those of a build after they all had."""


def preview(context: BuildContext, table: Table, *, full_refresh: bool) -> Preview:
    """It supposes that some rows are written, and that no column has changed its type."""
    attempt = Attempt(context, table, Options(full_refresh=full_refresh, publish=False))
    with attempt.session(_WAIT_SECONDS) as session:

        def column_types(other: exp.Table) -> Mapping[str, str] | None:
            with suppress(QueryError):  # It may not have been built yet.
                return session.columns(other)
            return None

        producer = attempt.begin(session, preview=True)
        producer.prepare(session)
        is_unchanged = producer.scope.unchanged
        scratch = Scratch(session, producer.state.scratch, preview=True)
        renderer = producer.context.renderer(column_types)
        scope = producer.scope = table.strategy.narrow(producer.state, producer.scope, scratch, renderer)
        staging, staged = producer.preview(session, column_types)
        if not scope.full:
            live = producer.state.columns
            staged = replace(
                staged, columns={name: type_of(name, live) or kind for name, kind in staged.columns.items()}
            )
        plan = plan_build(producer, staged, session, column_types)
        steps = [*_made(scratch, 0), staging, *plan.alignment, *plan.edits]
        made = len(scratch.steps)
        plan, leaving = find_leaving(scratch, plan)
        attempt.record(rows_written=1)
        change, delta = plan.change, delta_for_checks(attempt, session, plan, leaving)
        warned = last.warnings if (last := plan.state.history.published) else {}
        rules = [(check, rows_to_check(check, change.for_checks().rows, delta, warned)) for check in plan.checks]
        steps += _made(scratch, made)
        steps += [
            StageEdit(f"check {', '.join(check.name for check in checks)}", [query])
            for checks, query in counts([(check, rows) for check, rows in rules if rows is not None])
        ]
        made, recording = len(scratch.steps), record_changes(attempt, scratch, plan, leaving)
        change = replace(change, scratch=[*change.scratch, *scratch.tables])
        steps += [*_made(scratch, made), StageEdit("publish", [*recording.statements, *session.publishing(change)])]
    create = context.warehouse.dialect.create_scratch
    found = [(step.title, [*([create(*step.creates)] if step.creates else []), *step.statements]) for step in steps]
    return Preview([(title, statements) for title, statements in found if statements], scope, is_unchanged)


def _made(scratch: Scratch, start: int) -> list[StageEdit]:
    return [StageEdit(title, creates=(table, rows)) for title, table, rows in scratch.steps[start:]]
