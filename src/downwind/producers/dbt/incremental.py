"""A dbt model that is incremental, or a snapshot: it goes on from the rows that its table has."""

from sqlglot import exp

from downwind import sql
from downwind.producers.dbt.increments import Meeting, next_columns
from downwind.producers.dbt.producer import DbtProducer
from downwind.project.dbt.nodes import Batch, Increment
from downwind.sql.query import ColumnTypes
from downwind.strategies.state import Staged
from downwind.strategies.strategy import StageEdit
from downwind.warehouses.extract import Columns, spelling
from downwind.warehouses.protocol import LIVE, Session

_ROW_CHANGED = "(downwind_row_changed)"


class DbtIncremental(DbtProducer):
    def rows(self, session: Session) -> Staged:
        with self.blaming_the_sql():
            first, *others = self.recipe.batches or [Batch(sql=self._text(session), window="true")]
            stage = self.state.scratch("batch" if self.goes_on else "stage")
            count = session.stage(stage, self.query(session, first.sql))
            staged = Staged(stage, session.columns(stage), count)
            staged = self.under_contract(session, staged, convert=not self.goes_on)
            if self.goes_on:
                return self._increment(session, staged, first, others)
            if others:
                self.copy = staged.table
                self._apply_each(session, staged.table, others)
                return self.whole(session, staged.table)
            return staged

    def preview(self, session: Session, column_types: ColumnTypes) -> tuple[StageEdit, Staged]:
        batch = self.recipe.batches[-1] if self.recipe.batches else Batch(sql=self._text(session), window="true")
        stage, columns = self.state.scratch("stage"), self.supposed_columns(session)
        deletes = []
        if self.goes_on:
            deletes = self._meeting(session, self.state.live, columns, Staged(stage, columns), batch.window).deletes()
        return StageEdit("stage", creates=(stage, self.query(session, batch.sql))), Staged(
            stage, columns, removed=deletes
        )

    @property
    def _rule(self) -> Increment:
        assert self.recipe.increment is not None
        return self.recipe.increment

    def _text(self, session: Session) -> str:
        text = self.recipe.sql or self.table.sql or ""
        if not (self.goes_on and self._rule.snapshot and self._rule.snapshot.source):
            return text
        live, render = session.columns(self.copy or self.state.live), session.dialect.render
        checked = [spelling(name, live) for name in session.columns(self.query(session, self._rule.snapshot.source))]
        pairs = [[render(sql.column(name, side)) for side in ("snapshotted_data", "source_data")] for name in checked]
        changed = " or ".join(f"{old} != {new} or ({old} is null) != ({new} is null)" for old, new in pairs)
        # As in dbt, a column that is new to the snapshot makes a version of every row.
        return text.replace(_ROW_CHANGED, f"({changed})" if set(checked) <= live.keys() else "(true)")

    def _increment(self, session: Session, batch: Staged, first: Batch, others: list[Batch]) -> Staged:
        live = session.columns(self.copy) if self.copy else self.state.columns
        columns = next_columns(self._rule, live, batch.columns, self.state.refresh_fix)
        is_altered = list(columns.items()) != list(live.items())
        if is_altered:
            self._alter(session, live, columns)
        if self.copy or self.is_written_afterwards or (others and self._must_take_turns(others)):
            copy = self.copy_live(session)
            self._apply_each(session, copy, [first, *others], batch)
            return self.whole(session, copy)
        window = first.window
        if others:
            if self._rule.strategy == "window":
                session.execute(sql.delete(batch.table, where=sql.verbatim(f"not coalesce({window}, false)")))
            self._apply_each(session, batch.table, others)
            window = " or ".join(f"({each.window})" for each in (first, *others))
        meeting = self._meeting(session, self.state.live, columns, batch, window)
        meeting.fill(new := self._empty(session, "stage", self.state.live))
        return Staged(new, columns, session.count(new), removed=meeting.deletes(), scratch=[batch.table])

    def _must_take_turns(self, batches: list[Batch]) -> bool:
        """Whether the batches cannot be put together first, as each must meet the table that the last one left."""
        rule, text = self._rule, batches[0].sql
        reads_itself = self.rendering.text(text, sql.table("a.b")) != self.rendering.text(text)
        return reads_itself or bool(rule.update_columns or rule.exclude_columns or rule.predicates)

    def _alter(self, session: Session, live: Columns, columns: Columns) -> None:
        def value(name: str, kind: str) -> exp.Expr:
            own = sql.column(name, "t") if name in live else exp.Null()
            return (own if live.get(name) == kind else sql.cast(own, kind)).as_(sql.identifier(name))

        altered = self.state.scratch("altered")
        session.stage(altered, sql.select(self.copy or self.state.live, *(value(*each) for each in columns.items())))
        if self.copy:
            session.execute(sql.drop(self.copy))
        self.copy = altered

    def _apply_each(
        self, session: Session, target: exp.Table, batches: list[Batch], rows: Staged | None = None
    ) -> None:
        """`rows` are those of the first batch, if they have been staged. The same tables serve every batch."""
        columns, new = session.columns(target), self._empty(session, "new", target)
        for number, batch in enumerate(batches):
            if rows is None:
                session.stage(table := self.state.scratch("next"), self.query(session, batch.sql))
                rows = Staged(table, session.columns(table))
            elif number:
                session.execute(sql.delete(rows.table))
                session.execute(sql.insert(rows.table, rows.columns, self.query(session, batch.sql)))
            self._meeting(session, target, columns, rows, batch.window).apply(new)
        for table in (new, *([rows.table] if rows else [])):
            session.execute(sql.drop(table))

    def _empty(self, session: Session, role: str, like: exp.Table) -> exp.Table:
        session.stage(table := self.state.scratch(role), sql.select(like).limit(0))
        return table

    def _meeting(self, session: Session, target: exp.Table, columns: Columns, batch: Staged, window: str) -> Meeting:
        def redirected(text: str) -> str:
            return self.rendering.text(text, target, LIVE)

        return Meeting(session, self._rule, target, columns, batch.table, batch.columns, window, redirected)
