"""`downwind init`."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from downwind.cli.ci_files import Service, pipeline
from downwind.cli.dbt_init import project_file
from downwind.cli.output import console, print_json
from downwind.errors import UsageError, listed
from downwind.files import write_atomically
from downwind.project.project import PROJECT_FILE
from downwind.project.project_file import load_settings

_TEMPLATE = Path(__file__).with_name("starter")
_IGNORED = ".downwind/\nwarehouse.duckdb*\n"
_DBT_IN_CI = "in each CI job, install dbt in an environment of its own, run `dbt deps`, and set DOWNWIND_DBT"
_COMPARE = {"compare-dbt": "builds it both ways in scratch schemas, and compares every table"}
_COMMANDS = {"run": "builds it now", "up": "keeps it built, on Airflow"}


def init(folder: Path, ci: Service | None, as_json: bool, dbt: Mapping[str, str | None] | None = None) -> None:
    """`dbt` has the options for a dbt project, if the project is to be one."""
    is_new = bool(dbt) or not (ci and (folder / PROJECT_FILE).exists())
    name = _name_for(folder) if is_new else load_settings(folder.resolve()).name
    files, steps = (_starter(folder, name), _first_steps(folder, _COMMANDS)) if is_new else ({}, [])
    if dbt:
        name, text, first = project_file(folder.resolve(), dbt)
        files, steps = {folder / PROJECT_FILE: text}, [*first, *_first_steps(folder, _COMPARE | _COMMANDS)]
    if ci:
        found = pipeline(ci, folder, name)
        files, steps = files | found.files, steps + found.steps + ([_DBT_IN_CI] if dbt else [])
    names = {file: os.path.relpath(file.parent.resolve() / file.name, folder.resolve()) for file in files}
    if taken := [names[file] for file in files if os.path.lexists(file)]:
        fix = "give `init` another folder" if is_new else "move it away to have a new one written"
        raise UsageError(f"{folder.resolve()} already has {listed(taken)}", fix)
    try:
        for file, text in files.items():
            write_atomically(file, text)
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}", "give `init` another folder") from None

    out = console(stderr=as_json)
    out.print(f"{'Wrote' if is_new else 'Added to'} the project {name}:\n" + "".join(f"  {file}\n" for file in files))
    out.print("Next:" + "".join(f"\n  {step}" for step in steps))
    if as_json:
        print_json({"name": name, "folder": str(folder.resolve()), "files": list(names.values())})


def _name_for(folder: Path) -> str:
    return re.sub(r"[^a-z0-9]+", "_", folder.resolve().name.lower()).strip("_")[:63] or "warehouse"


def _starter(folder: Path, name: str) -> dict[Path, str]:
    files = {str(path.relative_to(_TEMPLATE)): path.read_text() for path in sorted(_TEMPLATE.rglob("*.*"))}
    files[PROJECT_FILE] = files[PROJECT_FILE].replace("starter", name if name != "null" else json.dumps(name), 1)
    if not (folder / ".gitignore").exists():
        files[".gitignore"] = _IGNORED
    return {folder / file: text for file, text in files.items()}


def _first_steps(folder: Path, commands: Mapping[str, str]) -> list[str]:
    enter = [] if folder == Path() else [f"cd {shlex.quote(str(folder))}"]
    width = max(map(len, commands))
    return [*enter, *(f"downwind {name:{width}}    {effect}" for name, effect in commands.items())]
