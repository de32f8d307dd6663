"""Every kind of node, built by real dbt and by Downwind from the same days of data."""

import pytest

from support.databases import Database
from support.dbt import DAYS, DbtFolder

pytestmark = pytest.mark.long

RATES = "create table if not exists raw.rates as select 2 as rate"


@pytest.fixture(params=["duckdb", "postgres"])
def pair(request, tmp_path):
    urls = [None, None]
    if request.param == "postgres":
        databases = [Database(request.getfixturevalue("postgres_server")) for _ in urls]
        if not databases[0].run("select 1 from pg_roles where rolname = 'reporter'"):
            databases[0].run("create role reporter")
        urls = [database.url for database in databases]
    return [DbtFolder(tmp_path / name, url).with_shop() for name, url in zip(("one", "other"), urls, strict=True)]


def test_every_table_equals_dbts_day_after_day_and_each_can_take_over_from_the_other(pair):
    ours, theirs = pair
    for day, change in enumerate(DAYS):
        if day >= 2:
            ours, theirs = theirs, ours
        for folder in pair:
            folder.rows(change)
            if day == 2:
                # The file alone would now make `share` an integer, and `nothing` stays empty.
                seed = folder.root / "seeds/countries.csv"
                seed.write_text(seed.read_text().replace("1.5", "3"))
        theirs.rows(RATES)
        theirs.dbt("build", *(["--exclude-resource-type", "test", "--exclude-resource-type", "unit_test"] * (day > 0)))
        results = ours.run()
        assert {name: result.problem for name, result in results.items() if not result.ok} == {}
        found, expected = ours.contents(), theirs.contents()
        assert found.keys() == expected.keys()
        for name in expected:
            assert found[name] == expected[name], f"{name} on day {day + 1}"
        pivot = [column for _, column, *_ in found[f"{ours.schema}.by_status"][0]]
        assert ("returned" in pivot) == (day > 0)
        if day == 1:
            for name in ("customer_totals", "listed_totals"):
                assert results[f"{ours.schema}.{name}"].load.refresh == "incremental"
    assert len(expected) > 30
    assert ours.rows("select total from report.best") == ours.rows("select max(total) from customer_totals")
    if ours.url:
        assert ours.rows("select has_table_privilege('reporter', 'customer_totals', 'select')") == [(True,)]
        indexes = "select tablename, count(*) from pg_indexes where schemaname like 'public%' group by 1 order by 1"
        assert ours.rows(indexes) == theirs.rows(indexes) == [("hooked", 1), ("order_cents", 1)]
