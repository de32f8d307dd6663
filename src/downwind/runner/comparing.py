"""Compares a model that was built in part with its own query: for `--verify`, and to find drift."""

from collections.abc import Callable, Collection
from contextlib import suppress

from sqlglot import exp

from downwind import sql
from downwind.changes.differences import SIGN, disagreements
from downwind.changes.scratch import Scratch
from downwind.checks.check import ROWS_KEPT, CheckResult
from downwind.errors import count
from downwind.producers.sql import SqlProducer
from downwind.runner.plan import BuildPlan
from downwind.schedule.drift import DRIFTED, drift_message
from downwind.slicing.models import net_changes, sliced_model
from downwind.slicing.relations import NotSliceableError
from downwind.strategies.state import TableState
from downwind.warehouses.extract import Columns, spelling
from downwind.warehouses.plain import record

VERIFY = "verify"


def verify(scratch: Scratch, producer: SqlProducer, plan: BuildPlan) -> CheckResult:
    """For `load: auto`, whose table must equal its query."""
    size, sample = _compare(scratch, plan, producer.all_rows(scratch.session))
    if not size:
        return CheckResult(VERIFY, "passed", kind=VERIFY)
    return CheckResult(
        VERIFY, "failed", size, f"the table and its whole query differ in {count(size, 'row')}", sample, VERIFY
    )


def find_drift(scratch: Scratch, producer: SqlProducer, plan: BuildPlan, *, whole: bool) -> CheckResult | None:
    """For `merge` and `append`. Only the slices that the inputs' changes touched are compared, if those are known."""
    state, last = plan.state, plan.state.history.published
    table, inputs = state.table, state.inputs
    if last is None or inputs.why_untracked or (table.drift == "ignore" and not whole):
        return None
    earlier = last.warnings.get(DRIFTED)
    if earlier and not (whole or state.backfill):
        return CheckResult(DRIFTED, "warned", 1, earlier, kind=DRIFTED)
    if not whole and (
        state.why_plain or (last.basis is None and not state.redefined) or (state.backfill and not earlier)
    ):
        return None
    unknown = (
        "its definition changed"
        if state.redefined
        else next(filter(None, map(inputs.why_unknown, inputs.of_query)), None)
    )
    changes = {} if unknown else inputs.changed(inputs.of_query)
    if not (whole or earlier or unknown or changes):
        return None
    rows, within = None, None
    if not (whole or earlier or unknown):
        with suppress(NotSliceableError):
            model = sliced_model(
                scratch.session, producer.context.renderer(scratch.session.columns), inputs, plan.staged.columns
            )
            net = {name: own for name, (own, _) in net_changes(scratch, model.reads, changes).items()}
            if not net:
                return None
            slices = model.slices(
                scratch, net, changes, [table.cursor] if table.cursor else [], _outside(producer, state)
            )
            if not slices.keys.size:
                return None
            rows, within = producer.typed(slices.query(), scratch.session.columns), slices.holds("t")
    size, sample = _compare(scratch, plan, rows or producer.all_rows(scratch.session), within)
    if not size:
        return None
    cause = unknown or f"{' and '.join(changes) or 'an input'} changed outside what the model reads again"
    message = drift_message(table.name, f"it differs from its query in {count(size, 'row')}: {cause}")
    return CheckResult(DRIFTED, "warned", size, message, sample, DRIFTED)


def _outside(producer: SqlProducer, state: TableState) -> Callable[[Collection[str]], exp.Expr | None]:
    """What lies in a merge's window has just been computed."""
    window = producer.scope.window if state.table.strategy.replaces_window else None
    return lambda columns: exp.not_(window.holds("t")) if window and window.column in columns else None


def _compare(
    scratch: Scratch, plan: BuildPlan, query: exp.Expr, within: exp.Expr | None = None
) -> tuple[int, list[dict[str, object]]]:
    session, change = scratch.session, plan.change
    computed, _ = scratch.create("whole", sql.select(query, where=within), "compute the query again")
    own = session.columns(computed)
    columns: Columns = {name: kind for name, kind in change.columns.items() if spelling(name, own) in own}
    typed = [
        sql.cast(sql.column(spelling(name, own), "t"), kind).as_(sql.identifier(name)) for name, kind in columns.items()
    ]
    live = sql.select(change.rows, where=within and within.copy())
    found, size = scratch.create(
        "differing", disagreements(session.dialect, columns, live, sql.select(computed, *typed)), "compare"
    )
    if not size:
        return 0, []
    side = sql.unused_name("only_in", columns)
    place = exp.case().when(sql.column(SIGN, "t").eq(1), sql.text("query")).else_(sql.text("table"))
    order = [sql.column(name, "t") for name, kind in columns.items() if session.dialect.can_be_key(kind)]
    shown = sql.select(found, place.as_(side), *(sql.column(name, "t") for name in columns))
    rows = session.fetch_sample(shown.order_by(*order, sql.column(SIGN, "t")).limit(ROWS_KEPT))
    return size, [record([side, *columns], row) for row in rows]
