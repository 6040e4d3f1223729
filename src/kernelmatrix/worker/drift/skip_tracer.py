"""Following a condition back, through flags, imports and helpers, to the miss that decided it.

A fallback that worked leaves a real function where a flag would be, and the trail ends there.
"""

from __future__ import annotations

import ast
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType

from .failed_lookups import Miss, Site, watch
from .user_code import FUNCTIONS, UNBOUND, UNKNOWN, Scope, holds, parameters, read

_NEVER_CATCH = {"KeyError", "ValueError", "TypeError", "KeyboardInterrupt", "StopIteration"}


def scope_of(site: Site) -> Scope:
    return Scope(read(site.file), site.names, site.frame.f_locals if site.frame else None)


def catcher(miss: Miss) -> ast.AST | None:
    """The innermost `try`, or `with suppress`, around it that does not raise again."""
    for site in miss.stack:
        source = read(site.file)
        statement = source.statement(site.line)
        for node, child in source.lineage(statement) if statement else ():
            if isinstance(node, FUNCTIONS):
                break
            if isinstance(node, ast.With) and any("suppress" in ast.unparse(each) for each in node.items):
                return node
            if isinstance(node, ast.Try) and child in node.body and any(map(_swallows, node.handlers)):
                return node
    return None


def _swallows(handler: ast.ExceptHandler) -> bool:
    return getattr(handler.type, "id", "") not in _NEVER_CATCH and not isinstance(handler.body[-1], ast.Raise)


