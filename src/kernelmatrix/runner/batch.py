"""What the host knows about a batch and its processes, from their events in the journal.

Each process has a role. A "controller" and its "worker" processes are xdist's, and "pytest" is pytest without xdist.
A "script" is one script, a "probe" checks a device, and "preload" is the warm process (see preload.py).
"""

from __future__ import annotations

import subprocess
import time
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from ..model import events
from ..model.declared import Gap
from ..model.events import Phase, Role, log_of
from ..model.plan import Plan
from ..model.results import Outcome
from ..worker.processes.logs import Log

# Starting Python and pytest is not the user's code, so a short `timeout` does not apply to it.
_STARTUP_SECONDS = 120.0
_PROBE_SECONDS = 300.0
# Lets pytest-timeout act first, because its report is better.
_PYTEST_TIMEOUT_MARGIN_SECONDS = 10.0
_MAX_RECENT_TESTS = 3


class TimeLimit(NamedTuple):
    """How many seconds a process has, counted from a moment on the monotonic clock."""

    start: float
    seconds: float


@dataclass
class ProcessState:
    """What one process of a batch is doing."""

    name: str
    role: Role
    reaper_pid: int

    phase: Phase = "startup"
    phase_start: float = field(default_factory=time.monotonic)
    subject: str = ""  # the test that it is running, or the file that it is importing
    log_offset: int = 0  # where the output of the subject begins
    test_timeout: float = 0.0  # from pytest-timeout
    gaps: tuple[Gap, ...] = ()  # the known gaps (declared, expected failures) of the subject
    fixture_in_teardown: str = ""  # only a fixture that several tests share

    timed_out_after: float = 0.0  # the time limit that it exceeded, in seconds
    aborted_too_late: bool = False  # it timed out, but entered a new phase before it died
    announced_exit: bool = False  # it has told the host that it will exit, and why
    intended_status: int | None = None  # the exit status that pytest has chosen
    skip: events.Skipping | None = None  # an outcome that a script has reported, and that its exit status hides
    error: str = ""  # the first exception that got out of a script or a pytest hook

    # These help to explain a crash at exit.
    leaky_tests: list[str] = field(default_factory=list)  # tests that left something behind in the process
    recent_tests: deque[str] = field(default_factory=lambda: deque(maxlen=_MAX_RECENT_TESTS))

    def enter(self, phase: Phase) -> None:
        """Start a new phase, and with it a new time limit."""
        self.phase = phase
        self.phase_start = time.monotonic()
        # A process may finish a phase just as we abort it for being late. The new phase is not to blame.
        self.aborted_too_late = bool(self.timed_out_after)


@dataclass
class Batch:
    """One command that the host has started, such as pytest, a script or a probe, with all its processes."""

    plan: Plan
    role: Role  # of the main process, which is the one that the host started
    popen: subprocess.Popen[bytes]
    main_process: str = ""
    alive: dict[str, ProcessState] = field(default_factory=dict)
    last_event_time: float = field(default_factory=time.monotonic)
    dismissed: bool = False  # the host has ended it, so no test is blamed when its processes die
    returncode: int | None = None

    collected: events.Collected | None = None
    imported: set[str] = field(default_factory=set)
    finished: set[str] = field(default_factory=set)
    set_aside: list[str] = field(default_factory=list)  # files that got an outcome during collection
    requests: dict[str, str] = field(default_factory=dict)  # each action that it asks for, with the reason
    lost_devices: list[str] = field(default_factory=list)
    failed: bool = False  # a test failed, or a process died
    needs_device_check: bool = False
    summary: str = ""

    # Only for a probe or a warm process: why it failed. Empty if a probe passed, and None if nothing is known.
    error: str | None = None

    # Only for a script.
    script_passed: bool = False
    interpreted_backend: str = ""

    @property
    def probe_passed(self) -> bool:
        return self.error == ""

    def open_log(self, process: ProcessState) -> Log:
        return Log(f"{self.plan.results}/{log_of(process.name)}")

    def apply(self, event: events.Event, process: ProcessState) -> None:
        """Update the batch and one of its processes with an event from that process."""
        match event:
            case events.Entered():
                self._on_entered(event, process)
            case events.Finished():
                self._on_finished(event, process)
            case events.Collected():
                self.collected = event
            case events.Concluded():
                self._on_concluded(event, process)
            case events.Requested():
                self._on_requested(event, process)
            case events.DeviceLost():
                self.lost_devices += event.devices
            case events.Proved():
                self.error = event.error
            case events.TearingDown():
                process.fixture_in_teardown = event.fixture
            case events.Skipping():
                process.skip = event
            case events.Interpreted():
                self.interpreted_backend = event.backend
            case events.Raised():
                process.error = process.error or event.error

    def _on_entered(self, event: events.Entered, process: ProcessState) -> None:
        process.enter(event.phase)
        process.subject = event.subject
        process.log_offset = event.offset
        process.test_timeout = event.timeout
        process.gaps = event.gaps
        if event.phase == "import":
            self.imported.add(event.subject)
        if event.phase == "exit" and process.role == "controller":
            # Idle workers have been waiting for the controller, and exit with it.
            for worker in self.alive.values():
                if worker.phase == "idle":
                    worker.enter("exit")

    def _on_finished(self, event: events.Finished, process: ProcessState) -> None:
        test = event.test
        if test.outcome.fails or event.excused:
            self.failed = True
        if process.phase != "test":  # the outcome is for a file, during collection
            self.set_aside.append(test.id)
            return

        self.finished.add(test.id)
        self.script_passed = test.outcome is Outcome.PASSED
        process.enter("idle")
        process.recent_tests.append(test.id)
        if event.left:
            process.leaky_tests.append(f"{test.id} ({', '.join(event.left)})")

    def _on_concluded(self, event: events.Concluded, process: ProcessState) -> None:
        process.intended_status = event.status
        if event.summary:
            self.summary = event.summary
        if process.role == "worker" and self._has_idle_controller():
            process.enter("idle")

    def _on_requested(self, event: events.Requested, process: ProcessState) -> None:
        self.requests[event.action] = event.reason
        if event.action != "drop_xdist":
            process.announced_exit = True
        # A process "retires" after a fatal error. If it is an xdist worker, its controller checks the device.
        if event.action == "retire" and process.role != "worker":
            self.needs_device_check = True

    def _has_idle_controller(self) -> bool:
        return any(process.role == "controller" and process.phase == "idle" for process in self.alive.values())

    def time_limit(self, process: ProcessState) -> TimeLimit | None:
        """Return the time limit of a process's current phase, or None while it only waits for other processes."""
        timeout = self.plan.timeout
        startup_timeout = max(timeout, _STARTUP_SECONDS)
        if process.role == "probe":
            return TimeLimit(process.phase_start, _PROBE_SECONDS)
        if process.phase == "startup":
            return TimeLimit(process.phase_start, startup_timeout)

        if process.role == "controller" and process.phase in ("idle", "exit"):
            # It waits for its workers, which have time limits of their own.
            if any(worker.phase != "idle" for worker in self.alive.values() if worker is not process):
                return None
            if process.phase == "exit":
                return TimeLimit(self.last_event_time, timeout)
            return TimeLimit(self.last_event_time, startup_timeout)

        if process.phase == "idle":
            if process.role == "pytest":
                return TimeLimit(process.phase_start, startup_timeout)
            return None

        if process.test_timeout:
            timeout = max(timeout, process.test_timeout + _PYTEST_TIMEOUT_MARGIN_SECONDS)
        return TimeLimit(process.phase_start, timeout)
