"""The names that the body of a module or a class binds, as far as its text tells."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ..model import syntax

_MODULE_ITSELF = ("sys.modules[__name__]", "globals()", "sys.modules[__name__].__dict__")


@dataclass(frozen=True, eq=False)
class Binding:
    order: int
    node: ast.AST  # a definition, an import, or the value that is assigned
    certain: bool  # under no `if` or `try`, so it hides those before it
    imported: str = ""


class Namespace:
    def __init__(self, body: Iterable[ast.stmt]) -> None:
        self.bindings: dict[str, list[Binding]] = defaultdict(list)
        self.stars: list[Binding] = []
        self.exports: set[str] | None = None  # `__all__`
        self.exports_are_computed = False
        self._order = 0
        self._only_for_checkers: list[ast.stmt] = []
        self._read(body, certain=True)
        if "__getattr__" in self.bindings:  # which is how a lazy module says what it has
            self._read(self._only_for_checkers[:], certain=False)

    def exports_name(self, name: str) -> bool:
        if self.exports_are_computed:
            return True
        return not name.startswith("_") if self.exports is None else name in self.exports

    def add(self, name: str, node: ast.AST, *, certain: bool = False, imported: str = "") -> None:
        self._order += 1
        (self.stars if name == "*" else self.bindings[name]).append(Binding(self._order, node, certain, imported))

    def _read(self, body: Iterable[ast.AST], *, certain: bool) -> None:
        for node in body:
            match node:
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                    overload = any(syntax.last_name(each) == "overload" for each in node.decorator_list)
                    self.add(node.name, node, certain=certain and not overload)
                case ast.Import() | ast.ImportFrom():
                    for alias in node.names:
                        name = alias.asname or alias.name.partition(".")[0]
                        self.add(name, node, certain=certain, imported=alias.name if alias.asname else name)
                case ast.If() if syntax.last_name(node.test) == "TYPE_CHECKING":
                    self._only_for_checkers += node.body
                    self._read(node.orelse, certain=certain)
                case ast.Delete() if certain:
                    for target in node.targets:
                        self.bindings.pop(syntax.dotted(target), None)
                case ast.Assign(targets=[ast.Name(id=name)], value=value) if name != "__all__":
                    self.add(name, value, certain=certain)
                case _:
                    self._read_other(node, certain=certain)

    def _read_other(self, node: ast.AST, *, certain: bool) -> None:
        parts = list(ast.iter_child_nodes(node))
        blocks = [each for each in parts if isinstance(each, (ast.stmt, ast.ExceptHandler, ast.match_case))]
        names = [each for part in parts if part not in blocks for each in ast.walk(part) if isinstance(each, ast.Name)]
        for name in names:
            if isinstance(name.ctx, ast.Store):
                self.add(name.id, node, certain=certain and not blocks)
        if not blocks and any(each.id == "__all__" for each in names):
            self._note_exports(node)
        self._read(blocks, certain=False)

    def _note_exports(self, node: ast.AST) -> None:
        value = getattr(node, "value", None)
        if isinstance(value, ast.Call) and syntax.dotted(value.func) in ("__all__.extend", "__all__.append"):
            value = value.args[0] if value.args else None
        names = [syntax.text(each) for each in getattr(value, "elts", [value])]
        self.exports = {*(self.exports or ()), *filter(None, names)}
        self.exports_are_computed |= None in names


def add_globals(namespace: Namespace, tree: ast.Module) -> None:
    for node in ast.walk(tree):
        for name in node.names if isinstance(node, ast.Global) else ():
            namespace.add(name, node)


def add_instance_attributes(namespace: Namespace, definition: ast.ClassDef) -> None:
    for node in ast.walk(definition):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and node.attr not in namespace.bindings:
            namespace.add(node.attr, ast.Pass())


def makes_names(tree: ast.Module) -> bool:
    """Whether a module writes to its own namespace. Reading it is common, and harmless."""

    def is_itself(node: ast.AST | None) -> bool:
        return isinstance(node, (ast.Call, ast.Subscript, ast.Attribute)) and ast.unparse(node) in _MODULE_ITSELF

    for node in ast.walk(tree):
        match node:
            case ast.Subscript(ctx=ast.Store()) if is_itself(node) or is_itself(node.value):
                return True
            case ast.Attribute(attr="update" | "setdefault" | "__class__") if is_itself(node.value):
                return True
            case ast.Assign() if is_itself(node.value):
                return True
            case ast.Call() if syntax.last_name(node) not in ("eval", "getattr", "hasattr"):
                if any(map(is_itself, node.args)):
                    return True
    outside = (
        each for statement in tree.body if not isinstance(statement, syntax.FUNCTIONS) for each in ast.walk(statement)
    )
    return any(isinstance(each, ast.Call) and syntax.dotted(each.func) == "exec" for each in outside)
