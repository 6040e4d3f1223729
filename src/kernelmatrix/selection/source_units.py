"""Splitting a Python file into units: one for each name that its top level binds, and one for each test method."""

from __future__ import annotations

import ast
import bisect
import copy
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ..model import syntax
from . import import_effects, kept_state
from .map_file import EFFECTS, OUTLINE, PythonFile, Unit, UnitKind, digest_of
from .references import FileImports, References

MAIN = "<main>"  # the unit of `if __name__ == "__main__":`

_TRITON_DECORATOR = re.compile(r"(.*\.)?(triton|gluon)\.(jit|autotune|heuristics)")
_TEST_DECORATOR = re.compile(r"(.*\.)?(mark\.\w+|skip\w*)")
_CACHE_DECORATOR = re.compile(r".*(cache|memo|jit|compile).*")


@dataclass
class ParsedFile:
    """A file's units, and what only recording needs to know about them."""

    stored: PythonFile
    storing: set[str] = field(default_factory=set)  # see kept_state.py
    branching: set[str] = field(default_factory=set)
    caching: set[str] = field(default_factory=set)  # by a decorator, or as in `load = cache(_load)`
    starts: list[tuple[int, str]] = field(default_factory=list)  # each unit runs from its line to that of the next

    def unit_at(self, line: int) -> str:
        index = bisect.bisect_right(self.starts, line, key=lambda start: start[0])
        return self.starts[index - 1][1] if index else EFFECTS


def split_into_units(path: str, tree: ast.Module, own_modules: Collection[str]) -> ParsedFile:
    splitter = _Splitter(path, FileImports(tree, own_modules))
    for statement in tree.body:
        splitter.add(statement)
    at_top_level = _imported_modules(map(_without_bodies, tree.body), path, own_modules)
    anywhere = _imported_modules([tree], path, own_modules)
    named_modules = {module.rpartition(".")[2] for module, is_own in anywhere.items() if is_own}
    return splitter.finish(tuple(at_top_level), tuple(sorted(named_modules)))


class _Splitter:
    def __init__(self, path: str, imports: FileImports) -> None:
        self._path = path
        self._imports = imports
        self._nodes: dict[str, list[ast.AST]] = {EFFECTS: []}  # by unit
        self._texts: dict[str, list[object]] = defaultdict(list)  # what its digest is made of
        self._outline: list[str] = []
        self._starts: list[tuple[int, str]] = []
        self._times_bound: Counter[str] = Counter()
        self._pure: set[str] = set()

    def add(self, statement: ast.stmt) -> None:
        outline = _without_bodies(statement)
        self._outline.append(ast.dump(outline))
        names = list(dict.fromkeys(_bound_names(statement)))
        # Moving a statement matters if it then sees another binding of a name, or comes after another effect.
        position: list[object] = [self._times_bound[name] for name in _used_names(outline)]
        if not isinstance(statement, (*syntax.FUNCTIONS, ast.ClassDef, ast.Import, ast.ImportFrom)):
            position.append(len(self._nodes[EFFECTS]))

        if _is_main_guard(statement):
            names = [MAIN]
        else:
            for effect in import_effects.effects_of(outline, self._pure):
                self._add_node(EFFECTS, effect, position)
        self._starts.append((_first_line(statement), names[0] if names else EFFECTS))
        if not names:  # it may still hold a function, as `register(lambda: ...)` does
            self._texts[EFFECTS] += map(ast.dump, filter(_is_function, ast.walk(statement)))

        if isinstance(statement, ast.ClassDef):
            statement = self._take_test_methods(statement)
        for name in names:
            self._add_node(name, _only_binding(statement, name), position)
        self._times_bound.update(names)
        self._pure.difference_update(names)
        if isinstance(statement, syntax.FUNCTIONS) and import_effects.is_pure(statement, self._pure):
            self._pure.add(statement.name)

    def finish(self, imports: tuple[str, ...], named_modules: tuple[str, ...]) -> ParsedFile:
        units = {name: self._unit(name, nodes) for name, nodes in self._nodes.items()}
        units[OUTLINE] = Unit(digest_of(sorted(self._outline)), "function")
        parsed = ParsedFile(PythonFile(units, imports, named_modules), starts=self._starts)
        for name, nodes in self._nodes.items():
            for node in nodes:
                if isinstance(node, ast.Assign) and _CACHE_DECORATOR.fullmatch(
                    ast.unparse(node.value).partition("(")[0]
                ):
                    parsed.caching.add(name)
                if name == EFFECTS or not any(map(_is_function, ast.walk(node))):
                    continue
                if kept_state.stores(node, self._imports.foreign):
                    parsed.storing.add(name)
                if kept_state.has_branch(node):
                    parsed.branching.add(name)
                if any(map(_CACHE_DECORATOR.fullmatch, _decorators_within(node))):
                    parsed.caching.add(name)
        return parsed

    def _add_node(self, name: str, node: ast.AST, position: Sequence[object] = ()) -> None:
        self._nodes.setdefault(name, []).append(node)
        self._texts[name].append(ast.dump(node))
        if not isinstance(node, (ast.Import, ast.ImportFrom)):
            self._texts[name].append(position)

    def _take_test_methods(self, cls: ast.ClassDef) -> ast.ClassDef:
        """Give each test method a unit, and return the rest of the class."""
        rest = copy.copy(cls)
        rest.body = []
        for member in cls.body:
            name = cls.name
            if isinstance(member, syntax.FUNCTIONS) and member.name.startswith("test"):
                name = f"{cls.name}.{member.name}"
                self._add_node(name, member)
            else:
                rest.body.append(member)
            self._starts.append((_first_line(member), name))
        return rest

    def _unit(self, name: str, nodes: Sequence[ast.AST]) -> Unit:
        references = References(self._path, self._imports)
        for node in nodes:
            references.add(node)
        kind = _kind_of(name, nodes)
        calls, uses = references.calls, references.uses
        if kind != "function" or any(map(_TRITON_DECORATOR.fullmatch, _decorators_within(*nodes))):
            calls, uses = set(), calls | uses
        if kind == "import":
            uses = {f"*{original}" for original in self._imports.own.get(name, ()) if original != name}
        elif kind == "value":  # an import under `try` or `if` is one
            uses |= {f"*{original}" for original in _imported_names(nodes)}
        if "." in name:
            uses.add(name.partition(".")[0])

        local_names = {name, *_local_names(nodes).difference(self._nodes)}
        return Unit(
            digest_of(self._texts[name]),
            kind,
            signature=digest_of([ast.dump(node.args) for node in nodes if isinstance(node, syntax.FUNCTIONS)]),
            is_pure=name in self._pure and kind == "function",
            calls=tuple(sorted(calls - uses - local_names)),
            uses=tuple(sorted(uses - local_names)),
        )