class Trail:
    """Each method yields the misses that it finds. `truth` is what an expression is known to have been."""

    def __init__(self, misses: Sequence[Miss], *, into_calls: bool) -> None:
        self._misses = misses
        self._into_calls = into_calls
        self._seen: set[ast.AST] = set()

    def guards(self, node: ast.AST, scope: Scope, *, early_exits: bool = False) -> Iterator[Miss]:
        """Why this statement was reached."""
        for parent, child in scope.source.lineage(node):
            if isinstance(parent, ast.ExceptHandler):
                yield from self.caught_by(scope.source.parents[parent], scope)
            elif isinstance(parent, (ast.If, ast.While)) and child is not parent.test:
                yield from self.expression(parent.test, scope, child in parent.body)
            body = getattr(parent, "body", None)
            for earlier in (
                body[: body.index(child)] if early_exits and isinstance(body, list) and child in body else ()
            ):
                if isinstance(earlier, ast.If) and isinstance(earlier.body[-1], ast.Return):
                    yield from self.expression(earlier.test, scope, truth=False)
                elif isinstance(earlier, ast.Try) and isinstance([*earlier.body, *earlier.orelse][-1], ast.Return):
                    yield from self.caught_by(earlier, scope)

    def caught_by(self, node: ast.AST, scope: Scope) -> Iterator[Miss]:
        """In that very `try`, also if its handler raises."""
        for miss in self._misses:
            lines = (site.line for site in miss.stack if site.file == scope.source.file)
            if any(holds(each, line) for line in lines for each in getattr(node, "body", ())):
                caught = catcher(miss)
                if caught is None or caught is node or caught in dict(scope.source.lineage(node)):
                    yield miss
        for each in (each for statement in getattr(node, "body", ()) for each in ast.walk(statement)):
            if isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Load) and isinstance(node, ast.Try):
                yield from _lacking(each.value, each.attr, scope)

    def expression(self, node: ast.AST, scope: Scope, truth: bool | None) -> Iterator[Miss]:
        if truth is not None and scope.truth(node) == (not truth):
            return
        match node:
            case ast.UnaryOp(op=ast.Not()):
                yield from self.expression(node.operand, scope, None if truth is None else not truth)
            case ast.BoolOp():
                for each in node.values:
                    yield from self.expression(each, scope, truth)
            case ast.Compare(ops=[ast.Is() | ast.IsNot() as op], comparators=[ast.Constant(value=None)]):
                is_none = truth == isinstance(op, ast.Is)
                yield from self.expression(node.left, scope, None if truth is None else not is_none)
            case ast.Name() | ast.Attribute():
                yield from self._flag(node, scope)
            case ast.Call():
                yield from self._call(node, scope, truth)
            case _:
                yield from self.each(ast.iter_child_nodes(node), scope)

    def each(self, nodes: Iterable[ast.AST], scope: Scope) -> Iterator[Miss]:
        for node in nodes:
            if not isinstance(node, (ast.stmt, ast.ExceptHandler)):
                yield from self.expression(node, scope, None)

    def _flag(self, node: ast.Name | ast.Attribute, scope: Scope) -> Iterator[Miss]:
        value = scope.value(node)
        if not _is_a_flag(value):
            return
        truth = scope.truth(node)
        if isinstance(node, ast.Name):
            yield from self._bound(scope.source.bindings_seen_from(node, node.id), scope, truth)
            if node.id in parameters(scope.source.function(node)):  # perhaps a fixture
                conftests = (vars(each) for name, each in list(sys.modules.items()) if name.endswith("conftest"))
                for names in (scope.names, *conftests):
                    yield from self._of_function(names.get(node.id))
            elif not scope.source.bindings[node.id]:
                yield from self._through_stars(scope, node.id, truth)
        elif isinstance(owner := scope.value(node.value), ModuleType):
            yield from self._in_module(owner, node.attr, truth)
        elif value is not UNKNOWN:
            for each in {scope.source.file: scope, **self._scopes()}.values():
                yield from self._bound(each.source.bindings[node.attr], each, truth)
        else:
            yield from self.expression(node.value, scope, None)

    def _scopes(self) -> dict[str, Scope]:
        return {site.file: scope_of(site) for miss in self._misses for site in miss.stack}

    def _in_module(self, module: object, name: str, truth: bool | None) -> Iterator[Miss]:
        if isinstance(module, ModuleType) and (file := vars(module).get("__file__")):
            scope = Scope(read(file), vars(module))
            yield from self._bound(scope.source.bindings_seen_from(None, name), scope, truth, name)
            yield from () if scope.source.bindings[name] else self._through_stars(scope, name, truth)

    def _through_stars(self, scope: Scope, name: str, truth: bool | None) -> Iterator[Miss]:
        for star in scope.source.bindings["*"]:
            statement = scope.source.parents[star]
            if (
                isinstance(statement, ast.ImportFrom)
                and (module := _imported(statement, scope))
                and name in vars(module)
            ):
                yield from self._in_module(module, name, truth)

    def _of_function(self, called: object) -> Iterator[Miss]:
        """Its answer may be a cached one, so no miss need have happened in this call."""
        function = inspect.unwrap(getattr(called, "__func__", called)) if callable(called) else None
        if inspect.isfunction(function):
            code = function.__code__
            yield from self._result(Site(code.co_filename, code.co_firstlineno, "", function.__globals__))

    def _bound(self, bindings: Iterable[ast.AST], scope: Scope, truth: bool | None, name: str = "") -> Iterator[Miss]:
        for binding in bindings:
            if binding in self._seen:
                continue
            self._seen.add(binding)
            around = [node for node, _ in scope.source.lineage(binding)]
            statement = next(each for each in around if isinstance(each, ast.stmt))
            own = scope if scope.source.function(binding) else Scope(scope.source, scope.names)
            for node in around:
                if isinstance(node, (ast.Try, ast.With)):
                    yield from self.caught_by(node, own)
            yield from self.guards(statement, own)
            if isinstance(statement, ast.ImportFrom) and isinstance(binding, ast.alias):
                yield from self._in_module(_imported(statement, scope), binding.name, truth)
            elif value := getattr(statement, "value", None):
                yield from self.expression(value, own, truth if around[0] is statement else None)

    def _call(self, node: ast.Call, scope: Scope, truth: bool | None) -> Iterator[Miss]:
        for miss in self._misses:
            for depth, site in enumerate(miss.stack):
                if site.file == scope.source.file and holds(node, site.line):
                    if depth == 0 and not truth:
                        yield miss
                    elif depth and self._into_calls:  # one helper may serve many packages
                        yield from Trail([miss], into_calls=True)._result(miss.stack[depth - 1], self._seen)
        called = scope.value(node.func)
        words = [
            each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)
        ]
        if getattr(node.func, "id", "") in ("hasattr", "getattr") and words and not truth:
            yield from _lacking(node.args[0], words[0], scope)
        if self._into_calls and hasattr(type(called), "__get__"):
            # What a helper missed when it was asked about something else is not this call's.
            name = getattr(getattr(called, "__func__", called), "__name__", "") if node.args or node.keywords else None
            own = [
                miss
                for miss in self._misses
                if all(site.function != name for site in miss.stack) or any(repr(each) in miss.error for each in words)
            ]
            inner = Trail(own, into_calls=True)
            inner._seen = self._seen
            yield from inner._of_function(getattr(called, "__func__", called))
        if _is_a_flag(called) or getattr(node.func, "id", "") in ("all", "any", "bool", "callable", "isinstance"):
            yield from self.each([node.func, *node.args], scope)

    def _result(self, site: Site, seen: set[ast.AST] | None = None) -> Iterator[Miss]:
        """What decided the result of the function that this is in."""
        scope = scope_of(site)
        statement = scope.source.statement(site.line)
        function = statement if isinstance(statement, FUNCTIONS) else statement and scope.source.function(statement)
        self._seen |= seen or set()
        if function is None or function in self._seen:
            return
        self._seen.add(function)
        for node in ast.walk(function):
            if isinstance(node, (ast.Return, ast.Yield)):
                if node.value is None or isinstance(node.value, (ast.Constant, ast.JoinedStr, ast.Tuple, ast.Name)):
                    yield from self.guards(node, scope, early_exits=True)
                yield from self.each(filter(None, [node.value]), scope)


def _lacking(owner: ast.expr, name: str, scope: Scope) -> Iterator[Miss]:
    return watch.lacking(scope.value(owner), name, Site(scope.source.file, owner.lineno, "", {}))


def _is_a_flag(value: object) -> bool:
    plain = (bool, str, BaseException, type(None))
    return value is UNBOUND or value is UNKNOWN or isinstance(value, plain) or (type(value) is int and value in (0, 1))


def _imported(node: ast.ImportFrom, scope: Scope) -> ModuleType | None:
    try:
        name = importlib.util.resolve_name("." * node.level + (node.module or ""), scope.names.get("__package__"))
    except (ImportError, ValueError):
        return None
    return sys.modules.get(name)
