"""Builds a dbt project with dbt and with Downwind, each from nothing, and compares what they made.

Both build in the same environment, one after the other, as a table's name can reach its rows.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from sqlglot import exp

from downwind import sql
from downwind.changes.comparison import Comparison, compare_tables
from downwind.errors import DownwindError
from downwind.producers.dbt.delegated import build_with_dbt
from downwind.producers.dbt.rendering import Rendering
from downwind.producers.dbt.run_hooks import RunHooks
from downwind.project.dbt.text import names_in_a_string
from downwind.project.environments import prefixed
from downwind.project.project import Project
from downwind.project.table import Table
from downwind.runner.attempt import Options
from downwind.runner.context import BuildContext
from downwind.runner.result import Result
from downwind.runner.runner import build_tables
from downwind.runner.selection import Environment
from downwind.warehouses.protocol import Session

OURS, THEIRS = "compare_downwind", "compare_dbt"


@dataclass
class Verdict:
    name: str
    comparison: Comparison | None = None
    """From dbt's table to Downwind's. None unless both were built."""
    errors: dict[str, str] = field(default_factory=dict)
    """Why `dbt` or `downwind` did not build it."""
    is_reordered: bool = False
    ignored: list[str] = field(default_factory=list)
    tests: list[str] = field(default_factory=list)
    """Those that did not pass, which here stop nothing."""

    @property
    def is_equal(self) -> bool:
        return not self.errors and not self.is_reordered and (self.comparison is None or self.comparison.is_equal)


def compare_with_dbt(
    project: Project, names: Collection[str], ignored: Collection[str], say: Callable[[str], None], *, keep: bool
) -> list[Verdict]:
    """Tables that are not among the names are read from production."""
    schemas = {project.tables[name].schema_name for name in names}
    tables = {name: _rendered_for_its_place(_lenient(table), schemas) for name, table in project.tables.items()}
    context = BuildContext(Environment(replace(project, tables=tables), OURS).of(names))
    own = {name: prefixed(name, OURS) for name in project.tables if name in names}
    with _scratch_schemas(context, schemas, keep=keep):
        say("Building with dbt.")
        errors = _build_with_dbt(context, own)
        with context.warehouse.session("keeping dbt's tables") as session:
            for schema in schemas:
                session.create_schema(prefixed(schema, THEIRS))
            for name, built in own.items():
                try:
                    if name not in errors and session.kind(sql.table(built)):
                        _copy(session, sql.table(built), sql.table(prefixed(name, THEIRS)))
                except DownwindError as error:
                    errors[name] = error.problem.message
            _drop(session, [prefixed(schema, OURS) for schema in schemas])
        say("Building with Downwind.")
        context = BuildContext(context.project)
        results = {result.name: result for result in build_tables(context, set(own.values()), Options(), 2)}
        with context.warehouse.session("comparing") as session:
            return [
                _verdict(session, project.tables[name], results[built], errors.get(name), ignored)
                for name, built in own.items()
            ]


def _lenient(table: Table) -> Table:
    """A failed test would hide the table and its readers. Grants would show scratch tables to others."""
    checks = tuple(replace(check, severity="warn") for check in table.checks)
    return table.model_copy(update={"checks": checks, "grants": {}})


def _rendered_for_its_place(table: Table, schemas: Collection[str]) -> Table:
    """A string like '{{ this }}' is not redirected, so it would have production's schema where dbt's has another."""
    node = table.dbt
    if node is None or node.first is None or node.late:
        return table
    texts = [table.sql, *(hook.sql for hook in (*node.first.pre_hooks, *node.first.post_hooks))]
    if not any(names_in_a_string(text, table.dialect, schemas) for text in texts if text):
        return table
    return table.model_copy(update={"dbt": node.model_copy(update={"late": "a string in it names a schema"})})


@contextmanager
def _scratch_schemas(context: BuildContext, schemas: Collection[str], *, keep: bool) -> Iterator[None]:
    every = [context.warehouse.log_schema, *(prefixed(name, env) for name in schemas for env in (OURS, THEIRS))]
    with context.warehouse.session("clearing scratch schemas") as session:
        _drop(session, every)
    try:
        yield
    finally:
        if not keep:
            with context.warehouse.session("clearing scratch schemas") as session:
                _drop(session, every)


def _drop(session: Session, schemas: Collection[str]) -> None:
    for schema in schemas:
        session.ask(f"DROP SCHEMA IF EXISTS {session.dialect.render(sql.identifier(schema))} CASCADE")


def _copy(session: Session, table: exp.Table, target: exp.Table) -> None:
    session.execute(sql.create(target, sql.select(table)))


def _build_with_dbt(context: BuildContext, own: dict[str, str]) -> dict[str, str]:
    """Returns the errors by the tables' names in production."""
    project, warehouse = context.project, context.warehouse
    nodes = {built: node for built in own.values() if (node := project.tables[built].dbt)}
    edges = [(nodes[other].id, node.id) for built, node in nodes.items() for other in project.tables[built].query_reads]
    ids = [name for node in nodes.values() for name in (node.id, *node.functions)]
    rendering = Rendering(project, warehouse.dialect, warehouse.catalog, connections=context.connections)
    RunHooks(project, warehouse, context.connections).start(nodes)
    errors = build_with_dbt(rendering, warehouse, ids, edges=edges)
    return {name: errors[nodes[built].id] for name, built in own.items() if nodes[built].id in errors}


def _verdict(session: Session, table: Table, result: Result, error: str | None, ignored: Collection[str]) -> Verdict:
    verdict = Verdict(table.name, tests=[check.name for check in result.checks if check.status == "warned"])
    if error:
        verdict.errors["dbt"] = error
    if not result.ok:
        verdict.errors["downwind"] = result.problem.message if result.problem else "an input was not built"
    theirs, ours = sql.table(prefixed(table.name, THEIRS)), sql.table(result.name)
    if verdict.errors or not (session.kind(theirs) or session.kind(ours)):
        return verdict
    try:
        left_out = {*map(str.lower, ignored), *(table.dbt.clock_columns if table.dbt else ())}
        before, after = list(session.columns(theirs)), list(session.columns(ours))
        verdict.ignored = [name for name in after if name.lower() in left_out and name in before]
        verdict.is_reordered = before != after and sorted(before) == sorted(after)
        old, new = (
            sql.columns_of(side, (name for name in names if name not in verdict.ignored))
            for side, names in ((theirs, before), (ours, after))
        )
        verdict.comparison = compare_tables(session, old, new)
    except DownwindError as failure:
        verdict.errors["comparison"] = failure.problem.message
    return verdict
