import gzip
import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.slow


def read(project, content, settings=""):
    project.write("a.jsonl", content)
    project.source("raw.a", "a.*", settings)
    return project.run()["raw.a"]


def parquet(project, file, query):
    duckdb.sql(query).write_parquet(str(project.root / file))


def test_json_keeps_its_structure_and_times_get_a_type(project):
    line = (
        '{"id": 1, "at": "2026-01-01T12:00:00+02:00", "user": {"id": 2, "tags": ["x"]}, "code": "12", "d": "01-02-26"}'
    )
    project.write("a.2.jsonl.gz", gzip.compress(b'{"id": 2, "extra": true}\n'))
    read(project, f"\ufeff{line}\r\n\r\n")
    assert project.rows("select id, a.at, a.user, code, d, extra from raw.a as a order by id") == [
        (1, datetime(2026, 1, 1, 10, tzinfo=UTC), {"id": 2, "tags": ["x"]}, "12", "01-02-26", None),
        (2, None, None, None, None, True),
    ]


@pytest.mark.parametrize(
    ("usual", "late", "value"),
    [
        ("1", "1.5", 1.5),
        ("1", "9007199254740993", 9007199254740993),
        ("1", "18446744073709551615", 18446744073709551615),
        ("0.5", "9007199254740993", 9007199254740993),
        ("true", "0", "0"),
        ("true", '"no"', '"no"'),
        ("true", "null", None),
        ('{"b": true}', '{"b": 2}', {"b": "2"}),
        ('{"b": true}', '{"b": "false"}', {"b": '"false"'}),
        ("[true]", "[false, null]", [False, None]),
        ("null", "7", 7),
        ("1", '"007"', '"007"'),
        ('{"n": 1}', '{"n": 1.5}', {"n": 1.5}),
        ('{"n": 1}', '{"n": 1, "m": 2}', {"n": 1, "m": 2}),
        ("[1]", "[1.5]", [1.5]),
        ('"2026-01-01"', '"soon"', "soon"),
        ("1", "true", "true"),
        ("1.5", '"12"', '"12"'),
        ('"a"', "12", "12"),
        ("[1]", '["12"]', ['"12"']),
        ("1", "99999999999999999999", 99999999999999999999),
        ("0.5", "0.12345678901234567891", Decimal("0.12345678901234567891")),
        ("[0.5]", "[0.12345678901234567891]", [Decimal("0.12345678901234567891")]),
        ("9007199254740993", "0.5", Decimal("0.5")),
    ],
)
def test_a_value_far_down_the_file_is_not_bent_to_the_first_rows_type(project, usual, late, value):
    assert read(project, f'{{"id": 1, "v": {usual}}}\n' * 25_000 + f'{{"id": 2, "v": {late}}}\n').ok
    assert project.rows("select v from raw.a where id = 2") == [(value,)]


def test_a_key_that_first_appears_far_down_the_file_is_kept(project):
    project.write("a.1.jsonl", '{"id": 0}')
    read(project, '{"id": 1}\n' * 25_000 + '{"id": 2, "new": "x"}\n')
    assert project.rows("select new from raw.a where id = 2") == [("x",)]


def test_large_files_give_the_rows_and_types_that_small_ones_do(project):
    line = '{"n": 1, "at": "2026-01-01T10:00:00Z", "o": {"l": [{"x": 2}], "e": {}}, "b": true}\n'
    found = []
    for lines in (1, 25_000):
        project.write("a.[2].jsonl.gz", gzip.compress((line * lines).encode()))
        project.write("a.jsonl", line * lines)
        project.source("raw.a", "a.*", "load: append")
        assert project.build(full_refresh=True).load.rows_total == 2 * lines
        found.append((project.types("raw.a"), project.rows("select distinct * from raw.a order by all")))
    assert found[0] == found[1]


def test_sparse_events_are_still_columns(project):
    read(project, "".join(f'{{"k{n % 30}": 1, "props": {{"p{n}": 1}}}}\n' for n in range(300)))
    types = project.types("raw.a")
    assert (len(types), types["k29"], types["props"]) == (31, "BIGINT", "JSON")


