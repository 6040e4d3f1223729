"""Keep test files that have the same import name out of the same process.

pytest puts a test's folder, or the folder above its package, on `sys.path`. So `a/test_gemm.py` and `b/test_gemm.py`
are both imported as `test_gemm`. The first folder gets the name, and the other waits for another process.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path


class ImportNames:
    """Records which folder owns each top-level import name in this process."""

    def __init__(self) -> None:
        self._test_file_patterns: list[str] = []
        self._imports_by_path = False  # then names cannot clash
        self._owner_by_name: dict[str, Path] = {}
        self._folder_is_allowed: dict[Path, bool] = {}

    def configure(self, python_files: list[str], import_mode: str, priority_files: Iterable[Path]) -> None:
        """Apply pytest's settings. `priority_files` were rejected by an earlier process, so they claim first."""
        self._test_file_patterns = python_files
        self._imports_by_path = import_mode == "importlib"
        for path in priority_files:
            self.claim(path)

    def claim(self, path: Path) -> bool:
        """Return whether this process can import the file. If it can, reserve the names that the file needs."""
        if self._imports_by_path or path.suffix != ".py":
            return True
        package = _top_level_package(path)
        if package is not None:
            return self._claim_name(package.name, package)
        if path.name == "conftest.py":  # pytest itself handles several conftests with the same name
            return True
        return self._claim_folder(path.parent) and self._claim_name(path.stem, path.parent)

    def _claim_name(self, name: str, owner: Path) -> bool:
        """Reserve an import name for the folder `owner`. Return False if another folder has it already."""
        return self._owner_by_name.setdefault(name, owner) == owner

    def _claim_folder(self, folder: Path) -> bool:
        """Reserve the names of all the test files in a folder. If one is taken, reserve none and return False.

        The files of a folder stay together because they import the same helpers.
        """
        if folder not in self._folder_is_allowed:
            test_files = [file for file in os.listdir(folder) if is_test_file(file, self._test_file_patterns)]
            names = [file[: -len(".py")] for file in test_files]
            all_are_free = self._owner_by_name.keys().isdisjoint(names)
            self._folder_is_allowed[folder] = all_are_free
            if all_are_free:
                self._owner_by_name.update(dict.fromkeys(names, folder))
        return self._folder_is_allowed[folder]


def is_test_file(file_name: str, python_files: list[str]) -> bool:
    """Return whether a file's name matches pytest's `python_files` setting."""
    return any(fnmatch(file_name, pattern) for pattern in python_files)


def _top_level_package(path: Path) -> Path | None:
    """Return the folder of the outermost package that contains this file, if there is one."""
    package = None
    folder = path.parent
    while folder.name.isidentifier() and os.path.isfile(folder / "__init__.py"):
        package = folder
        folder = folder.parent
    return package
