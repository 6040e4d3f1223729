"""Telling the project's own files from all others."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from types import FunctionType, SimpleNamespace

from ...model.inputs import TOOL_OUTPUT
from ...model.plan import Plan

_INSTALLED_NAME = re.compile(r".*/(?:site|dist)-packages/([^/.]*)")


def _unpatchable_realpath() -> Callable[[str], str]:
    """Return a `realpath` with its own copies of `os.path` and `os`, because tests patch what it calls."""
    namespace = dict(vars(os.path))
    for name, value in namespace.items():
        if isinstance(value, FunctionType) and value.__globals__ is vars(os.path):
            namespace[name] = FunctionType(value.__code__, namespace, argdefs=value.__defaults__)
            namespace[name].__kwdefaults__ = value.__kwdefaults__
    namespace["os"] = SimpleNamespace(**vars(os))
    return namespace["realpath"]  # type: ignore[no-any-return]


_realpath = _unpatchable_realpath()


class ProjectPaths:
    """The project's files are those under its root, and those of an installed copy of its modules."""

    def __init__(self, plan: Plan) -> None:
        self._root = f"{_realpath(plan.root)}/"
        self._own_modules = {module.partition(".")[0] for module in plan.own_modules}
        folders = (plan.cache, plan.results, os.path.dirname(os.__file__))
        self._foreign_folders = tuple(f"{path}/" for folder in folders for path in (folder, _realpath(folder)))
        self.of_code = functools.cache(self._of_code)

    def of_file(self, path: str) -> str:
        """Return the real path of one of the project's files, or an empty string for any other file."""
        if path.startswith(self._foreign_folders):
            return ""
        real_path = _realpath(path)
        if installed := _INSTALLED_NAME.match(real_path):
            is_own = installed[1] in self._own_modules and not TOOL_OUTPUT.search(real_path[installed.start(1) :])
        else:
            is_own = real_path.startswith(self._root) and not TOOL_OUTPUT.search(real_path.removeprefix(self._root))
        if is_own and not real_path.startswith(self._foreign_folders):
            return real_path
        return ""

    def _of_code(self, filename: object) -> str:
        """Do the same for the file name of a module or a function, which may be made up, as `<string>` is."""
        if not isinstance(filename, str) or filename.startswith("<"):
            return ""
        return self.of_file(filename)
