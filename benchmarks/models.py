"""A project of models: in one process beside bare DuckDB and dbt, and in Airflow beside no-op DAGs and Cosmos."""

import itertools
import json
import re
import shutil
import statistics
import subprocess
import sys
import time

from peers import program
from timing import DOWNWIND, HERE, compare, measure, show

from downwind.deploy.deployment import deployed
from downwind.deploy.once import Once
from downwind.loading import load
from downwind.runner.context import BuildContext

BARE = [sys.executable, HERE / "bare_duckdb.py", "models"]
# Each measurement starts by deleting .downwind, so this has to parse the project every time.
FIRST_RUN = ["env", "XDG_CACHE_HOME=.downwind", DOWNWIND, "run"]


def write_models(folder, workload, layers=7):
    subprocess.run([sys.executable, workload, folder, str(layers)], check=True)
    graph = subprocess.run([DOWNWIND, "graph", "--json"], cwd=folder, check=True, capture_output=True).stdout
    (folder / "graph.json").write_bytes(graph)
    return len(json.loads(graph)["tables"])


def write_dbt_project(folder):
    """The same SQL, with `unique` and `not_null` for each key."""
    project = folder / "dbt"
    (project / "models").mkdir(parents=True)
    shutil.copytree(folder / "data", project / "seeds")
    names = []
    for path in sorted(folder.glob("tables/m/*.sql")):
        sql = re.sub(r"\b(?:m|raw)\.(\w+)", r"{{ ref('\1') }}", path.read_text().partition("*/")[2])
        (project / "models" / path.name).write_text(sql)
        names.append(path.stem)
    key = [{"name": "id", "data_tests": ["unique", "not_null"]}]
    output = {"type": "duckdb", "path": str(folder / "peer.duckdb"), "threads": 4}
    files = {
        "dbt_project.yml": {"name": "bench", "profile": "bench", "models": {"+materialized": "table"}},
        "profiles.yml": {"bench": {"target": "bench", "outputs": {"bench": output}}},
        "models/schema.yml": {"version": 2, "models": [{"name": name, "columns": key} for name in names]},
    }
    for name, content in files.items():
        (project / name).write_text(json.dumps(content))
    places = ["--project-dir", project, "--profiles-dir", project]
    # So dbt has parsed the project before it is timed, as it usually has.
    subprocess.run([program("dbt", "dbt"), "--quiet", "parse", *places], check=True)
    return [program("dbt", "dbt"), "build", *places]


def write_unchanged(folder, options, layers=7):
    """The dbt project, and a Downwind project that is nothing but that. Returns its folder, and dbt's command."""
    write_models(folder, options.workload, layers)
    build, ours = write_dbt_project(folder), folder / "unchanged"
    command = [DOWNWIND, "init", ours, "--dbt", folder / "dbt", "--dbt-executable", build[0]]
    subprocess.run(command, check=True, capture_output=True)
    return ours, build


def bench_dbt_project(folder, options):
    """Both start with no warehouse. dbt has always parsed the project before, and Downwind only for the later run."""
    ours, build = write_unchanged(folder, options)
    run = ["env", f"XDG_CACHE_HOME={ours / '.downwind'}", DOWNWIND, "run", "--project", ours]
    rounds = []
    for _ in range(options.repeats):
        shutil.rmtree(ours / ".downwind", ignore_errors=True)
        rounds.append([measure(command, folder) for command in (run, run, build)])
    first, later, peer = (
        [statistics.median(each) for each in zip(*own, strict=True)] for own in zip(*rounds, strict=True)
    )
    show("the first run of a dbt project", first, "dbt build", peer)
    show("a later run", later, "dbt build", peer)


def parsed(folder):
    """`run`, on a project that it has seen before."""
    command = ["env", f"XDG_CACHE_HOME={folder / 'cache'}", DOWNWIND, "run"]
    measure(command, folder)
    return command


def bench_run(folder, options):
    tables = write_models(folder, options.workload)
    for title, command in {"first run": FIRST_RUN, "run": parsed(folder)}.items():
        compare(f"{title}, {tables} tables", command, "bare DuckDB", BARE, folder, options.repeats)


def bench_dbt(folder, options):
    tables = write_models(folder, options.workload)
    compare(f"run, {tables} tables", parsed(folder), "dbt build", write_dbt_project(folder), folder, options.repeats)


def bench_growth(folder, options):
    small, large = folder / "small", folder / "large"
    sizes = write_models(small, options.workload), write_models(large, options.workload, 70)
    for name, command in {"first run": FIRST_RUN, "bare DuckDB": BARE}.items():
        before, (seconds, memory), after = (measure(command, place) for place in (small, large, small))
        times = seconds / ((before[0] + after[0]) / 2)
        print(
            f"{name}, {sizes[1]:,} tables: {seconds:.1f} s, {memory:.0f} MB; {times:.1f} times {sizes[0]}", flush=True
        )


def bench_airflow(folder, options):
    tables = write_models(folder, options.workload)
    peer = [sys.executable, HERE / "noop_dags.py"]
    compare(f"up --once, {tables} tables", [DOWNWIND, "up", "--once"], "no-op DAGs", peer, folder, 1)


def through_airflow(project):
    """Seconds from the trigger to the last table. Starting Airflow would outweigh a graph this small."""
    context = BuildContext(load(project))
    with deployed(context.project, 0, None, clocks=False) as deployment:
        deployment.airflow.wait_for_scheduler()
        start = time.perf_counter()
        assert all(result.ok for result in Once(context, deployment.airflow).run())
        return time.perf_counter() - start


def bench_cosmos(folder, options):
    unchanged, _ = write_unchanged(folder, options, options.cosmos_layers)
    ours = {"Downwind's own models": through_airflow(folder), "the dbt project": through_airflow(unchanged)}
    for warehouse in folder.glob("peer.duckdb*"):
        shutil.rmtree(warehouse) if warehouse.is_dir() else warehouse.unlink()
    peer = [program("cosmos"), HERE / "cosmos_dags.py", program("dbt", "dbt"), *options.cosmos_modes]
    cosmos = json.loads(subprocess.run(peer, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)
    for (title, seconds), (mode, peer_seconds) in itertools.product(ours.items(), cosmos.items()):
        print(
            f"Airflow, {title}: {seconds:.1f} s; Cosmos, {mode}: {peer_seconds:.1f} s; "
            f"ratio {seconds / peer_seconds:.2f}",
            flush=True,
        )
