"""What is known of a value. Literals, lists and dictionaries stand for themselves."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from downwind.doctor.code.sources import SourceFile

Value = Any
# The longest chain of calls and imports that is followed.
DEEPEST = 24
# Stands in a string for a part that is not known.
HOLE = "\ufffc"
# The key of a dictionary that has more entries than are known.
MORE = HOLE
PLAIN = (str, int, float, bytes, timedelta, type(None))
_LONGEST_PATH = 240


@dataclass(slots=True, unsafe_hash=True)
class Frame:
    """A call or an import, on the way from the top of a file to something that it does."""

    source: SourceFile
    node: ast.expr | ast.stmt
    is_import: bool = False

    @property
    def line(self) -> int:
        return self.node.lineno


Chain = tuple[Frame, ...]


@dataclass(slots=True, eq=False)
class Loop:
    chain: Chain
    # None for a `while`.
    over: Value
    # How many calls were made before it.
    after: int


@dataclass(slots=True, eq=False)
class Call:
    """A call into a library."""

    callee: "External"
    args: list[Value]
    kwargs: dict[str, Value]
    chain: Chain
    loops: tuple[Loop, ...]
    after_error: bool

    @property
    def path(self) -> str:
        return self.callee.path

    @property
    def arguments(self) -> list[Value]:
        return [*self.args, *self.kwargs.values()]


@dataclass(slots=True, eq=False)
class External:
    """Something from a library, known by how it was reached: `boto3.client().list_objects`."""

    path: str
    parent: "External | None" = None
    call: Call | None = None
    # The call that read the time, if the value depends on one, and where it was first named a `start_date`.
    clock: Frame | None = None
    named: Frame | None = None

    def then(self, suffix: str, call: Call | None = None, clock: Frame | None = None) -> "External":
        path = self.path + suffix
        if len(path) > _LONGEST_PATH:
            path = f"{path[: _LONGEST_PATH // 2]}~{path[-_LONGEST_PATH // 3 :]}"
        return External(path, self, call, self.clock or clock)

    def calls(self, most: int = 200) -> Iterator[Call]:
        """Those that led to this value, the last first."""
        value: External | None = self
        while value and (most := most - 1):
            if value.call:
                yield value.call
            value = value.parent


UNKNOWN = External("?")


@dataclass(slots=True, eq=False)
class Namespace:
    source: SourceFile
    parent: "Namespace | None" = None
    names: dict[str, Value] = field(default_factory=dict)
    returns: list[Value] = field(default_factory=list)
    method: "Function | None" = None
    globals: tuple[str, ...] = ()

    @property
    def module(self) -> "Namespace":
        return self.parent.module if self.parent else self


@dataclass(slots=True, eq=False)
class Module:
    # The package's folder, if it is one.
    folder: Path | None
    scope: Namespace | None
    name: str


@dataclass(slots=True, eq=False)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Namespace
    defaults: dict[str, Value]
    # "property", "staticmethod" or "classmethod".
    style: str = ""
    owner: "Class | None" = None
    receiver: Value = None
    # What it gave for each set of arguments, if it is cached.
    results: dict[object, Value] | None = None

    @property
    def key(self) -> tuple[Path, int]:
        return self.scope.source.path, self.node.lineno


@dataclass(slots=True, eq=False)
class Class:
    node: ast.ClassDef
    scope: Namespace
    # Every ancestor, the nearest first.
    bases: list["Class | External"]


@dataclass(slots=True, eq=False)
class Instance:
    of: Class
    chain: Chain
    names: dict[str, Value] = field(default_factory=dict)
    # The DAG, task or group that its library base class made of it.
    base: Value = None


@dataclass(slots=True, eq=False)
class Partial:
    callee: Value
    args: list[Value]
    kwargs: dict[str, Value]


@dataclass(slots=True, eq=False)
class Member:
    """A method of a literal or of an Airflow object, or one that `owner` inherits from a library."""

    owner: Value
    name: str
    base: External | None = None


def is_known(value: Value) -> bool:
    return isinstance(value, PLAIN) and not (isinstance(value, str) and HOLE in value)


def word_of(value: Value) -> str:
    """`State.SUCCESS` and "success" alike."""
    return (value.path.removesuffix(".value").rpartition(".")[2] if isinstance(value, External) else str(value)).lower()


def truth(value: Value) -> bool | None:
    if is_known(value):
        return bool(value)
    # An empty container may have been filled by a library.
    return True if isinstance(value, dict) and value.keys() - {MORE} else None


def clock_in(values: Iterable[Value]) -> Frame | None:
    for value in values:
        if type(value) is External and value.clock:
            return value.clock
    return None


def unknown_from(*values: Value) -> External:
    """An unknown result, which depends on the time if any of the values does."""
    clock = clock_in(values)
    return External("?", clock=clock) if clock else UNKNOWN


def either(one: Value, other: Value) -> Value:
    """What is known of a value that may be either. Of two objects, the one that says more is kept."""
    if one is other:
        return one
    if isinstance(one, PLAIN) and isinstance(other, PLAIN):
        return one if one == other else UNKNOWN
    if isinstance(one, dict) and isinstance(other, dict):
        pairs = {key: (one.get(key, UNKNOWN), other.get(key, UNKNOWN)) for key in one | other}
        return {key: b if isinstance(b, dict) else either(a, b) for key, (a, b) in pairs.items()}
    if isinstance(one, list) and isinstance(other, list):
        return [*one[:50], *other[:50], UNKNOWN]
    return max(one, other, key=_information)


def _information(value: Value) -> int:
    if isinstance(value, External):
        return 1 if value is UNKNOWN else 4 if value.clock else 3
    return 0 if isinstance(value, PLAIN) else 2 if isinstance(value, list | dict) else 5
