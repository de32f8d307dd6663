"""What the builds of dbt's tables share: the recipe, and the hooks around it.

A hook that writes to the table is run on a copy that is then checked and published in its place. Hooks that only name
the table, such as grants and indexes, run on the live one in the publishing transaction.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from sqlglot import exp

from downwind import sql
from downwind.errors import DownwindError, listed
from downwind.producers.dbt.hooks import HookRunner
from downwind.producers.dbt.rendering import Rendering
from downwind.producers.dbt.session import set_up
from downwind.producers.producer import Producer, ProducerContext
from downwind.project.dbt import process
from downwind.project.dbt.nodes import Hook, Recipe
from downwind.project.dbt.text import Statement, statements
from downwind.strategies.state import Staged
from downwind.strategies.strategy import Scope
from downwind.warehouses.extract import Columns, spelling
from downwind.warehouses.protocol import QueryError, Session


class DbtProducer(Producer):
    def __init__(self, context: ProducerContext):
        super().__init__(context)
        assert self.table.dbt is not None
        self.node, warehouse = self.table.dbt, context.warehouse
        self.rendering = Rendering(
            context.project, warehouse.dialect, warehouse.catalog, self.table.name, context.connections, context.staged
        )
        self.goes_on = self.table.incremental and not self.scope.full
        """From the rows that the table has: dbt's `is_incremental()`."""
        self.recipe = (self.node.later if self.goes_on else self.node.first) or Recipe()
        self.copy: exp.Table | None = None
        """Of the live table, once a hook has written to that."""
        self._hooks = HookRunner(self.rendering, self.state.dry_run, context.notes)
        self._afterwards: list[tuple[Hook, Statement | None]] = []
        # dbt takes seconds to start, and others can have the warehouse meanwhile.
        self.extracts = any(map(self.rendering.may_need_dbt, self.table.late_parts))  # type: ignore[misc]

    def extract(self, cleanup: ExitStack) -> None:
        self.rendering.start().ask({"do": "nothing"})

    def interrupt(self) -> None:
        process.stop()

    def before(self, session: Session) -> None:
        for hook in self.recipe.pre_hooks:
            if self._runs_before(hook):
                for statement in self._statements(hook):
                    self._hooks.run(session, statement)

    def prepare(self, session: Session) -> None:
        set_up(session, self.context.project)
        if self.node.late:
            backfill = self.state.backfill
            between = backfill and [moment.astimezone(self.state.now.tzinfo) for moment in backfill]
            request = {"do": "recipe", "now": self.state.now, "between": between}
            found = self._ask(session, request, run=partial(self._hooks.run, session))
            self.recipe = Recipe.model_validate({**self.recipe.model_dump(exclude_defaults=True), **found})

    def stage(self, session: Session) -> Staged:
        for hook in self.recipe.pre_hooks:
            if not self._runs_before(hook):
                self._run_pre_hook(session, hook)
        for statement in statements(self.recipe.header or "", self.table.dialect):
            self._hooks.run(session, statement)
        staged = self.rows(session)
        if self.copy and self.copy != staged.rows:
            session.execute(sql.drop(self.copy, exists=True))
        return self._after_post_hooks(session, staged)

    @abstractmethod
    def rows(self, session: Session) -> Staged: ...

    def publishing(self, session: Session) -> None:
        indexes = [Statement(text, self.table.dialect) for text in self.recipe.indexes if self.scope.full]
        made = [*indexes, *(statement for _, statement in self._afterwards if statement)]
        if self.scope.full and not self.goes_on and self.state.kind and any(own.adds_an_index for own in made):
            # dbt would have made the table anew, so its hooks expect to find none of their indexes.
            session.drop_indexes(self.state.live)
        for statement in indexes:
            self._hooks.run(session, statement)
        self._run_afterwards(session, in_transaction=True)

    def published(self, session: Session) -> None:
        try:
            self._run_afterwards(session, in_transaction=False)
        except DownwindError as error:
            self.context.notes.append(f"after the table was published, {error.problem.message}")

    @property
    def is_written_afterwards(self) -> bool:
        return any(map(self._may_write, self.recipe.post_hooks))

    def copy_live(self, session: Session) -> exp.Table:
        if self.copy is None:
            self.copy = self.state.scratch("copy")
            session.stage(self.copy, sql.select(self.state.live))
        return self.copy

    def whole(self, session: Session, table: exp.Table, scratch: Sequence[exp.Table] = ()) -> Staged:
        """A scratch table that is to replace the live one."""
        self.scope = self.scope if self.scope.full else Scope()
        return Staged(table, session.columns(table), session.count(table), scratch=scratch)

    def query(self, session: Session, text: str | None = None) -> exp.Subquery:
        text = text or self.recipe.sql or self.table.sql or ""
        return self.rendering.query(text, self.context.renderer(session.columns), self.copy)

    def declared_rows(self) -> exp.Expr:
        """No rows, with the columns of a contract or a seed."""
        items = ", ".join(f"cast(null as {kind}) as {name}" for name, kind in self.recipe.columns.items())
        return sql.parsed_select(f"select {items} limit 0")

    def under_contract(self, session: Session, staged: Staged, *, convert: bool = True) -> Staged:
        if not self.recipe.columns or self.scope.is_empty:
            return staged
        declared = session.columns(self.declared_rows())
        _require_contract(session, declared, staged.columns)
        if not (convert and isinstance(staged.rows, exp.Table)) or list(declared.items()) == list(
            staged.columns.items()
        ):
            return staged
        # An insert refuses a text that is too long, where a cast would cut it.
        session.stage(typed := self.state.scratch("typed"), self.declared_rows())
        rows = sql.columns_of(staged.rows, (spelling(name, staged.columns) for name in declared))
        session.execute(exp.insert(rows, typed, columns=list(map(sql.identifier, declared))))
        session.execute(sql.drop(staged.rows))
        return replace(staged, rows=typed, columns=declared)

    @contextmanager
    def blaming_the_sql(self) -> Iterator[None]:
        try:
            yield
        except QueryError as error:
            raise self.placed(error) from None

    def placed(self, error: QueryError) -> DownwindError:
        """The lines of rendered SQL are not those of its file."""
        fix = f"correct the SQL; `downwind sql {self.table.name}` prints what was sent"
        fix = "correct the file, or its `column_types`" if self.table.origin else fix
        if set(self.table.reads) - self.context.built_inputs:
            fix = f"build its inputs too: `downwind run {self.table.name} --upstream`"
        return DownwindError(error.problem.message, fix)

    def _ask(self, session: Session, request: dict[str, Any], staged: exp.Expr | None = None, run: Any = None) -> Any:
        facts = {"id": self.node.id, "incremental": self.goes_on, "full_refresh": self.state.full_refresh}
        return self.rendering.ask(session, {**request, **facts}, staged, run)

    def _statements(self, hook: Hook) -> list[Statement]:
        return statements(hook.sql or "", self.table.dialect)

    def _may_write(self, hook: Hook) -> bool:
        if not self.table.strategy.stores_rows:
            return False
        return hook.sql is None or any(map(self._hooks.writes_the_table, self._statements(hook)))

    def _runs_before(self, hook: Hook) -> bool:
        return not hook.transaction and hook.sql is not None and not self._may_write(hook)

    def _run_hook(self, session: Session, hook: Hook, phase: str, staged: exp.Expr | None, run: Any) -> None:
        text = hook.sql
        if text is None:
            text = self._ask(session, {"do": "hook", "phase": phase, "index": hook.index}, staged, run)
        for statement in statements(text, self.table.dialect):
            run(statement)

    def _run_pre_hook(self, session: Session, hook: Hook) -> None:
        if self.state.kind == "table" and self._may_write(hook):
            self.copy_live(session)

        def run(statement: Statement) -> None:
            self._hooks.run(session, statement, None if statement.kind == "object" else self.copy)

        self._run_hook(session, hook, "pre", self.copy, run)

    def _after_post_hooks(self, session: Session, staged: Staged) -> Staged:
        """Runs those up to the last that may write to the table, and keeps the others for later."""
        hooks = sorted(self.recipe.post_hooks, key=lambda hook: not hook.transaction)
        last = max((place + 1 for place, hook in enumerate(hooks) if self._may_write(hook)), default=0)

        def run(hook: Hook, statement: Statement) -> None:
            if statement.kind == "object":
                self._afterwards.append((hook, statement))
            else:
                self._hooks.run(session, statement, staged.table)

        for hook in hooks[:last]:
            self._run_hook(session, hook, "post", staged.table, partial(run, hook))
        for hook in hooks[last:]:
            self._afterwards += [(hook, own) for own in self._statements(hook)] if hook.sql else [(hook, None)]
        return self.whole(session, staged.table, staged.scratch) if last else staged

    def _run_afterwards(self, session: Session, *, in_transaction: bool) -> None:
        run = partial(self._hooks.run, session)
        for hook, statement in self._afterwards:
            if hook.transaction == in_transaction and statement:
                run(statement)
            elif hook.transaction == in_transaction:
                self._run_hook(session, hook, "post", None, run)


def _require_contract(session: Session, declared: Columns, found: Columns) -> None:
    family, faults = session.dialect.family, []
    if missing := [name for name in declared if spelling(name, found) not in found]:
        faults.append(f"it lacks {listed(missing)}")
    if extra := [name for name in found if spelling(name, declared) not in declared]:
        faults.append(f"the contract lacks {listed(extra)}")
    for name, kind in declared.items():
        if family(own := found.get(spelling(name, found), kind)) != family(kind):
            faults.append(f"`{name}` is {own}, and not {kind}")
    if faults:
        raise DownwindError(f"the model breaks its contract: {'; '.join(faults)}", "change its SQL, or its `columns`")
