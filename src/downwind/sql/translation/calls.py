"""Reads sqlglot's nodes as calls: the name that the rules have for a function or an operator, and its arguments."""

from collections.abc import Sequence

from sqlglot import exp

from downwind.sql.translation.values import UntranslatableError

# By the names of sqlglot's classes, since not every version has them all.
OPERATORS = {
    "Add": "+",
    "Sub": "-",
    "Mul": "*",
    "Div": "/",
    "IntDiv": "//",
    "Mod": "%",
    "Pow": "power",
    "DPipe": "||",
    "BitwiseAnd": "&",
    "BitwiseOr": "|",
    "BitwiseXor": "#",
    "BitwiseLeftShift": "<<",
    "BitwiseRightShift": ">>",
    "RegexpLike": "~",
    "RegexpILike": "~*",
    "RegexpFullMatch": "regexp_full_match",
    "ArrayContainsAll": "@>",
    "ArrayContainedBy": "<@",
    "ArrayOverlaps": "&&",
    "JSONBExtract": "#>",
    "JSONBExtractScalar": "#>>",
    "JSONBContains": "?",
    "JSONBContainsTopKey": "?",
    "StartsWith": "starts_with",
}
COMPARISONS = {
    "EQ": "=",
    "NEQ": "<>",
    "LT": "<",
    "LTE": "<=",
    "GT": ">",
    "GTE": ">=",
    "NullSafeEQ": "IS NOT DISTINCT FROM",
    "NullSafeNEQ": "IS DISTINCT FROM",
}
MATCHES = {"Like": "like", "ILike": "ilike", "SimilarTo": "similar_to"}
# Calls with a syntax of their own, and the keys of their arguments.
_CALLS = {
    "Neg": "negate this",
    "BitwiseNot": "bitwise_not this",
    "Ceil": "ceil this",
    "Floor": "floor this",
    "Sqrt": "sqrt this",
    "Cbrt": "cbrt this",
    "Abs": "abs this",
    "Chr": "chr expressions",
    "Initcap": "initcap this",
    "Substring": "substring this start length",
    "StrPosition": "strpos this substr",
    "Overlay": "overlay this expression from_ for_",
    "AtTimeZone": "timezone zone this",
    "GroupConcat": "string_agg this separator",
    "JSONArrayAgg": "json_agg this",
    "Max": "max this expressions",
    "Min": "min this expressions",
    "ArgMax": "arg_max this expression count",
    "ArgMin": "arg_min this expression count",
    "Quantile": "quantile_disc this quantile",
    "PercentileCont": "quantile_cont this expression",
    "PercentileDisc": "quantile_disc this expression",
    "Unnest": "unnest expressions",
    "Array": "array expressions",
    "CurrentDate": "current_date",
    "CurrentTimestamp": "now",
    "Localtimestamp": "localtimestamp",
}


def call_of(node: exp.Expr) -> tuple[str, list[exp.Expr]] | None:
    """The name and arguments of a function."""
    if isinstance(node, exp.Anonymous):
        return node.name.lower(), list(node.expressions)
    if isinstance(node, exp.Trim):
        name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.text("position").upper(), "btrim")
        return name, [part for part in (node.this, node.expression) if part]
    if isinstance(node, exp.Extract):
        name = "date_part" if node.args.get("date_part") else "extract"
        part = exp.Literal.string(node.name) if isinstance(node.this, exp.Var) else node.this
        return name, [part, node.expression]
    if type(node).__name__ not in _CALLS:
        return None
    name, *keys = _CALLS[type(node).__name__].split()
    if isinstance(node, exp.Initcap):  # sqlglot adds the dialect's delimiters.
        return name, [node.this]
    if any(child.arg_key not in (*keys, "alias", "offset") for child in node.iter_expressions()):
        return None
    return name, [child for key in keys for child in node.iter_expressions() if child.arg_key == key]


def quantified(node: exp.Expr) -> tuple[str, exp.Expr] | None:
    """ANY or ALL, and what follows it."""
    if isinstance(node, exp.Any | exp.All):
        return node.key.upper(), node.this.unnest()
    if isinstance(node, exp.Anonymous) and node.name.upper() in ("ALL", "SOME") and len(node.expressions) == 1:
        return node.name.upper().replace("SOME", "ANY"), node.expressions[0]
    return None


def by_position(arguments: Sequence[exp.Expr], names: Sequence[str]) -> list[exp.Expr]:
    """Those that are left out are zero."""
    given = {}
    for name, argument in zip(names, arguments, strict=False):
        named = isinstance(argument, exp.Kwarg | exp.PropertyEQ)
        given[argument.this.name.lower() if named else name] = argument.expression if named else argument
    if wrong := sorted(set(given) - set(names)):
        raise UntranslatableError(f"the argument `{wrong[0]}`", f"use one of {', '.join(names)}")
    return [given.get(name) or exp.Literal.number(0) for name in names]
