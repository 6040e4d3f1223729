"""Noticing that some plugin has run a test again. Its reports may hide that, so the hooks are watched."""

from __future__ import annotations

import traceback
import unittest
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

import pytest

from .health import describe


@dataclass
class Tries:
    """How often each step of one test has been run, and the first failure in any of them."""

    steps: Counter[str] = field(default_factory=Counter)
    reason: str = ""
    detail: str = ""
    retried: bool = False  # a step was run again after that failure

    def begin(self, step: str) -> None:
        self.retried |= bool(self.reason) and self.steps[step] > 0
        self.steps[step] += 1

    def fail(self, error: BaseException) -> None:
        is_failure = isinstance(error, (Exception, SystemExit, pytest.fail.Exception))
        if is_failure and not isinstance(error, unittest.SkipTest) and not self.reason:
            self.reason = describe(error)
            self.detail = "".join(traceback.format_exception(error, limit=-5))


_TRIES = pytest.StashKey[Tries]()


def hidden_failure(item: pytest.Item) -> Tries | None:
    """Return the test's tries if it failed and was then run again."""
    tries = item.stash.get(_TRIES, None)
    if tries is not None and not tries.reason:
        del item.stash[_TRIES]  # items last as long as the session
    return tries if tries is not None and tries.retried else None


class Retries:
    """The pytest plugin that counts each test's tries."""

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        yield from _watch(item, "setup")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        yield from _watch(item, "call")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        return (yield from _watch(pyfuncitem, "function"))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        """Teardowns, subtests and unittest's cases show their failures only here."""
        report = yield
        if call.excinfo and _TRIES in item.stash:
            item.stash[_TRIES].fail(call.excinfo.value)
        return report


def _watch(item: pytest.Item, step: str) -> Generator[None, Any, Any]:
    __tracebackhide__ = True
    if _TRIES not in item.stash:
        item.stash[_TRIES] = Tries()
    tries = item.stash[_TRIES]
    tries.begin(step)
    try:
        return (yield)
    except BaseException as error:
        tries.fail(error)
        raise
