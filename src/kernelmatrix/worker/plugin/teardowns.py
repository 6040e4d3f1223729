"""Charging a failure in a shared fixture's teardown to that fixture.

pytest charges it to whichever test happens to be last. That test's retry, known gap or `xfail` would then excuse it.
"""

from __future__ import annotations

import functools
import traceback
from collections.abc import Callable

import pytest

from ...model.events import Found, TearingDown
from ...model.finding_kinds import Kind
from ...model.findings import Finding
from ...model.results import suite_label
from ...model.text import clip, first_line
from .. import private
from ..device import health
from ..emulate import device_only
from ..processes.process import DETAIL_LIMIT, Process

_DEFERRED = (pytest.PytestUnhandledThreadExceptionWarning, pytest.PytestUnraisableExceptionWarning)


class Teardowns:
    """Runs the teardown of each fixture and collector that is wider than one test."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._current = ""
        self._just_ended = ""  # in the phase of a test that is going on
        self.poisoned = False  # a device error has been charged to a test, and everything after it fails
        private.around_shared_teardowns(self.run)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        """A plugin's own kind of collector may have a teardown too."""
        if type(collector).teardown is not pytest.Collector.teardown:
            vars(collector)["teardown"] = functools.partial(self.run, collector.nodeid, collector.teardown)

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        """pytest raises a thread's or a destructor's error at the end of the phase, if warnings are errors."""
        if self._just_ended and call.when == "teardown" and call.excinfo and isinstance(call.excinfo.value, _DEFERRED):
            self._report(self._just_ended, health.describe(call.excinfo.value))
        self._just_ended = ""

    def run(self, name: str, tear_down: Callable[[], object]) -> None:
        __tracebackhide__ = True
        process, outer = self._process, self._current
        self._enter(name)
        start = process.offset()
        # Kernels run asynchronously, so the last test's fault may only show now.
        was_poisoned = self.poisoned or health.check(process.plan.platform.target, thorough=False) is not None
        try:
            tear_down()
        except BaseException as error:
            if was_poisoned or not health.is_failure(error) or device_only.explain(error, process.plan.platform):
                raise
            detail = "".join(traceback.format_exception(error, limit=-5))
            self._report(name, f"{first_line(health.describe(error))}\n{clip(detail, DETAIL_LIMIT)}")
            if process.plan.attached or health.fatal_error(error):  # for the debugger, or to retire the process
                raise
        else:
            if line := process.failing_line(start):
                self._report(name, line)
            elif not was_poisoned and (fault := health.check(process.plan.platform.target, thorough=False)):
                self._report(name, f"the device failed after it: {fault}")
        finally:
            self._enter(outer)
            self._just_ended = name

    def _enter(self, name: str) -> None:
        """Tell the host, in case the process dies here."""
        self._current = name
        self._process.record(TearingDown(self._process.name, name))

    def _report(self, name: str, why: str) -> None:
        suite = suite_label(self._process.plan.suite, self._process.plan.variant)
        self._process.record(Found(Finding.of(Kind.TEARDOWN_FAILED, name, f"its teardown failed in {suite}: {why}")))
