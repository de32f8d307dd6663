import json
import re
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from downwind.project.airflow_names import wake_uri
from support.browser import chromium, watched_page
from support.consoles import behind_a_login, served
from support.folder import DOWNWIND
from support.servers import CONSOLE_LOGIN, alive, eventually, time_limit
from support.web_mocks import Recorder

pytestmark = pytest.mark.slow

START = ["start.source", "start.seed", "start.east", "start.west", "start.top"]


def built(up, table, loads=1):
    eventually(lambda: sum(load["outcome"] == "published" for load in up.loads(table)) >= loads)
    return up.settled(table)


def watchdog_run(up):
    run_id = up.client.trigger("shop.downwind.watchdog")["dag_run_id"]
    path = f"/dags/shop.downwind.watchdog/dagRuns/{run_id}"
    return eventually(lambda: (state := up.get(path)["state"]) in ("success", "failed") and state)


def test_tables_are_built_in_order_with_one_run_each_and_no_sensor(up):
    up.settled("start.top")
    loads = {}
    for name in START:
        [run], [loads[name]] = up.settled(name), up.loads(name)
        assert (run["state"], run["dag_run_id"]) == ("success", loads[name]["dag_run_id"])
        assert len(up.events(name)) == 1
        [task] = up.get(f"/dags/shop.{name}/tasks")["tasks"]
        assert task["operator_name"] == "BuildTable"
    for name in START:
        for source in up.folder.load().tables[name].reads:
            assert loads[source]["finished_at"] <= loads[name]["started_at"]
    assert up.runs("start.source")[0]["run_type"] == "scheduled"
    assert set(up.folder.states().values()) == {"current"}


def test_a_woken_run_needs_no_logical_date(up):
    [run] = up.settled("start.top")
    assert (run["run_type"], run["logical_date"], run["data_interval_start"]) == ("asset_triggered", None, None)
    assert up.task_states("start.top") == ["success"]


def test_description_owner_and_sql_are_shown_as_they_were_typed(up):
    up.settled("start.top")
    dag = up.get("/dags/shop.start.top/details")
    assert (dag["description"], dag["owners"]) == ("The top, at {{ 1 + 1 }}", ["finance"])
    assert {tag["name"] for tag in dag["tags"]} == {"shop", "start", "gold"}
    assert "````sql\nselect e.id, '{{ ds }} ``` \\' as note from" in dag["doc_md"]
    assert (dag["max_active_runs"], dag["catchup"]) == (1, False)
    [task] = up.get("/dags/shop.start.top/tasks")["tasks"]
    assert (task["retries"], task["pool"], task["execution_timeout"]["seconds"]) == (4, "heavy", 3600)
    assert up.query("select note from start.top") == [{"note": "{{ ds }} ``` \\"}]


def test_a_hand_written_dag_hears_of_a_table(up):
    eventually(lambda: up.client.runs("listener", state="success"))
    assert up.query("from heard") == [{"rows": 1, "seen": 1}]


def test_a_python_model_runs_from_its_release_and_a_history_outlasts_a_full_refresh(up):
    with up.editing("Deployed") as project:
        project.write("tables/py/rates.py", "RATE = 2")
        project.write(
            "tables/py/scaled.py",
            """
            # downwind
            # inputs: [start.source]
            # load: history
            # key: id
            import rates
            def model(source):
                return source.append_column("rate", [[rates.RATE]])
            """,
        )
    assert watchdog_run(up) == "success"
    built(up, "py.scaled")
    with up.editing("Deployed") as project:
        project.write("tables/py/rates.py", "RATE = 3")
    up.client.trigger("shop.py.scaled", {"full_refresh": True})
    built(up, "py.scaled", 2)
    versions = up.query("select rate, valid_to is null as current from py.scaled order by valid_from")
    assert versions == [{"rate": 2, "current": False}, {"rate": 3, "current": True}]


