"""This process's place in the run: its plan, its lease, its log and the journal."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import io
import json
import os
import stat
import sys
import termios
import time
from collections.abc import Callable
from pathlib import Path

from ...model import codec
from ...model.declared import Gap, judge
from ...model.events import Entered, Event, Finished, Found, Phase, log_of
from ...model.finding_kinds import Kind, Severity
from ...model.findings import Finding
from ...model.plan import Plan
from ...model.results import Outcome, TestResult
from ...model.text import clip
from ..drift import attribution
from ..drift.failed_lookups import Miss, watch
from ..emulate import interpret
from ..emulate.emulation_state import emulation
from .import_hooks import when_imported
from .logs import TAIL_BYTES, Log
from .redirect import Redirect

DETAIL_LIMIT = 20_000
REASON_LIMIT = 2_000
_MOST_WAITS = 5_000

# Tests patch `os` and `time` as readily as anything else.
_getpid, _exit, _sleep = os.getpid, os._exit, time.sleep


class Process:
    def __init__(self, name: str, plan_path: str, lease: int) -> None:
        self.name = name
        self.role = name.rpartition("/")[2].partition("-")[0]
        self.plan = codec.loads(Plan, Path(plan_path).read_text())
        self.lease = self.plan.leases[lease]
        self.log = Log(f"{self.plan.results}/{log_of(name)}")
        self._journal = io.FileIO(os.open(self.plan.journal, os.O_WRONLY | os.O_APPEND), "a", closefd=False)
        self._output = io.FileIO(os.dup(2), "w", closefd=False)
        self._piped = stat.S_ISFIFO(os.fstat(2).st_mode) and not self.plan.attached
        self._bytes_in_pipe: Callable[[], object] = functools.partial(
            fcntl.ioctl, self._output.fileno(), termios.FIONREAD, bytes(4)
        )
        self._pid = _getpid()

    @property
    def is_a_fork(self) -> bool:
        return _getpid() != self._pid

    def emit(self, event: Event) -> None:
        """One write for each event: appends do not interleave, and survive this process."""
        if self.is_a_fork:
            _exit(0)  # a fixture forked, and its child came back to run the rest of the suite
        self.record(event)

    def record(self, event: Event) -> None:
        """Write an event that a forked child may write too."""
        _write_all(self._journal, codec.journal_line(event))

    def prepare_imports(self) -> None:
        """Put in place the revision to measure, the watch on upstreams, and whatever stands in for the device."""
        if self.plan.redirect and not any(isinstance(each, Redirect) for each in sys.meta_path):
            sys.meta_path.insert(0, Redirect(*self.plan.redirect))
        watch.start((*self.plan.platform.upstreams, *self.plan.platform.device_only))
        if watch.upstreams:
            when_imported("unittest", attribution.watch_unittest)
        interpret.install(self.plan.platform.target, self.plan.effort)
        emulation.report = lambda event: None if self.is_a_fork else self.emit(event)

    def enter(self, phase: Phase, subject: str = "", timeout: float = 0.0, gaps: tuple[Gap, ...] = ()) -> int:
        """Start a new deadline. Gives the place in the log where this phase's output begins."""
        offset = self.offset()
        self.emit(Entered(self.name, phase, subject, offset, timeout, gaps))
        return offset

    def offset(self) -> int:
        """The size of the log, once all that has been printed so far is in it."""
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(AttributeError, OSError, ValueError):  # replaced or closed by a test
                stream.flush()
        for _ in range(_MOST_WAITS):  # bounded: a thread may print for ever
            if not self._piped or self._bytes_in_pipe() == bytes(4):
                break
            _sleep(0.0002)
        return self.log.size()

    def output_since(self, offset: int, limit: int = TAIL_BYTES) -> str:
        return self.log.tail(offset, limit) if self.offset() > offset else ""

    def failing_line(self, offset: int) -> str | None:
        patterns = self.plan.fail_patterns
        return self.log.failing_line(offset, patterns) if patterns and self.offset() > offset else None

    def add_to_log(self, text: str) -> None:
        _write_all(self._output, text.encode(errors="backslashreplace"))

    def find(self, kind: Kind, subject: str, message: str, *, severity: Severity | None = None) -> None:
        self.emit(Found(Finding.of(kind, subject, message, severity=severity)))

    def blame(self, miss: Miss | None, test_id: str, outcome: Outcome) -> None:
        for finding in attribution.findings(miss, test_id, outcome, self.plan):
            self.emit(Found(finding))

    def result(
        self, test_id: str, outcome: Outcome, reason: str, detail: str = "", output: str = "", duration: float = 0.0
    ) -> TestResult:
        return TestResult(
            id=test_id,
            suite=self.plan.suite,
            variant=self.plan.variant,
            attempt=self.plan.attempt,
            outcome=outcome,
            reason=clip(reason, REASON_LIMIT),
            detail=clip(detail, DETAIL_LIMIT),
            output=output,
            duration=round(duration, 4),
            log=log_of(self.name),
        )

    def settle(self, test_id: str, outcome: Outcome, reason: str, detail: str = "", output: str = "") -> Outcome:
        """Give an outcome to something that never gets as far as running."""
        platform, result = self.plan.platform, self.result(test_id, outcome, reason, detail, output)
        test, _ = judge(result, platform.gaps_for(test_id), platform.target)
        self.emit(Finished(self.name, test, excused=test.outcome is not outcome))
        return test.outcome

    def relative(self, path: os.PathLike[str]) -> str:
        return os.path.relpath(path, self.plan.root)


def _write_all(file: io.FileIO, data: bytes) -> None:
    view = memoryview(data)
    while view:  # a short write to a file means a full disk, which the next one raises
        view = view[file.write(view) :]


@functools.cache
def current() -> Process:
    # Taken out of the environment, so that a pytest which a test starts is no part of this run.
    return Process(*json.loads(os.environ.pop("KERNELMATRIX_PROCESS")))
