"""Deciding whether a file that is named like a test file really has tests."""

from __future__ import annotations

import ast
import re

from ..model.syntax import FUNCTIONS, dotted_name, last_name

_TEST_BASE_CLASS = re.compile("Test|Case|^Base$")


def defines_tests(tree: ast.Module) -> bool:
    """Return whether a file has tests, or is itself a test program.

    For example, return False for a `test_utils.py` that defines only helpers.
    """
    definitions = [node for node in ast.walk(tree) if isinstance(node, (*FUNCTIONS, ast.ClassDef))]
    defined_names = {definition.name for definition in definitions}
    assigned_names = _assigned_names(tree)

    # A star import may bring in tests.
    all_names = defined_names | assigned_names | _imported_names(tree)
    if any(name.startswith(("test", "Test", "*")) for name in all_names):
        return True
    if any(_is_test_class(definition) for definition in definitions):
        return True

    called_names = _called_names(tree)
    calls_own_code = bool(called_names & defined_names)
    if any(_is_assert_or_main_block(statement) for statement in tree.body) or calls_own_code:
        return True
    if definitions:
        return False

    # The file defines no function or class. It is a script, unless it only sets constants.
    if called_names or not assigned_names:
        return True
    return any(last_name(node) == "parse_args" for node in ast.walk(tree))


def _assigned_names(tree: ast.Module) -> set[str]:
    """Return the names that are assigned at the top level."""
    names: set[str] = set()
    for statement in tree.body:
        if isinstance(statement, ast.Assign):
            names.update(dotted_name(target) for target in statement.targets)
    return names


def _imported_names(tree: ast.Module) -> set[str]:
    """Return the names that `from ... import` brings in at the top level."""
    names: set[str] = set()
    for statement in tree.body:
        if isinstance(statement, ast.ImportFrom):
            names.update(alias.asname or alias.name for alias in statement.names)
    return names


def _called_names(tree: ast.Module) -> set[str]:
    """Return the functions that are called as top-level statements."""
    return {
        last_name(statement.value)
        for statement in tree.body
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
    }


def _is_test_class(node: ast.AST) -> bool:
    return isinstance(node, ast.ClassDef) and any(_TEST_BASE_CLASS.search(last_name(base)) for base in node.bases)


def _is_assert_or_main_block(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return "__main__" in ast.unparse(statement.test)
    return isinstance(statement, ast.Assert)
