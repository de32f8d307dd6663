"""The names, options and help of `downwind workflows`, which speaks to the service as one of its clients."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from downwind.cli.common import Json, reported

if TYPE_CHECKING:
    from downwind.cli.workflow_client_commands import Commands

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Apply, run and follow workflows, with the token in DOWNWIND_SERVICE_TOKEN.",
)

URL = "http://127.0.0.1:8000"

Url = Annotated[str, Option("--url", metavar="URL", envvar="DOWNWIND_SERVICE_URL", help="The workflow service's.")]
Workflow = Annotated[str, Argument(metavar="WORKFLOW", help="Its name or id.")]
Run = Annotated[str, Argument(metavar="RUN", help="Its id; or a workflow's name, for its latest run.")]
Follow = Annotated[bool, Option("--follow", help="Wait for the end, and exit 1 unless it succeeded.")]
Params = Annotated[
    list[str] | None,
    Option("--param", metavar="NAME=VALUE", help="It takes the type of the parameter's default. NAME:=VALUE is JSON."),
]
Item = Annotated[str | None, Option(metavar="N", help="One item of a `for_each`, as `show` names it.")]
Key = Annotated[
    str | None, Option(metavar="TEXT", help="An idempotency key, such as a CI job's id: a repeat starts nothing.")
]


@contextmanager
def _commands(url: str, as_json: bool) -> Iterator["Commands"]:
    from downwind.cli.workflow_client import ServiceClient
    from downwind.cli.workflow_client_commands import Commands

    with reported(as_json), closing(ServiceClient(url)) as client:
        try:
            yield Commands(client, as_json)
        except KeyboardInterrupt:
            typer.echo("Interrupted. Runs go on; `downwind workflows cancel` stops one.", err=True)
            raise typer.Exit(130) from None


@app.command()
def apply(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="JSON or YAML, with one workflow in each.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Check them, say what would change, and store nothing.")] = False,
    follow: Follow = False,
    url: Url = URL,
    as_json: Json = False,
) -> None:
    """Create or update workflows, by name. None is stored unless all are valid."""
    with _commands(url, as_json) as commands:
        raise typer.Exit(commands.apply(files, dry_run, follow))


@app.command("list")
def list_workflows(url: Url = URL, as_json: Json = False) -> None:
    """Show the client's workflows."""
    with _commands(url, as_json) as commands:
        commands.list_workflows()


@app.command()
def run(
    workflow: Workflow,
    params: Params = None,
    time: Annotated[str | None, Option(help="For ${run.time}, like 2030-01-31T06:00:00Z. By default, now.")] = None,
    key: Key = None,
    follow: Follow = False,
    url: Url = URL,
    as_json: Json = False,
) -> None:
    """Start a run."""
    with _commands(url, as_json) as commands:
        raise typer.Exit(commands.run(workflow, params or [], time, key, follow))


@app.command()
def backfill(
    workflow: Workflow,
    start: Annotated[str, Option("--from", metavar="TIME", help="The first tick, or a date.")],
    end: Annotated[str, Option("--to", metavar="TIME", help="The last tick, or a date.")],
    params: Params = None,
    concurrency: Annotated[int | None, Option(min=1, help="How many of the runs go at once.")] = None,
    key: Key = None,
    follow: Follow = False,
    url: Url = URL,
    as_json: Json = False,
) -> None:
    """Start a run for each of a cron workflow's ticks in a range."""
    with _commands(url, as_json) as commands:
        raise typer.Exit(commands.backfill(workflow, start, end, params or [], concurrency, key, follow))


@app.command()
def runs(
    workflow: Annotated[str | None, Argument(metavar="[WORKFLOW]", help="Its name or id. By default, all.")] = None,
    state: Annotated[
        Literal["queued", "running", "succeeded", "failed", "cancelled"] | None, Option(help="Only those in it.")
    ] = None,
    approvals: Annotated[bool, Option("--approvals", help="Only those that wait for an approval.")] = False,
    limit: Annotated[int, Option(min=1, help="How many.")] = 20,
    url: Url = URL,
    as_json: Json = False,
) -> None:
    """Show runs, newest first."""
    with _commands(url, as_json) as commands:
        commands.list_runs(workflow, state, approvals, limit)


@app.command()
def show(run: Run, url: Url = URL, as_json: Json = False) -> None:
    """Show a run's steps, outputs and errors."""
    with _commands(url, as_json) as commands:
        commands.show(run)


@app.command()
def follow(run: Run, url: Url = URL, as_json: Json = False) -> None:
    """Print a run's steps as they change, until it ends. Exits 1 unless it succeeded."""
    with _commands(url, as_json) as commands:
        raise typer.Exit(commands.follow(run))


@app.command()
def logs(
    run: Run,
    step: Annotated[str | None, Argument(metavar="[STEP]", help="By default, each that has started.")] = None,
    item: Item = None,
    attempt: Annotated[int | None, Option(min=1, help="Of the run. By default, the latest.")] = None,
    iteration: Annotated[int | None, Option(min=1, help="By default, the latest.")] = None,
    try_number: Annotated[int | None, Option("--try", min=1, help="By default, the latest.")] = None,
    follow: Annotated[bool, Option("--follow", help="Go on printing until the step, or the run, has ended.")] = False,
    url: Url = URL,
    as_json: Json = False,
) -> None:
    """Print the logs of a run's steps."""
    with _commands(url, as_json) as commands:
        commands.logs(run, step, item, {"attempt": attempt, "iteration": iteration, "try": try_number}, follow)


@app.command("reject", help="Reject a step that waits for approval, which fails it.")
@app.command("approve", help="Approve a step that waits for it.")
def decide(
    context: typer.Context,
    run: Annotated[str, Argument(metavar="RUN", help="Its id.")],
    step: Annotated[str | None, Argument(metavar="[STEP]", help="Needed only if several wait.")] = None,
    item: Item = None,
    by: Annotated[str | None, Option(metavar="NAME", help="Who decided, for the record.")] = None,
    comment: Annotated[str | None, Option(metavar="TEXT", help="Why, for the record.")] = None,
    url: Url = URL,
    as_json: Json = False,
) -> None:
    with _commands(url, as_json) as commands:
        commands.decide(run, step, item, str(context.info_name), {"by": by, "comment": comment})


@app.command()
def retry(
    run: Run,
    version: Annotated[int | None, Option(min=1, help="Of the workflow. By default, the run's own.")] = None,
    follow: Follow = False,
    url: Url = URL,
    as_json: Json = False,
) -> None:
    """Run again the steps that did not succeed, and those after them."""
    with _commands(url, as_json) as commands:
        raise typer.Exit(commands.retry(run, version, follow))


@app.command()
def cancel(
    run: Run,
    skip_finally: Annotated[bool, Option("--skip-finally", help="Stop its `finally` steps too.")] = False,
    url: Url = URL,
    as_json: Json = False,
) -> None:
    """Stop a run. Its `finally` steps still run."""
    with _commands(url, as_json) as commands:
        commands.cancel(run, skip_finally)


@app.command("resume", help="Let a paused workflow start runs again.")
@app.command("pause", help="Stop a workflow's triggers, and hold back what has not been sent to Airflow.")
def set_state(context: typer.Context, workflow: Workflow, url: Url = URL, as_json: Json = False) -> None:
    with _commands(url, as_json) as commands:
        commands.set_state(workflow, str(context.info_name))


@app.command()
def delete(workflow: Workflow, url: Url = URL, as_json: Json = False) -> None:
    """Delete a workflow, and cancel its unfinished runs. Its history stays readable."""
    with _commands(url, as_json) as commands:
        commands.delete(workflow)
