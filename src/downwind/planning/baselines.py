"""What a project is compared with: the tables that are live, a commit, or a release."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import ValidationError

from downwind.errors import UsageError
from downwind.project.definition import Definition
from downwind.project.loader import read_project
from downwind.project.project import PROJECT_FILE, Project
from downwind.project.table import Table
from downwind.project.variables import Overrides
from downwind.project.versions import Version, linked


@dataclass(frozen=True)
class Baseline:
    versions: Mapping[str, Version] = field(default_factory=dict)
    as_built: Mapping[str, Version] = field(default_factory=dict)
    """The same tables, each with the versions of its inputs that it was last built from."""
    other_checks: frozenset[str] = frozenset()
    """The tables whose checks or build settings are not the project's."""
    missing: frozenset[str] = frozenset()
    """Those that were published, and are gone."""
    unsound: Mapping[str, str] = field(default_factory=dict)
    """Those whose rows may differ for a reason that no definition shows, with that reason."""


def of_tables(project: Project, tables: Iterable[Table], timezone: str, env: str | None = None) -> Baseline:
    old = {table.name.removeprefix(f"{env}_" if env else ""): table for table in tables}
    definitions = {name: Definition.of(table, env) for name, table in old.items()}
    other_checks = set()
    for name in old.keys() & project.tables.keys():
        own, stored = project.tables[name].fingerprint, old[name].fingerprint
        if own.same_rows(stored.rows):
            definitions[name] = replace(definitions[name], rows=own.rows)
            other_checks |= set() if own.same(stored.rows, stored.checks) else {name}
    zone = project.settings.timezone
    unsound = dict.fromkeys(old if timezone != zone else (), f"the time zone changed from {timezone} to {zone}")
    return Baseline(linked(definitions), other_checks=frozenset(other_checks), unsound=unsound)


def of_release(project: Project, manifest: Mapping[str, Any]) -> Baseline:
    """Whichever Downwind wrote it."""

    def table(stored: dict[str, Any]) -> Table:
        # Format 1 has only the legacy hash.
        own = {"dialect": manifest["dialect"], "fingerprint": {"rows": stored.get("definition", "")}, **stored}
        try:
            return Table.model_validate({key: value for key, value in own.items() if key != "definition"})
        except ValidationError:
            return Table.model_validate({key: own[key] for key in ("name", "path", "fingerprint")})

    timezone = manifest.get("settings", {}).get("timezone", "UTC")
    return of_tables(project, map(table, manifest.get("tables", ())), timezone, manifest.get("env"))


def of_commit(project: Project, ref: str, overrides: Overrides) -> Baseline:
    """Tables that could not be read there count as changed."""
    with TemporaryDirectory(prefix="downwind-") as scratch:
        root = _checked_out(project.root, ref, Path(scratch), whole=project.dbt is not None)
        if not (root / PROJECT_FILE).is_file():
            return Baseline()
        old = read_project(root, overrides=replace(overrides, assignments=(), copy_of=project.root)).project
    return of_tables(project, old.tables.values(), old.settings.timezone)


def _checked_out(root: Path, ref: str, scratch: Path, *, whole: bool) -> Path:
    """Through an index of its own, so that the repository stays as it is. `whole` is more than the project's folder."""

    def git(*arguments: str, folder: Path = root, given: bytes = b"", fix: str | None = None) -> bytes:
        variables = {**os.environ, "GIT_INDEX_FILE": str(scratch / "index")}
        try:
            done = subprocess.run(["git", *arguments], cwd=folder, env=variables, input=given, capture_output=True)
        except FileNotFoundError:
            raise UsageError("`--against` needs git", "install it") from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ") or "git does not know it"
            raise UsageError(f"cannot read the project at `{ref}`: {said}", fix)
        return done.stdout

    places = git("rev-parse", "--show-toplevel", "--show-prefix", fix="use `--against` inside a git repository")
    top, inside = os.fsdecode(places).split("\n")[:2]
    fix = "name a branch, a tag or a commit that has been fetched"
    tree = git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{tree}}", fix=fix).decode().strip()
    git("read-tree", tree)
    files = git("ls-files", "-z", "--full-name", folder=Path(top) if whole else root)
    git("checkout-index", "-z", "--stdin", f"--prefix={scratch}/files/", folder=Path(top), given=files)
    return scratch / "files" / inside
