"""Throw-away servers on loopback."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from downwind.deploy import embedded
from downwind.deploy.client import AirflowClient
from support.folder import DOWNWIND

CONSOLE_LOGIN = ("anyone", "open sesame")


def free_port():
    return embedded.free_port(0)


def time_limit(seconds):
    """Stretched by how busy the machine is. A limit is there to end a test that has hung, and never measures speed."""
    return seconds * max(1, os.getloadavg()[0] / os.cpu_count())


def eventually(condition, seconds=120):
    start = time.monotonic()
    while True:
        asked = time.monotonic()
        if found := condition():
            return found
        now = time.monotonic()
        assert now - start < time_limit(seconds), "the condition was never met"
        # Asking must not take the processor from the work that is awaited.
        time.sleep(min(1, max(0.05, 6 * (now - asked), (now - start) / 20)))


def alive(processes):
    def running(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if running(process)]


def commands_below(pid=None):
    """The command line of each descendant. One that ends meanwhile, or has ended and not been reaped, is left out."""
    found = {}
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found[process] = " ".join(process.cmdline())
    return found


def send(number, processes):
    """To those that are still there."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Up:
    """`downwind up`, run as a user runs it, and seen through Airflow's REST API."""

    def __init__(self, folder, variables=()):
        self.folder = folder
        self.port = free_port()
        self.client = AirflowClient(f"http://127.0.0.1:{self.port}")
        self._output = folder.root.parent / "up.txt"
        with self._output.open("w") as output:
            command = [*DOWNWIND, "up", "--port", str(self.port)]
            options = {"cwd": folder.root, "env": os.environ | dict(variables)}
            self.process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT, **options)

    def __enter__(self):
        try:
            self.wait_for_output("Ctrl-C stops", seconds=240)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.send_signal(signal.SIGINT)
        self.process.wait(time_limit(60))

    @property
    def output(self):
        return self._output.read_text()

    def wait_for_output(self, text, since=0, seconds=120):
        def printed():
            assert self.process.poll() is None, self.output
            return text in self.output[since:]

        eventually(printed, seconds)

    @contextmanager
    def editing(self, expect):
        """Waits afterwards until `up` says `expect`. It is held still meanwhile, so that the edits arrive as one."""
        since = len(self.output)
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield self.folder
        finally:
            self.process.send_signal(signal.SIGCONT)
        self.wait_for_output(expect, since)

    def start_an_endless_build(self):
        """Returns the processes below `up`, once one of them is in that build."""
        with self.editing("Deployed") as project:
            project.model("m.slow", "select sum(hash(i)) as n from range(10000000000000) as r(i)")
        note = project.root / "warehouse.duckdb.work/holder.txt"

        def holder():
            with suppress(FileNotFoundError):
                return re.match(r"process (\d+), .*building m\.slow", note.read_text())

        pid = int(eventually(holder)[1])
        family = psutil.Process(self.process.pid).children(recursive=True)
        assert pid in {process.pid for process in family}
        return family

    def get(self, path, **params):
        return self.client.request("GET", path, **params)

    def runs(self, table):
        return self.client.runs(f"shop.{table}")

    def task_states(self, table):
        found = self.get(f"/dags/shop.{table}/dagRuns/~/taskInstances", order_by="run_after")["task_instances"]
        return [task["state"] for task in found]

    def events(self, table):
        asset = self.client.asset(f"downwind://shop/{table.replace('.', '/')}")
        return [event["extra"] for event in self.get("/assets/events", asset_id=asset["id"])["asset_events"]]

    def settled(self, table, runs=1):
        """Waits until the table has had at least so many runs, and none is under way."""

        def ended():
            found = self.runs(table)
            return len(found) >= runs and all(run["state"] in ("success", "failed") for run in found) and found

        return eventually(ended)

    def clear(self, table):
        body = {"dry_run": False, "only_failed": False, "dag_run_id": self.runs(table)[-1]["dag_run_id"]}
        self.client.request("POST", f"/dags/shop.{table}/clearTaskInstances", body)

    def pause(self, table, paused=True):
        self.client.request("PATCH", f"/dags/shop.{table}", {"is_paused": paused})

    def query(self, sql):
        return self.folder.json("query", sql)

    def loads(self, table):
        return self.query(f"from downwind.loads where table_name = '{table}' order by number")


@contextmanager
def postgres(password):
    """Yields the URL of an empty database."""
    with stoppable_postgres(password) as (url, _):
        yield url


@contextmanager
def stoppable_postgres(password):
    """Also yields a context manager, within which the server is down."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is missing: apt-get install postgresql")
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "password").write_text(password)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        port = free_port()
        run("initdb", "-U", "airflow", "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--no-sync")
        start = ["-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F", "start"]

        @contextmanager
        def down():
            run("pg_ctl", "-m", "fast", "stop")
            try:
                yield
            finally:
                run("pg_ctl", *start)

        run("pg_ctl", *start)
        try:
            yield f"postgresql://airflow:{password}@127.0.0.1:{port}/postgres", down
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