def _kind_of(name: str, nodes: Sequence[ast.AST]) -> UnitKind:
    if name in (EFFECTS, MAIN):
        return "function"
    if all(isinstance(node, (ast.Import, ast.ImportFrom)) for node in nodes):
        return "import"
    if len(nodes) > 1 or not isinstance(nodes[0], syntax.FUNCTIONS):
        return "value"
    decorators = map(import_effects.called_name, nodes[0].decorator_list)
    if all(_TRITON_DECORATOR.fullmatch(called) or _TEST_DECORATOR.fullmatch(called) for called in decorators):
        return "function"
    return "wrapped"


def _without_bodies(node: ast.stmt) -> ast.stmt:
    """Return a copy of a statement in which every function is empty."""
    outline = copy.copy(node)
    for name, value in ast.iter_fields(node):
        if isinstance(node, syntax.FUNCTIONS) and name == "body":
            setattr(outline, name, [])
        elif name in ("body", "orelse", "finalbody", "handlers", "cases"):
            setattr(outline, name, list(map(_without_bodies, value)))
    return outline


def _only_binding(statement: ast.stmt, name: str) -> ast.stmt:
    """Return the part of an import that binds this name. Any other statement stays whole."""
    if not isinstance(statement, (ast.Import, ast.ImportFrom)):
        return statement
    part = copy.copy(statement)
    part.names = [alias for alias in statement.names if name in _bound_names(alias)]
    return part


def _bound_names(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield node.name
        case ast.alias(name, new_name):
            yield new_name or name.partition(".")[0]
        case ast.Name(name, ast.Store() | ast.Del()):
            yield name
        case ast.comprehension() | ast.Lambda():
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _bound_names(child)


def _used_names(node: ast.AST) -> Iterator[str]:
    return (child.id for child in ast.walk(node) if isinstance(child, ast.Name))


def _local_names(nodes: Sequence[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        for child in ast.walk(node):
            if isinstance(child, ast.arg):
                names.add(child.arg)
            elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
                names.add(child.id)
    return names


def _imported_names(nodes: Sequence[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, (ast.If, ast.Try)):
            yield from (child.name for child in ast.walk(node) if isinstance(child, ast.alias))


def _decorators_within(*nodes: ast.AST) -> Iterator[str]:
    for node in nodes:
        for definition in (node, *getattr(node, "body", ())) if isinstance(node, ast.stmt) else ():
            yield from map(import_effects.called_name, getattr(definition, "decorator_list", ()))


def _imported_modules(nodes: Iterable[ast.AST], path: str, own_modules: Collection[str]) -> dict[str, bool]:
    """Return the modules that this code imports, in order, and whether each is the project's own."""
    imports = [node for root in nodes for node in ast.walk(root) if isinstance(node, (ast.Import, ast.ImportFrom))]
    modules = {}
    for node in sorted(imports, key=lambda node: (node.lineno, node.col_offset)):
        for alias in node.names:
            module = alias.name
            if isinstance(node, ast.ImportFrom):
                module = syntax.imported_module(node, ".".join(path.split("/")[:-1]))
                if alias.name in own_modules:
                    module = f"{module}.{alias.name}".lstrip(".")
            package = module.partition(".")[0]
            if package in own_modules:
                modules[module] = True
            elif package not in sys.stdlib_module_names:
                modules[package] = False
    return modules


def _is_function(node: ast.AST) -> bool:
    return isinstance(node, (*syntax.FUNCTIONS, ast.Lambda))


def _is_main_guard(statement: ast.stmt) -> bool:
    match statement:
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]), orelse=[]):
            return True
    return False


def _first_line(statement: ast.stmt) -> int:
    return min((decorator.lineno for decorator in getattr(statement, "decorator_list", ())), default=statement.lineno)
