"""What the SQL box answers. test_report_pages.py has it in a browser."""

import re
from decimal import Decimal

import duckdb
import pytest

from downwind.console import sql_box, sql_copy, sql_process
from downwind.console.reader import WarehouseReader
from downwind.console.sql_box import ask
from downwind.console.sql_charts import plot_of
from downwind.console.sql_copy import columns_needed
from downwind.errors import UsageError
from downwind.state.tables import COLUMNS
from support.databases import Database
from support.folder import Folder, at
from support.nights import MORNING, build_three_nights


@pytest.fixture(scope="module", params=["duckdb", pytest.param("postgres", marks=pytest.mark.slow)])
def reader(request, tmp_path_factory):
    url = (
        Database(request.getfixturevalue("postgres_server")).url
        if request.param == "postgres"
        else "duckdb:///w.duckdb"
    )
    project = build_three_nights(Folder(tmp_path_factory.mktemp("box"), f"name: shop\nwarehouse: {url}\n")).load()
    return WarehouseReader(lambda: project, lambda: at(MORNING))


on_duckdb = pytest.mark.parametrize("reader", ["duckdb"], indirect=True)


@pytest.fixture
def box(reader, monkeypatch):
    """Spares each query the start of a process."""

    def in_this_process(*job):
        try:
            return sql_process.answer(*job)
        except duckdb.Error as error:
            return {"error": str(error)}

    monkeypatch.setattr(sql_box, "_in_sandbox", in_this_process)
    return lambda query, days=30: ask(reader, query, days)


def test_it_lists_describes_and_pivots_the_log(box):
    assert box("show tables").rows == [[name] for name in sorted(COLUMNS)]
    assert [row[0] for row in box("describe loads").rows] == list(COLUMNS["loads"])
    pivot = box("pivot loads on outcome using count(*) group by table_name order by table_name desc limit 1;")
    assert (pivot.names, pivot.rows) == (["table_name", "failed", "published"], [["raw.sales", 2, 3]])
    for name, columns in COLUMNS.items():
        assert box(f"from downwind.{name}").names == list(columns)


def test_it_keeps_to_the_chosen_days(box):
    counts = """
        select (select count(*) from loads), (select count(*) from checks where status = 'failed'), count(*) from files
    """
    assert [box(counts, days).rows for days in (1, 7)] == [[[7, 0, 2]], [[11, 2, 3]]]


@pytest.mark.parametrize(
    "query",
    [
        "select count(*), count(distinct TABLE_NAME) from LOADS",
        'select "number", name from loads join checks using (load_id) order by all',
        "select count(*) from loads natural join checks",
        "select count(*) from (select distinct * from loads)",
        "select count(*) from (from checks except from checks where status = 'failed')",
        "select l from loads as l order by load_id",
        "select to_json(loads) from loads order by load_id",
        "select l.* from loads as l order by load_id",
        "select #2 from loads order by 1",
        "select b from loads as l(a, b) order by 1",
        "select max(columns('rows_.*')) from loads",
        "select count(columns(*)) from loads",
        "select count(*) from (pivot checks on status using count(*))",
        "select count(*) from checks unpivot (v for k in (name, status))",
        "select column_name from (summarize checks)",
        "select column_name from (describe checks)",
        "select count(*) from (table checks)",
        "select count(*) from query_table('lo' || 'ads')",
        "select count(*) from information_schema.columns, (select max(number) from loads)",
    ],
)
@on_duckdb
def test_copying_few_columns_changes_no_answer(box, monkeypatch, query):
    narrow = box(query)
    monkeypatch.setattr(sql_box, "columns_needed", lambda _: {name: list(own) for name, own in COLUMNS.items()})
    assert narrow == box(query)


