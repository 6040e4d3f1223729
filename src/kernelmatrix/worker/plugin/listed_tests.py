"""Limit a suite to the test ids in its `paths`, such as `tests/test_gemm.py::test_small`."""

from __future__ import annotations

import pytest

from ...model.finding_kinds import Kind
from ...model.ids import Selector, file_of
from ...model.text import nearest
from ..processes.process import Process
from .selection import Selection


class ListedTests:
    """The pytest plugin that removes the other tests of those files, and reports an id that matches no test."""

    def __init__(self, process: Process, selection: Selection) -> None:
        self._process = process
        self._selection = selection
        self._ids = process.plan.test_ids
        self._not_collected: set[str] = set()  # the files and classes that failed or skipped, and have that outcome

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._not_collected.add(report.nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if not self._process.plan.redirect:  # the old revision of a comparison may not have the test yet
            self._report_missing(items)
        files = set(map(file_of, self._ids))
        listed = Selector(self._ids)
        items[:] = [item for item in items if file_of(item.nodeid) not in files or listed.covers(item.nodeid)]

    def _report_missing(self, items: list[pytest.Item]) -> None:
        collected = Selector(item.nodeid for item in items)
        not_collected = Selector(self._not_collected)
        for test_id in self._ids:
            if file_of(test_id) not in self._selection.opened_files:
                continue
            if collected.touches(test_id) or not_collected.touches(test_id):
                continue
            message = f"matches no test, in tool.kernelmatrix.suites.{self._process.plan.suite}.paths"
            path, _, name = test_id.partition("::")
            names = [item.nodeid.partition("::")[2] for item in items if file_of(item.nodeid) == path]
            if similar_name := nearest(name, names):
                message += f"; did you mean {similar_name!r}?"
            self._process.report_finding(Kind.DANGLING, test_id, message)
