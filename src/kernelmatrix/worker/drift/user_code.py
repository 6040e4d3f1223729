"""Parse the user's code, and find the current values of its expressions without running any of it."""

from __future__ import annotations

import ast
import functools
import inspect
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FUNCTION_NODES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)

UNKNOWN = object()  # the value cannot be found without running code
UNBOUND = object()  # the name has no value


class Source:
    """The syntax tree of one file, indexed by parent, by line and by the names that it binds.

    A binding is a node that gives a name its value: an import, or the target of an assignment.
    """

    def __init__(self, file: str, tree: ast.Module) -> None:
        self.file = file
        self.parents: dict[ast.AST, ast.AST] = {}
        for parent in ast.walk(tree):
            for child in ast.iter_child_nodes(parent):
                self.parents[child] = parent

        # The nodes that import a name, or assign to a name or an attribute, by that name.
        self.bindings: dict[str, list[ast.AST]] = defaultdict(list)
        self._statements_by_line: dict[int, ast.stmt] = {}
        # Outer nodes come first, so each line ends up with its innermost statement.
        for node in self.parents:
            if isinstance(node, ast.stmt):
                self._statements_by_line.update(dict.fromkeys(_line_numbers(node), node))
            elif isinstance(node, ast.alias):
                self.bindings[node.asname or node.name.partition(".")[0]].append(node)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self.bindings[node.id].append(node)
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                self.bindings[node.attr].append(node)

    def statement_at(self, line: int) -> ast.stmt | None:
        """Return the innermost statement on this line."""
        return self._statements_by_line.get(line)

    def ancestors(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Yield (parent, child) pairs from this node up to the module. The first child is the node itself."""
        while node in self.parents:
            yield self.parents[node], node
            node = self.parents[node]

    def enclosing_function(self, node: ast.AST) -> ast.AST | None:
        """Return the innermost function around a node. A decorator is outside of the function that it decorates."""
        for parent, child in self.ancestors(node):
            if isinstance(parent, FUNCTION_NODES) and child not in getattr(parent, "decorator_list", ()):
                return parent
        return None

    def visible_bindings(self, node: ast.Name) -> list[ast.AST]:
        """Return the bindings of the variable that a name refers to, by Python's rules for scopes."""
        name = node.id
        bindings = self._variable_bindings(name)
        function = self.enclosing_function(node)
        while function:
            local = [binding for binding in bindings if self.enclosing_function(binding) is function]
            is_assigned_here = bool(local) and not _declares_global(function, name)
            if is_assigned_here or name in parameter_names(function):
                return local
            function = self.enclosing_function(function)
        return self.global_bindings(name)

    def global_bindings(self, name: str) -> list[ast.AST]:
        """Return the bindings of a global variable, including those in functions that declare it `global`."""
        bindings = []
        for binding in self._variable_bindings(name):
            function = self.enclosing_function(binding)
            if function is None or _declares_global(function, name):
                bindings.append(binding)
        return bindings

    def is_local(self, name: str, function: ast.AST) -> bool:
        """Return whether a name is a parameter or a local variable of this function."""
        is_bound_here = name in parameter_names(function) or any(
            self.enclosing_function(binding) is function for binding in self.bindings[name]
        )
        return is_bound_here and not _declares_global(function, name)

    def _variable_bindings(self, name: str) -> list[ast.AST]:
        return [binding for binding in self.bindings[name] if not isinstance(binding, ast.Attribute)]


@functools.cache
def read_source(file: str) -> Source:
    """Parse a file. If it cannot be read or parsed, it counts as empty."""
    try:
        return Source(file, ast.parse(Path(file).read_bytes()))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return Source(file, ast.Module([], []))


def _line_numbers(statement: ast.stmt) -> range:
    """Return the lines of a statement, including its decorators."""
    decorators = getattr(statement, "decorator_list", ())
    first = min(node.lineno for node in (statement, *decorators))
    return range(first, (statement.end_lineno or first) + 1)


def _declares_global(function: ast.AST, name: str) -> bool:
    return any(isinstance(node, ast.Global) and name in node.names for node in ast.walk(function))


def parameter_names(function: ast.AST | None) -> list[str]:
    if not isinstance(function, FUNCTION_NODES):
        return []
    return [node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)]


def spans_line(node: ast.AST, line: int) -> bool:
    return bool(getattr(node, "lineno", 0) <= line <= getattr(node, "end_lineno", 0))


def calls_in(tree: ast.AST) -> list[ast.Call]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call)]


@dataclass(frozen=True)
class Scope:
    """A file's source together with the current values of its names."""

    source: Source
    module_names: Mapping[str, Any]
    local_names: Mapping[str, Any] | None = None  # known only for a function that is running

    def value(self, node: ast.AST) -> Any:
        """Return the value of a simple expression, or UNKNOWN, or UNBOUND."""
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self._variable_value(node)
            case ast.Attribute():
                return self._attribute_value(node)
            case ast.Call(func=ast.Name(id="hasattr"), args=[owner, ast.Constant(value=str(name))]):
                # The answer is never False, because running the lookup might still find the name.
                if inspect.getattr_static(self.value(owner), name, UNKNOWN) is not UNKNOWN:
                    return True
        return UNKNOWN

    def _variable_value(self, node: ast.Name) -> Any:
        if self.local_names is not None and node.id in self.local_names:
            return self.local_names[node.id]
        function = self.source.enclosing_function(node)
        if function and self.source.is_local(node.id, function):
            return UNKNOWN if self.local_names is None else UNBOUND
        return self.module_names.get(node.id, UNBOUND)

    def _attribute_value(self, node: ast.Attribute) -> Any:
        owner = self.value(node.value)
        if owner is UNKNOWN:
            return UNKNOWN
        value = inspect.getattr_static(owner, node.attr, UNKNOWN)
        if inspect.isdatadescriptor(value):  # such as a property, which would have to be run
            return UNKNOWN
        return value

    def truth(self, node: ast.AST) -> bool | None:
        """Return whether a condition is true, or None if that is not known."""
        match node:
            case ast.UnaryOp(op=ast.Not()):
                return negate(self.truth(node.operand))
            case ast.BoolOp():
                return self._truth_of_bool_op(node)
            case ast.Compare(ops=[ast.Is() | ast.IsNot() as op], comparators=[ast.Constant(value=constant)]):
                value = self.value(node.left)
                if value is UNKNOWN or value is UNBOUND:
                    return None
                return (value is constant) == isinstance(op, ast.Is)

        value = self.value(node)
        if type(value) in (bool, int, str, type(None)):
            return bool(value)
        if callable(value):
            return True
        return None

    def _truth_of_bool_op(self, node: ast.BoolOp) -> bool | None:
        truths = [self.truth(operand) for operand in node.values]
        # One true operand decides an `or`, and one false operand decides an `and`.
        deciding_truth = isinstance(node.op, ast.Or)
        if deciding_truth in truths:
            return deciding_truth
        if None in truths:
            return None
        return not deciding_truth


def negate(truth: bool | None) -> bool | None:
    """Return `not truth`. An unknown truth stays unknown."""
    return None if truth is None else not truth
