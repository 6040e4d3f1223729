"""Trace a condition back through flags, imports and helper functions, to the failed lookup that decided it.

A failed lookup is an import of an upstream, or an access to one of its names, that did not succeed.

A flag is a simple value that records whether something is available, as in `HAS_AITER = False` or `aiter = None`.
If a fallback worked, the variable holds a real function and not a flag, so the trace ends there.
"""

from __future__ import annotations

import ast
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType

from .call_sites import CallSite
from .failed_lookups import FailedLookup, lookup_watcher
from .user_code import FUNCTION_NODES, UNBOUND, UNKNOWN, Scope, negate, parameter_names, read_source, spans_line

# A handler for one of these cannot catch a failed lookup.
_UNRELATED_EXCEPTIONS = {"KeyError", "ValueError", "TypeError", "KeyboardInterrupt", "StopIteration"}
# The result of one of these depends only on its arguments, so the trace continues in them.
_TRANSPARENT_BUILTINS = ("all", "any", "bool", "callable", "isinstance")


class SkipTracer:
    """Searches the user's code for the reason behind a statement or an expression.

    Every `trace` method yields the failed lookups that it finds. A `truth` argument says whether the expression is
    known to have been true or false, and is None if that is not known.
    """

    def __init__(self, lookups: Sequence[FailedLookup], *, follow_calls: bool) -> None:
        self._lookups = lookups
        self._follow_calls = follow_calls  # whether to trace into the functions that a condition calls
        self._visited: set[ast.AST] = set()

    def trace_guards(self, statement: ast.AST, scope: Scope, *, early_returns: bool = False) -> Iterator[FailedLookup]:
        """Trace why a statement was reached: the handlers and conditions around it, and optionally earlier returns."""
        for parent, child in scope.source.ancestors(statement):
            if isinstance(parent, ast.ExceptHandler):
                try_statement = scope.source.parents[parent]
                yield from self.trace_caught(try_statement, scope)
            elif isinstance(parent, (ast.If, ast.While)) and child is not parent.test:
                yield from self.trace_expression(parent.test, scope, truth=child in parent.body)

            body = getattr(parent, "body", None)
            if early_returns and isinstance(body, list) and child in body:
                yield from self._trace_returns_not_taken(body[: body.index(child)], scope)

    def _trace_returns_not_taken(self, statements: Iterable[ast.stmt], scope: Scope) -> Iterator[FailedLookup]:
        """Trace why none of these statements has returned."""
        for statement in statements:
            if isinstance(statement, ast.If) and isinstance(statement.body[-1], ast.Return):
                yield from self.trace_expression(statement.test, scope, truth=False)
            elif isinstance(statement, ast.Try):
                last_on_success = (statement.orelse or statement.body)[-1]
                if isinstance(last_on_success, ast.Return):
                    yield from self.trace_caught(statement, scope)

    def trace_caught(self, block: ast.AST, scope: Scope) -> Iterator[FailedLookup]:
        """Yield the lookups that failed in this `try` or `with` block, even if its handler raises again.

        Leave out a lookup whose error was caught by an inner handler, because it never reached this block.
        """
        body = getattr(block, "body", ())
        for lookup in self._lookups:
            if any(_failed_in(lookup, statement, scope) for statement in body):
                catcher = find_catcher(lookup)
                outer_nodes = (parent for parent, _ in scope.source.ancestors(block))
                if catcher is None or catcher is block or catcher in outer_nodes:
                    yield lookup

        # A missing attribute of a class or a namespace package is not recorded, so look up the attributes again.
        if isinstance(block, ast.Try):
            for statement in block.body:
                for node in ast.walk(statement):
                    if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
                        yield from _repeat_lookup(node.value, node.attr, scope)

    def trace_expression(self, node: ast.AST, scope: Scope, truth: bool | None) -> Iterator[FailedLookup]:
        """Trace why an expression had its value."""
        # A part of a condition that has the opposite truth cannot have decided it.
        if truth is not None and scope.truth(node) == (not truth):
            return
        match node:
            case ast.UnaryOp(op=ast.Not()):
                yield from self.trace_expression(node.operand, scope, negate(truth))
            case ast.BoolOp():
                for operand in node.values:
                    yield from self.trace_expression(operand, scope, truth)
            case ast.Compare(ops=[ast.Is()], comparators=[ast.Constant(value=None)]):
                yield from self.trace_expression(node.left, scope, negate(truth))
            case ast.Compare(ops=[ast.IsNot()], comparators=[ast.Constant(value=None)]):
                yield from self.trace_expression(node.left, scope, truth)
            case ast.Name() | ast.Attribute():
                yield from self._trace_flag(node, scope)
            case ast.Call():
                yield from self._trace_call(node, scope, truth)
            case _:
                yield from self.trace_expressions(ast.iter_child_nodes(node), scope)

    def trace_expressions(self, nodes: Iterable[ast.AST], scope: Scope) -> Iterator[FailedLookup]:
        """Trace several expressions, whose truth is not known."""
        for node in nodes:
            if not isinstance(node, (ast.stmt, ast.ExceptHandler)):
                yield from self.trace_expression(node, scope, truth=None)

    def _trace_flag(self, node: ast.Name | ast.Attribute, scope: Scope) -> Iterator[FailedLookup]:
        """Trace where a variable or an attribute got its value, if that value can be a flag."""
        value = scope.value(node)
        if not _may_be_flag(value):
            return
        truth = scope.truth(node)
        if isinstance(node, ast.Name):
            yield from self._trace_variable(node, scope, truth)
        elif isinstance(owner := scope.value(node.value), ModuleType):
            yield from self._trace_global(owner, node.attr, truth)
        elif value is UNKNOWN:
            yield from self.trace_expression(node.value, scope, truth=None)
        else:
            # An object's attribute may have been set in this file, or in any file in which a lookup failed.
            for candidate in self._scopes_with_lookups(scope):
                yield from self._trace_bindings(candidate.source.bindings[node.attr], candidate, truth)

    def _scopes_with_lookups(self, first: Scope) -> Iterable[Scope]:
        """Return one scope for the file of `first`, and one for every other file on the stack of a failed lookup."""
        scopes_by_file = {first.source.file: first}
        for lookup in self._lookups:
            for site in lookup.stack:
                scopes_by_file[site.file] = site.scope()
        return scopes_by_file.values()

    def _trace_variable(self, node: ast.Name, scope: Scope, truth: bool | None) -> Iterator[FailedLookup]:
        yield from self._trace_bindings(scope.source.visible_bindings(node), scope, truth)
        if node.id in parameter_names(scope.source.enclosing_function(node)):
            yield from self._trace_fixture(node.id, scope)
        elif not scope.source.bindings[node.id]:
            yield from self._trace_star_imports(node.id, scope, truth)

    def _trace_fixture(self, name: str, scope: Scope) -> Iterator[FailedLookup]:
        """Trace the fixture that a parameter may stand for. It is defined in this module or in a conftest."""
        conftests = [vars(module) for key, module in list(sys.modules.items()) if key.endswith("conftest")]
        for namespace in (scope.module_names, *conftests):
            yield from self._trace_function(namespace.get(name))

    def _trace_global(self, module: ModuleType | None, name: str, truth: bool | None) -> Iterator[FailedLookup]:
        """Trace a global variable of another module."""
        if not isinstance(module, ModuleType):
            return
        file = vars(module).get("__file__")
        if not file:
            return
        scope = Scope(read_source(file), vars(module))
        yield from self._trace_bindings(scope.source.global_bindings(name), scope, truth)
        if not scope.source.bindings[name]:
            yield from self._trace_star_imports(name, scope, truth)

    def _trace_star_imports(self, name: str, scope: Scope, truth: bool | None) -> Iterator[FailedLookup]:
        for star in scope.source.bindings["*"]:
            statement = scope.source.parents[star]
            if isinstance(statement, ast.ImportFrom):
                module = _imported_module(statement, scope)
                if module and name in vars(module):
                    yield from self._trace_global(module, name, truth)

    def _trace_bindings(self, bindings: Iterable[ast.AST], scope: Scope, truth: bool | None) -> Iterator[FailedLookup]:
        for binding in bindings:
            if binding not in self._visited:
                self._visited.add(binding)
                yield from self._trace_binding(binding, scope, truth)

    def _trace_binding(self, binding: ast.AST, scope: Scope, truth: bool | None) -> Iterator[FailedLookup]:
        """Trace why an assignment or an import was reached, and then the value that it binds."""
        ancestors = [parent for parent, _ in scope.source.ancestors(binding)]
        statement = next(node for node in ancestors if isinstance(node, ast.stmt))
        if scope.source.enclosing_function(binding) is None:
            scope = Scope(scope.source, scope.module_names)  # module-level code cannot see a function's local names

        for node in ancestors:
            if isinstance(node, (ast.Try, ast.With)):
                yield from self.trace_caught(node, scope)
        yield from self.trace_guards(statement, scope)

        if isinstance(statement, ast.ImportFrom) and isinstance(binding, ast.alias):
            yield from self._trace_global(_imported_module(statement, scope), binding.name, truth)
        elif value := getattr(statement, "value", None):
            # In `a, b = value`, the truth of `a` says nothing about the truth of the value.
            if ancestors[0] is not statement:
                truth = None
            yield from self.trace_expression(value, scope, truth)

    def _trace_call(self, call: ast.Call, scope: Scope, truth: bool | None) -> Iterator[FailedLookup]:
        yield from self._trace_lookups_during(call, scope, truth)

        callee = scope.value(call.func)
        callee_name = getattr(call.func, "id", "")
        strings = _string_constants(call)
        if callee_name in ("hasattr", "getattr") and strings and not truth:
            yield from _repeat_lookup(call.args[0], strings[0], scope)
        is_function = hasattr(type(callee), "__get__")  # also true of a wrapper such as `functools.cache`
        if self._follow_calls and is_function:
            yield from self._trace_helper(getattr(callee, "__func__", callee), call, strings)
        if _may_be_flag(callee) or callee_name in _TRANSPARENT_BUILTINS:
            yield from self.trace_expressions([call.func, *call.args], scope)

    def _trace_lookups_during(self, call: ast.Call, scope: Scope, truth: bool | None) -> Iterator[FailedLookup]:
        """Trace the lookups that failed while this call was on the stack."""
        for lookup in self._lookups:
            for depth, site in enumerate(lookup.stack):
                if site.file != scope.source.file or not spans_line(call, site.line):
                    continue
                if depth == 0:  # the lookup failed on this line, and not in a helper
                    if not truth:
                        yield lookup
                elif self._follow_calls:
                    # One helper may check many packages, so trace it for this lookup alone.
                    tracer = SkipTracer([lookup], follow_calls=True)
                    tracer._visited = self._visited.copy()
                    yield from tracer._trace_result(lookup.stack[depth - 1])

    def _trace_helper(self, helper: object, call: ast.Call, strings: Sequence[str]) -> Iterator[FailedLookup]:
        """Trace the function that a call runs, such as `has_module("aiter")`."""
        lookups = self._lookups
        if call.args or call.keywords:
            # Leave out the lookups that failed when this helper was asked about something else.
            helper_name = getattr(helper, "__name__", "")
            lookups = [lookup for lookup in lookups if not _is_for_other_arguments(lookup, helper_name, strings)]
        tracer = SkipTracer(lookups, follow_calls=True)
        tracer._visited = self._visited
        yield from tracer._trace_function(helper)

    def _trace_function(self, candidate: object) -> Iterator[FailedLookup]:
        """Trace a function's result from its source.

        The stacks of the lookups are not enough: if the result is cached, the lookup failed in an earlier call.
        """
        if not callable(candidate):
            return
        function = inspect.unwrap(getattr(candidate, "__func__", candidate))
        if inspect.isfunction(function):
            code = function.__code__
            yield from self._trace_result(CallSite(code.co_filename, code.co_firstlineno, "", function.__globals__))

    def _trace_result(self, site: CallSite) -> Iterator[FailedLookup]:
        """Trace what decided the result of the function that contains this site."""
        scope = site.scope()
        function: ast.AST | None = scope.source.statement_at(site.line)
        if function is not None and not isinstance(function, FUNCTION_NODES):
            function = scope.source.enclosing_function(function)
        if function is None or function in self._visited:
            return
        self._visited.add(function)

        for node in ast.walk(function):
            if not isinstance(node, (ast.Return, ast.Yield)):
                continue
            # For a plain value, what matters is why this statement was reached.
            if node.value is None or isinstance(node.value, (ast.Constant, ast.JoinedStr, ast.Tuple, ast.Name)):
                yield from self.trace_guards(node, scope, early_returns=True)
            if node.value is not None:
                yield from self.trace_expression(node.value, scope, truth=None)


