"""Finding tests that pass without testing anything on a machine that has no device."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from ...model.syntax import dotted_name, last_name
from ..parsed_file import DEVICE_CHECK, Function, ParsedFile, code_without_messages, exits_early

_DEVICE_QUERY = re.compile("is_available|device_count|default_backend")
_LOGGING_FUNCTION = re.compile("(?i)print|warn|_?log")


def find_early_returns(file: ParsedFile, test: Function) -> Iterator[ast.stmt]:
    """Yield the `if` and `try` statements that check for a device, and end the test before its first assertion."""
    body = [statement for statement in test.body if _does_work(statement)]
    device_flags = _device_flags(body)

    for statement in body:
        if isinstance(statement, ast.If):
            condition = statement.test
            is_device_check = _asks_about_device(file, test, condition) or _uses_any(condition, device_flags)
            if is_device_check and (_has_silent_return(statement) or _wraps_whole_test(statement, body)):
                yield statement
        elif isinstance(statement, ast.Try):
            is_device_check = len(statement.body) == 1 and _asks_about_device(file, test, statement.body[0])
            if is_device_check and any(_returns_silently(handler.body) for handler in statement.handlers):
                yield statement

        if _has_assertion(statement):
            return  # from here on, something has been tested


def _does_work(statement: ast.stmt) -> bool:
    return not _is_message(statement) and not isinstance(statement, (ast.Import, ast.ImportFrom))


def _is_message(statement: ast.stmt) -> bool:
    """Return whether a statement only prints, warns or logs. `pass` and a docstring count too."""
    if not isinstance(statement, ast.Expr):
        return isinstance(statement, ast.Pass)
    if isinstance(statement.value, ast.Call):
        return bool(_LOGGING_FUNCTION.match(dotted_name(statement.value.func)))
    return isinstance(statement.value, ast.Constant)


def _device_flags(body: Sequence[ast.stmt]) -> set[str]:
    """Return the variables that hold an answer about the device, as in `has_gpu = torch.cuda.is_available()`."""
    return {
        dotted_name(statement.targets[0])
        for statement in body
        if isinstance(statement, ast.Assign) and _DEVICE_QUERY.search(code_without_messages(statement))
    }


def _uses_any(expression: ast.expr, names: set[str]) -> bool:
    return any(dotted_name(node) in names for node in ast.walk(expression))


def _asks_about_device(file: ParsedFile, test: Function, node: ast.AST) -> bool:
    """Return whether code asks about this machine's device.

    Return False if it uses only the test's parameters, as in `if use_cuda_graph:`.
    """
    if not file.mentions(node, DEVICE_CHECK):
        return False
    names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    parameters = {parameter.arg for parameter in test.args.args}
    return bool(names - parameters)


def _has_silent_return(statement: ast.If) -> bool:
    return _returns_silently(statement.body) or _returns_silently(statement.orelse)


def _returns_silently(block: Sequence[ast.stmt]) -> bool:
    """Return whether a block does nothing but return, perhaps after a message."""
    if not block or not isinstance(block[-1], ast.Return):
        return False
    return all(_is_message(statement) for statement in block[:-1])


def _wraps_whole_test(if_statement: ast.If, body: Sequence[ast.stmt]) -> bool:
    """Return whether all of a test's work is inside this `if`, apart from assignments above it."""
    return (
        if_statement is body[-1]
        and all(isinstance(statement, ast.Assign) for statement in body[:-1])
        and all(_is_message(statement) for statement in if_statement.orelse)
        and not exits_early(if_statement.body)
    )


def _has_assertion(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Assert) or last_name(node).startswith("assert") for node in ast.walk(statement))
