"""What dbt has no way to show on DuckDB or PostgreSQL, and the columns that `on_schema_change` leaves."""

import pytest

from downwind import sql
from downwind.errors import DownwindError
from downwind.producers.dbt.increments import Meeting, next_columns
from downwind.project.dbt.nodes import Increment

LIVE = {"code": "character varying(4)", "amount": "integer", "old": "date"}
NEW = {"code": "character varying(2)", "amount": "numeric", "new": "date"}


def columns(setting, new, strategy="append"):
    return list(next_columns(Increment(strategy=strategy, on_schema_change=setting), LIVE, new, "refresh").items())


def test_a_text_column_is_widened_and_never_narrowed():
    wider = [("amount", "integer"), ("old", "date"), ("code", "character varying(9)")]
    assert columns("fail", {**LIVE, "code": "character varying(9)"}) == wider
    assert columns("fail", {**LIVE, "code": "character varying(2)"}) == list(LIVE.items())


def test_each_setting_keeps_the_columns_that_dbt_would():
    assert columns("ignore", NEW, "merge") == list(LIVE.items())
    assert columns("append_new_columns", NEW) == [*LIVE.items(), ("new", "date")]
    assert columns("sync_all_columns", NEW) == [("code", LIVE["code"]), ("new", "date"), ("amount", "numeric")]


@pytest.mark.parametrize(
    ("setting", "message"),
    [("fail", "added `new` and removed `old` and changed the type of `amount`"), ("ignore", "new rows lack `old`")],
)
def test_a_change_that_dbt_would_refuse_is_named(setting, message):
    with pytest.raises(DownwindError, match=message):
        columns(setting, NEW)


def met(project, **rule):
    """The live rows once new ones, of one day and of none, have met them."""
    project.model("any.model", "select 1")
    with project.context().warehouse.session("test") as session:
        session.ask("create table live as from (values (1, 'old'), (2, 'old'), (null, 'old')) as t(day, age)")
        session.ask("create table batch as from (values (2, 'new'), (2, 'new'), (null, 'new')) as t(day, age)")
        session.ask("create table new as from live")
        live, batch, new = (sql.table(f"main.{name}") for name in ("live", "batch", "new"))
        Meeting(
            session, Increment(**rule), live, session.columns(live), batch, session.columns(batch), None, str
        ).apply(new)
        return session.ask("from live order by all")[1]


@pytest.mark.parametrize(("partition", "kept"), [(["day"], [(1, "old"), (None, "old")]), ([], [])])
def test_insert_overwrite_replaces_the_partitions_that_have_new_rows_or_else_the_table(project, partition, kept):
    found = met(project, strategy="insert_overwrite", unique_key=partition)
    assert sorted(found, key=repr) == sorted([*kept, (2, "new"), (2, "new"), (None, "new")], key=repr)


def test_a_merge_refuses_two_new_rows_for_one_live_row_where_the_warehouse_would(project):
    with pytest.raises(DownwindError, match="several new rows have one value of `day`"):
        met(project, strategy="merge", unique_key=["day"])
