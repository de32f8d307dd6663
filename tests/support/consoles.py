"""The console, as its own process or within a test's."""

import json
import subprocess
import sys
from contextlib import contextmanager

from fastapi.testclient import TestClient

from downwind.console.app import console_app
from downwind.console.reader import WarehouseReader
from support.folder import DOWNWIND
from support.programs import serving
from support.servers import commands_below, free_port

PHONE = {"width": 390, "height": 800}


@contextmanager
def served(folder, airflow_url="http://127.0.0.1:1"):
    command = [*DOWNWIND, "console", "--port", "0", "--airflow-url", airflow_url, "--json"]
    with subprocess.Popen(command, cwd=folder.root, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield json.loads("".join(server.stdout.readline() for _ in range(3)))["url"]
        finally:
            server.terminate()
    assert server.returncode == 0


@contextmanager
def served_to(page, folder):
    with served(folder) as url:
        yield url
        page.goto("about:blank")  # Or the page would report what it could no longer fetch.


def client(folder, **options):
    project = folder.load()
    return TestClient(console_app(WarehouseReader(lambda: project), **options), "http://localhost")


def is_too_wide(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


@contextmanager
def behind_a_login(up, folder, user, password):
    """Yields the URL of a second API server of the Airflow that `up` runs."""
    own = next(process for process, command in commands_below(up.process.pid).items() if "dag-proc" in command)
    port, passwords = free_port(), folder / "passwords.json"
    url = f"http://127.0.0.1:{port}"
    passwords.write_text(json.dumps({user: password}))
    settings = {
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "false",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{user}:viewer",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(passwords),
        "AIRFLOW__API__BASE_URL": url,
    }
    command = [sys.executable, "-m", "airflow", "api-server", "--apps=core", f"--port={port}"]
    with serving(command, port, folder, env=own.environ() | settings):
        yield url
