"""Telling a file that is written for pytest from a test script that is run as a program."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Mapping, Sequence

from ..audit.parsed_file import Function
from ..model.syntax import FUNCTIONS, dotted_name, last_name

# The parameters of a test that need no fixture from the project.
_STANDARD_PARAMETERS = re.compile(
    r"self|cls|request|tmp_?(path|dir)\w*|monkeypatch|cap(sys|fd|log)\w*|recwarn|pytestconfig"
    r"|mocker|benchmark|subtests|record_\w+"
)


def defined_fixtures(tree: ast.Module) -> set[str]:
    """Return the names of the pytest fixtures that a file defines."""
    return {function.name for function in _functions(tree) if "fixture" in map(last_name, function.decorator_list)}


def fixtures_needed_for_pytest(tree: ast.Module) -> set[str] | None:
    """Return the fixtures that the project must define for this to be a pytest file, and not a script.

    Return an empty set if it is a pytest file whatever fixtures exist. Return None if it can only be a script.
    """
    functions = {function.name: function for function in _functions(tree)}
    tests = [function for name, function in functions.items() if name.startswith("test")]
    module_code = [statement for statement in tree.body if not isinstance(statement, (*FUNCTIONS, ast.ClassDef))]

    if _parses_arguments_at_import(module_code):
        return None  # under pytest, it would parse pytest's command line
    if any(dotted_name(node) in ("pytest.main", "unittest.main") for node in ast.walk(tree)):
        return set()
    if not tests:
        if _runs_code(module_code) and not _may_generate_tests(tree):
            return None
        return set()

    # A script must call all of its tests. Otherwise it would pass without running the others.
    reachable = _reachable_names(module_code, functions)
    if any(test.name not in reachable for test in tests) or "parametrize" in _used_names(tests):
        return set()

    fixtures: set[str] = set()
    for test in tests:
        fixtures.update(name for name in _required_parameters(test) if not _STANDARD_PARAMETERS.fullmatch(name))
    return fixtures


def _functions(tree: ast.Module) -> list[Function]:
    return [node for node in ast.walk(tree) if isinstance(node, FUNCTIONS)]


def _used_names(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names of all the variables and attributes inside these nodes."""
    names: set[str] = set()
    for node in nodes:
        names.update(last_name(part) for part in ast.walk(node))
    return names


def _parses_arguments_at_import(module_code: Sequence[ast.stmt]) -> bool:
    unconditional = [statement for statement in module_code if not isinstance(statement, ast.If)]
    return "parse_args" in _used_names(unconditional)


def _runs_code(module_code: Sequence[ast.stmt]) -> bool:
    """Return whether the top level does more than import and assign. The first statement may be a docstring."""
    if any(isinstance(statement, (ast.Expr, ast.Assert, ast.If)) for statement in module_code[1:]):
        return True
    return "__name__" in _used_names(module_code)


def _may_generate_tests(tree: ast.Module) -> bool:
    """Return whether a file without test functions may still give pytest tests, by assignment or inheritance."""
    if any(name.startswith(("test", "Test")) for name in _used_names(tree.body)):
        return True
    return any(isinstance(statement, ast.ClassDef) and statement.bases for statement in tree.body)


def _reachable_names(module_code: Sequence[ast.stmt], functions: Mapping[str, Function]) -> set[str]:
    """Return the names that the top level uses, directly or through the file's functions."""
    reachable = _used_names(module_code)
    pending = list(reachable)
    while pending:
        function = functions.get(pending.pop())
        if function:
            new_names = _used_names(function.body) - reachable
            reachable |= new_names
            pending += new_names
    return reachable


def _required_parameters(function: Function) -> list[str]:
    parameters = function.args.args
    required_count = len(parameters) - len(function.args.defaults)
    return [parameter.arg for parameter in parameters[:required_count]]
