"""Journaling how a pytest process starts and ends."""

from __future__ import annotations

import sys
from collections.abc import Generator

import pytest

from ...model.events import Concluded, Covered, Raised
from ...model.text import first_line
from ..device.health import describe
from ..processes import warm_start
from ..processes.process import Process
from . import controller
from .selection import Selection

_SUMMARY_BYTES = 200_000


class Session:
    def __init__(self, process: Process, selection: Selection) -> None:
        self._process = process
        self._selection = selection
        self._session: pytest.Session | None = None
        self._summary = ""
        self._least_coverage: float | None = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None]:
        self._session = session
        yield
        if self._process.role == "controller":
            self._process.enter("idle")
        if self._process.role != "worker" and (cov := session.config.pluginmanager.getplugin("_cov")):
            # pytest-cov would judge each batch by itself.
            self._least_coverage, cov.options.cov_fail_under = cov.options.cov_fail_under, None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        warm_start.stop_watching()
        failure = sys.exc_info()[1]  # pytest calls this hook from a `finally`
        if failure is not None:
            return
        collected = self._selection.collected(session)
        if self._process.role == "worker":
            controller.hand_in(self._process, session, collected)
        else:
            self._process.emit(collected)
        self._process.enter("idle")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        self._process.enter("exit")
        yield
        cov = session.config.pluginmanager.getplugin("_cov")
        if cov and self._least_coverage and cov.cov_total is not None:
            total = round(cov.cov_total, cov.options.cov_precision or 0)
            shortfall = f"{total:g}% is under the required {self._least_coverage:g}%"
            self._process.emit(Covered(self._process.name, shortfall if total < self._least_coverage else ""))

    @pytest.hookimpl(wrapper=True, trylast=True, optionalhook=True)
    def pytest_terminal_summary(self) -> Generator[None]:
        """Innermost, so it sees what plugins add and not pytest's own list of failures."""
        start = self._process.offset()
        yield
        if self._process.role != "worker":
            self._summary = self._process.output_since(start, _SUMMARY_BYTES)

    @pytest.hookimpl(tryfirst=True)
    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # The controller's copy of a worker's error is that worker's whole traceback.
        last_line = describe(excinfo.value).strip().partition("\nassert False")[0].rpartition("\n")[2]
        self._process.emit(Raised(self._process.name, first_line(last_line)))

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        if self._session is not None:
            self._process.emit(Concluded(self._process.name, int(self._session.exitstatus), self._summary))
