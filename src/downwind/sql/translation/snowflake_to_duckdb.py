"""Corrections to sqlglot's translation of Snowflake's SQL, where DuckDB would give another value or none.

A VARIANT becomes JSON. So does a list or a struct wherever it is read as one, since a source's nested values are such
on DuckDB.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from sqlglot import exp, parse_one

from downwind.errors import DownwindError
from downwind.sql.translation import ColumnTypes
from downwind.sql.translation.inference import infer_types
from downwind.sql.translation.parsing import line_of
from downwind.sql.types import family_of, parsed

_T = exp.DType
_WHOLE = (_T.TINYINT, _T.SMALLINT, _T.INT, _T.BIGINT)
_TYPES = {**dict.fromkeys(_WHOLE, _T.BIGINT), _T.FLOAT: _T.DOUBLE, _T.VARIANT: _T.JSON, _T.OBJECT: _T.JSON}
_WHOLE_DAYS = ("DAY", "WEEK", "MONTH", "QUARTER", "YEAR")
_GIVE_VARIANTS = (exp.JSONExtract, exp.GetExtract, exp.Bracket, exp.ParseJSON, exp.ToVariant)
# Snowflake makes text of whatever these are given.
_TAKE_TEXT = (
    *(exp.Upper, exp.Lower, exp.Initcap, exp.Trim, exp.Length, exp.Substring, exp.Left, exp.Right, exp.Pad),
    *(exp.Replace, exp.Split, exp.SplitPart, exp.StartsWith, exp.EndsWith, exp.Contains, exp.MD5, exp.Like, exp.ILike),
    *(exp.RegexpLike, exp.RegexpFullMatch, exp.RegexpReplace, exp.RegexpExtract),
)
_TAKE_SCALARS = (
    *(*_TAKE_TEXT, exp.DPipe, exp.Concat, exp.ConcatWs, exp.GroupConcat),
    *(exp.ToChar, exp.ToNumber, exp.ToDouble, exp.ToBoolean, exp.TsOrDsToDate),
)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Add, exp.Sub, exp.Mul, exp.Div)
_PATTERNS = {
    "YYYY": "%Y",
    "YY": "%y",
    "MMMM": "%B",
    "MON": "%b",
    "MM": "%m",
    "DD": "%d",
    "DY": "%a",
    "HH24": "%H",
    "HH12": "%I",
    "MI": "%M",
    "SS": "%S",
    "FF3": "%g",
    "FF6": "%f",
    "AM": "%p",
    "PM": "%p",
}
_FLATTENED = """
SELECT CASE WHEN json_type(given.this) = 'OBJECT' THEN part.key END AS key, ltrim(part.fullkey, '$.') AS path,
  CASE WHEN json_type(given.this) = 'ARRAY' THEN CAST(part.key AS BIGINT) END AS index, part.value, given.this
