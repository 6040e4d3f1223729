"""Finding comparisons of a compute capability that do not check the vendor. AMD devices report capabilities too."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ...model.syntax import dotted_name, last_name
from ..parsed_file import DEVICE_CHECK, VENDOR_CHECK, ParsedFile, code_without_messages, exits_early
from ..value_tracker import ValueTracker


def find_capability_compares(file: ParsedFile) -> Iterator[ast.Compare]:
    """Yield the comparisons that no vendor check guards, at most one for each line."""
    capabilities = _track_capabilities(file)
    reported_lines = set()
    for node in file.nodes:
        if not isinstance(node, ast.Compare) or node.lineno in reported_lines:
            continue
        if _compares_one_capability(node, capabilities) and not _has_vendor_check(file, node):
            reported_lines.add(node.lineno)
            yield node


def _track_capabilities(file: ParsedFile) -> ValueTracker:
    reads_properties = any(last_name(node) == "get_device_properties" for node in file.nodes)

    def is_capability(node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute) and node.attr in ("major", "minor"):
            # `properties.major` is a capability, but `sys.version_info.major` is not.
            return reads_properties and "version" not in ast.unparse(node).lower()
        return isinstance(node, ast.Call) and last_name(node).endswith(("device_capability", "compute_capability"))

    return ValueTracker(file, is_capability)


def _compares_one_capability(comparison: ast.Compare, capabilities: ValueTracker) -> bool:
    """Return whether a capability is compared with something that is neither a capability nor None."""
    sides = [comparison.left, *comparison.comparators]
    capability_sides = [side for side in sides if capabilities.is_derived(side)]
    has_none = any(isinstance(side, ast.Constant) and side.value is None for side in sides)
    return len(capability_sides) == 1 and not has_none


def _has_vendor_check(file: ParsedFile, node: ast.AST) -> bool:
    return any(file.mentions(condition, VENDOR_CHECK) for condition in _conditions(file, node))


def _conditions(file: ParsedFile, node: ast.AST) -> Iterator[ast.expr]:
    """Yield the expressions that decide whether a node is evaluated, or whether its value is used."""
    for parent, child in file.ancestors(node):
        if isinstance(parent, ast.BoolOp):
            yield from parent.values
        elif isinstance(parent, (ast.If, ast.IfExp, ast.While)):
            yield parent.test
        yield from getattr(parent, "decorator_list", ())

        for statement in _statements_before(parent, child):
            if guard := _guard_condition(file, statement):
                yield guard


def _statements_before(parent: ast.AST, child: ast.AST) -> list[ast.stmt]:
    """Return the statements above `child` in its block."""
    for field in ("body", "orelse"):
        block = getattr(parent, field, None)
        if isinstance(block, list) and child in block:
            return block[: block.index(child)]
    return []


def _guard_condition(file: ParsedFile, statement: ast.stmt) -> ast.expr | None:
    """Return a guard's condition, or None if the statement is not a guard.

    A guard decides whether the statements after it run: an `assert`, an `if` that exits early, or `pytestmark = ...`.
    """
    if isinstance(statement, ast.Assert):
        return statement.test
    if isinstance(statement, ast.If) and exits_early(statement.body) and not _has_unrelated_part(file, statement.test):
        return statement.test
    if isinstance(statement, ast.Assign) and dotted_name(statement.targets[0]) == "pytestmark":
        return statement.value
    return None


def _has_unrelated_part(file: ParsedFile, condition: ast.expr) -> bool:
    """Return whether an `and` has a part that is not about the device.

    Such a condition is not a guard: skipping on `is_hip() and dtype == float64` still runs other dtypes on AMD.
    """
    if not (isinstance(condition, ast.BoolOp) and isinstance(condition.op, ast.And)):
        return False
    return not all(
        file.mentions(part, DEVICE_CHECK) or VENDOR_CHECK.search(code_without_messages(part))
        for part in condition.values
    )
