"""What Downwind adds to a dbt project. The tests share one that has been built once, and each gets a copy."""

import json
import shutil
import subprocess
import zipfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from downwind.deploy.deployment import deployed
from downwind.deploy.once import Once
from downwind.project.dbt import process
from downwind.project.manifest import read_manifest
from downwind.project.releases import whole_releases
from downwind.runner.attempt import Options
from downwind.runner.context import BuildContext
from downwind.runner.runner import build_tables
from support.databases import PASSWORD, Database
from support.dbt import DAYS, SALT, DbtFolder, dbt_executable
from support.servers import eventually

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = DbtFolder(tmp_path_factory.mktemp("dbt") / "shop").with_shop()
    folder.rows(DAYS[0])
    folder.build()
    shutil.copyfile(folder.root / "warehouse.duckdb", folder.root.parent / "first.duckdb")
    yield folder
    process.stop()


@pytest.fixture
def shop(built):
    """The same folder with the first day's warehouse, so that the same dbt process serves."""
    shutil.copyfile(built.root.parent / "first.duckdb", built.root / "warehouse.duckdb")
    return built


def test_validate_says_how_each_node_is_handled_and_needs_no_dbt_while_no_file_changes(shop, monkeypatch):
    monkeypatch.setenv("DOWNWIND_DBT", "/nowhere/dbt")
    found = shop.json("validate")
    nodes = {table["name"].partition(".")[2]: table["dbt"] for table in found["tables"] if table["dbt"]}
    late = ["batched", "blanked", "by_status", "every_column", "listed_orders", "listed_totals"]
    late += ["orders_with_deletions", "salted", "this_year"]
    assert sorted(name for name, node in nodes.items() if node["handling"] == "late") == late
    by_dbt = {name for name, node in nodes.items() if node["checks"] == "after"}
    assert by_dbt == {"custom", "in_python", "own_strategy"}
    assert (nodes["unparsed"]["parsed"], nodes["unparsed"]["handling"]) == (False, "static")
    assert nodes["hooked"]["notes"] == ["it cannot be `auto`, as a hook writes to it"]
    assert nodes["appended"]["notes"] == ["`load` is only for a `table` model"]
    assert (found["dbt"]["ephemeral"], found["dbt"]["unit_tests"]) == (["paid_orders"], 1)
    assert found["dbt"]["exposures"][0]["reads"] == ["main.customer_totals"]
    assert shop.cli("test").exit_code == 0


def test_dbts_tables_and_downwinds_are_one_graph_with_dbts_docs_and_tags(shop):
    tables = shop.load().tables
    assert tables["main.converted"].reads == ("main_staging.stg_orders", "raw.rates")
    assert tables["report.best"].reads == ("main.customer_totals",)
    assert tables["main.unparsed"].reads == ("main_staging.stg_orders",)
    assert tables["main_staging.stg_orders"].external == ("raw.orders",)
    assert [check.label for check in tables["raw.rates"].checks] == ["source_not_null_raw_rates_rate"]
    totals = tables["main.customer_totals"]
    assert (totals.description, totals.tags, totals.owner) == ("What each customer has paid", ("money",), "finance")
    for selector in ("customer_totals", "exposure:revenue_board"):
        assert [table["name"] for table in shop.json("run", selector)["tables"]] == ["main.customer_totals"]


def test_a_failed_test_leaves_the_old_table_live(shop):
    before = shop.contents()
    shop.rows("update raw.orders set amount = -40, status = 'paid', updated_at = '2026-01-02' where id = 1")
    results = shop.run("main_staging.stg_orders", "main.merged", "main.customer_totals", "report.best")
    assert [results[name].status for name in ("main.merged", "main.customer_totals", "report.best")] == [
        "failed",
        "failed",
        "blocked",
    ]
    assert "at_least_merged_amount__0" in results["main.merged"].problem.message
    assert results["main.merged"].problem.file == "models/incremental/merged.sql"
    after = shop.contents()
    assert [after[name] == before[name] for name in ("main.merged", "main.customer_totals")] == [True, True]


def test_a_test_that_asks_for_columns_is_told_those_of_the_stage(shop):
    shop.rows("update raw.orders set status = 'placed'")
    failed = shop.failure("main_staging.stg_orders", "main.by_status")
    assert "has_column_by_status_paid" in failed.problem.message
    assert "paid" in shop.types("main.by_status")


def test_a_sources_tests_stop_its_readers_and_its_age_warns(shop):
    checks = {check.name: check.status for check in shop.build("main_staging.stg_orders").checks}
    assert checks == {"freshness_raw_orders": "warned", "source_not_null_raw_orders_id": "passed"}
    shop.rows("update raw.orders set id = null where id = 1")
    assert "source_not_null_raw_orders_id" in shop.failure("main_staging.stg_orders").problem.message


