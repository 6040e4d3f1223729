"""What a name in the project's source may refer to, found without importing anything.

A name can be bound more than once, as under `if` or `try`. All of its bindings count.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..model import syntax

# Calls whose result stands for their first argument.
_WRAPPERS = {"functools.partial", "jax.tree_util.Partial", "jax.util.HashablePartial"}
_MAX_DOTS = 20  # an assignment such as `node = node.next` would make ever longer names


@dataclass(eq=False)
class Scope:
    """The body of a module, a class or a function, and the names that it binds."""

    path: str
    node: ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
    parent: Scope | None
    statements: list[ast.stmt] = field(default_factory=list)  # those under `if`, `for` and the like too
    children: list[Scope] = field(default_factory=list)
    # An import binds a dotted name, a definition binds its scope, and an assignment binds an expression.
    bindings: dict[str, list[str | Scope | ast.expr]] = field(default_factory=lambda: defaultdict(list))
    resolved: dict[str, set[Meaning]] = field(default_factory=dict)

    def walk(self) -> Iterator[Scope]:
        yield self
        for child in self.children:
            yield from child.walk()

    def calls(self) -> Iterator[ast.Call]:
        """Yield the calls in this scope's own statements, except in decorators."""
        for statement in self.statements:
            if isinstance(statement, (*syntax.FUNCTIONS, ast.ClassDef)):
                continue
            for part in ast.iter_child_nodes(statement):
                if isinstance(part, ast.expr):
                    yield from (node for node in ast.walk(part) if isinstance(node, ast.Call))


# A dotted name, such as `triton.jit`, or one of the project's own functions and classes.
Meaning = str | Scope


def read_module(root: Path, path: str) -> Scope:
    """Parse a file. Raise `syntax.Unreadable` if that fails."""
    return _build_scope(path, syntax.parse(root / path), None)


def _build_scope(
    path: str, node: ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef, parent: Scope | None
) -> Scope:
    scope = Scope(path, node, parent, list(_statements(node)))
    if isinstance(node, syntax.FUNCTIONS):
        for parameter in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
            scope.bindings[parameter.arg] = []  # it hides an outer name
    for statement in scope.statements:
        match statement:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                child = _build_scope(path, statement, scope)
                scope.children.append(child)
                scope.bindings[statement.name].append(child)
            case ast.Assign(targets=[ast.Name(name), *_]) | ast.AnnAssign(target=ast.Name(name)) if statement.value:
                scope.bindings[name].append(statement.value)
            case ast.Import():
                for alias in statement.names:
                    package = alias.name.partition(".")[0]
                    scope.bindings[alias.asname or package].append(alias.name if alias.asname else package)
            case ast.ImportFrom():
                module = syntax.imported_module(statement, ".".join(path.split("/")[:-1]))
                for alias in statement.names:
                    scope.bindings[alias.asname or alias.name].append(f"{module}.{alias.name}".lstrip("."))
    return scope


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    """Yield the statements of a body, without entering a function or a class."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        is_block = isinstance(child, (ast.stmt, ast.ExceptHandler, ast.match_case))
        if is_block and not isinstance(child, (*syntax.FUNCTIONS, ast.ClassDef)):
            yield from _statements(child)


class SourceNames:
    """Follows names through assignments, and through imports from the project's other files."""

    def __init__(self, root: Path, python_files: Iterable[str]) -> None:
        self._root = root
        self._paths_by_module: dict[str, list[str]] = defaultdict(list)
        self._modules: dict[str, Scope | None] = {}
        files = set(python_files)
        for path in sorted(files):
            for name in _module_names(path, files):
                self._paths_by_module[name].append(path)

    def meanings(self, node: ast.expr, scope: Scope) -> set[Meaning]:
        """Return all that an expression may refer to."""
        match node:
            case ast.Name():
                return self._look_up(node.id, scope)
            case ast.Attribute():
                return self._attributes(self.meanings(node.value, scope), node.attr)
            case ast.IfExp():
                return self.meanings(node.body, scope) | self.meanings(node.orelse, scope)
            case ast.Lambda(body=ast.Call(func=function)):
                return self.meanings(function, scope)
            case ast.Call():
                called = self.meanings(node.func, scope)
                if node.args and called & _WRAPPERS:
                    return self.meanings(node.args[0], scope)
                if not node.args:  # a decorator that is given its options, as in `triton.jit(debug=True)`
                    return called
        return set()

    def _look_up(self, name: str, scope: Scope) -> set[Meaning]:
        while name not in scope.bindings and scope.parent:
            scope = scope.parent
        if name not in scope.resolved:
            scope.resolved[name] = set()  # a binding may use its own name, as in `kernel = partial(kernel)`
            meanings: set[Meaning] = set()
            for binding in scope.bindings.get(name, ()):
                if isinstance(binding, str):
                    meanings |= self._imported(binding)
                elif isinstance(binding, Scope):
                    meanings.add(binding)
                else:
                    meanings |= self.meanings(binding, scope)
            scope.resolved[name] = meanings
        return scope.resolved[name]

    def _attributes(self, owners: Iterable[Meaning], name: str) -> set[Meaning]:
        meanings: set[Meaning] = set()
        for owner in owners:
            if isinstance(owner, str) and owner.count(".") < _MAX_DOTS:
                meanings |= self._imported(f"{owner}.{name}")
            elif isinstance(owner, Scope) and name in owner.bindings:
                meanings |= self._look_up(name, owner)
        return meanings

    def _imported(self, dotted_name: str) -> set[Meaning]:
        """Return the name itself, and what it is bound to if it is in one of the project's modules."""
        meanings: set[Meaning] = {dotted_name}
        module_name, _, name = dotted_name.rpartition(".")
        for path in self._paths_by_module.get(module_name, ()):
            if module := self._module(path):
                meanings |= self._look_up(name, module)
        return meanings

    def _module(self, path: str) -> Scope | None:
        if path not in self._modules:
            try:
                self._modules[path] = read_module(self._root, path)
            except syntax.Unreadable:
                self._modules[path] = None
        return self._modules[path]


def _module_names(path: str, files: set[str]) -> set[str]:
    """Return the names that may import a file: from the root, from a folder such as `src`, or from its top package."""
    parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
    top = len(parts) - 1
    while top and "/".join([*parts[:top], "__init__.py"]) in files:
        top -= 1
    return {".".join(parts[start:]) for start in (0, min(1, top), top)}
