"""Keeping files that would be imported under one name out of one process."""

from __future__ import annotations

import os
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path


class ImportNames:
    """pytest puts a test's folder, or the one above its package, on `sys.path`. Those folders take turns."""

    def __init__(self) -> None:
        self._patterns: list[str] = []
        self._by_path = False
        self._owners: dict[str, Path] = {}
        self._verdicts: dict[Path, bool] = {}

    def configure(self, python_files: list[str], import_mode: str, first: Iterable[Path]) -> None:
        """The files in `first` were turned away once, and get their pick now."""
        self._patterns, self._by_path = python_files, import_mode == "importlib"
        for path in first:
            self.admits(path)

    def admits(self, path: Path) -> bool:
        """Whether this file can be imported here. If so, its folder's names are taken from now on."""
        if self._by_path or path.suffix != ".py":
            return True
        top = path
        while top.parent.name.isidentifier() and os.path.isfile(top.parent / "__init__.py"):
            top = top.parent
        if top != path:
            return self._owners.setdefault(top.name, top) == top
        if path.name == "conftest.py":  # pytest keeps these apart by itself
            return True
        # A folder goes as a whole, because its other tests import the same helpers.
        folder = path.parent
        if folder not in self._verdicts:
            names = [name[:-3] for name in os.listdir(folder) if any(fnmatch(name, each) for each in self._patterns)]
            self._verdicts[folder] = self._owners.keys().isdisjoint(names)
            self._owners.update(dict.fromkeys(names if self._verdicts[folder] else (), folder))
        return self._verdicts[folder] and self._owners.setdefault(path.stem, folder) == folder
