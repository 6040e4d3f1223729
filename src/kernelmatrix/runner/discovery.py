"""The files in a suite, listed without importing anything.

pytest has the last word on what is collected. This list names the files that it never gets to see:
those that are unsupported, and those that a run was stopped before reaching.
"""

from __future__ import annotations

import configparser
import contextlib
import fnmatch
import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..config import Suite
from ..model.findings import KernelmatrixError
from ..system.text_files import read_text
from ..system.toml_files import read_toml

_DEFAULTS = {
    "python_files": "test_*.py *_test.py",
    "norecursedirs": "*.egg .* _darcs build CVS dist node_modules venv {arch}",
}
# pytest takes the first of these that has its section.
_CONFIGS = (
    ("pytest.toml", "pytest"),
    (".pytest.toml", "pytest"),
    ("pytest.ini", "pytest"),
    (".pytest.ini", "pytest"),
    ("pyproject.toml", "tool.pytest.ini_options"),
    ("pyproject.toml", "tool.pytest"),
    ("tox.ini", "pytest"),
    ("setup.cfg", "tool:pytest"),
)


def files_of(suite: Suite, root: Path) -> tuple[str, ...]:
    if suite.kind == "scripts":
        return suite.paths
    tests, ignored = _patterns(root)
    return tuple(file for path in suite.paths for file in _walk(root, path, tests, ignored))


def named_as_tests(files: Iterable[str], root: Path) -> Iterator[str]:
    """By the project's patterns or by the usual ones, since narrowing `python_files` is one way to lose a file."""
    patterns = [*_patterns(root)[0], *_DEFAULTS["python_files"].split()]
    return (file for file in files if _matches(patterns, *posixpath.split(f"{root}/{file}")))


def _patterns(root: Path) -> list[list[str]]:
    settings = {**_DEFAULTS, **pytest_settings(root)}
    return [value.split() if isinstance(value, str) else value or [] for value in map(settings.get, _DEFAULTS)]


def _walk(root: Path, path: str, tests: list[str], ignored: list[str]) -> Iterator[str]:
    if not (root / path).is_dir():
        yield path
        return
    for parent, folders, names in os.walk(root / path):
        folders[:] = sorted(
            name
            for name in folders
            if not _matches(ignored, parent, name) and not os.path.exists(f"{parent}/{name}/pyvenv.cfg")
        )
        relative = os.path.relpath(parent, root)
        for name in sorted(names):
            if name.endswith(".py") and _matches(tests, parent, name):
                yield posixpath.normpath(f"{relative}/{name}")


def _matches(patterns: list[str], parent: str, name: str) -> bool:
    return any(
        fnmatch.fnmatch(f"{parent}/{name}", f"*/{each}") if "/" in each else fnmatch.fnmatch(name, each)
        for each in patterns
    )


def pytest_settings(root: Path) -> Mapping[str, Any]:
    for name, section in _CONFIGS:
        with contextlib.suppress(
            KeyError, TypeError, KernelmatrixError, configparser.Error
        ):  # pytest reports a broken file
            if name.endswith(".toml"):
                table = read_toml(root / name)
                for key in section.split("."):
                    table = table[key]
                return dict(table)
            parser = configparser.RawConfigParser(strict=False)
            parser.read_string(read_text(root / name))
            return dict(parser[section])
    return {}
