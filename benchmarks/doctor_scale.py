"""Lint on 1,000 files, and the doctor on 100,000 task instances in a real Airflow, each beside a peer."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import psycopg
from doctor_rig import airflow
from timing import DOWNWIND, show, timed

# isort: split
from doctor.planted import DAG_FILE

HELPER = """
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import Variable

DEFAULTS = {"owner": "data", "retries": 2}

def setting(name):
    return Variable.get(f"etl_{name}")

def export(table, **kwargs):
    return BashOperator(task_id=f"export_{table}", bash_command=f"export {table} {{{{ ds }}}}", **kwargs)
"""
HEAD = """
from datetime import datetime, timedelta

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.standard.operators.python import PythonOperator
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.sdk import DAG
from common import DEFAULTS, export, setting

BUCKET = setting("bucket")
dag = DAG("dag_{n}", start_date=datetime(2026, 1, 1), default_args=DEFAULTS, description="Number {n}")
last = FileSensor(task_id="wait", filepath="in_{n}.csv", dag=dag)
"""
STEP = """

def load_{i}(ds, **context):
    hook = PostgresHook("warehouse")
    for name in ("orders", "refunds"):
        hook.run(f"insert into {{name}}_{i} select * from staging.{{name}} where day = %s", parameters=[ds])


step = PythonOperator(
    task_id="load_{i}",
    python_callable=load_{i},
    execution_timeout=timedelta(minutes={i} + 5),
    dag=dag,
)
last = last >> step >> export("table_{i}", dag=dag)
"""
PARSE = "import ast, pathlib\nfor path in pathlib.Path().rglob('*.py'): ast.parse(path.read_bytes())"
PAGE = """
import httpx, sys
client = httpx.Client(base_url=sys.argv[1], trust_env=False, timeout=120)
client.headers["Authorization"] = "Bearer " + client.get("/auth/token").json()["access_token"]
rows, path = [], "/api/v2/dags/~/dagRuns/~/taskInstances"
while page := client.get(path, params={"limit": 1000, "offset": len(rows), "order_by": "id"}).json()["task_instances"]:
    rows += page
"""
# Copies of one real run of 18 tasks, a few seconds apart.
COPY = """
insert into {table} ({columns}) select {values} from {table}, generate_series(1, %s) as n where dag_id = 'wide'
"""


measure = partial(timed, exit_codes=(0, 1))


def lint():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "common.py").write_text(HELPER)
        for n in range(1000):
            Path(folder, f"dag_{n}.py").write_text(
                HEAD.format(n=n) + "".join(STEP.format(i=i) for i in range(4 + n % 9))
            )
        pairs = [
            (measure([DOWNWIND, "lint"], folder), measure([sys.executable, "-c", PARSE], folder)) for _ in range(3)
        ]
        lines = sum(path.read_text().count("\n") for path in Path(folder).iterdir())
    ours, peer = (sorted(side)[1] for side in zip(*pairs, strict=True))
    assert "1,001 findings in 1,001 files" in ours[2], ours[2][-300:]
    show(f"lint, 1,000 files, {lines:,} lines", ours, "ast.parse alone", peer)


def multiply(database, copies):
    with psycopg.connect(database, autocommit=True) as connection:
        for table in ("dag_run", "task_instance"):
            query = "select column_name, data_type from information_schema.columns where table_name = %s"
            values = {
                name: f"{name} - n * interval '10 s'" if kind.startswith("timestamp") else f'"{name}"'
                for name, kind in connection.execute(query, [table])
            }
            values |= {"run_id": "run_id || n", "id": "id + 1000 + n" if table == "dag_run" else "gen_random_uuid()"}
            columns = ", ".join(f'"{name}"' for name in values)
            connection.execute(COPY.format(table=table, columns=columns, values=", ".join(values.values())), [copies])
        connection.execute("analyze")


def doctor():
    # Airflow's own cap of 100 rows a page would make this take ten times the requests, and change no memory.
    with airflow(DAG_FILE, {"API__MAXIMUM_PAGE_LIMIT": 1000}) as live:
        live.trigger("wide")
        live.wait_until_quiet()
        multiply(live.database, 5555)
        report = live.home / "report.html"
        ours = measure([DOWNWIND, "doctor", "--url", live.url, "--what-if", "parallelism=64", "--html", report])
        assert "100,008 tasks" in ours[2], ours[2][:300]
        peer = measure([sys.executable, "-c", PAGE, live.url])
    show("doctor, 100,008 task instances", ours, "paging them into a list", peer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=["lint", "doctor"])
    chosen = parser.parse_args().name
    for benchmark in (lint, doctor):
        if chosen in (None, benchmark.__name__):
            benchmark()
