"""Leasing a run's devices, proving each before its first test, and giving up on those that die."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ..config.matrix import Count
from ..hardware.leases import Pool
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.needs import DeviceRequest
from ..model.plan import Lease, Plan
from ..worker.processes import command_lines
from .batch import Batch
from .supervisor import Supervisor


class Devices:
    def __init__(
        self, pool: Pool, supervisor: Supervisor, plan: Plan, env: Mapping[str, str], say: Callable[[str], None]
    ) -> None:
        self.pool = pool
        self._supervisor = supervisor
        self._plan = plan
        self._env = env
        self._say = say
        self.proven: set[str] = set()

    @contextlib.contextmanager
    def lease(self, seat: DeviceRequest, workers: Count) -> Iterator[list[Lease]]:
        told = False

        def wait() -> None:
            nonlocal told
            if not told:
                self._say("waiting for a device that another run holds")
                told = True
            self._supervisor.beat()

        with self.pool.lease(seat, workers, wait) as leases:
            yield leases

    def prove(self, leases: Sequence[Lease], warm: str) -> None:
        """A real operation in each framework, on each device that has not had one."""
        new = {lease.devices: lease for lease in leases if not self.proven.issuperset(lease.devices)}
        if not self._plan.frameworks or not new:
            return
        probes = [self._probe(lease, self._plan.frameworks, warm) for lease in new.values()]
        self._supervisor.wait_for(probes)
        for probe in probes:
            if probe.proof != "":
                device = ",".join(probe.plan.leases[0].devices)
                message = f"device {device}: {probe.proof or 'the probe did not start'}; see logs/{probe.plan.batch}"
                raise KernelmatrixError(Kind.NO_DEVICE, self._plan.platform.session, message)
        self.proven.update(device for devices in new for device in devices)
        target = self._plan.platform.target
        self._say(f"{', '.join(self._plan.frameworks)} computed on {'an emulated ' * target.emulated}{target.name}")

    def check_after(self, batch: Batch) -> None:
        self._lose(batch.lost_devices)
        if not batch.suspect or not self._plan.frameworks or self._plan.platform.target.runs_on.kind == "cpu":
            return
        for lease in {lease.devices: lease for lease in batch.plan.leases}.values():
            if self.pool.usable(lease) and not any(self._answers(lease) for _ in range(command_lines.PROBES)):
                self._lose(lease.devices)

    def _answers(self, lease: Lease) -> bool:
        probe = self._probe(lease, self._plan.frameworks[:1], "")
        self._supervisor.wait_for([probe])
        return probe.proof == ""

    def _probe(self, lease: Lease, frameworks: Sequence[str], warm: str) -> Batch:
        plan = replace(self._plan, leases=(lease,), warm=warm)
        return self._supervisor.start(plan, "probe", command_lines.module(plan, "device.probe", *frameworks), self._env)

    def _lose(self, ids: Iterable[str]) -> None:
        for device in self.pool.drop(ids):
            left = len(self.pool.devices)
            message = f"device {device.id} ({device.name}) no longer computes, even in a new process; {left} left"
            self._supervisor.find(Kind.DEVICE_LOST, self._plan.platform.session, message)
