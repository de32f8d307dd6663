"""The log's tables, in the current format."""

from sqlglot import exp

from downwind import sql
from downwind.warehouses.protocol import Session

LOAD_COLUMNS = {
    "load_id": "text",
    "table_name": "text",
    "number": "bigint",
    "tick": "timestamptz",
    "outcome": "text",
    "started_at": "timestamptz",
    "finished_at": "timestamptz",
    "definition": "text",
    "load": "text",
    "full_refresh": "boolean",
    "rows_read": "bigint",
    "rows_written": "bigint",
    "rows_total": "bigint",
    "cursor_column": "text",
    "watermark": "text",
    "extract_seconds": "double",
    "stage_seconds": "double",
    "check_seconds": "double",
    "publish_seconds": "double",
    "peak_memory_mb": "bigint",
    "inputs": "text",
    "dag_run_id": "text",
    "error": "text",
    "warnings": "text",
    "project": "text",
    "backfill_from": "timestamptz",
    "backfill_until": "timestamptz",
    "checks_definition": "text",
    "timezone": "text",
    "column_families": "text",
    "notes": "text",
    "refresh": "text",
    "refresh_reason": "text",
    "full_seconds": "double",
    "version": "bigint",
    "changes_since": "bigint",
    "changes_kept": "bigint",
    "changes_lost": "text",
    "basis": "text",
    "bytes_billed": "bigint",
    "warehouse_seconds": "double",
    "comments": "text",
    "grants": "text",
    "protected": "boolean",
    "definition_kept": "boolean",
    "try_number": "bigint",
    "column_types": "text",
    "rendering": "text",
}
_CHECK_COLUMNS = {
    "load_id": "text",
    "table_name": "text",
    "name": "text",
    "status": "text",
    "offenders": "bigint",
    "message": "text",
    "sample": "text",
    "kind": "text",
    "logged_at": "timestamptz",
    "checked_with": "text",
}
_FILE_COLUMNS = {
    "load_id": "text",
    "table_name": "text",
    "path": "text",
    "size": "bigint",
    "stamp": "text",
    "digest": "text",
    "load_number": "bigint",
}
_MEASURE_COLUMNS = {
    "load_id": "text",
    "table_name": "text",
    "name": "text",
    "column_name": "text",
    "group_key": "text",
    "value": "double",
    "logged_at": "timestamptz",
}
ALERT_COLUMNS = {
    "alert_id": "text",
    "subject": "text",
    "kind": "text",
    "raised_at": "timestamptz",
    "title": "text",
    "detail": "text",
    "owner": "text",
    "link": "text",
    "channel": "text",
    "sent_at": "timestamptz",
}
COLUMNS = {
    "loads": LOAD_COLUMNS,
    "checks": _CHECK_COLUMNS,
    "files": _FILE_COLUMNS,
    "measures": _MEASURE_COLUMNS,
    "alerts": ALERT_COLUMNS,
    "definitions": {
        "write_id": "text",
        "table_name": "text",
        "definition": "text",
        "part": "bigint",
        "content": "text",
    },
    "drops": {"load_id": "text", "table_name": "text", "dropped_at": "timestamptz"},
    "dbt_runs": {
        "event_id": "text",
        "project": "text",
        "number": "bigint",
        "step": "text",
        "digest": "text",
        "logged_at": "timestamptz",
    },
}


def log_table(session: Session, name: str) -> exp.Table:
    return sql.table(f"{session.log_schema}.{name}")
