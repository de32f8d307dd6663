"""One `downwind up` serves every test here. Each adds tables of its own by editing the project."""

from datetime import UTC, datetime, timedelta

import pytest

from support.folder import Folder
from support.inboxes import Slack, self_signed, smtp
from support.servers import CONSOLE_LOGIN, Up

# A cluster policy is the one way to act inside a task: here between its commit and its report, and on its clock.
POLICY = """
import datetime, functools, os, pathlib, signal

def die_once(context, result=None):
    mark = os.path.join(os.path.dirname(__file__), context["ti"].dag_id)
    if not os.path.exists(mark):
        os.mkdir(mark)
        os.kill(os.getpid(), signal.SIGKILL)

def set_clock(context):
    from downwind.runner.context import BuildContext

    def now():
        ahead = float(pathlib.Path(__file__).with_name("seconds_ahead").read_text())
        return datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=ahead)

    BuildContext.__init__ = functools.partialmethod(BuildContext.__init__, now=now)

def task_policy(task):
    if task.dag_id.startswith(("shop.rerun.", "shop.stale.")):
        task.pre_execute = set_clock
    if ".crash." in task.dag_id:
        task.post_execute = die_once
"""
OWN_DAGS = """
from airflow.sdk import DAG, Asset, task

from downwind.airflow import RecordLoad, alert_on_failure, alert_on_recovery, connect

with DAG("listener", schedule=[Asset("downwind://shop/start/top")]):

    @task
    def report(triggering_asset_events=None):
        [[event]] = triggering_asset_events.values()
        with connect() as warehouse:
            sql = "create table heard as select ? as rows, count(*) as seen from start.top"
            warehouse.execute(sql, [event.extra["rows"]])

    report()

with DAG("producer", schedule=None):

    @task(outlets=[Asset(name="scores", uri="ml://churn/scores")])
    def score(dag_run=None):
        with connect() as warehouse:
            warehouse.execute("create schema if not exists ml")
            warehouse.execute("create or replace table ml.scores as select unnest(?) as id", [dag_run.conf["ids"]])

    score()

callbacks = {"on_failure_callback": alert_on_failure, "on_success_callback": alert_on_recovery}
with DAG("legacy", schedule=None, default_args={"owner": "ops", **callbacks}):

    @task
    def load(dag_run=None):
        return 84 // dag_run.conf["parts"]

    RecordLoad(task_id="record", table="old.orders", rows=load(), rows_read="{{ dag_run.conf.parts }}")
"""


@pytest.fixture(scope="module")
def slack():
    with Slack() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLACK_URL", server.url)
        yield server


@pytest.fixture(scope="module")
def mails(tmp_path_factory):
    """A server that takes mail only after STARTTLS and a login."""
    tls, certificate = self_signed(tmp_path_factory.mktemp("mail"))
    options = {"tls_context": tls, "require_starttls": True, "auth_require_tls": True}
    with smtp("p@ss/word", **options) as inbox, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SMTP_PASSWORD", "p@ss/word")
        patch.setenv("SSL_CERT_FILE", str(certificate))
        yield inbox


@pytest.fixture(scope="module")
def up(tmp_path_factory, slack, mails):
    # The project's day turns half a day from now, whenever the tests run.
    turn = datetime.now(UTC) + timedelta(hours=12)
    alerts = f"alerts:\n  slack: ${{SLACK_URL}}\n  report: '{turn:%H:%M}'\n"
    project = Folder(tmp_path_factory.mktemp("up") / "shop", f"name: shop\nday_starts: '{turn:%H:%M}'\n{alerts}")
    project.write(".downwind/airflow/config/airflow_local_settings.py", POLICY)
    project.write("dags/own.py", OWN_DAGS)
    project.write("one.csv", "id\n1\n")
    project.source("start.source", "one.csv")
    project.source("start.seed", "one.csv", "schedule: on_change")
    project.model("start.east", "from start.source")
    project.model("start.west", "select s.id from start.source as s, start.seed")
    project.model(
        "start.top",
        "select e.id, '{{ ds }} ``` \\' as note from start.east as e, start.west",
        "description: The top, at {{ 1 + 1 }}\nowner: finance\ntags: [gold]\nretries: 4\npool: heavy\ntimeout: 1h",
    )
    with Up(project, {"DOWNWIND_CONSOLE_PASSWORD": CONSOLE_LOGIN[1]}) as running:
        running.next_turn = turn.replace(second=0, microsecond=0)
        yield running
