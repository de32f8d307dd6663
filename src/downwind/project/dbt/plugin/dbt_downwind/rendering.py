"""Has dbt render a node, and notes each thing that it used which may differ from one build to the next."""

from __future__ import annotations

import datetime
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import dbt.compilation
from dbt.adapters.factory import get_adapter, get_adapter_package_names
from dbt.artifacts.schemas.results import RunStatus
from dbt.artifacts.schemas.run import RunResult
from dbt.clients.jinja import get_rendered
from dbt.context.providers import generate_runtime_model_context
from dbt.hooks import get_hook_dict
from dbt.selected_resources import set_selected_resources

from .warehouse import NoWarehouse, Relay

_CLOCK = "it reads the clock"
_OF_THE_RUN = ("run_started_at", "invocation_id", "thread_id", "invocation_args_dict", "dbt_metadata_envs")
_SHORTEST_SECRET = 6
_WORD = re.compile(r"\w+")


class _Watched:
    """Stands for a value, and tells when it is used. Jinja looks a name up even in a branch that it does not take."""

    def __init__(self, value: Any, used: Callable[[], None]):
        self.__value, self.__used = value, used

    def __getattr__(self, name: str) -> Any:
        self.__used()
        return getattr(self.__value, name)


def _forwarding(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: self.__getattr__(name)(*arguments)


for _method in ("str", "repr", "format", "iter", "len", "getitem", "contains", "add", "sub", "rsub", "eq", "lt", "gt"):
    setattr(_Watched, f"__{_method}__", _forwarding(f"__{_method}__"))


class _Flags:
    def __init__(self, flags: Any, renderer: Renderer):
        self._flags, self._renderer = flags, renderer

    def __getattr__(self, name: str) -> Any:
        if name != "FULL_REFRESH":
            return getattr(self._flags, name)
        self._renderer.note("it asks whether this is a full refresh")
        return bool(self._renderer.request.get("full_refresh"))


class Renderer:
    def __init__(self, task: Any, ask: Callable[..., Any]):
        self.task, self.config, self.manifest, self.ask = task, task.config, task.manifest, ask
        self.adapter = get_adapter(self.config)
        self.internal_packages = set(get_adapter_package_names(self.adapter.type()))
        self.request: dict[str, Any] = {}
        self.has_warehouse = self.incremental = self.is_volatile = self.uses_graph = False
        self.late: str | None = None
        """The first reason that was found."""
        self.seen: list[str] = []
        """Text that names what it asked about."""
        self.fixed: dict[str, Any] = {}
        """What a first build's rows come from, if that was rendered before anything made the node late."""
        self.questions = 0
        """How often a rendering has wanted the warehouse and gone without."""
        self.relay = Relay(self)
        self._compiler = dbt.compilation.Compiler(self.config)
        self._ephemeral = [node for node in self.manifest.nodes.values() if node.is_ephemeral_model]
        relations = [node for node in self.manifest.nodes.values() if node.is_refable and not node.is_ephemeral_model]
        self._schemas = [(node, node.schema) for node in [*relations, *self.manifest.sources.values()]]
        set_selected_resources({node.unique_id for node in relations})
        self._modules = self._watched_modules()
        dbt.compilation.generate_runtime_model_context = lambda node, *_: self.context(node)

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that dbt read while it parsed."""
        return {**self.config.project_env_vars, **self.manifest.env_vars}

    def begin(self, request: dict[str, Any]) -> None:
        self.request = request
        self.has_warehouse, self.incremental = request["do"] != "describe", bool(request.get("incremental"))
        self.forget()
        self.uncompile(*self._ephemeral)
        self.adapter.cache.clear()
        moved = request.get("schemas", {})
        for node, schema in self._schemas:
            node.schema = moved.get(f"{schema}.{node.identifier}".lower(), schema)

    def forget(self) -> None:
        """Before another node. What an ephemeral model gave stands, unless that may have to be noted again."""
        if self.late or self.uses_graph:
            self.uncompile(*self._ephemeral)
        self.late, self.seen, self.fixed, self.uses_graph = None, [], {}, False
        self.is_volatile = False

    def note(self, reason: str, text: str = "") -> None:
        self.late = self.late or reason
        self.seen.append(text)

    def note_volatile(self, reason: str) -> None:
        self.is_volatile = True
        self.note(reason)

    def parents_of(self, node: Any) -> tuple[list[str], list[str]]:
        """What it reads, itself or through ephemeral models; and those models."""
        stored, inlined = set(), set()
        pending = list(node.depends_on_nodes)
        while pending:
            name = pending.pop()
            parent = self.manifest.nodes.get(name)
            if parent is None or not parent.is_ephemeral_model:
                stored.add(name)
            elif name not in inlined:
                inlined.add(name)
                pending += parent.depends_on_nodes
        return sorted(stored), sorted(inlined)

    def code_of(self, node: Any) -> list[str]:
        """Its own, its hooks', and that of the ephemeral models and the macros that it may use."""
        hooks = [*getattr(node.config, "pre_hook", ()), *getattr(node.config, "post_hook", ())]
        arguments = getattr(getattr(node, "test_metadata", None), "kwargs", "")
        texts = [node.raw_code, str(arguments), *(hook.sql for hook in hooks)]
        texts += [self.manifest.nodes[name].raw_code for name in self.parents_of(node)[1]]
        found: set[str] = set()
        pending = set(_WORD.findall(" ".join(texts))) & self._macros.keys()
        while pending:
            found |= pending
            pending = {word for name in pending for word in self._macros[name][1]} - found
        return [*texts, *(self._macros[name][0] for name in sorted(found))]

    @cached_property
    def _macros(self) -> dict[str, tuple[str, set[str]]]:
        """For each name, the text of all that it may dispatch to, and the names in that. dbt's own are left out."""
        texts: dict[str, str] = defaultdict(str)
        for _, macro in sorted(self.manifest.macros.items()):
            if macro.package_name not in self.internal_packages:
                for name in {macro.name, macro.name.split("__", 1)[-1]}:
                    texts[name] += macro.macro_sql
        return {name: (text, set(_WORD.findall(text)) & texts.keys()) for name, text in texts.items()}

    def may_read_the_run(self, node: Any) -> bool:
        texts = [*self.code_of(node), str(self.config.vars.to_dict()), str(self.config.cli_vars)]
        return self.may_read_results(node) or any(name in text for text in texts for name in _OF_THE_RUN)

    def may_read_results(self, node: Any) -> bool:
        return "on-run-end" in node.tags and any("results" in text for text in self.code_of(node))

    def note_variables_in(self, text: str) -> bool:
        """A value that reached the text through dbt's settings may be a secret. Those in tables' names are not."""
        names = {str(part) for node, schema in self._schemas for part in (node.database, schema, node.identifier)}
        for name, value in self.variables.items():
            if len(value) >= _SHORTEST_SECRET and value in text and not any(value in own for own in names):
                self.note_volatile(f"it reads the environment variable {name}")
                return True
        return False

    @contextmanager
    def without_warehouse(self) -> Iterator[None]:
        before, self.has_warehouse = self.has_warehouse, False
        try:
            yield
        except NoWarehouse:
            pass
        finally:
            self.has_warehouse = before

    def compiled(self, node: Any, extra: dict[str, Any] | None = None) -> str:
        self.uncompile(node)
        return str(self._compiler.compile_node(node, self.manifest, extra, write=False).compiled_code)

    def text(self, template: str, node: Any) -> str:
        return str(get_rendered(template, self.context(node) if "{" in template else {}, node)).strip()

    def run_hook(self, node: Any, outcomes: list[tuple[str, str, float]]) -> str:
        statuses = {"published": RunStatus.Success, "failed": RunStatus.Error, "blocked": RunStatus.Skipped}
        results = [
            RunResult(statuses[status], [], "Thread-1", seconds, {}, status, None, self.manifest.nodes[name])
            for name, status, seconds in outcomes
        ]
        built = sorted({(each.node.database, each.node.schema) for each in results if each.status == RunStatus.Success})
        extra = {"results": results, "database_schemas": built, "schemas": sorted({schema for _, schema in built})}
        extra = {name: self._watched(value, f"it reads `{name}`") for name, value in extra.items()}
        return str(get_hook_dict(self.compiled(node, extra if "on-run-end" in node.tags else {})).get("sql") or "")

    def context(self, node: Any) -> dict[str, Any]:
        context: dict[str, Any] = generate_runtime_model_context(node, self.config, self.manifest)
        env_var, source = context["env_var"], context["source"]

        def watched_env_var(var: str, default: Any = None) -> Any:
            self.note_volatile(f"it reads the environment variable {var}")
            return env_var(var, default)

        def watched_source(*names: str) -> Any:
            # Unlike `ref`, it may name a source that dbt did not see while it parsed.
            relation = source(*names)
            self.seen.append(relation.render())
            return relation

        own = {name: self._watched(context[name], f"it reads `{name}`") for name in _OF_THE_RUN}
        own |= {"env_var": watched_env_var, "source": watched_source, "flags": _Flags(context["flags"], self)}
        own["modules"] = {**context["modules"], "datetime": {**context["modules"]["datetime"], **self._modules}}
        if not self.has_warehouse:
            own["graph"] = _Watched(context["graph"], lambda: setattr(self, "uses_graph", True))
        context["builtins"].update(own)
        # A project's macro may have one of these names, and reach the original through `builtins`.
        context.update({name: value for name, value in own.items() if not hasattr(context[name], "macro")})

        def is_incremental() -> bool:
            return self.incremental and node.config.materialized == "incremental"

        if context["is_incremental"].macro.package_name in self.internal_packages:
            context["is_incremental"] = is_incremental
        context["dbt"]["is_incremental"] = is_incremental
        return context

    def _watched(self, value: Any, reason: str) -> Any:
        if self.request["do"] == "describe":
            return _Watched(value, lambda: self.note_volatile(reason))
        return value  # A build must have the value itself, which no stand-in is in every use.

    def _watched_modules(self) -> dict[str, Any]:
        def reading_the_clock(kind: type, *names: str) -> type:
            def method(name: str) -> Any:
                def call(*arguments: Any, **named: Any) -> Any:
                    self.note_volatile(_CLOCK)
                    return getattr(kind, name)(*arguments, **named)

                return staticmethod(call)

            return type(kind.__name__, (kind,), {name: method(name) for name in names})

        return {
            "datetime": reading_the_clock(datetime.datetime, "now", "utcnow", "today"),
            "date": reading_the_clock(datetime.date, "today"),
        }

    @staticmethod
    def uncompile(*nodes: Any) -> None:
        for node in nodes:
            node.compiled, node.compiled_code, node._pre_injected_sql = False, None, None
            node.extra_ctes, node.extra_ctes_injected = [], False
