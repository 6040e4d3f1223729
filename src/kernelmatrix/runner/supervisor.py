"""Start batches, follow them in the journal, enforce their time limits, and end them."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..model import codec, events
from ..model.events import Role
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.plan import Plan
from ..model.results import TestResult, suite_label
from ..results.journal import Journal
from ..results.result_builder import ResultBuilder, SuiteState
from ..system.interrupts import Interrupts
from ..worker.processes import command_lines
from . import environ, process_exits
from .batch import Batch, ProcessState

# The time that fixtures get to tear down. `nox -j` kills us two seconds after it asks us to stop.
_GRACE_SECONDS = 1.0
_EXIT_POLL_SECONDS = 0.005


class Supervisor:
    """Runs the batches of one session, and passes every event in the journal to the result builder.

    It has no thread of its own, so any code that waits for something must keep calling `poll`.
    """

    def __init__(
        self, folder: Path, interrupts: Interrupts, on_outcome: Callable[[TestResult], None], *, time_limits: bool
    ) -> None:
        self.result_builder = ResultBuilder()
        self._journal = Journal(folder)
        self._interrupts = interrupts
        self._on_outcome = on_outcome
        self._time_limits = time_limits
        self._running: dict[str, Batch] = {}
        self._batch_numbers = itertools.count(1)

    @property
    def pytest_config(self) -> events.Configured:
        """The options that pytest has parsed from its arguments, or the defaults if it has not reported them yet."""
        return self.result_builder.configured or events.Configured("")

    def suite_state(self, plan: Plan) -> SuiteState:
        """Return the results so far of the plan's suite and variant."""
        return self.result_builder.suites[plan.suite, plan.variant]

    def record(self, *new_events: events.Event) -> None:
        """Append events to the journal, and bring the result up to date."""
        self._journal.append(*new_events)
        self._read_journal()

    def report_finding(self, kind: Kind, subject: str, message: str) -> None:
        """Record a finding."""
        self.record(events.Found(Finding.of(kind, subject, message)))

    def start(self, plan: Plan, role: Role, command: Sequence[str], env: Mapping[str, str]) -> Batch:
        """Write the plan for a new batch, and start its command under a reaper."""
        self._interrupts.check()
        name = f"{next(self._batch_numbers):03}-{_batch_label(plan, role)}"
        plan = replace(plan, batch=name, jax_platforms=env.get("JAX_PLATFORMS"))
        plan_file = Path(plan.path)
        plan_file.parent.mkdir(parents=True)
        plan_file.write_text(codec.dumps(plan))

        stdio = None if plan.attached else subprocess.DEVNULL
        popen = subprocess.Popen(
            command_lines.under_reaper(plan, role, command),
            cwd=plan.root,
            env=env,
            stdin=stdio,
            stdout=stdio,
            start_new_session=not plan.attached,  # Ctrl-C comes to us, and we end the batches in order
        )
        batch = Batch(plan, role, popen)
        self._running[name] = batch
        return batch

    def poll(self) -> None:
        """Sleep for a moment, then read the new events and abort the processes that are late."""
        self._interrupts.wait()
        self._journal.check_space()
        self._read_journal()
        if self._time_limits:
            self._abort_late_processes()

    def has_ended(self, batch: Batch) -> bool:
        """Return whether all the batch's processes are gone, and all their events have been read."""
        name = batch.plan.batch
        if name not in self._running:
            return True
        if batch.popen.poll() is None:
            return False

        self._read_journal()
        # In a warm start, `popen` is only a proxy. The real reaper is a fork of the warm process, and ends later.
        if batch.plan.warm and any(_process_exists(process.reaper_pid) for process in batch.alive.values()):
            return False
        self._read_journal()

        del self._running[name]
        if batch.returncode is None and not batch.dismissed and batch.role != "probe":
            subject = suite_label(batch.plan.suite, batch.plan.variant)
            self.report_finding(Kind.PROCESS_CRASH, subject, f"the reaper of batch {name} was killed")
        return True

    def wait_for(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            while not self.has_ended(batch):
                self.poll()

    def dismiss(self, batches: Sequence[Batch]) -> None:
        """End these batches at once, and wait until they are gone. No test is blamed for that."""
        for batch in batches:
            batch.dismissed = True
            batch.popen.terminate()
        self._wait_for_exit(batches, math.inf)  # this cannot hang, because a reaper has its own time limits

    def dismiss_all(self) -> None:
        """End every batch. Those that run tests are interrupted first, so that their fixtures can tear down."""
        batches = list(self._running.values())
        for batch in batches:
            batch.dismissed = True

        test_batches = [batch for batch in batches if batch.role in ("pytest", "controller", "script")]
        for batch in test_batches:
            for process in batch.alive.values():
                _signal_reaper(process, signal.SIGINT)
        self._wait_for_exit(test_batches, _GRACE_SECONDS)
        self.dismiss(batches)

    def _wait_for_exit(self, batches: Sequence[Batch], seconds: float) -> None:
        """Wait for batches to end. Unlike `wait_for`, this goes on waiting when the run has been interrupted."""
        deadline = time.monotonic() + seconds
        while not all(self.has_ended(batch) for batch in batches) and time.monotonic() < deadline:
            time.sleep(_EXIT_POLL_SECONDS)

    def _read_journal(self) -> None:
        """Pass each new event to the result builder, and to the batch that it came from."""
        for event in self._journal.read_new_events():
            if changed_test := self.result_builder.add(event):
                self._on_outcome(changed_test)
            process_name = getattr(event, "process", "")
            batch_name = process_name.partition("/")[0]  # a process is named BATCH/ROLE-PID
            if batch := self._running.get(batch_name):
                batch.last_event_time = time.monotonic()
                self._update_batch(batch, process_name, event)

    def _update_batch(self, batch: Batch, process_name: str, event: events.Event) -> None:
        if isinstance(event, events.Spawned):
            self._on_spawned(batch, event)
        elif process_name not in batch.alive:
            return
        elif isinstance(event, events.Exited):
            self._on_exited(batch, event)
        else:
            batch.apply(event, batch.alive[process_name])

    def _on_spawned(self, batch: Batch, event: events.Spawned) -> None:
        process = ProcessState(event.process, event.role, reaper_pid=event.keeper)
        batch.alive[process.name] = process
        if not batch.main_process:
            batch.main_process = process.name
        if process.role == "script":  # the whole script is one test
            process.phase = "test"
            process.subject = batch.plan.paths[0]

    def _on_exited(self, batch: Batch, event: events.Exited) -> None:
        """Record the outcomes and findings that follow from the exit of a process."""
        process = batch.alive.pop(event.process)
        is_main = process.role == batch.role
        if is_main:
            batch.returncode = event.returncode
            if process.role in ("probe", "preload") and batch.error is None:
                batch.error = process_exits.describe_exit(process, event.returncode)
        if batch.dismissed or event.dismissed:
            return

        self._journal.check_space()
        consequences = process_exits.events_for_exit(batch, process, event.returncode)
        self._journal.append(*consequences)
        for consequence in consequences:
            batch.apply(consequence, process)

        script_succeeded = process.role == "script" and event.returncode == 0
        ended_abnormally = process.intended_status is None and not script_succeeded
        if ended_abnormally:
            batch.failed = True
            if is_main:  # a controller checks its workers' devices
                batch.needs_device_check = True
            environ.clear_stale_locks(Path(batch.plan.cache))

    def _abort_late_processes(self) -> None:
        now = time.monotonic()
        for batch in self._running.values():
            for process in batch.alive.values():
                limit = batch.time_limit(process)
                if limit and not process.timed_out_after and now > limit.start + limit.seconds:
                    process.timed_out_after = limit.seconds
                    _signal_reaper(process, signal.SIGALRM)


def _batch_label(plan: Plan, role: Role) -> str:
    if role in ("probe", "preload"):
        return role
    return "-".join(part for part in (plan.suite, plan.variant) if part)


def _signal_reaper(process: ProcessState, signal_number: int) -> None:
    """Send a signal to a process's reaper. reaper.py lists what each signal does to the process."""
    with contextlib.suppress(ProcessLookupError):
        os.kill(process.reaper_pid, signal_number)


def _process_exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True
