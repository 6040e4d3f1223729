"""Import the project from the checkout of another revision, no matter how the project was installed.

The live checkout is the user's working copy. The other checkout holds the revision that is being measured.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any


class RedirectFinder:
    """An import finder that replaces each module found in the live checkout with the one in the other checkout.

    Changing `sys.path` is not enough, because an editable install leads straight to the live checkout.
    """

    def __init__(self, live_checkout: str, other_checkout: str) -> None:
        self._live_checkout = Path(live_checkout)
        self._other_checkout = Path(other_checkout)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = self._ask_later_finders(name, path, target)
        if spec is None:
            return None

        locations = _locations(spec)
        redirected = [self._redirect(location) for location in locations]
        is_kernelmatrix_module = name.partition(".")[0] == __name__.partition(".")[0]
        if redirected == locations or is_kernelmatrix_module:
            return spec
        if not any(os.path.exists(location) for location in redirected):
            raise ModuleNotFoundError(f"No module named {name!r} in the revision that is being measured", name=name)

        if spec.has_location:
            return importlib.util.spec_from_file_location(name, redirected[0])
        namespace_package = ModuleSpec(name, None, is_package=True)
        namespace_package.submodule_search_locations = redirected
        return namespace_package

    def _ask_later_finders(self, name: str, path: Any, target: Any) -> ModuleSpec | None:
        """Return the spec that Python would use without this finder."""
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                return spec
        return None

    def _redirect(self, location: str) -> str:
        """Return the matching path in the other checkout if this is the project's code, and otherwise `location`."""
        path = Path(os.path.realpath(location))
        if path.is_relative_to(self._live_checkout) and os.path.exists(location) and not self._is_installed(path):
            return str(self._other_checkout / path.relative_to(self._live_checkout))
        return location

    def _is_installed(self, path: Path) -> bool:
        """Return whether a path is in site-packages, or in a Python installation inside the live checkout."""
        if "site-packages" in path.parts:
            return True
        python_home = Path(os.path.realpath(sys.base_prefix))
        return path.is_relative_to(python_home) and python_home.is_relative_to(self._live_checkout)


def _locations(spec: ModuleSpec) -> list[str]:
    """Return the file of a module, or the folders of a namespace package."""
    if spec.has_location and spec.origin:
        return [spec.origin]
    return list(spec.submodule_search_locations or ())
