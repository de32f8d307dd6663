"""Everything that the rules may ask of one file."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from downwind.doctor.code.interpreter import Interpreter
from downwind.doctor.code.sources import ModuleFinder, SourceFile
from downwind.doctor.code.trace import ParsedTask, Trace
from downwind.doctor.code.values import Function, Instance, Partial, Value
from downwind.doctor.lint.settings import LintSettings

_ELSEWHERE = re.compile(r"\.task\.(kubernetes|docker|pyspark)")
_TEST_FILE = re.compile(r"test_\w+|\w+_test|conftest")
_MAKES_TASKS = re.compile(r"Sensor|DAG\(|TriggerDagRun")


@dataclass(eq=False)
class FileAnalysis:
    source: SourceFile
    settings: LintSettings
    major: int
    # What importing the file does.
    at_import: Trace
    # What its tasks do when they run.
    in_tasks: list[tuple[ParsedTask | None, Trace]] = field(default_factory=list)
    # Its functions that nothing was seen to call, which may build DAGs or run in tasks.
    uncalled: dict[tuple[Path, int], Trace] = field(default_factory=dict)

    @cached_property
    def _replaced(self) -> list[tuple[str, str]]:
        """The DAG and task ids that `migrate --import` listed at the end of the file."""
        replaced = []
        for node in self.source.tree.body:
            match node:
                case ast.Expr(ast.Call(ast.Name("replace_sensors"), [_, ast.Dict() as listing])):
                    with suppress(ValueError, TypeError):
                        replaced += [(dag, task) for dag, tasks in ast.literal_eval(listing).items() for task in tasks]
        return replaced

    def is_replaced(self, task: ParsedTask) -> bool:
        """Whether a sensor no longer polls. An id that cannot be read may be any of those listed."""
        dag_id = task.dag.id if task.dag else None
        return task.waits_for_a_dag and any(
            dag_id in (None, dag) and task.id in (None, id) for dag, id in self._replaced
        )

    @property
    def is_for_airflow(self) -> bool:
        """Scripts and tests are often kept beside DAGs, and Airflow never imports those."""
        libraries = {name.partition(".")[0] for name, _ in self.at_import.imports}
        own = {name.partition(".")[0] for name, chain in self.at_import.imports if len(chain) == 1}
        uses_airflow = "airflow" in own or ("airflow" in libraries and "airflow" in self.source.text.lower())
        is_a_test = _TEST_FILE.fullmatch(self.source.path.stem)
        return bool(self.at_import.dags or (uses_airflow and not is_a_test)) and not own & {"pytest", "unittest"}


class Analyzer:
    def __init__(self, settings: LintSettings, major: int):
        self._settings, self._major = settings, major
        self._sources = ModuleFinder(settings.import_paths)
        self._followed: set[object] = set()
        # The functions that some file was seen to call.
        self.called: set[tuple[Path, int]] = set()

    def analyze(self, source: SourceFile) -> FileAnalysis:
        interpreter = Interpreter(self._sources)
        interpreter.importer.begin(source)
        analysis = FileAnalysis(source, self._settings, self._major, interpreter.trace)
        if not analysis.is_for_airflow:
            return analysis
        self.called.update(interpreter.trace.entered)
        analysis.in_tasks += self._follow_tasks(interpreter, interpreter.trace)
        pending = [function for function in interpreter.trace.functions if function.scope.source is source]
        for function in pending:
            wanted = interpreter.trace.dags or _MAKES_TASKS.search(source.code(function.node))
            if (
                wanted
                and function.key not in self.called
                and function.key not in analysis.uncalled
                and not function.owner
            ):
                analysis.uncalled[function.key] = trace = interpreter.follow(function)
                pending += [inner for inner in trace.functions if inner.scope.source is source]
                analysis.in_tasks += self._follow_tasks(interpreter, trace)
        return analysis

    def _follow_tasks(self, interpreter: Interpreter, trace: Trace) -> Iterator[tuple[ParsedTask, Trace]]:
        for task in trace.tasks:
            if (identity := _identity(task.code)) and identity not in self._followed:
                self._followed.add(identity)
                work = interpreter.follow(task.code)
                self.called.update(work.entered)
                if not _ELSEWHERE.search(task.path):
                    yield task, work


def function_of(code: Value) -> Function | None:
    while isinstance(code, Partial):
        code = code.callee
    return code if isinstance(code, Function) else None


def _identity(code: Value) -> object:
    """Many tasks share one function, which need be read only once. A wrapper differs by what it wraps."""
    if not (code := function_of(code)):
        return None
    if isinstance(code.receiver, Instance):
        return code.key, code.receiver.of.node.name
    closed_over = code.scope.names.values() if code.scope.parent else ()
    return code.key, frozenset(value.key for value in closed_over if isinstance(value, Function))
