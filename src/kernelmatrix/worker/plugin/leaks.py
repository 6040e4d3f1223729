"""Find and undo leaks: the changes that a test makes to its process and does not undo."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from .. import private
from ..device import frameworks
from .process_state import SETTINGS, Snapshot, changed_keys, take_snapshot

# pytest and the frameworks set these for themselves, on first use.
_IGNORED_VARIABLES = {
    b"PYTEST_CURRENT_TEST",
    b"COV_CORE_CONTEXT",
    b"CUDA_MODULE_LOADING",
    b"TORCHINDUCTOR_CACHE_DIR",
    b"TRITON_CACHE_DIR",
    b"TRITON_LIBDEVICE_PATH",
    b"TRITON_PTXAS_PATH",
}


class Leaks:
    """The pytest plugin that compares the process after each test with a baseline from before the test.

    A change that an import or a shared fixture makes is meant to last. Such a "lasting" change is not a leak: it is
    copied into the baseline.
    """

    def __init__(self, *, undo: bool) -> None:
        self._undo = undo
        self._baseline: Snapshot = {}
        self._before_lasting_changes: Snapshot = {}
        self._lasting_depth = 0  # imports and shared fixtures can be nested
        self._fixtures_in_teardown: set[object] = set()

    @contextlib.contextmanager
    def watch(self) -> Iterator[list[str]]:
        """Watch one test. When the block ends, the yielded list is filled with a description of each leak."""
        leaks: list[str] = []
        self._baseline = take_snapshot()
        with private.wrap_imports(self._lasting_changes):
            yield leaks

        after = take_snapshot()
        for key in changed_keys(self._baseline, after):
            if isinstance(key, bytes) and key not in _IGNORED_VARIABLES:
                if self._undo:
                    self._restore_variable(key)
                leaks.append(self._describe_variable(key, after))
            elif key in SETTINGS and key in self._baseline and key in after:
                if self._undo:
                    self._restore_setting(key)
                leaks.append(f"changed {key} from {self._baseline[key]} to {after[key]}")

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        """Count what a shared fixture changes, in its setup and in its teardown, as lasting."""
        if fixturedef.scope == "function":
            return (yield)
        try:
            with self._lasting_changes():
                return (yield)
        finally:
            # Added last, so it runs before the fixture's own teardown.
            fixturedef.addfinalizer(functools.partial(self._begin_teardown, fixturedef))

    def _begin_teardown(self, fixturedef: object) -> None:
        self._fixtures_in_teardown.add(fixturedef)
        self._begin_lasting_changes()

    def pytest_fixture_post_finalizer(self, fixturedef: object) -> None:
        if fixturedef in self._fixtures_in_teardown:
            self._fixtures_in_teardown.remove(fixturedef)
            self._end_lasting_changes()

    def _describe_variable(self, name: bytes, after: Snapshot) -> str:
        """Say what happened to an environment variable. Its value is left out, because it may be a secret."""
        if name not in after:
            verb = "removed"
        elif name in self._baseline:
            verb = "changed"
        else:
            verb = "set"
        return f"{verb} ${os.fsdecode(name)}"

    def _restore_variable(self, name: bytes) -> None:
        if name in self._baseline:
            os.environb[name] = self._baseline[name]
        else:
            del os.environb[name]

    def _restore_setting(self, name: str) -> None:
        setting = SETTINGS[name]
        with contextlib.suppress(OSError):  # the old working folder is gone
            setting.write(frameworks.imported_module(setting.module), self._baseline[name])

    @contextlib.contextmanager
    def _lasting_changes(self) -> Iterator[None]:
        """Copy the changes made inside this block into the baseline. Do nothing outside the main thread."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        self._begin_lasting_changes()
        try:
            yield
        finally:
            self._end_lasting_changes()

    def _begin_lasting_changes(self) -> None:
        self._lasting_depth += 1
        if self._lasting_depth == 1:
            self._before_lasting_changes = take_snapshot()

    def _end_lasting_changes(self) -> None:
        if self._lasting_depth == 1:
            self._move_baseline(self._before_lasting_changes, take_snapshot())
        self._lasting_depth -= 1

    def _move_baseline(self, before: Snapshot, after: Snapshot) -> None:
        for key in changed_keys(before, after):
            if before.get(key) != self._baseline.get(key):
                continue  # the change builds on a value that the test has set temporarily
            if key in after:
                self._baseline[key] = after[key]
            else:
                self._baseline.pop(key, None)
