"""Translates a query in place. Each expression is replaced by the target's SQL, and sqlglot writes the rest."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.errors import SqlglotError

from downwind.sql.translation import ColumnTypes
from downwind.sql.translation.calls import call_of
from downwind.sql.translation.expressions import Expressions, placed
from downwind.sql.translation.rules import Rules
from downwind.sql.translation.scopes import Columns, Relation, Scope
from downwind.sql.translation.values import TEXT, UNKNOWN, Type, UntranslatableError, Value, common_type, type_of
from downwind.sql.types import parsed

_MODIFIERS = {"with_", "order", "limit", "offset"}
_CLAUSES = {"expressions", "from_", "joins", "where", "group", "having", "qualify", "windows", "distinct", *_MODIFIERS}


@dataclass
class Output:
    """A column of a query's result."""

    name: str
    # One for each branch of a UNION or row of VALUES, with the node that holds its SQL. A star has none.
    values: list[tuple[Value, exp.Var | None]] = field(default_factory=list)

    @property
    def type(self) -> Type:
        if len(self.values) > 1:
            return common_type([value.type for value, _ in self.values])
        own = self.values[0][0].type
        return TEXT if own.kind == "literal" else own


class Queries:
    def __init__(self, rules: Rules, column_types: ColumnTypes):
        self.rules, self.column_types = rules, column_types

    def translate(self, tree: exp.Expr) -> None:
        self._query(tree, Scope())

    def _query(self, node: exp.Expr, outer: Scope) -> list[Output] | None:
        """None if the columns are not known."""
        with placed(node, self.rules):
            scope = Scope(self._with(node, outer))
            if isinstance(node, exp.Select):
                return self._select(node, scope)
            if isinstance(node, exp.SetOperation):
                outputs = self._set_operation(node, scope)
            elif isinstance(node, exp.Values):
                outputs = self._values(node, scope)
            elif isinstance(node, exp.Subquery):
                self._allow(node, {"this", "alias", "joins", *_MODIFIERS})
                outputs = self._query(node.this, scope)
            else:
                raise UntranslatableError(node.key.upper())
            scope.relations.append(Relation(None, _columns(outputs)))
            self._order_and_limit(node, self._expressions(scope), outputs)
            return outputs

    def _expressions(self, scope: Scope) -> Expressions:
        return Expressions(self.rules, scope, lambda node, outer: [o.type for o in self._query(node, outer) or ()])

    def _allow(self, node: exp.Expr, keys: Iterable[str]) -> None:
        for key, part in node.args.items():
            if part and key not in keys and self.rules.shared is None:
                raise UntranslatableError(f"{key.strip('_').replace('_', ' ').upper()} in a query")

    def _with(self, node: exp.Expr, outer: Scope) -> Scope:
        scope = Scope(outer)
        clause = node.args.get("with_")
        for named in clause.expressions if clause else ():
            self._allow(node.args["with_"], {"expressions", "recursive"})
            self._allow(named, {"this", "alias", "materialized"})
            if node.args["with_"].recursive and isinstance(named.this, exp.Union):
                # The first branch gives the types that the second one reads.
                first = self._query(named.this.this.copy(), scope)
                scope.with_queries[named.alias.lower()] = _renamed(_columns(first), named)
            scope.with_queries[named.alias.lower()] = _renamed(_columns(self._query(named.this, scope)), named)
        return scope

    def _set_operation(self, node: exp.Expr, scope: Scope) -> list[Output] | None:
        chain = [node]
        while isinstance(left := chain[-1].this, exp.SetOperation) and not any(map(left.args.get, _MODIFIERS)):
            chain.append(left)
        for step in chain:
            self._allow(step, {"this", "expression", "distinct", *_MODIFIERS})
        queries = [chain[-1].this, *(step.expression for step in reversed(chain))]
        first, *others = [self._query(query, scope) for query in queries]
        if first is None:
            return None
        for branch in others:
            for place, output in enumerate(first):
                output.values += (
                    branch[place].values if branch and place < len(branch) else [(Value("", UNKNOWN), None)]
                )
        return self._unified(first)

    def _values(self, node: exp.Values, scope: Scope) -> list[Output]:
        expressions, outputs = self._expressions(scope), list[Output]()
        for row in node.expressions:
            for place, item in enumerate(list(row.expressions)):
                if place == len(outputs):
                    outputs.append(Output(f"col{place}" if self.rules.source == "duckdb" else f"column{place + 1}"))
                value = expressions.value(item)
                outputs[place].values.append((value, item.replace(exp.Var(this=value.sql))))
        return self._unified(outputs)

    def _unified(self, outputs: list[Output]) -> list[Output]:
        for output in outputs:
            values = self.rules.unify([value for value, _ in output.values])
            output.values = [(value, node) for value, (_, node) in zip(values, output.values, strict=True)]
            for value, node in output.values:
                if node and node.name != value.sql:
                    if isinstance(node.parent, exp.Select) and output.name:
                        node.replace(exp.alias_(exp.Var(this=value.sql), output.name, quoted=True))
                    node.set("this", value.sql)
        return outputs

    def _select(self, node: exp.Select, scope: Scope) -> list[Output] | None:
        self._allow(node, _CLAUSES)
        expressions = self._expressions(scope)
        if source := node.args.get("from_"):
            self._relation(source.this, scope)
        self._joins(node, scope)
        self._spell_out_stars(node, scope)
        if self.rules.source == "postgres":
            _refuse_names_alike_but_for_case(node)
        if self.rules.source == "duckdb":
            self._spell_out_all(node)
        outputs = self._items(node, expressions)
        for window in node.args.get("windows") or ():
            expressions.window(window)
        for key in ("where", "having", "qualify"):
            if clause := node.args.get(key):
                clause.this.replace(exp.Var(this=expressions.condition(clause.this).sql))
        if group := node.args.get("group"):
            self._group(group, expressions, node.named_selects)
        if (distinct := node.args.get("distinct")) and (keys := distinct.args.get("on")):
            for key in list(keys.expressions):
                _sort_key(key, expressions, node.named_selects)
        self._order_and_limit(node, expressions, outputs)
        if node.args.get("qualify") and self.rules.target == "postgres":
            _qualify_in_subquery(node, outputs or [])
        return outputs

    def _items(self, node: exp.Select, expressions: Expressions) -> list[Output] | None:
        outputs, known = [], True
        for item in list(node.expressions):
            if item.is_star and isinstance(item, exp.Star | exp.Column):
                columns = expressions.scope.star(item.text("table"), self.rules.source)
                known = known and columns is not None
                outputs += [Output(column.name, [(Value("", own), None)]) for column, own in columns or ()]
                continue
            inner = item.this if isinstance(item, exp.Alias) else item
            name = item.alias if isinstance(item, exp.Alias) else _default_name(item, self.rules.source)
            value = expressions.value(inner)
            holder = exp.Var(this=value.sql)
            if isinstance(item, exp.Alias):
                inner.replace(holder)
                if self.rules.source != "postgres":
                    expressions.scope.aliases[name.lower()] = value
            elif isinstance(item, exp.Column) and value.sql == item.sql(self.rules.target):
                item.replace(holder)
            else:
                # A query with no FROM may be a check's expression, which takes no name.
                named = name and (node.parent or node.args.get("from_"))
                item.replace(exp.Alias(this=holder, alias=exp.to_identifier(name, quoted=True)) if named else holder)
            outputs.append(Output(name.lower(), [(value, holder)]))
        return outputs if known else None

    def _group(self, node: exp.Expr, expressions: Expressions, names: list[str]) -> None:
        for key in list(node.iter_expressions()):
            if isinstance(key, exp.Rollup | exp.Cube | exp.GroupingSets | exp.Tuple | exp.Paren):
                self._group(key, expressions, names)
            elif not _is_output(key, names) or expressions.scope.types_of(key.name.lower()):
                expressions.replace(key)

    def _order_and_limit(self, node: exp.Expr, expressions: Expressions, outputs: list[Output] | None) -> None:
        names = [output.name for output in outputs] if outputs else getattr(node, "named_selects", [])
        for key in order.expressions if (order := node.args.get("order")) else ():
            _sort_key(key.this, expressions, names)
        for clause in filter(None, map(node.args.get, ("limit", "offset"))):
            options = clause.args.get("limit_options")
            if options and (options.args.get("with_ties") or options.args.get("percent")):
                raise UntranslatableError("a limit WITH TIES or in percent", "filter on rank() in a subquery")
            count = clause.args.get("count") or clause.expression
            if count and count.name.upper() == "ALL":
                clause.pop()
            elif count:
                expressions.replace(count)

    def _joins(self, node: exp.Expr, scope: Scope) -> None:
        for join in node.args.get("joins") or ():
            with placed(join, self.rules):
                if join.method not in ("", "NATURAL"):
                    raise UntranslatableError(f"{join.method} JOIN", "use a LATERAL subquery with ORDER BY and LIMIT 1")
                self._allow(join, {"this", "on", "using", "side", "kind", "method"})
                before = len(scope.relations)
                self._relation(join.this, scope)
                scope.merged[:0] = [name.name.lower() for name in join.args.get("using") or ()]
                if join.method:
                    scope.merged[:0] = [n for n, _ in scope.relations[-1].columns or () if len(scope.types_of(n)) > 1]
                if condition := join.args.get("on"):
                    condition.replace(exp.Paren(this=exp.Var(this=self._expressions(scope).condition(condition).sql)))
                if join.kind in ("SEMI", "ANTI"):
                    del scope.relations[before:]

    def _relation(self, node: exp.Expr, scope: Scope) -> None:
        with placed(node, self.rules):
            self._allow(node, {"this", "db", "catalog", "alias", "joins", "expressions", "ordinality", *_MODIFIERS})
            inner = node.this if isinstance(node, exp.Table | exp.Lateral) else node
            name = alias.this if (alias := node.args.get("alias")) else None
            if isinstance(inner, exp.Identifier):
                scope.relations.append(Relation(name or inner, _renamed(self._stored(node, scope), node)))
            elif isinstance(inner, exp.Subquery) and isinstance(inner.this, exp.Table):
                self._relation(inner.this, scope)
            elif isinstance(inner, exp.Subquery | exp.Values):
                lateral = isinstance(node, exp.Lateral) or self.rules.source == "duckdb"
                outputs = self._query(inner, scope if lateral else scope.outer or scope)
                scope.relations.append(Relation(name, _renamed(_columns(outputs), node)))
                if (outputs and isinstance(inner.unnest(), exp.Values)) or isinstance(inner, exp.Values):
                    _name_columns(node, scope)
                elif not name and self.rules.target == "postgres":
                    node.set("alias", exp.TableAlias(this=exp.to_identifier(f"_subquery_{len(scope.relations)}")))
            elif self.rules.shared is None:
                node = self._table_function(node, inner, scope)
            else:
                scope.relations.append(Relation(name, None))
            self._joins(node, scope)

    def _stored(self, node: exp.Expr, scope: Scope) -> Columns | None:
        assert isinstance(node, exp.Table)
        if not node.db and (owner := scope.with_query(node.name.lower())):
            return owner.with_queries[node.name.lower()]
        if (types := self.column_types(node)) is None:
            return None
        return [(name.lower(), self._stored_type(kind)) for name, kind in types.items()]

    def _stored_type(self, kind: str) -> Type:
        try:
            node = parsed(kind, self.rules.target)
        except SqlglotError:
            return Type("other")
        # What a source holds as a struct in DuckDB, it holds as JSON in PostgreSQL.
        nested = node.find(exp.ColumnDef) or node.is_type("map")
        return Type("json") if nested else type_of(node)

    def _table_function(self, node: exp.Expr, call: exp.Expr, scope: Scope) -> exp.Expr:
        function, arguments = call_of(call) or (call.key, [])
        expressions = self._expressions(scope)
        # DuckDB's generate_series gives rows in FROM, and a list elsewhere.
        rule = f"rows_of_{function}" if f"rows_of_{function}" in self.rules.by_name else function
        if not self.rules.gives_rows(rule):
            raise UntranslatableError(f"`{function}` in FROM", self.rules.hints.get(function))
        value = self.rules.call(rule, *map(expressions.value, arguments))
        alias = node.args.get("alias") or call.args.get("alias")
        name = (alias and alias.this) or exp.to_identifier(function)
        ordinality = node.args.get("ordinality") or call.args.get("offset")
        given = [column.name for column in alias.columns] if alias else []
        if isinstance(ordinality, exp.Identifier):
            given.append(ordinality.name)
        own_name = function if self.rules.source == "duckdb" and function != "unnest" else name.name
        columns = [("value" if "array_elements" in function else own_name, value.type)]
        columns += [("ordinality", Type("bigint"))] if ordinality else []
        columns = [((given[at] if at < len(given) else n).lower(), own) for at, (n, own) in enumerate(columns)]
        scope.relations.append(Relation(name, columns))
        if not given:  # The function's alias stands for its one column.
            column = exp.column(columns[0][0], quoted=True, table=name.copy()).sql(self.rules.target)
            scope.aliases[name.name.lower()] = Value(column, value.type)
        sql = f"{value.sql} WITH ORDINALITY" if ordinality else value.sql
        table = exp.Table(this=exp.Var(this=sql), joins=node.args.get("joins"))
        _name_columns(node.replace(table), scope)
        return table

    def _spell_out_stars(self, node: exp.Select, scope: Scope) -> None:
        """PostgreSQL has no EXCLUDE, REPLACE or RENAME, and what is put in place of QUALIFY needs the names."""
        items = []
        for item in node.expressions:
            star = item.this if isinstance(item, exp.Column) else item
            group = node.args.get("group")
            needed = self.rules.source == "duckdb" and (
                node.args.get("qualify") or (group and group.args.get("all")) or any(star.args.values())
            )
            # The engines put the columns of USING in different places.
            needed = needed or (scope.merged and star is item and scope.is_known() and _are_named(scope))
            if not isinstance(star, exp.Star) or not needed:
                items.append(item)
                continue
            self._allow(star, {"except_", "replace", "rename"})
            if (columns := scope.star(item.text("table"), self.rules.source)) is None:
                fix = "build the tables that it reads first, or name the columns"
                raise UntranslatableError("a `*` whose columns are not known yet", fix)
            left_out = {(part.text("table"), part.name) for part in star.args.get("except_") or ()}
            replaced = {part.alias: part for part in star.args.get("replace") or ()}
            renamed = {part.this.name: part.alias for part in star.args.get("rename") or ()}
            for column, _ in columns:
                if not left_out & {("", column.name), (column.table, column.name)}:
                    named = column.as_(renamed[column.name], quoted=True) if column.name in renamed else column
                    items.append(replaced.get(column.name, named))
        node.set("expressions", items)

    def _spell_out_all(self, node: exp.Select) -> None:
        """GROUP BY ALL groups by each item that reads a column and aggregates nothing."""
        if (group := node.args.get("group")) and group.args.get("all") and not group.expressions:
            aggregates: set[str] = set()
            places = []
            for place, item in enumerate(node.selects, 1):
                parts = list(item.walk(prune=lambda part: isinstance(part, exp.Query)))
                calls = [call[0] for part in parts if (call := call_of(part))]
                names = {part.name for part in parts if isinstance(part, exp.Column) and not part.table}
                if any(map(self.rules.is_aggregate, calls)) or item.find(exp.WithinGroup) or names & aggregates:
                    aggregates |= {item.alias} - names
                elif item.find(exp.Column):
                    places.append(exp.Literal.number(place))
            node.set("group", exp.Group(expressions=places) if places else None)
        order = node.args.get("order")
        if order and isinstance(key := order.expressions[0], exp.Ordered) and key.this == exp.var("ALL"):
            if node.is_star:
                raise UntranslatableError("ORDER BY ALL with `*`", "name the columns")
            numbers = [exp.Literal.number(place + 1) for place in range(len(node.selects))]
            order.set("expressions", [exp.Ordered(**{**key.args, "this": number}) for number in numbers])


