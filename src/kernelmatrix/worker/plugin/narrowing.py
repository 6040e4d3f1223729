"""Notice that a plugin has removed tests, which makes the run partial.

The project's own conftests and plugins define its suites, as its `addopts` do. So the tests that they remove make the
run partial only if the user passed an option that the project defines, such as `--slow`.

pytest's own options, such as `-k`, are read in pytest_options.py.
"""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from ...model.events import Narrowed
from ...model.ids import Selector
from .. import private
from ..private import HookCheck
from ..processes.process import Process
from .import_names import is_test_file

_OUR_PACKAGE = __name__.partition(".")[0]
# The modules that apply pytest's own options, such as `-k` and `--deselect`.
_PYTEST_FILTER_MODULES = ("_pytest.main", "_pytest.mark")
_FILTER_OPTIONS = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob")
_CONFTEST_FILTERS = ("collect_ignore", "collect_ignore_glob")
# Finds `--slow` in `parser.addoption("--slow", ...)`.
_ADDOPTION_FLAG = re.compile(rb"""addoption\([^)]*?["'](--[\w-]+)["']""")


class Narrowing:
    """The pytest plugin that watches the hooks in which other plugins can remove tests."""

    def __init__(self, process: Process, config: pytest.Config) -> None:
        self._process = process
        self._config = config
        self._hooks = config.pluginmanager.hook
        self._session: pytest.Session | None = None

    def pytest_plugin_registered(self, plugin: object) -> None:
        watchers = (
            (self._hooks.pytest_configure, self._watch_filters),
            (self._hooks.pytest_sessionstart, self._watch_filters),
            (self._hooks.pytest_ignore_collect, self._watch_ignored_path),
            (self._hooks.pytest_make_collect_report, self._watch_collect_report),
            (self._hooks.pytest_collection_modifyitems, self._watch_items),
        )
        for hook, watcher in watchers:
            for implementation in hook.get_hookimpls():
                if implementation.plugin is plugin and not _is_exempt(implementation.function):
                    private.watch_hook(implementation, watcher, self._report_removal)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    # Each watcher is called before a plugin's code runs, with the hook's result so far. It returns a check that is
    # called afterwards, with the new result, and says whether tests were removed.

    def _watch_filters(self, plugin: object, _arguments: Mapping[str, Any], _result: object) -> HookCheck:
        filters_before = self._current_filters(plugin)
        return lambda _: not self._current_filters(plugin).issubset(filters_before)

    def _watch_ignored_path(self, _plugin: object, arguments: Mapping[str, Any], was_ignored: object) -> HookCheck:
        path = arguments.get("collection_path") or arguments.get("path")

        def check(is_ignored: object) -> bool:
            if not is_ignored or was_ignored or not path:
                return False
            return self._has_tests(Path(path))

        return check

    def _watch_collect_report(self, _plugin: object, _arguments: Mapping[str, Any], report: Any) -> HookCheck:
        nodes_before = list(getattr(report, "result", None) or ())

        def check(new_report: Any) -> bool:
            if not nodes_before or not getattr(new_report, "passed", False):
                return False
            return _any_removed(nodes_before, new_report.result)

        return check

    def _watch_items(self, _plugin: object, _arguments: Mapping[str, Any], _result: object) -> HookCheck:
        items = self._session.items if self._session else []
        items_before = list(items)
        return lambda _: _any_removed(items_before, items)

    def _current_filters(self, plugin: object) -> set[tuple[str, str]]:
        """Return a (name, entry) pair for each entry of pytest's filter options, and of a conftest's ignore lists."""
        values = {name: getattr(self._config.option, name, None) for name in _FILTER_OPTIONS}
        if isinstance(plugin, ModuleType):
            values.update({name: vars(plugin).get(name) for name in _CONFTEST_FILTERS})

        filters = set()
        for name, value in values.items():
            if not value:
                continue
            if isinstance(value, str):
                filters.add((name, str(value)))
            else:
                filters.update((name, str(entry)) for entry in value)
        return filters

    def _has_tests(self, path: Path) -> bool:
        """Return whether this file or folder has a test file of the suite."""
        is_in_suite = Selector(self._process.plan.paths).touches(self._process.relative_path(path))
        if not is_in_suite or path.name.startswith("."):
            return False
        patterns = self._config.getini("python_files")
        files = [path, *path.rglob("*.py")]
        return any(is_test_file(file.name, patterns) for file in files)

    def _report_removal(self, function: Any) -> None:
        """Report that this hook function has removed tests, unless it does so in every run of the project."""
        file = self._project_file(function)
        if file is None or self._was_loaded_for_this_run(function.__module__):
            plugin_name = function.__module__.removeprefix("_pytest.")
            self._process.emit(Narrowed(f"tests removed by {plugin_name}"))
        elif flags := self._project_flags_in_use():
            self._process.emit(
                Narrowed(f"tests removed by {self._process.relative_path(file)} under {' '.join(flags)}")
            )

    def _project_file(self, function: Any) -> Path | None:
        """Return the file that defines the function, or None if that file is not part of the project."""
        path = Path(os.path.realpath(inspect.getfile(function)))
        is_installed_copy = function.__module__.partition(".")[0] in self._process.plan.own_modules
        if is_installed_copy or path.name == "conftest.py" or self._is_in_checkout(path):
            return path
        return None

    def _is_in_checkout(self, path: Path) -> bool:
        return path.is_relative_to(os.path.realpath(self._process.plan.root)) and "site-packages" not in path.parts

    def _was_loaded_for_this_run(self, module: str) -> bool:
        """Return whether `-p` on the command line, or $PYTEST_PLUGINS, names this plugin."""
        user_options = private.parse_without_addopts(self._config, self._process.plan.user_args)
        return module in user_options.plugins or module in os.environ.get("PYTEST_PLUGINS", "").split(",")

    def _project_flags_in_use(self) -> list[str]:
        """Return the flags of this run that the project's own code defines."""
        flags = [arg.partition("=")[0] for arg in self._process.plan.user_args if arg.startswith("--")]
        if not flags:
            return []
        source = b"".join(file.read_bytes() for file in self._files_that_may_add_options() if file.is_file())
        project_flags = _ADDOPTION_FLAG.findall(source)
        return [flag for flag in flags if os.fsencode(flag) in project_flags]

    def _files_that_may_add_options(self) -> set[Path]:
        """Return the project's files that have a `pytest_addoption` hook, or that are imported.

        The second kind is needed because the hook may leave the work to a helper.
        """
        files = set()
        for implementation in self._hooks.pytest_addoption.get_hookimpls():
            if path := self._project_file(implementation.function):
                files.add(path)
        for module in list(sys.modules.values()):
            if type(module) is not ModuleType:
                continue
            file = vars(module).get("__file__")
            if file and self._is_in_checkout(Path(file)) and file.endswith(".py"):
                files.add(Path(file))
        return files


def _is_exempt(function: Any) -> bool:
    """Return whether this hook function needs no watching, as it belongs to pytest's own filters or to us."""
    module = getattr(function, "__module__", None) or ""
    return module in _PYTEST_FILTER_MODULES or module.partition(".")[0] == _OUR_PACKAGE


def _any_removed(before: list[Any], after: list[Any]) -> bool:
    """Return whether a test in `before` is missing from `after`.

    A test that was replaced by a copy, or by several cases, does not count as removed.
    """
    kept_objects = set(map(id, after))
    missing = [item for item in before if id(item) not in kept_objects]
    if not missing:
        return False
    kept_ids = {item.nodeid for item in after}
    kept = Selector(kept_ids)
    return any(item.nodeid not in kept_ids and not kept.selects_part_of(item.nodeid) for item in missing)
