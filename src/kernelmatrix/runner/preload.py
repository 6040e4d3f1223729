"""The host's side of a warm start. The other side is worker/processes/warm_start.py.

In a warm start, a batch forks from a process that has already done the slow imports. In a cold start, it is a new
interpreter.
"""

from __future__ import annotations

import contextlib
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..model.finding_kinds import Kind
from ..model.plan import Lease, Plan
from ..model.results import suite_label
from ..worker.processes import command_lines
from .batch import Batch
from .supervisor import Supervisor


class Preload(contextlib.ExitStack):
    """Manages a suite's warm process, which imports the `preload` modules once so that batches can fork from it.

    `socket` is the address of that process. It is empty whenever batches must start cold.
    """

    def __init__(self, supervisor: Supervisor, plan: Plan, env: Mapping[str, str], modules: Sequence[str]) -> None:
        super().__init__()
        self._supervisor = supervisor
        self._plan = plan
        self._env = env
        self._modules = modules
        self._enabled = bool(modules) and not plan.attached
        self._batch: Batch | None = None
        self.socket = ""

    def start(self, lease: Lease) -> None:
        """Start the warm process, if it has not started yet, and wait until it has done its imports.

        It needs a lease in case the imports start the device.
        """
        if self._batch or not self._enabled:
            return
        if sys.platform != "linux":
            self.disable("only Linux can fork safely after these imports")
            return

        # The path of the results folder may be too long for a socket.
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="kernelmatrix-"))
        socket = f"{folder}/warm"
        plan = replace(self._plan, leases=(lease,))
        command = command_lines.module_command(plan, "processes.warm_start", socket, *self._modules)
        batch = self._supervisor.start(plan, "preload", command, self._env)
        self._batch = batch

        # The warm process becomes "idle" when its imports are done.
        while not any(process.phase == "idle" for process in batch.alive.values()):
            if self._supervisor.has_ended(batch):
                self.disable(batch.requests.get("start_cold") or f"the imports failed: {batch.error}")
                return
            self._supervisor.poll()
        self.socket = socket

    def disable(self, reason: str) -> None:
        """Make all later batches start cold, and report why. Batches that have already forked keep running."""
        if self._enabled:
            subject = suite_label(self._plan.suite, self._plan.variant)
            self._supervisor.report_finding(Kind.COLD_START, subject, f"started without preloading: {reason}")
        self._enabled = False
        self.socket = ""

    def stop(self) -> None:
        if self._batch:
            self._supervisor.dismiss([self._batch])
