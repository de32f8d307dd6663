"""Makes a table of each of dbt's models, seeds and snapshots."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import yaml
from pydantic import ValidationError

from downwind.errors import DownwindError, Problem
from downwind.project.dbt.description import DbtSource, Description, hash_of
from downwind.project.dbt.folder import WORK_FOLDER
from downwind.project.dbt.nodes import Node, Recipe
from downwind.project.dbt.process import tidied
from downwind.project.dbt.rendered import NOT_RENDERED, UNPARSED, readable, why_hooks_rule_out_auto
from downwind.project.dbt.text import Statement, statements, without_catalog
from downwind.project.document import Document
from downwind.project.fingerprint import fingerprint
from downwind.project.grants import merged_grants
from downwind.project.origin import Origin
from downwind.project.settings import Column, Defaults, TableSettings
from downwind.project.shared_sql import SharedSql
from downwind.project.table import Table
from downwind.project.table_file import ParsedTable, parse_settings
from downwind.project.values import ON_CHANGE
from downwind.sql.names import TableNames
from downwind.sql.query import Query
from downwind.sql.words import words

Described = Mapping[str, Any]
"""A node or a test, as the plugin describes it."""

_LOADS = {"view": "view", "incremental": "incremental", "snapshot": "snapshot"}
_VOLATILE = "dbt renders it from the clock, the run or the environment"
_NOT_FOR_DBT = ("cursor", "lookback", "missing_columns", "drift")


class Relations:
    """The tables that dbt's nodes and sources stand for."""

    def __init__(self, source: DbtSource, description: Description, project_tables: list[str]):
        self._source, self._catalog = source, description["database"]
        self._relations = description["relations"]
        self.own = {name.lower(): name for name in project_tables}
        known = {*self.own, *filter(None, (self.name(each, fold=True) for each in self._relations))}
        # DuckDB needs the database's name before a schema that has the same.
        self._known = {name for name in known if not name.startswith(f"{self._catalog.lower()}.")}

    def name(self, node_id: str, *, fold: bool = False) -> str | None:
        """None for what is no table. One in another database has three parts."""
        relation = self._relations.get(node_id)
        if relation is None or relation["name"] is None:
            return None
        is_here = (relation["database"] or self._catalog).lower() == self._catalog.lower()
        name: str = relation["name"] if is_here else f"{relation['database']}.{relation['name']}"
        return name.lower() if fold else self.own.get(name.lower(), name)

    def read_by(self, described: Described) -> set[str]:
        """What dbt knows that it reads, and any other of our tables that its rendering names."""
        declared = filter(None, map(self.name, described["parents"]))
        return {*declared, *(self.own[name] for name in described.get("seen", ()) if name in self.own)}

    def portable(self, value: Any) -> Any:
        """A rendering, with the database's name taken out of the tables' names."""
        if isinstance(value, dict):
            return {key: self.portable(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.portable, value))
        if isinstance(value, str) and self._catalog.lower() in value.lower():
            with suppress(DownwindError):  # The warehouse will say what is wrong with it.
                return without_catalog(value, self._source.dialect, self._catalog, self._known)
        return value

    def path(self, file: str) -> str:
        return self._source.path(file)

    def rendering_problem(self, described: Described) -> Iterator[Problem]:
        if described.get("error"):
            fix = "correct it; `dbt compile` gives the same error"
            yield Problem(tidied(described["error"]), fix, self.path(described["file"]))


