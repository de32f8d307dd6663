"""The parts of running a step that need no Airflow: expanding its options, and checking its outputs."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from downwind.errors import UsageError, listed
from downwind.workflows import limits
from downwind.workflows.expressions import ExpressionValues
from downwind.workflows.faults import from_pydantic
from downwind.workflows.plugins import FieldRole, Outputs, StepType, field_names, fields_with_role
from downwind.workflows.registry import installed

CONF_FORMAT = 2
"""A DAG run whose steps need nothing that came with format 2 is still sent in format 1, for older workers."""
RESULT_KEY = "downwind_result"
"""The XCom that holds a try's outputs or error, as JSON text, so that no layer between changes a value."""
NOTIFY = "downwind.notify"
NEW_OBJECTS = "downwind.new_objects"


def step_type(name: str, version: int) -> StepType[Any]:
    if name == NOTIFY:
        from downwind.workflows.steps.notify import Notify

        return Notify()
    if name == NEW_OBJECTS:
        from downwind.workflows.steps.new_objects import NewObjects

        return NewObjects()
    try:
        found = installed().steps[name]
    except UsageError as error:
        raise UsageError(error.problem.message, "`pip install` its plugin on the cluster's workers as well") from None
    if found.version < version:
        message = f"step type `{name}` is at version {found.version} on the cluster, and the workflow needs {version}"
        raise UsageError(message, "`pip install --upgrade` its plugin on the cluster's workers")
    return found


def expanded_options(model: type[BaseModel], written: Mapping[str, Any], expressions: ExpressionValues) -> Any:
    kept = fields_with_role(model, FieldRole.UNEXPANDED)
    values = {name: value if name in kept else expressions.expand(value) for name, value in written.items()}
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = from_pydantic(error.errors(), values, ("with",), field_names(model))[0]
        raise UsageError(f"once expanded, {first.path.removeprefix('$.')}: {first.message}", first.fix) from None


def checked_outputs(kind: StepType[Any], outputs: Any) -> Outputs:
    if not isinstance(outputs, dict):
        raise UsageError(
            f"the step's outputs are a {type(outputs).__name__}", "return a dict from the step type's `run` or `finish`"
        )
    text = check_size(outputs)
    if kind.outputs is not None and (extra := outputs.keys() - set(kind.outputs)):
        raise UsageError(
            f"the step's type does not declare {listed(sorted(extra))}", "add them to the step type's `outputs`"
        )
    result: Outputs = json.loads(text)
    return result


def check_size(outputs: Outputs) -> bytes:
    """Returns their JSON."""
    try:
        text = json.dumps(outputs, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"the step's outputs are not JSON: {error}", "use null for NaN and infinity") from None
    if len(text) > limits.OUTPUT_BYTES:
        fix = "put large results in a bucket or a table, and output their address"
        raise UsageError(f"the outputs take {len(text):,} bytes, over the {limits.OUTPUT_BYTES:,} allowed", fix)
    if _depth(outputs) > limits.JSON_DEPTH:
        raise UsageError(f"the outputs nest more than {limits.JSON_DEPTH} deep", "flatten them")
    return text


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [part for part in level if isinstance(part, dict | list)]:
        depth += 1
        level = [item for part in level for item in (part.values() if isinstance(part, dict) else part)]
    return depth
