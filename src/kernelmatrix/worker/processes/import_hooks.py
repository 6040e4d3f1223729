"""Act on a module as soon as someone imports it, without importing it ourselves."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def when_imported(name: str, callback: Callable[[Any], None]) -> None:
    """Call `callback` with the module after it is imported. If it is already imported, call it now."""
    if name in sys.modules:
        callback(sys.modules[name])
    else:
        sys.meta_path.insert(0, _ImportWatcher(name, callback))


class _ImportWatcher:
    """An import finder that lets the other finders find one module, and adds a callback to its loader."""

    def __init__(self, name: str, callback: Callable[[Any], None]) -> None:
        self._name = name
        self._callback = callback
        self._searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None

        # This search asks every finder, including this one. The flag prevents an endless recursion.
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False

        if spec and spec.loader:
            original_exec_module = spec.loader.exec_module

            def exec_and_call_back(module: ModuleType) -> None:
                original_exec_module(module)
                if module.__name__ == name:  # a loader may serve other modules too
                    self._callback(module)

            spec.loader.exec_module = exec_and_call_back  # type: ignore[method-assign]
        return spec
