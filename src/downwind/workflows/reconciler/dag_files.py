"""Writes the text of the service's DAG files, which hold no workflow's values, and validates a DAG beforehand."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from downwind.errors import TemporaryError
from downwind.workflows.store.rows import DagTemplateRow

_OPENING = '''"""Airflow DAGs, written by Downwind's workflow service, which will overwrite any edit."""

from downwind.airflow.workflows.dags import Dags

dags = Dags(format=1)
'''


def dag_file(templates: Iterable[DagTemplateRow]) -> str:
    return "\n".join([_OPENING, *map(_call, templates)])


def _call(template: DagTemplateRow) -> str:
    def literal(value: Any) -> str:
        return (
            "[\n" + "".join(f"        {item!r},\n" for item in value) + "    ]"
            if isinstance(value, list)
            else repr(value)
        )

    arguments = "".join(f"    {name}={literal(value)},\n" for name, value in template.spec.items())
    return f"dags.{template.kind}(\n    {template.dag_id!r},\n{arguments})\n"


class DagValidator:
    """Imports DAGs in a long-lived child process, so that the service never imports Airflow. It ends with its pipe."""

    def __init__(self, home: Path):
        self._home = home / "check"
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> subprocess.Popen[str]:
        if self._process is None or self._process.poll() is not None:
            self._home.mkdir(parents=True, exist_ok=True)
            inherited = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
            with (self._home / "check.log").open("w") as log:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "downwind.airflow.workflows.check"],
                    env={**inherited, "AIRFLOW_HOME": str(self._home.resolve())},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    text=True,
                    start_new_session=True,
                )
        return self._process

    def import_error(self, template: DagTemplateRow) -> str | None:
        """Why Airflow would refuse this DAG, if it would."""
        with self._lock, tempfile.NamedTemporaryFile("w", suffix=".py", encoding="utf-8") as file:
            print(dag_file([template]), file=file, flush=True)
            process = self.start()
            assert process.stdin
            assert process.stdout
            with suppress(OSError, ValueError):
                print(json.dumps(file.name), file=process.stdin, flush=True)
                found: str | None = json.loads(process.stdout.readline())
                return found
        raise TemporaryError("cannot validate new DAGs", f"read {self._home / 'check.log'}")

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()
