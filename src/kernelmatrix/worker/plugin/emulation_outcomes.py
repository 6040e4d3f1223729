"""Give each test its emulation budget, and the right outcome if it reaches a limit of emulation.

The "budget" is the estimated seconds of emulation that one test may use. A "limit" is something that emulation cannot
do, such as running a kernel that it can only compile.
"""

from __future__ import annotations

import traceback
from collections.abc import Generator

import pytest

from ...model.plan import PlatformPlan
from .. import private
from ..emulate import device_only, vendor_programs
from ..emulate.emulation_state import NEEDS_TRACING, EmulationLimit, emulation
from .markers import SKIP_OUTCOME, marked_timeout


class EmulationOutcomes:
    """The pytest plugin for platforms that are emulated, or that run a backend in an interpreter."""

    def __init__(self, platform: PlatformPlan, timeout: float = 0.0) -> None:
        self._platform = platform
        self._timeout = timeout if platform.target.emulated else 0.0  # 0 means no timeout
        self.first_limit: EmulationLimit | None = None  # the first one that any test has reached
        private.treat_as_test_outcome(EmulationLimit)

    def pytest_collectstart(self) -> None:
        vendor_programs.forget_refusal()
        emulation.begin_test(self._timeout)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        vendor_programs.forget_refusal()
        if self._timeout:
            emulation.begin_test(marked_timeout(item) or self._timeout)
        else:
            emulation.begin_test()
        yield

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Generator[None]:
        emulation.may_continue = True
        yield

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Generator[None]:
        """Let fixtures clean up with a new budget, and without being stopped by the limit that the test reached."""
        emulation.begin_test()
        yield

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Correct the report where emulation, and not the test, has caused its outcome."""
        if call.excinfo and isinstance(call.excinfo.value, EmulationLimit):
            traceback.clear_frames(call.excinfo.tb)  # they hold the largest tensors, and some plugins keep them
        report = yield

        error = call.excinfo.value if call.excinfo else None
        limit = device_only.find_emulation_limit(error, self._platform)
        if not limit and hasattr(report, "wasxfail"):
            limit = emulation.limit_reached  # a test whose kernels did not run cannot confirm a known gap
        if not limit and call.when == "call" and not error and _tests_only_inductor():
            limit = EmulationLimit(f"{NEEDS_TRACING}, which emulation cannot give: it has no kernel but Inductor's")

        if limit:
            self._skip_at_limit(item, report, limit)
        elif self._platform.target.emulated and _is_unexpected_pass(report, error):
            # It may still fail on the real device.
            report.outcome = "passed"
            report.longrepr = None
        return report

    def _skip_at_limit(self, item: pytest.Item, report: pytest.TestReport, limit: EmulationLimit) -> None:
        """Turn the report into a skip for pytest, and note the real outcome for the journal."""
        if self.first_limit is None:
            self.first_limit = EmulationLimit(str(limit), limit.outcome)
        item.stash[SKIP_OUTCOME] = limit.outcome
        report.outcome = "skipped"
        report.longrepr = (str(item.path), 0, str(limit))
        vars(report).pop("wasxfail", None)


def _tests_only_inductor() -> bool:
    """Return whether the test has asked for Inductor, and launched nothing else. Then it compared torch with itself."""
    return emulation.has_asked_for_inductor and not emulation.has_compiled


def _is_unexpected_pass(report: pytest.TestReport, error: BaseException | None) -> bool:
    """Return whether pytest has failed a test for passing, under a strict `xfail` or unittest's `expectedFailure`."""
    if error is None:
        return str(report.longrepr).startswith("[XPASS(strict)]")
    return isinstance(error, pytest.fail.Exception) and str(error).startswith("Unexpected success")
