"""Giving each test its budget, and the outcome that says where emulation fell short of it."""

from __future__ import annotations

import traceback
from collections.abc import Generator

import pytest

from ...model.plan import PlatformPlan
from .. import private
from ..emulate import device_only
from ..emulate.emulation_state import EmulationLimit, emulation
from .markers import INSTEAD_OF_SKIPPED, own_timeout


class Emulated:
    def __init__(self, platform: PlatformPlan, timeout: float = 0.0) -> None:
        self._platform = platform
        self._timeout = timeout if platform.target.emulated else 0.0
        self.first_shortfall: EmulationLimit | None = None
        private.survive(EmulationLimit)

    def pytest_collectstart(self) -> None:
        emulation.begin(self._timeout)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        emulation.begin(self._timeout and (own_timeout(item) or self._timeout))
        yield

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Generator[None]:
        emulation.may_go_on = True
        yield

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Generator[None]:
        emulation.begin()  # fixtures clean up with a new budget, and no garbage to be kept from
        yield

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        if call.excinfo and isinstance(call.excinfo.value, EmulationLimit):
            traceback.clear_frames(call.excinfo.tb)  # they hold the largest tensors, and some plugins keep them
        report = yield
        shortfall = device_only.explain(call.excinfo and call.excinfo.value, self._platform)
        if hasattr(report, "wasxfail"):  # a gap is not confirmed by a test whose kernels did not run
            shortfall = shortfall or emulation.shortfall
        if shortfall:
            self.first_shortfall = self.first_shortfall or EmulationLimit(str(shortfall), shortfall.outcome)
            item.stash[INSTEAD_OF_SKIPPED] = shortfall.outcome
            report.outcome, report.longrepr = "skipped", (str(item.path), 0, str(shortfall))
            vars(report).pop("wasxfail", None)
        elif self._platform.target.emulated and not call.excinfo and str(report.longrepr).startswith("[XPASS(strict)]"):
            report.outcome, report.longrepr = "passed", None  # it may still fail on the device
        return report
