"""What dbt says of its project. It is kept, and dbt is asked again only when something that it read has changed."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from downwind.errors import DownwindError
from downwind.files import digest, write_atomically
from downwind.project.dbt import process
from downwind.project.dbt.folder import WORK_FOLDER, borrow_packages, project_files, project_folder, read_yaml
from downwind.project.dbt.profiles import Profile, read_profile
from downwind.project.dbt.settings import DbtSettings
from downwind.project.dbt.text import dotted_names, statements
from downwind.project.project import PROJECT_FILE

Description = dict[str, Any]

_RENDERED = ("key", "late", "volatile", "error", "seen", "writes", "rendered")
_MAY_WRITE = re.compile(r"\b(insert|update|delete|merge|truncate|copy|alter|create|drop)\b", re.IGNORECASE)


def hash_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def variables_hash(names: Iterable[str]) -> str:
    return hash_of({name: os.environ.get(name) for name in names})


@dataclass(frozen=True)
class DbtSource:
    """A dbt project as its files are now."""

    root: Path
    settings: DbtSettings
    dialect: str
    catalog: str | None
    assigned: Mapping[str, str]
    """The values of `--var`, as YAML."""
    home: Path
    """`root`; or, if that is a checkout of a commit, the real one, from which dbt and its profile are found."""

    @cached_property
    def folder(self) -> Path:
        folder = project_folder(self.root, self.settings)
        if self.home != self.root:
            borrow_packages(folder, project_folder(self.home, self.settings))
        return folder

    @property
    def work(self) -> Path:
        return self.root / WORK_FOLDER

    @cached_property
    def files(self) -> dict[str, Path]:
        return project_files(self.folder)

    @cached_property
    def profile(self) -> Profile:
        return read_profile(self.home, self.settings).without_secrets()

    @cached_property
    def vars(self) -> str:
        typed = read_yaml(self.root / PROJECT_FILE)["dbt"].get("vars") if self.settings.vars else {}
        try:
            values = {**typed, **{name: yaml.safe_load(text) for name, text in self.assigned.items()}}
        except yaml.YAMLError:
            raise DownwindError("a value of `--var` is not valid YAML", "put it in quotes", file="--var") from None
        return yaml.safe_dump(values, default_flow_style=True, width=1 << 30).strip() if values else ""

    @cached_property
    def digest(self) -> str:
        return hash_of(self._digests, self.profile.model_dump(), self.vars, self.settings.select, self.settings.exclude)

    def path(self, file: str) -> str:
        """From Downwind's folder, for a path from dbt's."""
        return os.path.relpath(self.folder / file, self.root)

    def state(self) -> str:
        """Differs once the description may."""
        return self._state(self._stamp())

    def described(self) -> tuple[Description, str]:
        """With the state that it is of."""
        kept: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            kept = json.loads((self.work / "description.json").read_bytes())
        # What another version of Downwind kept may have other keys.
        old = kept.get("description", {}) if kept.get("code") == _own_code() else {}
        # A seed's rows are written when it is rendered.
        lost = {node["id"] for node in old.get("nodes", ()) if not self._has_rows(node)}
        if old and kept.get("state") == self.state() and not lost:
            return old, kept["state"]
        parts = [part for key in ("nodes", "tests") for part in old.get(key, ()) if part.get("key")]
        earlier = {part["id"]: {key: part[key] for key in _RENDERED} for part in parts if part["id"] not in lost}
        try:
            description = self._ask(earlier)
            stamp = {"variables": description["variables"], "executable": self._executable()}
            write_atomically(self.work / "stamp.json", json.dumps(stamp))
            kept = {"state": self._state(stamp), "code": _own_code(), "description": description}
            write_atomically(self.work / "description.json", json.dumps(kept), mode=0o600)
        except OSError as error:
            message = f"cannot keep dbt's rendering in {self.work}: {error.strerror}"
            raise DownwindError(message, "make the project's folder writable") from None
        return description, kept["state"]

    def _ask(self, earlier: Mapping[str, Any]) -> Description:
        write_atomically(self.work / ".gitignore", "*\n")
        shutil.rmtree(self.work / "renderings", ignore_errors=True)
        profiles, settings = self.profile.for_rendering(self.catalog), self.settings
        launch = process.Launch(
            self.home, settings, self.folder, self.work, profiles, self.vars, self.digest, self.folder
        )
        real = {os.path.relpath(path.resolve(), self.folder): self._digests[name] for name, path in self.files.items()}
        request = {"do": "describe", "select": settings.select, "exclude": settings.exclude, "work": str(self.work)}
        found: Description = process.started(launch).ask(
            {**request, "digests": real | self._digests, "earlier": earlier}
        )
        for part in (part for key in ("nodes", "tests", "on_run_start", "on_run_end") for part in found[key]):
            if "seen" in part and "writes" not in part:
                part["writes"] = sorted(self._written_by(part["seen"]))
                # The texts themselves may hold a secret.
                part["seen"] = sorted(self._names_in(part["seen"], found["database"]))
        return found

    def _names_in(self, texts: Iterable[str], catalog: str) -> set[str]:
        names: set[str] = set()
        for text in (text for text in texts if "." in text):
            with suppress(DownwindError):  # The warehouse will say what is wrong with it.
                names |= dotted_names(text, self.dialect, catalog)
        return names

    def _written_by(self, texts: Iterable[str]) -> set[str]:
        names: set[str] = set()
        for text in filter(_MAY_WRITE.search, texts):
            with suppress(DownwindError):
                names.update(
                    name for own in statements(text, self.dialect) if own.kind == "rows" for name in own.targets
                )
        return names

    def _has_rows(self, node: Mapping[str, Any]) -> bool:
        return "rows_file" not in node or not node.get("rendered") or (self.work / node["rows_file"]).is_file()

    @cached_property
    def _digests(self) -> dict[str, str]:
        try:
            return {name: digest(path) for name, path in self.files.items()}
        except OSError as error:
            file = os.path.relpath(error.filename, self.root)
            raise DownwindError(f"cannot read the file: {error.strerror}", "make it readable", file=file) from None

    def _stamp(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            return dict(json.loads((self.work / "stamp.json").read_bytes()))
        return {"variables": [], "executable": None}

    def _executable(self) -> list[object] | None:
        found = process.find_executable(self.home, self.settings)
        return [found, Path(found).stat().st_mtime_ns] if found else None

    def _state(self, stamp: Mapping[str, Any]) -> str:
        # Where dbt is not installed, what it said before still stands.
        executable = self._executable() or stamp["executable"]
        return hash_of(self.digest, self.catalog, executable, variables_hash(stamp["variables"]), _own_code())


def _own_code() -> list[str]:
    return [digest(file) for file in sorted(Path(__file__).parent.rglob("*.py"))]
