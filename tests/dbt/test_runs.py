"""`on-run-start` and `on-run-end` among Airflow's tasks. The nodes are made here, so dbt is not started."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from downwind.errors import DownwindError
from downwind.project.dbt.nodes import DbtProject, Node, Recipe, RunHook
from downwind.project.dbt.settings import DbtSettings
from downwind.runner.attempt import Options
from downwind.runner.builder import build
from downwind.runner.context import BuildContext
from downwind.runner.project_hooks import task_hooks
from downwind.schedule.rebuild import Rebuild
from support.databases import Database
from support.trial import Trial

START = "create table if not exists own.audit (what text); insert into own.audit values ('start')"
END = "insert into own.audit values ('end')"
ROOTS = [f"root_{number}" for number in range(4)]


class Tasks(Trial):
    """`last` reads every root."""

    def __init__(self, root, url="duckdb:///w.duckdb"):
        super().__init__(root, url)
        self.start, self.end = START, END
        for name in ROOTS:
            self.model(f"own.{name}", "select 1 as v")
        self.model("own.last", " union all ".join(f"select v from own.{name}" for name in ROOTS))
        self.loaded = self.load()

    def task(self, name, rebuild_since=None, fails=False):
        project, name = self.loaded, self.own(f"own.{name}")
        tables = {
            own: table.model_copy(update={"dbt": Node(id=own, name=own, kind="table", first=Recipe())})
            for own, table in project.tables.items()
        }
        start, end = (
            [RunHook(id="hook", file="dbt_project.yml", sql=self.own(text))] for text in (self.start, self.end)
        )
        profile = {"name": "shop", "target": "live", "fields": {"type": "none"}}
        dbt = DbtProject(digest="1", version="1.11", profile=profile, on_run_start=start, on_run_end=end)
        settings = project.settings.model_copy(update={"dbt": DbtSettings()})
        context = BuildContext(replace(project, tables=tables, dbt=dbt, settings=settings))
        rebuilds = [Rebuild(context.project, rebuild_since)] if rebuild_since else []
        with context.warehouse.kept_open(), task_hooks(context, name, rebuilds):
            table = tables[name].model_copy(update={"sql": "select missing"}) if fails else tables[name]
            if problem := build(context, table, Options(dag_run_id="run")).problem:
                raise DownwindError(problem.message)

    def audit(self):
        return [what for (what,) in self.rows("select what from own.audit")]


@pytest.fixture
def tasks(tmp_path):
    return Tasks(tmp_path / "project")


def test_the_first_task_starts_the_run_and_the_last_ends_it_even_by_failing(tasks):
    for name in ROOTS:
        tasks.task(name)
    assert tasks.audit() == ["start"]
    with pytest.raises(DownwindError, match="missing"):
        tasks.task("last", fails=True)
    assert tasks.audit() == ["start", "end"]

    since = datetime.now(UTC)
    for name in [*ROOTS, "last"]:
        tasks.task(name, since)
    assert tasks.audit() == ["start", "end"] * 2


def test_a_run_that_was_left_open_ends_when_a_table_comes_round_again(tasks):
    tasks.task("root_0")
    tasks.task("root_0")
    assert tasks.audit() == ["start", "end", "start"]


def test_a_start_that_failed_is_tried_again_and_each_process_gets_its_settings(tasks):
    tasks.start = "select missing"
    with pytest.raises(DownwindError, match="select missing"):
        tasks.task("root_0")
    tasks.start = f"{START}; attach ':memory:' as other"
    tasks.model("own.root_1", "select count(*) as v from duckdb_databases() where database_name = 'other'")
    tasks.loaded = tasks.load()
    tasks.task("root_0")
    tasks.task("root_1")
    assert (tasks.audit(), tasks.table("own.root_1")) == (["start"], [(1,)])


def test_the_closing_hook_may_need_a_table_that_is_still_to_be_built(tasks, caplog):
    tasks.end = "select missing from own.last"
    for name in ["root_0", *ROOTS]:
        tasks.task(name)
    assert "not built yet" in caplog.text
    with pytest.raises(DownwindError, match="missing"):
        tasks.task("last")


def test_of_tasks_that_begin_together_one_starts_the_run_and_the_others_wait_for_it(tmp_path, postgres_server):
    tasks = Tasks(tmp_path / "project", Database(postgres_server).url)
    tasks.configure(dialect="postgres")
    tasks.start = f"select pg_sleep(0.5); {START}"
    for name in ROOTS:
        tasks.model(f"own.{name}", "select count(*) as v from own.audit")
    tasks.loaded = tasks.load()
    with ThreadPoolExecutor(len(ROOTS)) as pool:
        list(pool.map(tasks.task, ROOTS))
    tasks.task("last")
    assert (tasks.audit(), tasks.table("own.last")) == (["start", "end"], [(1,)] * len(ROOTS))
