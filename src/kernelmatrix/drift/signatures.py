"""Checking that a call's arguments fit the function or class that it calls."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from ..model import syntax
from ..model.text import first_few, nearest, plural
from .api import Api
from .decorators import keeps_signature
from .upstream_objects import Class, Definition, Function, Missing, Unresolved

_PROPERTY_DECORATORS = {"property", "cached_property", "setter"}
# With one of these in a field, a dataclass's parameters are not simply its fields in order.
_SPECIAL_FIELD_WORDS = ("ClassVar", "KW_ONLY", "init=", "kw_only")


@dataclass(frozen=True)
class Signature:
    """The parameters that a caller can give. A bound method's `self` is not among them."""

    positional: tuple[str, ...]
    keywords: frozenset[str]
    required: tuple[str, ...]
    has_var_positional: bool  # *args
    has_var_keyword: bool  # **kwargs
    unknown_decorator: str = ""  # the name of a decorator that may have changed the parameters

    def mismatch(self, call: ast.Call) -> str | None:
        """Return why the call's arguments do not fit, or None if they may fit."""
        by_position = self._filled_by_position(call)
        by_name = [keyword.arg for keyword in call.keywords if keyword.arg]
        given = {*by_position, *by_name}
        missing = [name for name in self.required if name not in given]

        for name in by_name:
            if name not in self.keywords and not self.has_var_keyword:
                return self._unknown_keyword(name, given, missing)
            if name in by_position and name in self.keywords:
                return f"gets {name!r} twice, by position and by name"

        positional_count = sum(not isinstance(argument, ast.Starred) for argument in call.args)
        if positional_count > len(self.positional) and not self.has_var_positional:
            return f"takes {plural(len(self.positional), 'argument')} by position, and is given {positional_count}"

        # A call with `*args` or `**kwargs` may give the missing parameters that way.
        unpacks_arguments = positional_count < len(call.args) or len(by_name) < len(call.keywords)
        if missing and not unpacks_arguments:
            return f"requires {first_few(map(repr, missing))}, which is not given"
        return None

    def reordering(self, old: Signature, call: ast.Call) -> str | None:
        """Return a message if a positional argument now goes to a different parameter than in `old`, or else None.

        A parameter that was only renamed does not count, because a call by position still works.
        """
        pairs = zip(old._filled_by_position(call), self._filled_by_position(call), strict=False)
        for number, (old_name, new_name) in enumerate(pairs, 1):
            if old_name == new_name:
                continue
            old_name_remains = old_name in self.positional or old_name in self.keywords
            if old_name_remains or new_name in old.positional:
                return f"has reordered its parameters: argument {number} was {old_name!r}, and is now {new_name!r}"
        return None

    def _filled_by_position(self, call: ast.Call) -> tuple[str, ...]:
        """Return the parameters that the call certainly fills by position: those before its first `*args`."""
        for index, argument in enumerate(call.args):
            if isinstance(argument, ast.Starred):
                return self.positional[:index]
        return self.positional[: len(call.args)]

    def _unknown_keyword(self, name: str, given: set[str], missing: list[str]) -> str:
        suggestion = nearest(name, self.keywords - given)
        if not suggestion and len(missing) == 1:
            suggestion = missing[0]
        message = f"takes no keyword {name!r}"
        if suggestion and suggestion != name:
            message += f"; did you mean {suggestion!r}?"
        return message


def signature_of(api: Api, definition: Definition) -> Signature | None:
    """Return the signature of a function or a class, or None if the source does not show it."""
    if isinstance(definition, Class):
        return _class_signature(api, definition)
    if isinstance(definition, Function):
        return _function_signature(api, definition)
    return None


def _function_signature(api: Api, function: Function) -> Signature | None:
    decorators = {syntax.last_name(decorator): decorator for decorator in function.node.decorator_list}
    if decorators.keys() & _PROPERTY_DECORATORS:
        return None

    parameters = function.node.args
    positional = [parameter.arg for parameter in parameters.posonlyargs + parameters.args]
    keywords = {parameter.arg for parameter in parameters.args + parameters.kwonlyargs}
    required = positional[: len(positional) - len(parameters.defaults)]
    for parameter, default in zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True):
        if default is None:
            required.append(parameter.arg)

    owner = function.owner
    is_bound = owner and "staticmethod" not in decorators and (owner.is_instance or "classmethod" in decorators)
    if is_bound and positional:
        self_name = positional.pop(0)
        keywords.discard(self_name)
        required = [name for name in required if name != self_name]

    return Signature(
        positional=tuple(positional),
        keywords=frozenset(keywords),
        required=tuple(required),
        has_var_positional=bool(parameters.vararg),
        has_var_keyword=bool(parameters.kwarg),
        unknown_decorator=_first_unknown_decorator(api, function, decorators),
    )


def _first_unknown_decorator(api: Api, function: Function, decorators: dict[str, ast.expr]) -> str:
    for name, decorator in decorators.items():
        if not keeps_signature(api, function.module, decorator):
            return name
    return ""


def _class_signature(api: Api, cls: Class) -> Signature | None:
    """Return the signature of `__init__` for a class, and of `__call__` for an instance."""
    ancestors = list(api.class_and_bases(cls))
    # A decorator or a metaclass may replace the constructor. Only a dataclass without bases is understood.
    is_customized = any(ancestor.node.decorator_list or ancestor.node.keywords for ancestor in ancestors if ancestor)
    if is_customized and not cls.is_instance:
        if len(ancestors) == 1:
            return _dataclass_signature(cls.node)
        return None

    try:
        methods = api.class_attribute(cls.instance(), "__call__" if cls.is_instance else "__init__")
    except (Missing, Unresolved):
        return None
    if len(methods) != 1:
        return None
    return signature_of(api, methods[0])


def _dataclass_signature(node: ast.ClassDef) -> Signature | None:
    """Return the signature of a plain dataclass, whose parameters are its fields. Return None for other classes."""
    decorators = [syntax.last_name(decorator) for decorator in node.decorator_list]
    defines_init = any(getattr(statement, "name", "") == "__init__" for statement in node.body)
    if decorators != ["dataclass"] or defines_init:
        return None

    fields = {syntax.dotted_name(field.target): field for field in node.body if isinstance(field, ast.AnnAssign)}
    for field in fields.values():
        source = ast.unparse(field)
        if any(word in source for word in _SPECIAL_FIELD_WORDS):
            return None
    required = tuple(name for name, field in fields.items() if field.value is None)
    return Signature(tuple(fields), frozenset(fields), required, has_var_positional=False, has_var_keyword=False)
