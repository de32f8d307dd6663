"""Which of dbt's tables `auto` keeps by their changes. The tests share a project, and the builds of it."""

import pytest

from downwind.project.dbt import process
from support.dbt import SALT, DbtFolder

pytestmark = pytest.mark.long

COLUMNS = "{{ adapter.get_columns_in_relation(ref('TABLE')) | map(attribute='name') | join(', ') }}"
LISTED = f"select {COLUMNS} from {{{{ ref('TABLE') }}}}"
MOST = """{% set facts = ref('facts') %}{{ run_query("select max(v) from " ~ facts).columns[0][0] if execute }}"""
SHARES = f"select id, v / {MOST} as share from {{{{ ref('facts') }}}}"
VIEW = "{{ config(materialized='view') }}"
MODELS = {
    "facts": "select * from raw.facts",
    "listed": VIEW + LISTED.replace("TABLE", "facts"),
    "of_listed": "select * from {{ ref('listed') }}",
    "late": LISTED.replace("TABLE", "listed"),
    "shares": VIEW + SHARES,
    "of_shares": "select * from {{ ref('shares') }}",
    "late_shares": SHARES,
    "salted": VIEW + LISTED.replace("TABLE", "facts") + " where '{{ env_var('SHOP_SALT') }}' <> ''",
    "of_salted": "select * from {{ ref('salted') }}",
    "outside": VIEW + "select * from raw.facts where v <= " + MOST,
    "of_outside": "select * from {{ ref('outside') }}",
    "doubled": '{{ config(post_hook="update {{ this }} set v = v * 2") }}' + SHARES.replace("share from", "s, v from"),
    "first": "select 1 as v",
    "second": """{{ config(post_hook="update {{ ref('first') }} set v = v + 1000") }}"""
    f"select v from {{{{ ref('first') }}}} where {MOST} > 0",
    "third": "select first.v from {{ ref('first') }}, {{ ref('second') }}",
    "overwritten": """
        {{ config(materialized='incremental', incremental_strategy='insert_overwrite', partition_by=['day']) }}
        select * from raw.days
    """,
    "since_last_partition": "{{ config(materialized='incremental') }} select 1 as _dbt_max_partition",
}


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    """The project, and what each build gave. The greatest `v` changes only in the last."""
    folder = DbtFolder(tmp_path_factory.mktemp("dbt") / "small")
    folder.write("dbt_project.yml", "name: shop\nprofile: shop\nmodels: {+materialized: table}\n")
    for name, text in MODELS.items():
        folder.write(f"models/{name}.sql", text)
    folder.init().configure("defaults: {load: auto, full_above: 100%}")
    builds = []
    for change in (
        """create schema raw; create table raw.facts as from (values (1, 1), (2, 2), (3, 4)) as t(id, v);
        create table raw.days as from (values (1, 'old'), (2, 'old'), (null, 'old')) as t(day, age)""",
        "update raw.facts set v = 3 where id = 2; delete from raw.days where day = 1; update raw.days set age = 'new'",
        "update raw.facts set v = 8 where id = 3",
    ):
        folder.rows(change)
        results = folder.run(verify=True)
        assert {name: result.problem for name, result in results.items() if not result.ok} == {}
        builds.append({name.removeprefix("main."): result.load for name, result in results.items()})
    yield folder, builds
    process.stop()


def test_a_late_model_and_the_reader_of_a_late_view_follow_changes_while_the_sql_is_the_same(changed):
    folder, builds = changed
    for name in ("of_listed", "late", "of_shares", "late_shares"):
        assert (builds[1][name].refresh, builds[1][name].rows_read) == ("incremental", 1), name
    assert folder.table("main.late") == folder.table("main.of_listed") == [(1, 1), (2, 3), (3, 8)]
    assert "find the touched slices" in folder.cli("sql", "main.late").output
    outlooks = {table["name"]: table["auto"] for table in folder.json("validate")["tables"] if table["load"] == "auto"}
    assert outlooks["main.late"]["reason"] is outlooks["main.of_listed"]["reason"] is None


def test_other_sql_with_the_same_columns_brings_a_full_refresh(changed):
    folder, builds = changed
    assert builds[2]["of_shares"].refresh_reason == "the view main.shares changed"
    assert builds[2]["late_shares"].refresh_reason == "dbt rendered other SQL than for its last build"
    assert folder.table("main.of_shares") == folder.table("main.late_shares") == [(1, 1 / 8), (2, 3 / 8), (3, 1)]


def test_what_only_a_rendering_shows_brings_a_full_refresh_and_no_variable_reaches_the_log(changed):
    folder, builds = changed
    assert {name: builds[1][name].refresh_reason for name in ("of_salted", "of_outside", "doubled")} == {
        "of_salted": "in main.salted, dbt renders it from the clock, the run or the environment",
        "of_outside": "in main.outside, the changes to raw.facts are not known",
        "doubled": "a hook writes to it",
    }
    assert folder.rows("select v from doubled order by id") == [(2,), (6,), (16,)]
    assert SALT not in str(folder.rows("from downwind.definitions"))


def test_a_table_that_another_nodes_hook_writes_to_is_never_taken_as_unchanged(changed):
    folder, _ = changed
    assert [folder.table(f"main.{name}") for name in ("first", "second", "third")] == [[(1001,)], [(1,)], [(1001,)]]


def test_insert_overwrite_replaces_just_the_partitions_that_have_new_rows(changed):
    """dbt's adapter for BigQuery leaves NULL out of the partitions to replace, so those rows are only added."""
    folder, builds = changed
    assert folder.table("main.overwritten") == [(1, "old"), (2, "new"), (None, "new"), (None, "new"), (None, "old")]
    assert builds[2]["since_last_partition"].load == "dbt"


def test_in_an_environment_late_models_follow_that_environments_changes(changed):
    folder, _ = changed
    production = folder.table("main.late")
    for value in (5, 6):
        folder.rows(f"update raw.facts set v = {value} where id = 1")
        found = folder.json("run", "main.late", "main.of_listed", "--upstream", "--env", "dev", "--verify")["tables"]
    assert [table["refresh"] for table in found if table["name"].endswith(("late", "of_listed"))] == ["incremental"] * 2
    assert folder.table("dev_main.late") == folder.table("dev_main.of_listed") == [(1, 6), (2, 3), (3, 8)]
    assert folder.table("main.late") == production
