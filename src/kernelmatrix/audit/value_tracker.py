"""Following a value, such as the time from a clock, through the variables and functions of one file."""

from __future__ import annotations

import ast
from collections import deque
from collections.abc import Callable

from ..model.syntax import FUNCTIONS, dotted_name
from .parsed_file import ParsedFile

# The statements that give a value a name. `return` gives it the name of the function.
_Binding = ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr | ast.Return

# A name may be used above its definition, so one pass over the file is not enough.
_PASSES = 3


class ValueTracker:
    """Knows which expressions of a file get their value from an origin: a node for which `is_origin` is true.

    For example, if the origin is `time.time()`, then after `start = time.time()`, `start * 1000` is derived from it.
    """

    def __init__(self, file: ParsedFile, is_origin: Callable[[ast.AST], bool]) -> None:
        self._file = file
        self._is_origin = is_origin
        self._names: set[tuple[ast.AST, str]] = set()  # (scope, name) of each name that holds such a value

        if any(is_origin(node) for node in file.nodes):
            bindings = [node for node in file.nodes if isinstance(node, _Binding)]
            for _ in range(_PASSES):
                for binding in bindings:
                    if binding.value and self._passes_on_the_value(binding.value):
                        self._track_names(binding)

    def is_derived(self, expression: ast.AST) -> bool:
        """Return whether an expression's value comes from an origin.

        A comparison inside the expression is not searched, because it gives a bool and not the value.
        """
        scopes = (self._file.scope(expression), self._file.tree)
        parts = deque([expression])
        while parts:
            part = parts.popleft()
            if self._is_origin(part) or any((scope, dotted_name(part)) in self._names for scope in scopes):
                return True
            if part is expression or not isinstance(part, ast.Compare):
                parts.extend(ast.iter_child_nodes(part))
        return False

    def _passes_on_the_value(self, value: ast.expr) -> bool:
        if isinstance(value, ast.Compare):
            return False
        # In `return error, seconds`, only one part is a time, so the whole is not.
        if isinstance(value, ast.Tuple) and not all(self.is_derived(element) for element in value.elts):
            return False
        return self.is_derived(value)

    def _track_names(self, binding: _Binding) -> None:
        module = self._file.tree
        scope = self._file.scope(binding)
        if isinstance(binding, ast.Return):
            function_name = scope.name if isinstance(scope, FUNCTIONS) else ""
            self._names.add((module, function_name))
            return

        for name in _target_names(binding):
            if "." in name:
                # An attribute, such as `self.start`, can be read in any function.
                self._names.add((module, name))
            elif name:
                self._names.add((scope, name))


def _target_names(assignment: ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr) -> list[str]:
    """Return `a`, `b` and `c.d` for `a = b, c.d = value`."""
    targets = assignment.targets if isinstance(assignment, ast.Assign) else [assignment.target]
    names = []
    for target in targets:
        if isinstance(target, (ast.Tuple, ast.List)):
            names += [dotted_name(element) for element in target.elts]
        else:
            names.append(dotted_name(target))
    return names
