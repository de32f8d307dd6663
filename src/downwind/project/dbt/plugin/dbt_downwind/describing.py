"""The whole project as plain data, with every node rendered as far as it can be without a warehouse."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from dbt.contracts.graph.nodes import SourceDefinition
from dbt.graph import parse_difference
from dbt.node_types import RunHookType
from dbt.version import __version__

from .recipes import recipe, strategy_of, surroundings
from .rendering import Renderer
from .seeds import seed
from .warehouse import NoWarehouse

_STRATEGIES = {
    "append": "get_incremental_append_sql|get_insert_into_sql",
    "delete+insert": "get_incremental_delete_insert_sql|get_delete_insert_merge_sql",
    "merge": "get_incremental_merge_sql|get_merge_sql",
    "insert_overwrite": "get_incremental_insert_overwrite_sql|get_insert_overwrite_merge_sql",
    "microbatch": "get_incremental_(microbatch|merge)_sql|get_merge_sql",
}
"""Each with the macros that dbt builds it by."""
# A project that has a macro of one of these names has changed how dbt builds such a node.
_BUILDS_TABLES = r"(get_)?create_table_as(_sql)?"
_REPLACEABLE = {
    "table": _BUILDS_TABLES,
    "view": r"(get_)?create_view_as(_sql)?",
    "incremental": rf"{_BUILDS_TABLES}|process_schema_changes",
    "seed": r"(create|reset)_csv_table|load_csv_rows",
    "snapshot": rf"{_BUILDS_TABLES}|snapshot_merge_sql|build_snapshot_staging_table|snapshot_check_strategy",
}
_OTHER_MERGES = (
    "merge_clauses",
    "merge_on_using_columns",
    "merge_update_condition",
    "merge_insert_condition",
    "merge_update_set_expressions",
    "partitions",
)
_MAX_PARTITION = "_dbt_max_partition"
_COLLATE = re.compile(r"\bcollate\b", re.IGNORECASE)
_PLAIN_TESTS = ("not_null", "unique", "accepted_values")


def describe(renderer: Renderer, request: dict[str, Any]) -> dict[str, Any]:
    return _Description(renderer, request).whole()


def _hash(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


class _Description:
    def __init__(self, renderer: Renderer, request: dict[str, Any]):
        self._renderer, self._request = renderer, request
        self._manifest, self._config, self._adapter = renderer.manifest, renderer.config, renderer.adapter
        self._vars = [self._config.vars.to_dict(), self._config.cli_vars]
        self._chosen: set[str] = set()

    def whole(self) -> dict[str, Any]:
        task, manifest = self._renderer.task, self._manifest
        task.graph = task.compiler.compile(manifest, write=False)
        select, exclude = self._request["select"], self._request["exclude"]
        spec = parse_difference(select or None, exclude or None) if select or exclude else task.get_selection_spec()
        chosen = self._chosen = task.get_node_selector().get_selected(spec)
        nodes = [node for name, node in sorted(manifest.nodes.items()) if name in chosen]
        relations = [node for node in manifest.nodes.values() if node.is_refable and not node.is_ephemeral_model]
        return {
            "version": __version__,
            "database": self._config.credentials.database,
            "variables": sorted({*self._renderer.variables, *self._config.profile_env_vars}),
            "relations": {node.unique_id: self._relation(node) for node in [*relations, *manifest.sources.values()]},
            "nodes": [self._node(node) for node in nodes if node.is_refable and not node.is_ephemeral_model],
            "ephemeral": {node.unique_id: node.name for node in manifest.nodes.values() if node.is_ephemeral_model},
            "tests": [self._test(node) for node in nodes if node.resource_type == "test"],
            "freshness": [found for source in manifest.sources.values() for found in self._freshness(source)],
            "exposures": [self._exposure(exposure) for _, exposure in sorted(manifest.exposures.items())],
            "on_run_start": [self._run_hook(node) for node in task.get_hooks_by_type(RunHookType.Start)],
            "on_run_end": [self._run_hook(node) for node in task.get_hooks_by_type(RunHookType.End)],
            "unit_tests": len(manifest.unit_tests),
        }

    def _relation(self, node: Any) -> dict[str, Any]:
        is_source = isinstance(node, SourceDefinition)
        relation = self._adapter.Relation.create_from(_NoQuoting if is_source else self._config, node)
        quoted, keeps_case = relation.quote_policy, self._adapter.type() == "bigquery"
        schema = relation.schema if quoted.schema or keeps_case else relation.schema.lower()
        name = relation.identifier if quoted.identifier or keeps_case else relation.identifier.lower()
        # dbt-duckdb lets a source be files.
        is_table = not getattr(relation, "external", None)
        return {"database": node.database, "name": f"{schema}.{name}" if is_table else None}

    def _file(self, node: Any, path: str | None = None) -> str:
        package = self._config.dependencies[node.package_name].project_root
        return os.path.relpath(Path(package, path or node.original_file_path), self._config.project_root)

    def _node(self, node: Any) -> dict[str, Any]:
        config, (parents, inlined) = node.config, self._renderer.parents_of(node)
        kind = config.materialized
        found = {
            "id": node.unique_id,
            "name": node.name,
            "file": self._file(node),
            "kind": kind,
            "strategy": strategy_of(self._renderer, node) if kind == "incremental" else None,
            "code": node.raw_code,
            "parents": parents,
            "inlined": inlined,
            "by_dbt": self._why_by_dbt(node, parents),
            "description": node.description,
            "columns": {name: column.description for name, column in node.columns.items() if column.description},
            "constraints": self._constraints(node),
            "tags": list(node.tags),
            "meta": {**node.meta, **config.meta},
            "grants": config.grants,
            "full_refresh": config.full_refresh,
            "clock_columns": _clock_columns(node),
            "storage": {key: config.get(key) for key in ("partition_by", "cluster_by", "dist", "sort")},
            "definition": self._definition(node),
        }
        if node.resource_type == "seed":
            found["rows_file"] = f"seeds/{node.package_name}/{node.name}.rows"
            found["definition"] = _hash(found["definition"], self._request["digests"].get(found["file"]))
        if found["by_dbt"] and node.resource_type == "seed":
            return found
        found |= self._rendered(node, found["definition"], lambda: self._recipes(node, found))
        if found["late"]:
            found["may_collate"] = any(map(_COLLATE.search, [*self._renderer.code_of(node), str(config.to_dict())]))
        return found

    def _recipes(self, node: Any, found: dict[str, Any]) -> dict[str, Any]:
        renderer = self._renderer
        if found["by_dbt"]:
            return {"first": {"sql": renderer.compiled(node) if node.language == "sql" else ""}}
        if node.resource_type == "seed":
            renderer.fixed = seed(renderer, node, Path(self._request["work"], found["rows_file"]))
            return {"first": {**renderer.fixed, **surroundings(renderer, node)}}
        try:
            recipes = {"first": recipe(renderer, node)}
        except (NoWarehouse, Exception):
            # Its SQL must wait for the warehouse, but its hooks may write to other tables, which must be known now.
            with suppress(Exception):
                renderer.seen += _texts(surroundings(renderer, node)) if renderer.late else []
            raise
        if found["kind"] in ("incremental", "snapshot"):
            renderer.incremental = True
            # What a later build asks takes nothing from what is known of a first.
            with renderer.without_warehouse():
                recipes["later"] = recipe(renderer, node)
        return recipes

    def _rendered(self, node: Any, definition: str, render: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """A node is rendered again only if something that it depends on has changed."""
        parents, inlined = self._renderer.parents_of(node)
        nodes = self._manifest.nodes
        related = [nodes.get(name) or self._manifest.sources.get(name) for name in [node.unique_id, *parents, *inlined]]
        facts = [(each.relation_name, each.config.to_dict()) for each in related if each is not None]
        own = {key: value for key, value in node.to_dict().items() if key not in ("created_at", "depends_on")}
        key = _hash(self._common, definition, facts, own)
        earlier = self._request["earlier"].get(node.unique_id)
        if earlier and earlier["key"] == key:
            return dict(earlier)
        renderer, found, error = self._renderer, {}, None
        renderer.forget()
        renderer.incremental = False
        try:
            with renderer.without_warehouse():
                found = render()
        except Exception as raised:
            if renderer.may_read_the_run(node):
                renderer.note_volatile("it reads a fact of the run")  # What stands for one may have been refused.
            # After an answer that was made up, or without a variable that a worker may have, an error means nothing.
            error = None if renderer.late else str(raised)
        renderer.note_variables_in("\n".join(_texts(found)))
        texts = [*renderer.seen, *_texts(found)]
        if renderer.late:
            is_safe = renderer.fixed and not renderer.note_variables_in("\n".join(_texts(renderer.fixed)))
            found = {"first": renderer.fixed} if is_safe else {}
        return {
            "key": None if error or renderer.uses_graph or renderer.is_volatile else key,
            "late": renderer.late,
            "volatile": renderer.is_volatile,
            "error": error,
            "seen": texts,
            "rendered": found,
        }

    @cached_property
    def _common(self) -> str:
        target = self._config.to_target_dict()
        macros = sorted((name, macro.macro_sql) for name, macro in self._manifest.macros.items())
        return _hash(__version__, target, macros, self._renderer.variables, self._config.flags, self._config.dispatch)

    def _definition(self, node: Any) -> str:
        """Of all in the project that may decide its rendering."""
        code = self._renderer.code_of(node)
        config = {key: value for key, value in node.config.to_dict().items() if key not in _DESCRIBING}
        return _hash(code, config, self._vars if any("var(" in text.replace(" ", "") for text in code) else None)

    @cached_property
    def _replaced(self) -> list[str]:
        packages = {self._config.project_name, *(self._config.get_macro_search_order("dbt") or ())}
        macros = self._manifest.macros.values()
        return [macro.name for macro in macros if macro.package_name in packages - self._renderer.internal_packages]

    def _is_replaced(self, pattern: str) -> str | None:
        whole = re.compile(rf"(({self._adapter.type()}|default)__)?({pattern})")
        return next((name for name in self._replaced if whole.fullmatch(name)), None)

    @cached_property
    def _why_custom(self) -> dict[str, str | None]:
        found = {}
        for kind, pattern in _REPLACEABLE.items():
            macro = self._manifest.find_materialization_macro_by_name(
                self._config.project_name, kind, self._adapter.type()
            )
            name = self._is_replaced(pattern) if macro.package_name in self._renderer.internal_packages else macro.name
            found[kind] = name and f"the project has its own `{name}`"
        return found

    def _why_by_dbt(self, node: Any, parents: list[str]) -> str | None:
        config, kind = node.config, node.config.materialized
        if getattr(node, "language", "sql") != "sql":
            return "it is a Python model"
        if kind not in _REPLACEABLE:
            return f"it has the materialization `{kind}`"
        if kind == "incremental" and (strategy := strategy_of(self._renderer, node)) not in _STRATEGIES:
            return f"it has the incremental strategy `{strategy}`"
        if kind == "incremental":
            # With no strategy named, an adapter may go through these too.
            unnamed = f"|get_incremental_default_sql|{_STRATEGIES['delete+insert']}"
            if own := self._is_replaced(_STRATEGIES[strategy] + ("" if config.incremental_strategy else unnamed)):
                return f"the project has its own `{own}`"
        if kind == "incremental" and (setting := next(filter(config.get, _OTHER_MERGES), None)):
            return f"it has `{setting}`"
        if kind == "incremental" and any(_MAX_PARTITION in text for text in self._renderer.code_of(node)):
            return f"it reads `{_MAX_PARTITION}`, which only dbt's own script declares"
        if any(name.startswith("function.") for name in parents):
            return "it calls one of the project's functions"
        for source in filter(None, map(self._manifest.sources.get, parents)):
            if "plugin" in {**source.source_meta, **source.meta, **source.config.meta}:
                return "it reads a source through a plugin of dbt's adapter"
        return self._why_custom[kind]

    def _constraints(self, node: Any) -> list[dict[str, Any]]:
        """Those of an enforced contract, which a warehouse would hold the rows to."""
        if node.resource_type != "model" or not node.config.contract.enforced or node.config.materialized == "view":
            return []
        named = [(own, own.columns) for own in node.constraints]
        named += [(own, [column.name]) for column in node.columns.values() for own in column.constraints]
        support = self._adapter.CONSTRAINT_SUPPORT
        return [
            {"type": own.type.value, "columns": list(columns), "expression": own.expression}
            for own, columns in named
            if getattr(support.get(own.type), "value", None) == "enforced"
        ]

    def _test(self, node: Any) -> dict[str, Any]:
        config, (parents, inlined) = node.config, self._renderer.parents_of(node)
        attached = getattr(node, "attached_node", None)
        sources = [name for name in node.depends_on_nodes if name.startswith("source.")]
        if attached is None and str(getattr(node, "file_key_name", "")).startswith("sources.") and sources:
            attached = sources[-1]
        found = {
            "id": node.unique_id,
            "name": node.name,
            "file": self._file(node),
            "parents": parents,
            "attached": attached,
            "column": getattr(node, "column_name", None),
            "severity": config.severity.lower(),
            "warn_if": config.warn_if,
            "error_if": config.error_if,
            "fail_calc": config.fail_calc,
            "limit": config.limit,
            "definition": self._definition(node),
        }
        if not inlined and attached in self._chosen and not sources and (plain := self._plain(node)):
            return {**found, "plain": plain}
        return {**found, **self._rendered(node, found["definition"], lambda: {"sql": self._renderer.compiled(node)})}

    def _plain(self, node: Any) -> dict[str, Any] | None:
        """One of dbt's own tests, on a column, with nothing to render. Downwind has a check that says the same."""
        config, test = node.config, getattr(node, "test_metadata", None)
        if test is None or test.name not in _PLAIN_TESTS or test.namespace not in (None, "dbt"):
            return None
        arguments = {key: value for key, value in test.kwargs.items() if key != "model"}
        column = str(arguments.pop("column_name", ""))
        settings = (config.where, config.limit, config.fail_calc, config.warn_if, config.error_if)
        if settings != (None, None, "count(*)", "!= 0", "!= 0") or not _is_plain(column):
            return None
        if self._is_replaced(f"test_{test.name}|get_where_subquery|get_test_sql"):
            return None
        if test.name in ("not_null", "unique") and not arguments:
            return {test.name: column}
        values = arguments.get("values")
        if test.name == "accepted_values" and arguments.keys() == {"values"} and isinstance(values, list) and values:
            is_text = all(isinstance(value, str) and not re.search(r"[{'\\(]|^\s*[-+.\d]", value) for value in values)
            return {test.name: {"column": column, "values": values}} if is_text else None
        return None

    def _freshness(self, source: SourceDefinition) -> list[dict[str, Any]]:
        freshness = source.freshness
        if not freshness or not source.loaded_at_field or "{" in f"{source.loaded_at_field}{freshness.filter}":
            return []
        hours = {"minute": 1 / 60, "hour": 1, "day": 24}
        limits = {name: getattr(freshness, name) for name in ("warn_after", "error_after")}
        found = {name: round(own.count * hours[own.period] * 3600) for name, own in limits.items() if own}
        relation = self._adapter.Relation.create_from(_NoQuoting, source).render()
        facts = {"field": source.loaded_at_field, "filter": freshness.filter, "relation": relation}
        self._renderer.forget()
        self._renderer.note_variables_in(str(facts))
        name = f"{source.source_name}_{source.name}"
        return [] if self._renderer.late else [{"source": source.unique_id, "name": name, **facts, **found}]

    def _exposure(self, exposure: Any) -> dict[str, Any]:
        owner = exposure.owner.name or exposure.owner.email
        return {
            "name": exposure.name,
            "type": exposure.type.value,
            "owner": ", ".join(owner) if isinstance(owner, list) else owner,
            "url": exposure.url,
            "description": exposure.description or None,
            "parents": self._renderer.parents_of(exposure)[0],
        }

    def _run_hook(self, node: Any) -> dict[str, Any]:
        def render() -> dict[str, Any]:
            return {"sql": self._renderer.run_hook(node, [])}

        facts = {"id": node.unique_id, "file": self._file(node), "reads_results": self._renderer.may_read_results(node)}
        return {**facts, **self._rendered(node, self._definition(node), render)}


_DESCRIBING = ("tags", "meta", "docs", "group", "access", "grants", "persist_docs", "database", "schema", "alias")


class _NoQuoting:
    """A source has its own quoting, whatever the project's is."""

    quoting: dict[str, bool] = {}  # noqa: RUF012


def _clock_columns(node: Any) -> list[str]:
    if node.resource_type != "snapshot" or node.config.updated_at:
        return []
    names = node.config.snapshot_table_column_names
    return [names[key].lower() for key in ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from")]


def _is_plain(column: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", column))


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [text for item in value.values() for text in _texts(item)]
    if isinstance(value, list):
        return [text for item in value for text in _texts(item)]
    return [value] if isinstance(value, str) else []