def test_a_contracts_constraint_stops_the_publish(shop):
    shop.rows("update raw.orders set amount = 1000 where id = 1")
    assert "check_contracted_amount" in shop.failure("main_staging.stg_orders", "main.contracted").problem.message


def test_a_full_refresh_spares_snapshots_and_protected_models_and_a_backfill_takes_its_days(shop):
    shop.rows(DAYS[1])
    shop.build("main.by_default", "main.widened", "main.orders_by_time", full_refresh=True)
    kept = [shop.rows(f"select id from {name} where id = 5") for name in ("by_default", "widened", "orders_by_time")]
    assert kept == [[], [(5,)], [(5,)]]
    [(day,)] = shop.rows("select cast(happened_at as date) from raw.events where id = 2")
    assert shop.cli("backfill", "main.batched", "--from", str(day), "--to", str(day)).exit_code == 0
    assert shop.rows("select id, clicks from batched order by id") == [(2, 2), (3, 1), (4, 1)]


def test_an_environment_and_a_dry_run_leave_production_alone(shop):
    shop.rows(DAYS[1])
    before = shop.contents()
    assert shop.cli("run", "*", "--downstream", "--no-publish").exit_code == 0
    assert shop.cli("run", "--env", "dev").exit_code == 0
    assert shop.cli("run", "--env", "dev").exit_code == 0
    assert shop.contents() == before
    for name in ("unparsed", "by_status", "in_python", "hooked", "blanked", "merged", "orders_by_time"):
        assert shop.rows(f"select count(*) from dev_main.{name}") != [(0,)]
    assert shop.rows("select n from dev_main.custom") == [(5,)]
    assert shop.rows("select status from dev_main.unparsed where id = 3") == [("returned",)]
    assert shop.rows("select sum(returned) from dev_main.by_status") == [(1,)]


def test_a_release_holds_no_secret_and_only_its_late_models_need_dbt(shop, tmp_path, monkeypatch):
    warehouse = f"duckdb:///{shop.root / 'warehouse.duckdb'}"
    assert shop.cli("deploy", str(tmp_path), "--warehouse", warehouse).exit_code == 0
    [(release, _)] = whole_releases(tmp_path / "downwind_shop")
    with zipfile.ZipFile(next(release.rglob("project.zip"))) as archive:
        archived = {name: archive.read(name) for name in archive.namelist()}
    assert "profiles.yml" not in archived
    contents = [*archived.values(), *(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())]
    assert not any(SALT.encode() in content for content in contents)

    shop.rows(DAYS[1])
    project = replace(read_manifest(release), dbt=read_manifest(release).dbt.model_copy(update={"on_run_end": ()}))

    def failed(names):
        return {result.name for result in build_tables(BuildContext(project), names, Options(), 2) if not result.ok}

    late = {name for name, table in project.tables.items() if table.late_parts}
    with monkeypatch.context() as patch:
        patch.setenv("DOWNWIND_DBT", "/nowhere/dbt")
        assert failed(project.tables.keys() - late | {"main.salted"}) == {"main.salted"}
    monkeypatch.setenv("SHOP_SALT", "the workers")
    assert failed(late) == set()
    assert shop.rows("select hashed = md5('Bothe workers') from salted where id = 2") == [(True,)]


def test_one_command_builds_both_ways_and_compares(shop):
    before = shop.contents()
    found = shop.json("compare-dbt")
    assert [table for table in found["tables"] if not table["equal"]] == []
    assert len(found["tables"]) == len(before) - 1  # A hook makes `audit`.
    assert shop.contents() == before
    assert shop.rows("select schema_name from duckdb_schemas() where schema_name like 'compare%'") == []


def test_through_airflow_every_table_is_what_run_gives_and_a_release_needs_dbt_only_for_a_late_model(
    shop, tmp_path, postgres_server, monkeypatch
):
    """One Airflow serves both the shop, as under `up`, and a release that builds in PostgreSQL."""
    shop.rows(DAYS[1])
    shutil.copyfile(shop.root / "warehouse.duckdb", shop.root.parent / "second.duckdb")
    shop.build()
    expected = shop.contents()
    shutil.copyfile(shop.root.parent / "second.duckdb", shop.root / "warehouse.duckdb")
    context, dbt = shop.context(), tmp_path / "dbt"
    dbt.symlink_to(dbt_executable())
    monkeypatch.setenv("REMOTE_PASSWORD", PASSWORD)
    remote = deploy_remote(
        tmp_path / "remote", Database(postgres_server).url, dbt, shop.root / ".downwind/airflow/dags"
    )
    shutil.rmtree(remote.root)
    dbt.unlink()

    def audit(ends):
        found = remote.rows("select what from audit") if remote.rows("select to_regclass('audit')") != [(None,)] else []
        return found.count(("end",)) >= ends and found

    with deployed(context.project, 0, None, clocks=False) as deployment:
        assert {result.status for result in Once(context, deployment.airflow).run()} == {"published"}
        assert shop.contents() == expected

        assert eventually(lambda: audit(1)) == [("start",), ("end",)]
        errors = dict(remote.rows("select table_name, error from downwind.loads"))
        assert "dbt is needed here" in errors.pop("public.pivoted")
        assert errors == dict.fromkeys(["public.colours", "public.shade", "public.painted"])
        assert remote.rows("select * from painted order by 1") == [("blue", "dark"), ("red", "dark")]

        dbt.symlink_to(dbt_executable())
        deployment.airflow.client.trigger("remote.public.pivoted")
        assert eventually(lambda: audit(2)) == [("start",), ("end",)] * 2
        assert remote.rows("select blue, red from pivoted") == [(1, 1)]
        runs = partial(deployment.airflow.client.runs, dag_id_pattern="remote.public.", state=["success"])
        eventually(
            lambda: {run["dag_id"] for run in runs()} == {f"remote.{name}" for name in [*errors, "public.pivoted"]}
        )


