"""Tell the host how a pytest session starts, collects and ends."""

from __future__ import annotations

import sys
from collections.abc import Generator

import pytest

from ...model.events import Concluded, Covered, Raised
from ...model.text import first_line
from ..device.health import describe_error
from ..processes import warm_start
from ..processes.process import Process
from . import controller
from .selection import Selection

_MAX_SUMMARY_BYTES = 200_000


class SessionEvents:
    """The pytest plugin that tells the host which phase this process is in, and how its session ended."""

    def __init__(self, process: Process, selection: Selection) -> None:
        self._process = process
        self._selection = selection
        self._session: pytest.Session | None = None
        self._summary = ""
        self._min_coverage: float | None = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None]:
        self._session = session
        yield
        if self._process.role == "controller":
            self._process.enter_phase("idle")
        if self._process.role != "worker":
            self._take_over_min_coverage(session.config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        warm_start.stop_watching_environ()
        error = sys.exc_info()[1]  # pytest calls this hook from a `finally`
        if error is not None:
            return
        collected = self._selection.collected_event(session)
        if self._process.role == "worker":
            controller.send_collection(self._process, session, collected)
        else:
            self._process.emit(collected)
        self._process.enter_phase("idle")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        self._process.enter_phase("exit")
        yield
        self._report_coverage(session.config)

    @pytest.hookimpl(wrapper=True, trylast=True, optionalhook=True)
    def pytest_terminal_summary(self) -> Generator[None]:
        """Save what plugins add to the summary. As the innermost wrapper, this leaves out pytest's list of failures."""
        start = self._process.log_offset()
        yield
        if self._process.role != "worker":
            self._summary = self._process.output_since(start, _MAX_SUMMARY_BYTES)

    @pytest.hookimpl(tryfirst=True)
    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # The controller's copy of a worker's error is that worker's whole traceback, followed by "assert False".
        message = describe_error(excinfo.value).strip().partition("\nassert False")[0]
        last_line = message.rpartition("\n")[2]
        self._process.emit(Raised(self._process.name, first_line(last_line)))

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        if self._session is not None:
            self._process.emit(Concluded(self._process.name, int(self._session.exitstatus), self._summary))

    def _take_over_min_coverage(self, config: pytest.Config) -> None:
        """Take `--cov-fail-under` away from pytest-cov, which would apply it to each batch separately."""
        if cov := config.pluginmanager.getplugin("_cov"):  # the name that pytest-cov registers its plugin under
            self._min_coverage = cov.options.cov_fail_under
            cov.options.cov_fail_under = None

    def _report_coverage(self, config: pytest.Config) -> None:
        """Report whether the coverage so far reaches `--cov-fail-under`, if that was given."""
        cov = config.pluginmanager.getplugin("_cov")
        if not cov or not self._min_coverage or cov.cov_total is None:
            return
        total = round(cov.cov_total, cov.options.cov_precision or 0)
        problem = ""
        if total < self._min_coverage:
            problem = f"{total:g}% is under the required {self._min_coverage:g}%"
        self._process.emit(Covered(self._process.name, problem))