def find_catcher(lookup: FailedLookup) -> ast.AST | None:
    """Return the innermost `try` or `with suppress` around a failed lookup that does not raise the error again."""
    for site in lookup.stack:
        source = read_source(site.file)
        statement = source.statement_at(site.line)
        if statement is None:
            continue
        for node, child in source.ancestors(statement):
            if isinstance(node, FUNCTION_NODES):
                break
            if isinstance(node, ast.With) and any("suppress" in ast.unparse(item) for item in node.items):
                return node
            if isinstance(node, ast.Try) and child in node.body and any(map(_swallows_lookup, node.handlers)):
                return node
    return None


def _swallows_lookup(handler: ast.ExceptHandler) -> bool:
    """Return whether a handler may catch a failed lookup, and does not end with `raise`."""
    exception_name = getattr(handler.type, "id", "")
    return exception_name not in _UNRELATED_EXCEPTIONS and not isinstance(handler.body[-1], ast.Raise)


def _failed_in(lookup: FailedLookup, statement: ast.AST, scope: Scope) -> bool:
    return any(site.file == scope.source.file and spans_line(statement, site.line) for site in lookup.stack)


def _is_for_other_arguments(lookup: FailedLookup, helper_name: str, strings: Sequence[str]) -> bool:
    """Return whether a lookup failed inside of this helper, but for none of the names in `strings`."""
    failed_in_helper = any(site.function == helper_name for site in lookup.stack)
    return failed_in_helper and not any(repr(string) in lookup.error for string in strings)


def _repeat_lookup(owner: ast.expr, name: str, scope: Scope) -> Iterator[FailedLookup]:
    site = CallSite(scope.source.file, owner.lineno, "", {})
    if lookup := lookup_watcher.repeat_lookup(scope.value(owner), name, site):
        yield lookup


def _string_constants(tree: ast.AST) -> list[str]:
    return [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _may_be_flag(value: object) -> bool:
    """Return whether a value is a bool, 0, 1, a string, an exception or None, or is unknown or unbound."""
    if value is UNBOUND or value is UNKNOWN:
        return True
    if type(value) is int:
        return value in (0, 1)
    return isinstance(value, (bool, str, BaseException, type(None)))


def _imported_module(statement: ast.ImportFrom, scope: Scope) -> ModuleType | None:
    """Return the module that a `from ... import` names, if it is loaded."""
    written_name = "." * statement.level + (statement.module or "")
    try:
        name = importlib.util.resolve_name(written_name, scope.module_names.get("__package__"))
    except (ImportError, ValueError):
        return None
    return sys.modules.get(name)
