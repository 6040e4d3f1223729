"""Noticing that a plugin has removed tests, which makes the run partial.

The project's own conftests and plugins define its suites, as its `addopts` do. What they remove counts only if
this run was given one of their options. pytest's own options, such as `-k`, are read in selection.py.
"""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Callable, Mapping
from fnmatch import fnmatch
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from ...model.events import Narrowed
from ...model.ids import Selector
from .. import private
from ..processes.process import Process

_OURS = __name__.partition(".")[0]
_READ_ELSEWHERE = ("_pytest.main", "_pytest.mark")
_FILTER_OPTIONS = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob")
_FILTER_LISTS = ("collect_ignore", "collect_ignore_glob")


class Narrowing:
    """The pytest plugin that watches the other plugins' hooks."""

    def __init__(self, process: Process, config: pytest.Config) -> None:
        self._process = process
        self._config = config
        self._hooks = config.pluginmanager.hook
        self._session: pytest.Session | None = None

    def pytest_plugin_registered(self, plugin: object) -> None:
        for hook, watcher in (
            (self._hooks.pytest_configure, self._filters_added),
            (self._hooks.pytest_sessionstart, self._filters_added),
            (self._hooks.pytest_ignore_collect, self._path_ignored),
            (self._hooks.pytest_make_collect_report, self._report_cut),
            (self._hooks.pytest_collection_modifyitems, self._items_removed),
        ):
            for implementation in hook.get_hookimpls():
                module = getattr(implementation.function, "__module__", None) or ""
                exempt = module in _READ_ELSEWHERE or module.partition(".")[0] == _OURS
                if implementation.plugin is plugin and not exempt:
                    private.watch_hook(implementation, watcher, self._removed_by)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    # Each watcher is called before a plugin's code runs, with the hook's result so far. It returns a function that
    # is called afterwards, with the result then, and says whether tests were removed.

    def _filters_added(self, plugin: object, _arguments: Mapping[str, Any], _result: object) -> Callable[[Any], bool]:
        def filters() -> set[tuple[str, str]]:
            values = {name: getattr(self._config.option, name, None) for name in _FILTER_OPTIONS}
            values |= {name: vars(plugin).get(name) for name in _FILTER_LISTS if isinstance(plugin, ModuleType)}
            lists = {name: [value] if isinstance(value, str) else value for name, value in values.items() if value}
            return {(name, str(entry)) for name, entries in lists.items() for entry in entries}

        before = filters()
        return lambda _: not filters() <= before

    def _path_ignored(self, _plugin: object, arguments: Mapping[str, Any], before: object) -> Callable[[Any], bool]:
        path = arguments.get("collection_path") or arguments.get("path")
        return lambda ignored: bool(ignored and not before and path and self._has_tests(Path(path)))

    def _report_cut(self, _plugin: object, _arguments: Mapping[str, Any], report: Any) -> Callable[[Any], bool]:
        before = list(getattr(report, "result", None) or ())
        return lambda after: bool(before) and getattr(after, "passed", False) and _lost_any(before, after.result)

    def _items_removed(self, _plugin: object, _arguments: Mapping[str, Any], _result: object) -> Callable[[Any], bool]:
        items = self._session.items if self._session else []
        before = list(items)
        return lambda _: _lost_any(before, items)

    def _has_tests(self, path: Path) -> bool:
        if not Selector(self._process.plan.paths).touches(self._process.relative(path)) or path.name.startswith("."):
            return False
        patterns = self._config.getini("python_files")
        return any(fnmatch(file.name, pattern) for file in (path, *path.rglob("*.py")) for pattern in patterns)

    def _removed_by(self, function: Any) -> None:
        file = self._own_file(function)
        if file is None or self._was_loaded_for_this_run(function.__module__):
            self._process.emit(Narrowed(f"tests removed by {function.__module__.removeprefix('_pytest.')}"))
        elif options := self._own_options():
            self._process.emit(Narrowed(f"tests removed by {self._process.relative(file)} under {' '.join(options)}"))

    def _own_file(self, function: Any) -> Path | None:
        """Return the function's file, if that is the project's."""
        path = Path(os.path.realpath(inspect.getfile(function)))
        is_installed_copy = function.__module__.partition(".")[0] in self._process.plan.own_modules
        return path if is_installed_copy or path.name == "conftest.py" or self._is_inside(path) else None

    def _is_inside(self, path: Path) -> bool:
        return path.is_relative_to(os.path.realpath(self._process.plan.root)) and "site-packages" not in path.parts

    def _was_loaded_for_this_run(self, module: str) -> bool:
        names = private.parse_alone(self._config, self._process.plan.user_args).plugins
        return module in (*names, *os.environ.get("PYTEST_PLUGINS", "").split(","))

    def _own_options(self) -> list[str]:
        """Return the options of this run that the project's own code defines."""
        flags = [arg.partition("=")[0] for arg in self._process.plan.user_args if arg.startswith("--")]
        if not flags:
            return []
        files = {self._own_file(each.function) for each in self._hooks.pytest_addoption.get_hookimpls()}
        # The hook may leave the work to a helper.
        loaded = (vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is ModuleType)
        files.update(Path(file) for file in loaded if file and self._is_inside(Path(file)) and file.endswith(".py"))
        source = b"".join(file.read_bytes() for file in files if file and file.is_file())
        defined = re.findall(rb"""addoption\([^)]*?["'](--[\w-]+)["']""", source)
        return [flag for flag in flags if os.fsencode(flag) in defined]


def _lost_any(before: list[Any], after: list[Any]) -> bool:
    """A plugin may also put a test's copy, or its several cases, in its place."""
    kept = set(map(id, after))
    gone = [item for item in before if id(item) not in kept]
    if not gone:
        return False
    ids = {item.nodeid for item in after}
    stand_ins = Selector(ids)
    return any(item.nodeid not in ids and not stand_ins.holds_more_than(item.nodeid) for item in gone)
