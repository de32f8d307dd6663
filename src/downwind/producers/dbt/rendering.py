"""dbt's SQL for one build: with its tables redirected, and rendered now where it could not be beforehand."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from sqlglot import exp

from downwind import sql
from downwind.errors import DownwindError
from downwind.files import write_atomically
from downwind.project.connections import Connections
from downwind.project.dbt import process
from downwind.project.dbt.description import hash_of, variables_hash
from downwind.project.dbt.folder import WORK_FOLDER, project_folder, unpack
from downwind.project.dbt.nodes import DbtProject
from downwind.project.dbt.profiles import Profile, read_profile
from downwind.project.dbt.text import Statement, statements, with_tables
from downwind.project.project import Project
from downwind.project.renderer import Renderer, StagedTable
from downwind.sql.query import Query
from downwind.warehouses.dialect import WarehouseDialect
from downwind.warehouses.protocol import Session

_PLAIN = (type(None), bool, int, float, str, bytes, Decimal, date, time, timedelta)


def dbt_project(project: Project) -> DbtProject:
    assert project.dbt is not None
    return project.dbt


def whole_profile(project: Project) -> Profile:
    """This machine's, with its secrets, if it has the same target; and otherwise the release's."""
    kept = Profile.model_validate(dbt_project(project).profile)
    assert project.settings.dbt is not None
    with suppress(DownwindError):
        if project.runs_locally:
            return read_profile(project.root, project.settings.dbt.model_copy(update={"target": kept.target}))
    return kept


@cache
def _quoted(name: str, dialect: WarehouseDialect) -> str:
    return dialect.render(sql.table(name))


@dataclass
class Rendering:
    project: Project
    warehouse_dialect: WarehouseDialect
    catalog: str
    """The warehouse's."""
    table: str | None = None
    """The one that is being built."""
    connections: Connections | None = None
    others: Mapping[str, StagedTable] = field(default_factory=dict)
    """Under `--no-publish`, the tables that were staged before it."""
    was_repeatable: bool = False
    """Whether what `ask` last gave came from the warehouse's answers alone."""
    _shapes: list[exp.Table] = field(default_factory=list)

    @property
    def dialect(self) -> str:
        return self.warehouse_dialect.name

    def text(self, text: str, staged: exp.Expr | None = None, qualifier: str | None = None) -> str:
        """`staged` is read and written in place of the table that is being built."""
        new = dict(self._redirects)
        lower = text.lower()
        for name, rows in self._stand_ins(staged).items():
            if name.partition(".")[2] in lower:
                own = self.warehouse_dialect.render(rows)
                own = own if isinstance(rows, exp.Table | exp.Subquery) else f"({own})"
                new |= {name: own, name.removeprefix(f"{self.project.env}_" if self.project.env else ""): own}
        return with_tables(text, self.project.dialect, self.catalog, new, qualifier)

    def query(self, text: str, renderer: Renderer, staged: exp.Expr | None = None) -> exp.Subquery:
        if self.dialect == self.project.dialect:
            return sql.parsed_select(self.text(text, staged))
        return renderer.query(Query(text, self.project.dialect), {str(self.table): staged} if staged else None)

    def start(self) -> process.Dbt:
        if self.dialect != self.project.dialect:
            message = f"dbt must render this for {self.project.dialect}, and cannot ask another kind of warehouse"
            raise DownwindError(message, "leave out `--warehouse`, or name one of the same kind")
        project, own, settings = self.project, dbt_project(self.project), self.project.settings.dbt
        assert settings is not None
        folder = project_folder(project.root, settings) if self._is_in_place else self._work / "project"
        if not self._is_in_place:
            unpack(project.kept_files / str(own.archive), folder)
        profiles = Profile.model_validate(own.profile).for_rendering(self.catalog)
        # Paths in a Python model or a materialization count from the dbt project's real folder, where there is one.
        cwd = project_folder(project.root, settings) if project.runs_locally else folder
        return process.started(
            process.Launch(project.root, settings, folder, self._work, profiles, own.vars, own.digest, cwd)
        )

    def may_need_dbt(self, node_id: str) -> bool:
        """Whether it has no rendering that may still hold."""
        return not any(self._kept(node_id).glob("*.json"))

    def ask(self, session: Session, request: Mapping[str, Any], staged: exp.Expr | None = None, run: Any = None) -> Any:
        """dbt is left alone where the warehouse gives the answers that it gave last time, and nothing else counted.

        `run` takes the statements of dbt's that are not queries.
        """
        request = {**request, "schemas": self.schemas, "staged": sorted(self._stand_ins(staged))}
        own = dbt_project(self.project)
        facts = own.digest, own.version, variables_hash(own.variables), self.catalog, {**request, "now": None}
        file, asked, only_read = self._kept(request["id"]) / f"{hash_of(*facts)}.json", [], True

        def answer(kind: str, text: str = "") -> Any:
            nonlocal only_read
            if kind == "profile":
                return self.profile()
            found: Any = self._shape(session, text, self._stand_ins(staged)[text]) if kind == "shape" else ([], [])
            for statement in statements(text, self.project.dialect) if kind == "query" else ():
                only_read = only_read and statement.is_a_query
                found = self._run(session, statement, staged, run)
            asked.append([kind, text, hash_of(found)])
            return found

        try:
            with suppress(OSError, ValueError, KeyError, DownwindError):
                kept = json.loads(file.read_bytes())
                if all(hash_of(answer(kind, text)) == seen for kind, text, seen in kept["asked"]):
                    self.was_repeatable = True
                    return kept["rendered"]
            asked.clear()
            found = self.start().ask(request, answer)
        finally:
            while self._shapes:
                with suppress(DownwindError):  # The error that led here may have ended the transaction.
                    session.execute(sql.drop(self._shapes.pop()))
        self.was_repeatable = found["repeatable"] and only_read
        with suppress(OSError):
            if self.was_repeatable:
                write_atomically(file, json.dumps({"asked": asked, "rendered": found["rendered"]}), mode=0o600)
        return found["rendered"]

    def profile(self) -> dict[str, Any]:
        connections = self.connections or Connections(self.project.root, self.project.settings)
        return whole_profile(self.project).signed_in(connections.warehouse(), self.project.root)

    @cached_property
    def schemas(self) -> dict[str, str]:
        """For each table that an environment has, its schema there."""
        return {name.lower(): own.partition(".")[0] for name, own in self.project.redirects.items() if own != name}

    @cached_property
    def _redirects(self) -> dict[str, str]:
        return {
            name.lower(): _quoted(own, self.warehouse_dialect)
            for name, own in self.project.redirects.items()
            if own != name
        }

    @property
    def _is_in_place(self) -> bool:
        """A release has its own copy of the dbt project, which later edits leave alone."""
        return self.project.kept_files == self.project.root and self.project.runs_locally

    @property
    def _work(self) -> Path:
        if self._is_in_place:
            return self.project.root / WORK_FOLDER
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return cache / "downwind" / f"dbt-{dbt_project(self.project).digest}"

    def _kept(self, node_id: str) -> Path:
        """On one machine, `run` and the tasks of a release share them."""
        work = self.project.root / WORK_FOLDER if self.project.runs_locally else self._work
        return work / "renderings" / dbt_project(self.project).digest / hash_of(node_id)

    def _run(self, session: Session, statement: Statement, staged: exp.Expr | None, run: Any) -> Any:
        if run and not statement.is_a_query:
            run(statement)
            return [], []
        columns, rows = session.ask(self.text(statement.text, staged))
        return columns, [tuple(map(_plain, row)) for row in rows]

    def _stand_ins(self, staged: exp.Expr | None) -> dict[str, exp.Expr]:
        own = {str(self.table).lower(): staged} if staged is not None else {}
        return {name.lower(): other.rows for name, other in self.others.items()} | own

    def _shape(self, session: Session, of: str, staged: exp.Expr) -> tuple[str | None, str]:
        """An empty table like the staged rows, which dbt's adapter can look up in the catalog."""
        name, temporary = f"shape${hash_of(of)}", session.dialect.temp_schema
        table = (
            sql.table(f"{temporary}.{name}") if temporary else session.dialect.scratch(of, "shape", hash_of(self.table))
        )
        if table not in self._shapes:
            session.stage(table, sql.select(staged).limit(0))
            self._shapes.append(table)
        return None if temporary else table.db or None, table.name


def _plain(value: object) -> object:
    """As a type that dbt's own Python is sure to have."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return value if isinstance(value, _PLAIN) else str(value)
