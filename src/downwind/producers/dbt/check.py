"""`dbt`: one of a dbt project's data tests, as dbt rendered it."""

from dataclasses import dataclass, replace

from sqlglot import exp

from downwind import sql
from downwind.checks.check import ROWS_KEPT, Check, CheckContext, CheckedTable, Comparison, Finding
from downwind.checks.freshness import Freshness
from downwind.errors import DownwindError, count
from downwind.producers.dbt.rendering import Rendering
from downwind.warehouses.plain import record
from downwind.warehouses.protocol import Row


class DbtTest(Check):
    """A data test of a dbt project. Downwind writes these itself."""

    id: str
    """dbt's id for it."""
    file: str | None = None
    """Where it is declared."""
    column: str | None = None
    """The one under which it is declared."""
    sql: str | None = None
    """Its query, unless that is rendered when it is run."""
    late: str | None = None
    """Why it is."""
    definition: str | None = None
    """Then, a hash of what it is rendered from."""
    reads: tuple[str, ...] = ()
    """The project's tables that it reads."""
    fail_calc: str = "count(*)"
    """As in dbt."""
    warn_if: str = "!= 0"
    """As in dbt."""
    error_if: str = "!= 0"
    """As in dbt."""
    blocks: bool = True
    """Whether its severity is `error`, without which `error_if` does not count."""
    limit: int | None = None
    """As in dbt."""
    freshness: Freshness | None = None
    """For a source's freshness, what must hold of its query's one value."""

    def tables(self) -> dict[str, tuple[str, ...]]:
        return {".".join(f'"{part}"' for part in name.split(".")): () for name in self.reads}

    def judged_columns(self, dialect: str) -> tuple[str, ...]:
        return (self.column,) if self.column else ()

    def rendered_late(self) -> str | None:
        return self.id if self.late else None

    def rule(self, table: CheckedTable, name: str) -> Comparison:
        return _Judged(self, table, name)


@dataclass(frozen=True)
class _Judged(Comparison):
    """The warehouse is asked what dbt would ask it, with the staged rows in place of the table."""

    test: DbtTest
    table: CheckedTable
    name: str

    def verdict(self, context: CheckContext, answer: list[Row]) -> Finding:
        try:
            return self._verdict(context)
        except DownwindError as error:
            fix = f"correct the test in {self.test.file}" if self.test.file else None
            error.problem = replace(error.problem, fix=fix or error.problem.fix)
            raise

    def _verdict(self, context: CheckContext) -> Finding:
        test, session, renderer = self.test, context.session, self.table.renderer
        rendering = Rendering(
            renderer.project, self.table.dialect, renderer.catalog, self.table.name, None, renderer.staged
        )
        text = test.sql or rendering.ask(session, {"do": "test", "id": test.id}, context.rows)
        text += f"\nlimit {test.limit}" if test.limit is not None else ""
        rows = rendering.query(text, renderer, context.rows)
        if test.freshness:
            age = test.freshness.rule(self.table, self.name)
            return age.verdict(context, session.fetch(sql.select(rows)))
        items = (f"{test.fail_calc} {condition}" for condition in ("", test.warn_if, test.error_if))
        named = (exp.alias_(sql.verbatim(item), f"c{number}") for number, item in enumerate(items))
        found = session.fetch(sql.select(rows, *named, alias="dbt_internal_test"))
        failures, warns, fails = found[0] if found else (0, False, False)
        fails = fails and test.blocks
        if not (warns or fails):
            return Finding()
        names = list(session.columns(rows))
        sample = [record(names, row) for row in session.fetch_sample(sql.select(rows).limit(ROWS_KEPT))]
        number = int(float(str(failures)))
        said = (
            f"the test returned {count(number, 'row')}"
            if test.fail_calc == "count(*)"
            else f"{test.fail_calc} is {failures}"
        )
        said += f" ({test.file})" if test.file and test.file.endswith(".sql") else ""
        return Finding(max(number, 1), said, sample, only_warns=not fails)
