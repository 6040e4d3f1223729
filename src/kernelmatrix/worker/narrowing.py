"""Noticing that a plugin has removed tests, which makes the run partial.

The project's own conftests and plugins define its suites, as its `addopts` do. What they remove counts only if
this run was given one of their options. pytest's own options, such as `-k`, are read in selection.py.
"""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pytest

from ..model.events import Narrowed
from ..model.ids import Selector
from . import private
from .process import Process

_OURS = __name__.partition(".")[0]
_READ_ELSEWHERE = ("_pytest.main", "_pytest.mark")


class Narrowing:
    """The pytest plugin that watches the others' collection hooks."""

    def __init__(self, process: Process, config: pytest.Config) -> None:
        self._process = process
        self._config = config
        self._session: Any = None

    def pytest_plugin_registered(self, plugin: object) -> None:
        hooks = self._config.pluginmanager.hook
        for hook, watch in (
            (hooks.pytest_collection_modifyitems, self._watch_items),
            (hooks.pytest_ignore_collect, self._watch_paths),
        ):
            for implementation in hook.get_hookimpls():
                module = getattr(implementation.function, "__module__", None) or ""
                exempt = module in _READ_ELSEWHERE or module.partition(".")[0] == _OURS
                if implementation.plugin is plugin and not exempt:
                    private.replace_hook_function(implementation, watch(implementation))

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def _watch_items(self, implementation: Any) -> Callable[..., Any]:
        function = implementation.function

        @contextlib.contextmanager
        def watching() -> Iterator[None]:
            before = list(self._session.items)
            yield
            if _lost_any(before, self._session.items):
                self._removed_by(function)

        def call(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if implementation.wrapper or implementation.hookwrapper:
                return _each_half(function(*args, **kwargs), watching)
            with watching():
                return function(*args, **kwargs)

        return call

    def _watch_paths(self, implementation: Any) -> Callable[..., Any]:
        function = implementation.function
        if implementation.wrapper or implementation.hookwrapper or "collection_path" not in implementation.argnames:
            return function  # type: ignore[no-any-return]

        def call(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            ignored = function(*args, **kwargs)
            if ignored and self._has_tests(args[implementation.argnames.index("collection_path")]):
                self._removed_by(function)
            return ignored

        return call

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
        """Return the function's file, if that is the project's and not of an environment inside it."""
        path = Path(os.path.realpath(inspect.getfile(function)))
        inside = path.is_relative_to(os.path.realpath(self._process.plan.root)) and "site-packages" not in path.parts
        return path if inside or path.name == "conftest.py" else None

    def _was_loaded_for_this_run(self, module: str) -> bool:
        names = private.parse_alone(self._config, self._process.plan.user_args).plugins
        return module in (*names, *os.environ.get("PYTEST_PLUGINS", "").split(","))

    def _own_options(self) -> list[str]:
        """Return the options of this run that the project's own code defines."""
        hook = self._config.pluginmanager.hook.pytest_addoption
        definers = (self._own_file(implementation.function) for implementation in hook.get_hookimpls())
        source = b"".join(file.read_bytes() for file in definers if file)
        flags = (arg.partition("=")[0] for arg in self._process.plan.user_args if arg.startswith("-"))
        return [flag for flag in flags if any(os.fsencode(quote + flag + quote) in source for quote in "'\"")]


def _lost_any(before: list[pytest.Item], after: list[pytest.Item]) -> bool:
    """A plugin may also put a test's copy, or its several cases, in its place."""
    kept = set(map(id, after))
    gone = [item for item in before if id(item) not in kept]
    if not gone:
        return False
    ids = {item.nodeid for item in after}
    stand_ins = Selector(ids)
    return any(item.nodeid not in ids and not stand_ins.holds_more_than(item.nodeid) for item in gone)


def _each_half(wrapper: Generator[Any, Any, Any], watching: Callable[[], AbstractContextManager[None]]) -> Any:
    """Run a hook wrapper, and watch its code before and after its `yield`, but not the hooks that run between."""
    __tracebackhide__ = True
    with watching():
        next(wrapper)
    try:
        resume, value = wrapper.send, (yield)
    except BaseException as error:  # noqa: BLE001 - it is passed on
        resume, value = wrapper.throw, error
    with watching():
        try:
            resume(value)
        except StopIteration as done:
            return done.value
    return None
