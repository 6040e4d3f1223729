"""What emulation has spent on the test that is running, and where it fell short.

A shortfall is kept here as well as raised, so a test that catches everything still cannot pass.
"""

from __future__ import annotations

import math
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import NoReturn

from ...model.events import Event, Found
from ...model.finding_kinds import Kind
from ...model.findings import Finding
from ...model.results import Outcome
from ...model.targets import Effort

# Set on an exception that the real device would raise too. It says which kernel, and for which target.
REFUSED = "kernelmatrix_refused"
NEVER_TIMED = "measures time, which emulation never does"

_SHARE_OF_TIMEOUT = 0.8
_now = time.monotonic  # before a test freezes time


class EmulationLimit(BaseException):
    """Emulation cannot give what the test needs. Not an Exception, so that little swallows it."""

    def __init__(self, reason: str, outcome: Outcome = Outcome.UNSUPPORTED) -> None:
        super().__init__(reason)
        self.outcome = outcome
        self.was_raised = False  # so the test was cut short, or has caught it


class OutOfBounds(IndexError):
    """A kernel has strayed."""


class EmulationState:
    """Work is counted, not timed, so that a test has the same outcome on every machine."""

    def __init__(self) -> None:
        self.effort = Effort(budget=math.inf)
        self.report: Callable[[Event], None] = lambda _: None
        self.launches: Counter[str] = Counter()  # by backend, in this process
        self.on_launch: Callable[[str], None] = lambda _: None
        self.compiled_for: set[str] = set()  # the architectures of the Triton kernels that it has launched
        self.begin()

    def begin(self, timeout: float = 0.0) -> None:
        self.spent = 0.0
        self.held = [0]  # bytes on the device; in a box, so that each tensor can give its own back
        self.shortfall: EmulationLimit | None = None
        self.compiled = False  # a kernel of this test has been compiled for the target
        self.may_go_on = False  # nothing that outlives the test can keep what an unchecked launch leaves
        self._deadline = _now() + timeout * _SHARE_OF_TIMEOUT if timeout else math.inf

    def count_launch(self, backend: str) -> None:
        self.launches[backend] += 1
        self.on_launch(backend)

    def affords(self, seconds: float) -> bool:
        return self.spent + seconds <= self.effort.budget

    def spend(self, seconds: float, what: str) -> None:
        self.spent += seconds
        if self.spent > self.effort.budget:
            self.too_large(self.over_budget(what))
        if _now() > self._deadline:
            self.too_large(f"{what} was still being emulated when the test's timeout drew near")

    def over_budget(self, what: str) -> str:
        return f"{what} takes the test over its emulation budget of {self.effort.budget:g} s"

    def too_large(self, reason: str) -> NoReturn:
        self._stop(reason, Outcome.COMPILED if self.compiled else Outcome.UNSUPPORTED)

    def cannot(self, reason: str) -> NoReturn:
        self._stop(reason, Outcome.UNSUPPORTED)

    def unchecked(self, reason: str) -> None:
        """A kernel has been compiled, and will not be run. If the test goes on, its later kernels are compiled too."""
        self.shortfall = self.shortfall or EmulationLimit(reason, Outcome.COMPILED)
        if not self.may_go_on:
            self.stop_if_short()

    def stop_if_short(self) -> None:
        __tracebackhide__ = True
        if self.shortfall:
            if not self.shortfall.was_raised and isinstance(failure := sys.exc_info()[1], (AssertionError, NameError)):
                raise failure  # the test has failed already, and this is its `finally`
            self._raise(self.shortfall)

    def warn(self, kind: Kind, subject: str, message: str) -> None:
        self.report(Found(Finding.of(kind, subject, message)))

    def _stop(self, reason: str, outcome: Outcome) -> NoReturn:
        if not self.shortfall and isinstance(failure := sys.exc_info()[1], (AssertionError, OutOfBounds)):
            raise failure  # the test has failed already, and this is its `finally`
        self.shortfall = self.shortfall or EmulationLimit(reason, outcome)
        self._raise(self.shortfall)

    @staticmethod
    def _raise(shortfall: EmulationLimit) -> NoReturn:
        __tracebackhide__ = True
        shortfall.was_raised = True
        raise EmulationLimit(str(shortfall), shortfall.outcome)  # a copy, so that no traceback is kept


emulation = EmulationState()
