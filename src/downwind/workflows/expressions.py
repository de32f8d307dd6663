"""`${…}`: the only text in a workflow that is not literal. What it expands to is never expanded again."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from downwind.errors import UsageError, listed
from downwind.workflows import limits
from downwind.workflows.faults import JsonPath, quoted

_MARK = re.compile(r"\$\$\{|\$\{([^{}]*)(\}?)")
_REFERENCE = re.compile(
    r"iteration|index|item(\.[\w-]+)*|run\.\w+|(params|event|items)(\.[\w-]+)+|(steps|previous)(\.[\w-]+){2,}"
)
_FIX = (
    "write ${params.x}, ${steps.ID.NAME}, ${event.x}, ${run.date}, ${item} or ${iteration}; "
    "or $${ for the characters themselves"
)


@dataclass(frozen=True)
class Reference:
    path: tuple[str, ...]

    def __str__(self) -> str:
        return f"${{{'.'.join(self.path)}}}"


def parse(text: str) -> list[str | Reference]:
    parts: list[str | Reference] = []
    end = 0
    for mark in _MARK.finditer(text):
        parts.append(text[end : mark.start()])
        end = mark.end()
        if mark[0] == "$${":
            parts.append("${")
        elif mark[2] and _REFERENCE.fullmatch(mark[1]):
            parts.append(Reference(tuple(mark[1].split("."))))
        else:
            raise UsageError(f"{quoted(mark[0])} is not an expression", _FIX)
    return [part for part in (*parts, text[end:]) if part]


def strings(value: Any, place: JsonPath = ()) -> Iterator[tuple[JsonPath, str]]:
    """Every text that may hold an expression. Keys never do."""
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings(item, (*place, key))


def references(value: Any) -> list[Reference]:
    return [part for _, text in strings(value) for part in parse(text) if isinstance(part, Reference)]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def value_at(value: Any, path: tuple[str, ...], subject: str) -> Any:
    for key in path:
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and re.fullmatch(r"[0-9]{1,9}", key) and int(key) < len(value):
            value = value[int(key)]
        else:
            fix = f"there is only {listed(value)}" if isinstance(value, dict) and value else None
            raise UsageError(f"{subject} has no value, as `{key}` is missing", fix)
    return value


def output_at(outputs: Any, path: tuple[str, ...], subject: str) -> Any:
    """`output` stands for all of a step's outputs, unless one has that name.

    Under `for_each` the outputs are a list. A number then picks an item, and a name is read from every item.
    """
    if path and path[0] == "output" and not (isinstance(outputs, dict) and "output" in outputs):
        path = path[1:]
    if not (path and isinstance(outputs, list)):
        return value_at(outputs, path, subject)
    if path[0].isdigit():
        return output_at(value_at(outputs, path[:1], subject), path[1:], subject)
    return [None if item is None else output_at(item, path, subject) for item in outputs]


def has_output(outputs: Any, name: str) -> bool:
    return any(has_output(item, name) for item in outputs) if isinstance(outputs, list) else name in (outputs or ())


def run_values(run_id: str, time: str) -> dict[str, str]:
    """What ${run.x} reads. `time` is in ISO format, with the offset of the run's time zone."""
    return {"id": run_id, "time": time, "date": time.partition("T")[0]}


class ExpressionValues:
    """What the expressions of one step can refer to."""

    def __init__(
        self,
        params: Mapping[str, Any],
        event: Mapping[str, Any] | None = None,
        iteration: int = 1,
        outputs: Callable[[str], Mapping[str, Any] | None] = lambda step: None,
        resolved: Mapping[str, Mapping[str, Any]] | None = None,
    ):
        """`resolved` has the `value` or the `error` of each expression that the service has looked up already."""
        self._values = {"params": params, "event": event or {}, "iteration": iteration}
        self._outputs = outputs
        self._resolved = resolved or {}
        self._size = 0

    def find(self, reference: Reference) -> Any:
        if found := self._resolved.get(str(reference)):
            if "error" in found:
                raise UsageError(*found["error"])
            return found["value"]
        if reference.path[0] != "steps":
            return value_at(self._values, reference.path, str(reference))
        if (outputs := self._outputs(reference.path[1])) is None:
            raise UsageError(f"{reference} has no value, as step `{reference.path[1]}` did not succeed")
        return output_at(outputs, reference.path[2:], str(reference))

    def value(self, reference: Reference) -> Any:
        value = self.find(reference)
        self._size += len(as_text(value))
        if self._size > limits.EXPANDED_CHARACTERS:
            message = f"the step expands to more than {limits.EXPANDED_CHARACTERS:,} characters"
            raise UsageError(message, "put large values in a bucket, and pass their address")
        return value

    def fill(self, text: str, render: Callable[[Any], str] = as_text) -> str:
        return "".join(part if isinstance(part, str) else render(self.value(part)) for part in parse(text))

    def expand(self, value: Any) -> Any:
        """A text that is just one expression takes the value's own type."""
        if isinstance(value, dict):
            return {key: self.expand(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item) for item in value]
        if not isinstance(value, str):
            return value
        match parse(value):
            case [Reference() as whole]:
                return self.value(whole)
        return self.fill(value)