def test_declared_types_win_in_json(project):
    read(
        project,
        '{"zip": 1234, "price": 1.5, "raw": {"a": 1}}\n',
        "columns: {zip: text, price: 'decimal(5,2)', raw: json, later: date}",
    )
    assert project.table("raw.a") == [("1234", Decimal("1.50"), '{"a":1}', None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('// note\n{"a": 1}\n', "malformed JSON in record"),
        ('{"a": 1}\n{"a": 2\n{"a": 3}\n', "malformed JSON"),
        ('{"a": 1}\n5\n', "not a JSON object"),
        ("\n", "is empty"),
    ],
)
def test_bad_json_is_refused(project, content, message):
    assert message in read(project, content).problem.message


def test_a_cut_gzip_file_is_refused(project):
    whole = gzip.compress("".join(f'{{"a": {n}}}\n' for n in range(9000)).encode())
    project.write("a.jsonl.gz", whole[:-900])
    project.source("raw.a", "a.jsonl.gz")
    assert project.failure().problem.file == "a.jsonl.gz"


def test_parquet_keeps_its_types_and_matches_columns_by_name(project):
    parquet(project, "1.parquet", "select 1 as id, 12345678901234567.89 as amount")
    parquet(project, "2.parquet", "select [1, 2] as items, 2 as id")
    project.source("raw.a", "*.parquet")
    project.build()
    assert project.table("raw.a") == [(1, Decimal("12345678901234567.89"), None), (2, None, [1, 2])]


def test_a_declared_type_does_not_round_parquet(project):
    parquet(project, "1.parquet", "select 1.5 as n")
    project.source("raw.a", "*.parquet", "columns: {n: integer}")
    assert "`n` holds `1.5`" in project.failure().problem.message


def test_a_format_is_never_guessed(project):
    project.write("a.txt", "id\n1\n")
    project.source("raw.a", "a.txt")
    assert "`format: csv`" in project.failure().problem.fix
    project.source("raw.a", "a.txt", format="csv")
    assert project.build().load.rows_total == 1


@pytest.mark.parametrize("lines_before", [0, 25_000])
@pytest.mark.parametrize("settings", ["", "columns: {v: 'decimal(38,2)'}", "columns: {v: text}"])
def test_a_number_keeps_the_digits_that_a_double_lacks(project, settings, lines_before):
    last = r'{"id": 2, "v": -12345678901234567.89, "o": {"v": 1.5, "s": "\"v\": 1"}}'
    assert read(project, '{"id": 1, "v": 0.25}\n' * lines_before + last, settings).ok
    [(number, nested)] = project.rows("select cast(v as text), o from raw.a where id = 2")
    assert (number, nested) == ("-12345678901234567.89", {"v": 1.5, "s": '"v": 1'})


def test_a_double_written_in_full_stays_a_double(project):
    read(project, '{"v": 0.30000000000000004}\n{"v": 1.2345678901234567e-9}')
    assert (project.types("raw.a"), project.table("raw.a")) == (
        {"v": "DOUBLE"},
        [(1.2345678901234567e-9,), (0.1 + 0.2,)],
    )


def test_a_long_integer_among_fractions_keeps_its_digits(project):
    read(project, '{"v": 0.5}\n{"v": 9007199254740993}')
    assert project.table("raw.a") == [(Decimal("0.5"),), (9007199254740993,)]


@pytest.mark.parametrize(
    ("written", "settings", "value"),
    [
        ('{"a": [9007199254740993, 0.5], "b": 0.1}', "", {"a": [9007199254740993, Decimal("0.5")], "b": 0.1}),
        ('[{"a": 18446744073709551615}]', "", [{"a": 18446744073709551615}]),
        ("[1e999, 2]", "", ["1e999", "2"]),
        ('[0.12345678901234567891, "1"]', "", ["0.12345678901234567891", '"1"']),
        ('{"a": [0.12345678901234567891, "1"]}', "columns: {v: json}", '{"a":[0.12345678901234567891,"1"]}'),
        ('{"a": 0.12345678901234567891}', "columns: {v: text}", '{"a":0.12345678901234567891}'),
    ],
)
def test_a_number_inside_a_list_or_object_keeps_its_digits(project, written, settings, value):
    assert read(project, f'{{"v": {written}}}\n{{"v": null}}', settings).ok
    assert project.rows("from raw.a order by v is null") == [(value,), (None,)]


