"""What the host knows of one batch and its processes, and when each is overdue."""

from __future__ import annotations

import subprocess
import time
from collections import deque
from dataclasses import dataclass, field

from ..model import events
from ..model.declared import Gap
from ..model.events import Phase, Role, log_of
from ..model.plan import Plan
from ..model.results import Outcome
from ..worker.processes.logs import Log

# Starting Python and pytest is not the user's code, so a short `timeout` does not apply to it.
_STARTUP_SECONDS = 120.0
_PROBE_SECONDS = 300.0
# Lets pytest-timeout, whose report is better, act first.
_OWN_TIMEOUT_MARGIN = 10.0
_RECENT_TESTS = 3


@dataclass
class Process:
    name: str
    role: Role
    keeper: int
    phase: Phase = "startup"
    since: float = field(default_factory=time.monotonic)
    subject: str = ""
    offset: int = 0
    own_timeout: float = 0.0
    gaps: tuple[Gap, ...] = ()
    overdue_after: float = 0.0  # the deadline that it missed
    pardoned: bool = False
    leaving: bool = False  # it has said so, and why
    status: int | None = None  # that it means to exit with
    skip: events.Skipping | None = None
    error: str = ""
    fixture: str = ""  # that it is tearing down, if several tests share that
    suspects: list[str] = field(default_factory=list)
    recent: deque[str] = field(default_factory=lambda: deque(maxlen=_RECENT_TESTS))

    def enter(self, phase: Phase) -> None:
        self.phase, self.since = phase, time.monotonic()
        # It made its deadline after all, just as we aborted it. What it has gone on to is innocent.
        self.pardoned = bool(self.overdue_after)


@dataclass
class Batch:
    plan: Plan
    role: Role  # of the process that the host started
    popen: subprocess.Popen[bytes]
    alive: dict[str, Process] = field(default_factory=dict)
    last_event: float = field(default_factory=time.monotonic)
    dismissed: bool = False  # the host has ended it, so no death is anyone's fault

    collected: events.Collected | None = None
    imported: set[str] = field(default_factory=set)
    finished: set[str] = field(default_factory=set)
    set_aside: list[str] = field(default_factory=list)  # got an outcome while being collected
    requests: dict[str, str] = field(default_factory=dict)
    lost_devices: list[str] = field(default_factory=list)
    failed: bool = False  # a test failed, or a process died
    suspect: bool = False  # its devices should prove themselves again
    returncode: int | None = None
    proof: str | None = None
    summary: str = ""
    main: str = ""  # the name of the process that the host started
    passed: bool = False  # of a script
    interpreted: str = ""

    def log(self, process: Process) -> Log:
        return Log(f"{self.plan.results}/{log_of(process.name)}")

    def follow(self, event: events.Event, process: Process) -> None:
        match event:
            case events.Entered():
                process.enter(event.phase)
                process.subject, process.offset = event.subject, event.offset
                process.own_timeout, process.gaps = event.timeout, event.gaps
                if event.phase == "import":
                    self.imported.add(event.subject)
                if event.phase == "exit" and process.role == "controller":
                    for other in self.alive.values():  # its workers have waited for this to exit
                        if other.phase == "idle":
                            other.enter("exit")
            case events.Finished():
                self._finished(event, process)
            case events.Collected():
                self.collected = event
            case events.Concluded():
                process.status, self.summary = event.status, event.summary or self.summary
                if process.role == "worker" and any(each.phase == "idle" for each in self._controllers()):
                    process.enter("idle")
            case events.Requested():
                self.requests[event.action] = event.reason
                process.leaving |= event.action != "drop_xdist"
                self.suspect |= event.action == "retire" and process.role != "worker"
            case events.DeviceLost():
                self.lost_devices += event.devices
            case events.Proved():
                self.proof = event.error
            case events.TearingDown():
                process.fixture = event.fixture
            case events.Skipping():
                process.skip = event
            case events.Interpreted():
                self.interpreted = event.backend
            case events.Raised():
                process.error = process.error or event.error

    def _controllers(self) -> list[Process]:
        return [each for each in self.alive.values() if each.role == "controller"]

    def _finished(self, event: events.Finished, process: Process) -> None:
        self.failed |= event.test.outcome.fails or event.excused
        if process.phase != "test":
            self.set_aside.append(event.test.id)
            return
        self.finished.add(event.test.id)
        self.passed = event.test.outcome is Outcome.PASSED
        process.enter("idle")
        process.recent.append(event.test.id)
        if event.left:
            process.suspects.append(f"{event.test.id} ({', '.join(event.left)})")

    def allowance(self, process: Process) -> tuple[float, float] | None:
        """When this process's clock started and how long it has, if it is on one."""
        timeout = self.plan.timeout
        if process.role == "probe":
            return process.since, _PROBE_SECONDS
        if process.phase == "startup":
            return process.since, max(timeout, _STARTUP_SECONDS)
        if process.role == "controller" and process.phase in ("idle", "exit"):
            # It waits for its workers, which have clocks of their own.
            if any(each.phase != "idle" for each in self.alive.values() if each is not process):
                return None
            return self.last_event, timeout if process.phase == "exit" else max(timeout, _STARTUP_SECONDS)
        if process.phase == "idle":
            return (process.since, max(timeout, _STARTUP_SECONDS)) if process.role == "pytest" else None
        return process.since, max(timeout, process.own_timeout and process.own_timeout + _OWN_TIMEOUT_MARGIN)
