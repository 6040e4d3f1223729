"""The inputs of the running test, and those that all the tests of the process share.

An input is shared if it was used outside of any test, or while a module was being imported.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FrameType

from ...model import inputs
from ...model.events import Event, Traced, TracedShared
from ...model.kernel_ids import KernelId
from ...model.plan import Plan
from .project_paths import ProjectPaths

# The originals, because a test may patch them.
_getpid = os.getpid
_get_thread_id = threading.get_ident
_MAIN_THREAD_ID = _get_thread_id()


class InputLog:
    """Collects inputs, and reports them whenever the process moves on from a test or an import."""

    def __init__(self) -> None:
        self.paths: ProjectPaths | None = None  # None unless the run records
        # Makes the next call of each function come here again. Until then, only its first call does.
        self.watch_again: Callable[[], None] = lambda: None
        self._plan: Plan
        self._report: Callable[[Event], None]
        self._pid = 0
        self._test_id = ""
        self._own: set[str] = set()
        self._shared: set[str] = set()
        self._stacks: set[tuple[str, ...]] = set()
        self._reported: set[object] = set()  # shared inputs and stacks
        self._groups: dict[frozenset[str], str] = {}

    def start(self, plan: Plan, report: Callable[[Event], None]) -> ProjectPaths:
        """Start to record. A fork of a warm process calls this again, and keeps what it has inherited."""
        self.paths = self.paths or ProjectPaths(plan)
        self._plan = plan
        self._report = report
        self._pid = _getpid()
        return self.paths

    def add(self, name: str, caller: FrameType | None = None) -> None:
        """Record an input, and which of the project's functions were running when `caller` used it."""
        running = list(self._project_functions(caller))
        if caller and _get_thread_id() != _MAIN_THREAD_ID:  # which may be waiting for this thread's work
            running += self._project_functions(sys._current_frames().get(_MAIN_THREAD_ID))
        callers = tuple(dict.fromkeys(running))
        if callers:
            self._stacks.add((name, *callers))
        self._own.add(name)
        if any(function.endswith(inputs.MODULE_CODE) for function in (name, *callers)):
            self._shared.add(name)

    def is_for_the_project(self, frame: FrameType | None) -> bool:
        """Return whether a frame runs for a test, or for any of the project's code."""
        return bool(self._test_id) or any(self._project_functions(frame))

    def add_function(self, function: KernelId, caller: FrameType | None = None) -> None:
        if self.paths and (path := self.paths.of_code(function.path)):
            self.add(f"{inputs.CODE}{function._replace(path=path)}", caller)

    def add_kernel(self, kernel: KernelId, calls: Iterable[KernelId]) -> None:
        self.add_function(kernel, sys._getframe())
        for function in calls:
            self.add_function(function)

    def add_all(self, names: Iterable[str]) -> None:
        self._own.update(names)

    def add_shared(self, name: str) -> None:
        self._shared.add(name)

    @contextlib.contextmanager
    def also_adding_to(self, names: set[str]) -> Iterator[None]:
        """Add the inputs of a block of code to `names` as well, even those that the test has used already."""
        earlier, self._own = self._own, set()
        self.watch_again()
        try:
            yield
        finally:
            names |= self._own
            self._own |= earlier

    def begin_test(self, test_id: str) -> None:
        """Report the inputs so far, and attribute the next ones to this test. An empty id means no test."""
        if not self.paths or _getpid() != self._pid:
            return
        self.watch_again()
        own, self._own = frozenset(self._own), set()
        if self._test_id:
            self._report_test(own)
        else:
            self._shared |= own
        self._report_shared()
        self._test_id = test_id

    def _report_test(self, names: frozenset[str]) -> None:
        """Report a test's inputs. The cases of one test function mostly have the same, so each set is sent once."""
        members = None
        if names not in self._groups:
            self._groups[names] = f"{self._pid}:{len(self._groups)}"
            members = tuple(names)
        self._report(Traced(self._plan.suite, self._plan.variant, self._test_id, self._groups[names], members))

    def _report_shared(self) -> None:
        shared, self._shared = self._shared, set()
        stacks, self._stacks = self._stacks, set()
        shared, stacks = shared - self._reported, stacks - self._reported
        if shared or stacks:
            self._reported.update(shared, stacks)
            self._report(TracedShared(self._plan.suite, self._plan.variant, tuple(shared), tuple(stacks)))

    def _project_functions(self, frame: FrameType | None) -> Iterator[str]:
        while frame and self.paths:
            if self.paths.of_code(frame.f_globals.get("__file__")):
                code = frame.f_code
                if path := self.paths.of_code(code.co_filename):
                    yield f"{inputs.CODE}{KernelId(path, code.co_firstlineno, code.co_name)}"
            frame = frame.f_back


input_log = InputLog()
