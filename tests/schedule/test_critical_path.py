from downwind.schedule.critical_path import critical_path
from downwind.schedule.history import InputVersion, Load
from support.folder import at


def test_the_path_follows_the_input_that_landed_last(project):
    loads = {}

    def built(name, start, end, *inputs):
        project.model(name, f"from {', '.join(inputs)}" if inputs else "select 1 as id")
        times = {"started_at": at(f"2026-01-05 {start}"), "finished_at": at(f"2026-01-05 {end}")}
        used = {own: InputVersion(own, None) for own in inputs}
        facts = {"number": 1, "tick": at("2026-01-05 06:00"), "outcome": "published", "definition": "", "inputs": used}
        loads[name] = Load(load_id=name, table_name=name, **facts, **times)

    built("m.early", "01:00", "05:00")
    built("m.slow", "06:01", "06:40", "m.early")
    built("m.quick", "06:00", "06:10")
    built("m.top", "06:45", "06:50", "m.quick", "m.slow")
    path = critical_path(project.load(), loads["m.top"], lambda ids: [loads[name] for name in ids])
    assert [(step.load.table_name, step.waited / 60, step.took / 60) for step in path] == [
        ("m.slow", 1, 39),
        ("m.top", 5, 5),
    ]
    # Were m.slow to take no time, m.top would still wait for m.quick.
    assert [(step.gain / 60, step.limited_by) for step in path] == [(30, "m.quick"), (10, None)]
