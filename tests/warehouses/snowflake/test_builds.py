"""Models in Snowflake's own SQL: names, VARIANT, long queries, limits and `auto`."""

import json
import shutil

import pytest

from downwind import sql
from downwind.runner.attempt import Options
from downwind.runner.builder import build
from downwind.runner.deferred_job import DeferralState, StillRunningError
from downwind.warehouses.snowflake import catalog
from support.changing import COLUMNS, Changing
from support.folder import REPOSITORY, Folder
from support.servers import eventually

SLOW = "^CREATE TRANSIENT TABLE(?s:.*)'slow'"


def test_what_downwind_makes_is_read_without_quotes_and_a_models_sql_is_sent_as_typed(shop, server):
    query = """select Order_Id, "NET_%" as "net", "NET_%" * 2 as "Net Twice", body:Items[0].Sku::string as sku // why
    from own.Orders"""
    shop.write("o.jsonl", json.dumps({"Order_Id": 1, "net_%": 5, "body": {"Items": [{"Sku": "x"}]}}))
    shop.source("own.Orders", "o.jsonl")
    checks = """checks: [{range: {metric: 'sum("net")', max: 5}}, {not_null: Net Twice}, {unique: net}]"""
    shop.model("own.lines", query, f"load: merge\nkey: order_id\n{checks}")
    shop.build()
    shop.build()
    assert any(shop.own(query) in text for text in server.sent())
    with shop.session() as session:
        names, rows = session.read(shop.own('select order_id, "net", "Net Twice", sku from own.lines'))
        assert (names, list(rows)) == (["order_id", "net", "Net Twice", "sku"], [(1, 5, 10, "x")])
    assert shop.types("own.orders")["body"] == "VARIANT"


def test_an_error_has_its_line_and_query_calls_nothing_that_writes(shop):
    shop.model("own.t", "select 1 as id,\n\nnope")
    problem = shop.failure().problem
    assert (problem.message, problem.line) == ("invalid identifier 'NOPE'", 3)
    assert shop.cli("query", "select system$cancel_all_queries(1)").exit_code == 2


def test_a_new_schema_does_not_become_the_one_that_bare_names_are_in(shop):
    shop.model("own.t", f"select n from {shop.schema}")
    shop.execute(f"CREATE TABLE public.{shop.schema} AS SELECT 7 AS n")
    shop.build()
    assert shop.table("own.t") == [(7,)]


def test_a_schema_is_listed_page_by_page(shop, monkeypatch):
    shop.model("own.unbuilt", "select 1 as id")
    shop.execute(f"CREATE SCHEMA {shop.schema}", *(f"CREATE TABLE own.t_{n} (n INT)" for n in range(4)))
    monkeypatch.setattr(catalog, "PAGE_ROWS", 2)
    names = {shop.own(f"own.t_{n}") for n in range(4)}
    with shop.session() as session:
        assert session.existing({*names, shop.own("own.other"), "nowhere.t_1"}) == names
        assert session.kind(sql.table(shop.own("own.t__"))) is None
        assert session.ask(shop.own("describe table own.t_1"))[1] == [("N", "NUMBER(38,0)", None)]


@pytest.mark.parametrize(
    ("setting", "words", "temporary"),
    [("timeout", "longer than its timeout", True), ("max_warehouse_time", "more than its `max_warehouse_time`", False)],
)
def test_a_limit_stops_the_query(shop, server, setting, words, temporary):
    shop.model("own.t", "select 'slow' as note", f"{setting}: 1s")
    with server.holding(SLOW) as held:
        failure = shop.failure()
        assert (words in failure.problem.message, failure.temporary, held()) == (True, temporary, [])
    assert shop.loads("own.t", "warehouse_seconds")[0][0] > 0.5


class Store(dict):
    set = dict.__setitem__

    def delete(self, key):
        del self[key]


