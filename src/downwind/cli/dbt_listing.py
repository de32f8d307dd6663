"""How each node of a dbt project is handled, for `downwind validate` and `deploy`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from rich.console import Console

from downwind.cli.output import grid
from downwind.errors import count
from downwind.project.dbt.profiles import signs_in_by_profile
from downwind.project.project import Project
from downwind.project.table import Table

_HOW = {"static": "rendered once", "late": "rendered when it is built", "dbt": "run by dbt"}


def handling(table: Table) -> dict[str, Any] | None:
    if (node := table.dbt) is None:
        return None
    late_tests = [own.label for own in table.checks if own.check.rendered_late()]
    return {
        "id": node.id,
        "file": table.path,
        "materialized": node.kind,
        "strategy": node.strategy,
        "handling": "dbt" if node.by_dbt else "late" if node.late else "static",
        "reason": node.by_dbt or node.late,
        "parsed": table.query is not None,
        "checks": "after" if node.by_dbt else "before",
        "late_tests": late_tests,
        "needs_dbt": bool(table.late_parts),
        "notes": list(node.remarks),
    }


def summary(project: Project) -> dict[str, Any] | None:
    if (dbt := project.dbt) is None:
        return None
    kinds = Counter(own["handling"] for own in map(handling, project.tables.values()) if own)
    return {
        "version": dbt.version,
        **{kind: kinds[kind] for kind in _HOW},
        "ephemeral": list(dbt.ephemeral),
        "unit_tests": dbt.unit_tests,
        "workers_need_dbt": dbt.archive is not None,
        "exposures": [exposure.model_dump() for exposure in dbt.exposures],
    }


def print_listing(out: Console, project: Project) -> None:
    if (whole := summary(project)) is None:
        return
    rows = [
        [name, own["materialized"] + (f" ({own['strategy']})" if own["strategy"] else ""), "; ".join(_phrases(own))]
        for name, table in project.tables.items()
        if (own := handling(table))
    ]
    rows += [[name, "ephemeral", "inlined in its readers"] for name in whole["ephemeral"]]
    out.print(grid(["dbt node", "in dbt", "handled"], rows), end="\n\n")
    kinds = ", ".join(f"{whole[kind]:,} {text}" for kind, text in _HOW.items() if whole[kind])
    out.print(f"dbt {whole['version']}: {kinds}. Workers need {'dbt' if whole['workers_need_dbt'] else 'no dbt'}.")
    if whole["unit_tests"]:
        out.print(f"Left to `dbt test`: {count(whole['unit_tests'], 'unit test')}.")


def deploy_notes(project: Project) -> Iterator[str]:
    """What the workers must have, which the release does not."""
    if project.dbt is None or project.settings.dbt is None or project.runs_locally:
        return
    if signs_in_by_profile(project.settings.warehouse, project.root, project.settings.dbt):
        yield (
            "Warning: the warehouse's password is only in dbt's profile, and workers do not read that. Write "
            "user:${NAME}@ in `warehouse` and set NAME on the workers, or name one of Airflow's connections."
        )
    if project.dbt.archive:
        yield "Some tasks need dbt on their worker. `downwind validate` says which."


def _phrases(own: dict[str, Any]) -> Iterator[str]:
    yield _HOW[own["handling"]] + (f": {own['reason']}" if own["reason"] else "")
    if own["checks"] == "after":
        yield "its checks come after it is written"
    if own["late_tests"]:
        yield f"{count(len(own['late_tests']), 'test')} rendered when run"
    yield from own["notes"]