def test_models_wait_for_a_table_that_a_hand_written_dag_writes(up):
    with up.editing("Deployed") as project:
        project.write("tables/ml/scores.yml", "from: {asset: 'ml://churn/scores'}\nkey: id")
        project.model("ml.top", "select max(id) as id from ml.scores")
    assert watchdog_run(up) == "success"
    assert up.runs("ml.scores") == []
    assert project.json("status", "ml.scores")["tables"][0]["waiting_for"] == ["ml://churn/scores"]

    up.client.trigger("producer", {"ids": [1, 1]})
    assert up.settled("ml.scores")[0]["state"] == "failed"
    assert up.runs("ml.top") == []
    up.client.trigger("producer", {"ids": [1, 2]})
    assert len(built(up, "ml.top")) == 1
    assert up.query("from ml.top") == [{"id": 2}]


def test_a_check_that_reads_a_descendant_runs_in_its_task_and_alerts(up, slack):
    with Recorder() as api:
        api.script["/items"] = [(429, {}, ("Retry-After", "0")), (200, [{"id": 1}, {"id": 2}])]
        with up.editing("Deployed") as project:
            check = "checks: [{references: {column: id, table: later.orders}}]"
            project.write("tables/later/items.yml", f"from: {{rest: '{api.url}/items'}}\n{check}")
            project.model("later.orders", "from later.items where id = 1")
        [run] = built(up, "later.orders")
    assert (run["state"], len(up.events("later.orders"))) == ("success", 1)
    [alert] = eventually(lambda: slack.about("later.items"))
    assert "references(id) failed after later.orders was published" in alert
    assert project.json("status", "later.items")["tables"][0]["failed_checks"] == ["references(id)"]


def test_a_failed_source_holds_its_descendants_until_it_is_mended_and_cleared(up, slack):
    with up.editing("Deployed") as project:
        project.write("held.csv", "id\n7\n7\n")
        project.source("held.source", "held.csv", "key: id")
        project.model("held.child", "select s.id from held.source as s, start.source")
        project.model("held.grandchild", "from held.child")
    [run] = up.settled("held.source")
    assert (run["state"], len(up.loads("held.source"))) == ("failed", 1)
    log = up.get(f"/dags/shop.held.source/dagRuns/{run['dag_run_id']}/taskInstances/build/logs/1")
    assert any('{"id": 7, "_rows": 2}' in line["event"] for line in log["content"])
    assert watchdog_run(up) == "success"
    assert up.runs("held.child") == up.events("held.source") == []

    project.write("held.csv", "id\n7\n")
    up.clear("held.source")
    built(up, "held.grandchild")
    assert [len(up.runs(f"held.{name}")) for name in ("source", "child", "grandchild")] == [1, 1, 1]
    assert len(up.events("held.source")) == 1

    failure, recovery = eventually(lambda: len(told := slack.about("held.source")) > 1 and told)
    assert "Holds up 2 tables" in failure
    assert "check `key` failed" in failure
    assert (
        f"<{up.client.url}/dags/shop.held.source/runs/{quote(run['dag_run_id'])}/tasks/build?try_number=1|" in failure
    )
    assert "has recovered" in recovery


def test_a_late_table_raises_one_alert_that_names_the_cause_and_then_one_note(up, slack):
    due = datetime.now(UTC) - timedelta(hours=1)
    with up.editing("Deployed") as project:
        project.write("tables/late/source.yml", "from: {asset: 'never://comes'}\nowner: ingest")
        project.model("late.middle", "from late.source", "checks: [{range: {column: id, min: 2}, severity: warn}]")
        project.model("late.top", "from late.middle", f"due: '{due:%H:%M}'")
    [alert] = eventually(lambda: slack.about("late.source"))
    assert "late.top is late: late.source never started" in alert
    assert "Owner: ingest" in alert
    assert project.cli("status", "late.top").exit_code == 1
    up.pause("late.source")
    assert watchdog_run(up) == "success"
    assert slack.about("late.source") == [alert]

    with up.editing("Deployed"):
        project.source("late.source", "one.csv")
    up.pause("late.source", paused=False)
    watchdog_run(up)
    built(up, "late.top")
    [warning] = eventually(lambda: slack.about("range(id) warned"))
    assert "1 row with id below 2" in warning
    assert len(up.events("late.middle")) == 1
    eventually(lambda: slack.about("late.source has recovered"))
    assert len(slack.about("late.source")) == 2


