"""The examples that test_pages.py does not run, each given to the code that would read it."""

import ast
import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
import types

import pytest
import yaml
from typer.main import get_command

from downwind import workflows
from downwind.cli.app import app
from downwind.doctor.lint.settings import settings_for
from downwind.project.document import parse_yaml
from downwind.project.settings import ModelSettings, ProjectSettings, SourceSettings
from downwind.workflows.operators.registered import from_document, shipped
from downwind.workflows.registry import installed
from downwind.workflows.testing import RefusedError, expand
from support.pages import DOCS, PAGES, blocks
from support.workflows import PLUGIN, install_plugins

PLUGINS = DOCS / "plugins.md"
SHARED = {
    "macros/example.sql" if "create macro" in block.text else "checks/at_least.sql": block.text
    for block in blocks("sql", pages=[DOCS / "macros.md"])
    if "create macro" in block.text or "$table" in block.text
}
OPERATORS = DOCS / "workflow-operators.md"
COMMANDS = get_command(app)


def each(*languages, pages=PAGES):
    run = {block.page for block in blocks("console")}
    found = [block for block in blocks(*languages, pages=pages) if not (block.file and block.page in run)]
    return pytest.mark.parametrize("block", found, ids=str)


@pytest.fixture
def shop(project):
    """Has the tables and connections that the examples name."""
    project.write(
        "downwind.yml", "name: shop\nconnections: {shop_db: 'postgresql://db/shop'}\nvars: {start: 1, regions: [a]}"
    )
    for name in ("raw.orders", "raw.order_items", "raw.customers", "dim.customer", "dim.product"):
        project.source(name, "a.csv")
    for file, text in SHARED.items():
        project.write(file, text)
    return project


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    for path in install_plugins(tmp_path):
        monkeypatch.syspath_prepend(path)
    installed.cache_clear()
    yield installed()
    installed.cache_clear()


@each("yaml", pages=[page for page in PAGES if page != OPERATORS])
def test_yaml(shop, block):
    # A list alone is one of checks.
    text = f"checks:\n{block.text}" if block.text.lstrip().startswith("- ") else block.text
    keys = set(parse_yaml(text, "example.yml").data)
    if keys & {"dbt", "models"}:
        # Reading these as a project would start dbt.
        written = parse_yaml(text, "example.yml").data
        own = [model["config"]["meta"]["downwind"] for model in written.get("models", ())]
        assert all(map(ModelSettings.model_validate, own)) if own else ProjectSettings.model_validate(written).dbt
        return
    if "expect" in keys:
        shop.model("fact.orders", "from raw.orders")
        shop.model("summary.daily_sales", "select day, sum(amount) as revenue from fact.orders group by day")
        shop.write("tests/example.yml", text)
        assert [test["status"] for test in shop.json("test")["tests"]] == ["passed"]
    elif keys & set(ProjectSettings.model_fields) - set(SourceSettings.model_fields):
        shop.write("downwind.yml", block.text if "name" in keys else f"name: shop\n{block.text}")
    else:
        shop.write("tables/fact/orders.yml", text if "from" in keys else f"from: {{files: a.csv}}\n{text}")
    assert shop.errors() == []


@each("yaml", pages=[OPERATORS])
def test_registrations(block):
    assert from_document(yaml.safe_load(block.text), shipped()).step_type().options.model_json_schema()


@each("sql")
def test_models(shop, block):
    if block.text not in SHARED.values():
        shop.write("tables/fact/orders.sql", block.text)
    assert shop.errors() == []


@each("json")
def test_workflows(plugins, block):
    document = json.loads(block.text)
    if "errors" not in document:
        assert expand(document)
        return
    with pytest.raises(RefusedError, match=re.escape(document["errors"][0]["message"])):
        expand({"name": "a", "steps": [{"id": "a", "type": "wait", "with": {"seconds": 1}, "retrys": 1}]})


@each("toml")
def test_toml(tmp_path, block):
    document = tomllib.loads(block.text)
    if "project" in document:
        real = tomllib.loads((PLUGIN / "pyproject.toml").read_text())
        assert document["project"]["entry-points"] == real["project"]["entry-points"]
    else:
        (tmp_path / "pyproject.toml").write_text(block.text)
        assert settings_for(tmp_path).file == tmp_path / "pyproject.toml"


@each("sh")
def test_commands_take_the_options_that_are_shown(block):
    for line, _ in block.commands():
        for text in re.findall(r"(?:^|&& |\| )(?:\w+=\S+ )*downwind (.*?)(?= &&| \||$)", line):
            command, words = COMMANDS, shlex.split(text, comments=True)
            while hasattr(command, "commands") and not words[0].startswith("-"):
                command = command.commands[words.pop(0)]
            # This reads the arguments, and runs nothing.
            command.make_context("downwind", words)


def test_the_plugins_page_works_as_one_package(tmp_path, monkeypatch):
    module = types.ModuleType("page")
    vars(module).update({name: getattr(workflows, name) for name in workflows.__all__})
    monkeypatch.setitem(sys.modules, "page", module)
    info = tmp_path / "page-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: page\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[downwind.handlers]\nreport = page:Reports\n[downwind.steps]\ncount_words = page:CountWords\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    installed.cache_clear()
    try:
        for block in blocks("python", pages=[PLUGINS]):
            # The sandbox starts an Airflow; the example package's own tests use it.
            body = [node for node in ast.parse(block.text).body if not isinstance(node, ast.With)]
            exec(compile(ast.Module(body, []), str(block), "exec"), vars(module))
    finally:
        installed.cache_clear()


# What the shorter examples take as given.
GIVEN = """
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, Asset, Variable, task
Variable.get = str
copy_orders = task(lambda: 1, task_id="copy_orders")
"""


@pytest.mark.slow
def test_dags_and_functions_import(tmp_path):
    # The lint page's DAG calls a server when it is imported, which is the fault that it shows.
    found = blocks("python", pages=[page for page in PAGES if page not in (PLUGINS, DOCS / "lint.md")])
    script = "".join(f"exec(compile({GIVEN + block.text!r}, {str(block)!r}, 'exec'), {{}})\n" for block in found)
    environment = {**os.environ, "AIRFLOW_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-"], input=script, text=True, capture_output=True, env=environment)
    assert done.returncode == 0, done.stderr
    assert len(found) >= 5
