"""Follows imports into the user's own modules. Each is read once for each DAG file, as Airflow would import it."""

import ast
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from downwind.doctor.code.sources import ModuleFinder, SourceFile
from downwind.doctor.code.values import DEEPEST, UNKNOWN, External, Frame, Module, Namespace, Value

if TYPE_CHECKING:
    from downwind.doctor.code.interpreter import Interpreter


class Importer:
    def __init__(self, interpreter: "Interpreter", sources: ModuleFinder):
        self._interpreter, self.sources = interpreter, sources
        self.modules: dict[Path, Module] = {}
        # Edits that are not saved yet, which are read in place of their files.
        self.unsaved: dict[Path, SourceFile] = {}

    def begin(self, source: SourceFile) -> Namespace:
        source = self.unsaved.get(source.path, source)
        scope = Namespace(source, names={"__name__": source.path.stem})
        package = source.path.parent if source.path.name == "__init__.py" else None
        self.modules[source.path] = Module(package, scope, source.path.stem)
        self._interpreter.execute(source.tree.body, scope)
        return scope

    def member(self, module: Module, name: str, frame: Frame) -> Value:
        if module.scope and name in module.scope.names:
            return module.scope.names[name]
        if module.folder and (path := self.sources.inside(module.folder, name)):
            return self._load(path, f"{module.name}.{name}", frame)
        # A folder may only share its name with a library.
        return External(f"{module.name}.{name}")

    def import_modules(self, node: ast.Import, scope: Namespace) -> None:
        frame = Frame(scope.source, node, is_import=True)
        for alias in node.names:
            module, top = self._absolute(alias.name, frame), alias.name.partition(".")[0]
            if isinstance(module, External) or not module.scope:
                self._interpreter.trace.imports.append((alias.name, (*self._interpreter.chain, frame)))
            if not alias.asname and top != alias.name:
                module = External(top) if isinstance(module, External) else self._absolute(top, frame)
            scope.names[alias.asname or top] = module

    def import_from(self, node: ast.ImportFrom, scope: Namespace) -> None:
        frame, name = Frame(scope.source, node, is_import=True), node.module or ""
        module: Value = External(name or "?")
        if not node.level:
            module = self._absolute(name, frame)
        elif node.level <= len(parents := scope.source.path.parents):
            path = self.sources.inside(parents[node.level - 1], name)
            module = self._load(path, name, frame) if path else module
        for alias in node.names:
            if alias.name == "*" and isinstance(module, Module) and module.scope:
                scope.names |= {key: value for key, value in module.scope.names.items() if not key.startswith("_")}
                continue
            found = (
                self.member(module, alias.name, frame) if isinstance(module, Module) else module.then(f".{alias.name}")
            )
            scope.names[alias.asname or alias.name] = found
            if isinstance(found, External) and not node.level and not getattr(module, "scope", None):
                self._interpreter.trace.imports.append((found.path, (*self._interpreter.chain, frame)))

    def _absolute(self, name: str, frame: Frame) -> Module | External:
        path = self.sources.locate(name, frame.source.path.parent)
        if path is None or path == frame.source.path:
            return External(name)
        # Importing a.b.c runs the `__init__.py` of a and of a.b first.
        folder = path.parent if path.name == "__init__.py" else path
        for depth in reversed(range(name.count("."))):
            if (package := self.sources.inside(folder.parents[depth], "")) and package.suffix == ".py":
                self._load(package, name.rsplit(".", depth + 1)[0], frame)
        return self._load(path, name, frame)

    def _load(self, path: Path, name: str, frame: Frame) -> Module | External:
        if path.suffix != ".py":
            return Module(path, None, name)
        if path not in self.modules:
            source = self.sources.imported(path)
            if source is None or len(self._interpreter.chain) >= DEEPEST:
                return UNKNOWN
            # A file that is nested too deeply is a finding of its own, and not of those that import it.
            with self._interpreter.importing(frame), suppress(RecursionError):
                self.begin(source)
            self.modules[path].name = name
        return self.modules[path]
