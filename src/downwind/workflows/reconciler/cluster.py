"""The service's access to one cluster: its REST API and its DAG folder."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from downwind.deploy.client import AirflowClient, AirflowError, Json
from downwind.errors import DownwindError
from downwind.files import write_atomically
from downwind.redaction import remember
from downwind.workflows.execution import RESULT_KEY
from downwind.workflows.store.rows import ClusterRow, StageRow

SETTINGS = ("name", "url", "dags", "dags_connection", "prefix", "username", "password_variable", "token_variable")

_TIMEOUT_SECONDS = 20


class ClusterClient:
    def __init__(self, row: ClusterRow):
        self.name: str = row.name
        self.prefix: str = row.prefix
        self._row = row
        login = (row.username, _secret(row.password_variable)) if row.username and row.password_variable else None
        token = _secret(row.token_variable) if row.token_variable else None
        self.airflow = AirflowClient(row.url, login=login, token=token, timeout=_TIMEOUT_SECONDS)

    def has_settings_of(self, row: ClusterRow) -> bool:
        return all(getattr(row, name) == getattr(self._row, name) for name in SETTINGS)

    def close(self) -> None:
        self.airflow.close()

    def result(self, dag_run: str, step: str) -> Json:
        """What the step's last try saved: its `outputs`, or its `error`. `dag_run` is the path of its DAG run."""
        with ignoring(404):
            path = f"{dag_run}/taskInstances/{step}/xcomEntries/{RESULT_KEY}"
            value = self.airflow.request("GET", path, deserialize=False)["value"]
            # Downwind stored it as JSON text, which Airflow may have encoded as JSON again.
            for _ in range(2):
                value = json.loads(value) if isinstance(value, str) else value
            return value if isinstance(value, dict) else {}
        return {}

    def delete_dag_run(self, path: str) -> None:
        with ignoring(404):
            try:
                self.airflow.request("DELETE", path)
            except AirflowError as error:
                if error.status != 409:
                    raise
                # Its DAG was removed before the run was closed, and Airflow does not delete an open run.
                self.airflow.request("PATCH", path, {"state": "failed"})
                self.airflow.request("DELETE", path)

    def write(self, name: str, text: str) -> None:
        """Airflow sees the old file or the new, in a folder as in a bucket."""
        if "://" not in self._row.dags:
            try:
                write_atomically(Path(self._row.dags) / name, text)
            except OSError as error:
                raise DownwindError(f"cannot write to {self._row.dags}: {error.strerror}", "check `--dags`") from None
            return
        from downwind.buckets import Folder
        from downwind.project.connections import Connections
        from downwind.project.settings import ProjectSettings

        folder = Folder(self._row.dags, self._row.dags_connection, Connections(Path(), ProjectSettings(name="service")))
        with tempfile.TemporaryDirectory() as scratch:
            write_atomically(Path(scratch) / name, text)
            folder.upload({name: Path(scratch) / name})


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except AirflowError as error:
        if error.status not in statuses:
            raise


def run_path(stage: StageRow) -> str:
    return f"/dags/{stage.dag_id}/dagRuns/{stage.id}"


def _secret(variable: str) -> str:
    if not (value := os.environ.get(variable)):
        raise DownwindError(
            f"the environment variable {variable} is not set",
            f"export {variable} in the shell that runs `downwind serve`",
        )
    remember([value])
    return value
