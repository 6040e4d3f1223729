"""Linking work that is done once, and then shared, to the code that may hand its result to a later test.

A cache is the usual case. Only the first test runs what fills it, so the trace of a later test does not show that.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..model import inputs
from .map_file import OUTLINE, PythonFile, unit_input
from .source_units import ParsedFile
from .unit_graph import UnitGraph


class HiddenWork:
    """Makes the references of each unit that may keep a result count even if the trace does not show them."""

    def __init__(self, files: Mapping[str, ParsedFile]) -> None:
        self._files = files
        graph = UnitGraph({path: file.stored for path, file in files.items()})
        self._units = graph.units
        storing: set[str] = set()
        branching: set[str] = set()
        caching: set[str] = set()
        for path, file in files.items():
            storing.update(unit_input(path, name) for name in file.storing)
            branching.update(unit_input(path, name) for name in file.branching)
            caching.update(unit_input(path, name) for name in file.caching)
        # A cache has to choose whether to do the work, and it stores the result, or has a helper store it.
        self._possible_caches = branching.intersection(graph.reaching(storing)) | caching
        self._likely_caches = (branching & storing) | caching
        self._passed_around = set(self._possible_caches)  # any of these may be called by a cache
        for key in self._units:
            if users := graph.users_of(key):
                self._passed_around.add(key)
            if users & caching and self._units[key].kind == "function":
                self._likely_caches.add(key)
        self._links: dict[str, set[str]] = defaultdict(set)
        self._called_from_afar: set[str] = set()

    @property
    def linked_inputs(self) -> set[str]:
        return {name for names in self._links.values() for name in names}

    def add_stack(self, stack: Sequence[str]) -> None:
        """Take an input and the units that were running when it was used. Link them if no reference shows it."""
        name = stack[0]
        callers = [caller for caller in stack[1:] if caller in self._units]
        caches = self._passed_around
        if name.startswith(inputs.CODE):
            self._note_import_call(name, callers)
            if name.endswith(OUTLINE) or any(self._refers_to(caller, name) for caller in callers):
                return
            caches = self._likely_caches
        if name:
            for caller in caches.intersection(callers):
                self._links[caller].add(name)

    def may_have_effect(self, name: str) -> bool:
        """Return whether something that an import has used may matter to tests that do not refer to it."""
        unit = self._units.get(name)
        return unit is None or not unit.is_pure or name in self._called_from_afar

    def linked_files(self) -> dict[str, PythonFile]:
        files = {}
        for path, file in self._files.items():
            units = dict(file.stored.units)
            for name, unit in units.items():
                key = unit_input(path, name)
                links = sorted(f"={linked}" for linked in self._links.get(key, ()))
                if key in self._possible_caches:
                    units[name] = replace(unit, calls=(), uses=(*unit.calls, *unit.uses, *links))
                elif links:
                    units[name] = replace(unit, uses=(*unit.uses, *links))
            files[path] = replace(file.stored, units=units)
        return files

    def _note_import_call(self, name: str, callers: Sequence[str]) -> None:
        """Note a function that an import has called, unless its own file's top level did, through pure functions."""
        own_top_level = f"{name.rpartition('::')[0]}::{OUTLINE}"
        if any(caller.endswith(OUTLINE) for caller in callers) or "::pytest_" in "".join(callers):
            impure_callers = [caller for caller in callers if not self._units[caller].is_pure]
            if impure_callers[0] != own_top_level:
                self._called_from_afar.add(name)

    def _refers_to(self, caller: str, name: str) -> bool:
        path, _, last_name = name.rpartition("::")
        references = {f"*{last_name}"}
        if caller.startswith(f"{path}::"):
            references.add(last_name)
        unit = self._units[caller]
        return caller == name or not references.isdisjoint((*unit.calls, *unit.uses))