def test_a_nested_double_that_was_printed_with_17_digits_stays_a_double(project):
    read(project, '{"v": {"a": 0.10000000000000001, "b": NaN, "c": null}}')
    assert project.types("raw.a") == {"v": "STRUCT(a DOUBLE, b DOUBLE, c JSON)"}


@pytest.mark.parametrize("lines", [1, 25_000])
def test_columns_that_differ_only_in_case_are_refused(project, lines):
    problem = read(project, '{"userId": 1}\n' * lines + '{"userid": 2}').problem
    assert problem.message == "the keys `userId` and `userid` differ only in case"


@pytest.mark.parametrize("settings", ["", "columns: {o: json}"])
@pytest.mark.parametrize("inner", ['{"id":1,"ID":2}', '{"":3}'])
def test_an_object_whose_keys_no_struct_can_have_is_json(project, inner, settings):
    assert read(project, f'{{"o": {inner}}}', settings).ok
    assert project.table("raw.a") == [(inner,)]


def test_what_lies_very_deep_is_json_and_keeps_its_digits(project):
    deep = "[" * 40 + "0.12345678901234567891" + "]" * 40
    assert read(project, f'{{"v": {deep}}}').ok
    assert project.rows("select cast(v as text) from raw.a") == [(deep,)]
    assert "levels deep" in read(project, f'{{"v": {"[" * 3000}{"]" * 3000}}}').problem.message


def test_the_empty_key_is_a_column(project):
    assert read(project, '{"":3}').ok
    assert project.rows("select column0 from raw.a") == [(3,)]


@pytest.mark.parametrize("number", ["1", "0.12345678901234567891"])
def test_an_object_that_has_a_key_twice_is_refused(project, number):
    assert "duplicate key" in read(project, f'{{"a": {number}, "a": 2}}').problem.message


def test_an_array_of_objects_is_read_as_lines_are(project):
    project.write("a.json", '[\n  {\n    "a": 0.12345678901234567891\n  },\n  {"a": 2}\n]')
    project.source("raw.a", "a.json")
    project.build()
    assert project.table("raw.a") == [(Decimal("0.12345678901234567891"),), (2,)]


def test_a_key_that_only_looks_renamed_is_read(project):
    read(project, '{"line": "a", "line_1": "b"}')
    assert project.table("raw.a") == [("a", "b")]


def test_a_parquet_file_that_lacks_a_live_column_is_named(project):
    project.source("raw.a", "*.parquet", "load: merge\nkey: id")
    parquet(project, "1.parquet", "select 1 as id, 5 as v")
    project.build()
    parquet(project, "2.parquet", "select 1 as id")
    parquet(project, "3.parquet", "select 2 as id, 6 as v")
    assert str(project.failure().problem).startswith("2.parquet: the new rows lack `v`")


def arrow(project, file, values, kind=None, **options):
    pq.write_table(pa.table({"v": pa.array(values, kind)}), project.root / file, **options)


def int96(project, file, values, kind):
    arrow(project, file, values, kind, use_deprecated_int96_timestamps=True, store_schema=False)


@pytest.mark.parametrize("settings", ["columns: {v: timestamptz}", ""])
def test_int96_is_in_utc_wherever_it_meets_an_instant(project, settings):
    moment = datetime(2026, 1, 5, 2, tzinfo=UTC)
    project.write("downwind.yml", "name: shop\ntimezone: America/New_York")
    int96(project, "1.parquet", [moment], pa.timestamp("us", "UTC"))
    arrow(project, "2.parquet", [moment])
    project.source("raw.a", "*.parquet", f"load: append\n{settings}")
    project.build()
    int96(project, "3.parquet", [moment, None], pa.timestamp("us", "UTC"))
    project.build()
    assert project.table("raw.a") == [(moment,)] * 3 + [(None,)]


def test_int96_keeps_its_nanoseconds_and_its_far_years(project):
    kind = pa.struct({"fine": pa.list_(pa.timestamp("ns")), "far": pa.timestamp("us"), "n": pa.int8()})
    int96(project, "1.parquet", [{"fine": [-1, None], "far": datetime(9999, 12, 31), "n": 1}], kind)
    project.source("raw.a", "*.parquet")
    project.build()
    assert project.rows("select cast(v.fine[1] as text), v.fine[2], v.far, v.n from raw.a") == [
        ("1969-12-31 23:59:59.999999999", None, datetime(9999, 12, 31), 1)
    ]


