"""Which columns an expression reads, and its signature."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from sqlglot import exp

from downwind.sql.functions import typed_name, volatile_part
from downwind.sql.lineage.relations import Column, Relation, combined
from downwind.sql.lineage.scopes import Fault, Scope
from downwind.sql.names import line_of

# These dialects write a part of a date as a bare word, which the parser knows only in some functions.
_BARE_DATE_PARTS = ("bigquery", "redshift", "snowflake")
_DATE_PART = re.compile(
    r"(iso)?(year|quarter|month|week|day|hour|minute|(nano|micro|milli)?sec(ond)?|decade|century|millennium)s?"
    r"|date|time|datetime|dayof\w+|weekof\w+|yearof\w+|weekiso|(mon|tues|wednes|thurs|fri|satur|sun)day|dow\w*|doy|woy"
    r"|epoch\w*|timezone\w*|[ymdhswq]|yy+|yrs?|qtrs?|mm|mons?|wk|dd|dw|dy|hh|hrs?|mi|mins?|ss|ms|us|ns|[mun]sec"
    r"|nfk?[cd]|round_half_\w+"
)
_PLAIN_TYPES = ("text", "varchar", "date", "timestamp", "timestamptz", "double", "decimal", "boolean", "json")
# On PostgreSQL, `t.count` means `count(t)` unless the table has such a column. These are its functions that take a row.
_OF_A_ROW = re.compile(
    r"count|any_value|min|max|(array|jsonb?)_agg(_strict)?|(row_)?to_json|to_jsonb|jsonb?_build_(array|object)|concat"
    r"|num_(non)?nulls|quote_(literal|nullable)|pg_(typeof|collation_for|column_\w+)|hash_record|record_(out|send)"
    r"|any(element|nonarray|compatible|compatiblenonarray)?_out"
)
_LABELS = (exp.PropertyEQ, exp.Kwarg)


@dataclass
class ExpressionReader:
    dialect: str
    text: str
    """What the tree was parsed from."""
    relation_of: Callable[[exp.Expr, Scope], Relation]
    """For the queries and tables inside an expression."""
    build: int | None = None
    """Goes into the signature of whatever may differ from one build to the next."""
    faults: list[Fault] = field(default_factory=list)
    row_calls: set[int] = field(default_factory=set)
    """The ids of the nodes that look like columns, and call a function on a whole row."""

    def read(
        self, root: exp.Expr, scope: Scope, *, strict: bool = True, windows: Mapping[str, exp.Expr] | None = None
    ) -> Column:
        """Unless `strict`, a name that is not found is taken for a word of the dialect's own."""
        shape: list[object] = []
        columns: list[Column] = []
        windows = dict(windows or {})
        pending: list[object] = [root]
        while pending:
            node = pending.pop()
            if not isinstance(node, exp.Expr):
                shape.append(node)
            elif (column := self._column(node, scope, strict)) is not None:
                shape.append(None)
                columns.append(column)
            elif isinstance(node, exp.Paren):
                pending.append(node.this)
            else:
                shape += [node.key, *self._beyond_the_tree(node)]
                if (column := self._hidden_column(node, scope)) is not None:
                    columns.append(column)
                if isinstance(node, exp.Window) and (named := windows.pop(node.alias.lower(), None)):
                    pending.append(named)
                for key, value in node.args.items():
                    if value is not None and value != []:
                        pending += [len(value), *value, key] if isinstance(value, list) else [value, key]
        found = combined(None, columns, *shape)
        if isinstance(root, exp.Column) and columns and (columns[0].name or "").lower() == root.name.lower():
            return found
        is_cast = (
            isinstance(root, exp.Cast)
            and root.to.is_type(*_PLAIN_TYPES)
            and (root.to.expressions or not root.to.is_type("decimal"))
        )
        return replace(found, type=root.args["to"].sql("duckdb") if is_cast else None)

    def varies(self, node: exp.Expr) -> bool:
        """Whether `build` belongs in its signature."""
        return self.build is not None and bool(volatile_part(node, self.text, self.dialect))

    def _column(self, node: exp.Expr, scope: Scope, strict: bool) -> Column | None:
        """What a node reads, if it is a reference and not an operation."""
        if isinstance(node, exp.Column):
            column = self._reference(node, scope, strict)
            return combined(column.name, [column], self.build) if column and self.varies(node) else column
        if isinstance(node, exp.Query | exp.Table):
            relation = self.relation_of(node, scope)
            return combined(None, [], relation.rows) if isinstance(node.parent, exp.Exists) else relation.whole
        return None

    def _reference(self, node: exp.Column, scope: Scope, strict: bool) -> Column | None:
        parts = [part.name for part in node.parts]
        if isinstance(node.this, exp.Star):
            _, items = scope.named(parts[-2]) if len(parts) > 1 else (0, [])
            whole = [item.column(item.relation.whole) for item in items] or [scope.everything()]
            return combined(None, whole, node.this.sql())
        if not isinstance(node.this, exp.Identifier):
            return combined(None, [scope.everything()], node.sql(self.dialect))
        if (isinstance(node.parent, _LABELS) and node.arg_key == "this") or _is_local(node, parts[0]):
            return combined(None, [], *parts)
        column, fault = scope.look_up(parts, line_of(node))
        if fault and len(parts) > 1 and self.dialect == "postgres" and _OF_A_ROW.fullmatch(parts[-1].lower()):
            depth, items = scope.named(parts[-2])
            if items:
                self.row_calls.add(id(node))
                return combined(None, [item.column(item.relation.whole) for item in items], depth, parts[-1].lower())
        if len(parts) == 1 and self._may_be_date_part(node) and not scope.known(parts[0]):
            return combined(None, [], column.signature)
        if fault and strict:
            self.faults.append(fault)
        return combined(None, [], column.signature) if fault and not (strict or fault.is_ambiguous) else column

    def _may_be_date_part(self, node: exp.Column) -> bool:
        call = node.parent
        is_argument = isinstance(call, exp.Func | exp.Interval) and not isinstance(call, exp.AggFunc | exp.Cast)
        return is_argument and self.dialect in _BARE_DATE_PARTS and bool(_DATE_PART.fullmatch(node.name.lower()))

    def _hidden_column(self, node: exp.Expr, scope: Scope) -> Column | None:
        """What a node reads without being parsed as a column."""
        is_star = isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count | exp.Dot)
        is_place = isinstance(node, exp.PositionalColumn) or (isinstance(node, exp.Parameter) and node.name.isdigit())
        if is_star or is_place or isinstance(node, exp.Columns):
            return scope.everything()
        is_word = isinstance(node, exp.Identifier | exp.Var) or (node.arg_key == "unit" and node.is_string)
        if not is_word or not (column := scope.known(node.name)):
            return None
        # In `amount.round(2)` and `coalesce(payload -> 'a')` it is a column. Elsewhere it only might be.
        parent = node.parent
        is_value = (isinstance(parent, exp.Dot) and node.arg_key == "this") or (
            isinstance(parent, exp.Lambda) and isinstance(parent.this, exp.Literal)
        )
        return column if is_value else combined(None, [], column.signature)

    def _beyond_the_tree(self, node: exp.Expr) -> list[object]:
        if not isinstance(node, exp.Func | exp.Literal | exp.TableSample | exp.Parameter):
            return []
        # The parser gives one node to several functions, which need not agree on every value.
        return [typed_name(node, self.text), self.build if self.varies(node) else None]


def _is_local(node: exp.Expr, name: str) -> bool:
    """Whether it is the variable of a list comprehension around it."""
    loop = node.find_ancestor(exp.Comprehension)
    if loop is None:
        return False
    variables = [loop.args.get("expression"), loop.args.get("position")]
    in_iterator = any(each is node for each in loop.args["iterator"].walk())
    is_own = not in_iterator and any(each and each.name.lower() == name.lower() for each in variables)
    return is_own or _is_local(loop, name)
