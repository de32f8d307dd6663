"""What a project has run before and after its builds: a dbt project's `on-run-start` and `on-run-end`."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from downwind.project.project import Project
from downwind.runner.context import BuildContext
from downwind.runner.result import Result
from downwind.schedule.rebuild import Rebuild


@contextmanager
def project_hooks(context: BuildContext, names: Collection[str], *, publish: bool = True) -> Iterator[list[Result]]:
    """Around all of one process's builds. The caller adds each result to the list."""
    project = context.project
    results: list[Result] = []
    if not (publish and _has_hooks(project) and any(project.tables[name].dbt for name in names)):
        yield results
        return
    from downwind.producers.dbt.run_hooks import RunHooks  # Imported late, as most projects have none.

    hooks = RunHooks(project, context.warehouse, context.connections)
    hooks.start(names)
    yield results
    hooks.end({result.name: (result.status, result.load.seconds if result.load else 0) for result in results})


def task_hooks(context: BuildContext, name: str, rebuilds: Sequence[Rebuild]) -> AbstractContextManager[None]:
    """Around the builds of one of Airflow's tasks."""
    if not _has_hooks(context.project):
        return nullcontext()
    from downwind.runner.dbt_runs import SharedRun

    return SharedRun(context, name, rebuilds).joined()


def _has_hooks(project: Project) -> bool:
    return bool(project.dbt and (project.dbt.on_run_start or project.dbt.on_run_end))