def test_a_hand_written_dag_alerts_and_records_its_loads(up, slack):
    up.client.trigger("legacy", {"parts": 0})
    [alert] = eventually(lambda: slack.about("legacy.load"))
    assert all(part in alert for part in ("ZeroDivisionError", "Owner: ops", "/dags/legacy/runs/"))
    up.client.trigger("legacy", {"parts": 2})
    [load] = eventually(lambda: up.loads("old.orders"))
    logged = up.query(
        "select rows_read, rows_written, stage_seconds > 0 as timed from downwind.loads where load = 'recorded'"
    )
    assert (load["outcome"], logged) == ("published", [{"rows_read": 2, "rows_written": 42, "timed": True}])
    assert len(eventually(lambda: slack.about("legacy.load has recovered"))) == 1


def test_the_report_is_sent_at_its_time_and_a_retry_repeats_no_channel(up, slack, mails):
    built(up, "start.top")
    settings, moment = (up.folder.root / "downwind.yml").read_text(), datetime.now(UTC) - timedelta(minutes=1)
    server = f"smtp://me:${{SMTP_PASSWORD}}@127.0.0.1:{mails.port}"
    assert up.runs("downwind.report") == []
    mails.refusals["a@x.example"] = "451 Try again"
    with up.editing("Deployed") as project:
        at_once = settings.replace(f"report: '{up.next_turn:%H:%M}'", f"report: '{moment:%H:%M}'")
        project.write("downwind.yml", f"{at_once}  email: a@x.example\n  smtp: {server}\n")
    eventually(lambda: up.task_states("downwind.report") == ["up_for_retry"])
    assert (len(slack.about("Report for")), mails) == (1, [])

    mails.refusals.clear()
    up.clear("downwind.report")
    [run] = up.settled("downwind.report")
    with up.editing("Deployed") as project:
        project.write("downwind.yml", settings)
    assert (run["state"], run["run_type"], run["run_after"][11:16]) == ("success", "scheduled", f"{moment:%H:%M}")
    [letter], [message] = [mail for mail in mails if "Report for" in mail["Subject"]], slack.about("Report for")
    assert f"Report for {up.next_turn - timedelta(days=2):%F}: 0 loads; nothing went wrong" in letter["Subject"]
    assert re.search(r"today so far\*\n[1-9]\d* loads;", message)
    assert "Today so far" in letter.get_body(["html"]).get_content()


def test_the_console_is_in_airflows_menu_and_asks_for_its_password(up):
    [[view]] = [plugin["external_views"] for plugin in up.get("/plugins")["plugins"] if plugin["name"] == "downwind"]
    address, login = f"{view['href']}/tables/start.top", dict(zip(("username", "password"), CONSOLE_LOGIN, strict=True))
    assert httpx.get(address, trust_env=False, timeout=60).status_code == 401
    with chromium() as browser, watched_page(browser, http_credentials=login) as (page, _):
        page.goto(address)
        expect(page.locator("text=Runs in Airflow")).to_have_attribute("href", f"{up.client.url}/dags/shop.start.top")


def test_each_builds_link_opens_its_own_try_in_an_airflow_that_needs_a_login(up, tmp_path):
    with up.editing("Deployed") as project:
        project.write("tries.csv", "id\n7\n7\n")
        project.source("tries.source", "tries.csv", "key: id")
    up.settled("tries.source")
    project.write("tries.csv", "id\n7\n")
    up.clear("tries.source")
    built(up, "tries.source")
    with (
        behind_a_login(up, tmp_path, "ada", "s3cret") as airflow,
        served(project, airflow) as url,
        chromium() as browser,
    ):
        page = browser.new_page()
        page.goto(f"{url}/tables/tries.source/builds")
        page.click("#builds tr:has(.pill.failed) >> text=Log")
        page.fill("[name=username]", "ada")
        page.fill("[name=password]", "s3cret")
        page.click("[type=submit]")
        expect(page.locator("body")).to_contain_text("check `key` failed")
        page.goto(f"{url}/tables/tries.source/builds")
        page.click("#builds tr:has(.pill.published) >> text=Log")
        expect(page.locator("body")).to_contain_text("Published tries.source")
        expect(page.locator("body")).not_to_contain_text("check `key` failed")


