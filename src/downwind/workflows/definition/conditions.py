"""`when`, and the criterion of `repeat_until`. A condition is data: a value, and what it is compared with."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from downwind.errors import UsageError
from downwind.workflows.expressions import ExpressionValues, as_text
from downwind.workflows.faults import quoted

COMPARISONS = ("equals", "in", "at_least", "at_most")

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,4})?\s*", re.ASCII)


def holds(condition: Mapping[str, Any], values: ExpressionValues) -> bool:
    """`all` and `any` stop at the first part that decides, so one part can guard the next."""
    if "all" in condition:
        return all(holds(part, values) for part in condition["all"])
    if "any" in condition:
        return any(holds(part, values) for part in condition["any"])
    if "not" in condition:
        return not holds(condition["not"], values)
    criterion = {name: values.expand(condition[name]) for name in COMPARISONS if name in condition}
    return shortfall(as_text(condition["value"]), values.expand(condition["value"]), criterion) is None


def parts(condition: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """The condition and all those inside it."""
    yield condition
    for part in condition.get("all") or condition.get("any") or ([condition["not"]] if "not" in condition else ()):
        yield from parts(part)


def shortfall(subject: str, value: Any, criterion: Mapping[str, Any]) -> str | None:
    """Why the value does not meet the criterion, or None if it does. Raises if the two cannot be compared."""
    found = f"{quoted(subject)} is {quoted(as_text(value))}"
    if "equals" in criterion:
        return None if is_same(value, criterion["equals"]) else f"{found}, not {quoted(as_text(criterion['equals']))}"
    if "in" in criterion:
        if not isinstance(criterion["in"], list):
            raise UsageError(f"`in` is {quoted(as_text(criterion['in']))}, which is not a list")
        return None if any(is_same(value, choice) for choice in criterion["in"]) else f"{found}, which is not listed"
    if (number := as_number(value)) is None:
        raise UsageError(f"{found}, which is not a number")
    for name, written in criterion.items():
        if (bound := as_number(written)) is None:
            raise UsageError(f"`{name}` is {quoted(as_text(written))}, which is not a number")
        if number < bound if name == "at_least" else number > bound:
            return f"{found}, {'under' if name == 'at_least' else 'over'} {written}"
    return None


def is_same(value: Any, wanted: Any) -> bool:
    """As JSON values, so `true` is not 1. Text that spells a number equals that number, as SQL's decimals are text."""
    if isinstance(wanted, dict) and isinstance(value, dict):
        return value.keys() == wanted.keys() and all(is_same(value[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list) and isinstance(value, list):
        return len(value) == len(wanted) and all(map(is_same, value, wanted))
    if type(value) in (int, float) or type(wanted) in (int, float):
        return as_number(value) == as_number(wanted)
    return type(value) is type(wanted) and value == wanted


def as_number(value: Any) -> Decimal | None:
    is_number = type(value) in (int, float) or (isinstance(value, str) and _NUMBER.fullmatch(value))
    return Decimal(str(value).strip()) if is_number else None
