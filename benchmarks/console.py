"""Times `status`, the watchdog and the console with a year of hourly log. See docs/performance.md."""

import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

import duckdb
import httpx
from timing import DOWNWIND

HOURS = 365 * 24
TABLE = "m.m03_00"
PAGES = {
    "tables": "/",
    "columns": "/columns?q=amount",
    "lineage": "/lineage",
    "a trace": f"/lineage?table={TABLE}",
    "a table": f"/tables/{TABLE}",
    "its builds": f"/tables/{TABLE}/builds",
    "its changes": f"/tables/{TABLE}/changes",
    "report": "/report",
    "SQL": "/sql?days=1&q=select count(*) from loads",
}
# Each table's one real load, repeated for every earlier hour, in the order in which they would have been written.
HISTORY = f"""
set enable_progress_bar = false;
create temp table real as from downwind.loads;
create temp table real_checks as from downwind.checks;
delete from downwind.loads;
delete from downwind.checks;
insert into downwind.loads
select real.* replace (
  if(age = 0, load_id, md5(load_id || age)) as load_id, {HOURS} - age as number, tick - to_hours(age) as tick,
  started_at - to_hours(age) as started_at, finished_at - to_hours(age) as finished_at,
  stage_seconds * (0.8 + 0.4 * random()) as stage_seconds
) from real, range({HOURS}) as hours(age) order by age desc;
insert into downwind.checks
select real_checks.* replace (
  if(age = 0, load_id, md5(load_id || age)) as load_id, logged_at - to_hours(age) as logged_at
)
from real_checks, range({HOURS}) as hours(age) order by age desc;
"""
# The task's own code, from the manifest on. Airflow's answers are stood in for: every table is idle.
WATCHDOG = """
import logging, sys, time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import MagicMock, Mock, patch

import downwind.airflow.preload
from downwind.airflow.watchdog_task import run_watchdog

release = next(Path("release/releases").iterdir())
instance = Mock(log_url="http://127.0.0.1/dags/x", dag_id="x", **{"get_dr_count.return_value": 0})
announced = datetime.now(UTC) + timedelta(hours=1)
context = {"ti": instance, "prev_start_date_success": announced, "outlet_events": MagicMock()}
context["triggering_asset_events"] = MagicMock()
with patch("downwind.airflow.alerting.Variable", **{"get.return_value": None}):
    start = time.perf_counter()
    run_watchdog(release, context)
    print(time.perf_counter() - start)
"""
RELEASE = """
from pathlib import Path
from downwind.loading import load
from downwind.deploy.dag_files import DagOptions
from downwind.deploy.release_store import write_release
write_release(load(Path()), Path("release"), DagOptions())
"""
PEER = """
import duckdb
with duckdb.connect("warehouse.duckdb", read_only=True) as log:
    log.sql("select table_name, max(number), max(tick), max(finished_at) from downwind.loads group by 1").fetchall()
"""


def prepare(folder, workload, *layers):
    subprocess.run([sys.executable, workload, folder, *layers], check=True)
    with (folder / "tables/raw/ids.yml").open("a") as source:
        source.write("schedule: '@hourly'\n")
    with (folder / "downwind.yml").open("a") as settings:
        settings.write("alerts:\n  slack: ${BENCHMARK_SLACK}\n")
    subprocess.run([DOWNWIND, "run"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    with duckdb.connect(folder / "warehouse.duckdb") as warehouse:
        warehouse.execute(HISTORY)
        [(loads,)] = warehouse.sql("select count(*) from downwind.loads").fetchall()
    subprocess.run([sys.executable, "-c", RELEASE], cwd=folder, check=True)
    return loads


def whole(command, folder):
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def watchdog(folder):
    environment = {**os.environ, "AIRFLOW_HOME": str(folder / "airflow")}
    done = subprocess.run(
        [sys.executable, "-c", WATCHDOG], cwd=folder, env=environment, check=True, capture_output=True
    )
    return float(done.stdout.splitlines()[-1])


@contextmanager
def console(folder):
    """Yields a function that times a page, and how long it took to start and to give the first."""
    command, start = [DOWNWIND, "console", "--port", "0", "--json"], time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            url = json.loads("".join(server.stdout.readline() for _ in range(3)))["url"]
            with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:

                def get(path):
                    began = time.perf_counter()
                    # A page that says it could not read the log would be quick, and no measure.
                    while 'class="notice" ' in client.get(path).raise_for_status().text:
                        time.sleep(0.05)
                    return time.perf_counter() - began

                get("/columns")
                yield get, time.perf_counter() - start
        finally:
            server.terminate()


def pages(folder):
    """Each page as it is opened for the first time, as it asks again while open, and after one more build."""
    with console(folder) as (get, seconds):
        times = {"starting, up to the catalogue": seconds}
        times |= {f"{name}, first": get(path) for name, path in PAGES.items()}
        times |= {f"{name}, again": statistics.median(map(get, [path] * 5)) for name, path in PAGES.items()}
        whole([DOWNWIND, "run", TABLE], folder)
        return times | {f"{name}, after a build": get(path) for name, path in PAGES.items()}


def medians(rounds):
    return {name: statistics.median(times[name] for times in rounds) for name in rounds[0]}


def commands(folder):
    return {
        "peer": whole([sys.executable, "-c", PEER], folder),
        "status": whole([DOWNWIND, "status"], folder),
        "watchdog": watchdog(folder),
    }


def bench_console(folder, options):
    small, large = folder / "small", folder / "large"
    print(f"{prepare(small, options.workload):,} and {prepare(large, options.workload, '40'):,} loads", flush=True)
    found = medians([commands(small) for _ in range(options.repeats)])
    peer = found.pop("peer")
    for name, seconds in found.items():
        print(f"{name}: {seconds:.2f} s; bare DuckDB: {peer:.2f} s; ratio {seconds / peer:.2f}")
    few, many = map(medians, zip(*[(pages(small), pages(large)) for _ in range(options.repeats)], strict=True))
    for name, seconds in many.items():
        print(f"{name}: {seconds:.3f} s at 2,000 tables; {few[name]:.3f} s at 350; ratio {seconds / few[name]:.2f}")
