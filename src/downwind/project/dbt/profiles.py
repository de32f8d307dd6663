"""dbt's profile: finding its target, keeping its secrets back, and pointing it at Downwind's warehouse."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from downwind.errors import DownwindError, suggest
from downwind.project.connection import Connection
from downwind.project.dbt.folder import DBT_PROJECT_FILE, project_folder, read_yaml
from downwind.project.dbt.settings import DbtSettings
from downwind.project.dbt.templates import UnsetVariableError, rendered
from downwind.project.values import Settings

PROFILES_FILE = "profiles.yml"

_SECRET_KEY = re.compile(
    r"pass|pwd|secret|token|key(?!file$|_path$)|credential|connection_string|header", re.IGNORECASE
)
_SECRET_VALUE = re.compile(r"(pass\w*|pwd|secret\w*|token|key|sig)\s*=\s*[^\s{]|://[^/@\s]*:[^/@{]+@", re.IGNORECASE)
_ONLY_A_VARIABLE = re.compile(r"""\s*\{\{\s*env_var\(\s*['"]\w+['"]\s*\)\s*(\|\s*\w+\s*)*\}\}\s*""")
_ALIASES = {"pass": "password", "dbname": "database", "project": "database", "dataset": "schema", "username": "user"}
_SERVER = {"host": "unknown", "port": 5432, "user": "unknown", "password": "", "database": "unknown"}
_REQUIRED: dict[str, dict[str, Any]] = {
    "postgres": _SERVER,
    "redshift": _SERVER,
    "snowflake": {"account": "unknown", "user": "unknown", "password": "unknown", "database": "unknown"},
    "bigquery": {"method": "oauth", "database": "unknown"},
}


class Profile(Settings):
    """One target, as it was typed: its `env_var` calls are read where it is used."""

    name: str
    target: str
    fields: dict[str, Any]

    @property
    def adapter(self) -> str:
        return str(rendered(self.fields.get("type")))

    def without_secrets(self) -> "Profile":
        return self.model_copy(update={"fields": _without_secrets(self.fields)})

    def for_rendering(self, catalog: str | None) -> dict[str, Any]:
        """As profiles.yml. Rendering signs in nowhere, so what it lacks for that is made up."""
        fields = dict(_REQUIRED.get(self.adapter, {}))
        for key, value in _without_secrets(self.fields).items():
            try:
                rendered(value)
            except UnsetVariableError:
                if key == "schema":
                    raise
            else:
                fields[key] = value
        if catalog and self.adapter != "duckdb":
            fields["database"] = catalog
        elif catalog and PurePath(rendered(fields.get("path", ""))).stem != catalog:
            fields |= {"path": f"{catalog}.duckdb", "database": catalog}
        return {self.name: {"target": self.target, "outputs": {self.target: fields}}}

    def signed_in(self, connection: Connection, root: Path) -> dict[str, Any]:
        """The target's fields, for the warehouse that Downwind builds in."""
        if connection.kind == "duckdb":
            others = {key: value for key, value in self.fields.items() if key != "database"}
            return {**others, "path": str(root / connection.path)}
        if connection.kind not in ("postgres", "redshift"):
            return self.fields
        own = {"host": connection.host, "port": connection.port, "user": connection.user, "database": connection.path}
        known = {key: value for key, value in {**own, "password": connection.password}.items() if value}
        return {"host": "localhost", "port": 5432, "password": "", **self.fields, **known}


def read_profile(root: Path, settings: DbtSettings) -> Profile:
    folder = project_folder(root, settings)
    name = os.environ.get("DBT_PROFILE") or str(rendered(read_yaml(folder / DBT_PROJECT_FILE).get("profile")))
    chosen = settings.profiles_dir or os.environ.get("DBT_PROFILES_DIR")
    places = [root / Path(chosen).expanduser()] if chosen else list(dict.fromkeys([folder, root, Path.home() / ".dbt"]))
    file = next((place / PROFILES_FILE for place in places if (place / PROFILES_FILE).is_file()), None)
    if file is None:
        message = f"there is no {PROFILES_FILE} in {' or '.join(map(str, places))}"
        raise DownwindError(message, "name its folder: `--profiles-dir` for `init`, `dbt.profiles_dir` in downwind.yml")
    profiles = read_yaml(file)
    if not isinstance(profile := profiles.get(name), dict):
        raise DownwindError(f"there is no profile `{name}`", suggest(name, map(str, profiles)), file=str(file))
    target = settings.target or os.environ.get("DBT_TARGET") or str(rendered(profile.get("target", "default")))
    outputs = {str(key): value for key, value in (profile.get("outputs") or {}).items()}
    if not isinstance(fields := outputs.get(target), dict):
        raise DownwindError(f"the profile `{name}` has no target `{target}`", suggest(target, outputs), file=str(file))
    return Profile(name=name, target=target, fields={_ALIASES.get(key, key): value for key, value in fields.items()})


def with_password(connection: Connection, root: Path, settings: DbtSettings) -> Connection:
    """A password that is typed into the profile stays there. It is used only for that profile's server and user."""
    with suppress(DownwindError):  # A worker may have no profile.
        fields = read_profile(root, settings).fields
        host, user, password = (rendered(fields.get(key)) for key in ("host", "user", "password"))
        host = host or rendered(fields.get("account"))
        if password and (str(host).lower(), str(user)) == (connection.host.lower(), connection.user):
            return replace(connection, password=str(password))
    return connection


def signs_in_by_profile(url: str, root: Path, settings: DbtSettings) -> bool:
    """Whether a URL as it is typed has a user and no password, where the profile has one."""
    with suppress(DownwindError):
        return bool(re.match(r"\w+://[^:/@]+@", url) and read_profile(root, settings).fields.get("password"))
    return False


def _without_secrets(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_secrets(item) for key, item in value.items() if not _is_secret(str(key), item)}
    if isinstance(value, list):
        return [_without_secrets(item) for item in value if not _is_secret("", item)]
    return value


def _is_secret(key: str, value: Any) -> bool:
    if isinstance(value, Mapping | list | bool) or _ONLY_A_VARIABLE.fullmatch(str(value)):
        return False
    return bool(_SECRET_KEY.search(key) or _SECRET_VALUE.search(str(value)))
