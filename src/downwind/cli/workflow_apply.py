"""Checks the files of `downwind workflows apply` together, and puts each after the workflows that it runs."""

import json
from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from downwind.cli import workflow_client_output as output
from downwind.cli.output import print_problems
from downwind.cli.workflow_client import Json, RefusedRequestError, ServiceClient
from downwind.cli.workflow_files import JsonFile, read_json_file
from downwind.errors import InvalidProjectError, Problem, UsageError, count


class InvalidWorkflowsError(InvalidProjectError):
    def __init__(self, problems: Sequence[Problem]):
        super().__init__(problems)
        self.problem = Problem(f"found {count(len(problems), 'error')}")


def checked_files(client: ServiceClient, paths: Sequence[Path]) -> list[tuple[Path, Json, Json | None]]:
    """Each file's workflow, and the one that has its name now."""
    files: dict[Path, JsonFile] = {}
    by_name: dict[str, Path] = {}
    errors: dict[Path, list[Problem]] = {path: [] for path in paths}
    for path, own in errors.items():
        try:
            file = files[path] = read_json_file(path)
        except UsageError as error:
            own.append(error.problem)
            continue
        name = _field(file.data, "name", str)
        if name and by_name.setdefault(name, path) != path:
            own.append(file.problem("$.name", f"{by_name[name]} has this name too", "rename one of them"))

    order = TopologicalSorter[Path](dict.fromkeys(files, ()))
    for path, file in files.items():
        called = {name: by_name[name] for name in _sub_workflows(file.data) if by_name.get(name, path) != path}
        order.add(path, *called.values())
        alongside = {name: list(_field(files[other].data, "params", dict)) for name, other in called.items()}
        errors[path] += _problems(client, file, alongside)
    try:
        in_order = list(order.static_order())
    except CycleError as error:
        circle = error.args[1][::-1]
        message = f"the workflow would run itself: {' runs '.join(map(str, circle))}"
        errors[circle[0]].append(files[circle[0]].problem("$", message, "remove one of these `workflow` steps"))
    if problems := [problem for own in errors.values() for problem in own]:
        raise InvalidWorkflowsError(problems)
    return [(path, files[path].data, client.named(files[path].data["name"])) for path in in_order]


def _problems(client: ServiceClient, file: JsonFile, alongside: Mapping[str, list[str]]) -> list[Problem]:
    query = {"alongside": json.dumps(alongside) if alongside else None}
    try:
        # Without a body, the service would take null for an empty object.
        answer = client.call("POST", "workflows", "validate", body=file.data or {}, query=query)
    except RefusedRequestError as error:
        if not error.faults and error.status != 413:
            raise
        whole = {"path": "$", "message": error.problem.message, "fix": error.problem.fix}
        return [file.problem(**fault) for fault in error.faults or [whole]]
    print_problems(output.as_warning(file.problem(**warning)) for warning in answer["warnings"])
    return []


def _sub_workflows(member: Any) -> Iterator[str]:
    if _field(member, "type", str) == "workflow":
        yield _field(_field(member, "with", dict), "workflow", str)
    for inner in (*_field(member, "steps", list), *_field(member, "finally", list)):
        yield from _sub_workflows(inner)


def _field(data: Any, name: str, kind: type) -> Any:
    """Empty if it is missing or of another kind, which is for the service to report."""
    return data[name] if isinstance(data, dict) and isinstance(data.get(name), kind) else kind()