def test_a_rerun_is_quiet_unless_it_asks_for_downstream(up):
    with up.editing("Deployed") as project:
        project.write("quiet.csv", "id\n1\n")
        project.source("quiet.source", "quiet.csv")
        project.model("quiet.near", "from quiet.source")
        project.model("quiet.far", "select s.id + n.id as id from quiet.source as s, quiet.near as n")
    built(up, "quiet.far")
    before = up.settled("quiet.near")
    project.write("quiet.csv", "id\n2\n")
    up.client.trigger("shop.quiet.source")
    built(up, "quiet.source", loads=2)
    assert watchdog_run(up) == "success"
    assert (len(up.events("quiet.source")), up.runs("quiet.near")) == (1, before)
    assert project.states()["quiet.near"] == "behind"

    up.client.trigger("shop.quiet.source", {"downstream": True})
    built(up, "quiet.far", loads=2)
    assert up.task_states("quiet.far").count("success") == 2
    assert up.query("from quiet.far") == [{"id": 4}]
    assert [len(up.events(f"quiet.{name}")) for name in ("source", "near", "far")] == [1, 1, 1]


def through_airflow(up, *arguments):
    command = [*DOWNWIND, *arguments, "--url", up.client.url, "--json"]
    done = subprocess.run(command, cwd=up.folder.root, capture_output=True, text=True, timeout=time_limit(240))
    found = json.loads(done.stdout)
    return done.returncode, found.get("error") or [(table["name"], table["status"]) for table in found["tables"]]


def test_one_command_rebuilds_what_is_behind_and_its_descendants(up):
    merge = "load: merge\nkey: id"
    with up.editing("Deployed") as folder:
        folder.model("redo.first", "select id from start.source", merge)
        folder.model("redo.second", "select sum(id) as id from redo.first", "checks: [range: {column: id, max: 5}]")
        folder.model("redo.third", "from redo.second")
    built(up, "redo.third")
    assert through_airflow(up, "rebuild", "redo.third") == (0, [("redo.third", "published")])
    with up.editing("Deployed") as folder:
        folder.model("redo.first", "select 5 as id from start.source", merge)
    assert up.folder.states()["redo.first"] == "behind"
    ends = [("redo.first", "published"), ("redo.second", "failed"), ("redo.third", "blocked")]
    assert through_airflow(up, "rebuild") == (1, ends)
    ends = [(name, "published") for name, _ in ends]
    assert through_airflow(up, "rebuild", "redo.first", "--full-refresh") == (0, ends)
    assert up.query("from redo.third") == [{"id": 5}]
    assert [len(up.events(name)) for name, _ in ends] == [1, 1, 1]

    # Its readers do not read the new column.
    with up.editing("Deployed") as folder:
        folder.write("macros/redo.sql", "create macro more() as 1;")
        folder.model("redo.first", "select 5 as id, more() as more from start.source", merge)
    assert through_airflow(up, "rebuild", "--planned", "redo.first") == (0, [("redo.first", "published")])
    with up.editing("Deployed") as folder:
        folder.write("macros/redo.sql", "create macro more() as 2;")
    assert up.folder.states()["redo.first"] == "behind"


def test_a_backfill_of_thirty_days_is_quiet_unless_it_is_announced(up):
    with up.editing("Deployed") as folder:
        folder.model("past.days", "select $period_date as day from start.source", "load: append\ncursor: day")
        folder.model("past.total", "select count(*) as days from past.days")
    built(up, "past.total")
    days = ["past.days", "--from", "2025-01-01", "--to", "2025-01-30"]
    both = [("past.days", "published"), ("past.total", "published")]
    assert through_airflow(up, "backfill", *days, "--downstream") == (0, both)
    assert up.query("from past.total") == [{"days": 31}]
    assert [len(up.events(name)) for name, _ in both] == [1, 1]
    assert len({(load["watermark"], load["tick"]) for load in up.loads("past.days")}) == 1
    assert through_airflow(up, "backfill", *days, "--announce") == (0, both[:1])
    assert len(up.events("past.days")) == 2


def test_a_retry_that_is_the_first_success_announces(up):
    with up.editing("Deployed") as project:
        project.source("retry.source", "retry.csv", "retries: 20\nretry_delay: 2s")
    eventually(lambda: up.loads("retry.source"))
    project.write("retry.csv", "id\n1\n")
    assert len(built(up, "retry.source")) == len(up.events("retry.source")) == 1


