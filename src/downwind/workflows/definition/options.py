"""Checks a step's `with` as far as its values are known before it runs."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from downwind.errors import UsageError
from downwind.workflows.definition.plan import PlannedStep
from downwind.workflows.definition.schema import FIELD_PLACES
from downwind.workflows.expressions import ExpressionValues, Reference, references
from downwind.workflows.faults import Fault, JsonPath, fault, from_pydantic, place_of
from downwind.workflows.plugins import FieldRole, field_names, fields_with_role


def option_faults(step: PlannedStep, params: Mapping[str, Any], model: Any) -> list[Fault]:
    """An option that uses a parameter missing from `params`, or a step's output, is checked only when it runs."""
    under = (*step.place, "with")
    literal, kept = (
        [*fields_with_role(model, FieldRole.CONNECTION), *fields_with_role(model, FieldRole.TABLE)],
        fields_with_role(model, FieldRole.UNEXPANDED),
    )
    if named := [name for name in literal if references(step.options.get(name))]:
        return [fault((*under, name), "it cannot hold an expression", "write the name itself") for name in named]

    known, unknown, faults = ExpressionValues(params), set[JsonPath](), list[Fault]()

    def is_known(reference: Reference) -> bool:
        return reference.path[0] == "iteration" or (reference.path[0] == "params" and reference.path[1] in params)

    def expand(value: Any, place: JsonPath) -> Any:
        if isinstance(value, dict):
            return {key: expand(item, (*place, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [expand(item, (*place, index)) for index, item in enumerate(value)]
        if not faults and all(map(is_known, references(value))):
            try:
                return known.expand(value)
            except UsageError as error:
                faults.append(fault((*under, *place), error.problem.message, error.problem.fix))
        unknown.add(place)
        return value

    values = {name: value if name in kept else expand(value, (name,)) for name, value in step.options.items()}
    try:
        model.model_validate(values)
    except ValidationError as error:
        certain = (e for e in error.errors() if e["type"] == "extra_forbidden" or place_of(e, values) not in unknown)
        return faults or from_pydantic(certain, values, under, field_names(model), FIELD_PLACES)
    return faults
