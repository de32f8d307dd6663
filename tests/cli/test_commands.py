import json
import os
import subprocess
import threading

import jsonschema
import pytest
from typer.main import get_command
from typer.testing import CliRunner

from downwind.cli.app import app
from support.folder import DOWNWIND, Folder


@pytest.fixture
def shop(project):
    project.write("a.csv", "id\n1\n")
    project.source("raw.a", "a.csv", "key: id")
    project.model("dim.b", "from raw.a", "tags: [daily]")
    project.model("dim.c", "select 1 as id")
    project.model("fact.d", "select b.id from dim.b, dim.c", "load: merge\nkey: id\nchecks: [{not_null: id}]")
    return project


def built(project, *arguments):
    return sorted(table["name"] for table in project.json("run", *arguments)["tables"])


def test_init_writes_a_project_that_builds_and_overwrites_nothing(tmp_path):
    folder = tmp_path / "My Shop"
    assert CliRunner().invoke(app, ["init", str(folder)]).exit_code == 0
    settings = (folder / "downwind.yml").read_text()
    project = Folder(folder, settings)
    assert project.load().name == "my_shop"
    assert project.json("validate")["problems"] == []
    project.build()
    project.write("downwind.yml", "name: mine")
    assert CliRunner().invoke(app, ["init", str(folder)]).exit_code == 2
    assert project.load().name == "mine"


def test_the_project_is_found_from_a_folder_inside_it(shop, monkeypatch):
    monkeypatch.chdir(shop.root / "tables/dim")
    assert CliRunner().invoke(app, ["run"]).exit_code == 0
    monkeypatch.chdir(shop.root.parent)
    result = CliRunner().invoke(app, ["run"])
    assert (result.exit_code, "downwind init" in result.stderr) == (2, True)


def test_graph_lists_inputs_and_external_tables(shop):
    shop.model("fact.e", "from fact.d, crm.accounts")
    inputs = {table["name"]: table["inputs"] for table in shop.json("graph")["tables"]}
    assert inputs == {
        "raw.a": [],
        "dim.b": ["raw.a"],
        "dim.c": [],
        "fact.d": ["dim.b", "dim.c"],
        "fact.e": ["crm.accounts", "fact.d"],
    }
    assert "dim.c  " not in shop.cli("graph", "raw.a").stdout
    assert "crm.accounts (external)" in shop.cli("graph").stdout


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["dim.*"], ["dim.b", "dim.c"]),
        (["tag:daily", "raw.a"], ["dim.b", "raw.a"]),
        (["dim.b", "--upstream"], ["dim.b", "raw.a"]),
        (["raw.a", "--downstream"], ["dim.b", "fact.d", "raw.a"]),
        (["dim.b", "--upstream", "--downstream"], ["dim.b", "fact.d", "raw.a"]),
        (["--failed"], []),
        (["--downstream"], []),
    ],
)
def test_selectors(shop, arguments, expected):
    shop.build()
    assert built(shop, *arguments) == expected


def test_an_unknown_selector_is_bad_usage(shop):
    result = shop.cli("run", "dim.bb", "--json")
    assert result.exit_code == 2
    assert "did you mean `dim.b`?" in result.stderr
    assert json.loads(result.stdout)["error"] == "no table matches `dim.bb`"


def test_failed_builds_what_failed_and_what_it_held_up(shop):
    shop.write("a.csv", "id\n1\n1\n")
    assert shop.cli("run").exit_code == 1
    assert shop.cli("status").exit_code == 1
    assert shop.json("status", "dim.b")["tables"][0].items() >= {"state": "waiting", "waiting_for": ["raw.a"]}.items()
    shop.write("a.csv", "id\n1\n")
    assert built(shop, "--failed") == ["dim.b", "fact.d", "raw.a"]
    assert shop.cli("status").exit_code == 0


def test_downstream_alone_catches_up_the_tables_that_are_behind(shop):
    shop.build()
    shop.build("raw.a")
    assert shop.states()["dim.b"] == "behind"
    assert built(shop, "--downstream") == ["dim.b", "fact.d"]
    assert set(shop.states().values()) == {"current"}


def test_no_publish_checks_and_changes_nothing(shop):
    assert [table["status"] for table in shop.json("run", "raw.a", "dim.b", "--no-publish")["tables"]] == [
        "checked",
        "blocked",
    ]
    shop.build()
    for content, status in [("id\n2\n", "checked"), ("id\n2\n2\n", "failed")]:
        shop.write("a.csv", content)
        assert shop.json("run", "raw.a", "--no-publish")["tables"][0]["status"] == status
    assert shop.table("raw.a") == [(1,)]
    assert shop.rows("select count(*) from downwind.loads") == [(4,)]


