"""Finding the file that a junit class name, such as `tests.test_gemm.TestSplitK`, refers to.

A junit case is one test in a junit file. Its class name is a module, followed by any classes. The module's name starts
at pytest's root folder, which may be the project's root, a folder below it, or a folder above it.
"""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

_MAX_MODULE_PARTS = 30


class Location(NamedTuple):
    """Where a junit case is in the project."""

    files: list[str]  # several, if the junit does not say which one it is
    classes: list[str]  # the classes around the test, outermost first


class _Split(NamedTuple):
    """One way to read a class name: as a module, followed by classes."""

    module: str
    classes: list[str]


class ModuleIndex:
    """The project's Python files, indexed by their dotted names."""

    def __init__(self, files: Iterable[str], mentions: Callable[[str, str], bool]) -> None:
        """`mentions(file, name)` says whether a file contains a test's name."""
        self._mentions = mentions
        self._file_by_module = {file.removesuffix(".py").replace("/", "."): file for file in files}
        self._files = set(self._file_by_module.values())
        self._top_level_names = {module.partition(".")[0] for module in self._file_by_module}

        # `a/b/c.py` is listed under `b.c` and under `c`.
        self._files_by_suffix: dict[str, list[str]] = defaultdict(list)
        for module, file in self._file_by_module.items():
            for suffix in _suffixes(module):
                self._files_by_suffix[suffix].append(file)

    def locate(self, classname: str, name: str, file: str) -> Location:
        """Return where a junit case is, from its `classname`, `name` and `file` attributes.

        `file` is used only if the class name matches nothing. If neither matches, the location has no files.
        """
        parts = classname.split(".")
        longest = min(len(parts), _MAX_MODULE_PARTS)
        splits = [_Split(".".join(parts[:end]), parts[end:]) for end in range(longest, 0, -1)]

        location = self._locate_from_root_or_below(splits, name)
        if location is None and parts[0] not in self._top_level_names:
            location = self._locate_from_above_root(splits)
        if location is not None:
            return location

        path = posixpath.normpath(file.replace("\\", "/"))
        if path in self._files:
            return Location(files=[path], classes=[])
        return Location(files=[], classes=[])

    def _locate_from_root_or_below(self, splits: list[_Split], name: str) -> Location | None:
        """Look for files whose dotted name is the module, or ends with it: `test_a` finds `tests/test_a.py`.

        An exact match is preferred. Return None if no file matches.
        """
        exact_first = sorted(splits, key=lambda split: split.module not in self._file_by_module)
        for module, classes in exact_first:
            exact_file = self._file_by_module.get(module)
            files = list(self._files_by_suffix.get(module, ()))
            if exact_file is not None:
                files.insert(0, exact_file)
            if len(files) > 1:
                files = [file for file in files if self._mentions(file, name)] or files
            if exact_file in files:
                return Location([exact_file], classes)
            if files:
                return Location(files, classes)
        return None

    def _locate_from_above_root(self, splits: list[_Split]) -> Location | None:
        """Look for a file whose dotted name ends the module: `repo.tests.test_a` finds `tests/test_a.py`."""
        for module, classes in splits:
            for suffix in _suffixes(module):
                # A suffix of one part, such as `test_a`, is not enough: a file in any folder could have that name.
                if "." in suffix and suffix in self._file_by_module:
                    return Location([self._file_by_module[suffix]], classes)
        return None


def _suffixes(module: str) -> list[str]:
    """Return `b.c` and `c` for `a.b.c`."""
    parts = module.split(".")
    return [".".join(parts[start:]) for start in range(1, len(parts))]
