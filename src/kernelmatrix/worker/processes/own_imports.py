"""Journaling where this process has imported the project's own modules from."""

from __future__ import annotations

import os
import sys

from ...model.events import Imported
from .process import Process

_realpath = os.path.realpath  # before a test patches it


class OwnImports:
    """The project's top-level modules that this process has not been seen to import yet."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._unseen = set(process.plan.own_modules)

    def report(self) -> None:
        for name in [name for name in self._unseen if name in sys.modules]:
            spec = getattr(sys.modules[name], "__spec__", None)
            places = getattr(spec, "submodule_search_locations", None) or [getattr(spec, "origin", None)]
            for place in (place for place in places if isinstance(place, str)):
                self._process.record(Imported(name, _realpath(place)))
                self._unseen.discard(name)