def test_a_declared_type_does_not_cut_int96(project):
    int96(project, "1.parquet", [1], pa.timestamp("ns"))
    project.source("raw.a", "*.parquet", "columns: {v: timestamptz}")
    assert "holds `1970-01-01 00:00:00.000000001+00`" in project.failure().problem.message


@pytest.mark.parametrize(
    ("one", "other", "named"),
    [
        ("{'n': 9007199254740993}", "{'n': 0.5::double}", "9007199254740993"),
        ("[[9007199254740993]]", "[[0.5::double]]", "9007199254740993"),
        ("map {'a': 16777217}", "map {'a': 0.5::float}", "16777217"),
        ("true", "2", "true"),
        ("1", "{'n': 1}", "1"),
    ],
)
def test_parquet_files_whose_types_cannot_be_united_are_refused(project, one, other, named):
    parquet(project, "1.parquet", f"select {one} as v")
    parquet(project, "2.parquet", f"select {other} as V")
    project.source("raw.a", "*.parquet")
    problem = project.failure().problem
    assert problem.message.lower().startswith("column `v`")
    assert named in problem.message


@pytest.mark.parametrize(
    ("one", "other", "values"),
    [
        ("{'n': 1}", "{'m': 'x', 'n': 0.5::double}", [{"n": 1, "m": None}, {"n": 0.5, "m": "x"}]),
        ("18446744073709551615::ubigint", "-1::bigint", [18446744073709551615, -1]),
        ("null", "[1]", [None, [1]]),
    ],
)
def test_parquet_files_whose_types_differ_keep_their_values(project, one, other, values):
    parquet(project, "1.parquet", f"select 1 as id, {one} as v")
    parquet(project, "2.parquet", f"select 2 as id, {other} as v")
    project.source("raw.a", "*.parquet")
    project.build()
    assert [value for _, value in project.table("raw.a")] == values


@pytest.mark.parametrize(("kind", "wrap"), [(lambda own: own, lambda own: own), (pa.list_, lambda own: [own])])
def test_durations_keep_their_units(project, kind, wrap):
    for unit, number in {"s": -90, "ms": -90_000, "ns": -90 * 10**9}.items():
        arrow(project, f"{unit}.parquet", [wrap(number)], kind(pa.duration(unit)))
    project.source("raw.a", "*.parquet")
    project.build()
    assert project.table("raw.a") == [(wrap(timedelta(seconds=-90)),)] * 3


def test_a_duration_finer_than_an_interval_is_refused_unless_it_is_declared_a_number(project):
    arrow(project, "1.parquet", [1001], pa.duration("ns"))
    project.source("raw.a", "*.parquet")
    assert "1001 nanoseconds" in project.failure().problem.message
    project.source("raw.a", "*.parquet", "columns: {v: bigint}")
    project.build()
    assert project.table("raw.a") == [(1001,)]


def test_durations_that_an_earlier_version_loaded_as_integers_go_on_loading(project):
    arrow(project, "1.parquet", [60])
    project.source("raw.a", "*.parquet", "load: append")
    project.build()
    arrow(project, "2.parquet", [90], pa.duration("s"))
    assert "is loaded as a number of seconds" in project.build().notes[0]
    assert project.table("raw.a") == [(60,), (90,)]
    arrow(project, "3.parquet", [91], pa.duration("s"))
    arrow(project, "4.parquet", [90_000], pa.duration("ms"))
    assert "count milliseconds and seconds" in project.failure().problem.message


def test_a_parquet_struct_that_is_declared_json_keeps_keys_that_differ_only_in_case(project):
    both = pa.struct([("id", pa.int64()), ("ID", pa.string())])
    kind = pa.struct([("one", both), ("many", pa.list_(both)), ("by_name", pa.map_(pa.string(), both))])
    pair = {"id": 1, "ID": "x"}
    values = pa.array([{"one": pair, "many": [pair, None], "by_name": [("k", pair)]}, None], kind)
    pq.write_table(pa.table({"n": [1, 2], "o": values}), project.root / "a.parquet")
    project.source("raw.a", "a.parquet", "columns: {o: json}")
    project.build()
    [(_, first), (_, second)] = project.table("raw.a")
    assert (json.loads(first), second) == ({"one": pair, "many": [pair, None], "by_name": {"k": pair}}, None)
