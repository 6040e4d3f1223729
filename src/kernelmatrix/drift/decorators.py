"""Telling from a decorator's source whether it leaves a function's parameters as they are."""

from __future__ import annotations

import ast

from ..model import syntax
from .api import Api
from .upstream_objects import Function, Module

# Decorators from other packages that are known to leave the parameters as they are.
_KNOWN_TO_KEEP_SIGNATURE = {
    "abstractmethod",
    "cache",
    "classmethod",
    "compile",
    "contextmanager",
    "custom_op",
    "deprecated",
    "disable",
    "final",
    "inference_mode",
    "lru_cache",
    "no_grad",
    "overload",
    "override",
    "staticmethod",
}


def keeps_signature(api: Api, module: Module, decorator: ast.expr) -> bool:
    """Return whether a decorator that is used in `module` certainly leaves the parameters as they are."""
    name = decorator.func if isinstance(decorator, ast.Call) else decorator
    definitions = api.resolve_expression(module, name)
    if definitions == [None]:  # the upstream's source does not show the decorator
        return syntax.last_name(decorator) in _KNOWN_TO_KEEP_SIGNATURE
    return all(
        isinstance(definition, Function) and _source_keeps_signature(definition.node) for definition in definitions
    )


def _source_keeps_signature(decorator: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """Return whether a decorator's source shows that it leaves the parameters as they are.

    If it defines wrappers with `*args` or `**kwargs`, all of them must pass their arguments on unchanged. If it defines
    none, it must return the function that it was given.
    """
    functions = [node for node in ast.walk(decorator) if isinstance(node, (ast.FunctionDef, ast.Lambda))]
    wrappers = [node for node in functions if node is not decorator and (node.args.vararg or node.args.kwarg)]
    if wrappers:
        return all(map(_forwards_arguments, wrappers))

    first_parameters = {function.args.args[0].arg for function in functions if function.args.args}
    # A decorator with options returns an inner decorator, and that one returns the function.
    inner_decorators = {
        node.name for node in decorator.body if isinstance(node, ast.FunctionDef) and len(node.args.args) == 1
    }
    returned = {syntax.dotted_name(node.value) for node in ast.walk(decorator) if isinstance(node, ast.Return)}
    returns_given_function = bool(returned & first_parameters)
    return returns_given_function and returned <= (first_parameters | inner_decorators)


def _forwards_arguments(wrapper: ast.FunctionDef | ast.Lambda) -> bool:
    """Return whether a wrapper takes just `(*args, **kwargs)`, and passes them on unchanged."""
    parameters = wrapper.args
    if parameters.args or parameters.kwonlyargs or not parameters.vararg or not parameters.kwarg:
        return False
    names = (parameters.vararg.arg, parameters.kwarg.arg)
    return not any(_passes_other_arguments(node) or _changed_variable(node) in names for node in ast.walk(wrapper))


def _passes_other_arguments(node: ast.AST) -> bool:
    """Return whether this is a call that unpacks `*args`, and is not exactly `f(*args, **kwargs)`."""
    if not isinstance(node, ast.Call) or not any(isinstance(argument, ast.Starred) for argument in node.args):
        return False
    # In the syntax tree, `**kwargs` is a keyword whose name is None.
    return len(node.args) != 1 or [keyword.arg for keyword in node.keywords] != [None]


def _changed_variable(node: ast.AST) -> str:
    """Return the name of the variable that this node assigns, deletes or changes in place, or "" if none."""
    match node:
        case ast.Name(ctx=ast.Store() | ast.Del()):
            return node.id
        case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
            return syntax.dotted_name(node.value)
        case ast.Attribute(attr="pop" | "update" | "setdefault"):
            return syntax.dotted_name(node.value)
    return ""