def _columns(outputs: list[Output] | None) -> Columns | None:
    return None if outputs is None else [(output.name, output.type) for output in outputs]


def _renamed(columns: Columns | None, node: exp.Expr) -> Columns | None:
    names = [name.lower() for name in node.alias_column_names]
    return columns and [(names[at] if at < len(names) else name, own) for at, (name, own) in enumerate(columns)]


def _name_columns(node: exp.Expr, scope: Scope) -> None:
    """Of the latest relation, since the engines give different names to the columns of VALUES and of functions."""
    relation = scope.relations[-1]
    given = {column.name.lower(): column.name for column in alias.columns} if (alias := node.args.get("alias")) else {}
    columns = [exp.to_identifier(given.get(name, name), quoted=True) for name, _ in relation.columns or ()]
    name = relation.name.copy() if relation.name else exp.to_identifier(f"_values_{len(scope.relations)}")
    node.set("alias", exp.TableAlias(this=name, columns=columns))


def _are_named(scope: Scope) -> bool:
    return all(relation.name and all(name for name, _ in relation.columns or ()) for relation in scope.relations)


def _refuse_names_alike_but_for_case(node: exp.Select) -> None:
    seen: dict[str, str] = {}
    for item in node.selects:
        name = item.args.get("alias") or item.this
        if isinstance(item, exp.Alias | exp.Column) and isinstance(name, exp.Identifier):
            own = name.name if name.quoted else name.name.lower()
            if (other := seen.setdefault(own.lower(), own)) != own:
                raise UntranslatableError(f"the names `{other}` and `{own}`, which differ only in case,", "rename one")