@pytest.mark.parametrize("retries", [1, 0])
def test_a_task_killed_between_log_and_event_still_announces_once(up, retries):
    source, child = f"crash.source{retries}", f"after.child{retries}"
    with up.editing("Deployed") as project:
        project.source(source, "one.csv", f"load: append\nretries: {retries}\nretry_delay: 1s")
        project.model(child, f"select id from {source}")
    up.settled(source)
    if not retries:
        assert up.task_states(source)[0] == "failed"
        watchdog_run(up)
    built(up, child)
    eventually(lambda: up.events(source))
    up.settled(source)
    assert len(up.events(source)) == len(up.loads(source)) == len(up.loads(child)) == 1


def test_the_watchdog_wakes_a_table_that_missed_its_event(up):
    with up.editing("Deployed") as project:
        project.source("missed.source", "missed.csv", "retries: 0")
        project.model("missed.child", "from missed.source")
    up.settled("missed.source")
    up.pause("missed.child")
    project.write("missed.csv", "id\n1\n")
    up.clear("missed.source")
    built(up, "missed.source")
    assert up.runs("missed.child") == []
    up.pause("missed.child", paused=False)
    watchdog_run(up)
    built(up, "missed.child")
    assert up.client.runs("shop.downwind.watchdog", run_type="scheduled")
    assert up.get("/dags/shop.downwind.watchdog")["timetable_summary"] == "*/5 * * * *"


def test_the_watchdog_and_status_work_while_builds_queue_behind_a_hung_one(up):
    up.settled("start.top")
    hang = "from downwind.airflow import connect\nwith connect():\n  print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hang], cwd=up.folder.root, **pipes) as holder:
        holder.stdout.readline()
        for name in START:
            up.client.trigger(f"shop.{name}")
        eventually(lambda: up.get("/dags/~/dagRuns/~/taskInstances", state="running")["total_entries"] >= len(START))
        assert watchdog_run(up) == "success"
        assert up.folder.states()["start.top"] == "current"
        holder.communicate(b"\n")
    assert all(up.settled(name, runs=2)[-1]["state"] == "success" for name in START)


def test_an_edit_is_deployed_but_one_bad_file_deploys_nothing(up):
    def description(name):
        return up.get(f"/dags/shop.edit.{name}")["description"]

    def dags():
        return {dag["dag_id"] for dag in up.client.pages("/dags", "dags", dag_id_pattern="shop.edit.")}

    with up.editing("Deployed") as project:
        project.model("edit.good", "select 1 as id", "description: First")
        project.model("edit.other", "select 1 as id")
    built(up, "edit.good")
    with up.editing("Not deployed"):
        project.model("edit.good", "select 2 as id", "description: Second")
        project.model("edit.other", "select from from")
    assert "tables/edit/other.sql:1: bad SQL" in up.output
    assert (description("good"), dags()) == ("First", {"shop.edit.good", "shop.edit.other"})

    with up.editing("Deployed"):
        (project.root / "tables/edit/other.sql").unlink()
    assert description("good") == "Second"
    up.client.trigger("shop.edit.good")
    built(up, "edit.good", loads=2)
    assert up.query("from edit.good") == [{"id": 2}]
    eventually(lambda: dags() == {"shop.edit.good"})


def test_a_changed_on_change_file_is_loaded_without_being_asked(up):
    for number in (1, 2):
        with up.editing("Deployed") as project:
            project.write("seed.csv", f"id\n{number}\n")
            project.source("seed.ids", "seed.csv", "schedule: on_change")
        built(up, "seed.ids", loads=number)
        assert up.query("from seed.ids") == [{"id": number}]
    assert len(up.events("seed.ids")) == 2


