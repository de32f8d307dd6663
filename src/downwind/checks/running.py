"""Runs a table's checks in as few scans as it can. Only a check that fails costs a further query, for its sample."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from decimal import ROUND_UP, Decimal
from itertools import chain

from sqlglot import exp

from downwind import sql
from downwind.checks.check import (
    ROWS_KEPT,
    SAMPLE_ROWS,
    BoundCheck,
    Calculated,
    CheckContext,
    CheckedTable,
    CheckResult,
    Comparison,
    Finding,
    Rule,
    Tallied,
)
from downwind.checks.delta import Delta, FollowsChanges
from downwind.checks.key import Key
from downwind.checks.scan import Scan, numbered
from downwind.checks.wording import percent
from downwind.errors import DownwindError, count, listed
from downwind.project.check_settings import DeclaredCheck
from downwind.project.table import Table
from downwind.project.thresholds import ANY_OFFENDER
from downwind.warehouses.plain import distinct_names, record
from downwind.warehouses.protocol import Session

_IMPLIED = ("key", "rows_staged", "types", "reconcile", "verify", "drifted")


def named_checks(table: Table) -> dict[str, DeclaredCheck]:
    """The table's own checks, by their names in the log. None has the name of a check that is implied."""
    names = distinct_names([*_IMPLIED, *(declared.label for declared in table.checks)])
    return dict(zip(names[len(_IMPLIED) :], table.checks, strict=True))


def later_checks(table: Table) -> dict[str, tuple[str, ...]]:
    """Those that run after some of its descendants, by name, with those descendants."""
    names = list(named_checks(table)) if table.later_checks else []
    return {names[index]: after for index, after in table.later_checks.items()}


def bind_checks(table: Table, checked: CheckedTable) -> list[BoundCheck]:
    """Those that run before it is published."""
    key = [BoundCheck("key", "key", Key(checked.spelt(table.key), table.nullable_key))] if table.key else []
    later = later_checks(table)
    return key + [bind_check(name, own, checked) for name, own in named_checks(table).items() if name not in later]


def bind_check(name: str, declared: DeclaredCheck, checked: CheckedTable) -> BoundCheck:
    where = exp.paren(checked.expression(declared.where), copy=False) if declared.where else None
    return BoundCheck(
        name,
        declared.kind,
        declared.check.rule(replace(checked, where=where), name),
        declared.blocking,
        where,
        volatile=bool(declared.where and checked.is_volatile(declared.where)),
        applies_where=declared.check.applies_where,
        thresholds=declared.thresholds,
    )


def run_checks(checks: Sequence[BoundCheck], context: CheckContext) -> list[CheckResult]:
    results: dict[str, CheckResult] = {}
    rules = []
    for check in (check for check in checks if not isinstance(check.rule, Comparison)):
        with _blaming([check]):
            rows = rows_to_check(check, context.rows, context.delta, context.warned)
        if rows is None:
            results[check.name] = context.warned.get(check.name) or _result(check, Finding(), context)
        else:
            rules.append((check, rows))
    judged = {check.name: rows for check, rows in rules}
    queries, questions = list(counts(rules)), _questions(checks, context)
    scans = (scan.answering(_aggregates(own)) for scan, own in questions.items() if scan)
    context.session.prefetch(chain((query for _, query in queries), scans))
    for asked, query in queries:
        with _blaming(asked):
            [row] = context.session.fetch(query)
        for check, total in zip(asked, row, strict=True):
            assert not isinstance(check.rule, Comparison)
            found = check.rule.without_groups() if total is None and isinstance(check.rule, Tallied) else total
            with _blaming([check]):
                finding = _sampled(check.rule, found, judged[check.name], context) if found else Finding()
                results[check.name] = _result(check, finding, context)
    compared = dict(found for scan, own in questions.items() for found in _compared(context.session, scan, own))
    return [results.get(check.name) or _result(check, compared[check.name], context) for check in checks]


def rows_to_check(check: BoundCheck, whole: exp.Expr, delta: Delta | None, warned: Container[str]) -> exp.Expr | None:
    """None if its last verdict stands. A check that had no offenders finds in these rows all that the table has."""
    rows = _rows_that_matter(check, whole, delta, warned)
    return None if rows is None else check.given(rows)


def _rows_that_matter(
    check: BoundCheck, whole: exp.Expr, delta: Delta | None, warned: Container[str]
) -> exp.Expr | None:
    if delta is None or check.volatile or not isinstance(check.rule, FollowsChanges):
        return whole
    if check.name not in warned:
        return check.rule.rows_to_check(delta)
    # Its offenders may be anywhere, and any change to the table or to another that it reads may have mended them.
    stands = delta.is_empty and delta.inputs.are_unchanged(delta.inputs.table.reads)
    return None if stands and check.rule.rows_to_check(delta) is None else whole


