"""Works through a file as Python would on import, with whatever values can be known without running it.

Where a condition is unknown, both branches are read. Calls into libraries are recorded, not followed.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

from downwind.doctor.code import airflow_objects, literals
from downwind.doctor.code.imports import Importer
from downwind.doctor.code.literals import UNHANDLED
from downwind.doctor.code.sources import ModuleFinder
from downwind.doctor.code.trace import Decorator, ParsedDag, ParsedGroup, ParsedTask, Trace
from downwind.doctor.code.values import (
    DEEPEST,
    MORE,
    PLAIN,
    UNKNOWN,
    Call,
    Chain,
    Class,
    External,
    Frame,
    Function,
    Instance,
    Loop,
    Member,
    Module,
    Namespace,
    Partial,
    Value,
    clock_in,
    either,
    is_known,
    truth,
)

_STYLES = {
    "property": "property",
    "cached_property": "property",
    "staticmethod": "staticmethod",
    "classmethod": "classmethod",
}
# A function is followed this often for each line of the DAG file, so that work cannot grow exponentially.
_MOST_ENTRIES = 24
_CLOCKS = re.compile(
    r"(datetime|pendulum|arrow|pandas|airflow\..*timezone)\b.*\.(now|utcnow|today|yesterday|tomorrow)"
    r"|(.*\.)?days_ago|time\.(time|localtime|gmtime)"
)
_NO_BEHAVIOUR = ("object", "abc.", "typing.", "airflow.utils.log.logging_mixin")


class Interpreter:
    def __init__(self, sources: ModuleFinder):
        self.importer = Importer(self, sources)
        self.trace = Trace()
        self.chain: Chain = ()
        self.loops: tuple[Loop, ...] = ()
        # The `with` blocks that are open.
        self.contexts: list[ParsedDag | ParsedGroup] = []
        # How many loops and unknown conditions, and how many `except` blocks, enclose the present line.
        self.conditional_depth = 0
        self.handlers = 0
        # Only so many iterations of a loop are read, and fewer of a loop within it.
        self.max_iterations: tuple[int, ...] = (12, 3)
        self.entries: Counter[object] = Counter()
        # Each `if x is None: x = …` that has been run, with what holds its `x`.
        self.filled: set[tuple[ast.If, object]] = set()

    @contextmanager
    def through(self, frame: Frame) -> Iterator[None]:
        before, self.chain = self.chain, (*self.chain, frame)
        try:
            yield
        finally:
            self.chain = before

    @contextmanager
    def looping(self, over: Value, frame: Frame) -> Iterator[None]:
        loop = Loop((*self.chain, frame), over, len(self.trace.calls))
        self.trace.loops.append(loop)
        before, self.loops = self.loops, (*self.loops, loop)
        self.conditional_depth += 1
        try:
            yield
        finally:
            self.loops = before
            self.conditional_depth -= 1

    @contextmanager
    def importing(self, frame: Frame) -> Iterator[None]:
        """A module is run once, whatever loop or `with DAG` the import stands in."""
        before = self.loops, self.conditional_depth, self.contexts
        self.loops, self.conditional_depth, self.contexts = (), 0, []
        try:
            with self.through(Frame(frame.source, frame.node, is_import=True)):
                yield
        finally:
            self.loops, self.conditional_depth, self.contexts = before

    # Statements

    def follow(self, code: Value) -> Trace:
        """What a function does when something else calls it, later."""
        function = code
        while isinstance(function, Partial):
            function = function.callee
        before, self.trace = self.trace, Trace()
        self.entries.clear()
        # Each iteration matters only where it may make a task.
        self.max_iterations = ()
        if isinstance(function, Function):
            self.trace.returned = self.call(code, [], {MORE: UNKNOWN}, Frame(function.scope.source, function.node))
        trace, self.trace = self.trace, before
        return trace

    def execute(self, body: Sequence[ast.stmt], scope: Namespace) -> bool:
        """Returns whether the block always exits early."""
        for node in body:
            if type(node) is ast.Assign:
                result = self.evaluate(node.value, scope)
                for target in node.targets:
                    self.assign(target, result, scope)
            elif type(node) is ast.Expr:
                self.evaluate(node.value, scope)
            elif self._statement(node, scope):
                return True
        return False

    def _statement(self, node: ast.stmt, scope: Namespace) -> bool:
        match node:
            case ast.ImportFrom():
                self.importer.import_from(node, scope)
            case ast.Import():
                self.importer.import_modules(node, scope)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                scope.names[node.name] = self._function(node, scope)
            case ast.ClassDef():
                scope.names[node.name] = self._class(node, scope)
            case ast.AnnAssign():
                if node.value:
                    self.assign(node.target, self.evaluate(node.value, scope), scope)
            case ast.AugAssign(target, op, value):
                result = literals.combine(op, self.evaluate(target, scope), self.evaluate(value, scope))
                self.assign(target, result, scope)
            case ast.Return():
                scope.returns.append(self.evaluate(node.value, scope) if node.value else None)
                return True
            case ast.Global(names):
                scope.globals += tuple(names)
            case ast.If(test, body, orelse):
                if (holds := self.holds(test, scope)) is not False and self._was_filled(node, scope):
                    holds = False
                if holds is None:
                    return self._branches([body, orelse], scope)
                return self.execute(body if holds else orelse, scope)
            case ast.With() | ast.AsyncWith():
                return self._with(node, scope)
            case ast.For() | ast.AsyncFor():
                for _ in self.iterations(node.target, node.iter, scope):
                    self._branches([node.body, []], scope)
                self._branches([node.orelse, []], scope)
            case ast.While(test, body, orelse):
                with self.looping(None, Frame(scope.source, node)):
                    self.evaluate(test, scope)
                    self._branches([body, orelse], scope)
            case ast.Try() | ast.TryStar():
                left = self.execute([*node.body, *node.orelse], scope)
                self.handlers += 1
                self._branches([[], *(handler.body for handler in node.handlers)], scope)
                self.handlers -= 1
                return self.execute(node.finalbody, scope) or (left and not node.handlers)
            case ast.Match(subject, cases):
                self.evaluate(subject, scope)
                self._branches([*(case.body for case in cases), []], scope)
            case _:
                self.evaluate_parts(node, scope)
        return isinstance(node, ast.Raise | ast.Break | ast.Continue)

    def _was_filled(self, node: ast.If, scope: Namespace) -> bool:
        match _filled_by(node):
            case ast.Attribute(ast.Name() as name):
                owner = self.evaluate(name, scope)
            case ast.Name(own) if own in scope.globals:
                owner = scope.module
            case _:
                return False
        if not isinstance(owner, Instance | Class | Namespace):
            return False
        before = (node, owner) in self.filled
        self.filled.add((node, owner))
        return before

    def _branches(self, blocks: list[list[ast.stmt]], scope: Namespace) -> bool:
        if not any(blocks):
            return False
        before, outcomes, all_leave = scope.names, [], True
        self.conditional_depth += 1
        for block in blocks:
            scope.names = dict(before) if block else before
            leaves = self.execute(block, scope)
            all_leave &= leaves
            # What was set before a `break` or `continue` is kept.
            if not (leaves and isinstance(block[-1], ast.Return | ast.Raise)):
                outcomes.append(scope.names)
        self.conditional_depth -= 1
        scope.names = merged = dict(outcomes[0] if outcomes else before)
        for names in outcomes[1:]:
            for name, value in names.items():
                if merged.setdefault(name, value) is not value:
                    merged[name] = either(merged[name], value)
        return all_leave

    def _with(self, node: ast.With | ast.AsyncWith, scope: Namespace) -> bool:
        depth = len(self.contexts)
        for item in node.items:
            value = self.evaluate(item.context_expr, scope)
            if isinstance(context := value.base if isinstance(value, Instance) else value, ParsedDag | ParsedGroup):
                self.contexts.append(context)
            elif isinstance(value, External) and value.call and value.call.path == "contextlib.closing":
                value = next(iter(value.call.args), UNKNOWN)
            elif isinstance(value, list) and value:
                # What a context manager's generator yields.
                value = value[0]
            if item.optional_vars:
                self.assign(item.optional_vars, value, scope)
        leaves = self.execute(node.body, scope)
        del self.contexts[depth:]
        return leaves

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef, scope: Namespace) -> Value:
        function = self.define(node, scope)
        self.trace.functions.append(function)
        result: Value = function
        for expression in reversed(node.decorator_list):
            decorator, frame = self.evaluate(expression, scope), Frame(scope.source, expression)
            if isinstance(decorator, External):
                name = decorator.path.rpartition(".")[2]
                function.style = _STYLES.get(name, function.style)
                if decorator.path.removesuffix("()") in ("functools.cache", "functools.lru_cache"):
                    function.results = {}
                if name == "provide_session":
                    function.defaults["session"] = External("airflow.settings.Session()")
                if not airflow_objects.role_of(decorator.path):
                    if "task" in decorator.path.lower() or decorator.path.startswith("astro."):
                        # A library's own form of `@task`.
                        result = Decorator("task", decorator.path, {}, frame, result)
                    continue
            if isinstance(made := self.call(decorator, [result], {}, frame), Function | Decorator):
                result = made
        return result

    def _class(self, node: ast.ClassDef, scope: Namespace) -> Class:
        bases: list[Class | External] = []
        for base in (self.evaluate(each, scope) for each in node.bases):
            bases += [base, *base.bases] if isinstance(base, Class) else [base] if isinstance(base, External) else []
        # As in Python, an ancestor that two bases share comes after both.
        bases = sorted((base for at, base in enumerate(bases) if base not in bases[at + 1 :]), key=_distance)
        made = Class(node, Namespace(scope.source, scope), bases)
        self.execute(node.body, made.scope)
        for member in made.scope.names.values():
            if isinstance(member, Function) and member.scope is made.scope:
                member.owner, member.scope = made, scope
        return made

    # Expressions

    def evaluate(self, node: ast.expr, scope: Namespace) -> Value:
        # Nine in ten nodes are of these four kinds, and `match` would take three times as long to tell.
        if type(node) is ast.Name:
            name, found = node.id, scope
            while name not in found.names:
                if found.parent is None:
                    return External(name)
                found = found.parent
            return found.names[name]
        if type(node) is ast.Constant:
            constant = node.value
            if type(constant) is str:
                return constant
            too_large = isinstance(constant, int) and abs(constant) >= 2**63
            return constant if isinstance(constant, PLAIN) and not too_large else UNKNOWN
        if type(node) is ast.Call:
            return self._call(node, scope)
        if type(node) is ast.Attribute:
            owner, frame = node.value, Frame(scope.source, node)
            if type(owner) is ast.Call and getattr(owner.func, "id", None) == "super":
                return self._super(node.attr, scope, frame)
            return self.attribute(self.evaluate(owner, scope), node.attr, frame)
        return self._compound(node, scope)

    def _compound(self, node: ast.expr, scope: Namespace) -> Value:
        match node:
            case ast.List(elements) | ast.Tuple(elements) | ast.Set(elements):
                return self._elements(elements, scope)
            case ast.Dict():
                return self._dictionary(node, scope)
            case ast.JoinedStr(values):
                return literals.joined([self.evaluate(part, scope) for part in values])
            case ast.FormattedValue(value, conversion, spec):
                part = self.evaluate(value, scope)
                return part if (conversion < 0 and not spec) or isinstance(part, External) else UNKNOWN
            case ast.Subscript(value, index):
                return literals.item(self.evaluate(value, scope), self.evaluate(index, scope))
            case ast.BinOp():
                return self._operations(node, scope)
            case ast.Compare(left, [op], [right]):
                return literals.compare(op, self.evaluate(left, scope), self.evaluate(right, scope))
            case ast.BoolOp():
                return self._logic(node, scope)
            case ast.UnaryOp(ast.Not(), operand):
                holds = self.holds(operand, scope)
                return UNKNOWN if holds is None else not holds
            case ast.UnaryOp(ast.USub(), operand):
                return literals.combine(ast.Mult(), self.evaluate(operand, scope), -1)
            case ast.IfExp(test, body, orelse):
                if (holds := self.holds(test, scope)) is not None:
                    return self.evaluate(body if holds else orelse, scope)
                return either(self._evaluate_conditionally(body, scope), self._evaluate_conditionally(orelse, scope))
            case ast.Lambda():
                return self.define(node, scope)
            case ast.NamedExpr(target, value):
                return self.assign(target, self.evaluate(value, scope), scope)
            case ast.ListComp(element, loops) | ast.SetComp(element, loops) | ast.GeneratorExp(element, loops):
                return [
                    *(each for (each,) in self._comprehend([element], loops, Namespace(scope.source, scope))),
                    UNKNOWN,
                ]
            case ast.DictComp(key, value, loops):
                pairs = [*self._comprehend([key, value], loops, Namespace(scope.source, scope)), [UNKNOWN, UNKNOWN]]
                return {literals.key_of(name): each for name, each in pairs}
            case ast.Yield():
                scope.returns.append([self.evaluate(node.value, scope) if node.value else None, UNKNOWN])
                return UNKNOWN
        self.evaluate_parts(node, scope)
        return UNKNOWN

    def evaluate_parts(self, node: ast.AST, scope: Namespace) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self.evaluate(child, scope)

    def holds(self, test: ast.expr, scope: Namespace) -> bool | None:
        value = self.evaluate(test, scope)
        return False if isinstance(value, External) and value.path.endswith("TYPE_CHECKING") else truth(value)

    def define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, scope: Namespace) -> Function:
        signature = node.args
        pairs = [
            *zip(reversed([*signature.posonlyargs, *signature.args]), reversed(signature.defaults), strict=False),
            *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
        ]
        return Function(node, scope, {name.arg: self.evaluate(default, scope) for name, default in pairs if default})

    def assign(self, target: ast.expr, value: Value, scope: Namespace) -> Value:
        match target:
            case ast.Name(name):
                (scope.module if name in scope.globals else scope).names[name] = value
            case ast.Tuple(targets) | ast.List(targets):
                whole = isinstance(value, list) and len(value) == len(targets)
                for index, each in enumerate(targets):
                    self.assign(each, value[index] if whole else literals.item(value, UNKNOWN), scope)
            case ast.Starred(inner):
                self.assign(inner, UNKNOWN, scope)
            case ast.Subscript(container, index):
                owner, key = self.evaluate(container, scope), literals.key_of(self.evaluate(index, scope))
                if isinstance(owner, dict):
                    value = _named(key, value, scope, target)
                    owner[key] = either(value, owner[key]) if self.conditional_depth and key in owner else value
            case ast.Attribute(container, name):
                owner = self.evaluate(container, scope)
                if isinstance(owner, Instance | Class):
                    (owner if isinstance(owner, Instance) else owner.scope).names[name] = value
                if isinstance(made := getattr(owner, "base", owner), ParsedDag | ParsedTask):
                    made.arguments[name] = _named(name, value, scope, target)
        return value

    def iterations(self, target: ast.expr, iterable: ast.expr, scope: Namespace) -> Iterator[None]:
        over = self.evaluate(iterable, scope)
        most = self.max_iterations[len(self.loops)] if len(self.loops) < len(self.max_iterations) else 1
        with self.looping(UNKNOWN if over is None else over, Frame(scope.source, iterable)):
            for each in literals.items_of(over)[:most] or [UNKNOWN]:
                self.assign(target, each, scope)
                yield

    def _comprehend(
        self, results: list[ast.expr], loops: Sequence[ast.comprehension], scope: Namespace
    ) -> Iterator[list[Value]]:
        if not loops:
            yield [self.evaluate(result, scope) for result in results]
            return
        for _ in self.iterations(loops[0].target, loops[0].iter, scope):
            if all(self.holds(test, scope) is not False for test in loops[0].ifs):
                yield from self._comprehend(results, loops[1:], scope)

    def _evaluate_conditionally(self, node: ast.expr, scope: Namespace) -> Value:
        self.conditional_depth += 1
        value = self.evaluate(node, scope)
        self.conditional_depth -= 1
        return value

    def _logic(self, node: ast.BoolOp, scope: Namespace) -> Value:
        decisive, possible = isinstance(node.op, ast.Or), []
        for operand in node.values:
            value = self.evaluate(operand, scope)
            if truth(value) is decisive or operand is node.values[-1]:
                break
            if truth(value) is None:
                possible.append(value)
        for other in possible:
            value = either(other, value)
        return value

    def _operations(self, node: ast.BinOp, scope: Namespace) -> Value:
        # Without recursion, as `a >> b >> c` can be hundreds long.
        pending = [node]
        while isinstance(pending[-1].left, ast.BinOp):
            pending.append(pending[-1].left)
        left = self.evaluate(pending[-1].left, scope)
        for each in reversed(pending):
            right = self.evaluate(each.right, scope)
            if not isinstance(each.op, ast.RShift | ast.LShift):
                left = literals.combine(each.op, left, right)
            elif not (isinstance(right, External) and right.path.endswith(".Label()")):
                self.trace.bad_links += isinstance(left, list) and isinstance(right, list)
                airflow_objects.wire(*((left, right) if isinstance(each.op, ast.RShift) else (right, left)))
                left = right
        return left

    def _elements(self, nodes: list[ast.expr], scope: Namespace) -> list[Value]:
        values = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += literals.items_of(self.evaluate(node.value, scope))
            else:
                values.append(self.evaluate(node, scope))
        return values

    def _dictionary(self, node: ast.Dict, scope: Namespace) -> dict[Value, Value]:
        entries: dict[Value, Value] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                entries |= literals.entries_of(self.evaluate(value, scope))
            else:
                name = literals.key_of(self.evaluate(key, scope))
                entries[name] = _named(name, self.evaluate(value, scope), scope, key)
        return entries

    def _call(self, node: ast.Call, scope: Namespace) -> Value:
        callee, args = self.evaluate(node.func, scope), self._elements(node.args, scope)
        kwargs: dict[str, Value] = {}
        for word in node.keywords:
            value = self.evaluate(word.value, scope)
            if word.arg:
                kwargs[word.arg] = _named(word.arg, value, scope, word.value) if word.arg == "start_date" else value
            else:
                kwargs |= literals.entries_of(value)
        return self.call(callee, args, kwargs, Frame(scope.source, node))

    def _super(self, name: str, scope: Namespace, frame: Frame) -> Value:
        if not (scope.method and scope.method.owner):
            return UNKNOWN
        receiver, owner = scope.method.receiver, scope.method.owner
        # A mixin's `super()` is the next class of whatever it was mixed into.
        line = receiver.of.bases if isinstance(receiver, Instance) else []
        return self.inherited(receiver, line[line.index(owner) + 1 :] if owner in line else owner.bases, name, frame)

    # Calls and attributes

    def call(self, callee: Value, args: list[Value], kwargs: dict[str, Value], frame: Frame) -> Value:
        match callee:
            case External():
                return self._call_library(callee, args, kwargs, frame)
            case Function(results=dict() as results) if all(map(is_known, [*args, *kwargs.values()])):
                if (key := (id(callee.receiver), *args, *kwargs.items())) not in results:
                    results[key] = self._enter(callee, args, kwargs, frame)
                return results[key]
            case Function():
                return self._enter(callee, args, kwargs, frame)
            case Class():
                return self._instantiate(callee, args, kwargs, frame)
            case Partial():
                return self.call(callee.callee, callee.args + args, callee.kwargs | kwargs, frame)
            case Decorator():
                return airflow_objects.apply(self, callee, args, kwargs, frame)
            case Member(base=External() as base):
                return self._call_inherited(callee.owner, base, args, kwargs, frame)
            case Member(owner=ParsedDag() | ParsedTask() | ParsedGroup() | Decorator()):
                return airflow_objects.method(self, callee, args, kwargs, frame)
            case Member():
                return literals.method(callee.owner, callee.name, args, kwargs)
            case Instance() if isinstance(method := self.attribute(callee, "__call__", frame), Function):
                return self._enter(method, args, kwargs, frame)
        return UNKNOWN

    def attribute(self, owner: Value, name: str, frame: Frame) -> Value:
        match owner:
            case External():
                return owner.then(f".{name}")
            case Module():
                return self.importer.member(owner, name, frame)
            case Instance() if name in owner.names:
                return owner.names[name]
            case Instance():
                return self.inherited(owner, [owner.of, *owner.of.bases], name, frame)
            case Class():
                return self.inherited(owner, [owner, *owner.bases], name, frame)
            case ParsedDag() | ParsedTask() | ParsedGroup() | Decorator():
                return airflow_objects.attribute(owner, name)
            case Function() if name == "__name__":
                return getattr(owner.node, "name", UNKNOWN)
        return Member(owner, name) if isinstance(owner, (*PLAIN, list, dict)) else UNKNOWN.then(f".{name}")

    def inherited(self, owner: Value, classes: list[Class | External], name: str, frame: Frame) -> Value:
        for each in classes:
            if isinstance(each, Class) and name in each.scope.names:
                found = each.scope.names[name]
                if not isinstance(found, Function) or found.style == "staticmethod":
                    return found
                if found.style == "classmethod":
                    return replace(found, receiver=owner.of if isinstance(owner, Instance) else owner)
                bound = replace(found, receiver=owner) if isinstance(owner, Instance) else found
                return self._enter(bound, [], {}, frame) if found.style == "property" else bound
        base = next((b for b in classes if isinstance(b, External) and not b.path.startswith(_NO_BEHAVIOUR)), None)
        if (
            isinstance(owner, Instance)
            and isinstance(owner.base, ParsedDag | ParsedTask | ParsedGroup)
            and name != "__init__"
        ):
            return airflow_objects.attribute(owner.base, name)
        if base and name == "__init__":
            return Member(owner, name, base)
        return (base.then("()") if base and isinstance(owner, Instance) else base or UNKNOWN).then(f".{name}")

    def _call_library(self, callee: External, args: list[Value], kwargs: dict[str, Value], frame: Frame) -> Value:
        path = callee.path
        if (result := literals.function(path, args, kwargs)) is not UNHANDLED:
            return result
        if (result := airflow_objects.construct(self, path, args, kwargs, frame)) is not UNHANDLED:
            if path.startswith("cosmos."):
                # Cosmos's DAGs and groups do work when they are made.
                self.trace.calls.append(Call(callee, args, kwargs, (*self.chain, frame), self.loops, False))
            return result
        if path.endswith(".__init__") and args and callee.parent:
            return self._call_inherited(args[0], callee.parent, args[1:], kwargs, frame)
        if path == "functools.partial" and args:
            return Partial(args[0], args[1:], kwargs)
        if path in ("map", "filter") and len(args) == 2:
            with self.looping(args[1], frame):
                return [self.call(args[0], [each], {}, frame) for each in literals.items_of(args[1])[:1]] + [UNKNOWN]
        if path == "getattr" and len(args) >= 2 and isinstance(args[1], str):
            return self.attribute(args[0], args[1], frame)
        call = Call(callee, args, kwargs, (*self.chain, frame), self.loops, bool(self.handlers))
        self.trace.calls.append(call)
        if isinstance(dag := kwargs.get("dag"), ParsedDag):
            dag.has_unseen_tasks = True
        result = callee.then("()", call, frame if _CLOCKS.fullmatch(path) else clock_in(call.arguments))
        if path.endswith(".apply") and args and isinstance(args[0], Function):
            with self.looping(result, frame):
                self.call(args[0], [UNKNOWN], {MORE: UNKNOWN}, frame)
        return result

    def _call_inherited(
        self, instance: Value, base: External, args: list[Value], kwargs: dict[str, Value], frame: Frame
    ) -> Value:
        if not isinstance(instance, Instance) or instance.base is not None:
            return None
        instance.base = made = self.call(base, args, kwargs, frame)
        if isinstance(made, ParsedDag | ParsedTask):
            made.chain, made.call_site = instance.chain, instance.chain[-1]
        if isinstance(made, ParsedTask):
            made.subclass = instance.of
            made.arguments |= {name: instance.names[name] for name in ("mode", "deferrable") if name in instance.names}
            if isinstance(
                execute := self.inherited(instance, [instance.of, *instance.of.bases], "execute", frame), Function
            ):
                made.code = execute
        return None

    def _instantiate(self, of: Class, args: list[Value], kwargs: dict[str, Value], frame: Frame) -> Instance:
        instance = Instance(of, (*self.chain, frame))
        if not isinstance(initialise := self.attribute(instance, "__init__", frame), External):
            self.call(initialise, args, kwargs, frame)
        if not isinstance(initialise, Function) and not isinstance(instance.base, ParsedDag | ParsedTask | ParsedGroup):
            # As a dataclass would.
            fields = [
                s.target.id for s in of.node.body if isinstance(s, ast.AnnAssign) and isinstance(s.target, ast.Name)
            ]
            instance.names |= dict(zip(fields, args, strict=False)) | kwargs
            if isinstance(finish := self.attribute(instance, "__post_init__", frame), Function):
                self._enter(finish, [], {}, frame)
        return instance

    def _enter(self, function: Function, args: list[Value], kwargs: dict[str, Value], frame: Frame) -> Value:
        node, key = function.node, (function.node, (self.chain[0] if self.chain else frame).line)
        self.entries[key] += 1
        if len(self.chain) >= DEEPEST or self.entries[key] > _MOST_ENTRIES:
            return UNKNOWN
        self.trace.entered[function.key] = function
        args = args if function.receiver is None else [function.receiver, *args]
        scope = Namespace(function.scope.source, function.scope, _bind(function, args, kwargs))
        scope.method = replace(function, receiver=args[0]) if function.owner and args else None
        with self.through(frame):
            if isinstance(node, ast.Lambda):
                return self.evaluate(node.body, scope)
            self.execute(node.body, scope)
        result = scope.returns[0] if scope.returns else None
        for other in scope.returns[1:]:
            result = either(result, other)
        return result


def _distance(base: Class | External) -> int:
    """Sorts base classes: the user's own, then Airflow's operators, `BaseOperator` and other libraries' classes."""
    if isinstance(base, Class):
        return 0
    return 3 if not airflow_objects.role_of(base.path) else 2 if base.path.endswith(".BaseOperator") else 1


