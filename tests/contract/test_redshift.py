"""What is particular to Redshift."""

import pytest
from pyarrow import fs

from downwind.warehouses.protocol import QueryError

pytestmark = pytest.mark.only("redshift")

REFUSED = {
    ("BEGIN", "TRUNCATE own.t"): "commits the open transaction",
    ("BEGIN", "ALTER TABLE own.t ALTER SORTKEY NONE"): "inside a transaction block",
    ("ALTER TABLE own.t DROP COLUMN id",): "sort key cannot be dropped",
    ("ALTER TABLE own.t DROP COLUMN n",): "sort key cannot be dropped",
    ("CREATE TABLE own.u AS SELECT 1 AS a, 2 AS b", "ALTER TABLE own.u DROP COLUMN a"): "sort key cannot be dropped",
    ("CREATE VIEW own.v AS SELECT 1", "CREATE OR REPLACE VIEW own.v AS SELECT 1 WITH NO SCHEMA BINDING"): "replace",
    (f'SELECT 1 AS "{"é" * 64}"',): "127 bytes",
    ("SELECT 1 IS DISTINCT FROM 2",): "no such SQL",
}


def keys(warehouse):
    table = f"attrelid = cast('{warehouse.schema}.t' as regclass)"
    keyed = "(attisdistkey or attsortkeyord > 0)"
    return warehouse.rows(f"select attname, attisdistkey, attsortkeyord from pg_attribute where {table} and {keyed}")


def public_grants(warehouse):
    grants = f"from information_schema.table_privileges where table_schema = '{warehouse.schema}'"
    return warehouse.rows(f"select privilege_type {grants} and grantee = 'PUBLIC'")


def test_the_stand_in_refuses_what_redshift_does(warehouse):
    warehouse.model("own.t", "select 1 as id, 2 as n, 3 as other", "dist_key: id\nsort_key: n")
    warehouse.build()
    for statements, why in REFUSED.items():
        with pytest.raises(QueryError, match=f"not on Redshift.*{why}"):
            warehouse.execute(*statements)
    warehouse.execute("ALTER TABLE own.t DROP COLUMN other")


def test_a_key_can_be_retyped_or_dropped_and_the_table_keeps_the_rest(warehouse):
    warehouse.model("own.t", "select 1 as id, 2 as n, 3 as kept", "dist_key: id\nsort_key: [n, id]")
    warehouse.build()
    warehouse.execute("GRANT SELECT ON own.t TO PUBLIC", "CREATE VIEW own.theirs AS SELECT kept FROM own.t")
    warehouse.model("own.t", "select cast(5000000000 as bigint) as id, 4 as kept")
    warehouse.build()
    assert (warehouse.table("own.theirs"), keys(warehouse)) == ([(4,)], [("id", True, 1)])
    assert public_grants(warehouse) == [("SELECT",)]


def test_a_bound_view_is_taken_over_with_its_grants_and_a_recursive_one_stays_bound(warehouse):
    recursive = "with recursive up (n) as (select 1 union all select n + 1 from up where n < 2) select n from up"
    warehouse.model("own.v", "select 2 as id", "load: view")
    warehouse.execute(
        f"CREATE SCHEMA {warehouse.schema}", "CREATE VIEW own.v AS SELECT 1 AS id", "GRANT SELECT ON own.v TO PUBLIC"
    )
    warehouse.build()
    assert warehouse.table("own.v") == [(2,)]
    warehouse.model("own.v", recursive, "load: view")
    warehouse.build()
    assert (warehouse.table("own.v"), public_grants(warehouse)) == ([(1,), (2,)], [("SELECT",)])


def test_a_load_leaves_nothing_in_the_bucket_and_logs_its_time(warehouse, redshift, s3):
    warehouse.write("t.csv", "id\n1\n")
    warehouse.source("own.t", "t.csv")
    warehouse.build()
    folder = redshift.url.rpartition("s3://")[2]
    assert s3.files.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=True)) == []
    assert warehouse.loads("own.t", "warehouse_seconds > 0, bytes_billed") == [(True, None)]


def test_a_build_is_stopped_at_its_limit_and_not_tried_again(warehouse):
    warehouse.model("own.t", "select 1 as id from pg_sleep(600)", "max_warehouse_time: 1s")
    warehouse.configure(dialect="redshift")
    failure = warehouse.failure()
    assert ("`max_warehouse_time` of 0:00:01" in failure.problem.message, failure.temporary) == (True, False)
    assert warehouse.loads("own.t", "outcome, warehouse_seconds >= 1") == [("failed", True)]


def test_any_value_and_extremes_take_booleans_and_pass_over_nulls(warehouse):
    rows = (
        "select 1 as g, cast(null as boolean) as b, 5 as n union all select 1, true, null union all select 2, false, 7"
    )
    warehouse.model("own.flags", rows)
    items = "any_value(b) as b, any_value(n) as n, any_value(n > 6) as large, min(f.b) as every, max(g = 1) as first"
    warehouse.model("own.t", f"with f as (select * from own.flags) select g, {items} from f group by g")
    warehouse.build()
    assert warehouse.table("own.t") == [(1, True, 5, False, True, True), (2, False, 7, True, False, False)]
