"""What a project's tables are called in Airflow."""

from urllib.parse import quote

TASK_ID = "build"


def dag_id(project: str, table: str) -> str:
    return f"{project}.{table}"


def watchdog_id(project: str) -> str:
    return f"{project}.downwind.watchdog"


def report_id(project: str) -> str:
    return f"{project}.downwind.report"


def asset_uri(project: str, table: str) -> str:
    return f"downwind://{project}/{table.replace('.', '/')}"


def wake_uri(project: str, table: str) -> str:
    return f"{asset_uri(project, table)}/wake"


def airflow_link(url: str, project: str, table: str, run_id: str | None = None, try_number: int | None = None) -> str:
    """To the table's DAG in Airflow's UI, or to the log of one of its runs: by default, that of the last try."""
    dag = f"{url.rstrip('/')}/dags/{dag_id(project, table)}"
    if not run_id:
        return dag
    return f"{dag}/runs/{quote(run_id)}/tasks/{TASK_ID}{f'?try_number={try_number}' if try_number else ''}"
