"""After a planned rebuild, the readers that it spared are current, unless their input also took in new rows."""

import pytest

from downwind.runner.context import BuildContext

DOUBLED = "select id, day, amount * 2 as amount, region from raw.orders"
MERGE = "key: [id]\nload: merge\ncursor: day\nlookback: 1d"


def behind(project):
    return {name for name, state in project.states().items() if state != "current"}


@pytest.mark.parametrize("settings", ["key: [id]", MERGE])
def test_readers_of_other_columns_stay_current_through_views_and_rebuilt_tables(shop, settings):
    shop.model("fact.orders", "select id, day, amount, region from raw.orders", settings)
    shop.model("summary.days", "select day from summary.sales")
    shop.model("summary.ids", "select id from fact.recent")
    shop.build()
    shop.model("fact.orders", DOUBLED, settings)
    shop.build("fact.orders")
    assert behind(shop) == {"summary.sales"}
    assert shop.cli("run", "--planned").exit_code == 0
    assert behind(shop) == set()
    assert shop.json("run", "--downstream")["tables"] == []


def test_they_stay_current_while_a_build_holds_the_warehouse(shop):
    shop.build()
    shop.model("fact.orders", DOUBLED, "key: [id]")
    shop.cli("run", "--planned")
    assert behind(shop) == set()
    with shop.context().warehouse.session("building"):
        log = BuildContext(shop.load()).log
        assert (log.glance()["summary.regions"].spared, bool(log.holder)) == (True, True)


@pytest.mark.parametrize(
    "read", ["raw.orders", "'data/orders.csv'", "read_csv('data/orders.csv')", "outside.orders", "fact.outside"]
)
def test_a_rebuild_that_may_have_taken_in_new_rows_spares_no_reader(shop, read):
    shop.build("raw.orders")
    shop.rows("create schema outside; create table outside.orders as from raw.orders")
    shop.model("fact.outside", "from outside.orders", "load: view")
    shop.model("fact.orders", f"select id, day, amount, region from {read}")
    shop.build()
    shop.write("data/orders.csv", (shop.root / "data/orders.csv").read_text().replace("US", "UK"))
    shop.rows("update outside.orders set region = 'UK'")
    shop.build("raw.orders")
    shop.model("fact.orders", DOUBLED.replace("raw.orders", read))
    shop.build("fact.orders")
    assert "summary.regions" in behind(shop)


def test_a_full_refresh_of_an_incremental_table_spares_no_reader(shop):
    shop.model("fact.orders", "select id, day, amount, region from raw.orders", MERGE)
    shop.build()
    shop.model("fact.orders", DOUBLED, MERGE)
    shop.build("fact.orders", full_refresh=True)
    assert "summary.regions" in behind(shop)


def test_a_reader_of_the_time_of_a_build_is_behind(project):
    project.model("a.p", "select 1 as id, now() as at")
    project.model("a.ids", "select id from a.p")
    project.model("a.times", 'select "at" from a.p')
    project.build()
    project.model("a.p", "select 1 as id, now() as at, 2 as more")
    project.build("a.p")
    assert behind(project) == {"a.times"}


def test_an_input_that_was_edited_again_is_not_judged_by_its_new_file(shop):
    shop.build("raw.orders")
    shop.rows("create schema outside; create table outside.orders as from raw.orders")
    shop.model("fact.orders", "select id, day, amount, region from outside.orders")
    shop.build()
    shop.rows("update outside.orders set region = 'UK'")
    shop.model("fact.orders", DOUBLED.replace("raw.", "outside."))
    shop.build("fact.orders")
    shop.model("fact.orders", DOUBLED)
    assert "summary.regions" in behind(shop)


def test_a_reader_of_the_log_sees_a_spared_table_fall_behind(shop):
    def followed(earlier=None):
        context = shop.context()
        with context.warehouse.session("reading", read_only=True) as session:
            return context.log.follow(session, earlier)

    shop.build()
    shop.model("fact.orders", DOUBLED, "key: [id]")
    shop.build("fact.orders")
    first = followed()
    shop.build("raw.orders", "fact.orders")
    assert [own.histories["summary.regions"].spared for own in (first, followed(first))] == [True, False]
