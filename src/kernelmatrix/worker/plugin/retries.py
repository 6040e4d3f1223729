"""Noticing that some plugin has run a test again. Its reports may hide that, so the hooks are watched."""

from __future__ import annotations

import traceback
from collections import defaultdict
from collections.abc import Generator
from dataclasses import dataclass, field

import pytest

from ..device import health

# An attribute that we add to a report, because pytest-forked brings only reports back from its child.
_HIDDEN = "kernelmatrix_hidden_failure"


@dataclass
class _Tries:
    """The steps of one test that have been run, and the first failure in any of them.

    As a context manager, it notes the failure of the step inside it.
    """

    steps: set[str] = field(default_factory=set)
    failure: tuple[str, str] | None = None  # its reason and its traceback
    retried: bool = False  # a step was run again after that

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None:
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        if self.failure is None and health.is_failure(error):
            self.failure = health.describe(error), "".join(traceback.format_exception(error, limit=-5))


class Retries:
    """The pytest plugin that follows each test's tries. It goes by id, because a plugin may retry on a new item."""

    def __init__(self) -> None:
        self._tries: dict[str, _Tries] = defaultdict(_Tries)

    def hidden_failure(self, test_id: str, reports: list[pytest.TestReport]) -> tuple[str, str] | None:
        """Return the reason and the traceback of a test's failure, if it was run again after that."""
        tries = self._tries.get(test_id)
        if tries is None:
            return next(filter(None, (getattr(report, _HIDDEN, None) for report in reports)), None)
        if tries.failure is None:  # one that has failed may yet come round again
            del self._tries[test_id]
        return tries.failure if tries.retried else None

    def pass_on(self, test_id: str, report: pytest.TestReport) -> None:
        """In a forked child, put what the parent needs in the last report."""
        setattr(report, _HIDDEN, self.hidden_failure(test_id, []))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._begin(item, "setup")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        with self._begin(item, "call"):
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        with self._begin(pyfuncitem, "function"):
            return (yield)

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        """Fixtures, subtests and unittest's cases show their failures only here."""
        if call.excinfo and item.nodeid in self._tries:
            self._tries[item.nodeid].fail(call.excinfo.value)

    def _begin(self, item: pytest.Item, step: str) -> _Tries:
        tries = self._tries[item.nodeid]
        tries.retried |= tries.failure is not None and step in tries.steps
        tries.steps.add(step)
        return tries
