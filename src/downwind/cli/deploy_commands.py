"""`downwind deploy`, `rollback` and `releases`."""

from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from datetime import timedelta
from json import loads
from pathlib import Path

from rich.text import Text

from downwind.buckets import Folder
from downwind.cli.common import ProjectOptions
from downwind.cli.dbt_listing import deploy_notes
from downwind.cli.output import console, grid, print_json
from downwind.cli.plan_command import print_plan
from downwind.deploy.compatibility import check_remote
from downwind.deploy.dag_files import DagOptions
from downwind.deploy.deployment import OWN_DAGS
from downwind.deploy.preflight import prepare_for_deploy
from downwind.deploy.release import Document, ReleaseDiff, compiled, diff_releases
from downwind.deploy.release_store import ReleaseStore
from downwind.deploy.remote import Remote, busy_since, other_machines
from downwind.errors import UsageError, listed
from downwind.loading import examine, refuse_errors
from downwind.planning.baselines import of_release
from downwind.planning.plan import plan
from downwind.project.connection import kind_of
from downwind.project.connections import Connections
from downwind.project.environments import prefixed
from downwind.project.manifest import MANIFEST_FILE
from downwind.project.origin import BUCKET_KINDS
from downwind.project.project import Project, find_root
from downwind.project.project_file import load_settings
from downwind.project.releases import CONTENTS_FILE
from downwind.runner.selection import Environment

# A worker goes on using a replaced release until its own copy of the folder has caught up.
_SYNC_TIME = timedelta(hours=1)


@dataclass(frozen=True)
class Destination:
    target: str
    connection: str | None
    project: Path | None
    env: str | None

    def store(self) -> ReleaseStore:
        """Reads only downwind.yml, so that a broken model cannot prevent a rollback."""
        root, target = find_root(self.project), self.target
        settings = load_settings(root)
        if "://" not in target:
            if not target.strip():
                raise UsageError("the target is empty", "name Airflow's DAG folder, or a place in a bucket")
            if self.connection:
                raise UsageError("a folder needs no connection", "remove `--connection`, or name a bucket")
            target = str(Path(target).expanduser().absolute())
        elif kind_of(target) not in BUCKET_KINDS or any(mark in target.partition("://")[2] for mark in ":?*"):
            fix = "write it like s3://bucket/dags, or with gs:// or az://; credentials go in a `--connection`"
            raise UsageError("the target is neither a folder nor a place in a bucket", fix)
        own = f"{target.rstrip('/')}/downwind_{prefixed(settings.name, self.env)}"
        return ReleaseStore(Folder(own, self.connection, Connections(root, settings)))


def deploy(
    to: Destination,
    where: ProjectOptions,
    remote: Remote | None,
    *,
    one_machine: bool,
    check: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    own, problems = examine(where.folder, where.warehouse, where.overrides)
    refuse_errors(problems)
    environment, store = Environment(own, where.env), to.store()
    project = environment.of(environment.project.tables)
    with ExitStack() as stack:
        airflow = remote and stack.enter_context(closing(remote.connect()))
        several = _several_machines(project, to.target) or (other_machines(airflow) if airflow else None)
        project = prepare_for_deploy(project, several_machines=several, one_machine=one_machine)
        release, live = stack.enter_context(compiled(project, DagOptions())), store.live()
        manifest, contents = (loads((release.folder / name).read_bytes()) for name in (MANIFEST_FILE, CONTENTS_FILE))
        before = _documents(store, live)
        found = diff_releases(before, (manifest, contents))
        tables = plan(own, of_release(own, before[0]))
        notes, pruned = _notes(project), []
        if airflow and check:
            notes += check_remote(airflow, project, manifest)
        if not dry_run:
            if airflow and (made := airflow.ensure_pools(project.pools)):
                notes.append(f"Made the missing pools {listed(made)} in Airflow, with one slot each.")
            store.publish(release)
            pruned = store.prune(busy_since(airflow, project.name) - _SYNC_TIME) if airflow else []
    if pruned:
        notes.append(f"Removed the old releases {listed(pruned)}.")
    verb = "is already live in" if release.id == live else "would go to" if dry_run else "is live in"
    _report(f"Release {release.id} {verb} {store.folder.url('')}", found, notes, as_json)
    if live and any(table.rebuild for table in tables):
        out = console(stderr=as_json)
        out.print()
        print_plan(out, tables, f"release {live}")
        out.print("`downwind rebuild --planned` builds just those.")
    if as_json:
        planned = {"tables": list(map(asdict, tables))}
        print_json({"release": release.id, "previous": live, **asdict(found), "pruned": pruned, "plan": planned})


def rollback(to: Destination, wanted: str | None, as_json: bool) -> None:
    store = to.store()
    release, live = store.rollback_target(wanted), store.live()
    found = diff_releases(_documents(store, live), _documents(store, release))
    store.roll_back(release)
    _report(f"Release {release} is live again in {store.folder.url('')}", found, [], as_json)
    if as_json:
        print_json({"release": release, "previous": live, **asdict(found)})


def releases(to: Destination, as_json: bool) -> None:
    store = to.store()
    history = [{"release": switch.release, "by": switch.kind, "at": at} for switch, at in store.history().items()]
    if as_json:
        print_json({"releases": history})
    elif history:
        rows = (
            (switch.release, f"{at:%Y-%m-%d %H:%M:%S %Z}", switch.kind, Text("" if index else "live", "green"))
            for index, (switch, at) in enumerate(store.history().items())
        )
        console(stderr=False).print(grid(["release", "since", "by", ""], rows))
    else:
        print(f"Nothing has been deployed to {store.folder.url('')}")


def _documents(store: ReleaseStore, release: str | None) -> tuple[Document, Document]:
    return (store.document(release, MANIFEST_FILE), store.document(release, CONTENTS_FILE)) if release else ({}, {})


def _several_machines(project: Project, target: str) -> str | None:
    if "://" in target:
        return "an Airflow that reads its DAGs from a bucket usually runs on several"
    queues = {table.queue for table in project.tables.values() if table.queue}
    return f"its tables go to the workers of {listed(sorted(queues))}" if len(queues) > 1 else None


def _notes(project: Project) -> list[str]:
    notes = []
    if project.runs_locally:
        notes.append(f"The warehouse is a DuckDB file, so tasks must run on one machine, which has {project.root}.")
    if kept := [name for name, table in project.tables.items() if table.own_files and not table.on_change]:
        notes.append(f"The files of {listed(kept)} are part of the release: new ones arrive only by another deploy.")
    if any((project.root / OWN_DAGS).rglob("*.py")):
        notes.append(f"The hand-written DAGs in {OWN_DAGS}/ are not part of a release. Ship them as your other DAGs.")
    return [*notes, *deploy_notes(project)]


def _report(headline: str, found: ReleaseDiff, notes: list[str], as_json: bool) -> None:
    out = console(stderr=as_json)
    out.print(headline)
    styles = {"added": "green", "changed": "yellow", "adjusted": "cyan", "removed": "red", "files": "dim"}
    for kind, names in asdict(found).items():
        for name in names:
            out.print(Text.assemble((f"  {'file' if kind == 'files' else kind:<10}", styles[kind]), name))
    if found.changed:
        notes = [*notes, "Changed tables are behind until their next tick, or `downwind rebuild`."]
    if found.removed:
        notes = [*notes, "Removed tables stay in the warehouse until `downwind prune --drop`."]
    for note in notes:
        out.print(note)