FROM (SELECT to_json($a) AS this) AS given {} JOIN (
  SELECT * FROM json_each(given.this) WHERE json_type(given.this) IN ('ARRAY', 'OBJECT')
) AS part ON true
"""
_SPLIT = (
    "SELECT generate_subscripts(parts, 1) AS index, unnest(parts) AS value FROM (SELECT string_split($a, $b) AS parts)"
)


def correct(tree: exp.Expr, column_types: ColumnTypes) -> None:
    infer_types(tree, "snowflake", column_types, _as_on_snowflake, _GIVE_VARIANTS)
    for call in tree.find_all(exp.Explode):
        (call.parent_select or call).meta["flattens"] = True
    # From the leaves up, so that each rule copies arguments that have been corrected already.
    for node in reversed(list(tree.bfs())):
        own = node
        if (rule := _RULES.get(type(node))) and (new := rule(node)) is not None:
            new.type, new.meta["variant"] = node.type, _is_variant(node)
            own = node.replace(new)
        if (new := _as_its_parent_takes_it(own)) is not None:
            own.replace(new)


def _as_on_snowflake(kind: str) -> exp.DataType:
    return exp.DataType.build(_T.VARIANT) if family_of(kind) in ("json", "nested") else parsed(kind, "duckdb")


def _is_variant(node: exp.Expr) -> bool:
    if isinstance(node, exp.Paren):
        return _is_variant(node.this)
    if isinstance(node, exp.Column) and node.name.lower() == "value" and _is_unknown(node) and node.parent_select:
        return node.parent_select.meta.get("flattens", False) is True
    return bool(node.meta.get("variant")) or isinstance(node, _GIVE_VARIANTS) or node.is_type(_T.VARIANT)


def _is_unknown(node: exp.Expr) -> bool:
    return node.type is None or node.is_type(_T.UNKNOWN)


def _as_its_parent_takes_it(node: exp.Expr) -> exp.Expr | None:
    parent = node.parent
    if isinstance(parent, exp.Paren) or not _is_variant(node):
        is_number = node.arg_key == "this" and node.is_type(*exp.DataType.NUMERIC_TYPES)
        return _sql("CAST($a AS VARCHAR)", node) if is_number and isinstance(parent, _TAKE_TEXT) else None
    text = "json_extract_string(to_json($a), '$')"
    if isinstance(parent, _COMPARISONS):
        other = parent.expression if node.arg_key == "this" else parent.this
        if not isinstance(parent, exp.Predicate) or other.is_type(*exp.DataType.NUMERIC_TYPES):
            return _sql(f"CAST({text} AS DOUBLE)", node)
        return _sql(text, node) if other.is_type(*exp.DataType.TEXT_TYPES) else None
    is_cast = isinstance(parent, exp.Cast) and not parent.to.is_type(_T.VARIANT, _T.JSON, _T.OBJECT, _T.ARRAY)
    is_listed = isinstance(parent, exp.In) and parent.expressions and parent.expressions[0].is_string
    return _sql(text, node) if is_cast or is_listed or isinstance(parent, _TAKE_SCALARS) else None


def _data_type(node: exp.DataType) -> None:
    if node.this in _TYPES and not node.expressions:
        node.set("this", _TYPES[node.this])


def _cast(node: exp.Cast) -> exp.Expr | None:
    if node.to.is_type(_T.JSON) or (node.to.is_type(_T.ARRAY) and not node.to.expressions):
        return _sql("to_json($a)", node.this)
    if node.to.is_type(*exp.DataType.TEXT_TYPES) and _is_unknown(node.this) and node.this.find(exp.Column):
        # JSON's text would keep its quotes.
        either = "CASE WHEN typeof($a) = 'JSON' THEN json_extract_string(to_json($a), '$') ELSE CAST($a AS VARCHAR) END"
        return _once(either, node.this)
    if node.to.is_type(_T.BIGINT) and node.this.is_type(_T.FLOAT, _T.DOUBLE):
        return _sql("CAST(round($a) AS BIGINT)", node.this)  # DuckDB's cast would round a half to the even side.
    return None


def _scale(node: exp.Expr) -> int | None:
    """Of an exact number."""
    if isinstance(node, exp.Literal) and node.is_number and "e" not in node.name.lower():
        return len(node.name.partition(".")[2].rstrip("0"))
    if node.is_type(_T.DECIMAL) and node.type and node.type.expressions:
        return int(node.type.expressions[1].name) if node.type.expressions[1:] else 0
    return 0 if node.is_type(*_WHOLE) else None


def _rounded(quotient: exp.Expr, scale: int | None) -> exp.Expr:
    """A quotient of exact numbers has six more places than its numerator, up to twelve."""
    return quotient if scale is None else _sql(f"round($a, {max(scale, min(scale + 6, 12))})", quotient)


def _divide(node: exp.Div) -> exp.Expr:
    divisor = node.expression
    is_safe = isinstance(divisor, exp.Literal) and divisor.is_number and float(divisor.name) != 0
    checked = divisor if is_safe else _once("CASE WHEN $a = 0 THEN error('Division by zero') ELSE $a END", divisor)
    quotient = _sql("($a / $b)", node.this, checked)
    return _rounded(quotient, None if _scale(divisor) is None else _scale(node.this))


def _add_or_subtract(node: exp.Add | exp.Sub) -> exp.Expr | None:
    if node.this.is_type(_T.DATE) and node.expression.is_type(*_WHOLE):
        node.set("expression", _sql("CAST($a AS INTEGER)", node.expression))
    return _still_a_date(node) if isinstance(node.expression, exp.Interval) else None


def _still_a_date(node: exp.Expr) -> exp.Expr | None:
    unit = (node.args.get("unit") or node.expression.args.get("unit") or exp.Var(this="")).name
    stays = node.this.is_type(_T.DATE) and unit.upper().removesuffix("S") in _WHOLE_DAYS
    return _sql("CAST($a AS DATE)", node) if stays else None


def _to_char(node: exp.ToChar) -> exp.Expr | None:
    pattern = node.args.get("format")
    if not (pattern and pattern.is_string and node.this.is_type(*exp.DataType.TEMPORAL_TYPES)):
        return None
    parts = re.findall(rf"{'|'.join(_PATTERNS)}|.", pattern.name.upper(), re.DOTALL)
    if any(part not in _PATTERNS and part not in " -/:.," for part in parts):
        raise _refusal("this date format", node)
    return _sql("strftime($a, $b)", node.this, exp.Literal.string("".join(_PATTERNS.get(own, own) for own in parts)))


def _match(node: exp.RegexpExtract) -> exp.Expr | None:
    """Some releases of sqlglot leave DuckDB's empty text where there is no match."""
    if node.args.get("position") or node.args.get("parameters"):
        return None
    template = "CASE WHEN regexp_matches($a, $b) THEN regexp_extract($a, $b) END"
    return _sql(template, node.this, node.expression)


