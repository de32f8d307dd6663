"""A dbt model that is a table or a view."""

from dataclasses import replace

from sqlglot import exp

from downwind.errors import DownwindError
from downwind.producers.dbt.producer import DbtProducer
from downwind.producers.sql import SqlProducer
from downwind.project.dbt.description import hash_of
from downwind.project.dbt.rendered import as_rendered, why_hooks_rule_out_auto
from downwind.project.dbt.text import statements
from downwind.project.definition import Definition
from downwind.sql.query import ColumnTypes
from downwind.strategies.state import Staged
from downwind.strategies.strategy import Scope, StageEdit
from downwind.warehouses.protocol import QueryError, Session


class DbtModel(DbtProducer, SqlProducer):
    def prepare(self, session: Session) -> None:
        super().prepare(session)
        table = self.table
        # Any other rendering may hold a secret, or may have written to a table.
        if not (self.node.late and table.opaque and self.recipe.sql and self.rendering.was_repeatable):
            return
        text = self.rendering.text(self.recipe.sql)
        hashed = hash_of(text, self.recipe.model_dump(exclude={"sql"}, exclude_defaults=True))
        if table.is_view:
            self.rendered = Definition(hashed, text, table.dialect)
        elif table.follows_changes:
            self.rendered = Definition(hashed)
            self._follow_changes(text, hashed)

    def rows(self, session: Session) -> Staged:
        return self.under_contract(session, SqlProducer.stage(self, session))

    def preview(self, session: Session, column_types: ColumnTypes) -> tuple[StageEdit, Staged]:
        return SqlProducer.preview(self, session, column_types)

    def _follow_changes(self, text: str, hashed: str) -> None:
        """Chooses the scope again, now that the model's SQL is known."""
        table, recipe, last = self.table, self.recipe, self.state.history.published
        own = as_rendered(table, text, self.rendering.catalog)
        texts = (self.rendering.text(hook.sql or "") for hook in recipe.post_hooks)
        hooked = [statement for each in texts for statement in statements(each, table.dialect)]
        if reason := why_hooks_rule_out_auto(table.name, recipe, hooked):
            own = own.model_copy(update={"volatile": reason})
        self.state = replace(self.state, inputs=replace(self.state.inputs, table=own))
        self.scope = table.strategy.scope(self.state)
        if not self.scope.full and last and last.rendering != hashed:
            self.scope = Scope(reason="dbt rendered other SQL than for its last build")
        # A process that took the job up might render other SQL than the job had run.
        self.context.run_job = None

    def _rendered(self, column_types: ColumnTypes) -> exp.Expr:
        text = self.recipe.sql or self.table.sql or ""
        return self.rendering.query(text, self.context.renderer(column_types), self.copy)

    def _placed(self, error: QueryError) -> DownwindError:
        return self.placed(error)
