"""End the child processes that a test starts. The reaper ends those that outlive this process."""

from __future__ import annotations

import multiprocessing
import os
import traceback
from collections.abc import Generator

import pytest

from ..processes.process import Process


class Children:
    """The pytest plugin that keeps a test's child processes from running other tests, or from blocking the exit."""

    def __init__(self, process: Process) -> None:
        self._process = process

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None]:
        """If the test forks, make the child exit when it leaves the test function, as at the end of a script."""
        __tracebackhide__ = True
        was_a_fork = self._process.is_a_fork  # true in a child of pytest-forked, which ends its child itself
        status = 0
        try:
            yield
        except BaseException as error:
            if was_a_fork or not self._process.is_a_fork:
                raise
            status = _exit_status(error)
            if status:
                traceback.print_exc()
        if self._process.is_a_fork and not was_a_fork:
            os._exit(status)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        """Kill the children that no fixture has ended. At exit, Python would wait for them for ever."""
        for child in multiprocessing.active_children():
            child.kill()


def _exit_status(error: BaseException) -> int:
    """Return the status that Python would exit with if nothing caught this exception."""
    if not isinstance(error, SystemExit):
        return 1
    if error.code is None:
        return 0
    if isinstance(error.code, int):
        return error.code
    return 1
