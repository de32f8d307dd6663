"""`load: history`: every version of each key is kept, with the time from which and until which it held."""

from dataclasses import replace

from sqlglot import exp

from downwind import sql
from downwind.changes.scratch import Scratch
from downwind.errors import DownwindError, listed
from downwind.project.renderer import Renderer
from downwind.sql.types import NUMBERS, TIMES
from downwind.strategies import cursor
from downwind.strategies.history_versions import VALID_FROM, VALID_TO, VersionQueries, adopted, is_current, overlapping
from downwind.strategies.incremental import one_row_per_key
from downwind.strategies.state import Staged, TableState
from downwind.strategies.strategy import LoadPlan, Scope, StageEdit, Strategy
from downwind.warehouses.extract import Columns, type_of
from downwind.warehouses.protocol import LIVE, Change


class HistoryStrategy(Strategy):
    name = "history"
    incremental = True
    needs_key = True
    keeps_versions = True
    added_columns = (VALID_FROM, VALID_TO)

    def scope(self, state: TableState) -> Scope:
        table, last = state.table, state.history.published
        if state.kind != "table":
            return Scope(reason="it is the first build")
        if state.full_refresh:
            return Scope(reason="`--erase-history` was given")
        if last and last.load in ("full", "auto") and table.full_refresh != "never":
            return Scope(reason=f"it was last built with `load: {last.load}`")
        watermark, again = cursor.live_watermark(state), _reads_all_again(state)
        # Only a database can list its keys apart from its rows. A model's cursor may serve only to date its rows.
        whole = (table.deletes == "remove" and not table.from_database) or (table.is_model and table.lookback is None)
        window = None if whole or again else cursor.window(state, watermark)
        # With no cursor, old files could not be told from new ones, and their rows would come back.
        return Scope(False, watermark, window, all_files=whole or (again and bool(table.cursor)))

    def narrow(self, state: TableState, scope: Scope, scratch: Scratch, renderer: Renderer) -> Scope:
        """Versions that overlap under a new `key` would be cut short to fit."""
        is_new = state.redefined or state.history.published is None
        has_columns = all(name in state.columns for name in (*state.table.key, *self.added_columns))
        if is_new and has_columns and not scope.full and scratch.session.fetch(overlapping(state)):
            raise DownwindError(
                f"the live table has rows with the same {listed(state.table.key)} that are valid at the same time",
                f"go back to the `key` that it was built with; or {state.refresh_fix}",
            )
        return scope

    def current(self, rows: exp.Expr) -> exp.Expr:
        return sql.select(rows, where=is_current("t"))

    def plan(self, state: TableState, scope: Scope, staged: Staged) -> LoadPlan:
        table, values = state.table, staged.columns
        kind = _time_type(state, values, {} if scope.full else state.columns)
        wanted = {**values, VALID_FROM: kind, VALID_TO: kind}
        columns = {name: wanted[name] for name in [*(() if scope.full else state.columns), *wanted] if name in wanted}
        live = None if scope.full else _live_rows(state, values, kind)
        is_complete = _is_complete(state, scope, staged)
        versions = VersionQueries(state, staged, live, kind, shows_present=is_complete or table.from_database)
        arrived, written = state.scratch("arrived"), state.scratch("versions")
        edits = [one_row_per_key(state, staged)] if staged.from_source else []
        edits.append(StageEdit("date the rows that differ", creates=(arrived, versions.arrived()), aside=True))
        if live and versions.cursor:
            if versions.shows_present:
                note = f"some rows' `{versions.cursor}` has gone back, so they were kept as past versions"
                edits.append(StageEdit("", only_if=versions.gone_back(arrived), note=note, aside=True))
            edits.append(StageEdit("leave out known versions", [versions.forget_known(arrived)], aside=True))
        rows = versions.to_write(arrived, [versions.is_unread()] if is_complete else staged.removed)
        rows = sql.columns_of(rows, columns) if live is None else rows
        edits.append(StageEdit("find when each version ends", creates=(written, rows), aside=True))
        scratch, past = [staged.table, arrived, *staged.scratch], exp.not_(is_current(LIVE))
        if live is None:
            return LoadPlan(Change(table, state.kind, columns, written, written, scratch=scratch, past=past), edits)
        change = Change.partial(table, columns, live, [versions.is_replaced_by(written)], written)
        change = replace(change, scratch=[written, *scratch], past=past)
        return LoadPlan(change.fitted_to(state.columns, state.scratch("whole"), VALID_TO not in state.columns), edits)


def _reads_all_again(state: TableState) -> bool:
    """What a refresh is to this table: every row is read, and compared with the current ones."""
    last, every = state.history.published, state.table.full_refresh
    if last and every and every != "never" and last.started_at < state.calendar.period(every, state.now).start:
        return True
    return state.reads_all or state.redefined


def _is_complete(state: TableState, scope: Scope, staged: Staged) -> bool:
    """Whether a key that was not read has left."""
    table = state.table
    if scope.full or table.deletes == "keep":
        return False
    if staged.files:
        # A file that has been moved away after loading says nothing of its rows.
        return staged.files.is_whole and (table.deletes == "remove" or not staged.files.some_are_gone)
    return not scope.window and (table.deletes == "remove" or not table.period_variables - {"period_end"})


def _time_type(state: TableState, values: Columns, live: Columns) -> str:
    """Of `valid_from` and `valid_to`: the cursor's, or else an instant. A table keeps the one it has if it can."""
    family, table, old = state.dialect.family, state.table, live.get(VALID_FROM)
    kind = values.get(table.cursor or "")
    # A column with no value yet is text, unless it is declared.
    if kind is None or not (family(kind) in (*TIMES, *NUMBERS) or type_of(table.cursor or "", table.column_types)):
        kind = state.dialect.own_type("TIMESTAMPTZ")
    if old is None:
        return kind
    if not any({family(old), family(kind)} <= set(related) for related in (TIMES, NUMBERS, [family(old)])):
        raise DownwindError(
            f"the live table's versions are dated by {old}, and the new ones would be by {kind}",
            f"go back to the `cursor` that it was built with; or {state.refresh_fix}",
        )
    return old if family(old) in ("timestamp", "instant") else kind


def _live_rows(state: TableState, values: Columns, kind: str) -> exp.Expr:
    if VALID_TO not in state.columns:
        return adopted(state, values, kind)
    names = [*values, VALID_FROM, VALID_TO]
    retyped = [name for name in (VALID_FROM, VALID_TO) if state.columns.get(name) != kind]
    return sql.with_types(state.rows, names, dict.fromkeys(retyped, kind))
