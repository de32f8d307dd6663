"""The list of commands in `downwind --help`."""

from typing import Any

from typer.core import TyperGroup

_JOBS = {
    "Start a project": ("init", "compare-dbt", "validate", "graph", "schema"),
    "Build tables": ("run", "up", "query", "sql", "backfill", "prune"),
    "Change a model": ("test", "plan", "diff", "lineage"),
    "Deploy": ("deploy", "rebuild", "releases", "rollback"),
    "Watch the tables": ("status", "console", "alerts", "report", "suggest", "variance"),
    "Run workflows": ("serve", "workflows", "clients", "clusters", "operators", "admins"),
    "Speed up an Airflow": ("lint", "migrate", "doctor", "size"),
}


class CommandsByJob(TyperGroup):
    """Typer makes one long list, and cuts each summary off at the end of its line."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, names in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), self.commands[name].get_short_help_str(200)) for name in names])
