"""Starting batches, following their journal, holding their deadlines, and ending them."""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..model import codec, events
from ..model.events import Role
from ..model.finding_kinds import Kind, Severity
from ..model.findings import Finding
from ..model.plan import Plan
from ..model.results import TestResult, suite_label
from ..results.journal import Journal
from ..results.result_builder import ResultBuilder
from ..system.interrupts import Interrupts
from ..worker.processes import command_lines
from . import environ, process_exits
from .batch import Batch, Process

# Time for fixtures to tear down. `nox -j` kills us two seconds after it asks.
_GRACE_SECONDS = 1.0


class Supervisor:
    def __init__(
        self, folder: Path, interrupts: Interrupts, on_outcome: Callable[[TestResult], None], *, deadlines: bool
    ) -> None:
        self.ledger = ResultBuilder()
        self._journal = Journal(folder)
        self._interrupts = interrupts
        self._on_outcome = on_outcome
        self._deadlines = deadlines
        self._batches: dict[str, Batch] = {}
        self._numbers = itertools.count(1)

    def record(self, *news: events.Event) -> None:
        self._journal.append(*news)
        self._read()

    def find(self, kind: Kind, subject: str, message: str, *, severity: Severity | None = None) -> None:
        self.record(events.Found(Finding.of(kind, subject, message, severity=severity)))

    def start(self, plan: Plan, role: Role, command: Sequence[str], env: Mapping[str, str]) -> Batch:
        self._interrupts.check()
        label = role if role in ("probe", "preload") else "-".join(filter(None, (plan.suite, plan.variant)))
        plan = replace(plan, batch=f"{next(self._numbers):03}-{label}", jax_platforms=env.get("JAX_PLATFORMS"))
        Path(plan.path).parent.mkdir(parents=True)
        Path(plan.path).write_text(codec.dumps(plan))
        quiet = None if plan.attached else subprocess.DEVNULL
        popen = subprocess.Popen(
            command_lines.kept(plan, role, command),
            cwd=plan.root,
            env=env,
            stdin=quiet,
            stdout=quiet,
            start_new_session=not plan.attached,  # Ctrl-C comes to us, and we end things in order
        )
        self._batches[plan.batch] = Batch(plan, role, popen)
        return self._batches[plan.batch]

    def beat(self) -> None:
        """One beat of any loop that waits for something."""
        self._interrupts.wait()
        self._journal.check_space()
        self._read()
        if self._deadlines:
            self._hold_deadlines()

    def is_over(self, batch: Batch) -> bool:
        """Whether all its processes are gone, and all that they said has been read."""
        if batch.plan.batch not in self._batches:
            return True
        if batch.popen.poll() is None:
            return False
        self._read()
        # A keeper that the warm process forked outlives its stand-in for a moment.
        if batch.plan.warm and any(_exists(process.keeper) for process in batch.alive.values()):
            return False
        self._read()
        del self._batches[batch.plan.batch]
        if batch.returncode is None and not batch.dismissed and batch.role != "probe":
            subject = suite_label(batch.plan.suite, batch.plan.variant)
            self.find(Kind.PROCESS_CRASH, subject, f"the keeper of batch {batch.plan.batch} was killed")
        return True

    def wait_for(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            while not self.is_over(batch):
                self.beat()

    def dismiss(self, batches: Iterable[Batch] | None = None, *, gently: bool = False) -> None:
        """End these batches, or all, and wait until they are gone."""
        batches = list(self._batches.values() if batches is None else batches)
        for batch in batches:
            batch.dismissed = True
        testers = [batch for batch in batches if batch.role in ("pytest", "controller", "script")]
        if gently:
            for process in (process for batch in testers for process in batch.alive.values()):
                _signal(process.keeper, signal.SIGINT)
            self._linger(testers, _GRACE_SECONDS)
        for batch in batches:
            batch.popen.terminate()
        self._linger(batches, float("inf"))  # a keeper's own waits are bounded

    def _linger(self, batches: Sequence[Batch], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not all(map(self.is_over, batches)) and time.monotonic() < deadline:
            time.sleep(0.005)

    def _read(self) -> None:
        for event in self._journal.news():
            if changed := self.ledger.add(event):
                self._on_outcome(changed)
            name = getattr(event, "process", "")
            if batch := self._batches.get(name.partition("/")[0]):
                batch.last_event = time.monotonic()
                self._follow(batch, name, event)

    def _follow(self, batch: Batch, name: str, event: events.Event) -> None:
        if isinstance(event, events.Spawned):
            batch.alive[name] = process = Process(name, event.role, event.keeper)
            batch.main = batch.main or name
            if event.role == "script":
                process.phase, process.subject = "test", batch.plan.paths[0]
        elif name not in batch.alive:
            return
        elif isinstance(event, events.Exited):
            self._bury(batch, batch.alive.pop(name), event)
        else:
            batch.follow(event, batch.alive[name])

    def _bury(self, batch: Batch, process: Process, exited: events.Exited) -> None:
        if process.role == batch.role:
            batch.returncode = exited.returncode
            if process.role in ("probe", "preload") and batch.proof is None:
                batch.proof = process_exits.death(process, exited.returncode)
        if batch.dismissed or exited.dismissed:
            return
        self._journal.check_space()
        consequences = list(process_exits.account_for(batch, process, exited.returncode))
        self._journal.append(*consequences)
        for event in consequences:
            batch.follow(event, process)
        if process.status is None and (exited.returncode or process.role != "script"):
            batch.failed = True
            batch.suspect |= process.role == batch.role  # a controller checks up on its own workers
            environ.clear_stale_locks(Path(batch.plan.cache))

    def _hold_deadlines(self) -> None:
        now = time.monotonic()
        for batch in self._batches.values():
            for process in batch.alive.values():
                allowance = batch.allowance(process)
                if allowance and not process.overdue_after and now > sum(allowance):
                    process.overdue_after = allowance[1]
                    _signal(process.keeper, signal.SIGALRM)


def _signal(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True
