"""Telling whether code may keep a result for later. If it does, a later test uses work that it never ran itself."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection

from ..model import syntax

_BRANCHES = (ast.If, ast.IfExp, ast.BoolOp, ast.Try, ast.While, ast.For, ast.Match, ast.comprehension)
_DISPLAYS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)
_STORING_METHOD = re.compile(r"setdefault|update|append|add|extend|insert|put|set|__setitem__|__setattr__")
_STORING_CALL = re.compile(r"setattr|dump|save\w*|write\w*|tofile|to_(csv|json|pickle)")


def has_branch(node: ast.AST) -> bool:
    return any(isinstance(child, _BRANCHES) for child in ast.walk(node))


def stores(node: ast.AST, foreign_modules: Collection[str]) -> bool:
    """Return whether the code itself puts something in a file, or in an object that may outlive the call."""
    if isinstance(node, ast.ClassDef):
        methods = [member for member in node.body if getattr(member, "name", "") != "__init__"]
        return any(stores(method, foreign_modules) for method in methods)

    short_lived = _new_objects(node, foreign_modules)
    if getattr(node, "name", "") in ("forward", "backward", "setup_context"):
        short_lived.add("ctx")  # autograd's, which lasts for one forward and backward pass
    for child in ast.walk(node):
        match child:
            case ast.Global() | ast.Nonlocal():
                return True
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()) if _root(child) not in short_lived:
                return True
            case ast.Call(func=function) if _root(function) not in short_lived:
                name = syntax.last_name(function)
                is_method = isinstance(function, ast.Attribute) and _root(function) not in foreign_modules
                if _STORING_CALL.fullmatch(name) or (is_method and _STORING_METHOD.fullmatch(name)):
                    return True
    return False


def _new_objects(node: ast.AST, foreign_modules: Collection[str]) -> set[str]:
    """Return the local variables that only ever hold a new list, a new dict or a new tensor."""
    new: set[str] = set()
    others: set[str] = set()
    for child in ast.walk(node):
        if isinstance(child, ast.Assign):
            value = child.value
            makes_tensor = isinstance(value, ast.Call) and _root(value.func) in foreign_modules
            names = new if isinstance(value, _DISPLAYS) or makes_tensor else others
            names.update(target.id for target in child.targets if isinstance(target, ast.Name))
        elif isinstance(child, syntax.FUNCTIONS) and child is not node:
            return set()  # a closure keeps them
    return new - others


def _root(node: ast.expr) -> str:
    """Return `a` for `a.b[c].d`."""
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return getattr(node, "id", "")