def _is_output(key: exp.Expr, names: Iterable[str]) -> bool:
    return isinstance(key, exp.Column) and not key.table and key.name.lower() in map(str.lower, names)


def _sort_key(key: exp.Expr, expressions: Expressions, names: Iterable[str]) -> None:
    if not _is_output(key, names):
        expressions.replace(key)


def _default_name(item: exp.Expr, source: str) -> str:
    """What the source calls an item that has no alias. DuckDB's names for expressions are not kept."""
    if isinstance(item, exp.Column):
        return item.name
    if source != "postgres":
        return ""
    if isinstance(item, exp.Cast | exp.Paren | exp.Window | exp.Filter | exp.WithinGroup | exp.Bracket):
        return _default_name(item.this, source)
    if isinstance(item, exp.Subquery) and item.selects:
        return item.selects[0].alias or _default_name(item.selects[0], source)
    if isinstance(item, exp.Case | exp.Exists):
        return item.key
    return call[0] if isinstance(item, exp.Func) and (call := call_of(item)) else ""


def _qualify_in_subquery(node: exp.Select, outputs: list[Output]) -> None:
    """DISTINCT, ORDER BY and LIMIT come after QUALIFY, so they stay outside."""
    names = [output.name or f"_column_{place}" for place, output in enumerate(outputs, 1)]
    items = [item.unalias().as_(f"_column_{place}") for place, item in enumerate(node.selects, 1)]
    for key in group.expressions if (group := node.args.get("group")) else ():
        if _is_output(key, names):
            key.replace(exp.Literal.number(names.index(key.name) + 1))
    items.append(node.args["qualify"].pop().this.as_("_qualifies"))
    keys = [key.this for key in order.expressions] if (order := node.args.get("order")) else []
    if (distinct := node.args.get("distinct")) and distinct.args.get("on"):
        keys += distinct.args["on"].expressions
    for key in keys:
        if isinstance(key, exp.Var) and not key.name.isdigit():
            same = next((item for item in items if item.this == key), None)
            if same is None:
                items.append(same := key.as_(f"_key_{len(items)}"))
            key.replace(exp.column(same.alias))
    inner = exp.Select(expressions=items)
    for clause in ("from_", "joins", "where", "group", "having", "windows"):
        inner.set(clause, node.args.get(clause))
        node.set(clause, None)
    node.set("expressions", [exp.column(f"_column_{at}").as_(name, quoted=True) for at, name in enumerate(names, 1)])
    node.set("from_", exp.From(this=inner.subquery("_rows", copy=False)))
    node.set("where", exp.Where(this=exp.column("_qualifies")))
