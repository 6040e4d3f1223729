"""The pytest plugin that checks whether an upstream is to blame when a test fails, skips or returns early.

A failed lookup is an import of an upstream, or an access to one of its names, that did not succeed. To trace is to
follow the source code back to the failed lookup that was the cause.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, NamedTuple

import pytest

from ...model.results import Outcome
from .. import private
from ..plugin.markers import SKIP_OUTCOME
from ..processes.process import Process
from . import attribution
from .failed_lookups import FailedLookup, lookup_watcher

# The failed lookup that has decided a test's outcome.
BLAMED_LOOKUP = pytest.StashKey[FailedLookup]()


class _TracedMark(NamedTuple):
    mark: pytest.Mark  # kept alive, so that no other mark gets its id
    lookup: FailedLookup


class _TracedFunction(NamedTuple):
    lookup_count: int  # how many lookups had failed when the function was traced
    lookup: FailedLookup | None


class DriftPlugin:
    """Finds the failed lookup behind each test's outcome.

    Set `reports_findings` in a pytest run that a script has started. No other plugin of ours reports the outcomes
    there, so this one must.
    """

    def __init__(self, process: Process, *, reports_findings: bool = False) -> None:
        self._process = process
        self._reports_findings = reports_findings
        self._marks_by_id: dict[int, _TracedMark] = {}
        self._lookups_by_node_id: dict[str, FailedLookup] = {}  # for the marks that a hook has added to a test
        self._traced_functions: dict[object, _TracedFunction] = {}
        self._watch_marks()

    def _watch_marks(self) -> None:
        """Trace a skip mark at the moment when it is made or added.

        Later, when pytest acts on the mark, its condition is just True, and the cause is no longer known.
        """
        original_with_args = pytest.MarkDecorator.with_args
        original_add_marker = pytest.Item.add_marker

        def with_args(decorator: pytest.MarkDecorator, /, *args: Any, **kwargs: Any) -> pytest.MarkDecorator:
            new_decorator = original_with_args(decorator, *args, **kwargs)
            mark = new_decorator.mark
            if _may_skip(mark) and (lookup := attribution.lookup_behind_mark()):
                self._marks_by_id[id(mark)] = _TracedMark(mark, lookup)
            return new_decorator

        def add_marker(node: pytest.Item, marker: Any, append: bool = True) -> None:
            original_add_marker(node, marker, append)
            mark = node.own_markers[-1 if append else 0]
            if _may_skip(mark) and (lookup := attribution.lookup_behind_mark()):
                self._lookups_by_node_id[node.nodeid] = lookup

        pytest.MarkDecorator.with_args = with_args  # type: ignore[assignment,method-assign]
        pytest.Item.add_marker = add_marker  # type: ignore[assignment,method-assign]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        original_error = call.excinfo.value if call.excinfo else None
        report = yield

        lookup = None
        if report.passed and call.when == "call" and lookup_watcher.failed_lookups:
            lookup = self._lookup_behind_early_return(getattr(item, "function", None))
        elif report.failed or (report.skipped and SKIP_OUTCOME not in item.stash):
            lookup = _lookup_behind_errors(original_error, call, report)
            if not lookup and report.skipped:
                lookup = self._lookup_behind_marks(item)

        if lookup:
            self._blame(lookup, item, report)
        return report

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if self._reports_findings and not report.passed and (error := private.collection_error(report)):
            self._process.report_failed_lookup(
                attribution.lookup_behind_exception(error), report.nodeid, Outcome(report.outcome)
            )

    def _blame(self, lookup: FailedLookup, item: pytest.Item, report: pytest.TestReport) -> None:
        """Blame the upstream for a test's outcome, or make the test `unsupported` if the real cause is emulation."""
        if reason := attribution.missing_device_reason(lookup, self._process.plan):
            item.stash[SKIP_OUTCOME] = Outcome.UNSUPPORTED
            report.outcome = "skipped"
            report.longrepr = (str(item.path), 0, reason)
            vars(report).pop("wasxfail", None)  # with this attribute, pytest would report an xfail
        elif self._reports_findings:
            self._process.report_failed_lookup(lookup, item.nodeid, Outcome(report.outcome))
        else:
            item.stash[BLAMED_LOOKUP] = lookup

    def _lookup_behind_marks(self, item: pytest.Item) -> FailedLookup | None:
        for mark in item.iter_markers():
            if id(mark) in self._marks_by_id:
                return self._marks_by_id[id(mark)].lookup
        if item.nodeid in self._lookups_by_node_id:
            return self._lookups_by_node_id[item.nodeid]
        return attribution.lookup_behind_unittest_skip(getattr(item, "function", None), getattr(item, "cls", None))

    def _lookup_behind_early_return(self, function: object) -> FailedLookup | None:
        """Trace a test function once for all of its parameters, and again only if more lookups have failed since."""
        key = (getattr(function, "__code__", None), getattr(function, "__qualname__", ""))
        lookup_count = len(lookup_watcher.failed_lookups)
        traced = self._traced_functions.get(key)
        if traced is None or traced.lookup_count != lookup_count:
            traced = _TracedFunction(lookup_count, attribution.lookup_behind_early_return(function))
            self._traced_functions[key] = traced
        return traced.lookup


def _lookup_behind_errors(
    original_error: BaseException | None, call: pytest.CallInfo[None], report: pytest.TestReport
) -> FailedLookup | None:
    """Return the failed lookup behind a test's exception, unless an `xfail` mark has declared that it will fail."""
    if hasattr(report, "wasxfail") and not isinstance(original_error, pytest.xfail.Exception):
        return None
    # For a unittest test, pytest sets `call.excinfo` only while it makes the report, so read it again.
    final_error = call.excinfo.value if call.excinfo else None
    for error in (original_error, final_error):
        if error and (lookup := attribution.lookup_behind_exception(error)):
            return lookup
    return None


def _may_skip(mark: pytest.Mark) -> bool:
    """Return whether this is a skip mark or an xfail mark, and its condition is not plainly False."""
    if mark.name == "skip":
        return True
    if mark.name not in ("skipif", "xfail"):
        return False
    conditions = [*mark.args[:1], mark.kwargs.get("condition")]
    return all(condition is not False for condition in conditions)
