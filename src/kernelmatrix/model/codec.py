"""Dataclasses to and from JSON, for the worker side, which may use no library."""

from __future__ import annotations

import dataclasses
import json
import types
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

from .events import Event
from .finding_kinds import Kind
from .text import printable

T = TypeVar("T")


def dumps(value: object) -> str:
    return json.dumps(value, default=_as_dict)


def journal_line(event: Event) -> bytes:
    """Return an event as one line of JSON. Its text is made printable here, so that no later reader can fail on it."""
    return (json.dumps({"event": type(event).__name__, **made_printable(event)}) + "\n").encode()


def loads(cls: type[T], text: str) -> T:
    return typing.cast(T, _build(cls, json.loads(text)))


def _as_dict(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    return {name: getattr(value, name) for name in value.__dataclass_fields__}


def made_printable(value: Any) -> Any:
    """Return a value as plain lists and dicts, in which every string is printable."""
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, Kind):
        return str(value)
    if value is None or isinstance(value, (int, float, bytes)):
        return value
    if isinstance(value, (tuple, list)):
        return type(value)(map(made_printable, value))
    return {printable(key): made_printable(item) for key, item in _as_dict(value).items()}


def _build(hint: Any, data: Any) -> Any:
    """Build a value of the annotated type `hint` from parsed JSON."""
    if data is None:
        return None
    origin = typing.get_origin(hint)
    if origin in (typing.Union, types.UnionType):
        return _build(typing.get_args(hint)[0], data)
    if origin is tuple:
        item_hint = typing.get_args(hint)[0]
        if item_hint is str:  # there may be very many test ids
            return tuple(data)
        return tuple(_build(item_hint, item) for item in data)
    if origin is Mapping:
        return types.MappingProxyType(data)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        hints = typing.get_type_hints(hint)
        return hint(**{name: _build(hints[name], value) for name, value in data.items()})
    return data