@lru_cache(maxsize=8192)
def _filled_by(node: ast.If) -> ast.expr | None:
    """The `x` of `if x is None: x = …`, which is how a lookup is made only once."""
    match node.test:
        case ast.Compare(kept, [ast.Is()], [ast.Constant(None)]) | ast.UnaryOp(ast.Not(), kept):
            if isinstance(kept, ast.Name | ast.Attribute):
                assigned = (part for each in node.body for part in ast.walk(each) if isinstance(part, ast.Assign))
                return kept if any(ast.unparse(each.targets[0]) == ast.unparse(kept) for each in assigned) else None
    return None


def _named(key: Value, value: Value, scope: Namespace, node: ast.expr) -> Value:
    if key == "start_date" and isinstance(value, External) and value.clock and not value.named:
        return replace(value, named=Frame(scope.source, node))
    return value


def _bind(function: Function, args: list[Value], kwargs: dict[str, Value]) -> dict[str, Value]:
    signature = function.node.args
    positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
    given, rest = dict(zip(positional, args, strict=False)), dict(kwargs)
    for name in (*positional, *(parameter.arg for parameter in signature.kwonlyargs)):
        if name in rest:
            given[name] = rest.pop(name)
        elif name not in given:
            default = function.defaults.get(name, UNKNOWN)
            given[name] = either(default, UNKNOWN) if MORE in kwargs else default
    if signature.vararg:
        given[signature.vararg.arg] = args[len(positional) :]
    if signature.kwarg:
        given[signature.kwarg.arg] = rest
    return given
