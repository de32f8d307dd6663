#!/usr/bin/env python3
"""Installs the pinned packages that a job needs into .venv, then runs the job. Needs only Python 3.11 or later.

python3 make.py example              build examples/shop through an embedded Airflow
python3 make.py quick [ARG...]       run the quick tests, which start no server; arguments go to pytest
python3 make.py test [ARG...]        run all the tests but the long ones
python3 make.py test-long [ARG...]   run the long tests: Celery, Spark, dbt, cloud stand-ins and more of Airflow
python3 make.py contract [ARG...]    run the warehouses' contract suite; on DOWNWIND_CONTRACT_WAREHOUSE, if that is set
python3 make.py lint                 ruff, mypy and import-linter
python3 make.py bench [ARG...]       run the benchmarks
python3 make.py lock                 pin requirements.lock to what .venv holds
"""

import ast
import hashlib
import json
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
LOCK = ROOT / "requirements.lock"
PYPROJECT = ROOT / "pyproject.toml"
PYTHON = VENV / "bin" / "python"
STAMP = VENV / "installed.json"
UV = "uv==0.13.15"

# tests/conftest.py groups the tests that share a server, and puts the longest groups first.
IN_PARALLEL = ["-n", "logical", "--maxprocesses=4", "--dist=loadgroup", "--no-loadscope-reorder"]
# Their tests start no server either, but make so many builds that `quick` would take three minutes.
BUILDING = ["auto", "bigquery", "changing", "console", "contract", "databases", "deploy", "producers", "rest", "runner"]
QUICK = ["-m", "not slow", *(f"--ignore=tests/{folder}" for folder in BUILDING)]
JOBS = {
    "example": [["downwind", "up", "--once", "--project", "examples/shop"]],
    "quick": [["pytest", *QUICK, "-n", "logical", "--maxprocesses=4", "--dist=worksteal"]],
    "test": [["pytest", "-m", "not long", *IN_PARALLEL]],
    "test-long": [["pytest", "-m", "long", *IN_PARALLEL]],
    "contract": [["pytest", "tests/contract"]],
    "lint": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports", "--no-logo"]],
    "bench": [["python", "benchmarks/run.py"]],
}


def requirements(job):
    """What the job needs besides Downwind itself."""
    import tomllib  # Imported here, so that an older Python gets as far as the message in `main`.

    if job == "example":
        return set()
    dev = tomllib.loads(PYPROJECT.read_text())["project"]["optional-dependencies"]["dev"]
    # Spark is larger than all the rest together, and only the long tests use it.
    return {each for each in dev if job == "test-long" or not each.startswith("pyspark")}


def installed():
    """The requirements that .venv holds, or None if it was made for other pins or in another folder."""
    stamp = json.loads(STAMP.read_text()) if STAMP.exists() else {}
    return set(stamp["requirements"]) if stamp.get("inputs") == inputs_hash() else None


def inputs_hash():
    return hashlib.sha256(LOCK.read_bytes() + PYPROJECT.read_bytes() + bytes(ROOT) + UV.encode()).hexdigest()


def uv_environment():
    """uv reads none of pip's settings, so it is told of the package index and certificates that pip uses."""
    listed = subprocess.run([PYTHON, "-m", "pip", "config", "list"], check=True, capture_output=True, text=True).stdout
    pip = {key: ast.literal_eval(value) for key, _, value in (line.partition("=") for line in listed.splitlines())}
    found = {"UV_SYSTEM_CERTS": "true"}
    for section in ("global", "install", ":env:"):
        for setting, variable in {"index-url": "UV_INDEX_URL", "cert": "SSL_CERT_FILE"}.items():
            if value := pip.get(f"{section}.{setting}"):
                found[variable] = value
    return {**found, **os.environ}


def install(message, command, environment=None):
    print(message, file=sys.stderr, flush=True)
    subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=sys.stderr)


def set_up(job):
    present, wanted = installed(), requirements(job)
    if present is not None and wanted <= present:
        return
    if present is None:
        print("Creating .venv", file=sys.stderr, flush=True)
        venv.create(VENV, with_pip=True, symlinks=True)
        install("Installing uv, which installs the rest", [PYTHON, "-m", "pip", "install", "--quiet", UV])
    command = [VENV / "bin" / "uv", "pip", "install", "--python", PYTHON, "--constraint", LOCK.name, "--editable", "."]
    what = "Downwind, Airflow and the tools for working on them" if wanted else "Downwind and Airflow"
    # The example uses a small part of what is installed, so it compiles modules as it imports them.
    options = ["--compile-bytecode"] if wanted else []
    install(f"Installing {what}", [*command, *options, *sorted(wanted)], uv_environment())
    STAMP.write_text(json.dumps({"inputs": inputs_hash(), "requirements": sorted(wanted | (present or set()))}))


def lock():
    if not STAMP.exists() or not requirements("test-long") <= set(json.loads(STAMP.read_text())["requirements"]):
        sys.exit(".venv lacks some of the packages to pin. Install them with `python3 make.py test-long --version`.")
    excluded = ["--exclude-editable", "--exclude=pip", "--exclude=setuptools", "--exclude=uv"]
    freeze = subprocess.run(
        [PYTHON, "-m", "pip", "list", "--format=freeze", *excluded], check=True, capture_output=True
    )
    LOCK.write_bytes(freeze.stdout)


def main(job="", *arguments):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Downwind needs Python 3.11 or later.")
    if job == "lock":
        return lock()
    if job not in JOBS:
        sys.exit(__doc__)
    # Otherwise each of Airflow's processes would compile every module that it imports.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    set_up(job)
    os.chdir(ROOT)
    # For commands that are later run from .venv with that variable set.
    subprocess.run([PYTHON, "-m", "compileall", "-q", "src"], check=True)
    *first, last = [[str(VENV / "bin" / program), *rest] for program, *rest in JOBS[job]]
    for command in first:
        subprocess.run(command, check=True)
    # Replacing this process leaves Ctrl-C and the exit code to the job itself.
    return os.execv(last[0], [*last, *arguments])


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
