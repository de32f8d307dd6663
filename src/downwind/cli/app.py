"""Every command's name, options and help."""

import atexit
import gc
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from downwind.cli import (
    change_app,
    deploy_app,
    doctor_app,
    monitoring_app,
    workflow_admin_app,
    workflow_app,
    workflow_client_app,
)
from downwind.cli.common import (
    ColumnsFrom,
    Env,
    Exclude,
    Folder,
    FullRefresh,
    Json,
    Planned,
    ProjectOptions,
    Selectors,
    Vars,
    Warehouse,
    reported,
)
from downwind.cli.help import CommandsByJob

# Plain help needs no import of rich, which would double the time to show it.
app = typer.Typer(
    cls=CommandsByJob, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)


def main() -> None:
    # Imports and parsed SQL make many objects that live to the end. Collecting among them, and again on the way out,
    # would cost a tenth of a large run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app(prog_name="downwind")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"downwind {version('downwind')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Build a warehouse from SQL and YAML files, on Apache Airflow.

    Exit codes: 0 good; 1 a table or a check failed; 2 bad usage or an invalid project.
    """


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to write it.")] = Path(),
    ci: Annotated[
        Literal["github", "gitlab"] | None,
        Option(help="Add CI that tests pushes, plans pull requests and deploys tags; also to a project that exists."),
    ] = None,
    dbt: Annotated[str | None, Option(metavar="PATH", help="Run this dbt project, as it is.")] = None,
    dbt_executable: Annotated[str | None, Option(metavar="PATH", help="With --dbt: by default, dbt on PATH.")] = None,
    profiles_dir: Annotated[str | None, Option(metavar="DIR", help="With --dbt: where profiles.yml is.")] = None,
    target: Annotated[str | None, Option(metavar="NAME", help="With --dbt: by default, the profile's own.")] = None,
    as_json: Json = False,
) -> None:
    """Write a small working project, or the one file that a dbt project needs."""
    from downwind.cli import init_command

    with reported(as_json):
        options = {"project": dbt, "executable": dbt_executable, "profiles_dir": profiles_dir, "target": target}
        if not dbt and any(options.values()):
            raise typer.BadParameter("--dbt-executable, --profiles-dir and --target go with --dbt")
        init_command.init(folder, ci, as_json, options if dbt else None)


@app.command("compare-dbt")
def compare_dbt(
    selectors: Selectors = None,
    project: Folder = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave out columns of this name, such as a load time.")
    ] = None,
    keep: Annotated[bool, Option("--keep", help="Leave the scratch schemas in the warehouse.")] = False,
    as_json: Json = False,
) -> None:
    """Build the dbt project with dbt and with Downwind, in scratch schemas, and compare every table."""
    from downwind.cli import dbt_compare

    with reported(as_json):
        raise typer.Exit(dbt_compare.compare(project, selectors or [], ignore or [], keep, as_json))


@app.command()
def validate(
    variables: Vars = None,
    env: Env = None,
    warehouse: ColumnsFrom = None,
    project: Folder = None,
    as_json: Json = False,
) -> None:
    """Find every error in the project, unknown columns too, without a warehouse."""
    from downwind.cli import project_commands

    with reported(as_json):
        raise typer.Exit(project_commands.validate(ProjectOptions(project, warehouse, env, variables), as_json))


@app.command()
def graph(
    selectors: Selectors = None,
    columns: Annotated[bool, Option("--columns", help="Show the input columns that each column comes from.")] = False,
    exclude: Exclude = None,
    warehouse: ColumnsFrom = None,
    project: Folder = None,
    as_json: Json = False,
) -> None:
    """Show the lineage, of all tables or around some."""
    from downwind.cli import project_commands

    with reported(as_json):
        project_commands.graph(ProjectOptions(project, warehouse), selectors or [], exclude or [], columns, as_json)


@app.command()
def schema(
    kind: Annotated[
        Literal["project", "source", "model", "test"],
        Argument(help="downwind.yml, a source, a model's header, or a test."),
    ],
) -> None:
    """Print a JSON Schema for editors."""
    from downwind.cli import project_commands

    project_commands.schema(kind)


@app.command()
def run(
    selectors: Selectors = None,
    upstream: Annotated[bool, Option("--upstream", help="Also build what they read.")] = False,
    downstream: Annotated[
        bool, Option("--downstream", help="Also build their descendants. Alone, start from the tables that are behind.")
    ] = False,
    failed: Annotated[bool, Option("--failed", help="Build the tables that failed, and those they held up.")] = False,
    planned: Planned = False,
    full_refresh: FullRefresh = False,
    erase_history: Annotated[
        bool, Option("--erase-history", help="Start tables with `load: history` anew. Their past versions are lost.")
    ] = False,
    no_publish: Annotated[
        bool, Option("--no-publish", help="Stage and check, but change nothing. With --downstream, on staged inputs.")
    ] = False,
    threads: Annotated[int, Option(min=1, max=64, help="How many tables to build at once.")] = 4,
    reconcile: Annotated[
        bool, Option("--reconcile", help="Compare incremental sources' row counts now, and check every row.")
    ] = False,
    verify: Annotated[
        bool, Option("--verify", help="Compute each incremental model's whole query too, and name rows that differ.")
    ] = False,
    exclude: Exclude = None,
    variables: Vars = None,
    env: Env = None,
    warehouse: Warehouse = None,
    project: Folder = None,
    as_json: Json = False,
) -> None:
    """Build tables now, in order, without Airflow."""
    from downwind.cli import run_command
    from downwind.runner.attempt import Options
    from downwind.runner.selection import Choice

    with reported(as_json):
        choice = Choice(selectors or [], upstream, downstream, failed, exclude or [])
        options = Options(
            full_refresh,
            not no_publish,
            reconcile,
            verify,
            erase_history=erase_history,
            reads_staged=downstream or planned,
        )
        where = ProjectOptions(project, warehouse, env, variables)
        raise typer.Exit(run_command.run(where, choice, options, threads, as_json, planned=planned))


@app.command()
def sql(
    table: Annotated[str, Argument(metavar="TABLE", help="As schema.name.")],
    full_refresh: FullRefresh = False,
    variables: Vars = None,
    env: Env = None,
    warehouse: Warehouse = None,
    project: Folder = None,
    as_json: Json = False,
) -> None:
    """Print the statements that a table's next build would run."""
    from downwind.cli import warehouse_commands

    with reported(as_json):
        warehouse_commands.sql(ProjectOptions(project, warehouse, env, variables), table, full_refresh, as_json)


