"""Report a failure in a shared fixture's teardown as a failure of that fixture.

pytest blames whichever test happens to be last. That test's retry, known gap or `xfail` would then hide the failure.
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
from ..processes.process import MAX_DETAIL_LENGTH, Process

# If warnings are errors, pytest raises a thread's or a destructor's error as one of these, at the end of the phase.
_DELAYED_ERRORS = (pytest.PytestUnhandledThreadExceptionWarning, pytest.PytestUnraisableExceptionWarning)
_MAX_TRACEBACK_FRAMES = 5


class Teardowns:
    """The pytest plugin that runs the teardown of each fixture and collector that several tests share."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._current = ""  # the name of the teardown that is running
        self._last_ended = ""  # the name of the last one that ended in the current phase of the test
        self.device_has_failed = False  # a test has been blamed for a device error, and everything after it fails
        private.wrap_shared_teardowns(self.run)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        """Wrap the collector's `teardown` method, which a plugin's own kind of collector may have."""
        if type(collector).teardown is not pytest.Collector.teardown:
            vars(collector)["teardown"] = functools.partial(self.run, collector.nodeid, collector.teardown)

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        """Blame a delayed error on the teardown that ended last."""
        if self._last_ended and call.when == "teardown" and call.excinfo:
            error = call.excinfo.value
            if isinstance(error, _DELAYED_ERRORS):
                self._report_failure(self._last_ended, health.describe_error(error))
        self._last_ended = ""

    def run(self, name: str, tear_down: Callable[[], object]) -> None:
        """Run one teardown. If it fails, report a finding in place of the exception."""
        __tracebackhide__ = True
        process = self._process
        outer_name = self._current
        self._set_current(name)
        log_offset = process.log_offset()
        # Kernels run asynchronously, so the last test's fault may show only now.
        device_failed_before = self.device_has_failed or self._device_fault() is not None
        try:
            tear_down()
        except BaseException as error:
            if device_failed_before or not self._is_teardown_failure(error):
                raise
            detail = "".join(traceback.format_exception(error, limit=-_MAX_TRACEBACK_FRAMES))
            self._report_failure(name, f"{first_line(health.describe_error(error))}\n{clip(detail, MAX_DETAIL_LENGTH)}")
            if process.plan.attached or health.fatal_error(error):  # for the debugger, or to end this process
                raise
        else:
            if line := process.failure_in_output(log_offset):
                self._report_failure(name, line)
            elif not device_failed_before and (fault := self._device_fault()):
                self._report_failure(name, f"the device failed after it: {fault}")
        finally:
            self._set_current(outer_name)
            self._last_ended = name

    def _is_teardown_failure(self, error: BaseException) -> bool:
        """Return whether this is a real failure, and not a skip, an interrupt or a limit of emulation."""
        return health.is_failure(error) and not device_only.find_emulation_limit(error, self._process.plan.platform)

    def _device_fault(self) -> str | None:
        return health.device_error(self._process.plan.platform.target, thorough=False)

    def _set_current(self, name: str) -> None:
        """Tell the host which teardown is running, in case the process dies in it."""
        self._current = name
        self._process.record(TearingDown(self._process.name, name))

    def _report_failure(self, name: str, reason: str) -> None:
        suite = suite_label(self._process.plan.suite, self._process.plan.variant)
        finding = Finding.of(Kind.TEARDOWN_FAILED, name, f"its teardown failed in {suite}: {reason}")
        self._process.record(Found(finding))
