"""`downwind up`."""

import os
import signal
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import FrameType

from downwind.cli.output import console, print_json, print_problems
from downwind.cli.results import Reporter
from downwind.console.access import PASSWORD_VARIABLE
from downwind.console.app import console_app
from downwind.console.reader import WarehouseReader
from downwind.console.server import exit_at_once, in_background, listen, url_of
from downwind.deploy.deployment import Deployment, deployed
from downwind.deploy.once import Once
from downwind.deploy.settings import HOST
from downwind.deploy.watch import file_stamps
from downwind.errors import DownwindError, Problem, UsageError, count
from downwind.loading import load
from downwind.project.manifest import dump_manifest
from downwind.project.project import Project
from downwind.runner.context import BuildContext

_POLL_SECONDS = 0.5
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def once(folder: Path | None, warehouse: str | None, port: int, database: str | None, as_json: bool) -> int:
    context = BuildContext(load(folder, warehouse))
    reporter = Reporter(context.project.tables, as_json)
    with _started(context.project, port, database, clocks=False) as deployment:
        tables = count(len(context.project.tables), "table")
        console(stderr=True).print(f"Building {tables} through Airflow at {deployment.airflow.client.url}")
        job = Once(context, deployment.airflow)
        results = reporter.follow(job.run())
    return reporter.finish(job.with_checks(results))


def serve(folder: Path | None, warehouse: str | None, port: int, database: str | None, as_json: bool) -> None:
    project, out = BuildContext(load(folder, warehouse)).project, console(stderr=as_json)
    seen = file_stamps(project)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        listener = stack.enter_context(_console_port(port))
        deployment = stack.enter_context(_started(project, port, database, clocks=True, link=url_of(listener)))
        airflow = deployment.airflow
        reader = WarehouseReader(lambda: project)
        app = console_app(reader, airflow.client.url, os.environ.get(PASSWORD_VARIABLE), warm=True)
        stack.enter_context(in_background(app, listener))
        deployment.wake_ready_tables(project)
        out.print(
            f"Airflow is at {airflow.client.url}, with the {count(len(project.tables), 'table')} of {project.name}."
        )
        out.print(f"The console is at {url_of(listener)}")
        out.print("Edits are deployed as you save them. `downwind status` shows the tables. Ctrl-C stops.")
        if as_json:
            print_json({"url": airflow.client.url, "console_url": url_of(listener)})
        while True:
            time.sleep(_POLL_SECONDS)
            airflow.check()
            if (now := file_stamps(project)) != seen:
                seen = now
                project, reader.problems = _redeploy(deployment, project, as_json)
    out.print("Airflow has stopped.")
    exit_at_once()


def _redeploy(deployment: Deployment, live: Project, as_json: bool) -> tuple[Project, Sequence[Problem]]:
    """Returns the project that is live afterwards, and what kept the edited one from it."""
    out = console(stderr=as_json)
    try:
        project = BuildContext(load(live.root, live.settings.warehouse if live.warehouse_overridden else None)).project
        if dump_manifest(project) != deployment.manifest:
            deployment.redeploy(project)
            changed = [
                name for name in {**live.tables, **project.tables} if live.tables.get(name) != project.tables.get(name)
            ]
            out.print(
                f"Deployed {count(len(changed), 'changed table')}: {', '.join(changed)}" if changed else "Deployed."
            )
        return project, ()
    except DownwindError as error:
        print_problems(error.problems)
        out.print("Not deployed. The last valid project stays live.")
        return live, error.problems


def _console_port(airflow_port: int) -> socket.socket:
    """The one after Airflow's, or else any that is free."""
    with suppress(UsageError):
        if 0 < airflow_port < 65535:
            return listen(HOST, airflow_port + 1)
    return listen(HOST, 0)


@contextmanager
def _started(
    project: Project, port: int, database: str | None, *, clocks: bool, link: str | None = None
) -> Iterator[Deployment]:
    for number in _STOP_SIGNALS:
        # Under nohup, a hang-up stays ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    console(stderr=True).print("Starting Airflow…")
    with deployed(project, port, database, clocks=clocks, console=link) as deployment:
        print_problems(deployment.own_dag_problems())
        yield deployment


def _stop(number: int, frame: FrameType | None) -> None:
    # A second Ctrl-C must not cut the clean-up short.
    for other in _STOP_SIGNALS:
        signal.signal(other, signal.SIG_IGN)
    raise KeyboardInterrupt