def deploy_remote(root, url, executable, dags):
    remote = DbtFolder(root, url)
    remote.write(
        "dbt_project.yml",
        """
        name: remote
        profile: shop
        on-run-start: ["create table if not exists audit (what text)", "insert into audit values ('start')"]
        on-run-end: insert into audit values ('end')
        """,
    )
    remote.write("seeds/colours.csv", "colour\nred\nblue\n")
    remote.write("models/shade.sql", "select 'dark' as shade")
    remote.write("models/painted.sql", "select * from {{ ref('colours') }}, {{ ref('shade') }}")
    remote.write("tests/all_painted.sql", "select * from {{ ref('painted') }} where shade is null")
    remote.write(
        "models/pivoted.sql",
        """
        select 1 as one
        {% for row in (run_query("select colour from " ~ ref("painted")) if execute else []) %}
          , count(*) filter (where colour = '{{ row[0] }}') as {{ row[0] }}
        {% endfor %}
        from {{ ref("painted") }}
        """,
    )
    # Its day turns half a day from now, whenever the test runs.
    remote.init(executable).configure(f"day_starts: '{datetime.now(UTC) + timedelta(hours=12):%H:%M}'")
    assert "password is only in dbt's profile" in " ".join(remote.cli("deploy", str(dags), "--dry-run").output.split())
    done = remote.cli("deploy", str(dags), "--warehouse", url.replace(PASSWORD, "${REMOTE_PASSWORD}"))
    assert (done.exit_code, "password" in done.output) == (0, False), done.output
    return remote


def test_errors_name_the_dbt_file_plan_follows_an_edit_and_a_difference_fails_the_comparison(tmp_path):
    dbt_executable()
    small = DbtFolder(tmp_path / "small")
    # DuckDB takes the tables of a schema that is named as its file only by three-part names.
    small.write(
        "profiles.yml", (small.root / "profiles.yml").read_text().replace('"type"', '"schema": "warehouse", "type"')
    )
    small.write("dbt_project.yml", "name: shop\nprofile: shop\nmodels: {+materialized: table}\n")
    small.write("models/first.sql", "select 1 as a, 2 as b")
    small.write("models/left.sql", "select a from {{ ref('first') }}")
    small.write("models/right.sql", "select b, random() as luck from {{ ref('first') }}")
    small.write("models/named.sql", "select '{{ this }}' as own, '{{ ref('first').schema }}' as other")
    small.init()
    for arguments in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@t", "commit", "-qm", "t"],
    ):
        subprocess.run(["git", *arguments], cwd=small.root, check=True)

    small.write("models/first.sql", "select 1 as a, 3 as b")
    planned = {table["name"]: table["rebuild"] for table in small.json("plan", "--against", "HEAD")["tables"]}
    assert (planned["warehouse.first"], planned["warehouse.left"]) == (True, False)
    compared = small.cli("compare-dbt", "--json")
    assert compared.exit_code == 1
    assert [table["name"] for table in json.loads(compared.stdout)["tables"] if not table["equal"]] == [
        "warehouse.right"
    ]

    small.build()
    assert small.rows("select a from warehouse.warehouse.left") == [(1,)]
    untracked = subprocess.run(["git", "status", "--porcelain"], cwd=small.root, capture_output=True, text=True).stdout
    assert untracked.splitlines() == [" M models/first.sql", "?? warehouse.duckdb"]
    small.write("models/left.sql", "select nothing from {{ ref('first') }}")
    assert small.failure().problem.file == "models/left.sql"
    for text, message in (("{{ ref('frist') }}", "'frist' which was not found"), ("{{ shout() }}", "'shout' is undef")):
        small.write("models/left.sql", f"select * from {text}")
        [problem] = small.errors()
        assert (problem.file, message in problem.message) == ("models/left.sql", True), problem
