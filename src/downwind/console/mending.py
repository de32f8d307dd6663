"""The command or the link that mends a table."""

import shlex
from dataclasses import dataclass
from typing import NamedTuple

from downwind.project.airflow_names import airflow_link
from downwind.project.project import WAREHOUSE_VARIABLE, Project
from downwind.schedule.history import History
from downwind.schedule.status import Status


class Mend(NamedTuple):
    label: str
    command: str | None = None
    link: str | None = None


@dataclass(frozen=True)
class Mender:
    project: Project
    airflow_url: str | None
    is_local: bool
    """The reader is at this machine, and so has the project's folder at the same path."""

    def mends(self, status: Status, history: History) -> list[Mend]:
        """None for a table that only waits for another, or for its time."""
        table, failure = self.project.tables[status.name], history.failure
        if failure or status.failed_checks:
            why, options = "Once the cause is mended", ["--downstream"]
        elif status.drifted:
            why, options = "To replace all its rows", ["--downstream", "--full-refresh"]
        elif status.state == "behind":
            why, options = "To catch up", ["--downstream"]
        elif status.ready and not table.asset:
            why, options = "To build it now", ["--downstream"]
        else:
            return []
        found = [Mend(why, self._command("run", table.name, *options))]
        if self.airflow_url:
            through = self._command("rebuild", table.name, *options[1:], "--url", self.airflow_url)
            found.append(Mend("Or through Airflow", through))
        if self.airflow_url and failure and failure.dag_run_id:
            log = airflow_link(self.airflow_url, self.project.name, table.name, failure.dag_run_id, failure.try_number)
            found.append(Mend("Or clear its task in Airflow", link=log))
        return found

    def _command(self, *words: str) -> str:
        project, warehouse = self.project, self.project.settings.warehouse
        command = shlex.join(["downwind", *words, *(["--project", str(project.root)] if self.is_local else [])])
        if not project.warehouse_overridden:
            return command
        # A server's URL may hold a password.
        is_remote = "://" in warehouse and not warehouse.startswith("duckdb://")
        return f"{command} --warehouse " + (f'"${WAREHOUSE_VARIABLE}"' if is_remote else shlex.quote(warehouse))
