"""Which column a name means, held against DuckDB's own binder."""

import re
from contextlib import suppress

import duckdb
import psycopg
import pytest

from downwind.sql.lineage import Relation, resolve
from downwind.sql.query import Query
from support.databases import Database

TABLES = {
    "orders": "id int, customer_id int, amount decimal(9, 2), placed_at date, tags text[], extra struct(gift bool)",
    "customers": "customer_id int, name text, region text, doc json",
    "rates": "region text, rate double, since timestamp",
}
# Each query, with the lineage of some of its columns.
QUERIES = {
    "select amount * 2 as twice, twice + id as more from a.orders": {"more": "orders.amount orders.id"},
    "select o.*, c.name from a.orders o join a.customers c using (customer_id)": {"name": "customers.name"},
    "select * from a.orders full join a.customers using (customer_id)": {
        "customer_id": "customers.customer_id orders.customer_id"
    },
    "select * from a.customers natural join a.rates": {"region": "customers.region"},
    "select * exclude (tags) replace (amount / id as amount) rename (id as n) from a.orders": {
        "amount": "orders.amount orders.id",
        "n": "orders.id",
    },
    "with x(k, v) as (select id, amount from a.orders), y as (from x) select v as z from y where k > 0": {
        "z": "orders.amount"
    },
    "select name from a.customers union all select region from a.rates order by name": {
        "name": "customers.name rates.region"
    },
    "select name, region from a.customers union by name select rate, region from a.rates": {"rate": "rates.rate"},
    "select region from a.customers except select region from a.rates": {"region": "customers.region"},
    "select (select max(rate) from a.rates r where r.region = c.region) as best from a.customers c": {
        "best": "rates.rate"
    },
    "select name from a.customers c where exists (select 1 from a.orders where amount > 0 and name > '')": {},
    "select region, count(*) as n from a.customers group by region having n > 1 order by n": {"n": ""},
    "select sum(amount) over w as s from a.orders window w as (partition by customer_id) qualify s > 0": {
        "s": "orders.amount orders.customer_id"
    },
    "select o.extra.gift as g, o2.id from a.orders o, a.orders as o2": {"g": "orders.extra"},
    "select extra.gift, a.orders.id from a.orders": {"gift": "orders.extra"},
    "select tag from a.orders, unnest(tags) as t(tag)": {"tag": "orders.tags"},
    "select [upper(t) for t in tags if t > ''] as l, list_transform(tags, lambda t: t || id) as m from a.orders": {
        "l": "orders.tags",
        "m": "orders.id orders.tags",
    },
    "select coalesce(doc -> 'a', '1') as j, name.upper() as u from a.customers": {
        "j": "customers.doc",
        "u": "customers.name",
    },
    "select to_json(r) as whole from a.rates r": {"whole": "rates.rate rates.region rates.since"},
    "select struct_pack(k := id) as s, {'k': amount} as t from a.orders": {"s": "orders.id"},
    "select region, name from a.customers c semi join a.rates r on r.region = c.region": {"region": "customers.region"},
    "select rate from a.orders asof join a.rates on placed_at >= since": {"rate": "rates.rate"},
    "select n from a.orders, lateral (select id + 1 as n)": {"n": "orders.id"},
    "with recursive r as (select id as n, 0 as m from a.orders union all select m, n from r where n < 0) from r": {
        "m": "orders.id"
    },
    "select * from (select id, id from a.orders)": {"id_1": "orders.id"},
    "select distinct on (region) name from a.customers order by region, customer_id": {},
    "select date_trunc('day', placed_at) as day, interval (id) day as gap, rowid as r from a.orders group by all": {
        "gap": "orders.id"
    },
    "select v from (values (1, 2)) as t(k, v) join (a.orders join a.customers using (customer_id)) on k = id": {},
}


@pytest.fixture(scope="module")
def link():
    with duckdb.connect() as link:
        yield link


def both(link, query, tables):
    """The columns that DuckDB gives, or None if it refuses the query; and what we make of it."""
    link.execute("drop schema if exists a cascade; create schema a")
    for name, columns in tables.items():
        link.execute(f"create table a.{name} ({columns})")

    def stored(node):
        return Relation.stored(node.name, link.sql(f"from a.{node.name}").columns, 0, complete=True)

    try:
        theirs = link.sql(f"from ({query})").columns
    except duckdb.BinderException:
        theirs = None
    return theirs, *resolve(Query(query, "duckdb"), stored)


@pytest.mark.parametrize("query", QUERIES)
def test_the_columns_are_duckdbs_and_come_from_the_right_ones(link, query):
    theirs, ours, faults = both(link, query, TABLES)
    assert (ours.names, ours.rest, faults) == (theirs, None, [])
    for name, sources in QUERIES[query].items():
        assert " ".join(sorted(map(".".join, ours.by_name[name][0].sources))) == sources


