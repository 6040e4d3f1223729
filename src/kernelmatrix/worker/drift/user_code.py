"""The user's code as a tree, and what its names stand for now. None of it is run."""

from __future__ import annotations

import ast
import functools
import inspect
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
UNKNOWN, UNBOUND = object(), object()


class Source:
    def __init__(self, file: str, tree: ast.Module) -> None:
        self.file = file
        self.parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self.bindings: dict[str, list[ast.AST]] = defaultdict(list)
        self._statements: dict[int, ast.stmt] = {}
        for node in self.parents:  # the outer ones first
            if isinstance(node, ast.stmt):
                first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
                self._statements |= dict.fromkeys(range(first, (node.end_lineno or first) + 1), node)
            elif isinstance(node, ast.alias):
                self.bindings[node.asname or node.name.partition(".")[0]].append(node)
            elif isinstance(getattr(node, "ctx", None), ast.Store):
                self.bindings[getattr(node, "id", getattr(node, "attr", ""))].append(node)

    def statement(self, line: int) -> ast.stmt | None:
        return self._statements.get(line)

    def lineage(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Each node around it, innermost first, with the child that leads there."""
        while node in self.parents:
            yield self.parents[node], node
            node = self.parents[node]

    def function(self, node: ast.AST) -> ast.AST | None:
        for parent, child in self.lineage(node):
            if isinstance(parent, FUNCTIONS) and child not in getattr(parent, "decorator_list", ()):
                return parent
        return None

    def bindings_seen_from(self, node: ast.AST | None, name: str) -> list[ast.AST]:
        names = [each for each in self.bindings[name] if not isinstance(each, ast.Attribute)]
        function = node and self.function(node)
        while function:
            own = [each for each in names if self.function(each) is function]
            if (own and not _is_global(function, name)) or name in parameters(function):
                return own
            function = self.function(function)
        return [each for each in names if (home := self.function(each)) is None or _is_global(home, name)]


def parameters(function: ast.AST | None) -> list[str]:
    arguments = ast.walk(function.args) if isinstance(function, FUNCTIONS) else ()
    return [each.arg for each in arguments if isinstance(each, ast.arg)]


def _is_global(function: ast.AST, name: str) -> bool:
    return any(isinstance(each, ast.Global) and name in each.names for each in ast.walk(function))


@functools.cache
def read(file: str) -> Source:
    try:
        return Source(file, ast.parse(Path(file).read_bytes()))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return Source(file, ast.Module([], []))


def holds(node: ast.AST, line: int) -> bool:
    return bool(getattr(node, "lineno", 0) <= line <= getattr(node, "end_lineno", 0))


@dataclass(frozen=True)
class Scope:
    source: Source
    names: Mapping[str, Any]  # the module's
    own: Mapping[str, Any] | None = None  # the function's, if it is running

    def value(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self._named(node)
            case ast.Attribute() if (owner := self.value(node.value)) is not UNKNOWN:
                found = inspect.getattr_static(owner, node.attr, UNKNOWN)
                return UNKNOWN if inspect.isdatadescriptor(found) else found
            case ast.Call(func=ast.Name(id="hasattr"), args=[first, ast.Constant(value=str(name))]):
                return inspect.getattr_static(self.value(first), name, UNKNOWN) is not UNKNOWN or UNKNOWN
        return UNKNOWN

    def _named(self, node: ast.Name) -> Any:
        if self.own is not None and node.id in self.own:
            return self.own[node.id]
        function = self.source.function(node)
        is_local = node.id in parameters(function) or any(
            function and self.source.function(each) is function for each in self.source.bindings[node.id]
        )
        if function and is_local and not _is_global(function, node.id):
            return UNKNOWN if self.own is None else UNBOUND
        return self.names.get(node.id, UNBOUND)

    def truth(self, node: ast.AST) -> bool | None:
        match node:
            case ast.UnaryOp(op=ast.Not()):
                return None if (inner := self.truth(node.operand)) is None else not inner
            case ast.BoolOp():
                truths, deciding = [self.truth(each) for each in node.values], isinstance(node.op, ast.Or)
                return deciding if deciding in truths else None if None in truths else not deciding
            case ast.Compare(ops=[ast.Is() | ast.IsNot() as op], comparators=[ast.Constant(value=constant)]):
                value = self.value(node.left)
                return None if value is UNKNOWN or value is UNBOUND else (value is constant) == isinstance(op, ast.Is)
        value = self.value(node)
        return bool(value) if type(value) in (bool, int, str, type(None)) else True if callable(value) else None
