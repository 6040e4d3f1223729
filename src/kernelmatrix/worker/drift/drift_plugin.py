"""Asking, of each test that did not run through, whether an upstream is to blame."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from ...model.results import Outcome
from .. import private
from ..plugin.markers import INSTEAD_OF_SKIPPED
from ..processes.process import Process
from . import attribution
from .failed_lookups import Miss, watch

BLAMED = pytest.StashKey[Miss]()
_MARKS = ("skip", "skipif", "xfail")


class Drift:
    def __init__(self, process: Process, *, alone: bool = False) -> None:
        """`alone` is in a script's own pytest, where nothing else of ours settles the outcomes."""
        self._process = process
        self._alone = alone
        # By the time that pytest acts on a mark, its condition is a bare True, and where that came from is lost.
        self._marks: dict[int, tuple[pytest.Mark, Miss]] = {}
        self._added: dict[str, Miss] = {}  # by the id of the node that a hook put a mark on
        self._returns: dict[object, tuple[int, Miss | None]] = {}
        self._watch_marks()

    def _watch_marks(self) -> None:
        make, add = pytest.MarkDecorator.with_args, pytest.Item.add_marker

        def with_args(decorator: pytest.MarkDecorator, /, *args: Any, **kwargs: Any) -> pytest.MarkDecorator:
            made = make(decorator, *args, **kwargs)
            if _holds(made.mark) and (miss := attribution.of_mark()):
                self._marks[id(made.mark)] = made.mark, miss
            return made

        def add_marker(node: pytest.Item, marker: Any, append: bool = True) -> None:
            add(node, marker, append)
            if _holds(node.own_markers[-1 if append else 0]) and (miss := attribution.of_mark()):
                self._added[node.nodeid] = miss

        pytest.MarkDecorator.with_args, pytest.Item.add_marker = with_args, add_marker  # type: ignore[assignment,method-assign]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        error = call.excinfo and call.excinfo.value
        report = yield
        if report.passed and call.when == "call" and watch.misses:
            miss = self._gave_up(getattr(item, "function", None))
        elif report.failed or (report.skipped and INSTEAD_OF_SKIPPED not in item.stash):
            # unittest's outcomes reach the call only during this hook.
            errors = filter(None, (error, call.excinfo and call.excinfo.value))
            declared = hasattr(report, "wasxfail") and not isinstance(error, pytest.xfail.Exception)
            miss = None if declared else next(filter(None, map(attribution.of_exception, errors)), None)
            miss = miss or (self._marked(item) if report.skipped else None)
        else:
            return report
        if miss and not report.failed and (why := attribution.for_want_of_a_device(miss, self._process.plan)):
            item.stash[INSTEAD_OF_SKIPPED] = Outcome.UNSUPPORTED
            report.outcome, report.longrepr = "skipped", (str(item.path), 0, why)
            vars(report).pop("wasxfail", None)
        elif miss and self._alone:
            self._process.blame(miss, item.nodeid, Outcome(report.outcome))
        elif miss:
            item.stash[BLAMED] = miss
        return report

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if self._alone and not report.passed and (error := private.collection_error(report)):
            self._process.blame(attribution.of_exception(error), report.nodeid, Outcome(report.outcome))

    def _marked(self, item: pytest.Item) -> Miss | None:
        marked = (self._marks[id(mark)][1] for mark in item.iter_markers() if id(mark) in self._marks)
        decorated = attribution.of_unittest(getattr(item, "function", None), getattr(item, "cls", None))
        return next(filter(None, (*marked, self._added.get(item.nodeid), decorated)), None)

    def _gave_up(self, function: object) -> Miss | None:
        code = getattr(function, "__code__", None), getattr(function, "__qualname__", "")
        if self._returns.get(code, (0, None))[0] != len(watch.misses):
            self._returns[code] = len(watch.misses), attribution.of_early_return(function)
        return self._returns[code][1]


def _holds(mark: pytest.Mark) -> bool:
    conditions = [*mark.args[:1], *(value for name, value in mark.kwargs.items() if name == "condition")]
    return mark.name in _MARKS and (mark.name == "skip" or all(each is not False for each in conditions))
