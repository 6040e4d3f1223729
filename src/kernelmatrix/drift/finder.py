"""Finding each use that one file makes of an upstream."""

from __future__ import annotations

import ast
import builtins
import contextlib
import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

from ..model import syntax
from .uses import CALLED, Branch, Meanings, Reference, Use

_IMPORTERS = ("importorskip", "import_module", "__import__")
_PATCHERS = re.compile(r"((\w+\.)?mock(er)?\.)?patch(\.object)?|\w+\.setattr")
_CATCHING = {"ImportError", "ModuleNotFoundError", "AttributeError", "TypeError", "Exception", "BaseException"}
_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Finder(ast.NodeVisitor):
    """Follows names through a file in order. A function's body waits until the names around it are known."""

    def __init__(self, module: str, exported: Callable[[ast.ImportFrom | str, str], Mapping[str, Meanings]]) -> None:
        self._module = module
        self._exported = exported  # what the project's module of that import, or the one inside it, binds
        self._branch = Branch()
        self._functions: list[tuple[_Function, ChainMap[str, Meanings]]] = []
        self._stars: list[str | None] = []
        self._globals: set[str] = set()
        self._fixtures: dict[str, Meanings] = {}
        self._answers: set[str] = set()  # the names that hold what a probe has found
        self.names: ChainMap[str, Meanings] = ChainMap()
        self.uses: list[Use] = []

    def read(self, tree: ast.Module) -> None:
        self._visit_all(tree.body)
        outermost = self.names
        self._functions.sort(key=lambda each: not any(isinstance(node, ast.Global) for node in ast.walk(each[0])))
        for function, around in self._functions:  # which grows
            nodes = list(ast.walk(function.args))
            self.names = around.new_child(
                {each.arg: self._fixtures.get(each.arg, (None,)) for each in nodes if isinstance(each, ast.arg)}
            )
            self._branch, self._globals = Branch(), set()
            self._visit_all(function.body if isinstance(function.body, list) else [function.body])
        self.names = outermost

    def _visit_all(self, nodes: Sequence[ast.AST | None]) -> None:
        for node in filter(None, self._with_early_exits(nodes)):
            self.visit(node)

    def _with_early_exits(self, nodes: Sequence[ast.AST | None]) -> Sequence[ast.AST | None]:
        """What follows a way that returns is the other way."""
        for index, node in enumerate(nodes[:-1]):
            if isinstance(node, ast.If) and not node.orelse and _returns(node.body) and self._probes(node.test):
                return [*nodes[:index], ast.If(node.test, node.body, cast("list[ast.stmt]", nodes[index + 1 :]))]
            if (
                isinstance(node, ast.Try)
                and _returns(node.body)
                and len(node.handlers) == 1
                and not _returns(node.handlers[0].body)
            ):
                handler = ast.ExceptHandler(
                    node.handlers[0].type, None, [*node.handlers[0].body, *cast("list[ast.stmt]", nodes[index + 1 :])]
                )
                return [*nodes[:index], ast.Try(node.body, [handler], [], node.finalbody)]
        return nodes

    def _probes(self, test: ast.expr) -> bool:
        """Whether it asks what the upstream has, or which version it is."""
        for node in ast.walk(test):
            name = syntax.last_name(node)
            if name in ("hasattr", "find_spec", "signature") or syntax.dotted(node) in self._answers:
                return True
            if name == "getattr" and len(getattr(node, "args", ())) == 3:
                return True
            if re.search(r"(?i)(?<![a-z])version", name):
                ours = any(any(self.names.get(each.id, ())) for each in ast.walk(node) if isinstance(each, ast.Name))
                if ours or self._module.lower() in ast.unparse(node).lower():
                    return True
        return False

    def _bind_inside(self, prefix: str, names: Mapping[str, Meanings]) -> None:
        self.names.update({prefix + name: meanings for name, meanings in names.items()})

    def _is_ours(self, module: str) -> bool:
        return f"{module}.".startswith(f"{self._module}.")

    def _use(self, node: ast.AST, meanings: Meanings, call: ast.Call | None = None, **how: bool) -> Meanings:
        """Gives the same meanings, as already checked."""
        if any(each and (call or any(how.values()) or len(each.chain) > each.settled) for each in meanings):
            self.uses.append(Use(getattr(node, "lineno", 0), meanings, self._branch, call, **how))
            self._branch.uses.append(self.uses[-1])
        return tuple(each and replace(each, settled=len(each.chain)) for each in meanings)

    def _bind(self, name: str, meanings: Meanings, *, real: bool = False) -> None:
        self.names[name] = meanings
        if name in self._globals and any(meanings):
            self.names.maps[-1][name] = meanings
        if real:
            self._branch.bound[name] = meanings

    # Names

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            top = alias.name.partition(".")[0]
            meanings = self._use(node, (Reference(alias.name),), imports=True) if self._is_ours(alias.name) else (None,)
            if not alias.asname and self._is_ours(top):
                meanings = (Reference(top, settled=0),)
            self._bind(alias.asname or top, meanings if alias.asname or self._is_ours(top) else (None,), real=True)
            self._bind_inside(f"{alias.asname or alias.name}.", self._exported(alias.name, ""))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = node.module if node.module and not node.level and self._is_ours(node.module) else None
        for alias in node.names:
            if alias.name == "*":
                self._stars.append(module)
                self._use(node, (Reference(module),) if module else ())
                self._bind_inside("", self._exported(node, ""))
            elif module:
                self._bind(
                    alias.asname or alias.name,
                    self._use(alias, (Reference(module, (alias.name,)),), imports=True),
                    real=True,
                )
            else:
                self._bind(alias.asname or alias.name, self._exported(node, "").get(alias.name, (None,)), real=True)
                self._bind_inside(f"{alias.asname or alias.name}.", self._exported(node, alias.name))

    def visit_Global(self, node: ast.Global) -> None:
        self._globals.update(node.names)

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign | ast.NamedExpr) -> None:
        meanings = self._value(node.value) if node.value else ()
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            if not isinstance(target, ast.Name):
                self.visit(target)
                if name := syntax.dotted(target):  # as in `self.op = up.op`, for the other methods
                    self.names.maps[-1][name] = meanings or self.names.get(name, (None,))
            elif node.value:
                self._bind(target.id, meanings, real=bool(syntax.dotted(node.value)))
                self._answers.update([target.id] * self._probes(node.value))
        self._visit_all([getattr(node, "annotation", None)])

    visit_AnnAssign = visit_NamedExpr = visit_Assign

    def visit_FunctionDef(self, node: _Function) -> None:
        self._visit_all([*getattr(node, "decorator_list", ()), node.args, getattr(node, "returns", None)])
        self._functions.append((node, self.names))
        name, body = getattr(node, "name", ""), node.body
        last = body[-1] if isinstance(body, list) else None
        if "fixture" in map(syntax.last_name, getattr(node, "decorator_list", ())):
            given = getattr(last, "value", None)
            module = syntax.text(given.args[0]) if isinstance(given, ast.Call) and given.args else None
            if module and syntax.last_name(given) in _IMPORTERS[:2] and self._is_ours(module):
                self._fixtures[name] = (Reference(module, settled=0),)
        self._bind(name, (None,), real=isinstance(last, ast.Return) and not isinstance(last.value, ast.Constant))

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._visit_all([*node.decorator_list, *node.bases, *node.keywords])
        around, first = self.names, len(self._functions)
        self.names = around.new_child()
        self._visit_all(node.body)
        self._functions[first:] = [(function, around) for function, _ in self._functions[first:]]
        self.names = around
        self._bind(node.name, (None,), real=bool(node.bases))

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> None:
        around, self.names = self.names, self.names.new_child()
        self._visit_all([*node.generators, *(getattr(node, part, None) for part in ("elt", "key", "value"))])
        self.names = around

    visit_SetComp = visit_GeneratorExp = visit_DictComp = visit_ListComp

    # Expressions

    def visit_Name(self, node: ast.Name | ast.Attribute | ast.Call | ast.BoolOp | ast.IfExp) -> None:
        if not isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del)):
            self._value(node)
        elif isinstance(node, ast.Name):
            self._bind(node.id, (None,))
        elif isinstance(node, ast.Attribute):
            self._value(node.value)

    visit_Attribute = visit_Call = visit_BoolOp = visit_IfExp = visit_Name

    def _value(self, node: ast.expr) -> Meanings:
        return self._use(node, self._meanings(node))

    def _meanings(self, node: ast.expr) -> Meanings:
        match node:
            case ast.Constant():  # a placeholder, which nothing can be taken from
                return ()
            case ast.Name() if node.id in self.names:
                return self.names[node.id]
            case ast.Name() if node.id not in vars(builtins) and node.id[0] != "_":
                return tuple(Reference(each, (node.id,), settled=0) if each else None for each in self._stars) or (
                    None,
                )
            case ast.Attribute() if syntax.dotted(node) in self.names:
                return self.names[syntax.dotted(node)]
            case ast.Attribute():
                return tuple(each and each.then(node.attr) for each in self._meanings(node.value))
            case ast.Call():
                return self._call(node)
            case ast.BoolOp(op=ast.Or()) if self._probes(node):
                return self._one_of([[each] for each in node.values], probing=True)
            case ast.BoolOp() if self._probes(node):
                return self._one_of([node.values], probing=True)
            case ast.IfExp():
                return self._if(node.test, [node.body], [node.orelse])
            case ast.Name() | ast.BoolOp():
                self.generic_visit(node)
            case _:
                self.visit(node)
        return (None,)

    def _call(self, node: ast.Call) -> Meanings:
        name, (first, second, third, *_) = syntax.last_name(node.func), [*node.args, None, None, None]
        literal = syntax.text(first or next((each.value for each in node.keywords), None)) or ""
        if name in (*_IMPORTERS, "find_spec") and self._is_ours(literal):
            found = self._use(node, (Reference(literal),), imports=True, probe=name == "find_spec")
            return found if name in _IMPORTERS[:2] else (None,)
        if name in _IMPORTERS and isinstance(first, ast.JoinedStr) and first.values:
            if self._is_ours(syntax.text(first.values[0]) or ""):
                self._use(node, (Reference(self._module),), computed=True)
        elif _PATCHERS.fullmatch(syntax.dotted(node.func)) and not any(
            each.arg in ("create", "raising") for each in node.keywords
        ):
            if self._is_ours(literal):
                self._use(node, (Reference(self._module, tuple(literal.removeprefix(self._module).split(".")[1:])),))
            elif first and not literal and (attribute := syntax.text(second)):
                self._use(node, tuple(each and each.then(attribute) for each in self._value(first)))
        elif name == "partial" and first:  # the rest of the arguments come later
            self._use(node, self._value(first), ast.Call(first, [*node.args[1:], ast.Starred(first)], node.keywords))
        elif isinstance(node.func, ast.Name) and name in ("getattr", "hasattr") and first and second:
            return self._attribute_by_name(node, first, second, third)
        called = self._use(node, self._meanings(node.func), node)
        self._visit_all([*node.args, *node.keywords])
        return tuple(each and replace(each.then(CALLED), settled=len(each.chain) + 1) for each in called)

    def _attribute_by_name(self, node: ast.Call, owner: ast.expr, name: ast.expr, default: ast.expr | None) -> Meanings:
        owners, literal = self._value(owner), syntax.text(name)
        if literal is None:
            self._use(node, owners, computed=True)
            self._visit_all([name, default])
            return (None,)
        meanings = tuple(each and each.then(literal) for each in owners)
        if syntax.last_name(node) == "hasattr":
            self._use(node, meanings, probe=True)
            return (None,)
        if default is None:
            return meanings
        ways = self._choice(2, probing=True)
        with self._taking(ways[0]):
            meanings = self._use(node, meanings)
        with self._taking(ways[1]):
            return (*meanings, *filter(None, self._value(default)))

    # Branches

    def _choice(self, number: int, *, probing: bool = False) -> list[Branch]:
        ways: list[Branch] = []
        ways += [Branch(ways, self._branch, probing=probing or self._branch.probing) for _ in range(number)]
        self._branch.choices.append(ways)
        return ways

    @contextlib.contextmanager
    def _taking(self, branch: Branch) -> Iterator[None]:
        outer, self._branch = self._branch, branch
        yield
        self._branch = outer

    def _one_of(
        self, bodies: Sequence[Sequence[ast.AST]], *, probing: bool = False, rivals: bool = True, tried: bool = False
    ) -> Meanings:
        """Afterwards a name may mean what it does in any of them. Of `rivals`, one that works is enough."""
        scope, before = self.names.maps[0], dict(self.names.maps[0])
        after: dict[str, Meanings] = {}
        values: list[Reference | None] = []
        ways = self._choice(len(bodies), probing=probing) if rivals else [self._branch] * len(bodies)
        for body, way in zip(bodies, ways, strict=True):
            with self._taking(way):
                for node in filter(None, self._with_early_exits(body)):
                    values += self._value(node) if isinstance(node, ast.expr) else self.visit(node) or ()
            for name, meanings in scope.items():
                # What a handler puts in the upstream's place does not excuse a wrong call of the real thing.
                fresh = filter(None, meanings) if tried and name in after else meanings
                after[name] = tuple(dict.fromkeys((*after.get(name, ()), *fresh)))
            scope.clear()
            scope.update(before)
        scope.update(after)
        return tuple(dict.fromkeys(values))

    def _if(self, test: ast.expr, body: Sequence[ast.AST], orelse: Sequence[ast.AST]) -> Meanings:
        if not self._probes(test):
            self.visit(test)
            return self._one_of([body, orelse], rivals=False)
        if isinstance(test, ast.UnaryOp):
            body, orelse = orelse, body
        return self._one_of([[ast.Expr(test), *body], orelse], probing=True)

    def visit_If(self, node: ast.If) -> None:
        self._if(node.test, [] if syntax.last_name(node.test) == "TYPE_CHECKING" else node.body, node.orelse)

    def visit_With(self, node: ast.With) -> None:
        calls = (
            each.context_expr
            for each in node.items
            if syntax.last_name(each.context_expr) in ("raises", "assertRaises")
        )
        # A test that something is gone, or is refused.
        if _CATCHING.isdisjoint(syntax.last_name(each) for call in calls for each in ast.walk(call)):
            self._visit_all([*node.items, *node.body])

    def visit_Try(self, node: ast.Try) -> None:
        caught = {
            syntax.last_name(part) for each in node.handlers for part in ast.walk(each.type or ast.Name("Exception"))
        }
        bodies = [[*node.body, *node.orelse], *(each.body for each in node.handlers)]
        self._one_of(
            bodies, probing=caught - {""} == {"TypeError"}, rivals=not _CATCHING.isdisjoint(caught), tried=True
        )
        self._visit_all([*(each.type for each in node.handlers), *node.finalbody])


def _returns(body: Sequence[ast.stmt]) -> bool:
    return isinstance(body[-1], ast.Return) and body[-1].value is not None
