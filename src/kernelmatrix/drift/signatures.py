"""Whether a call's arguments fit the function that it reaches."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from ..model import syntax
from ..model.text import nearest, plural, some
from .api import Api, Class, Function, Missing, Thing, Unresolved

# They leave the parameters as they are.
_TRANSPARENT = {
    *("abstractmethod", "cache", "classmethod", "compile", "contextmanager", "custom_op", "deprecated", "disable"),
    *("final", "inference_mode", "lru_cache", "no_grad", "overload", "override", "staticmethod"),
}


@dataclass(frozen=True)
class Signature:
    positional: tuple[str, ...]
    by_name: frozenset[str]
    required: tuple[str, ...]
    more_positional: bool
    more_named: bool
    hidden_by: str = ""  # a decorator that may have changed all this

    def fault(self, call: ast.Call) -> str | None:
        given = self.filled_by(call)
        named = [each.arg for each in call.keywords if each.arg]
        unpacks = len(named) < len(call.keywords) or any(isinstance(each, ast.Starred) for each in call.args)
        absent = [name for name in self.required if name not in (*given, *named)]
        for name in named:
            if name not in self.by_name and not self.more_named:
                close = nearest(name, self.by_name.difference(given, named)) or (absent[0] if len(absent) == 1 else "")
                return f"takes no keyword {name!r}" + (f"; did you mean {close!r}?" if close and close != name else "")
            if name in given and name in self.by_name:
                return f"gets {name!r} twice, by position and by name"
        count = sum(not isinstance(each, ast.Starred) for each in call.args)
        if count > len(self.positional) and not self.more_positional:
            return f"takes {plural(len(self.positional), 'argument')} by position, and is given {count}"
        return f"requires {some(map(repr, absent))}, which is not given" if absent and not unpacks else None

    def filled_by(self, call: ast.Call) -> tuple[str, ...]:
        count = next((index for index, each in enumerate(call.args) if isinstance(each, ast.Starred)), len(call.args))
        return self.positional[:count]

    def reordering(self, old: Signature, call: ast.Call) -> str | None:
        """A parameter that only has a new name is no harm to a call by position."""
        for number, (was, now) in enumerate(zip(old.filled_by(call), self.filled_by(call), strict=False), 1):
            if was != now and (was in (*self.positional, *self.by_name) or now in old.positional):
                return f"has reordered its parameters: argument {number} was {was!r}, and is now {now!r}"
        return None


def signature(api: Api, thing: Thing) -> Signature | None:
    if isinstance(thing, Class):
        return _of_class(api, thing)
    if not isinstance(thing, Function):
        return None
    decorators = {syntax.last_name(each): each for each in thing.node.decorator_list}
    if decorators.keys() & {"property", "cached_property", "setter"}:
        return None
    arguments = thing.node.args
    positional = [each.arg for each in (*arguments.posonlyargs, *arguments.args)]
    required = positional[: len(positional) - len(arguments.defaults)]
    required += [each.arg for each, value in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not value]
    bound = thing.owner and "staticmethod" not in decorators and (thing.owner.instance or "classmethod" in decorators)
    itself = positional[:1] if bound else []
    return Signature(
        positional=tuple(positional[len(itself) :]),
        by_name=frozenset(each.arg for each in (*arguments.args, *arguments.kwonlyargs)).difference(itself),
        required=tuple(name for name in required if name not in itself),
        more_positional=bool(arguments.vararg),
        more_named=bool(arguments.kwarg),
        hidden_by=next((name for name, each in decorators.items() if not _is_transparent(api, thing, each)), ""),
    )


def _of_class(api: Api, thing: Class) -> Signature | None:
    lineage = list(api.lineage(thing))
    if not thing.instance and any(each and (each.node.decorator_list or each.node.keywords) for each in lineage):
        return _of_dataclass(thing) if len(lineage) == 1 else None
    try:
        found = api.member(Class(thing.node, thing.module, instance=True), "__call__" if thing.instance else "__init__")
    except (Missing, Unresolved):
        return None
    return signature(api, found[0]) if len(found) == 1 else None


def _of_dataclass(thing: Class) -> Signature | None:
    node = thing.node
    own_init = any(getattr(each, "name", "") == "__init__" for each in node.body)
    if [syntax.last_name(each) for each in node.decorator_list] != ["dataclass"] or own_init:
        return None
    fields = {syntax.dotted(each.target): each for each in node.body if isinstance(each, ast.AnnAssign)}
    if any(
        word in ast.unparse(each) for each in fields.values() for word in ("ClassVar", "KW_ONLY", "init=", "kw_only")
    ):
        return None
    required = tuple(name for name, each in fields.items() if each.value is None)
    return Signature(tuple(fields), frozenset(fields), required, more_positional=False, more_named=False)


def _is_transparent(api: Api, function: Function, decorator: ast.expr) -> bool:
    found = api.named(function.module, decorator.func if isinstance(decorator, ast.Call) else decorator)
    if found == [None]:
        return syntax.last_name(decorator) in _TRANSPARENT
    return all(isinstance(each, Function) and _passes_all_on(each.node) for each in found)


def _passes_all_on(decorator: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """Whether its wrappers take `(*args, **kwargs)` and pass just that on, or it gives the function itself back."""
    inner = [each for each in ast.walk(decorator) if isinstance(each, (ast.FunctionDef, ast.Lambda))]
    wrappers = [each for each in inner if each is not decorator and (each.args.vararg or each.args.kwarg)]
    if not wrappers:
        names = {getattr(each, "name", "") for each in inner if each in decorator.body and len(each.args.args) == 1}
        parameters = {each.args.args[0].arg for each in inner if each.args.args}
        returned = [syntax.dotted(each.value) for each in ast.walk(decorator) if isinstance(each, ast.Return)]
        return not parameters.isdisjoint(returned) and set(returned) <= names | parameters
    for wrapper in wrappers:
        if wrapper.args.args or wrapper.args.kwonlyargs or not (wrapper.args.vararg and wrapper.args.kwarg):
            return False
        for node in ast.walk(wrapper):
            passes = isinstance(node, ast.Call) and any(isinstance(each, ast.Starred) for each in node.args)
            if (
                isinstance(node, ast.Call)
                and passes
                and (len(node.args), [each.arg for each in node.keywords]) != (1, [None])
            ):
                return False
            owner = getattr(node, "value", None) if isinstance(node, (ast.Attribute, ast.Subscript)) else node
            changes = getattr(node, "attr", "") in ("pop", "update", "setdefault")
            changes |= isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del))
            if changes and syntax.dotted(owner) in (wrapper.args.vararg.arg, wrapper.args.kwarg.arg):
                return False
    return True
