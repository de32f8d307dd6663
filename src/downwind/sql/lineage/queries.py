"""The relation that a query gives: SELECT, set operations and CTEs."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

from sqlglot import exp

from downwind.sql.functions import is_aggregate, is_scalar, reads_the_clock, returns_rows
from downwind.sql.lineage.expressions import ExpressionReader
from downwind.sql.lineage.relations import Column, Relation, Rest, combined, joined
from downwind.sql.lineage.scopes import Fault, Scope
from downwind.sql.lineage.select_list import SelectList
from downwind.sql.lineage.tables import FromClause, Tables
from downwind.sql.query import Query

_READ_ELSEWHERE = ("expressions", "from_", "joins", "laterals", "with_", "windows", "hint")
_CLAUSES = ("where", "group", "having", "qualify", "order", "distinct", "limit", "offset", "sample", "kind", "locks")


def resolve(query: Query, tables: Tables, build: int | None = None) -> tuple[Relation, list[Fault]]:
    """`build` goes into the signatures of what may differ from one build to the next, such as the time."""
    resolver = _Resolver(query, tables, build)
    try:
        return resolver.relation(query.tree, Scope()), list(dict.fromkeys(resolver.reader.faults))
    except RecursionError:
        inputs = combined(None, (tables(node).whole for node in query.tables), query.text, build)
        return Relation.computed_from(replace(inputs, resolved=False)), []


class _Resolver:
    def __init__(self, query: Query, tables: Tables, build: int | None):
        self.dialect, self.tables = query.dialect, tables
        self.reader = ExpressionReader(query.dialect, query.parsed_text, self.relation, build)

    def relation(self, node: exp.Expr, outer: Scope) -> Relation:
        if clause := node.args.get("with_"):
            outer = self._with_ctes(clause, outer)
        if isinstance(node, exp.Select):
            return self._select(node, outer)
        if isinstance(node, exp.SetOperation):
            return self._set_operation(node, outer)
        if isinstance(node, exp.Subquery):
            return self._modified(node, self.relation(node.this, outer), outer, ("this", "alias", "pivots", "joins"))
        clause = FromClause(self.reader, self.tables, Scope(outer))
        clause.add(node)
        return clause.relation()

    def _with_ctes(self, clause: exp.With, outer: Scope) -> Scope:
        """Each is read only if it is used, as some warehouses never look at the others."""
        shared: dict[str, Callable[[], Relation]] = {}
        scope = Scope(outer, shared)
        for cte in clause.expressions:
            # Snowflake needs no RECURSIVE.
            sees_itself = clause.args.get("recursive") or (
                self.dialect == "snowflake" and isinstance(cte.this, exp.SetOperation)
            )
            shared[cte.alias.lower()] = self._cte(cte, scope if sees_itself else Scope(outer, dict(shared)))
        return scope

    def _cte(self, cte: exp.CTE, scope: Scope) -> Callable[[], Relation]:
        so_far: list[Relation] = []

        def read(body: exp.Expr) -> Relation:
            return replace(self.relation(body, scope).renamed(cte.alias_column_names), label=cte.alias)

        @cache
        def whole() -> Relation:
            so_far.append(Relation.computed_from(Column(None, frozenset(), 0, resolved=False)))
            body, name = cte.this.unnest(), cte.alias.lower()
            if name not in scope.ctes or not any(node.name.lower() == name for node in body.find_all(exp.Table)):
                return read(cte.this)
            # The first branch names the columns, and each further round lets one more of them feed another.
            faults = len(self.reader.faults)
            for part in (_branches(body)[0], cte.this, cte.this):
                del self.reader.faults[faults:]
                so_far.append(read(part))
            return replace(so_far[-1], rows=hash((so_far[-1].whole.signature, str(cte.args.get("key_expressions")))))

        def relation() -> Relation:
            return so_far[-1] if so_far and not whole.cache_info().currsize else whole()

        return relation

    def _select(self, node: exp.Select, outer: Scope) -> Relation:
        scope = Scope(outer, outputs=frozenset(item.alias.lower() for item in node.expressions))
        clause, joins = node.args.get("from_"), [*(node.args.get("joins") or ()), *(node.args.get("laterals") or ())]
        is_single = clause and isinstance(clause.this, exp.Table) and not (joins or clause.this.args.get("joins"))
        tables = FromClause(self.reader, self.tables, scope, has_joins=not is_single)
        if clause:
            tables.add(clause.this)
        for join in joins:
            tables.join(join)
        unknown = [key for key, value in node.args.items() if value and key not in (*_READ_ELSEWHERE, *_CLAUSES)]
        if is_opaque := unknown or node.text("kind").upper() == "VALUE":
            # Such as MATCH_RECOGNIZE and CONNECT BY, which bring names of their own.
            tables.add_unknown()

        windows = {window.name.lower(): window for window in node.args.get("windows") or ()}
        items = SelectList(self.reader, scope, windows)
        for item in node.expressions:
            items.add(item)
        result = items.relation()
        scope.aliases |= {name: columns[0] for name, columns in result.by_name.items() if name not in scope.aliases}
        scope.aliases = items.implied | scope.aliases
        scope.outputs |= result.by_name.keys() | items.implied.keys()

        rows = [tables.rows, *self._deciding_rows(node, items, result)]
        for key in (key for key in (*_CLAUSES, *unknown) if node.args.get(key)):
            rows += [hash(key), *self._clause(node.args[key], scope, result, windows, strict=key not in unknown)]
        if is_opaque:
            whole = combined(None, [result.whole, scope.everything()], *rows)
            return Relation.computed_from(replace(whole, resolved=False))
        if is_single and len(rows) == 1:
            # It keeps its table's rows, so moving SQL into a CTE that is only selected from changes no signature.
            return replace(result, rows=rows[0])
        # A window gives other values before rows are dropped than after, so the signatures say which it is.
        columns = tuple(combined(column.name, [column], "selected") for column in result.columns)
        rest = result.rest and replace(result.rest, signature=hash((result.rest.signature, "selected")))
        return replace(result, columns=columns, rest=rest, rows=hash(tuple(rows)))

    def _deciding_rows(self, node: exp.Select, items: SelectList, result: Relation) -> Iterator[int]:
        """The select list itself can decide which rows there are."""
        text, dialect = self.reader.text, self.dialect
        distinct, group = node.args.get("distinct"), node.args.get("group")
        if distinct and not distinct.args.get("on"):
            yield result.whole.signature
        aggregates = False
        for item, signature in items.signatures:
            calls = [
                own for own in item.walk(prune=lambda own: isinstance(own, exp.Query)) if isinstance(own, exp.Func)
            ]
            grouping = [call for call in calls if is_aggregate(call, text, dialect) and not _is_over_a_window(call)]
            aggregates |= bool(grouping)
            is_unknown = any(
                isinstance(call, exp.Anonymous)
                and not (is_scalar(call.name.lower(), dialect) or reads_the_clock(call, text) or call in grouping)
                for call in calls
            )
            grouped = {id(column) for call in grouping for column in call.find_all(exp.Column)}
            is_key = not grouping or any(id(column) not in grouped for column in item.find_all(exp.Column))
            # BigQuery and Snowflake have no function that multiplies rows in a select list.
            may_multiply = is_unknown and not (group and dialect in ("bigquery", "snowflake"))
            if (
                may_multiply
                or any(id(column) in self.reader.row_calls for column in item.find_all(exp.Column))
                or any(returns_rows(call, text, dialect) for call in calls)
                or (is_key and group and group.args.get("all"))
            ):
                yield signature
        if aggregates and not (group and group.expressions):
            yield hash("one group")

    def _clause(
        self, clause: object, scope: Scope, result: Relation, windows: dict[str, exp.Expr], *, strict: bool
    ) -> Iterator[int]:
        for node in clause if isinstance(clause, list) else [clause]:
            if not isinstance(node, exp.Expr):
                yield hash(node)
                continue
            node = node.copy() if isinstance(node, exp.Group | exp.Order | exp.Distinct) else node
            for place in list(_places(node)):
                number = int(place.name) if place.is_int else 0
                known = not result.rest and 0 < number <= len(result.columns)
                yield result.columns[number - 1].signature if known else result.whole.signature
                place.replace(exp.Null())
            yield self.reader.read(node, scope, strict=strict, windows=windows).signature

    def _set_operation(self, node: exp.SetOperation, outer: Scope) -> Relation:
        # In a loop, as a union of hundreds is as many levels deep.
        steps = [node]
        while isinstance(left := steps[-1].this, exp.SetOperation) and not left.args.get("with_"):
            steps.append(left)
        result = self.relation(steps[-1].this, outer)
        for step in reversed(steps):
            result = _stacked(step, result, self.relation(step.expression, outer))
            result = self._modified(step, result, outer, ("this", "expression"))
        return result

    def _modified(self, node: exp.Expr, result: Relation, outer: Scope, read: tuple[str, ...]) -> Relation:
        """By an ORDER BY, a LIMIT or the like that follows a whole query."""
        clauses = [own for key, own in node.args.items() if isinstance(own, exp.Expr) and key not in (*read, "with_")]
        if not clauses:
            return result
        scope = Scope(outer)
        FromClause(self.reader, self.tables, scope).add_relation("", result)
        found = (self.reader.read(clause, scope, strict=False) for clause in clauses)
        return replace(result, rows=combined(None, [result.whole, *found]).signature)


def _places(clause: exp.Expr) -> Iterator[exp.Expr]:
    """The items of GROUP BY, ORDER BY or DISTINCT ON that stand for columns of the select list."""
    if isinstance(clause, exp.Group | exp.Order | exp.Distinct):
        for node in clause.walk(
            prune=lambda node: isinstance(node, exp.Condition | exp.Query) and not isinstance(node, exp.Paren)
        ):
            if (isinstance(node, exp.Literal) and node.is_int) or (
                isinstance(node, exp.Column | exp.Var) and node.name.lower() == "all"
            ):
                yield node


def _is_over_a_window(call: exp.Expr) -> bool:
    while isinstance(call.parent, exp.Filter | exp.IgnoreNulls | exp.RespectNulls | exp.WithinGroup):
        call = call.parent
    return isinstance(call.parent, exp.Window) and call.arg_key == "this"


def _branches(node: exp.Expr) -> list[exp.Expr]:
    return [*_branches(node.this.unnest()), node.expression] if isinstance(node, exp.SetOperation) else [node]


def _stacked(node: exp.SetOperation, top: Relation, bottom: Relation) -> Relation:
    by_name, flags = node.args.get("by_name"), [own for own in node.args.values() if not isinstance(own, exp.Expr)]
    rest = joined([top.rest, bottom.rest], stacked=True)

    def in_both(name: str) -> Column:
        def own(side: Relation) -> Column:
            found = side.by_name.get(name.lower()) or ([side.rest.column(name)] if side.rest else [])
            return combined(name, found)

        return combined(name, [own(top), own(bottom)])

    if by_name:
        names = {name.lower(): name for name in reversed([*top.names, *bottom.names])}
        columns = [in_both(names[key]) for key in dict.fromkeys(map(str.lower, [*top.names, *bottom.names]))]
    elif not (top.rest or bottom.rest) and len(top.columns) == len(bottom.columns):
        columns = [combined(own.name, [own, other]) for own, other in zip(top.columns, bottom.columns, strict=True)]
    else:
        # The places are not known. Branches nearly always agree in their names, which serves for lineage alone.
        both = top.whole.signature, bottom.whole.signature
        likely = [(own, in_both(own.name or "*")) for own in top.columns]
        columns = [
            replace(combined(own.name, [found], *both), resolved=found.resolved and _has(bottom, own.name))
            for own, found in likely
        ]
        extra = Rest.of(replace(bottom.whole, resolved=False)) if not bottom.rest else None
        rest = top.rest and joined([rest, extra, Rest(hash(both))], stacked=True)
    if not isinstance(node, exp.Union):
        # The other side only takes rows away.
        columns = [replace(new, sources=old.sources) for old, new in zip(top.columns, columns, strict=False)]
    rows = [node.key, *map(str, flags), top.rows, bottom.rows]
    if node.args.get("distinct") or not isinstance(node, exp.Union):
        rows += [top.whole.signature, bottom.whole.signature]
    last_built = top.last_built | bottom.last_built if by_name else top.last_built
    return Relation(tuple(columns), hash(tuple(rows)), rest, last_built=last_built)


def _has(relation: Relation, name: str | None) -> bool:
    return bool(relation.rest) or (name or "").lower() in relation.by_name