class NodeReader:
    def __init__(self, node: Described, relations: Relations, names: TableNames):
        self._node, self._relations, self._names = node, relations, names
        self._name, self._path = str(relations.name(node["id"])), relations.path(node["file"])
        rendered = relations.portable(node.get("rendered", {}))
        self._recipes = {key: Recipe.model_validate(recipe) for key, recipe in rendered.items()}
        table = Table.model_construct(name=self._name, path=self._path, dialect=names.dialect)
        self._parsed = ParsedTable(table, Document(self._path), problems=list(relations.rendering_problem(node)))
        self._remarks: list[str] = []

    def read(self, defaults: Defaults, shared: SharedSql) -> ParsedTable:
        parsed, node = self._parsed, self._node
        asked = node["meta"].get("downwind") or {}
        parse_settings(parsed, yaml.safe_dump(asked) if asked else "", self._names, defaults, shared)
        # The lines are those of the text above, and not the file's.
        parsed.document = Document(self._path, parsed.document.data)
        parsed.problems = [self._in_meta(problem) if problem.line else problem for problem in parsed.problems]
        by_dbt = node["by_dbt"] or self._hidden_write
        first, is_seed = self._recipes.get("first"), node["kind"] == "seed"
        if is_seed and first is None:
            by_dbt = by_dbt or node["late"]
        text = (first.sql or "").strip() if first else ""
        fields = {**self._described(), "load": "dbt" if by_dbt else self._load(text)}
        if is_seed and not by_dbt:
            fields |= {"origin": Origin(files=f"{WORK_FOLDER}/{node['rows_file']}"), "schedule": ON_CHANGE}
        else:
            fields |= self._model(text, fields["load"])
        goes_on = fields["load"] in ("incremental", "snapshot")
        if (
            goes_on
            and node["strategy"] != "microbatch"
            and (node["kind"] == "snapshot" or node["full_refresh"] is False)
        ):
            fields["full_refresh"] = "never"
        if goes_on:
            fields["missing_columns"] = "keep"
        if self._is_rewritten_by_a_hook and not is_seed:
            fields["opaque"] = True  # Its columns and its rows are not just those of its SQL.
        fields["dbt"] = Node(
            **{key: node[key] for key in ("id", "name", "kind", "strategy", "full_refresh", "clock_columns")},
            late=None if by_dbt else node["late"],
            by_dbt=by_dbt,
            may_collate=node.get("may_collate", False) and not text,
            remarks=tuple(self._remarks),
            first=None if by_dbt or first is None else first.model_copy(update={"sql": None}),
            later=self._recipes.get("later") if goes_on else None,
            functions=tuple(name for name in node["parents"] if name.startswith("function.")),
        )
        parsed.table = parsed.table.model_copy(update=fields | self._inputs())
        return parsed

    def _in_meta(self, problem: Problem) -> Problem:
        return replace(problem, message=f"in `meta.downwind`: {problem.message}", line=None)

    def _described(self) -> dict[str, Any]:
        table, node = self._parsed.table, self._node
        columns = {name.strip('"`'): Column(description=text) for name, text in node["columns"].items()}
        meta = {key: value for key, value in node["meta"].items() if key != "downwind"}
        grants = {key: [value] if isinstance(value, str) else value for key, value in node["grants"].items()}
        fields = {
            "description": table.description or node["description"] or None,
            "columns": {**columns, **table.columns},
            "tags": tuple(dict.fromkeys([*table.tags, *(tag[:100] for tag in node["tags"])])),
            "meta": {**meta, **table.meta},
            "allow_empty": table.allow_empty or "allow_empty" not in self._parsed.written,
            "drift": "ignore",
        }
        if table.owner is None and isinstance(meta.get("owner"), str) and meta["owner"]:
            fields["owner"] = meta["owner"][:200]
        try:
            settings = TableSettings.model_validate({"grants": grants, **self._storage()})
        except ValidationError as error:
            fault = error.errors()[0]
            self._problem(f"Downwind cannot use its `{fault['loc'][0]}`: {fault['msg']}", "change that setting")
            return fields
        stored = {key: getattr(settings, key) for key in self._storage() if key not in self._parsed.written}
        return {**fields, **stored, "grants": merged_grants(table.grants, settings.grants)}

    def _storage(self) -> dict[str, Any]:
        """The settings of the adapters for BigQuery and Redshift."""
        own = self._node["storage"]
        found: dict[str, Any] = {}
        if self._node["kind"] == "view":
            return {}
        partition = own["partition_by"] if self._names.dialect == "bigquery" else None
        if isinstance(partition, dict) and "range" not in partition:
            found["partition_by"] = {"column": partition.get("field"), "every": partition.get("granularity", "day")}
        if own["cluster_by"] and self._names.dialect == "bigquery":
            found["cluster_by"] = own["cluster_by"]
        if self._names.dialect == "redshift":
            found["dist_style" if own["dist"] in ("auto", "even", "all") else "dist_key"] = own["dist"]
            found["sort_key"] = own["sort"] if own["sort"] not in (None, "auto") else ()
        return found

    def _load(self, text: str) -> str:
        table, kind, written = self._parsed.table, self._node["kind"], self._parsed.written
        for key in written.intersection(_NOT_FOR_DBT):
            self._problem(f"in `meta.downwind`: `{key}` does nothing for a dbt model", "remove it")
        if "load" in written and table.load not in ("full", "auto"):
            message = f"in `meta.downwind`: a dbt {kind} cannot have `load: {table.load}`"
            self._problem(message, "a model may have `load: auto` or `load: full`")
        if kind != "table":
            # A folder's `meta` reaches all of its models, and an incremental one may hold rows that exist nowhere else.
            self._remarks += ["`load` is only for a `table` model"] if "load" in written else []
            return _LOADS.get(kind, "full")
        if table.load == "auto" and (reason := self._why_not_auto(text)):
            self._remarks.append(f"it cannot be `auto`, as {reason}")
            return _LOADS.get(kind, "full")
        return "auto" if table.load == "auto" else "full"

    def _why_not_auto(self, text: str) -> str | None:
        first = self._recipes.get("first")
        if self._is_rewritten_by_a_hook:
            return "a hook writes to it"
        if first is None:
            return _VOLATILE if self._node["volatile"] else None  # Each build looks at what is rendered for it.
        if self._query(text) is None:
            return UNPARSED
        return why_hooks_rule_out_auto(self._name, first, self._hook_statements)

    def _model(self, text: str, load: str) -> dict[str, Any]:
        query = self._parsed.query = self._query(text) if text and load != "dbt" else None
        if query is None:
            if text and load != "dbt":
                self._remarks.append(f"{UNPARSED}, so it has no column lineage")
            reason = UNPARSED if text else _VOLATILE if self._node.get("volatile") else NOT_RENDERED
            return {"sql": (load != "dbt" and text) or self._node["code"], "opaque": True, "volatile": reason}
        if load == "full":
            return {"sql": query.statement.strip()}
        found = query.volatility
        return {"sql": query.statement.strip(), "volatile": found and found[0]}

    def _query(self, text: str) -> Query | None:
        if self._parsed.query is None:
            self._parsed.query = readable(text, self._names.dialect)
        return self._parsed.query

    @cached_property
    def _hook_statements(self) -> list[Statement]:
        hooks = [hook for recipe in self._recipes.values() for hook in (*recipe.pre_hooks, *recipe.post_hooks)]
        with suppress(DownwindError):  # The warehouse will say what is wrong with it.
            return [own for hook in hooks for own in statements(hook.sql or "", self._names.dialect)]
        return []

    @property
    def _is_rewritten_by_a_hook(self) -> bool:
        is_unknown = self._node["kind"] != "view" and (self._node.get("late") or "").startswith("in a hook")
        return is_unknown or any(own.changes_rows_of(self._name) for own in self._hook_statements)

    @property
    def _hidden_write(self) -> str | None:
        is_hidden = self._node["kind"] != "view" and any(own.hides(self._name) for own in self._hook_statements)
        return "a hook may write to it in a way that cannot be sent to its stage" if is_hidden else None

    def _inputs(self) -> dict[str, Any]:
        table, query, names = self._parsed.table, self._parsed.query, self._names
        found = self._relations.read_by(self._node) - {self._name}
        in_query = {names.table(node) or names.spelling(node) for node in query.tables} if query else found
        fields: dict[str, Any] = {}
        if query and self._name in in_query:
            in_query, fields = in_query - {self._name}, {"volatile": "it reads its own table"}
        # dbt and the parser may spell an external table's name differently.
        found = {name for name in found if name.lower() not in {own.lower() for own in in_query}} | in_query
        # What only a later build or a hook names is still an input, which no check may be made to wait for.
        everything = {*found, *table.reads, *table.external}
        self._parsed.read_at = dict.fromkeys(everything, 1)
        return fields | {
            "reads": tuple(sorted(name for name in everything if name.lower() in self._relations.own)),
            "external": tuple(sorted(name for name in everything if name.lower() not in self._relations.own)),
            "checks_only": tuple(sorted(everything - found)),
        }

    def _problem(self, message: str, fix: str) -> None:
        self._parsed.problems.append(Problem(message, fix, self._path))


def with_fingerprint(table: Table, node: Described) -> Table:
    """What is rendered beforehand counts by its words. What is not counts by all that it could depend on."""
    assert table.dbt is not None
    if table.dbt.late or table.dbt.by_dbt or table.origin:
        others: object = node["definition"]
    else:
        recipes = (recipe.model_dump(exclude_defaults=True) for recipe in (table.dbt.first, table.dbt.later) if recipe)
        others = [_in_words(recipe, table.dialect) for recipe in recipes]
    return table.model_copy(update={"fingerprint": fingerprint(table, hash_of(others), "")})


def _in_words(value: Any, dialect: str) -> Any:
    if isinstance(value, dict):
        return [(key, _in_words(item, dialect)) for key, item in value.items()]
    if isinstance(value, tuple):
        return [_in_words(item, dialect) for item in value]
    return words(value, dialect) if isinstance(value, str) else value
