"""Find the conditions that made a test skip, and trace them.

A failed lookup is an import of an upstream, or an access to one of its names, that did not succeed. To trace is to
follow the source code back to the failed lookup that was the cause.
"""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator

from .call_sites import Stack
from .failed_lookups import FailedLookup
from .skip_tracer import SkipTracer
from .user_code import Scope, calls_in, read_source, spans_line

# In lower case, so that they match the names of both pytest and unittest.
_CONDITIONAL_MARKS = ("skipif", "xfail", "skipunless")
_CALLS_WITHOUT_CONDITION = ("parametrize", "param", "skip")


def trace_skip(stack: Stack, tracer: SkipTracer) -> Iterator[FailedLookup]:
    """Yield the failed lookups that caused a skip or a skip mark. `stack` is where it was raised or made."""
    for site in stack:
        statement = read_source(site.file).statement_at(site.line)
        if statement is None:
            continue
        scope = site.scope()
        yield from tracer.trace_guards(statement, scope, early_returns=True)

        for call in _direct_calls(statement):
            name = _called_name(call).lower()
            parent = scope.source.parents[call]
            if name == "skip" and isinstance(parent, ast.IfExp):  # as in `skip(...) if missing else ...`
                yield from tracer.trace_expression(parent.test, scope, truth=call is parent.body)
            if not spans_line(call, site.line) or name in _CALLS_WITHOUT_CONDITION:
                continue
            if name in _CONDITIONAL_MARKS:
                yield from _trace_mark_condition(call, scope, tracer, truth=name != "skipunless")
            elif site is not stack[0]:
                # This calls a helper that skips, and the flag may be one of its arguments.
                yield from tracer.trace_expressions(call.args, scope)


def _direct_calls(statement: ast.stmt) -> Iterator[ast.Call]:
    """Yield the calls in a statement's own expressions, such as its decorators, but not those in its body."""
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, ast.expr):
            yield from calls_in(child)


def _called_name(call: ast.Call) -> str:
    """Return "skipif" for both `skipif(...)` and `pytest.mark.skipif(...)`."""
    if isinstance(call.func, ast.Attribute):
        return call.func.attr
    if isinstance(call.func, ast.Name):
        return call.func.id
    return ""


def _trace_mark_condition(call: ast.Call, scope: Scope, tracer: SkipTracer, *, truth: bool) -> Iterator[FailedLookup]:
    conditions = call.args[:1] + [keyword.value for keyword in call.keywords if keyword.arg == "condition"]
    for condition in conditions:
        with contextlib.suppress(SyntaxError):
            yield from tracer.trace_expression(_parse_if_string(condition), scope, truth)


def _parse_if_string(condition: ast.expr) -> ast.expr:
    """Return the expression that a condition stands for. pytest also accepts a condition as a string."""
    if isinstance(condition, ast.Constant) and isinstance(condition.value, str):
        return ast.parse(condition.value, mode="eval").body
    return condition
