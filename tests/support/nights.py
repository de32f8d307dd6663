"""Logs for the tests of the report and the SQL box, on any warehouse."""

from datetime import timedelta

from downwind.schedule.history import Load
from downwind.state.migrations import prepare_log
from downwind.state.writing import write_load
from support.folder import at

MORNING = "2026-01-22 08:00"
TRICK = "<img src=x onerror=alert(1)>"
LONG_ERROR = f"{TRICK} {'x' * 150} {'and so on ' * 60}to the end"


def build_three_nights(project):
    """On the 21st a source failed its check and was mended. On the 22nd sales spiked, and a new model failed."""

    def sales(last, *more):
        rows = [f"{day},2026-01-{day:02},{99 if day == 21 else 10}" for day in range(1, last + 1)]
        project.write("sales.csv", "\n".join(["id,day,units", *rows, *more]))

    project.source("raw.sales", "sales.csv", "owner: ingest\nchecks: [{range: {column: id, min: 1}}]")
    project.model("m.daily", "select * from raw.sales", "checks: [{variance: {metric: sum(units), date: day}}]")
    sales(19)
    project.build(now="2026-01-20 02:00")
    sales(20, "0,2026-01-20,1")
    project.failure(now="2026-01-21 02:00")
    project.failure(now="2026-01-21 02:30")
    sales(20)
    project.model("m.newer", "select 1 as id")
    project.build(now="2026-01-21 09:15")
    sales(21)
    project.model("m.newest", f"select cast('{LONG_ERROR}' as int) as id")
    project.failure(now="2026-01-22 02:00")
    return project


def write_loads(project, *loads):
    """Each has a name, a number and a time, and any other fields. `checks` are its results."""
    with project.context().warehouse.session("testing") as session:
        prepare_log(session)
        with session.transaction():
            for name, number, time, fields in loads:
                end, checks = at(time), fields.pop("checks", ())
                own = {"tick": None, "outcome": "published", "definition": "", "project": "shop", **fields}
                times = {"started_at": end - timedelta(seconds=own.get("stage_seconds", 0)), "finished_at": end}
                load = Load(load_id=f"{name} {number}", table_name=name, number=number, **times, **own)
                write_load(session, load, checks)


def result(name, status, **fields):
    return {"name": name, "status": status, "offenders": 0, "message": None, "sample": [], "kind": "range", **fields}
