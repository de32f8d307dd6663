"""Checks, when a workflow is posted, that those which its `workflow` steps name can be run from it."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache

from sqlalchemy import Connection

from downwind.errors import UsageError, suggest
from downwind.workflows import limits
from downwind.workflows.definition.plan import PlannedStep, WorkflowPlan
from downwind.workflows.faults import RefusedError, fault, quoted, refusal
from downwind.workflows.store.names import named
from downwind.workflows.store.versions import plan_of

Alongside = Mapping[str, Collection[str]]
"""The parameters of each workflow that is about to be stored too, by its name."""

TOO_DEEP = f"workflows may run one another at most {limits.WORKFLOW_DEPTH} deep"


def check_sub_workflows(
    db: Connection, client: str, plan: WorkflowPlan, name: str, workflow_id: str | None, alongside: Alongside
) -> None:
    """They may change afterwards, so a run checks again as it starts each."""

    @cache
    def parameters_of(wanted: str, depth: int) -> Collection[str]:
        if depth > limits.WORKFLOW_DEPTH:
            raise UsageError(TOO_DEEP, "merge two of them")
        if wanted in alongside and wanted != name:
            return alongside[wanted]
        row = None if wanted == name else named(db, client, wanted)
        if row is None or row.id == workflow_id or row.name == name:
            raise UsageError("the workflow would run itself", "to repeat steps, use `repeat_until` or `for_each`")
        found = plan_of(db, row.id, row.version)
        for step in _calls(found):
            parameters_of(str(step.options["workflow"]), depth + 1)
        return found.params

    for step in _calls(plan):
        place, given = (*step.place, "with"), step.options.get("params", {})
        try:
            declared = parameters_of(str(step.options["workflow"]), 1)
        except UsageError as error:
            is_missing = isinstance(error, RefusedError) and error.status == 404
            fix = "create it first, with a `manual` trigger" if is_missing else error.problem.fix
            raise refusal([fault((*place, "workflow"), error.problem.message, fix)]) from None
        for key in sorted(given.keys() - set(declared)) if isinstance(given, dict) else ():
            fix = suggest(key[:100], declared) if declared else "that workflow declares none"
            raise refusal([fault((*place, "params", key), f"unknown parameter {quoted(key)}", fix)])


def _calls(plan: WorkflowPlan) -> Iterator[PlannedStep]:
    return (step for step in plan.steps.values() if step.in_service and step.type == "workflow")
