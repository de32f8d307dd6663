"""How many jobs a build takes, and what becomes of those that are turned away."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.api_core import exceptions
from google.cloud import bigquery

from downwind.runner.attempt import Options
from downwind.runner.builder import build
from support.programs import in_airflow
from support.servers import eventually

# The task's own function, without what it asks of Airflow's server.
TASKS = """
import json, sys
from pathlib import Path
from unittest import mock
import httpx
from downwind.airflow import deferral, table_task
from downwind.loading import load

class Store(dict):
    set, delete = dict.__setitem__, dict.__delitem__

root, endpoint, names = json.loads(sys.argv[1])
deferral.task_state = lambda context: Store()
table_task.read_manifest = load
for name in ("announcement", "wake", "is_known", "is_idle"):
    setattr(table_task, name, mock.Mock())
context = mock.MagicMock()
context.__getitem__.side_effect = lambda key: {
    "params": {"downstream": False, "full_refresh": False},
    "dag_run": mock.Mock(run_type="manual", run_id="by hand"),
    "ti": mock.Mock(try_number=1, max_tries=2),
}.get(key, mock.MagicMock())
jobs = {}
for name in names:
    httpx.post(endpoint + "/jobs", trust_env=False)
    built = table_task.run_table(mock.Mock(), Path(root), name, context)
    assert built.log[name].published.dag_run_id == "by hand"
    jobs[name.partition(".")[2]] = httpx.post(endpoint + "/jobs", trust_env=False).json()
print(json.dumps(jobs))
"""
CHECKS = "checks: [{not_null: day}, {unique: [id, day]}, {null_rate: {}}, {duration: {}}, {row_count: {min: 1}}]"


@pytest.mark.slow
def test_a_task_builds_a_full_model_in_four_jobs_and_an_incremental_source_in_eight(cloud, tmp_path):
    cloud.write("1.csv", "id,day,note,amount\n1,2026-01-01,,1.50\n2,2026-01-02,,2.50\n")
    cloud.source("own.merged", "*.csv", f"load: merge\nkey: id\ncursor: day\npartition_by: day\n{CHECKS}")
    cloud.source("own.appended", "*.csv", "load: append")
    cloud.source("own.whole", "*.csv", "key: [id, day]")
    cloud.model("own.model", "select * from own.merged", f"key: id\n{CHECKS}")
    cloud.model("own.follower", "select id from own.merged", "load: merge\nkey: id")
    names = ["own.merged", "own.appended", "own.whole", "own.model"]
    cloud.build(*names, now="2026-01-05")
    cloud.write("2.csv", "id,day,note,amount\n2,2026-01-03,,3.50\n3,2026-01-03,,4.50\n")
    argument = json.dumps([str(cloud.root), cloud.emulator.endpoint, list(map(cloud.own, names))])
    jobs = in_airflow(tmp_path, TASKS, argument)
    assert {name: len(own) for name, own in jobs.items()} == {"merged": 8, "appended": 5, "whole": 5, "model": 4}
    assert [job["error"] for own in jobs.values() for job in own if job["error"]] == []
    assert cloud.rows("select id, amount from own.model order by id") == [(1, 1.5), (2, 3.5), (3, 4.5)]
    # The log has what the jobs were billed, but for the task's reads of the log before and after its build.
    billed, reads_of_the_log = sum(job["bytes_billed"] for job in jobs["model"]), 2 * 10 * 2**20
    assert cloud.loads("own.model", "bytes_billed")[-1] == (billed - reads_of_the_log,)


@pytest.mark.slow
def test_thirty_builds_that_publish_at_once_under_the_rate_limit_all_land_once(cloud):
    # The stand-in runs one job at a time. So its ten seconds do not pass until it has turned some builds away.
    cloud.emulator.emptied(window=3600)
    names = [cloud.own(f"own.t{number}") for number in range(30)]
    for number, name in enumerate(names):
        cloud.model(name, f"select {number} as id", "load: append")
    context, together = cloud.context(), threading.Barrier(len(names), timeout=300)
    with cloud.session() as session:
        context.log.histories(session)
    options = Options(on_step=lambda _, step: step == "commit" and together.wait())
    with ThreadPoolExecutor(len(names)) as pool:
        builds, jobs = [pool.submit(build, context, context.project.tables[name], options) for name in names], []

        def some_were_turned_away():
            jobs.extend(cloud.jobs())
            return sum("too many table dml" in (job["error"] or "") for job in jobs) >= 5

        try:
            eventually(some_were_turned_away, 300)
        finally:
            cloud.emulator.count_rates_over(10)
    results, jobs = [each.result() for each in builds], jobs + cloud.jobs()
    assert [result.problem for result in results] == [None] * 30
    assert sum(job["sql"].startswith("CREATE OR REPLACE TABLE `downwind`.`stage_") for job in jobs) == 30
    for log in ("loads", "recent_loads"):
        logged = cloud.rows(f"select table_name, outcome from downwind.{log}")
        assert sorted(logged) == sorted((name, "published") for name in names)
    assert sorted(cloud.rows(" union all ".join(f"select id from {name}" for name in names))) == [
        (n,) for n in range(30)
    ]


def test_a_publish_whose_answer_is_lost_is_neither_repeated_nor_taken_for_a_failure(cloud, monkeypatch):
    cloud.model("own.t", "select 1 as id")
    send, lost = bigquery.Client.query, []

    def query(client, text, *arguments, **options):
        job = send(client, text, *arguments, **options)
        if text.startswith("ASSERT") and not lost:
            lost.append(job.result())
            raise exceptions.Conflict("Already Exists")  # As when the client has sent its request again.
        return job

    monkeypatch.setattr(bigquery.Client, "query", query)
    assert cloud.build().load.number == 1
    assert (len(lost), cloud.loads("own.t")) == (1, [("published",)])


def test_a_build_fails_before_it_bills_more_than_its_limit(cloud):
    cloud.model("own.a", "select 1 as id")
    cloud.model("own.b", "select id from own.a", "key: id\nmax_bytes_billed: 25MiB")
    failure = cloud.failure()
    assert "more than its `max_bytes_billed` of 25.0 MiB" in failure.problem.message
    assert not failure.temporary
    [(outcome, billed)] = cloud.loads("own.b", "outcome, bytes_billed")
    assert (outcome, 0 < billed <= 35 * 2**20) == ("failed", True)
    cloud.model("own.b", "select id from own.a", "key: id\nmax_bytes_billed: 1GB")
    cloud.build("own.b")
    report = cloud.json("report", "--day", f"{cloud.context().now():%F}")
    assert report["dearest"] == [cloud.own("own.b"), cloud.own("own.a")]


def test_the_log_goes_where_the_data_is_and_a_failed_publish_is_found_there(cloud):
    cloud.model("own.t", "select id from theirs.t")
    cloud.dataset("theirs", "europe-west4")
    cloud.dataset("elsewhere", "US")
    cloud.execute("CREATE TABLE theirs.t AS SELECT 1 AS id")
    assert "add the one that your tables are in" in cloud.cli("run").stderr
    cloud.execute("DROP SCHEMA elsewhere")
    cloud.build()
    cloud.execute("DROP TABLE own.t", "CREATE TABLE own.t (id INT64 NOT NULL)")
    cloud.model("own.t", "select nullif(id, 1) as id from theirs.t")
    cloud.failure()
    cloud.model("own.t", "select id + 1 as id from theirs.t")
    cloud.build()
    assert cloud.table("own.t") == [(2,)]
