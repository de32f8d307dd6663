"""What a running step may know and use."""

import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from downwind.errors import UsageError
from downwind.workflows.expressions import ExpressionValues


@dataclass(frozen=True)
class Connection:
    """One of Airflow's connections, with its fields named as there."""

    conn_type: str
    host: str = ""
    port: int | None = None
    login: str = ""
    password: str = field(default="", repr=False)
    schema: str = ""
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class StepContext:
    run_id: str
    step_id: str
    iteration: int
    try_number: int
    key: str
    """The same for each try of this step, and for nothing else: an idempotency key for whatever the step starts."""
    log: logging.Logger
    _granted: Collection[str] = ()
    _find: Callable[[str], Connection | None] = lambda name: None
    _values: ExpressionValues = field(default_factory=lambda: ExpressionValues({}))

    def connection(self, name: str) -> Connection:
        if name not in self._granted:
            fix = "a step's options must name it, in a field of their own with the type `ConnectionName`"
            raise UsageError(f"this step may not use connection `{name}`", fix)
        if (found := self._find(name)) is None:
            fix = f"add it to the cluster, or export AIRFLOW_CONN_{name.upper()} for its workers"
            raise UsageError(f"Airflow has no connection `{name}`", fix)
        return found

    def expand(self, text: str, render: Callable[[Any], str]) -> str:
        """For an `Unexpanded` option: `render` gives the text that stands for each expression's value."""
        return self._values.fill(text, render)
