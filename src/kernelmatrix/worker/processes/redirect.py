"""Importing the project from another revision's checkout, however it was installed."""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any


class Redirect:
    """An editable install leads to the live checkout. Whatever it finds there is taken from the other."""

    def __init__(self, live: str, other: str) -> None:
        self._live, self._other = Path(live), Path(other)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        finders = (each for each in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(each, "find_spec"))
        spec: ModuleSpec | None = next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        if spec is None:
            return None
        places = [spec.origin] if spec.has_location and spec.origin else list(spec.submodule_search_locations or ())
        moved = list(map(self._moved, places))
        if moved == places or name.partition(".")[0] == __name__.partition(".")[0]:
            return spec
        if not any(map(os.path.exists, moved)):
            raise ModuleNotFoundError(f"No module named {name!r} in the revision that is being measured", name=name)
        if spec.has_location:
            return importlib.util.spec_from_file_location(name, moved[0])
        namespace = ModuleSpec(name, None, is_package=True)
        namespace.submodule_search_locations = moved
        return namespace

    def _moved(self, place: str) -> str:
        path, python = (Path(os.path.realpath(each)) for each in (place, sys.base_prefix))
        # An environment, and even a whole Python, may be kept inside the checkout.
        installed = "site-packages" in path.parts or (path.is_relative_to(python) and python.is_relative_to(self._live))
        ours = path.is_relative_to(self._live) and os.path.exists(place) and not installed
        return str(self._other / path.relative_to(self._live)) if ours else place
