"""A file's tree: whether it has tests, and where its values come from."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator

from ..model.syntax import FUNCTIONS, dotted, last_name


def defines_tests(tree: ast.Module) -> bool:
    """Whether a file with a test's name is one. `test_utils.py` defines things, and none is a test."""
    defined = [each for each in ast.walk(tree) if isinstance(each, (*FUNCTIONS, ast.ClassDef))]
    assigned = [dotted(target) for each in tree.body if isinstance(each, ast.Assign) for target in each.targets]
    imported = (
        alias.asname or alias.name for each in tree.body if isinstance(each, ast.ImportFrom) for alias in each.names
    )
    if any(name.startswith(("test", "Test", "*")) for name in (*(each.name for each in defined), *assigned, *imported)):
        return True
    if any(re.search("Test|Case|^Base$", last_name(base)) for each in defined for base in getattr(each, "bases", ())):
        return True
    runs = (
        isinstance(each, ast.Assert) or (isinstance(each, ast.If) and "__main__" in ast.unparse(each.test))
        for each in tree.body
    )
    called = {
        last_name(each.value) for each in tree.body if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call)
    }
    if any(runs) or not called.isdisjoint(each.name for each in defined):
        return True
    return not defined and (not assigned or bool(called) or "parse_args" in map(last_name, ast.walk(tree)))


class Source:
    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self.parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self._functions = [each for each in self.parents if isinstance(each, FUNCTIONS)]
        self.tests = [each for each in self._functions if each.name.startswith("test") and self.scope(each) is tree]

    def lineage(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        while node in self.parents:
            yield self.parents[node], node
            node = self.parents[node]

    def scope(self, node: ast.AST) -> ast.AST:
        inside = (each for each, child in self.lineage(node) if isinstance(each, FUNCTIONS) and child in each.body)
        return next(inside, self._tree)

    def derived(self, is_origin: Callable[[ast.AST], bool]) -> Callable[[ast.AST], bool]:
        """Tells whether an expression's value comes from an origin, through names and this file's functions."""
        names: set[tuple[ast.AST, str]] = set()

        def derives(node: ast.AST) -> bool:
            parts = [node]
            for part in parts:  # which grows
                if is_origin(part) or any((scope, dotted(part)) in names for scope in (self.scope(node), self._tree)):
                    return True
                parts += () if isinstance(part, ast.Compare) and part is not node else ast.iter_child_nodes(part)
            return False

        if any(map(is_origin, self.parents)):
            statements = [
                each
                for each in self.parents
                if isinstance(each, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.NamedExpr, ast.Return))
            ]
            for node in statements * 3:  # a name may be used above its definition
                # Of `return error, seconds`, only a part would.
                mixed = isinstance(node.value, ast.Tuple) and not all(map(derives, node.value.elts))
                if node.value and not mixed and not isinstance(node.value, ast.Compare) and derives(node.value):
                    scope = self.scope(node)
                    if isinstance(node, ast.Return):
                        names.add((self._tree, getattr(scope, "name", "")))
                    targets = getattr(node, "targets", None) or filter(None, [getattr(node, "target", None)])
                    stored = (each for target in targets for each in getattr(target, "elts", [target]))
                    names.update(
                        (self._tree if "." in dotted(each) else scope, dotted(each)) for each in stored if dotted(each)
                    )
        return derives

    def mentions(self, pattern: re.Pattern[str]) -> Callable[[ast.AST], bool]:
        """Tells whether an expression matches, or names a constant or a function of this file that does."""
        meanings = {
            dotted(each.targets[0]): each.value
            for each in self.parents
            if isinstance(each, ast.Assign) and self.scope(each) is self._tree
        }
        helpers = {each.name: each for each in self._functions if len(each.body) <= 3}

        def mentions(node: ast.AST) -> bool:
            named = (
                meanings.get(each.id) or helpers.get(each.id) for each in ast.walk(node) if isinstance(each, ast.Name)
            )
            return any(pattern.search(code(each)) for each in (node, *filter(None, named)))

        return mentions


def code(node: ast.AST) -> str:
    """Without its messages, which may name a vendor and check nothing."""
    return re.sub(r"'[^' ]* [^']*'(?=[,)\n]|$)", "", ast.unparse(node))
