"""Lease a run's devices, check that they work, and stop using those that die.

A lease is the devices of one process, with the environment variables that hide all other devices from it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ..config.matrix import WorkerCount
from ..hardware.leases import DevicePool
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.needs import DeviceRequest
from ..model.plan import Lease, Plan
from ..worker.processes import command_lines
from .batch import Batch
from .supervisor import Supervisor


class Devices:
    """The devices of one run. They are checked with a probe: a new process that does a real operation on them."""

    def __init__(
        self, pool: DevicePool, supervisor: Supervisor, plan: Plan, env: Mapping[str, str], say: Callable[[str], None]
    ) -> None:
        self.pool = pool
        self._supervisor = supervisor
        self._plan = plan
        self._env = env
        self._say = say
        self.checked_ids: set[str] = set()

    @contextlib.contextmanager
    def lease(self, device_request: DeviceRequest, workers: WorkerCount) -> Iterator[list[Lease]]:
        """Hold a lease for each worker that fits. Wait if other runs hold the devices."""
        announced = False

        def wait() -> None:
            nonlocal announced
            if not announced:
                self._say("waiting for a device that another run holds")
                announced = True
            self._supervisor.poll()

        with self.pool.lease(device_request, workers, wait) as leases:
            yield leases

    def check_before_first_use(self, leases: Sequence[Lease], warm_socket: str) -> None:
        """Probe every framework on the devices that have not been checked yet. Raise an error if a probe fails."""
        frameworks = self._plan.frameworks
        unchecked = [lease for lease in _one_per_device_group(leases) if not self.checked_ids.issuperset(lease.devices)]
        if not frameworks or not unchecked:
            return

        probes = [self._start_probe(lease, frameworks, warm_socket) for lease in unchecked]
        self._supervisor.wait_for(probes)
        for probe in probes:
            if not probe.probe_passed:
                device = ",".join(probe.plan.leases[0].devices)
                message = f"device {device}: {probe.error or 'the probe did not start'}; see logs/{probe.plan.batch}"
                raise KernelmatrixError(Kind.NO_DEVICE, self._plan.platform.session, message)

        for lease in unchecked:
            self.checked_ids.update(lease.devices)
        target = self._plan.platform.target
        device_name = f"an emulated {target.name}" if target.emulated else target.name
        self._say(f"{', '.join(frameworks)} computed on {device_name}")

    def check_after(self, batch: Batch) -> None:
        """Drop the devices that a batch reported as lost. If it crashed or had a fatal error, probe its other ones."""
        self._drop(batch.lost_devices)
        on_cpu = self._plan.platform.target.runs_on.kind == "cpu"
        if not batch.needs_device_check or not self._plan.frameworks or on_cpu:
            return
        for lease in _one_per_device_group(batch.plan.leases):
            if self.pool.is_usable(lease) and not self._still_works(lease):
                self._drop(lease.devices)

    def _still_works(self, lease: Lease) -> bool:
        for _ in range(command_lines.MAX_PROBE_ATTEMPTS):
            probe = self._start_probe(lease, self._plan.frameworks[:1], warm_socket="")
            self._supervisor.wait_for([probe])
            if probe.probe_passed:
                return True
        return False

    def _start_probe(self, lease: Lease, frameworks: Sequence[str], warm_socket: str) -> Batch:
        plan = replace(self._plan, leases=(lease,), warm=warm_socket)
        command = command_lines.module_command(plan, "device.probe", *frameworks)
        return self._supervisor.start(plan, "probe", command, self._env)

    def _drop(self, device_ids: Iterable[str]) -> None:
        """Take devices out of the pool, and report them as lost."""
        for device in self.pool.drop(device_ids):
            remaining = len(self.pool.devices)
            message = f"device {device.id} ({device.name}) no longer computes, even in a new process; {remaining} left"
            self._supervisor.report_finding(Kind.DEVICE_LOST, self._plan.platform.session, message)


def _one_per_device_group(leases: Iterable[Lease]) -> list[Lease]:
    """Return one lease for each group of devices. Several workers may share a group."""
    by_devices = {lease.devices: lease for lease in leases}
    return list(by_devices.values())
