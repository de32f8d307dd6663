"""Printing. Users' text is never read as markup."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from downwind.errors import DownwindError, InvalidProjectError, Problem

STYLES = {
    "published": "green",
    "checked": "green",
    "current": "green",
    "failed": "bold red",
    "late": "bold red",
    "recovered": "green",
    "warned": "yellow",
    "blocked": "yellow",
    "behind": "yellow",
    "waiting": "cyan",
    "succeeded": "green",
    "running": "blue",
    "retrying": "yellow",
    "paused": "yellow",
}

_WARNINGS_SHOWN = 3

Cell = str | Text


def console(*, stderr: bool) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, default=lambda moment: moment.isoformat()))


def print_problems(problems: Iterable[Problem]) -> None:
    out = console(stderr=True)
    for problem, *alike in _folded(problems):
        first, newline, rest = str(problem).partition("\n")
        out.print(Text.assemble((first, "yellow" if problem.severity == "warning" else "red"), newline, rest))
        if alike:
            files = list(dict.fromkeys(own.file or "" for own in alike))
            some = ", ".join(files[:_WARNINGS_SHOWN]) + (", …" if files[_WARNINGS_SHOWN:] else "")
            out.print(f"  and {len(alike):,} more like it, in {some} (`--json` has them all)", style="dim")


def _folded(problems: Iterable[Problem]) -> Iterator[list[Problem]]:
    """Many warnings that differ only in their names and numbers are one, so that they do not bury the errors."""
    groups: dict[object, list[Problem]] = {}
    for number, problem in enumerate(problems):
        kind = re.sub(r"`[^`]*`|\d+", "", problem.message) if problem.severity == "warning" else number
        groups.setdefault(kind, []).append(problem)
    for group in groups.values():
        yield from [group] if len(group) > _WARNINGS_SHOWN else ([problem] for problem in group)


def report_error(error: DownwindError, as_json: bool) -> None:
    problems = error.problems
    print_problems(problems)
    if isinstance(error, InvalidProjectError):
        print(f"Nothing was done: {error}.", file=sys.stderr)
    if as_json:
        print_json({"error": error.problem.message, "problems": [asdict(problem) for problem in problems]})


def grid(header: Sequence[str], rows: Iterable[Sequence[Cell]], right: Iterable[int] = (), indent: int = 0) -> Text:
    """Columns lined up, one row to a line however narrow the terminal, so that the output can be searched."""
    lines = [[Text(name, "bold") for name in header], *([Text.assemble(cell) for cell in row] for row in rows)]
    widths = [max(cell_len(line[index].plain) for line in lines) for index in range(len(header))]
    right = set(right)
    for line in lines:
        for index, cell in enumerate(line):
            cell.align("right" if index in right else "left", widths[index])
    joined = [Text(" " * indent) + Text("  ").join(line) for line in lines]
    for text in joined:
        text.rstrip()
    return Text("\n").join(joined)


def records(rows: Sequence[dict[str, Any]], header: Sequence[str], *, widest: int, indent: int = 0) -> Text:
    numeric = [i for i, name in enumerate(header) if any(type(row[name]) in (int, float) for row in rows)]
    return grid(header, ([_cell(row[name], widest) for name in header] for row in rows), numeric, indent)


def _cell(value: Any, widest: int) -> Text:
    if value is None:
        return Text("NULL", "dim")
    # Escaped, so that a value cannot break the line or send codes to the terminal.
    text = value if isinstance(value, str) and value.isprintable() else json.dumps(value, ensure_ascii=False)
    return Text(text if len(text) <= widest else f"{text[: widest - 1]}…")


def named(entry: dict[str, Any], env: str | None) -> dict[str, Any]:
    """In JSON a table keeps its own name, whatever the environment. `relation` is its name in the warehouse."""
    return {**entry, "name": entry["name"].removeprefix(f"{env}_" if env else ""), "relation": entry["name"]}
