"""A project's model, made ready to be sliced in one warehouse."""

from collections.abc import Mapping

from sqlglot import exp

from downwind import sql
from downwind.changes.differences import SIGN, VERSION, net
from downwind.changes.inputs import InputChange, Inputs
from downwind.changes.scratch import Scratch
from downwind.project.renderer import Renderer
from downwind.project.table import Table
from downwind.slicing.analysis import StoredTable
from downwind.slicing.parsing import ExactQuery
from downwind.slicing.relations import NotSliceableError
from downwind.slicing.slices import SlicedModel
from downwind.slicing.texts import QueryText
from downwind.sql.names import TableNames
from downwind.warehouses.extract import Columns
from downwind.warehouses.protocol import Session


def sliced_model(session: Session, renderer: Renderer, inputs: Inputs, columns: Columns) -> SlicedModel:
    """`columns` are those of the live table."""
    dialect = session.dialect
    names = TableNames(inputs.of_query, dialect.name, renderer.catalog)
    known: dict[str, Columns] = {inputs.table.name: columns}

    def columns_of(name: str) -> Columns:
        return known.get(name) or known.setdefault(name, session.columns(sql.table(name)))

    def text_of(table: Table) -> QueryText:
        assert table.query is not None
        query = ExactQuery(renderer.text(table.query), dialect.name)
        casts = {name.lower(): dialect.own_type(kind) for name, kind in table.column_types.items()}
        line = table.sql_line if table.dialect == dialect.name else None
        return QueryText(query, table.name if table.is_view else None, line, columns_of(table.name), casts)

    def catalog(node: exp.Table) -> StoredTable | QueryText:
        if (name := names.table(node)) is None:
            raise NotSliceableError(f"{exp.table_name(node)} is not one of the project's tables")
        table = inputs.as_built(name)
        return (
            text_of(table)
            if table.is_view
            else StoredTable(name, columns_of(name), table.unique_key, inputs.size(name))
        )

    return SlicedModel(text_of(inputs.table), catalog, dialect, inputs.table.key)


def net_changes(
    scratch: Scratch, reads: Mapping[str, set[str]], changes: Mapping[str, InputChange]
) -> dict[str, tuple[exp.Table, int | None]]:
    """Of each table that changed in a column that is read: those columns of the rows that did, and their number."""
    session, found = scratch.session, {}
    for name, change in changes.items():
        if name in reads:
            columns = {own: kind for own, kind in session.columns(sql.table(name)).items() if own in reads[name]}
            # A reader that may have stopped at any version needs what each version changed.
            rows = net(session.dialect, columns, change.rows, *([] if change.exact else [VERSION]))
            table, size = scratch.create("changes", rows, f"find what changed in {name}")
            if size != 0:
                found[name] = table, size
    return found


def share_changed(session: Session, changes: exp.Table, rows: int) -> float:
    """Of a table that now has that many rows. An updated row counts once."""
    [(size, balance)] = session.fetch(sql.select(changes, sql.count_star(), exp.Sum(this=sql.column(SIGN, "t"))))
    came, left = ((int(str(size)) + sign * int(str(balance))) // 2 for sign in (1, -1))
    return min(max(came, left) / max(rows, rows - came + left, 1), 1)
