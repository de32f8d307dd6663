"""SQL of one dialect, made to mean the same in another.

Between PostgreSQL and DuckDB, every function, operator and cast needs a rule that has been held against both engines,
and what has none is refused. BigQuery, Redshift and Snowflake are left mostly to sqlglot.

The rules are imported on first use, so that a project in its warehouse's own dialect does not pay for them.
"""

from collections.abc import Callable, Mapping

from sqlglot import ErrorLevel, exp
from sqlglot.errors import UnsupportedError

from downwind.errors import DownwindError
from downwind.sql.translation.parsing import parse

__all__ = ["TITLES", "ColumnTypes", "translate"]

ColumnTypes = Callable[[exp.Table], Mapping[str, str] | None]
"""A stored table's columns, with their types as the target warehouse spells them. None if they are not known."""

TITLES = {
    "bigquery": "BigQuery",
    "duckdb": "DuckDB",
    "postgres": "PostgreSQL",
    "redshift": "Redshift",
    "snowflake": "Snowflake",
}


def translate(text: str, source: str, target: str, column_types: ColumnTypes) -> str:
    """The text is one SELECT, and the dialects differ."""
    from downwind.sql.translation import generic
    from downwind.sql.translation.queries import Queries
    from downwind.sql.translation.rules import Rules

    tree = parse(text, source, target)
    rules: Rules | None = None
    if (source, target) == ("postgres", "duckdb"):
        from downwind.sql.translation.postgres_to_duckdb import RULES as rules  # noqa: N811
    elif (source, target) == ("redshift", "duckdb"):
        from downwind.sql.translation.redshift_to_duckdb import RULES as rules  # noqa: N811
    elif (source, target) == ("duckdb", "postgres"):
        from downwind.sql.translation.duckdb_to_postgres import RULES as rules  # noqa: N811
    elif (source, target) == ("snowflake", "duckdb"):
        from downwind.sql.translation.snowflake_to_duckdb import correct

        correct(tree, column_types)

    if target == "postgres":
        generic.lower_names(tree)
    elif target == "snowflake":
        generic.upper_names(tree)
    if rules is None or rules.shared is not None:
        generic.prepare(tree, source, target, column_types)
    try:
        if rules:
            Queries(rules, column_types).translate(tree)
        return tree.sql(target, unsupported_level=ErrorLevel.RAISE, pretty=True)
    except UnsupportedError as error:
        own, other = TITLES.get(source, source), TITLES.get(target, target)
        fix = f"rewrite that part in SQL that {other} has too"
        message = f"cannot translate the SQL from {own} to {other}: {error}"
        raise DownwindError(message, fix) from None
    except RecursionError:
        raise DownwindError(
            "the SQL is nested too deeply to translate", "move a part into a model of its own"
        ) from None
