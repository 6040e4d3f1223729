"""Noticing that some plugin has run a test again. Its reports may hide that, so the hooks are watched."""

from __future__ import annotations

import traceback
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

import pytest

from . import health

# An attribute that we add to a report, because pytest-forked brings only reports back from its child.
_HIDDEN = "kernelmatrix_hidden_failure"


@dataclass
class _Tries:
    """The steps of one test that have been run, and the first failure in any of them."""

    steps: set[str] = field(default_factory=set)
    failure: tuple[str, str] | None = None  # its reason and its traceback
    retried: bool = False  # a step was run again after that

    def begin(self, step: str) -> None:
        self.retried |= self.failure is not None and step in self.steps
        self.steps.add(step)

    def fail(self, error: BaseException) -> None:
        if self.failure is None and health.is_failure(error):
            self.failure = health.describe(error), "".join(traceback.format_exception(error, limit=-5))


class Retries:
    """The pytest plugin that follows each test's tries. It goes by id, because a plugin may retry on a new item."""

    def __init__(self) -> None:
        self._tries: dict[str, _Tries] = {}

    def hidden_failure(self, test_id: str, reports: list[pytest.TestReport]) -> tuple[str, str] | None:
        """Return the reason and the traceback of a test's failure, if it was run again after that."""
        tries = self._tries.get(test_id)
        if tries is None:
            return next(filter(None, (getattr(report, _HIDDEN, None) for report in reports)), None)
        if tries.failure is None:  # one that has failed may yet come round again
            del self._tries[test_id]
        return tries.failure if tries.retried else None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        yield from self._watch(item, "setup")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        yield from self._watch(item, "call")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        return (yield from self._watch(pyfuncitem, "function"))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        """Teardowns, subtests and unittest's cases show their failures only here."""
        report = yield
        if tries := self._tries.get(item.nodeid):
            if call.excinfo:
                tries.fail(call.excinfo.value)
            if tries.retried:
                setattr(report, _HIDDEN, tries.failure)
        return report

    def _watch(self, item: pytest.Item, step: str) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        if item.nodeid not in self._tries:
            self._tries[item.nodeid] = _Tries()
        tries = self._tries[item.nodeid]
        tries.begin(step)
        try:
            return (yield)
        except BaseException as error:
            tries.fail(error)
            raise
