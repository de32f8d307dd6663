"""Every DAG and task in a set of files."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from downwind.doctor.code.interpreter import Interpreter
from downwind.doctor.code.sources import ModuleFinder, SourceFile, parse, shown
from downwind.doctor.code.trace import ParsedDag, ParsedTask, Trace
from downwind.doctor.code.values import Chain, Frame
from downwind.errors import DownwindError, Problem

Position = tuple[Path, int, int]

_TOO_DEEP = Problem("the file is nested too deeply", "split its longest expression into several statements")


def _position(frame: Frame) -> Position:
    return frame.source.path, frame.line, frame.node.col_offset


def _route(chain: Chain) -> tuple[Position, ...]:
    """The same for a DAG or task however its file came to be imported."""
    start = max((index + 1 for index, frame in enumerate(chain) if frame.is_import), default=0)
    return tuple(map(_position, chain[start:]))


class DagInventory:
    def __init__(self, files: Sequence[Path], editable: Sequence[Path]):
        self.dags: list[ParsedDag] = []
        self.tasks: list[ParsedTask] = []
        self.interpreters: dict[ParsedDag, Interpreter] = {}
        self.problems: list[Problem] = []
        self._editable = set(editable)
        self._sources = ModuleFinder()
        seen: set[tuple[Position, ...]] = set()
        for path in files:
            interpreter = Interpreter(self._sources)
            try:
                interpreter.importer.begin(parse(path))
            except (DownwindError, RecursionError) as error:
                problem = error.problem if isinstance(error, DownwindError) else _TOO_DEEP
                message = f"{problem.message}, so any sensor in it was not seen"
                self.problems.append(Problem(message, problem.fix, shown(path), problem.line, "warning"))
                continue
            dags = [dag for dag in interpreter.trace.dags if _route(dag.chain) not in seen]
            tasks = [task for task in interpreter.trace.tasks if _route(task.chain) not in seen]
            seen.update(_route(each.chain) for group in (dags, tasks) for each in group)
            self.dags += dags
            self.tasks += tasks
            self.interpreters |= dict.fromkeys(dags, interpreter)
        self._made_at = Counter(_position(each.call_site) for group in (self.dags, self.tasks) for each in group)
        self._named: dict[str | None, list[ParsedDag]] = {}
        for dag in self.dags:
            self._named.setdefault(dag.id, []).append(dag)

    def named(self, dag_id: str) -> list[ParsedDag]:
        return self._named.get(dag_id, [])

    def reread(self, dag: ParsedDag, edited: SourceFile) -> Trace:
        """What the file that led to a DAG would make, after an edit to it or to one that it imports."""
        interpreter = Interpreter(self._sources)
        interpreter.importer.unsaved[edited.path] = edited
        interpreter.importer.begin(dag.chain[0].source)
        return interpreter.trace

    def is_written_out(self, made: ParsedDag | ParsedTask) -> bool:
        """Whether editing the call that makes it would change nothing else."""
        return (
            made.once and self._made_at[_position(made.call_site)] == 1 and made.call_site.source.path in self._editable
        )


class NotConvertibleError(Exception):
    """Why a DAG keeps its sensors."""