def test_independent_tables_are_built_side_by_side(project):
    project.model("m.a", "select 1 as id")
    project.model("m.b", "select 1 as id")
    both = threading.Barrier(2, timeout=30)
    project.build(on_step=lambda name, step: both.wait())


def test_sql_prints_statements_that_do_what_a_build_does(shop):
    assert "RENAME TO" in shop.cli("sql", "fact.d").stdout
    assert not (shop.root / "warehouse.duckdb").exists()
    shop.build()
    shop.rows("insert into dim.b values (2)")
    shop.rows(shop.cli("sql", "fact.d").stdout)
    assert shop.table("fact.d") == [(1,), (2,)]
    assert "1 of the 1 files" in shop.cli("sql", "raw.a").stdout


def test_query_gives_decimals_and_times_as_strings(shop):
    shop.build()
    sql = "select 1.50 as d, date '2026-01-02' as day, timestamptz '2026-01-02 03:00+02' as t, "
    sql += "'nan'::double as d, [1] as l"
    assert shop.json("query", sql) == [
        {"d": "1.50", "day": "2026-01-02", "t": "2026-01-02T01:00:00+00:00", "d_1": "nan", "l": [1]}
    ]
    assert shop.json("query", "from raw.a where false") == []
    assert "[red]x[/red]" in shop.cli("query", "select '[red]x[/red]'").stdout


@pytest.mark.parametrize("sql", ["describe raw.a", "pivot raw.a on id", "summarize raw.a", "explain from raw.a"])
def test_query_takes_any_statement_that_only_reads(shop, sql):
    shop.build()
    assert shop.cli("query", sql).exit_code == 0


@pytest.mark.parametrize(
    "sql",
    [
        "delete from raw.a",
        "copy raw.a to 'OUT'",
        "select 1; drop table raw.a",
        "explain analyze copy raw.a to 'OUT'",
        "",
    ],
)
def test_query_cannot_write(shop, sql):
    shop.build()
    assert shop.cli("query", sql.replace("OUT", str(shop.root / "out.csv"))).exit_code == 2
    assert shop.table("raw.a") == [(1,)]
    assert not (shop.root / "out.csv").exists()


def test_reading_commands_create_no_warehouse(shop):
    assert set(shop.states().values()) == {"waiting"}
    assert "downwind run" in shop.cli("query", "select 1").stderr
    assert not list(shop.root.glob("warehouse*"))


def test_the_warehouse_can_come_from_the_environment(shop, monkeypatch):
    shop.write("downwind.yml", "name: shop\nwarehouse: ${SHOP_WAREHOUSE}")
    assert shop.cli("validate").exit_code == 0
    assert "export SHOP_WAREHOUSE" in shop.cli("run").stderr
    monkeypatch.setenv("SHOP_WAREHOUSE", "duckdb:///deep/down/here.duckdb")
    shop.build()
    assert (shop.root / "deep/down/here.duckdb").exists()


def test_a_file_that_is_no_warehouse_is_left_alone(shop):
    path = shop.write("warehouse.duckdb", "not a database" * 1000)
    result = shop.cli("run")
    assert (result.exit_code, "cannot open" in result.stderr) == (1, True)
    assert path.read_text().startswith("not a database")


def test_the_json_schema_takes_what_the_project_takes():

    schema = json.loads(CliRunner().invoke(app, ["schema", "source"]).stdout)
    source = {"from": {"files": "a.csv"}, "key": "id", "columns": {"a": "text"}, "lookback": "3d", "retries": 1}
    jsonschema.validate(source, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**source, "kye": "id"}, schema)


def test_help_lists_every_command_with_its_whole_summary():
    shown = " ".join(CliRunner().invoke(app, ["--help"]).output.split())
    for name, command in get_command(app).commands.items():
        assert command.hidden or f" {name} {command.help.partition('.')[0]}" in shown


def test_a_failed_check_is_explained_once(project):
    project.model("m.a", "select unnest(range(9)) as n", "checks: [{range: {column: n, max: 1}}]")
    [check] = project.json("run")["tables"][0]["checks"]
    output = project.cli("run").output
    assert output.count(check["message"]) == 1
    assert "offenders (the first 5):" in output


def test_help_loads_no_heavy_library():
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    imports = subprocess.run([*DOWNWIND, "--help"], env=environment, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"airflow", "duckdb", "sqlglot", "pydantic", "rich.console"}
