"""Paths and globs in the configuration. All of them are relative to the project's root."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from pathlib import Path

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.ids import Selector, file_of
from ..model.text import nearest
from .table import Table

_IGNORED_BY_GLOBS = re.compile(r"(^|/)(__pycache__|__init__\.py$|conftest\.py$)")


def normalise(table: Table, key: str, written: str) -> str:
    """Return a path from the configuration with forward slashes and no `..`. It must be inside the project."""
    if not written.strip():
        table.fail(key, "holds an empty path")
    path = posixpath.normpath(written.replace("\\", "/"))
    if posixpath.isabs(path) or path.partition("/")[0] == "..":
        table.fail(key, f"{written!r} is outside the project; give a path from its root")
    return path


def expand(table: Table, key: str, root: Path, dangling: list[Finding] | None = None) -> tuple[str, ...]:
    """Return the paths that the entries under `key` match. Leave out a path if a folder above it matches too.

    Under `paths`, an entry may be a test id, which stays one.
    An entry that matches nothing raises an error. If `dangling` is a list, a finding is added to it instead.
    """
    paths: list[str] = []
    for written in table.texts(key):
        written_path, colons, test_name = written.partition("::") if key == "paths" else (written, "", "")
        pattern = normalise(table, key, written_path)
        matched = [pattern] if os.path.exists(root / pattern) else _glob(root, pattern)
        if key == "paths" and pattern.endswith("*"):  # pytest refuses to be given a data file
            matched = [path for path in matched if path.endswith(".py") or os.path.isdir(root / path)]
        if not matched:
            hint = suggestion(root, pattern)
            if dangling is None:
                table.fail(key, f"{written!r} matches nothing{hint}")
            dangling.append(Finding.of(Kind.DANGLING, pattern, f"matches no file, in {table.where}.{key}{hint}"))
        if colons and (not test_name or any(os.path.isdir(root / path) for path in matched)):
            table.fail(key, f"{written!r} should be a file and a test in it, as in 'tests/test_a.py::test_b'")
        paths += [path + colons + test_name for path in matched]
    return _outermost(paths)


def _outermost(paths: list[str]) -> tuple[str, ...]:
    """Drop repeats, and paths that are inside another one: ["a", "a/b.py", "c.py"] gives ("a", "c.py")."""
    if "." in paths:
        return (".",)
    selector = Selector(paths)
    return tuple(path for path in dict.fromkeys(paths) if not selector.covers(_parent(path)))


def _parent(path: str) -> str:
    """Return the file of a test id, or the folder of any other path."""
    if "::" in path:
        return file_of(path)
    return posixpath.dirname(path) or "."


def _glob(root: Path, pattern: str) -> list[str]:
    matched = glob.glob(pattern, root_dir=root, recursive=True)
    return sorted(posixpath.normpath(path) for path in matched if not _IGNORED_BY_GLOBS.search(path))


def suggestion(root: Path, path: str) -> str:
    """Return "; did you mean ...?" if a path with a similar spelling exists. Otherwise return ""."""
    parts: list[str] = []
    for part in path.split("/"):
        folder = root.joinpath(*parts)
        if os.path.isdir(folder) and not os.path.exists(folder / part) and not glob.has_magic(part):
            parts.append(nearest(part, os.listdir(folder)) or part)
        else:
            parts.append(part)
    corrected = "/".join(parts)
    if corrected != path and _glob(root, corrected):
        return f"; did you mean {corrected!r}?"
    return ""
