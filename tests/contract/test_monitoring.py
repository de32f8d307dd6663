import pytest

from downwind.console import sql_box
from downwind.console.reader import WarehouseReader
from downwind.console.table_page import TablePages
from support.databases import Database
from support.inboxes import Slack

pytestmark = pytest.mark.slow

CHECKS = """
checks:
  - {row_count: {max: 1}, severity: warn}
  - {range: {metric: sum(Units), by: shop, where: "units > 0", max: 140}, severity: warn}
  - {range: {column: day, min: 2026-01-02}, severity: warn}
  - {null_rate: {columns: note, by: shop, max: 50%}, severity: warn}
  - null_rate: {by: shop}
  - duration: {}
  - variance: {metric: sum(units), date: day, by: shop}
"""


def test_checks_alerts_the_report_and_the_console_work_alike(warehouse):
    rows = [f"2026-01-{day:02},{shop},10,{'x' if shop == 'a' else ''}" for day in range(1, 16) for shop in "ab"]
    warehouse.write("s.csv", "\n".join(["day,shop,units,note", *rows[:-1]]))
    warehouse.source("own.s", "s.csv", CHECKS)
    with Slack() as slack:
        warehouse.configure(alerts={"slack": slack.url})
        [table] = warehouse.json("run")["tables"]
        assert [check["message"] for check in table["checks"][2:]] == [
            "29 rows, more than 1",
            "sum(Units) for shop = a is 150, above 140",
            "2 rows with day below 2026-01-02",
            "`note` is 100% NULL for shop = b, above 50%",
            "not enough history: it needs 3 earlier builds",
            "not enough history: it needs 5 earlier builds",
            "sum(units) for shop = b was 0 on 2026-01-15, outside 9.2 to 10.8",
        ]
        # The log alone must be enough to keep another machine from saying it again.
        for notes in warehouse.context().warehouse.workspace.glob("alerts-*.json"):
            notes.unlink()
        warehouse.cli("alerts", "--send")
        assert slack.headlines == ["[shop] 5 alerts: 5 warned"]

    name, project = warehouse.own("own.s"), warehouse.load()
    flags = [flag for flag in warehouse.json("report", "--day", "today")["flags"] if flag["table"] == name]
    assert [flag["group"] for flag in flags] == [{"shop": "b"}]
    assert warehouse.json("suggest", "own.s")["key"] == ["day", "shop"]
    reader = WarehouseReader(lambda: project)
    details = TablePages(reader).details(reader.snapshot(), project.tables[name])
    charts = [chart.title for chart in details.charts if chart.title not in ("Billed", "Warehouse time")]
    assert (details.error, charts, len(details.bands)) == (None, ["Rows", "Duration", "Peak memory of the process"], 2)
    query = f"select count(*) from measures join downwind.loads using (load_id) where loads.table_name = '{name}'"
    assert sql_box.ask(reader, query, 7).rows == [[6]]


@pytest.mark.only("duckdb")
def test_a_row_count_that_must_equal_the_sources_is_taken_at_every_load(warehouse, postgres_server):
    source = Database(postgres_server)
    source.run("create table t as select n as id, n from generate_series(5, 7) as n")
    warehouse.pull(source, "t", "load: merge\nkey: id\ncursor: n\nchecks: [{row_count: {equals: source}}]")
    warehouse.build()
    warehouse.build()
    source.run("insert into t values (1, 1)")
    assert warehouse.failure().checks[-1].message == "3 rows, but the source has 4"
