import json
from pathlib import Path

from support.folder import at


def test_a_load_records_what_it_did(project):
    project.write("a.csv", "id,n\n1,1\n1,2\n")
    project.source("raw.a", "a.csv", "load: merge\nkey: id\ncursor: n")
    project.model("m.b", "from raw.a")
    project.build(now="2026-01-05 09:00")
    source, model = project.json("query", "from downwind.loads order by table_name desc")
    expected = {"outcome": "published", "rows_read": 2, "rows_written": 1, "rows_total": 1, "watermark": "2"}
    assert source.items() >= {**expected, "tick": "2026-01-05T00:00:00+00:00"}.items()
    assert all(source[f"{step}_seconds"] > 0 for step in ("extract", "stage", "check", "publish"))
    assert source["peak_memory_mb"] > 10
    assert json.loads(model["inputs"]) == {"raw.a": {"load_id": source["load_id"], "tick": source["tick"]}}
    assert project.rows("select load_id, path, size from downwind.files") == [(source["load_id"], "a.csv", 13)]


def test_the_copy_of_the_log_says_what_the_log_says(project):
    project.model("m.a", "select 1 as id")
    project.model("m.b", "from m.a")
    project.build(now="2026-01-05 09:00")
    project.model("m.b", "select nope from m.a")
    project.failure(now="2026-01-06 09:00")
    log = project.context().log
    assert log.copies(["m.a", "m.b"]) == log.glance()
    assert log.glance()["m.a"].ticks == (at("2026-01-05"), at("2026-01-06"))


def test_a_log_from_a_later_release_is_left_alone(project):
    project.model("m.a", "select 1 as id")
    project.build()
    project.rows("insert into downwind.format values (99)")
    result = project.cli("run")
    assert result.exit_code == 2
    assert "upgrade Downwind" in result.stderr
    assert project.rows("select count(*) from downwind.loads") == [(1,)]


def test_a_log_of_format_1_is_carried_on(project):
    project.rows(Path(__file__).with_name("format_1.sql").read_text())
    project.write("1.csv", "id,n\n1,5\n")
    project.source("raw.a", "*.csv", "load: merge\nkey: id\ncursor: n")
    load = project.build(now="2026-01-06 09:00").load
    assert (load.number, load.full_refresh, load.rows_read, load.watermark) == (2, False, 0, "5")
    assert load.notes == []
    assert project.rows("select max(version) from downwind.format") == [(4,)]
