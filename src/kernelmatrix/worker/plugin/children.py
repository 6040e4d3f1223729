"""Processes that a test starts. The keeper ends those that outlive this one."""

from __future__ import annotations

import multiprocessing
import os
import traceback
from collections.abc import Generator

import pytest

from ..processes.process import Process


class Children:
    def __init__(self, process: Process) -> None:
        self._process = process

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None]:
        """A child that the test forked, and that comes back here, ends as it would in a script."""
        __tracebackhide__ = True
        forked_before = self._process.is_a_fork  # by pytest-forked, which sees to its own
        status = 0
        try:
            yield
        except BaseException as error:
            if forked_before or not self._process.is_a_fork:
                raise
            code = error.code if isinstance(error, SystemExit) else 1
            status = code if isinstance(code, int) else int(code is not None)
            if status:
                traceback.print_exc()
        if self._process.is_a_fork and not forked_before:
            os._exit(status)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        """Fixtures have had their turn. Python would wait for what is left, for ever."""
        for child in multiprocessing.active_children():
            child.kill()
