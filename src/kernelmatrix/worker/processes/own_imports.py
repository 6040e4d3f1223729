"""Record in the journal where this process has imported the project's own modules from."""

from __future__ import annotations

import os
import sys

from ...model.events import Imported
from .process import Process

_realpath = os.path.realpath  # the original, because a test may patch it


class OwnImports:
    """Reports the location of each of the project's top-level modules, once."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._unreported = set(process.plan.own_modules)

    def report(self) -> None:
        """Record the modules that have been imported since the last call."""
        imported = [name for name in self._unreported if name in sys.modules]
        for name in imported:
            for location in _locations(sys.modules[name]):
                self._process.record(Imported(name, _realpath(location)))
                self._unreported.discard(name)


def _locations(module: object) -> list[str]:
    """Return the folders of a package, or the file of a module. A stub or a mock may have neither."""
    spec = getattr(module, "__spec__", None)
    locations = getattr(spec, "submodule_search_locations", None) or [getattr(spec, "origin", None)]
    return [location for location in locations if isinstance(location, str)]
