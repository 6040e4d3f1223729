"""The host's side of a warm start."""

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
    """The process that has done a suite's imports, for as long as it is safe to fork from."""

    def __init__(self, supervisor: Supervisor, plan: Plan, env: Mapping[str, str], modules: Sequence[str]) -> None:
        super().__init__()
        self._supervisor = supervisor
        self._plan = plan
        self._env = env
        self._modules = () if plan.attached else modules
        self._batch: Batch | None = None
        self.socket = ""

    def start(self, lease: Lease) -> None:
        """It gets a lease, in case its imports start the device."""
        if self._batch or not self._modules:
            return
        if sys.platform != "linux":
            self.give_up("only Linux can fork safely after these imports")
            return
        # Not in the results, whose path may be too long for a socket.
        socket = self.enter_context(tempfile.TemporaryDirectory(prefix="kernelmatrix-")) + "/warm"
        plan = replace(self._plan, leases=(lease,))
        self._batch = batch = self._supervisor.start(
            plan, "preload", command_lines.module(plan, "processes.warm_start", socket, *self._modules), self._env
        )
        while not any(process.phase == "idle" for process in batch.alive.values()):
            if self._supervisor.is_over(batch):
                self.give_up(batch.requests.get("start_cold") or f"the imports failed: {batch.proof}")
                return
            self._supervisor.beat()
        self.socket = socket

    def give_up(self, why: str) -> None:
        """Batches that have forked from it carry on."""
        if self._modules:
            subject = suite_label(self._plan.suite, self._plan.variant)
            self._supervisor.find(Kind.COLD_START, subject, f"started without preloading: {why}")
        self._modules, self.socket = (), ""

    def stop(self) -> None:
        if self._batch:
            self._supervisor.dismiss([self._batch])