def _object(node: exp.Struct) -> exp.Expr:
    if not all(isinstance(pair, exp.PropertyEQ) for pair in node.expressions):
        raise _refusal("an object of `*`", node)
    parts: list[exp.Expr] = []
    for pair in node.expressions:
        parts += [
            exp.Literal.string(pair.name) if isinstance(pair.this, exp.Identifier) else pair.this,
            pair.expression,
        ]
    # Merging leaves out the keys whose values are NULL, as Snowflake does.
    return _sql("json_merge_patch('{}', $a)", exp.Anonymous(this="json_object", expressions=[p.copy() for p in parts]))


def _element(node: exp.Bracket) -> exp.Expr:
    key, *others = node.expressions
    if others or isinstance(key, exp.Slice):
        raise _refusal("this subscript", node)
    if key.is_string:
        return _sql("json_extract(to_json($a), '/' || replace(replace($b, '~', '~0'), '/', '~1'))", node.this, key)
    return _sql("json_extract(to_json($a), $b)", node.this, key)


def _values(node: exp.Values) -> None:
    alias = node.args.get("alias") or exp.TableAlias(this=exp.to_identifier("downwind_values"))
    if not alias.columns and isinstance(node.parent, exp.From | exp.Join):
        width = len(node.expressions[0].expressions)
        alias.set("columns", [exp.to_identifier(f"column{at + 1}") for at in range(width)])
        node.set("alias", alias)


def _window(node: exp.Window) -> exp.Expr | None:
    if isinstance(node.this, exp.Anonymous) and node.this.name.lower() == "ratio_to_report" and node.this.expressions:
        value, total = node.this.expressions[0], node.copy()
        total.set("this", exp.Sum(this=value.copy()))
        return _sql("($a / $b)", value, total)
    return None


def _table_function(node: exp.Lateral | exp.TableFromRows) -> exp.Expr | None:
    call, alias = node.this, node.args.get("alias")
    if isinstance(call, exp.Explode):
        given = [own for own in (call.this, *call.expressions) if own]
        named = {own.this.name.lower(): own.expression for own in given if isinstance(own, exp.Kwarg)}
        rows = named.pop("input", given[0])
        outer = named.pop("outer", exp.false())
        if named or not isinstance(outer, exp.Boolean) or any(not isinstance(own, exp.Kwarg) for own in given[1:]):
            raise _refusal("`flatten` with more than `input` and `outer`", call)
        query = _sql(_FLATTENED.format("LEFT" if outer.this else ""), rows)
        if alias:  # sqlglot has given it the names of all six columns.
            alias.set("columns", None)
    elif "split_to_table" in (call.name.lower(), call.sql_name().lower() if isinstance(call, exp.Func) else ""):
        query = _sql(_SPLIT, *call.iter_expressions())
    else:
        return None
    return exp.Subquery(this=query, alias=alias)


def _unknown(node: exp.Anonymous) -> None:
    if node.name.lower() == "hash":  # DuckDB has one too, with other values.
        raise _refusal("`hash`", node)


def _refusal(what: str, node: exp.Expr) -> DownwindError:
    fix = "rewrite that part in SQL that DuckDB has too"
    return DownwindError(f"cannot translate {what} from Snowflake to DuckDB", fix, line=line_of(node))


def _sql(template: str, *arguments: exp.Expr) -> exp.Expr:
    """DuckDB's SQL, with the arguments for $a and $b."""

    def filled(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Placeholder):
            return node
        own = arguments["ab".index(node.name)].copy()
        return exp.Paren(this=own) if isinstance(own, exp.Binary) else own

    return _parsed(template).transform(filled)


def _once(template: str, value: exp.Expr) -> exp.Expr:
    """For a template that has $a several times. Written out, a value that nests such would double at each level."""
    if not value.find(exp.Case):
        return _sql(template, value)
    return _sql(f"list_extract(list_transform([$a], lambda given: {template.replace('$a', 'given')}), 1)", value)


@cache
def _parsed(template: str) -> exp.Expr:
    return parse_one(template, dialect="duckdb")


_RULES: dict[type[exp.Expr], Callable[[Any], exp.Expr | None]] = {
    exp.DataType: _data_type,
    exp.Cast: _cast,
    exp.ToVariant: lambda node: _sql("to_json($a)", node.this),
    exp.Div: _divide,
    exp.Add: _add_or_subtract,
    exp.Sub: _add_or_subtract,
    exp.DateAdd: _still_a_date,
    exp.TimestampTrunc: _still_a_date,
    exp.DateTrunc: _still_a_date,
    exp.ToChar: _to_char,
    exp.RegexpExtract: _match,
    exp.Struct: _object,
    exp.Bracket: _element,
    exp.ArraySize: lambda node: _sql("json_array_length(to_json($a))", node.this),
    exp.ArrayContains: lambda node: _sql(
        "list_contains(CAST(to_json($a) AS JSON[]), to_json($b))", node.this, node.expression
    ),
    exp.Values: _values,
    exp.Window: _window,
    exp.Lateral: _table_function,
    exp.TableFromRows: _table_function,
    exp.Anonymous: _unknown,
}
