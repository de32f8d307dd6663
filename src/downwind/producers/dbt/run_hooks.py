"""A dbt project's `on-run-start` and `on-run-end`."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from downwind.errors import DownwindError
from downwind.producers.dbt.hooks import HookRunner
from downwind.producers.dbt.rendering import Rendering, dbt_project
from downwind.producers.dbt.session import set_up
from downwind.project.connections import Connections
from downwind.project.dbt.nodes import RunHook
from downwind.project.dbt.text import Statement, statements
from downwind.project.project import Project
from downwind.warehouses.protocol import Warehouse

Outcome = tuple[str, str, float]
"""A node's id, its status, and the seconds that it took."""


class RunHooks:
    def __init__(self, project: Project, warehouse: Warehouse, connections: Connections):
        self._project, self._warehouse, self._dbt = project, warehouse, dbt_project(project)
        self._rendering = Rendering(project, warehouse.dialect, warehouse.catalog, connections=connections)

    def start(self, names: Collection[str]) -> None:
        """The schemas of dbt's tables among these are made first, as dbt makes them."""
        tables = (self._project.tables[name] for name in names)
        self._run(self._dbt.on_run_start, schemas={table.schema_name for table in tables if table.dbt})

    def set_up_process(self) -> None:
        """A warehouse that runs inside the process has none of what another process loaded, attached or set."""
        if self._warehouse.capabilities.single_writer:
            self._run(self._dbt.on_run_start, only=lambda statement: statement.sets_up_the_process)

    def end(self, results: Mapping[str, tuple[str, float]]) -> None:
        """`results` has each table's status and seconds."""
        nodes = {name: node.id for name in results if (node := self._project.tables[name].dbt)}
        self._run(self._dbt.on_run_end, outcomes=[(node, *results[name]) for name, node in nodes.items()])

    def _run(
        self,
        hooks: Sequence[RunHook],
        schemas: Collection[str] = (),
        outcomes: Sequence[Outcome] = (),
        only: Callable[[Statement], bool] = lambda statement: True,
    ) -> None:
        if not hooks:
            return
        runner = HookRunner(self._rendering, False, [])
        with self._warehouse.session("running dbt's hooks") as session:

            def run(statement: Statement) -> None:
                if only(statement):
                    runner.run(session, statement)

            set_up(session, self._project)
            for schema in schemas:
                session.create_schema(schema)
            for hook in hooks:
                try:
                    results = outcomes if hook.reads_results else self._one_for_each_schema(outcomes)
                    request = {"do": "run_hook", "id": hook.id, "results": list(results)}
                    text = self._rendering.ask(session, request, run=run) if hook.sql is None else hook.sql
                    for statement in statements(text, self._project.dialect):
                        run(statement)
                except DownwindError as error:
                    error.problem = replace(error.problem, file=hook.file)
                    raise
        for note in runner.notes:
            logging.getLogger("downwind").warning("In dbt_project.yml, %s.", note)

    def _one_for_each_schema(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """They give a hook the same `schemas`, and let one rendering serve later runs."""
        schemas = {table.dbt.id: table.schema_name for table in self._project.tables.values() if table.dbt}
        built = {schemas[name] for name, status, _ in outcomes if status == "published"}
        standing = {schema: name for name, schema in schemas.items() if schema in built}
        return [(name, "published", 0) for name in sorted(standing.values())]
