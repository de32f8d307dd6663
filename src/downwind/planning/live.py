"""The baseline that the warehouse's log gives."""

from downwind.planning.baselines import Baseline
from downwind.planning.plan import plan
from downwind.project.definition import Definition
from downwind.project.project import Project
from downwind.project.versions import linked
from downwind.runner.context import BuildContext
from downwind.runner.pruning import undefined
from downwind.schedule.behind import same_definition, why_redefined
from downwind.state.as_built import AsBuilt

_WAIT_SECONDS = 30


def tables_to_rebuild(project: Project, context: BuildContext) -> set[str]:
    return {own.name for own in plan(project, of_warehouse(project, context)) if own.rebuild}


def of_warehouse(project: Project, context: BuildContext) -> Baseline:
    """`context` is of the whole project, in production or in an environment."""
    if not context.warehouse.exists():
        return Baseline()
    with context.warehouse.session("making a plan", wait=_WAIT_SECONDS, read_only=True) as session:
        log = context.log.histories(session, writes=False)
        published = {name: load for name in context.project.tables if (load := log[name].published)}
        built = AsBuilt.read(session, project, log, published, context.project.env)
        missing, defined = published.keys() - session.existing(published), list(context.project.tables.values())
        removed = [load.table_name for load, _ in undefined(session, context.project, defined)]

    def own(name: str) -> str:
        return name.removeprefix(built.prefix)

    tables = context.project.tables
    current = {own(name): built.definitions[load.load_id] for name, load in published.items()}
    stored = [load for load in built.live.values() if load.load != "view"]
    versions = linked({**current, **{own(name): Definition("") for name in removed}})
    same_rows = [name for name, load in published.items() if tables[name].fingerprint.same_rows(load.definition)]
    return Baseline(
        versions,
        {own(name): version for name, version in built.versions(stored).items()},
        frozenset(own(name) for name in same_rows if not same_definition(tables[name], published[name])),
        frozenset(map(own, missing)),
        {own(name): why for name in same_rows if (why := why_redefined(context.project, tables[name], log))},
    )
