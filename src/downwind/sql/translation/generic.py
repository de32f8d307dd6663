"""Corrections to sqlglot's own translation, for the dialects that no real server has been held against."""

import re

from sqlglot import exp

from downwind.errors import DownwindError
from downwind.sql.case import other_case
from downwind.sql.translation import TITLES, ColumnTypes
from downwind.sql.translation.parsing import line_of
from downwind.sql.types import parsed

# What NUMERIC means with no digits given. PostgreSQL's has no bounds, so this is the nearest.
_BARE_DECIMALS = {"bigquery": (38, 9), "postgres": (38, 9), "redshift": (18, 0), "duckdb": (18, 3)}
# Those that another dialect takes for a name.
_RESERVED_ON_SNOWFLAKE = (
    "connect",
    "current",
    "drop",
    "increment",
    "minus",
    "regexp",
    "revoke",
    "rlike",
    "rows",
    "sample",
    "start",
    "trigger",
    "values",
    "whenever",
)


def prepare(tree: exp.Expr, source: str, target: str, column_types: ColumnTypes) -> None:
    title = TITLES.get(target, target)
    _refuse_remote_reads(tree, title)
    if source in ("postgres", "redshift") and target not in ("postgres", "redshift"):
        _refuse_half_read_formats(tree, title)
    if target != "bigquery" and source in _BARE_DECIMALS:  # BigQuery takes no digits in a cast.
        _give_digits(tree, _BARE_DECIMALS[source])
    if target in ("postgres", "redshift"):
        _spell_out_groups(tree)
    if target == "snowflake":
        _for_snowflake(tree)
    if target != "duckdb":
        _any_value_but_null(tree, source, target)
    if target in ("postgres", "redshift") and tree.find(exp.Min, exp.Max):
        _extremes_of_booleans(tree, source, target, column_types)


def lower_names(tree: exp.Expr) -> None:
    """The source dialect ignores the case of columns, and on PostgreSQL a source's columns are in lower case."""
    for name in tree.find_all(exp.Identifier):
        if not (isinstance(name.parent, exp.Table) and name.parent.db):
            name.set("this", name.name.lower())


def upper_names(tree: exp.Expr) -> None:
    """On Snowflake, all that Downwind makes is in upper case. A name that needs quotes there gets them."""
    for name in tree.find_all(exp.Identifier):
        if name.quoted or name.name.lower() in _RESERVED_ON_SNOWFLAKE:
            name.set("this", other_case(name.name.lower()))
            name.set("quoted", True)


def _any_value_but_null(tree: exp.Expr, source: str, target: str) -> None:
    """DuckDB's and BigQuery's ANY_VALUE pass over a NULL. Redshift's and Snowflake's may pick it.

    None of the targets takes IGNORE NULLS there, and PostgreSQL has the function only from version 16.
    """
    for call in list(tree.find_all(exp.AnyValue)):
        whole = call.parent if isinstance(call.parent, exp.IgnoreNulls) else call
        if target == "bigquery":
            whole.replace(call)
        elif (source in ("duckdb", "bigquery") or target == "postgres") and not isinstance(call.this, exp.HavingMax):
            whole.replace(exp.Min(this=call.this))


def _extremes_of_booleans(tree: exp.Expr, source: str, target: str, column_types: ColumnTypes) -> None:
    """The target has no MIN or MAX of those."""
    from downwind.sql.translation.inference import infer_types  # Imported late, as sqlglot's optimizer is slow to load.

    infer_types(tree, source, column_types, lambda kind: parsed(kind, target))
    for call in list(tree.find_all(exp.Min, exp.Max)):
        if call.this.is_type(exp.DType.BOOLEAN) and not call.expressions:
            call.replace((exp.LogicalAnd if isinstance(call, exp.Min) else exp.LogicalOr)(this=call.this))


def _for_snowflake(tree: exp.Expr) -> None:
    for kind in tree.find_all(exp.DataType):
        if kind.this is exp.DType.TIMESTAMPTZ:  # Snowflake's own would keep its offset, and not take the session's.
            kind.set("this", exp.DType.TIMESTAMPLTZ)
    sources = {own.name.lower() for own in tree.find_all(exp.Table, exp.TableAlias)}
    for column in tree.find_all(exp.Column):
        if column.table and column.table.lower() not in sources:
            fix = f"a struct is a VARIANT there; if this is one's field, write `{column.table} ->> '{column.name}'`"
            raise DownwindError(f"cannot translate `{column.sql()}` to Snowflake", fix, line=line_of(column))


def _refuse_remote_reads(tree: exp.Expr, title: str) -> None:
    for call in tree.find_all(exp.Anonymous):
        if call.name.lower() == "external_query":
            fix = "build this table in its own warehouse, or load those rows with a source"
            raise DownwindError(f"{title} cannot run {call.name.upper()}", fix, line=line_of(call))


def _refuse_half_read_formats(tree: exp.Expr, title: str) -> None:
    """sqlglot leaves the patterns that it does not know as text, and numbers the days of the week from Monday."""
    for call in tree.find_all(exp.TimeToStr, exp.StrToDate, exp.StrToTime):
        if re.search(r'[A-Za-z0-9"]|%u', re.sub(r"%-?[A-Za-tv-z]", "", call.text("format"))):
            fix = "use only YYYY, YY, MM, DD, HH24, MI and SS in it"
            raise DownwindError(f"cannot translate this date format to {title}", fix, line=line_of(call))


def _give_digits(tree: exp.Expr, digits: tuple[int, int]) -> None:
    for kind in tree.find_all(exp.DataType):
        if kind.is_type("decimal") and not kind.expressions:
            kind.set("expressions", [exp.DataTypeParam(this=exp.Literal.number(number)) for number in digits])


def _spell_out_groups(tree: exp.Expr) -> None:
    """GROUP BY ALL groups by each item that reads a column and aggregates nothing."""
    for select in list(tree.find_all(exp.Select)):
        group = select.args.get("group")
        if group and group.args.get("all") and not group.expressions and not select.is_star:
            places = [
                exp.Literal.number(place)
                for place, item in enumerate(select.selects, 1)
                if item.find(exp.Column) and not item.find(exp.AggFunc, exp.Window)
            ]
            select.set("group", exp.Group(expressions=places) if places else None)
