"""Times Downwind beside its peers, in one run. See docs/performance.md."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import changes
import models
from console import bench_console
from cosmos_dags import MODES
from planning import bench_plan
from sensors import bench_sensors
from source_databases import bench_databases
from source_files import bench_csv
from timing import DOWNWIND, HERE, compare

EVENTS = """
copy (
  select i as event_id, cast(hash(i) % 100000 as bigint) as user_id,
    ['view', 'click', 'cart', 'buy'][1 + i % 4] as kind,
    timestamp '2026-01-01' + to_seconds(i) as happened_at, '/p/' || (hash(i + 1) % 5000) as path,
    round((hash(i + 2) % 10000) / 100, 2) as amount
  from range(5000000) as t(i)
) to 'events.jsonl'
"""


def bench_help(folder, options):
    compare("--help", [DOWNWIND, "--help"], "bare Python", [sys.executable, "-c", ""], folder, options.repeats * 3)


def bench_events(folder, options):
    subprocess.run(
        [sys.executable, "-c", f"import duckdb; duckdb.sql({EVENTS!r})"], cwd=folder, check=True, capture_output=True
    )
    (folder / "downwind.yml").write_text("name: bench\n")
    (folder / "tables/raw").mkdir(parents=True)
    for load, settings in {"full": "", "append": "", "merge": "key: [event_id]\ncursor: happened_at\n"}.items():
        (folder / "tables/raw/events.yml").write_text(f"from: {{files: events.jsonl}}\nload: {load}\n{settings}")
        peer = [sys.executable, HERE / "bare_duckdb.py", "keyed-events" if settings else "events"]
        compare(f"5M events, {load}", [DOWNWIND, "run"], "bare DuckDB", peer, folder, options.repeats)


def script(name, *arguments):
    """Each of these takes options of its own when it is run by itself."""
    return lambda folder, options: subprocess.run([sys.executable, HERE / name, *arguments], check=True)


BENCHMARKS = {
    "help": bench_help,
    "run": models.bench_run,
    "dbt": models.bench_dbt,
    "plan": bench_plan,
    "dbt-project": models.bench_dbt_project,
    "growth": models.bench_growth,
    "changes": changes.bench_changes,
    "changes-postgres": changes.bench_changes_postgres,
    "changes-small": changes.bench_small_changes,
    "events": bench_events,
    "csv": bench_csv,
    "databases": bench_databases,
    "airflow": models.bench_airflow,
    "cosmos": models.bench_cosmos,
    "sensors": bench_sensors,
    "console": bench_console,
    "workflows": script("workflows.py"),
    "lint": script("doctor_scale.py", "lint"),
    "doctor": script("doctor_scale.py", "doctor"),
    "advice": script("doctor_advice.py"),
    "faults": script("doctor_faults.py"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; by default, all")
    parser.add_argument(
        "--workload",
        type=Path,
        default=HERE / "workloads/models.py",
        help="a script that writes the project of models into the folder that it is given",
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--orders", type=int, default=5_000_000, help="for `changes`; PostgreSQL gets a fifth")
    parser.add_argument("--cosmos-layers", type=int, default=7, help="of 50 models each")
    parser.add_argument("--cosmos-modes", nargs="+", choices=MODES, default=list(MODES))
    arguments = parser.parse_args()
    if not arguments.workload.is_file():
        parser.error(f"{arguments.workload} does not exist; leave out --workload to use the standard project")
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"no benchmark is named {unknown.pop()}")
    for name in arguments.names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as scratch:
            BENCHMARKS[name](Path(scratch).resolve(), arguments)
