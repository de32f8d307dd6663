"""Gives each of dbt's data tests, constraints and freshness rules to a table, as a check."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from downwind.errors import Problem
from downwind.project.check_settings import DeclaredCheck
from downwind.project.dbt.description import Description
from downwind.project.dbt.tables import Described, Relations
from downwind.project.table_file import ParsedTable


class TestPlacer:
    __test__ = False

    def __init__(self, description: Description, relations: Relations, tables: Mapping[str, ParsedTable]):
        self._description, self._relations, self._tables = description, relations, tables
        self._readers: dict[str, list[str]] = defaultdict(list)
        """For a source or an ephemeral model, the tables that read it."""
        for node in description["nodes"]:
            if (name := relations.name(node["id"])) and name in tables:
                for parent in (*node["parents"], *node["inlined"]):
                    self._readers[parent].append(name)
        self._depths: dict[str, int] = {}

    def place(self, stale_sources: str) -> Iterator[Problem]:
        for node in self._description["nodes"]:
            for item in _constraints(node, self._relations.name(node["id"]) or ""):
                self._add(self._holders(node["id"]), item, ())
        for rule in self._description["freshness"]:
            self._add_freshness(rule, stale_sources)
        for test in self._description["tests"]:
            yield from self._relations.rendering_problem(test)
            reads = self._relations.read_by(test)
            holders = self._holders(test["attached"]) if test["attached"] else []
            holders = (
                holders or self._last_of(reads) or [own for name in test["parents"] for own in self._readers[name]]
            )
            if holders:
                self._add(holders, self._item(test, reads), reads)
            else:
                message = f"the test `{test['name']}` is not run, as no table is built from what it reads"
                yield Problem(message, "run it with `dbt test`", self._relations.path(test["file"]), None, "warning")

    def _holders(self, node_id: str) -> list[str]:
        """What is not one of our tables is checked before each table that reads it, as `dbt build` would."""
        name = self._relations.name(node_id)
        return [name] if name and name in self._tables else self._readers[node_id]

    def _last_of(self, reads: Iterable[str]) -> list[str]:
        own = [name for name in reads if name in self._tables]
        return [max(own, key=lambda name: (self._depth(name), name))] if own else []

    def _depth(self, name: str) -> int:
        pending = [name]
        while pending:
            self._depths.setdefault(pending[-1], 0)
            inputs = self._tables[pending[-1]].table.query_reads
            if unknown := next((other for other in inputs if other not in self._depths), None):
                pending.append(unknown)
            else:
                self._depths[pending.pop()] = 1 + max((self._depths[other] for other in inputs), default=0)
        return self._depths[name]

    def _item(self, test: Described, reads: Iterable[str]) -> dict[str, Any]:
        item = {"name": test["name"], "severity": "warn" if test["severity"] == "warn" else "error"}
        if "plain" in test:
            return {**item, **test["plain"]}
        rendered = self._relations.portable(test.get("rendered", {}))
        settings = {key: test[key] for key in ("id", "warn_if", "error_if", "fail_calc", "limit")}
        settings |= {"sql": rendered.get("sql", "").strip() or None, "file": self._relations.path(test["file"])}
        settings["blocks"] = item["severity"] == "error"
        if test.get("column") and self._relations.name(test["attached"]) in self._tables:
            settings["column"] = test["column"]
        if late := test.get("late"):
            settings |= {"late": late, "definition": test["definition"]}
        return {**item, "dbt": {**settings, "reads": sorted(name for name in reads if name in self._tables)}}

    def _add_freshness(self, rule: Described, stale_sources: str) -> None:
        ages = {key: f"{rule[key]}s" for key in ("warn_after", "error_after") if key in rule}
        name = self._relations.name(rule["source"])
        blocks = stale_sources == "error" and "error_after" in ages
        item: dict[str, Any] = {"name": f"freshness_{rule['name']}", "severity": "error" if blocks else "warn"}
        if name in self._tables and rule["field"].isidentifier() and not rule["filter"]:
            item["freshness"] = {"column": rule["field"], **ages}
        else:
            where = f"\nwhere {rule['filter']}" if rule["filter"] else ""
            query = self._relations.portable(f"select max({rule['field']}) as loaded_at from {rule['relation']}{where}")
            item["dbt"] = {"id": rule["source"], "sql": query, "freshness": {"column": "loaded_at", **ages}}
        self._add(self._holders(rule["source"]), item, ())

    def _add(self, holders: Iterable[str], item: dict[str, Any], reads: Iterable[str]) -> None:
        check = DeclaredCheck.read(item)
        for name in dict.fromkeys(holders):
            parsed = self._tables[name]
            table = parsed.table
            new = set(reads) - {name, *table.reads, *table.external}
            parsed.read_at |= dict.fromkeys(new, 1)
            update: dict[str, Any] = {"checks": (*table.checks, check)}
            if new:
                update["reads"] = tuple(sorted({*table.reads, *(new & self._tables.keys())}))
                update["external"] = tuple(sorted({*table.external, *(new - self._tables.keys())}))
                update["checks_only"] = tuple(sorted({*table.checks_only, *new}))
            parsed.table = table.model_copy(update=update)


def _constraints(node: Described, name: str) -> Iterator[dict[str, Any]]:
    """Those of a contract that the warehouse would enforce. dbt makes them itself for a node that it runs."""
    for constraint in () if node["by_dbt"] else node["constraints"]:
        kind, columns = constraint["type"], [column.strip('"`') for column in constraint["columns"]]
        label = "_".join([kind, node["name"], *columns])
        if kind in ("not_null", "primary_key") and columns:
            yield {"name": label if kind == "not_null" else f"{label}_not_null", "not_null": columns}
        if kind in ("unique", "primary_key") and columns:
            yield {"name": label, "unique": columns}
        if kind == "check" and constraint["expression"]:
            own = ".".join(f'"{part}"' for part in name.split("."))
            query = f"select * from {own} where not ({constraint['expression']})"
            yield {"name": label, "dbt": {"id": node["id"], "sql": query}}
