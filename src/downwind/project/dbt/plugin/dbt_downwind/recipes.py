"""All that Downwind needs for one build of a node: its SQL, its hooks, and how its rows meet the live ones."""

from __future__ import annotations

import copy
import datetime
import hashlib
import re
from typing import Any

from dbt.contracts.graph.nodes import BatchContext
from dbt.materializations.incremental.microbatch import MicrobatchBuilder

from .rendering import Renderer

ROW_CHANGED = "(downwind_row_changed)"

_DEFAULT_STRATEGY = {"snowflake": "merge", "bigquery": "merge"}
_MICROBATCH_STRATEGY = {"postgres": "merge"}


def listed(value: Any) -> list[str]:
    return [] if not value else [value] if isinstance(value, str) else [str(item) for item in value]


def strategy_of(renderer: Renderer, node: Any) -> str:
    named = node.config.incremental_strategy
    if named and named != "default":
        return str(named)
    default = _DEFAULT_STRATEGY.get(renderer.adapter.type(), "delete+insert")
    return default if node.config.unique_key else "append"


def recipe(renderer: Renderer, node: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if node.resource_type == "snapshot":
        found = _snapshot(renderer, node)
    elif node.resource_type == "model":
        is_incremental = node.config.materialized == "incremental"
        if is_incremental and strategy_of(renderer, node) == "microbatch":
            found = {"batches": _batches(renderer, node), "increment": _increment(renderer, node)}
        else:
            found = {"sql": renderer.compiled(node)}
        if is_incremental and renderer.incremental:
            found["increment"] = _increment(renderer, node)
        if node.config.contract.enforced:
            found["columns"] = dict(contract_columns(renderer, node))
    if not renderer.has_warehouse and not renderer.incremental and renderer.late is None:
        renderer.fixed = dict(found)
    return {**found, **surroundings(renderer, node)}


def surroundings(renderer: Renderer, node: Any) -> dict[str, Any]:
    found = {
        "header": node.config.get("sql_header"),
        "pre_hooks": _hooks(renderer, node, "pre"),
        "post_hooks": _hooks(renderer, node, "post"),
        "indexes": [] if renderer.incremental else _indexes(renderer, node),
    }
    return {key: value for key, value in found.items() if value}


def contract_columns(renderer: Renderer, node: Any) -> list[tuple[str, str]]:
    adapter, alias = renderer.adapter, node.config.contract.alias_types
    columns = [column for column in node.columns.values() if column.data_type]
    return [
        (
            adapter.quote(column.name) if column.quote else column.name,
            adapter.Column.translate_type(column.data_type) if alias else column.data_type,
        )
        for column in columns
    ]


def hook(renderer: Renderer, node: Any, phase: str, index: int) -> str:
    return renderer.text(getattr(node.config, f"{phase}_hook")[index].sql, node)


def _hooks(renderer: Renderer, node: Any, phase: str) -> list[dict[str, Any]]:
    """One that asks the warehouse has no SQL yet, as its answers must be those of its own moment."""
    found, has_transactions = [], renderer.adapter.type() not in ("snowflake", "bigquery")
    for index, own in enumerate(getattr(node.config, f"{phase}_hook")):
        earlier, renderer.late, text = renderer.late, None, None
        asked = renderer.questions
        try:
            with renderer.without_warehouse():
                text = hook(renderer, node, phase, index)
        except Exception:
            if renderer.questions == asked:
                raise
        if renderer.questions != asked:
            text = None
        renderer.late = earlier or (renderer.late and f"in a hook, {renderer.late}")
        if text != "":
            found.append({"sql": text, "index": index, "transaction": own.transaction and has_transactions})
    return found


def _indexes(renderer: Renderer, node: Any) -> list[str]:
    if not node.config.get("indexes") or node.config.materialized == "view":
        return []
    context, found = renderer.context(node), []
    for index in node.config.get("indexes"):
        # dbt's name for it is a hash of the time, which would make each release differ.
        name = "dbt_" + hashlib.sha256(repr((node.unique_id, index)).encode()).hexdigest()[:24]
        text = context["get_create_index_sql"](context["this"], index) or ""
        found.append(re.sub(r'"[0-9a-f]{32}"', f'"{name}"', text, count=1).strip())
    return found


def _increment(renderer: Renderer, node: Any) -> dict[str, Any]:
    config, adapter, strategy = node.config, renderer.adapter, strategy_of(renderer, node)
    key = listed(config.unique_key)
    if strategy == "microbatch":
        strategy = _MICROBATCH_STRATEGY.get(adapter.type(), "window")
    if strategy == "insert_overwrite":
        key = _partition(renderer, node)
    matches_nulls = (
        strategy == "merge"
        and isinstance(config.unique_key, str)
        and adapter.type() != "duckdb"
        and renderer.config.flags.get("enable_truthy_nulls_equals_macro", False)
    )
    return {
        "strategy": strategy,
        "unique_key": key,
        "nulls_match": bool(matches_nulls),
        "predicates": listed(config.get("predicates") or config.get("incremental_predicates")),
        "update_columns": listed(config.get("merge_update_columns")),
        "exclude_columns": listed(config.get("merge_exclude_columns")),
        "refuses_duplicates": adapter.type() != "duckdb",
        "on_schema_change": config.on_schema_change or "ignore",
        "retyped_go_last": not any(
            macro.name == f"{adapter.type()}__alter_column_type" for macro in renderer.manifest.macros.values()
        ),
    }


def _partition(renderer: Renderer, node: Any) -> list[str]:
    """What the rows of one partition agree in. With none, the whole table is one."""
    partition = node.config.get("partition_by")
    if isinstance(partition, dict):
        return [renderer.adapter.parse_partition_by(partition).render()]
    return [] if renderer.adapter.type() == "snowflake" else listed(partition)


def _batches(renderer: Renderer, node: Any) -> list[dict[str, str]]:
    renderer.note_volatile("its batches follow the clock")
    if not renderer.has_warehouse:
        return [{"sql": _batch(renderer, node, node.config.begin, node.config.begin), "window": "true"}]
    start, end = renderer.request.get("between") or (None, None)
    builder = MicrobatchBuilder(node, renderer.incremental, start, end, renderer.request["now"])
    end = builder.build_end_time()
    found, column, incremental = [], node.config.event_time, renderer.incremental
    for first, last in builder.build_batches(builder.build_start_time(end), end):
        window = f"{column} >= '{first}' and {column} < '{last}'"
        found.append({"sql": _batch(renderer, node, first, last), "window": window})
        renderer.incremental = True
    renderer.incremental = incremental
    return found


def _batch(renderer: Renderer, node: Any, start: datetime.datetime, end: datetime.datetime) -> str:
    node = copy.deepcopy(node)
    node.config["__dbt_internal_microbatch_event_time_start"] = start
    node.config["__dbt_internal_microbatch_event_time_end"] = end
    name = MicrobatchBuilder.batch_id(start, node.config.batch_size)
    node.batch = BatchContext(id=name, event_time_start=start, event_time_end=end)
    return renderer.compiled(node)


def _snapshot(renderer: Renderer, node: Any) -> dict[str, Any]:
    """dbt's own queries: for a first build the table, and for a later one the rows to close and to add."""
    query, context = renderer.compiled(node), renderer.context(node)
    config, is_check = node.config, node.config.strategy == "check"
    # The `check` strategy would ask for the columns of both sides, which Downwind has when it builds.
    exists = renderer.incremental and not is_check
    macro = context["strategy_dispatch"](config.strategy)
    strategy = macro(context["model"], "snapshotted_data", "source_data", context["model"]["config"], exists)
    if not renderer.incremental:
        return {"sql": str(context["build_snapshot_table"](strategy, query))}
    source = None
    if is_check:
        strategy = {**strategy, "row_changed": ROW_CHANGED}
        checked = "*" if config.check_cols == "all" else ", ".join(config.check_cols)
        source = f"select {checked} from (\n{query}\n) as subq"
    columns = context["config"].get("snapshot_table_column_names") or context["get_snapshot_table_column_names"]()
    snapshot = {
        "scd_id": columns["dbt_scd_id"],
        "valid_to": columns["dbt_valid_to"],
        "current": config.dbt_valid_to_current,
        "source": source,
    }
    return {
        "sql": str(context["snapshot_staging_table"](strategy, query, context["this"])),
        "increment": {"strategy": "snapshot", "snapshot": snapshot, "on_schema_change": "append_new_columns"},
    }
