"""A valid project: its settings and its graph of tables."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from sqlglot import exp

from downwind.errors import UsageError, suggest
from downwind.project.dbt.nodes import DbtProject
from downwind.project.settings import ProjectSettings
from downwind.project.table import Table
from downwind.sql.names import TableNames

PROJECT_FILE = "downwind.yml"
WAREHOUSE_VARIABLE = "DOWNWIND_WAREHOUSE"


@dataclass(frozen=True)
class Project:
    root: Path
    settings: ProjectSettings
    dialect: str
    tables: Mapping[str, Table]
    """Each comes after the tables that it reads."""
    kept_files: Path
    """Where `on_change` and Python sources find their files: the project's folder, or a release's copy."""
    catalog: str | None = None
    """How the SQL names its own warehouse, in three-part names."""
    warehouse_overridden: bool = False
    """`settings.warehouse` was given on the command line, in place of the project's own."""
    keeps_data: bool = False
    """Every source finds its own files in `kept_files`, as in a release that `deploy` wrote."""
    runs_locally: bool = True
    """Its tasks run on this machine, where they have the project's folder."""
    one_machine: bool = False
    """Whoever deployed it says that all its tasks run on one, whatever the executor."""
    env: str | None = None
    """The prefix that its name, its schemas and its log have."""
    redirects: Mapping[str, str] = field(default_factory=dict)
    """In an environment: for each of production's tables, the table that SQL reads when it names that one."""
    dbt: DbtProject | None = None

    @property
    def name(self) -> str:
        return self.settings.name

    @cached_property
    def children(self) -> Mapping[str, list[str]]:
        children: dict[str, list[str]] = {name: [] for name in self.tables}
        for table in self.tables.values():
            for name in table.reads:
                children[name].append(table.name)
        return children

    @cached_property
    def checking_ancestors(self) -> Mapping[str, list[str]]:
        """For each table, those that have a check which runs after it."""
        found: dict[str, list[str]] = {name: [] for name in self.tables}
        for table in self.tables.values():
            for name in table.checked_after & found.keys():
                found[name].append(table.name)
        return found

    @cached_property
    def views(self) -> frozenset[str]:
        return frozenset(name for name, table in self.tables.items() if table.is_view)

    @cached_property
    def collated(self) -> Mapping[str, str]:
        """Each table whose columns may have a collation, which no type shows, with the model that gives it."""
        found: dict[str, str] = {}
        for name, table in self.tables.items():
            collates = re.search(r"(?i)\bcollate\b", table.sql or "") or (table.dbt and table.dbt.may_collate)
            own = name if collates else None
            if origin := own or next((found[other] for other in table.query_reads if other in found), None):
                found[name] = origin
        return found

    def through_views(self, names: Iterable[str]) -> list[str]:
        """These tables, and all that the views among them read."""
        return sorted(_reach(names, lambda name: self.tables[name].query_reads if name in self.views else ()))

    def followers(self, name: str) -> list[str]:
        """The tables that use the record of a table's changes, reading it themselves or through views."""
        readers = _reach(self.children[name], lambda other: self.children[other] if other in self.views else ())
        return sorted(other for other in readers if self.tables[other].follows_changes)

    @cached_property
    def names(self) -> TableNames:
        return TableNames(self.redirects or self.tables, self.dialect, self.catalog)

    def table_named(self, node: exp.Table) -> str | None:
        """The table that a name in the project's SQL stands for, unless it is external."""
        name = self.names.table(node)
        return name and self.redirects.get(name, name)

    @property
    def pools(self) -> set[str]:
        return {table.pool for table in self.tables.values() if table.pool}

    def keeps(self, table: Table) -> bool:
        """Whether a release has the table's files."""
        return bool(table.own_files) and (table.on_change or self.keeps_data)

    def table(self, name: str) -> Table:
        if name not in self.tables:
            raise UsageError(f"the project has no table `{name}`", suggest(name, self.tables))
        return self.tables[name]

    def downstream(self, names: Iterable[str]) -> set[str]:
        return _reach(names, self.children.__getitem__)

    def upstream(self, names: Iterable[str]) -> set[str]:
        return _reach(names, lambda name: self.tables[name].reads)


def _reach(names: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(names)
    pending = list(found)
    while pending:
        new = [name for name in neighbours(pending.pop()) if name not in found]
        found.update(new)
        pending.extend(new)
    return found


def find_root(start: Path | None = None) -> Path:
    """The project's folder: `start` itself, or else the current folder or its nearest parent that is one."""
    here = (start or Path.cwd()).resolve()
    for folder in [here] if start else [here, *here.parents]:
        if (folder / PROJECT_FILE).is_file():
            return folder
    raise UsageError(
        f"no {PROJECT_FILE} in {here}{'' if start else ' or above it'}",
        "pass `--project DIR`, or start a project with `downwind init`",
    )
