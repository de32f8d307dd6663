"""Backfills, periods, environments and pruning, in each warehouse's own SQL."""

import uuid
from datetime import date

import pytest

from downwind.state.layout import RECENT
from downwind.state.tables import COLUMNS
from support.folder import at

pytestmark = pytest.mark.slow


def orders(warehouse, units, days):
    rows = "".join(f"{day},2026-01-0{day},2026-01-0{day} 00:00:00+00,{units}\n" for day in days)
    warehouse.write("a.csv", f"id,day,moment,units\n{rows}9,,,{units}\n")
    warehouse.source("own.orders", "a.csv")


@pytest.mark.parametrize("cursor", ["day", "moment"])
def test_a_backfill_replaces_just_its_days_and_keeps_the_watermark(warehouse, cursor):
    orders(warehouse, 1, [1, 2, 3, 4])
    warehouse.model("own.daily", "select * from own.orders", f"load: merge\nkey: id\ncursor: {cursor}\nlookback: 0d")
    watermark = warehouse.build().load.watermark
    orders(warehouse, 7, [1, 2, 4, 5])
    warehouse.build("own.orders")
    assert warehouse.cli("backfill", "own.daily", "--from", "2026-01-02", "--to", "2026-01-03").exit_code == 0
    assert warehouse.rows("select id, units from own.daily order by id") == [(1, 1), (2, 7), (4, 1), (9, 1)]
    assert warehouse.loads("own.daily", "watermark, backfill_until") == [
        (watermark, None),
        (watermark, at("2026-01-04")),
    ]


def test_a_model_reads_its_period(warehouse):
    warehouse.model("own.bounds", "select $period_start as a, $period_end as b, $period_date as c")
    warehouse.build(now="2026-01-05 09:00")
    assert warehouse.table("own.bounds") == [(at("2026-01-05"), at("2026-01-06"), date(2026, 1, 5))]


def test_an_environment_reads_production_and_leaves_nothing_once_pruned(warehouse):
    env = f"e{uuid.uuid4().hex[:6]}"
    orders(warehouse, 1, [1, 2])
    warehouse.model("own.total", "select count(*) as n from own.orders")
    warehouse.build()
    warehouse.model("own.total", "select count(*) * 10 as n from own.orders")
    try:
        assert warehouse.cli("run", "own.total", "--env", env).exit_code == 0
        assert (warehouse.table("own.total"), warehouse.table(f"{env}_own.total")) == ([(3,)], [(30,)])
        assert warehouse.rows(f"select table_name from {env}_downwind.loads") == [(warehouse.own(f"{env}_own.total"),)]
        [pruned] = warehouse.json("prune", "--env", env, "--all", "--drop")["tables"]
        assert (pruned["name"], pruned["dropped"]) == (warehouse.own(f"{env}_own.total"), True)
        assert warehouse.json("status", "--env", env) == {"tables": []}
        with warehouse.session() as session:
            assert session.existing([f"{env}_downwind.{name}" for name in (*COLUMNS, RECENT)]) == set()
        assert warehouse.loads("own.total") == [("published",)]
    finally:
        warehouse.execute(*(f"DROP SCHEMA IF EXISTS {env}_{name} CASCADE" for name in (warehouse.schema, "downwind")))