@pytest.mark.parametrize("query", QUERIES)
def test_a_renamed_column_is_a_fault_just_where_duckdb_refuses_the_query(link, query):
    # The parser takes the start of these for something other than a column, so they can be missed.
    missed = {"doc", "name"} if "name.upper" in query else set()
    for table, columns in TABLES.items():
        for column in set(re.findall(r"(?:^|, )([a-z_]+) ", columns)) - missed:
            if re.search(rf"\b{column}\b", query) and f"a.{table}" in query:
                renamed = {**TABLES, table: re.sub(rf"\b{column} ", "other ", columns)}
                theirs, _, faults = both(link, query, renamed)
                assert bool(faults) == (theirs is None), (table, column, faults)


@pytest.mark.parametrize("query", QUERIES)
def test_nothing_is_a_fault_while_the_tables_are_unknown(query):
    assert resolve(Query(query, "duckdb"), lambda node: Relation.stored(node.name, (), 0, complete=False))[1] == []


@pytest.mark.parametrize(
    ("dialect", "query"),
    [
        ("bigquery", "select last_day(d, month), date_trunc(d, week(monday)), _partitiontime, _table_suffix from a.t"),
        ("bigquery", "select e.k, k, pos, (select max(v) from t.events) from a.t, unnest(events) e with offset pos"),
        ("bigquery", "select d from a.t where exists (select 1 from unnest(events) where k = 1)"),
        ("bigquery", "from a.t |> extend id + 1 as n |> where n > 0 |> select n"),
        ("postgres", "select ctid, xmin, g, current_schema, localtimestamp, user from a.t, generate_series(1, id) g"),
        ("postgres", "select key, value from a.t, jsonb_each(events)"),
        ("postgres", "select upper(events), count(*) from a.t group by upper order by count desc"),
        ("postgres", "select t.id::text from a.t, a.t as u order by id"),
        ("postgres", 'select id from a.t, (select 1 as "ID") as u'),
        ("duckdb", "select unnamed_subquery.id, unnamed_subquery2.d from (from a.t), (from a.t)"),
        ("redshift", "select datediff(day, d, sysdate), date_part(dow, d), e.k from a.t as t, t.events as e"),
        (
            "snowflake",
            "select f.value:k, index, $1, timestampadd(hh, 1, d) from a.t, lateral flatten(input => events) f",
        ),
        ("snowflake", "select level, id from a.t start with id = 1 connect by prior id = id"),
        ("duckdb", "select columns('i.*'), #1 from a.t, read_csv('x.csv', header = true)"),
        ("duckdb", "with unused as (select nothing from a.t) select id from a.t"),
    ],
)
def test_a_dialects_own_words_are_no_unknown_columns(dialect, query):
    table = Relation.stored("t", ["id", "d", "events"], 0, complete=True)
    open_table = Relation.stored("other", (), 0, complete=False)
    assert resolve(Query(query, dialect), lambda node: table if node.name == "t" else open_table)[1] == []


def test_a_column_that_two_tables_have_is_ambiguous(link):
    theirs, _, [fault] = both(link, "select\nregion from a.customers, a.rates", TABLES)
    assert (theirs, fault.is_ambiguous, fault.line) == (None, True, 2)


def test_a_union_of_many_is_no_deeper_than_one_of_two():
    query = Query(" union all ".join(["select id from a.t"] * 1500), "postgres")
    found, _ = resolve(query, lambda node: Relation.stored("t", ["id"], 0, complete=True))
    assert [column.sources for column in found.columns] == [{("t", "id")}]


def test_on_postgresql_a_function_of_a_row_can_be_written_as_its_column(postgres_server):
    table, server = Relation.stored("t", ["id"], 0, complete=True), Database(postgres_server)
    server.run("create schema a; create table a.t (id int)")
    names = server.run("select distinct proname from pg_proc where pronargs - pronargdefaults <= 1 and pronargs > 0")
    theirs, ours = set(), set()
    with server.connect() as link:
        for (name,) in names:
            query = f'select p."{name}" from a.t as p'
            with suppress(psycopg.Error):
                link.execute(query)
                theirs.add(name)
            if not resolve(Query(query, "postgres"), lambda node: table)[1]:
                ours.add(name)
    # Later versions of PostgreSQL have the first three, and the others are columns of its own.
    assert {"count", "to_jsonb"} <= theirs <= ours <= theirs | {"any_value", "min", "max", "oid", "current_database"}


def test_a_function_that_is_written_as_a_column_reads_the_whole_row_and_may_aggregate():
    def relation(items, dialect="postgres"):
        table = Relation.stored("t", ["id", "d"], 0, complete=True)
        return resolve(Query(f"select {items} from a.t as p", dialect), lambda node: table)

    counted, faults = relation("1 as one, p.count")
    assert (faults, counted.by_name["count"][0].sources) == ([], {("t", "id"), ("t", "d")})
    assert counted.rows != relation("1 as one")[0].rows
    assert [fault.name for fault in relation("p.cuont, q.count")[1] + relation("p.count", "duckdb")[1]] == [
        "cuont",
        "q.count",
        "count",
    ]
