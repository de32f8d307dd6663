"""Puts the tables of a FROM clause into a scope: stored ones, subqueries, table functions, pivots and joins."""

from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from downwind.sql.lineage.expressions import ExpressionReader
from downwind.sql.lineage.relations import Relation, Rest, combined
from downwind.sql.lineage.scopes import Item, Scope
from downwind.sql.names import line_of

Tables = Callable[[exp.Table], Relation]
"""Gives what is known of a stored table."""

_READ_HERE = ("this", "db", "catalog", "alias", "joins", "pivots")
_UNNAMED = "unnamed_subquery"
_TAKE_VALUES = (exp.Unnest, exp.Explode, exp.GenerateSeries, exp.Values)
"""Other table functions have options and words of their own among their arguments."""


class FromClause:
    def __init__(self, reader: ExpressionReader, tables: Tables, scope: Scope, *, has_joins: bool = True):
        self._reader, self._tables, self._scope = reader, tables, scope
        self._rows: list[object] = []
        self._count = int(has_joins)

    @property
    def rows(self) -> int:
        first, *others = self._rows or [0]
        return first if isinstance(first, int) and not others else hash(tuple(self._rows))

    def relation(self) -> Relation:
        scope = self._scope
        return Relation(tuple(scope.star), self.rows, scope.rest, last_built=scope.last_built)

    def add(self, node: exp.Expr) -> None:
        inner = node.this if isinstance(node, exp.Subquery) else None
        is_joins = isinstance(inner, exp.Table) or (isinstance(inner, exp.Subquery) and inner.args.get("joins"))
        if inner and is_joins and not node.alias and not node.args.get("pivots"):
            self._rows.append("(")
            self.add(inner)
            self._rows.append(")")
        else:
            relation, alias = self._relation(node), node.alias or (node.name if isinstance(node, exp.Table) else "")
            if not alias and isinstance(node, exp.Table) and isinstance(node.this, exp.Func):
                alias = node.this.name if isinstance(node.this, exp.Anonymous) else node.this.sql_name()
            if not alias and isinstance(node, exp.Unnest):
                # On BigQuery the alias names the element, which stands for its row as a table's alias would.
                alias = "".join(node.alias_column_names[:1])
            if node.args.get("pivots"):
                relation, alias = self._pivoted(node, alias, relation)
            relation = relation if relation.label else replace(relation, label=alias or None)
            if not alias and isinstance(node, exp.Subquery) and self._reader.dialect == "duckdb":
                earlier = sum(item.alias.startswith(_UNNAMED) for item in self._scope.items)
                alias = f"{_UNNAMED}{earlier + 1 if earlier else ''}"
            self.add_relation(alias, relation)
        for join in node.args.get("joins") or ():
            self.join(join)

    def add_relation(self, alias: str, relation: Relation) -> None:
        self._scope.items.append(item := Item(alias.lower(), relation, self._count))
        self._count += 1
        self._scope.star += map(item.column, relation.columns)
        self._rows.append(relation.rows)

    def add_unknown(self) -> None:
        self.add_relation("", Relation.computed_from(replace(self._scope.everything(), resolved=False)))

    def join(self, join: exp.Expr) -> None:
        if not isinstance(join, exp.Join):
            return self.add(join)
        scope = self._scope
        left = Scope(items=list(scope.items), star=list(scope.star), merged=dict(scope.merged))
        self.add(join.this)
        right = Scope(items=scope.items[len(left.items) :], star=scope.star[len(left.star) :], merged=scope.merged)
        right.merged = {name: own for name, own in scope.merged.items() if own is not left.merged.get(name)}
        scope.is_joining = True
        for key, value in join.args.items():
            if isinstance(value, exp.Expr) and key != "this":
                self._rows += [key, self._reader.read(value, scope).signature]
            elif isinstance(value, str):
                self._rows += [key, value.upper()]
        scope.is_joining = False
        using = {node.name: line_of(node) for node in join.args.get("using") or ()}
        if join.method == "NATURAL":
            theirs = {(column.name or "").lower() for column in right.star}
            using = {own.name: 1 for own in left.star if own.name and own.name.lower() in theirs}
            if left.rest or right.rest:
                self._rows.append(scope.everything().signature)
        self._merge(using, left, right, join.side)
        if join.is_semi_or_anti_join:
            scope.items, scope.star, scope.merged = left.items, left.star, left.merged
        return None

    def _merge(self, using: dict[str, int], left: Scope, right: Scope, side: str) -> None:
        """USING makes one column of two."""
        merged = {}
        for name, line in using.items():
            sides = [own.look_up([name], line) for own in (left, right)]
            self._reader.faults += [fault for _, fault in sides if fault and not fault.is_ambiguous]
            both = [column for column, _ in sides]
            self._rows += [column.signature for column in both]
            shown = both if side == "FULL" else both[1:] if side == "RIGHT" else both[:1]
            merged[name.lower()] = combined(both[0].name, shown, *(column.signature for column in both))
        if not merged:
            return
        self._scope.merged |= merged
        others = [own for own in right.star if (own.name or "").lower() not in merged]
        if self._reader.dialect == "duckdb":
            own_places = [merged.pop((own.name or "").lower(), own) for own in left.star]
            self._scope.star = [*merged.values(), *own_places, *others]
        else:
            first = [own for own in left.star if (own.name or "").lower() not in merged]
            self._scope.star = [*merged.values(), *first, *others]

    def _relation(self, node: exp.Expr) -> Relation:
        scope = self._scope
        if isinstance(node, exp.Lateral) and isinstance(node.this, exp.Query):
            return self._reader.relation_of(node.this, scope).renamed(node.alias_column_names)
        if isinstance(node, exp.Query):
            return self._reader.relation_of(node, scope).renamed(node.alias_column_names)
        if isinstance(node, exp.Pivot):
            return self._pivot(node, self._reader.relation_of(node.this, scope), "")
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier | exp.Dot):
            relation = self._named(node)
            extras = [own for key, own in node.args.items() if own and key not in _READ_HERE]
            if extras or self._reader.varies(node):
                # A sample, a version or a file: which rows those are is anyone's guess.
                relation = replace(relation, rows=hash((relation.whole.signature, str(extras), self._reader.build)))
            return relation.renamed(node.alias_column_names)
        return self._function(node)

    def _named(self, node: exp.Table) -> Relation:
        scope, parts = self._scope, [part.name for part in node.parts]
        if len(parts) == 1 and (cte := scope.cte(node.name.lower())):
            return cte()
        is_path = len(parts) > 1 and self._reader.dialect in ("bigquery", "redshift") and scope.named(parts[0])[1]
        stored = self._tables(node)
        if is_path and stored.rest and not stored.columns:
            # `from orders, orders.lines` unnests an array, unless `orders` is a schema too.
            column, fault = scope.look_up(parts, 1)
            return (
                stored
                if fault
                else Relation.computed_from(replace(column, signature=hash((column.signature, stored.rows))))
            )
        return stored

    def _function(self, node: exp.Expr) -> Relation:
        call = node.this if isinstance(node, exp.Table | exp.Lateral | exp.TableFromRows) and node.this else node
        values = call.expressions if isinstance(call, exp.Unnest | exp.Values) else [call]
        strict, alias = isinstance(call, _TAKE_VALUES), node.args.get("alias") or call.args.get("alias")
        if call is node and not strict:
            values = [own for own in node.iter_expressions() if own.arg_key not in _READ_HERE[3:]]
        read = [self._reader.read(value, self._scope, strict=strict) for value in values]
        flags = {key: own for each in (node, call) for key, own in each.args.items() if isinstance(own, bool | str)}
        offset = call.args.get("offset")
        whole = replace(combined(None, read, node.key, call.key, str(flags), bool(offset)), type=None)
        names = [own.name for own in alias.columns] if isinstance(alias, exp.TableAlias) else []
        columns = [combined(name, [whole], place) for place, name in enumerate(names)]
        if isinstance(offset, exp.Identifier):
            columns.append(combined(offset.name, [whole], "offset"))
        width = len(values[0].expressions) if isinstance(call, exp.Values) and values else len(values)
        is_listed = strict and len(names) >= width and offset is not True and not node.args.get("ordinality")
        # Elsewhere, an array of structs gives its fields too.
        is_plain = isinstance(call, exp.Values) or all(map(_has_plain_elements, values))
        is_listed &= is_plain or self._reader.dialect in ("duckdb", "postgres")
        return Relation(tuple(columns), whole.signature, None if is_listed else Rest.of(whole))

    def _pivoted(self, node: exp.Expr, alias: str, relation: Relation) -> tuple[Relation, str]:
        for pivot in node.args["pivots"]:
            relation = self._pivot(pivot, relation, alias).renamed(pivot.alias_column_names)
            alias = pivot.alias or alias
        return relation, alias

    def _pivot(self, pivot: exp.Pivot, relation: Relation, alias: str) -> Relation:
        """The columns that it does not mention pass through, and it makes others from those that it does."""
        scope = Scope(self._scope)
        FromClause(self._reader, self._tables, scope).add_relation(alias, relation)
        parts = [own for own in pivot.iter_expressions() if own.arg_key not in ("this", "alias", "columns", "with_")]
        made = combined(None, (self._reader.read(part, scope, strict=False) for part in parts))
        used = {node.name.lower() for part in parts for node in part.find_all(exp.Column)}
        if group := pivot.args.get("group"):
            used = relation.by_name.keys() - {node.name.lower() for node in group.find_all(exp.Column)}
        flags = [own for own in pivot.args.values() if isinstance(own, bool | str)]
        rows = hash((relation.whole.signature, made.signature, *flags))
        kept = tuple(own for own in relation.columns if (own.name or "").lower() not in used)
        rest = Rest(rows, relation.rest.tables if relation.rest else frozenset(), made.sources, not relation.rest)
        return Relation(kept, rows, rest)


def _has_plain_elements(array: exp.Expr) -> bool:
    if isinstance(array, exp.Array):
        return all(isinstance(each, exp.Literal | exp.Null | exp.Boolean) for each in array.expressions)
    return isinstance(array, exp.GenerateSeries | exp.GenerateDateArray | exp.GenerateTimestampArray | exp.Split)