def counts(rules: Sequence[tuple[BoundCheck, exp.Expr]]) -> Iterator[tuple[list[BoundCheck], exp.Expr]]:
    """For checks with the rows that each judges: queries whose one row has the number of offenders for some."""
    shared: dict[Scan, list[tuple[BoundCheck, exp.Expr]]] = defaultdict(list)
    for check, rows in rules:
        if isinstance(check.rule, Tallied):
            shared[check.rule.scan(rows)].append((check, check.rule.tally()))
        elif not isinstance(check.rule, Comparison):
            calculation = check.rule.calculation(rows) if isinstance(check.rule, Calculated) else None
            yield [check], calculation or sql.count_rows(check.rule.offenders(rows))
    for scan, members in shared.items():
        tallies = numbered(tally for _, tally in members)
        query = scan.query(tallies)
        if scan.by:
            query = sql.select(query, *(exp.Sum(this=sql.column(tally.alias)) for tally in tallies), alias="grouped")
        yield [check for check, _ in members], query


def _sampled(rule: Rule, found: object, rows: exp.Expr, context: CheckContext) -> Finding:
    if not isinstance(found, int | float | Decimal) or not (value := Decimal(found)).is_finite():
        raise DownwindError(f"`fail_calc` gave `{found}`, which is not a number", "write it like `sum(n_records)`")
    whole = int(value.to_integral_value(ROUND_UP))
    offenders, session = rule.offenders(rows), context.session
    names = list(session.columns(offenders))
    shown = session.fetch_sample(sql.select(offenders, alias="sampled").limit(ROWS_KEPT))
    sample = [record(names, row) for row in shown]
    fault = rule.fault(whole, sample[:SAMPLE_ROWS])
    return Finding(whole, fault, sample, value=None if whole == value else float(value))


@dataclass(frozen=True)
class _Question:
    """What one comparison asks of a scan."""

    check: BoundCheck
    rule: Comparison
    context: CheckContext
    aggregates: list[exp.Expr]


def _questions(checks: Sequence[BoundCheck], context: CheckContext) -> dict[Scan | None, list[_Question]]:
    shared: dict[Scan | None, list[_Question]] = defaultdict(list)
    for check in checks:
        if isinstance(check.rule, Comparison):
            given = replace(context, rows=check.given(context.rows), new_rows=check.given(context.new_rows))
            with _blaming([check]):
                scan, aggregates = check.rule.asks(given) or (None, [])
            shared[scan].append(_Question(check, check.rule, given, aggregates))
    return shared


def _aggregates(questions: Sequence[_Question]) -> list[exp.Expr]:
    return [aggregate for question in questions for aggregate in question.aggregates]


def _compared(session: Session, scan: Scan | None, questions: Sequence[_Question]) -> Iterator[tuple[str, Finding]]:
    with _blaming([question.check for question in questions]):
        rows = scan.fetch(session, _aggregates(questions)) if scan else []
    start = width = len(scan.by) if scan else 0
    for question in questions:
        end = start + len(question.aggregates)
        with _blaming([question.check]):
            finding = question.rule.verdict(question.context, [(*row[:width], *row[start:end]) for row in rows])
        yield question.check.name, finding
        start = end


def _result(check: BoundCheck, found: Finding, context: CheckContext) -> CheckResult:
    """As in dbt, a threshold that is not given is met by any offender."""
    if not found.judged:
        return CheckResult(check.name, "not_enough_history", 0, found.message, [], check.kind)
    message, rows, value = found.message, context.total, found.offenders if found.value is None else found.value
    if value and any(threshold.is_share for threshold in check.thresholds.values()):
        rows = context.session.count(check.picked(context.rows)) if check.where else rows
        message = f"{message}, which is {percent(value / rows if rows else 1)} of {count(rows, 'row')}"
    keys = ("error_if", "warn_if") if check.blocking and not found.only_warns else ("warn_if",)
    met = next((key for key in keys if check.thresholds.get(key, ANY_OFFENDER).is_met(value, rows)), None)
    if met and met in check.thresholds:
        message = f"{message or 'there are no offenders'} (`{met}: {check.thresholds[met]}`)"
    facts = found.offenders, message, found.sample, check.kind
    return CheckResult(check.name, "failed" if met == "error_if" else "warned" if met else "passed", *facts)


@contextmanager
def _blaming(checks: Sequence[BoundCheck]) -> Iterator[None]:
    """A failed statement ends PostgreSQL's transaction, so the checks of a scan cannot then be tried one by one."""
    try:
        yield
    except DownwindError as error:
        if error.temporary:
            raise
        names = [check.name for check in checks if check.kind not in ("not_null", "null_rate")] or [checks[0].name]
        subject = f"check {listed(names)}" if len(names) == 1 else f"one of the checks {listed(names)}"
        message = f"{subject} could not run: {error.problem.message}"
        raise DownwindError(message, error.problem.fix or "correct the check's settings") from None
