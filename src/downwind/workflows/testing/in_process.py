"""Tries a handler or a step type without Airflow."""

import json
import logging
import secrets
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from downwind.workflows.context import Connection, StepContext
from downwind.workflows.definition.planner import make_plan
from downwind.workflows.execution import checked_outputs, expanded_options
from downwind.workflows.expressions import ExpressionValues, run_values
from downwind.workflows.grants import EVERYTHING
from downwind.workflows.plugins import Outputs, Pending, Sleep
from downwind.workflows.registry import installed


def expand(workflow: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The steps as POST /v1/workflows/validate gives them. Raises `RefusedError` if it would refuse."""
    return make_plan(dict(workflow), "test", EVERYTHING, installed()).outline()


def run_step(
    step_type: str,
    options: Mapping[str, Any],
    *,
    params: Mapping[str, Any] | None = None,
    connections: Mapping[str, Connection] | None = None,
    try_number: int = 1,
    key: str | None = None,
    seconds: float = 60,
) -> Outputs:
    """Runs one try. Pending work is polled continually, and cancelled after `seconds`."""
    step = {"id": "step", "type": step_type, "with": dict(options)}
    plan = make_plan({"name": "test", "params": dict(params or {}), "steps": [step]}, "test", EVERYTHING, installed())
    now = datetime.now(UTC).isoformat(timespec="seconds")
    of_run = {f"${{run.{name}}}": {"value": value} for name, value in run_values("run_test", now).items()}
    kind, values = installed().steps[step_type], ExpressionValues(plan.params, resolved=of_run)
    granted, log = plan.steps["step"].connections.values(), logging.getLogger("downwind.step")
    key = key or secrets.token_hex(8)
    context = StepContext("run_test", "step", 1, try_number, key, log, granted, (connections or {}).get, values)

    outcome = kind.run(expanded_options(kind.options, options, values), context)
    if isinstance(outcome, Pending):
        state, deadline = json.loads(json.dumps(dict(outcome.state))), time.monotonic() + seconds
        while not kind.poll(state, context):
            if time.monotonic() > deadline:
                kind.cancel(state, context)
                raise TimeoutError(f"the step was still pending after {seconds} s")
            time.sleep(0.01)
        outcome = kind.finish(state, context)
    return {} if isinstance(outcome, Sleep) else checked_outputs(kind, outcome)
