"""What can be known of a model from the SQL and the hooks that dbt rendered for it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

from downwind.errors import DownwindError
from downwind.project.dbt.nodes import Recipe
from downwind.project.dbt.text import Statement
from downwind.project.table import Table
from downwind.sql.names import TableNames
from downwind.sql.query import Query

UNPARSED = "Downwind cannot parse its SQL"
NOT_RENDERED = "dbt has not rendered it from the warehouse's answers alone"
"""Why a late model's rows may change by themselves, until a build has its SQL."""


def readable(text: str, dialect: str) -> Query | None:
    with suppress(DownwindError, RecursionError, SqlglotError):
        query = Query(text, dialect)
        query.validate()
        return query if query.tables is not None and not query.variables else None
    return None


def as_rendered(table: Table, text: str, catalog: str) -> Table:
    """A late model as if this were its SQL. The text names tables as the warehouse does."""
    if (found := _analysed(text, table.dialect)) is None:
        return table.model_copy(update={"volatile": UNPARSED})
    statement, volatile, read = found
    names = TableNames(table.query_reads, table.dialect, catalog)
    if unknown := next((node for node in read if names.table(node) is None), None):
        name = ".".join(filter(None, [unknown.db, unknown.name]))
        volatile = volatile or f"the changes to {name} are not known"
    return table.model_copy(update={"sql": statement, "opaque": False, "volatile": volatile, "external": ()})


@lru_cache(maxsize=1024)
def _analysed(text: str, dialect: str) -> tuple[str, str | None, list[exp.Table]] | None:
    """A staging view has many readers."""
    if (query := readable(text, dialect)) is None:
        return None
    found = query.volatility
    return query.statement.strip(), found and found[0], [node.copy() for node in query.tables]


def why_hooks_rule_out_auto(name: str, recipe: Recipe, hooked: Sequence[Statement]) -> str | None:
    """`hooked` are the statements of the recipe's hooks."""
    is_unknown = any(hook.sql is None for hook in recipe.post_hooks)
    if is_unknown or any(own.changes_rows_of(name) or own.hides(name) for own in hooked):
        return "a hook writes to it"
    if any(own.adds_an_index for own in hooked):
        return "a hook makes an index on it"
    return "it has a `sql_header` or a pre-hook" if recipe.header or recipe.pre_hooks else None
