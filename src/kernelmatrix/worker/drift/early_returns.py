"""Find where a test can return before it has tested anything, and trace why it did.

An example is `if not HAS_AITER: return`. A failed lookup is an import of an upstream, or an access to one of its names,
that did not succeed.
"""

from __future__ import annotations

import ast
import inspect
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from .failed_lookups import FailedLookup
from .skip_tracer import SkipTracer
from .user_code import Scope, calls_in, read_source

_FAILING_STATEMENT = re.compile(r"raise |assert (False|0)|[\w.]*fail\(")
_LOGGING_PREFIXES = ("print", "warn", "log")


def trace_early_return(test: Any, lookups: Sequence[FailedLookup]) -> Iterator[FailedLookup]:
    """Yield the failed lookups that made a test function return early."""
    function = inspect.unwrap(getattr(test, "__func__", test))
    scope = Scope(read_source(function.__code__.co_filename), function.__globals__)
    tracer = SkipTracer(lookups, follow_calls=True)
    definition = scope.source.statement_at(function.__code__.co_firstlineno)
    body = getattr(definition, "body", [])

    # The whole test may be inside of one `if`, with nothing to do otherwise.
    if len(body) == 1 and isinstance(body[0], ast.If):
        condition = body[0].test
        if _only_logs(body[0].orelse) and scope.truth(condition) is False:
            yield from tracer.trace_expression(condition, scope, truth=False)

    for statement, next_statement in itertools.pairwise(body):
        if _FAILING_STATEMENT.match(ast.unparse(next_statement)):
            continue  # the test fails unless it returns here, so it is checking that the name is gone
        if isinstance(statement, ast.If) and _gives_up(statement.body):
            yield from tracer.trace_expression(statement.test, scope, truth=True)
        elif isinstance(statement, ast.Try) and any(_gives_up(handler.body) for handler in statement.handlers):
            yield from tracer.trace_caught(statement, scope)


def _gives_up(body: Sequence[ast.stmt]) -> bool:
    """Return whether a block ends with `return`, and does no more than print a message before that."""
    return _only_logs(body) and isinstance(body[-1], ast.Return)


def _only_logs(body: Sequence[ast.stmt]) -> bool:
    """Return whether a block does no more than print a message. If it does more, it is a test of the fallback."""
    for statement in body:
        if isinstance(statement, ast.Assert):
            return False
        if not all(ast.unparse(call.func).startswith(_LOGGING_PREFIXES) for call in calls_in(statement)):
            return False
    return True