def test_a_long_query_outlives_its_session_and_is_taken_up_or_cancelled_by_another(shop, server):
    def attempt(series=1):
        context = shop.context()
        options = Options(deferral=DeferralState(store, series, defer_after=0.1))
        return build(context, context.project.tables[shop.own("own.t")], options)

    store = Store()
    shop.model("own.t", "select 'slow' as note")
    with server.holding(SLOW) as held, shop.session() as triggerer:
        with pytest.raises(StillRunningError):
            attempt()
        [unwanted] = held()
        with pytest.raises(StillRunningError) as left:
            attempt(series=2)
        eventually(lambda: unwanted not in held())
        job = triggerer.staging_job(sql.table(left.value.stage))
        assert job.progress().state == "running"
    server.ask("forget")
    result = attempt(series=2)
    assert (result.status, shop.table("own.t")) == ("published", [("slow",)])
    assert [text for text in server.sent() if "'slow'" in text] == []
    assert result.load.warehouse_seconds > 0.1


SLICED = {
    "lateral_alias": "select id, amount * 2 as twice, iff(twice > 6, 'big', 'small') as size from own.orders",
    "by_month": "select date_trunc(month, day) as month, count_if(amount > 2) as n from own.orders group by all",
    "latest": """select * exclude (status) from own.orders
        qualify row_number() over (partition by customer order by day desc, id) = 1""",
    "quoted": """select c."REGION" as "region", sum(o.amount) as "Total" from own.orders as o
        left join own.customers as c on c.id = o.customer group by 1""",
    "paths": """select customer, max(object_construct('Status', status):Status::string) as status,
        max(dateadd(day, 1, day)) as next_day from own.orders group by customer""",
    "used_twice": """with own_orders as (select * from own.orders) select a.customer, count(*) as n
        from own_orders as a join own_orders as b on b.id = a.customer group by a.customer""",
    "unpaid": "select id from own.orders o where not exists (select 1 from own.payments p where p.order_id = o.id)",
    "tagged": """select c.id, f.index as place, f.value::string as tag
        from own.customers as c, lateral flatten(input => split(c.tags, ' ')) as f""",
    "tags": """select f.value::string as tag, count(*) as n
        from own.customers as c, lateral flatten(input => split(c.tags, ' ')) as f group by 1""",
}


def test_auto_slices_snowflakes_own_sql(shop):
    changing = Changing(shop)
    shop.configure(dialect="snowflake")
    for name, query in SLICED.items():
        changing.model(name, query)
    shop.build()
    changing.change(*COLUMNS, most=6)
    changing.rows["customers"][0]["tags"] = "b z"
    changing.save("customers")
    results = changing.run()
    found = {name: results[name].problem or results[name].load.refresh_reason for name in SLICED}
    assert (found, changing.wrong()) == (dict.fromkeys(SLICED), {})
    assert {results[name].load.refresh for name in SLICED} == {"incremental"}


def test_the_example_shop_has_the_same_sales_as_on_duckdb(server, tmp_path, monkeypatch):
    project = Folder(tmp_path / "shop")
    ignored = shutil.ignore_patterns(".downwind", "warehouse*")
    shutil.copytree(REPOSITORY / "examples/shop", project.root, dirs_exist_ok=True, ignore=ignored)
    query = "select count(*) as days, cast(sum(revenue) * 100 as bigint) as cents from summary.daily_sales"
    found = []
    for option in ([], ["--warehouse", server.url]):
        done = project.cli("run", *option)
        assert done.exit_code == 0, done.output
        found.append(project.json("query", query, *option))
    assert found[0] == found[1]


def test_prune_drops_a_tables_lock_and_with_all_those_of_tables_that_were_never_published(shop):
    def beside_the_log(schema):
        with shop.session() as session:
            return [own["name"] for own in session._catalog.objects(schema)]

    shop.model("own.gone", "select 1 as id")
    shop.model("own.kept", "select 1 as id", "checks: [range: {column: id, min: 2}]")
    shop.run()
    (shop.root / shop.own("tables/own/gone.sql")).unlink()
    assert shop.cli("prune", "--drop").exit_code == 0
    own_lock = f"lock_{shop.schema}_".upper()  # Other tests share the log's schema.
    assert ["_KEPT_" in name for name in beside_the_log("downwind") if name.startswith(own_lock)] == [True]
    shop.cli("run", "--env", "dev")
    assert any(name.startswith("LOCK_") for name in beside_the_log("dev_downwind"))
    assert shop.cli("prune", "--env", "dev", "--all", "--drop").exit_code == 0
    assert beside_the_log("dev_downwind") == []