@on_duckdb
def test_only_the_columns_that_are_named_count_towards_the_limit(box, monkeypatch):
    assert columns_needed("select outcome, count(*) from loads group by all") == {"loads": ["outcome"]}
    monkeypatch.setattr(sql_copy, "MAX_VALUES", 22)
    assert len(box("select outcome, number from loads").rows) == 11
    with pytest.raises(UsageError, match="`loads` has 11 rows in those days, and the query needs 3 columns"):
        box("select outcome, number, tick from loads")


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("from lods", "the log has no table `lods`\n  fix: did you mean `loads`?"),
        ("from downwind.chekcs", "did you mean `checks`?"),
        ("from zzz", "use one of `loads`, `checks`"),
        ("from raw.sales", "sees only the log, and `raw.sales` is not part of it\n  fix: `downwind query`"),
        ("from sales", "sees only the log, and `sales` is not part of it"),
        ("from warehouse.raw.sales", "sees only the log"),
        ("select rows_raed from loads", '"rows_read"'),
        ("selec 1", "syntax error"),
        ("-- nothing", "runs one SELECT"),
        ("select 1 \0 + 1", "NUL"),
    ],
)
@on_duckdb
def test_a_fault_is_explained(box, query, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        box(query)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("12345678901234567.89", Decimal("12345678901234567.89")),
        ("170141183460469231731687303715884105727", 2**127 - 1),
        ("1.1::float", Decimal("1.1")),
        ("'nan'::double", "nan"),
        ("[12345678901234567.89]", "[12345678901234567.89]"),
        ("date '0001-01-01' - 5", "0001-12-27 (BC)"),
        ("'infinity'::timestamp", "infinity"),
        ("interval 14 months", "1 year 2 months"),
        ("'2026-01-01 00:00:00.123456789'::timestamp_ns", "2026-01-01 00:00:00.123456789"),
        ("repeat('x', 5000)", "x" * 5000),
        ("null::int", None),
    ],
    ids=lambda value: str(value)[:20],
)
@on_duckdb
def test_values_are_exact(box, value, shown):
    assert box(f"select {value}").rows == [[shown]]


@on_duckdb
def test_an_answer_that_is_cut_keeps_its_order_and_says_so(box):
    whole, cut = (box(f"select i, i as n from range({rows}) as t(i) order by i desc") for rows in (10_000, 300_000))
    assert (whole.more, cut.more, [row[0] for row in cut.rows]) == (False, True, [*range(299_999, 289_999, -1)])
    assert plot_of(cut).notes == ["The chart has only the first 10,000 rows."]
    wide = box("select repeat('x', 8000000) from range(3)")
    assert (len(wide.rows), wide.more) == (2, True)


def drawn(answer):
    plot = plot_of(answer)
    return {chart.title: dict(chart.series) for chart in plot.charts(plot.series)}, plot.notes


@on_duckdb
def test_a_chart_has_a_line_for_each_name_or_none_at_all(box):
    rows = "from (values (2, 'a', 1, 5), (1, 'a', 2, null), (1, 'b', 7, 8), (1, null, 0, 0)) as t(x, name, n, m)"
    assert drawn(box(rows)) == (
        {
            "n by x": {"b": [(1, 7)], "a": [(1, 2), (2, 1)], "NULL": [(1, 0)]},
            "m by x": {"b": [(1, 8)], "a": [(1, None), (2, 5)], "NULL": [(1, 0)]},
        },
        [],
    )
    assert drawn(box("values ('b', 'ana', 1, 2), ('a', 'bo', 3, 4)"))[0] == {
        "col2, col3 by col0": {"col2": [("b", 1), ("a", 3)], "col3": [("b", 2), ("a", 4)]}
    }
    charts, [note] = drawn(box(f"select x, n {rows}"))
    assert (charts, note.startswith("There is no chart, as several rows have the same x.")) == ({}, True)
    assert drawn(box("from loads")) == drawn(box("select 1 as x, 2 as y where false")) == ({}, [])
    charts, [note] = drawn(box("select unnest([date '0001-01-01' - 5, 'infinity', null, '2026-01-05']) as day, 1 as n"))
    assert ([y for _, y in charts["n by day"]["n"]], "leaves out 3 rows whose day" in note) == ([1], True)


@pytest.mark.parametrize(
    "query",
    [
        "copy (select 1) to '{file}.out'",
        "select * from read_text('{file}')",
        "from '{file}'",
        "from glob('{file}*')",
        "pivot '{file}' on a",
        "copy (pivot (select 1 as a) on a) to '{file}.out'",
        "create table t as pivot (select 1 as a) on a",
        "attach '{file}.db'",
        "set enable_external_access = true",
        "select 1; create table t as select 1",
        "explain analyze copy (select 1) to '{file}.out'",
    ],
)
@on_duckdb
def test_it_has_no_files_and_only_selects(box, tmp_path, query):
    file = tmp_path / "secret.csv"
    file.write_text("a\n1\n")
    with pytest.raises(UsageError, match=r"runs one SELECT|disabled by configuration"):
        box(query.format(file=file))
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.slow
@on_duckdb
def test_a_long_query_is_stopped(reader, monkeypatch):
    monkeypatch.setattr(sql_box, "SECONDS", 1)
    with pytest.raises(UsageError, match="took more than"):
        ask(reader, "select sum(hash(i)) from range(1000000000000) as t(i)", 30)
