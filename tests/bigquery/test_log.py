"""The log's layout, and its migration."""

from dataclasses import replace
from datetime import timedelta

from downwind import sql
from downwind.console.report import make_report
from downwind.state import activity
from downwind.state.definitions import read_past_loads
from downwind.state.migrations import ADDED
from downwind.state.tables import COLUMNS
from downwind.state.writing import write_load
from support.folder import at

SETTINGS = "load: append\nchecks: [{null_rate: {}}, {duration: {}}, {not_null: note, severity: warn}]"
TIMES = ("tick", "started_at", "finished_at", "logged_at")


def age(cloud, first, last):
    """Makes the first load look as if it had also been made so many days before, and numbered accordingly."""
    for table, time in {"loads": "finished_at", "checks": "logged_at", "measures": "logged_at"}.items():
        own = {name: f"TIMESTAMP_SUB({name}, INTERVAL n DAY)" for name in TIMES}
        own |= {"load_id": "CAST(n AS STRING)", "number": "-n", "full_refresh": "FALSE"}
        items = ", ".join(own.get(name, f"`{name}`") for name in COLUMNS[table])
        rows = f"downwind.{table}, UNNEST(GENERATE_ARRAY({first}, {last})) AS n WHERE LENGTH(load_id) = 32"
        cloud.execute(f"INSERT INTO downwind.{table} SELECT {items} FROM {rows} AND {time} < '2026-01-06'")
    cloud.execute("DROP TABLE downwind.recent_loads")
    with cloud.session() as session:
        cloud.context().log.histories(session)


def rows_read(cloud, now):
    """By a build that is rolled back, the watchdog, the report, the console and `plan`."""
    cloud.jobs()
    context, name = cloud.context(now), cloud.own("own.t")
    cloud.run(now=now, publish=False)
    newest = context.log.glance()[name].last
    make_report(context, at(now).date())
    with cloud.session() as session:
        [*_, last] = activity.recent_loads(session, newest, 30)
        assert activity.loads_by_id(session, {name: last.load_id}) == activity.built_by(session, "shop") == [last]
        assert [own.number for own in read_past_loads(session, {last.load_id: (name, last.tick)})] == [last.number]
    return [
        (read["table"], read["rows"])
        for job in cloud.jobs()
        for read in job["reads"]
        if read["table"].removeprefix("downwind.") in (*COLUMNS, "recent_loads")
    ]


def test_no_read_of_the_log_grows_with_its_age(cloud):
    cloud.emulator.emptied(measures=True)
    cloud.source("own.t", "*.csv", SETTINGS)
    cloud.write("1.csv", "id,note\n1,\n")
    cloud.build(now="2026-01-05 09:00")
    age(cloud, 1, 500)
    younger = rows_read(cloud, "2026-01-06 09:00")
    age(cloud, 501, 3000)
    assert rows_read(cloud, "2026-01-06 09:00") == younger
    assert {table for table, _ in younger} >= {f"downwind.{own}" for own in ("loads", "checks", "files", "measures")}


def test_recent_loads_are_trimmed_and_still_give_the_history_that_all_the_loads_give(cloud):
    cloud.model("own.t", "select 1 as id", "load: merge\nkey: id\nevery: hour")
    first = cloud.build(now="2025-06-01 09:00").load
    with cloud.session() as session, session.transaction():
        for number, hours in enumerate([24, 25, 5000, 5001, 5002, 5030, 5055, 5056], 2):
            moment = first.started_at + timedelta(hours=hours)
            times = dict.fromkeys(("tick", "started_at", "finished_at"), moment)
            outcome = "failed" if number in (6, 9) else "published"
            write_load(
                session,
                replace(first, load_id=str(number), number=number, full_refresh=number == 2, outcome=outcome, **times),
            )
    cloud.build(now="2026-01-05 09:00")
    kept = cloud.rows("select number from downwind.recent_loads order by 1")
    assert [number for (number,) in kept] == [1, 2, 5, 7, 8, 9, 10]
    trimmed = cloud.context().log.glance()
    cloud.execute("DROP TABLE downwind.recent_loads")
    assert cloud.context().log.glance() == trimmed


def test_a_log_of_an_earlier_format_is_clustered_and_carried_on(cloud):
    cloud.source("own.t", "*.csv", SETTINGS)
    cloud.write("1.csv", "id,note\n1,\n")
    cloud.build(now="2026-01-05 09:00")
    before = cloud.context().log.glance()
    as_format_2(cloud)
    [(name, history)] = before.items()
    assert cloud.context().log.glance()[name].published.load_id == history.published.load_id
    cloud.write("2.csv", "id,note\n2,\n")
    load = cloud.build(now="2026-01-06 09:00").load
    assert (load.number, load.rows_read, load.rows_total) == (2, 1, 2)
    assert {name: cloud.live(f"downwind.{name}").clustering_fields for name in ("loads", "checks", "files")} == {
        "loads": ["finished_at", "table_name"],
        "checks": ["logged_at", "table_name"],
        "files": ["table_name", "load_number"],
    }
    assert cloud.rows("select path, load_number from downwind.files order by 1") == [("1.csv", 1), ("2.csv", 2)]
    assert [check.times for check in make_report(cloud.context(), at("2026-01-05").date()).checks] == [1]


def as_format_2(cloud):
    statements = ["DROP TABLE downwind.recent_loads", "UPDATE downwind.format SET version = 2 WHERE TRUE"]
    for name, columns in COLUMNS.items():
        later = {own for version, added in ADDED.items() if version > 2 for own in added.get(name, ())}
        old = ", ".join(sql.identifier(own).sql("bigquery") for own in columns if own not in later)
        copy = [f"CREATE TABLE downwind.{name}_2 AS SELECT {old} FROM downwind.{name}"] if old else []
        back = [f"ALTER TABLE downwind.{name}_2 RENAME TO {name}"] if old else []
        statements += [*copy, f"DROP TABLE downwind.{name}", *back]
    cloud.execute(";\n".join(statements))