def test_an_auto_model_follows_a_change_through_a_view(up):
    with up.editing("Deployed") as project:
        project.write("follow.csv", "id,n\n1,1\n2,2\n3,3\n")
        project.source("follow.source", "follow.csv")
        project.model("follow.some", "from follow.source where n > 0", "load: view")
        project.model("follow.sums", "select id, sum(n) as n from follow.some group by id", "load: auto\nfull_above: 1")
    built(up, "follow.sums")
    project.write("follow.csv", "id,n\n1,1\n2,5\n3,3\n")
    up.client.trigger("shop.follow.source", {"downstream": True})
    built(up, "follow.sums", loads=2)
    assert [(load["refresh"], load["rows_read"]) for load in up.loads("follow.sums")] == [
        ("full", 3),
        ("incremental", 1),
    ]
    assert up.query("select n::int as n from follow.sums where id = 2") == [{"n": 5}]


def test_airflow_listens_on_loopback_only_and_runs_once_for_a_project(up):
    family = psutil.Process(up.process.pid).children(recursive=True)
    pids = {process.pid for process in family}
    listening = {c.laddr for c in psutil.net_connections("tcp") if c.status == "LISTEN" and c.pid in pids}
    # The second is the tasks' own API server.
    assert ([host for host, _ in listening], ("127.0.0.1", up.port) in listening) == (["127.0.0.1"] * 2, True)
    second = subprocess.run([*DOWNWIND, "up", "--once"], cwd=up.folder.root, capture_output=True, text=True)
    assert (second.returncode, "already running" in second.stderr) == (2, True)


def set_clock(up, moment):
    """For the tasks of the schemas `rerun` and `stale`. It runs on from there."""
    ahead = (moment - datetime.now(UTC)).total_seconds()
    up.folder.write(".downwind/airflow/config/seconds_ahead", str(ahead))


def test_across_the_turn_of_a_day_no_model_mixes_two_days(up, request):
    """In both schemas C needs A and B, and on the new day B lands an hour before A.

    In `rerun`, A is cleared on the old day. In `stale`, B misses the old day, so Airflow still holds A's event when B's
    comes. Airflow's own clock cannot be moved, so on the new day a wake takes the place of each cron run.
    """

    def tick(source, moment):
        set_clock(up, moment)
        for schema in ("rerun", "stale"):
            up.client.post_event(wake_uri("shop", f"{schema}.{source}"), {})

    turn, second = up.next_turn, timedelta(seconds=1)
    later = turn + timedelta(hours=1)
    set_clock(up, datetime.now(UTC))
    with up.editing("Deployed") as project:
        for schema, file in [("rerun", "one.csv"), ("stale", "stale.csv")]:
            project.source(f"{schema}.a", "one.csv", f"schedule: {later.minute} {later.hour} * * *")
            project.source(f"{schema}.b", file, f"schedule: {turn.minute} {turn.hour} * * *\nretries: 0")
            project.model(f"{schema}.c", f"select a.id from {schema}.a, {schema}.b")
    built(up, "rerun.c")
    built(up, "stale.a")
    up.clear("rerun.a")
    built(up, "rerun.a", loads=2)
    assert len(up.events("rerun.a")) == len(up.runs("rerun.c")) == 1
    assert up.settled("stale.b")[0]["state"] == "failed"
    project.write("stale.csv", "id\n1\n")
    # The watchdog keeps the real time, and would wake tables for the old day.
    up.settled("downwind.watchdog")
    up.pause("downwind.watchdog")
    request.addfinalizer(lambda: up.pause("downwind.watchdog", paused=False))

    tick("b", turn + second)
    built(up, "rerun.b", loads=2)
    up.settled("stale.c")
    assert up.task_states("stale.c") == ["skipped"]
    assert len(up.runs("rerun.c")) == 1

    tick("a", later + second)
    built(up, "rerun.c", loads=2)
    built(up, "stale.c")
    assert [load["tick"] for load in up.loads("rerun.c")] == [
        (later - timedelta(days=1)).isoformat(),
        later.isoformat(),
    ]
    assert [load["tick"] for load in up.loads("stale.c")] == [later.isoformat()]
    assert up.task_states("rerun.c") == ["success", "success"]
    assert up.task_states("stale.c") == ["skipped", "success"]


def test_ctrl_c_in_the_middle_of_a_build_leaves_no_process_behind(up):
    """Last, as it stops the Airflow that the others share."""
    family = up.start_an_endless_build()
    up.process.send_signal(signal.SIGINT)
    assert up.process.wait(time_limit(60)) == 0
    assert alive(family) == []
    assert "Traceback" not in up.output