@app.command()
def query(
    statement: Annotated[str, Argument(metavar="SQL", help="One SELECT, or - to read it from standard input.")],
    wait: Annotated[float, Option(min=0, help="Seconds to wait for a build to let go of the warehouse.")] = 30,
    env: Env = None,
    warehouse: Warehouse = None,
    project: Folder = None,
    as_json: Json = False,
) -> None:
    """Run a read-only query."""
    from downwind.cli import warehouse_commands

    with reported(as_json):
        text = sys.stdin.read() if statement == "-" else statement
        warehouse_commands.query(ProjectOptions(project, warehouse, env), text, wait, as_json)


@app.command()
def status(
    selectors: Selectors = None,
    exclude: Exclude = None,
    variables: Vars = None,
    env: Env = None,
    warehouse: Warehouse = None,
    project: Folder = None,
    as_json: Json = False,
) -> None:
    """Show each table as current, waiting, behind, late or failed.

    Exits 1 if any is late or failed.
    """
    from downwind.cli import warehouse_commands

    with reported(as_json):
        where = ProjectOptions(project, warehouse, env, variables)
        raise typer.Exit(warehouse_commands.status(where, selectors or [], exclude or [], as_json))


@app.command()
def up(
    once: Annotated[bool, Option("--once", help="Build every table through Airflow, report and stop.")] = False,
    port: Annotated[
        int | None, Option(min=0, max=65535, help="For Airflow's UI. By default 8080, or with --once any free one.")
    ] = None,
    airflow_db: Annotated[
        str | None,
        Option(metavar="URL", envvar="DOWNWIND_AIRFLOW_DB", help="PostgreSQL for Airflow's own state, not SQLite."),
    ] = None,
    warehouse: Warehouse = None,
    project: Folder = None,
    as_json: Json = False,
) -> None:
    """Start an embedded Airflow on loopback, with the project deployed."""
    from downwind.cli import up_command

    with reported(as_json):
        if once:
            raise typer.Exit(up_command.once(project, warehouse, port or 0, airflow_db, as_json))
        up_command.serve(project, warehouse, 8080 if port is None else port, airflow_db, as_json)


app.add_typer(change_app.app)
app.add_typer(deploy_app.app)
app.add_typer(monitoring_app.commands)
app.add_typer(workflow_app.app)
app.add_typer(workflow_admin_app.app)
app.add_typer(workflow_client_app.app, name="workflows")
app.add_typer(doctor_app.app)
