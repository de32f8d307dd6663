"""Translates an expression from its leaves up, by giving each function, operator and cast to the rules."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal

from sqlglot import ErrorLevel, exp

from downwind.errors import DownwindError
from downwind.sql.translation import TITLES
from downwind.sql.translation.calls import COMPARISONS, MATCHES, OPERATORS, by_position, call_of, quantified
from downwind.sql.translation.parsing import line_of
from downwind.sql.translation.rules import Modifiers, Rules
from downwind.sql.translation.scopes import Scope
from downwind.sql.translation.values import (
    BOOLEAN,
    TEXT,
    UNKNOWN,
    Type,
    UntranslatableError,
    Value,
    common_type,
    scale_of,
    string,
    type_of,
)


class Expressions:
    def __init__(self, rules: Rules, scope: Scope, subquery: Callable[[exp.Expr, Scope], list[Type]]):
        """`subquery` translates a query in place, and returns the types of its columns."""
        self.rules, self.scope, self._translate_subquery = rules, scope, subquery

    def value(self, node: exp.Expr) -> Value:
        with placed(node, self.rules):
            if self.rules.shared is not None and not self._is_shared(node):
                return self._by_sqlglot(node)
            return self._value(node)

    def replace(self, node: exp.Expr) -> Value:
        """Leaves the target's SQL in the node's place."""
        value = self.value(node)
        node.replace(exp.Var(this=value.sql))
        return value

    def window(self, node: exp.Expr) -> None:
        for key in list(node.args.get("partition_by") or ()):
            self.replace(key)
        if order := node.args.get("order"):
            self._order(order)
        if frame := node.args.get("spec"):
            for bound in list(frame.iter_expressions()):
                if not isinstance(bound, exp.Var):
                    value = self.value(bound)
                    value = self.rules.cast(value, Type("interval")) if value.kind == "literal" else value
                    bound.replace(exp.Var(this=value.sql))

    def _value(self, node: exp.Expr) -> Value:
        kind = type(node).__name__
        if kind in OPERATORS:
            return self._operators(node)
        if kind in COMPARISONS:
            return self._comparison(COMPARISONS[kind], node.this, node.expression)
        if kind in MATCHES:
            return self._match(node)
        match node:
            case exp.Column():
                return self.scope.column(node, self._sql(node))
            case exp.Paren():
                return self.value(node.this)
            case exp.Literal() if node.is_number:
                return self._number(node.name)
            case exp.Literal() | exp.RawString() | exp.National():
                return string(node.name)
            case exp.ByteString():
                raise UntranslatableError("a character's code in an E'' string", "type the character, or use chr()")
            case exp.Null():
                return Value("NULL", Type("null"))
            case exp.Boolean():
                return Value(self._sql(node), BOOLEAN)
            case exp.Neg() if isinstance(node.this, exp.Literal) and node.this.is_number:
                return replace(self._number(f"-{node.this.name}"), atomic=False)
            case exp.Cast():
                return self._cast(node)
            case exp.Interval():
                return self._interval(node)
            case exp.And() | exp.Or():
                return _joined(kind.upper(), [self.condition(part) for part in node.flatten(unnest=False)])
            case exp.Not():
                return _negated(self.condition(node.this))
            case exp.Is() if isinstance(node.expression, exp.Null | exp.Boolean):
                return self._is(node)
            case exp.Between():
                return self._between(node)
            case exp.In():
                return self._in(node)
            case exp.Escape():
                return self._match(node.this, self.value(node.expression))
            case exp.Case():
                return self._case(node.this, node.args["ifs"], node.args.get("default"))
            case exp.If():
                return self._case(None, [node], node.args.get("false"))
            case exp.Exists():
                return Value(f"EXISTS {self._subquery(node.this).sql}", BOOLEAN, atomic=False)
            case exp.Query():
                return self._subquery(node)
            case exp.Bracket() if len(node.expressions) == 1:
                return self._subscript(self.value(node.this), node.expressions[0])
            case exp.JSONExtract() | exp.JSONExtractScalar():
                return self._json_path(node)
            case exp.Overlaps() if isinstance(node.this, exp.Tuple) and isinstance(node.expression, exp.Tuple):
                ends = [self.value(end) for end in (*node.this.expressions, *node.expression.expressions)]
                return self.rules.call("overlaps", *self.rules.unify(ends))
            case exp.Tuple() if isinstance(node.parent, exp.Distinct):
                return Value(f"({', '.join(self.value(part).sql for part in node.expressions)})", Type("row"))
        return self._call(node)

    def _call(self, node: exp.Expr) -> Value:
        suffix, distinct, order, sorted_by, descending = "", "", "", [], False
        if isinstance(node, exp.Window):
            self.window(node)
            call = node.this
            suffix = self._sql(exp.Window(**{**node.args, "this": exp.Var(this="f")})).removeprefix("f")
            node = call
        if isinstance(node, exp.Filter):
            suffix = f" FILTER (WHERE {self.condition(node.expression.this).sql}){suffix}"
            node = node.this
        if isinstance(node, exp.WithinGroup):
            sorted_by = self._order(node.expression)
            descending, node = bool(node.expression.expressions[0].args.get("desc")), node.this
        if (found := call_of(node)) is None:
            raise UntranslatableError(f"`{self._shown(node)}`")
        name, arguments = found
        if arguments and isinstance(arguments[-1], exp.Order) and len(arguments) > 1:
            last = arguments.pop()
            arguments.append(last.this)
            order = self._aggregate_order(last)
        elif arguments and isinstance(arguments[0], exp.Order):
            first = arguments[0]
            arguments[0] = first.this
            order = self._aggregate_order(first)
        if arguments and isinstance(arguments[0], exp.Distinct):
            distinct, arguments = "DISTINCT ", [*arguments[0].expressions, *arguments[1:]]
        if sorted_by:
            # sqlglot gives DuckDB's percentiles the names of its quantiles.
            name = f"{name.replace('quantile', 'percentile')}_within_group{'_desc' if descending else ''}"
        if name not in self.rules.by_name:
            raise UntranslatableError(
                f"`{name.replace('_within_group', ' within group').replace('p_desc', 'p (desc)')}`",
                self.rules.hints.get(name),
            )
        if name == "array" and len(arguments) == 1 and isinstance(arguments[0], exp.Select | exp.SetOperation):
            rows = self._subquery(arguments[0])
            return Value(f"ARRAY{rows.sql}", Type("array", element=rows.type))
        if name == "make_interval":
            arguments = by_position(arguments, ["years", "months", "weeks", "days", "hours", "mins", "secs"])
        star = name == "count" and all(isinstance(argument, exp.Star) for argument in arguments)
        values = [Value("*", Type("row"))] if star else [*sorted_by, *map(self.value, arguments)]
        if name in ("lag", "lead") and len(values) == 3:
            values[0], values[2] = self._with_default(values[0], values[2])
        if distinct and not order and name.endswith("_agg") and self.rules.source == "postgres":
            order = f" ORDER BY {values[0].sql}"  # PostgreSQL sorts to find the distinct values, and people rely on it.
        modifiers = Modifiers(distinct, order, suffix) if distinct or order or suffix else None
        return self.rules.call(name, *values, modifiers=modifiers)

    def _with_default(self, value: Value, default: Value) -> list[Value]:
        """For `lag` and `lead`. DuckDB casts the default to the value's type, and PostgreSQL both to the wider."""
        common = common_type([value.type, default.type])
        fits = common.kind not in ("decimal", "numeric") or (scale_of(default.type) or 0) <= (scale_of(value.type) or 0)
        if fits and (common.kind in (value.kind, "numeric", "unknown") or value.kind == "literal"):
            return self.rules.unify([value, default])
        if self.rules.source == "duckdb":
            return [value, self.rules.cast(default, value.type)]
        wider = replace(common, kind="decimal") if common.kind == "numeric" else common
        return [replace(self.rules.cast(value, wider), type=common), default]

    def _aggregate_order(self, order: exp.Expr) -> str:
        self._order(order)
        return f" ORDER BY {', '.join(self._sql(key) for key in order.expressions)}"

    def _order(self, order: exp.Expr) -> list[Value]:
        return [self.replace(key.this) for key in order.expressions]

    def _operators(self, node: exp.Expr) -> Value:
        """A loop, since a sum of a thousand columns is a thousand levels deep."""
        chain = [node]
        while type(chain[-1].this).__name__ in OPERATORS and self._is_shared(chain[-1].this):
            chain.append(chain[-1].this)
        value, before = self.value(chain[-1].this), ""
        for step in reversed(chain):
            name = OPERATORS[type(step).__name__]
            if name == before and name in ("+", "||") and not value.sql.startswith("CASE"):
                value = replace(value, atomic=True)
            with placed(step, self.rules):
                value, before = self.rules.call(name, value, self.value(step.expression)), name
        return value

    def _number(self, text: str) -> Value:
        number = Decimal(text.replace("_", ""))
        if re.fullmatch(r"-?[\d_]+", text) and abs(number) < 2**63:
            return Value(str(number), Type("integer" if abs(number) < 2**31 else "bigint"), constant=str(number))
        if self.rules.source == "duckdb" and "e" in text.lower():
            return self.rules.cast(string(text), Type("double"))
        if abs(number.adjusted()) > 37 or len(re.sub(r"\D", "", plain := f"{number:f}")) > 38:
            raise UntranslatableError(f"the number {text}, which has over 38 digits", f"write '{text}'::float8")
        scale = len(plain.partition(".")[2])
        return Value(plain if scale else f"CAST({plain} AS DECIMAL(38, 0))", Type("decimal", scale=scale), True, plain)

    def _cast(self, node: exp.Cast) -> Value:
        to = type_of(node.to)
        rounds = to.kind in ("timestamp", "timestamptz", "time", "interval") and to.size not in (None, 6)
        if to.kind == "other" or rounds or ((to.size or 0) > 38 and to.kind == "decimal") or node.args.get("format"):
            fix = "cast to a type that both have, such as text, numeric(38, 9) or timestamp"
            raise UntranslatableError(f"a cast to `{self._shown(node.to)}`", fix)
        return self.rules.cast(self.value(node.this), to)

    def _interval(self, node: exp.Interval) -> Value:
        amount, unit = self.value(node.this), node.args.get("unit")
        if unit and not isinstance(unit, exp.Var):
            raise UntranslatableError(f"`{self._shown(node)}`", "name each unit, as in interval '1 year 2 months'")
        if amount.constant is None:
            return self.rules.call("interval", amount, string(f"1 {node.text('unit').lower()}"))
        if unit and not re.fullmatch(r"\s*[-+]?[\d.]+\s*", amount.constant):
            raise UntranslatableError(f"`{self._shown(node)}`", "put the unit inside the quotes")
        return self.rules.cast(string(f"{amount.constant} {node.text('unit').lower()}".strip()), Type("interval"))

    def condition(self, node: exp.Expr) -> Value:
        value = self.value(node)
        return value if value.kind in ("boolean", "null", "unknown") else self.rules.cast(value, BOOLEAN)

    def _is(self, node: exp.Is) -> Value:
        test = f"IS {'NOT ' if node.args.get('negate') else ''}{self._sql(node.expression)}"
        value = self.value(node.this)
        return Value(f"{value.as_rewritten or value.operand} {test}", BOOLEAN, atomic=False)

    def _comparable(self, values: Sequence[Value]) -> list[Value]:
        """The rule `comparable` is given each value with a NULL of the type that they are compared in."""
        values = self.rules.unify(values)
        common = common_type([value.type for value in values])
        if common.kind in ("unknown", "null"):
            return values
        return [
            value if value.kind == "null" else self.rules.call("comparable", value, Value("NULL", common))
            for value in values
        ]

    def _compare(self, operator: str, *sides: Value) -> Value:
        return _joined(operator, self._comparable(sides))

    def _comparison(self, operator: str, left: exp.Expr, right: exp.Expr) -> Value:
        if isinstance(left, exp.Tuple) and isinstance(right, exp.Tuple):
            return self._compare_rows(operator, left.expressions, right.expressions)
        if not (found := quantified(right)):
            return self._compare(operator, self.value(left), self.value(right))
        quantifier, among = found
        if isinstance(among, exp.Query):
            return self._compare_with_rows(f"{operator} {quantifier}", left, among)
        value = self.value(left)
        if isinstance(among, exp.Array) and among.expressions:
            tests = [self._compare(operator, value, self.value(item)) for item in among.expressions]
            return _joined("OR" if quantifier == "ANY" else "AND", tests)
        array = self.value(among)
        if array.kind == "literal":
            array = self.rules.cast(array, Type("array", element=common_type([value.type])))
        value, _ = self._comparable([value, Value("NULL", array.type.element or UNKNOWN)])
        test = Value(f"{value.operand} {operator} {quantifier} ({array.sql})", BOOLEAN, atomic=False)
        return self.rules.call(f"{quantifier.lower()}_of_array", test, array)

    def _compare_rows(self, operator: str, left: list[exp.Expr], right: list[exp.Expr]) -> Value:
        """Spelt out, since only DuckDB takes two NULLs in rows to be equal."""
        if self.rules.source == "duckdb":
            if operator in ("<", "<=", ">", ">="):
                raise UntranslatableError(f"`{operator}` between rows", "compare the columns one at a time")
            operator = {"=": "IS NOT DISTINCT FROM", "<>": "IS DISTINCT FROM"}.get(operator, operator)
        if len(left) != len(right):
            raise UntranslatableError("a comparison of rows of different lengths", "give both sides as many values")
        pairs = [(self.value(one.copy()), self.value(other.copy())) for one, other in zip(left, right, strict=True)]
        if operator[0] not in "<>" or operator == "<>":
            word = "AND" if operator in ("=", "IS NOT DISTINCT FROM") else "OR"
            return _joined(word, [self._compare(operator, *pair) for pair in pairs])
        test = self._compare(operator, *pairs[-1])
        for pair in reversed(pairs[:-1]):
            test = _joined("OR", [self._compare(operator[0], *pair), _joined("AND", [self._compare("=", *pair), test])])
        return test

    def _compare_with_rows(self, operator: str, left: exp.Expr, query: exp.Expr) -> Value:
        if isinstance(left, exp.Tuple):
            row = ", ".join(self.value(part).sql for part in left.expressions)
            return Value(f"({row}) {operator} {self._subquery(query).sql}", BOOLEAN, atomic=False)
        rows = self._subquery(query)
        value, other = self._comparable([self.value(left), Value("item", rows.type)])
        among = rows.sql if other.sql == "item" else f"(SELECT {other.sql} FROM {rows.sql} AS items(item))"
        return Value(f"{value.operand} {operator} {among}", BOOLEAN, atomic=False)

    def _between(self, node: exp.Between) -> Value:
        value, low, high = self._comparable([self.value(node.args[key]) for key in ("this", "low", "high")])
        bounds = [(low, high), (high, low)] if node.args.get("symmetric") else [(low, high)]
        tests = [f"{value.operand} BETWEEN {start.operand} AND {end.operand}" for start, end in bounds]
        return Value(" OR ".join(tests), BOOLEAN, atomic=False)

    def _in(self, node: exp.In) -> Value:
        if query := node.args.get("query"):
            return self._compare_with_rows("IN", node.this, query)
        if not node.expressions:
            raise UntranslatableError(f"`{self._shown(node)}`", "put the choices in parentheses, or use = ANY(…)")
        if isinstance(node.this, exp.Tuple):
            rows = [self._compare_rows("=", node.this.expressions, row.expressions) for row in node.expressions]
            return _joined("OR", rows)
        value, *choices = self._comparable([self.value(part) for part in (node.this, *node.expressions)])
        return Value(f"{value.operand} IN ({', '.join(choice.sql for choice in choices)})", BOOLEAN, atomic=False)

    def _match(self, node: exp.Expr, *escape: Value) -> Value:
        if isinstance(node, exp.Not):
            return _negated(self._match(node.this, *escape))
        quantifier, patterns = "ANY", [node.expression]
        if found := quantified(node.expression):
            if not isinstance(found[1], exp.Array) or not found[1].expressions:
                raise UntranslatableError("LIKE ANY on anything but ARRAY[…]", "join the tests with OR")
            quantifier, patterns = found[0], found[1].expressions
        name, text = MATCHES[type(node).__name__], self.value(node.this)
        tests = [self.rules.call(name, text, self.value(pattern), *escape) for pattern in patterns]
        tests = [_negated(test) if node.args.get("negate") else test for test in tests]
        return _joined("OR" if quantifier == "ANY" else "AND", tests)

    def _case(self, subject: exp.Expr | None, branches: Sequence[exp.Expr], default: exp.Expr | None) -> Value:
        if subject:
            first, *tests = self._comparable([self.value(subject), *(self.value(branch.this) for branch in branches)])
            words = ["CASE", first.operand]
        else:
            words, tests = ["CASE"], [self.condition(branch.this) for branch in branches]
        nodes = [*(branch.args["true"] for branch in branches), *([default] if default else [])]
        results = self.rules.unify([self.value(node) for node in nodes])
        words += [f"WHEN {test.sql} THEN {result.sql}" for test, result in zip(tests, results, strict=False)]
        words += [f"ELSE {results[-1].sql} END" if default else "END"]
        return Value(" ".join(words), common_type([result.type for result in results]))

    def _subquery(self, node: exp.Expr) -> Value:
        while isinstance(node, exp.Subquery) and len(list(node.iter_expressions())) == 1:
            node = node.this
        types = self._translate_subquery(node, self.scope)
        return Value(f"({self._sql(node)})", types[0] if types else UNKNOWN)

    def _subscript(self, array: Value, index: exp.Expr) -> Value:
        if not isinstance(index, exp.Slice):
            return self.rules.call("subscript", array, self.value(index))
        if index.args.get("step"):
            raise UntranslatableError("a slice with a step")
        start = self.value(index.this) if index.this else self._number("1")
        return self.rules.call("slice", array, start, self.value(index.expression or exp.Literal.number(2**31 - 1)))

    def _json_path(self, node: exp.Expr) -> Value:
        value, path = self.value(node.this), node.expression
        if not isinstance(path, exp.JSONPath):
            steps = [self.value(path)]
        elif all(isinstance(step.this, str | int) for step in path.expressions[1:]) and path.expressions[1:]:
            keys = [step.this for step in path.expressions[1:]]
            steps = [string(key) if isinstance(key, str) else self._number(str(key)) for key in keys]
        else:
            raise UntranslatableError("this JSON path", "take one key or index at a time with ->")
        for step in steps[:-1]:
            value = self.rules.call("->", value, step)
        return self.rules.call("->>" if isinstance(node, exp.JSONExtractScalar) else "->", value, steps[-1])

    def _is_shared(self, node: exp.Expr) -> bool:
        if self.rules.shared is None:
            return True
        while isinstance(node, exp.Window | exp.Filter):
            node = node.this
        return (node.name.lower() if isinstance(node, exp.Anonymous) else type(node).__name__) in self.rules.shared

    def _by_sqlglot(self, node: exp.Expr) -> Value:
        """Constants and names stay as nodes, since sqlglot looks at them."""
        kept = exp.Literal | exp.Column | exp.Null | exp.Boolean | exp.DataType

        def translate_parts(parent: exp.Expr) -> None:
            for child in list(parent.iter_expressions()):
                if isinstance(child, exp.Query):
                    self._translate_subquery(child, self.scope)
                elif self._is_shared(child) and not isinstance(child, kept):
                    child.replace(exp.Var(this=self.value(child).operand))
                elif not isinstance(child, kept):
                    translate_parts(child)

        translate_parts(node)
        own = type_of(node.to) if isinstance(node, exp.Cast) else TEXT if isinstance(node, exp.DPipe) else UNKNOWN
        own = Type("interval") if isinstance(node, exp.Interval) else own
        return Value(self._sql(node), UNKNOWN if own.kind in ("other", "char") else own, atomic=False)

    def _sql(self, node: exp.Expr) -> str:
        return node.sql(self.rules.target, unsupported_level=ErrorLevel.RAISE)

    def _shown(self, node: exp.Expr) -> str:
        text = node.sql(self.rules.source, unsupported_level=ErrorLevel.IGNORE)
        return text if len(text) <= 60 else f"{text[:59]}…"


@contextmanager
def placed(node: exp.Expr, rules: Rules) -> Iterator[None]:
    """Gives a refusal the node's line."""
    try:
        yield
    except UntranslatableError as error:
        source, target = TITLES[rules.source], TITLES[rules.target]
        fix = error.fix or f"rewrite it with the SQL that docs/dialects.md lists, or build this table on {source}"
        raise DownwindError(
            f"cannot translate {error.what} from {source} to {target}", fix, line=line_of(node)
        ) from None


def _joined(operator: str, values: Sequence[Value]) -> Value:
    if len(values) == 1:
        return values[0]
    return Value(f" {operator} ".join(value.operand for value in values), BOOLEAN, atomic=False)


def _negated(value: Value) -> Value:
    return Value(f"NOT {value.operand}", BOOLEAN, atomic=False)
