"""Run a test once for each configuration of its autotuned kernels, as `emulation-autotune = "each"` asks."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from ...model.results import Outcome
from .. import private
from ..emulate.tuning import tuning
from ..processes.process import Process
from .fold_reports import ERROR_ATTRIBUTE
from .markers import SKIP_OUTCOME, Markers, marked_timeout

_NOT_LAUNCHED_AGAIN = "passed with the first configuration, and did not launch its kernel again for the next"


class EachConfiguration:
    """The pytest plugin that repeats a test, with new fixtures, until a turn does not pass or none is left."""

    def __init__(self, process: Process, markers: Markers) -> None:
        self._process = process
        self._markers = markers

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        tuning.begin_turn(0)
        reports = private.run_test_silently(item, nextitem)
        while tuning.has_more_turns and all(report.passed for report in reports):
            # Each turn has the whole timeout.
            self._process.enter_phase("test", item.nodeid, marked_timeout(item), self._markers.marks_for(item).gaps)
            tuning.begin_turn(tuning.turn + 1)
            reports = private.run_test_silently(item, nextitem)
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Start the reason for a failure with the configurations of its turn. A turn that ran none is no pass."""
        report = yield
        turn = ", ".join(tuning.chosen)
        if tuning.turn and not turn:
            turn = f"turn {tuning.turn + 1} of the test"
            if report.when == "call" and report.passed:
                item.stash[SKIP_OUTCOME] = Outcome.COMPILED
                report.outcome = "skipped"
                report.longrepr = (str(item.path), 0, _NOT_LAUNCHED_AGAIN)
        if report.failed and turn and hasattr(report, ERROR_ATTRIBUTE):
            setattr(report, ERROR_ATTRIBUTE, f"with {turn}: {getattr(report, ERROR_ATTRIBUTE)}")
        return report
