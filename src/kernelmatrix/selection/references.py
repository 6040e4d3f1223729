"""Finding what a piece of Python code refers to. References go by name, so that they hold however a module is found.

| Reference | Leads to |
|---|---|
| `NAME` | That name in the same file. |
| `*NAME` | That name in any file: it was imported from the project. |
| `.NAME` | That name in any file, unless it is a plain function: it is an attribute of something unknown. |
| `~NAME` | The same, even in a test file that nothing imports: it is asked for by `getattr`, or of `request.module`. |
| `@NAME` | All that is in a module of that name: the module itself is passed around. |
| `?` | Any value that nothing else refers to: an attribute with a computed name, of a module with a computed name. |
| `=INPUT` | An input that was traced while this code was running. |
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import PurePosixPath

from ..model import syntax

COMPUTED = "?"

_WHOLE_MODULE = {"globals", "eval", "exec"}
_MODULE_FINDERS = {"import_module", "__import__", "modules", "module_from_spec"}
_ATTRIBUTE_FINDERS = {"getattr", "vars", "dir", "__dict__", "getmembers"}
_DOTTED_NAME = re.compile(r"[A-Za-z_][\w.:]*")
_WORD = re.compile(r"[A-Za-z_]\w*")


def module_name(path: str) -> str:
    """Return the last part of the name that imports a file."""
    file = PurePosixPath(path)
    return file.parent.name if file.stem == "__init__" else file.stem


class FileImports:
    """The names that a file imports, anywhere in it. `own_modules` has every part of the project's modules' names."""

    def __init__(self, tree: ast.Module, own_modules: Collection[str]) -> None:
        self.own: dict[str, set[str]] = defaultdict(set)  # the original names behind each
        self.foreign: set[str] = set()
        self.has_own_star = False
        for node in ast.walk(tree):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                self._add(node, own_modules)
        self.foreign.difference_update(self.own)

    def _add(self, node: ast.Import | ast.ImportFrom, own_modules: Collection[str]) -> None:
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            package = (getattr(node, "module", None) or alias.name).partition(".")[0]
            if package not in own_modules and not getattr(node, "level", 0):
                self.foreign.add(name)
            elif name == "*":
                self.has_own_star = True
            else:
                self.own[name].add(alias.name.rpartition(".")[2] if alias.asname else name)


class References:
    """Collects the references of some code. A call inside a nested function counts as a use: it may be compiled."""

    def __init__(self, path: str, imports: FileImports) -> None:
        self.calls: set[str] = set()
        self.uses: set[str] = set()
        self._path = path
        self._imports = imports

    def add(self, node: ast.AST) -> None:
        if isinstance(node, syntax.FUNCTIONS):
            for part in (*node.decorator_list, node.args):
                self._visit(part, self.uses)
            for statement in node.body:
                self._visit(statement, self.calls)
        else:
            self._visit(node, self.calls)
        names = {reference.lstrip(".*") for reference in (*self.calls, *self.uses)}
        names.update(child.attr for child in ast.walk(node) if isinstance(child, ast.Attribute))
        if names & _MODULE_FINDERS and names & _ATTRIBUTE_FINDERS:
            self.uses.add(COMPUTED)

    def _visit(self, node: ast.AST, calls: set[str]) -> None:
        match node:
            case ast.Subscript(ast.Call(ast.Name("globals")), ctx=ast.Store()):
                self._visit(node.slice, calls)
            case ast.Call(func=function):
                if isinstance(function, ast.Subscript):  # a launch, as in `kernel[grid](...)`
                    self._visit(function.slice, calls)
                    function = function.value
                self._add_name(function, calls, calls)
                if syntax.last_name(function) in ("getattr", "hasattr"):
                    self.uses.update(f"~{name}" for name in map(syntax.string_value, node.args[1:2]) if name)
                for argument in (*node.args, *node.keywords):
                    self._visit(argument, calls)
            case ast.Attribute(ast.Attribute(attr="module"), name):
                self.uses.add(f"~{name}")
                self._add_name(node, self.uses, calls)
            case ast.alias("*"):
                self.uses.add("*__all__")
            case ast.Name() | ast.Attribute():
                self._add_name(node, self.uses, calls)
            case ast.Constant(str(text)):
                self._add_text(text)
            case ast.Expr(ast.Constant()):  # a docstring
                pass
            case _:
                if isinstance(node, (*syntax.FUNCTIONS, ast.Lambda, ast.ClassDef)):
                    calls = self.uses
                for child in ast.iter_child_nodes(node):
                    self._visit(child, calls)

    def _add_name(self, node: ast.expr, into: set[str], calls: set[str]) -> None:
        """Add a name such as `a.b.c`. Its last part goes `into` that set, and the parts before it are used."""
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        if not isinstance(node, ast.Name):
            self._visit(node, calls)
            self.uses.update(f".{name}" for name in attributes)
            return

        root = node.id
        imported = self._imports.own.get(root, set())
        if self._imports.has_own_star and root not in self._imports.foreign:
            imported = imported | {root}
        (self.uses if attributes else into).update([root, *(f"*{name}" for name in imported)])
        if root in _WHOLE_MODULE:
            self.uses.add(f"@{module_name(self._path)}")

        if imported:
            self.uses.update(f"*{name}" for name in attributes[:-1])
            into.update(f"*{name}" for name in attributes[-1:])
            if attributes[-1:] == ["__dict__"]:
                attributes.pop()
            if into is self.uses:
                self.uses.update(f"@{name}" for name in attributes[-1:] or imported)
        elif root not in self._imports.foreign or attributes[:1] == ["modules"]:
            self.uses.update(f".{name}" for name in attributes)

    def _add_text(self, text: str) -> None:
        """A string may name an attribute, or be generated code that imports something."""
        if _DOTTED_NAME.fullmatch(text):
            self.uses.add(f".{re.split(r'[.:]', text)[-1]}")
        elif "import " in text:
            self.uses.update(f"*{word}" for word in _WORD.findall(text))
