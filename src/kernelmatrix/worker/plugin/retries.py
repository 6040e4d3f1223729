"""Notice that a plugin has run a failed test again. Its reports may hide that, so we watch pytest's hooks."""

from __future__ import annotations

import traceback
from collections import defaultdict
from collections.abc import Generator
from dataclasses import dataclass, field

import pytest

from ..device import health

# A failure's reason and traceback. It is a plain tuple, because it is serialised with a report.
Failure = tuple[str, str]

# An attribute that we add to a report, because pytest-forked brings only reports back from its child.
_HIDDEN_FAILURE_ATTRIBUTE = "kernelmatrix_hidden_failure"
_MAX_TRACEBACK_FRAMES = 5


@dataclass
class _TestHistory:
    """The steps of one test ("setup", "call", "function") that have been run, and the first failure in any of them.

    As a context manager, it notes the failure of the step inside it.
    """

    steps: set[str] = field(default_factory=set)
    first_failure: Failure | None = None
    was_retried: bool = False  # a step was run again after that failure

    def __enter__(self) -> None:
        pass

    def __exit__(self, _error_type: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None:
            self.note_error(error)

    def note_error(self, error: BaseException) -> None:
        if self.first_failure is None and health.is_failure(error):
            reason = health.describe_error(error)
            detail = "".join(traceback.format_exception(error, limit=-_MAX_TRACEBACK_FRAMES))
            self.first_failure = (reason, detail)


class Retries:
    """The pytest plugin that follows each try of a test.

    It identifies a test by its id, because a plugin may retry it with a new item.
    """

    def __init__(self) -> None:
        self._histories: dict[str, _TestHistory] = defaultdict(_TestHistory)

    def hidden_failure(self, test_id: str, reports: list[pytest.TestReport]) -> Failure | None:
        """Return a test's first failure if the test was run again after it, and otherwise None."""
        history = self._histories.get(test_id)
        if history is None:  # it may have run in a child of pytest-forked
            return _attached_failure(reports)
        if history.first_failure is None:  # the history of a failed test is kept, as it may yet be run again
            del self._histories[test_id]
        if history.was_retried:
            return history.first_failure
        return None

    def attach_hidden_failure(self, test_id: str, report: pytest.TestReport) -> None:
        """In a forked child, put the test's hidden failure in its last report, for the parent."""
        setattr(report, _HIDDEN_FAILURE_ATTRIBUTE, self.hidden_failure(test_id, []))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._begin_step(item, "setup")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        with self._begin_step(item, "call"):
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        with self._begin_step(pyfuncitem, "function"):
            return (yield)

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        """Note the failures of fixtures, subtests and unittest cases, which show only in this hook."""
        if call.excinfo and item.nodeid in self._histories:
            self._histories[item.nodeid].note_error(call.excinfo.value)

    def _begin_step(self, item: pytest.Item, step: str) -> _TestHistory:
        history = self._histories[item.nodeid]
        if history.first_failure is not None and step in history.steps:
            history.was_retried = True
        history.steps.add(step)
        return history


def _attached_failure(reports: list[pytest.TestReport]) -> Failure | None:
    """Return the failure that `attach_hidden_failure` has put in one of these reports, if any."""
    for report in reports:
        failure: Failure | None = getattr(report, _HIDDEN_FAILURE_ATTRIBUTE, None)
        if failure:
            return failure
    return None
