"""Shows builds as they finish, for `run` and for `up --once`."""

import time
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import asdict, replace
from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from downwind.checks.check import SAMPLE_ROWS, CheckResult
from downwind.cli.output import STYLES, console, named, print_json, records
from downwind.errors import count
from downwind.runner.result import Result
from downwind.schedule.history import Load


class Reporter:
    def __init__(self, names: Collection[str], as_json: bool, env: str | None = None):
        self._as_json = as_json
        self._env = env
        self._out = console(stderr=as_json)
        self._width = max(map(len, names), default=0)
        self._started = time.monotonic()
        self._running: dict[str, None] = {}
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=self._out, transient=True, disable=not self._out.is_terminal)
        self._task = self._bar.add_task("", total=len(names))

    def started(self, name: str) -> None:
        self._running[name] = None
        if not self._bar.disable:
            self._bar.update(self._task, description=", ".join(list(self._running)))

    def follow(self, results: Iterable[Result]) -> list[Result]:
        seen = []
        if self._out.is_terminal:
            self._bar.start()
        try:
            for result in results:
                seen.append(result)
                self._running.pop(result.name, None)
                if not self._bar.disable:
                    self._bar.update(self._task, advance=1, description=", ".join(list(self._running)))
                    self._out.print(self._line(result))
                else:
                    # Rich takes as long over a line as a small table's check does.
                    print(self._line(result).plain, file=self._out.file, flush=True)
        finally:
            if self._out.is_terminal:
                self._bar.stop()
        return seen

    def finish(self, results: list[Result]) -> int:
        """Prints the details and the totals, and returns the exit code."""
        results, unbuilt = _with_live_checks(results)
        for result in [*results, *unbuilt]:
            self._explain(result)
        totals = ", ".join(f"{number} {status}" for status, number in Counter(r.status for r in results).items())
        checks = Counter(check.outcome for result in [*results, *unbuilt] for check in result.checks)
        judged = f"; {count(checks.total(), 'check')}: " + ", ".join(f"{n} {status}" for status, n in checks.items())
        seconds = time.monotonic() - self._started
        self._out.print(f"\n{count(len(results), 'table')}: {totals}{judged if checks else ''}; {seconds:.1f} s.")
        if self._as_json:
            others = [named({"name": own.name, "checks": list(map(asdict, own.checks))}, self._env) for own in unbuilt]
            tables = [named(_document(result), self._env) for result in results]
            print_json({"tables": tables, **({"also_checked": others} if others else {})})
        return int(bool(checks["failed"]) or any(result.problem or not result.ok for result in results))

    def _line(self, result: Result) -> Text:
        line = Text.assemble((f"{result.status:<9}", STYLES[result.status]), f"  {result.name:<{self._width}}  ")
        if result.blocked_by:
            line.append(f"by {', '.join(result.blocked_by)}", "dim")
        elif result.ok and (load := result.load):
            line.append(f"{count(load.rows_total or 0, 'row'):>14}")
            line.append(f"  {load.seconds:5.2f} s  {_how(load)}", "dim")
        line.rstrip()
        return line

    def _explain(self, result: Result) -> None:
        flagged = [check for check in result.checks if check.status != "passed"]
        if result.ok and any(check.status == "failed" for check in flagged):
            live = " failed a check that runs after its descendant, and so holds no table back."
            self._out.print(Text.assemble("\n", (result.name, STYLES["failed"]), live))
        elif result.ok and result.problem:
            self._out.print(f"\n{result.name} is published, but {result.problem}")
        elif result.problem:
            live = "." if result.bad_rows_are_live else ". The live table was not changed."
            self._out.print(Text.assemble("\n", (f"{result.name} failed", STYLES["failed"]), live))
            self._out.print(str(result.problem))
        elif flagged or result.notes:
            self._out.print(Text.assemble("\n", (result.name, "yellow"), *(f"\n  {note}" for note in result.notes)))
        for check in flagged:
            sample = check.sample[:SAMPLE_ROWS]
            shown = f" (the first {len(sample)})" if 0 < len(sample) < check.offenders else ""
            if len(flagged) > 1 or not result.problem or str(check.message) not in result.problem.message:
                self._out.print(f"  {check.name} {check.outcome}: {check.message}{shown}")
            elif shown:
                self._out.print(f"  offenders{shown}:")
            if sample:
                # A check with no `by` has an empty group in each row.
                names = [name for name in sample[0] if name != "group" or sample[0][name] != {}]
                self._out.print(records(sample, names, widest=32, indent=4))


def _with_live_checks(results: list[Result]) -> tuple[list[Result], list[Result]]:
    """Gives each check that read a descendant to its own table. The second list has the tables that were not built."""
    found: dict[str, dict[str, CheckResult]] = {}
    for result in results:
        for name, checks in result.live_checks.items():
            found.setdefault(name, {}).update({check.name: check for check in checks})
    built = [replace(result, checks=[*result.checks, *found.pop(result.name, {}).values()]) for result in results]
    return built, [Result(name, "checked", checks=list(checks.values())) for name, checks in found.items()]


def _how(load: Load) -> str:
    if load.refresh in (None, "full"):
        return f"auto, in full: {load.refresh_reason}" if load.load == "auto" else load.load
    done = f"{load.rows_read or 0:,} computed" if load.load == "auto" else f"{load.rows_written or 0:,} written"
    saved = f"; saved {count(load.rows_saved, 'row')}" if load.rows_saved and load.load == "auto" else ""
    if saved and (load.seconds_saved or 0) >= 0.1:
        saved += f" and {load.seconds_saved:.1f} s"
    return f"{load.load}, {'unchanged' if load.refresh == 'unchanged' else done}{saved}"


def nothing_to_build(reason: str, as_json: bool) -> int:
    console(stderr=as_json).print(f"Nothing to build: {reason}.")
    if as_json:
        print_json({"tables": []})
    return 0


def _document(result: Result) -> dict[str, Any]:
    load = result.load
    return {
        "name": result.name,
        "status": result.status,
        "rows": load and load.rows_total,
        "rows_read": load and load.rows_read,
        "rows_written": load and load.rows_written,
        "refresh": load and load.refresh,
        "refresh_reason": load and load.refresh_reason,
        "rows_saved": load and load.rows_saved,
        "seconds_saved": load and load.seconds_saved,
        "bytes_billed": load and load.bytes_billed,
        "warehouse_seconds": load and load.warehouse_seconds,
        "tick": load and load.tick,
        "checks": [{**check.for_log(), "sample": check.sample} for check in result.checks],
        "notes": result.notes,
        "error": result.problem and str(result.problem),
        "blocked_by": result.blocked_by,
        "dag_run_id": result.dag_run_id,
    }
