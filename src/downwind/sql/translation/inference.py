"""The types of a query's expressions, as far as sqlglot can infer them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.qualify import qualify

from downwind.sql.names import stored_tables
from downwind.sql.translation import ColumnTypes


def infer_types(
    tree: exp.Expr,
    dialect: str,
    column_types: ColumnTypes,
    parse_type: Callable[[str], exp.DataType],
    variants: tuple[type[exp.Expr], ...] = (),
) -> None:
    """Sets each node's `type`; one that cannot be found stays unknown. Nodes of the kinds `variants` are VARIANT.

    It works in a copy, as sqlglot must rewrite a query to find them.
    """
    nodes = list(tree.walk())
    for number, node in enumerate(nodes):
        node.meta["number"] = number
    copy, schema = tree.copy(), {}
    for number, table in enumerate(stored_tables(copy, dialect)):
        name = f"DOWNWIND_TABLE_{number}"
        if columns := column_types(table):
            schema[name] = {own: parse_type(kind) for own, kind in columns.items()}
        alias = table.args.get("alias") or exp.TableAlias(this=table.parts[-1].copy())
        for part, value in {"this": exp.to_identifier(name), "db": None, "catalog": None, "alias": alias}.items():
            table.set(part, value)
    options: dict[str, Any] = {"dialect": dialect, "schema": schema}
    for node in list(copy.find_all(*variants)):
        node.replace(cast := exp.Cast(to=exp.DataType(this=exp.DType.VARIANT)))
        cast.set("this", node)
    with suppress(SqlglotError):
        for node in annotate_types(qualify(copy, validate_qualify_columns=False, **options), **options).walk():
            if "number" in node.meta and not isinstance(node, exp.DataType):
                nodes[node.meta["number"]].type = node.type
