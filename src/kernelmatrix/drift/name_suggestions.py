"""Suggesting what to use in place of a name that an upstream does not have."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Mapping

from ..model.text import nearest
from .api import Api
from .upstream_objects import Class, Module
from .uses import Reference

_TOP_LEVEL_DEFINITION = re.compile(rb"^(?:def|class|async def) +(\w+)", re.MULTILINE)


class Suggester:
    """Guesses where a missing name has moved to, or what it has been renamed to."""

    def __init__(self, api: Api, old_api: Api | None) -> None:
        self._api = api
        self._old_api = old_api
        self._suggestions: dict[tuple[str, str], str | None] = {}

    def suggest(self, owner: Module | Class, name: str) -> str | None:
        """Return the same name in another module, or else a similar name in `owner`."""
        key = (owner.name, name)
        if key not in self._suggestions:
            self._suggestions[key] = self._moved_to(owner, name) or self._renamed_to(owner, name)
        return self._suggestions[key]

    def _moved_to(self, owner: Module | Class, name: str) -> str | None:
        """Return the full name of something with the same name in another module, or None."""
        if isinstance(owner, Module) and (full_names := self._full_names.get(name)):
            return nearest(f"{owner.name}.{name}", full_names) or full_names[0]
        return None

    def _renamed_to(self, owner: Module | Class, name: str) -> str | None:
        """Return a similar name, preferably one that the old version did not have."""
        names = self._api.attribute_names(owner) - {name}
        old_names: set[str] = set()
        if self._old_api:
            for old_owner in self._old_api.try_resolve(Reference(owner.name)):
                if isinstance(old_owner, Module):
                    old_names |= self._old_api.attribute_names(old_owner)
        return nearest(name, names - old_names) or nearest(name, names)

    @functools.cached_property
    def _full_names(self) -> Mapping[str, list[str]]:
        """The dotted names of all the upstream's modules, functions and classes, by their last part."""
        full_names = defaultdict(list)
        package = self._api.root / self._api.top.replace(".", "/")
        for file in sorted(package.rglob("*.py")):
            parts = file.relative_to(self._api.root).with_suffix("").parts
            module = ".".join(parts).removesuffix(".__init__")
            full_names[module.rpartition(".")[2]].append(module)
            if file.is_file():
                for name in map(bytes.decode, _TOP_LEVEL_DEFINITION.findall(file.read_bytes())):
                    full_names[name].append(f"{module}.{name}")
        return full_names
