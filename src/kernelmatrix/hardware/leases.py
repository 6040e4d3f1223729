"""Leasing devices to processes, across all the runs on one machine.

A run holds a device by locking a file named after it, so the kernel frees it however the run ends.
"""

from __future__ import annotations

import contextlib
import fcntl
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..config.matrix import Count
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.needs import DeviceRequest
from ..model.plan import Lease
from ..model.results import Device
from . import masks
from .detect import Hardware

# Each worker imports the frameworks, and each framework has threads of its own.
_MOST_CPU_WORKERS = 8


class Pool:
    """The devices that one run may use."""

    def __init__(self, hardware: Hardware, per_device: Count) -> None:
        self._target = hardware.target.runs_on
        self._per_device = per_device
        self.devices = list(hardware.devices)

    def drop(self, ids: Iterable[str]) -> list[Device]:
        ids = set(ids)
        dropped = [device for device in self.devices if device.id in ids]
        self.devices = [device for device in self.devices if device.id not in ids]
        return dropped

    def usable(self, lease: Lease) -> bool:
        return {device.id for device in self.devices}.issuperset(lease.devices)

    @contextlib.contextmanager
    def lease(self, seat: DeviceRequest, workers: Count, wait: Callable[[], None]) -> Iterator[list[Lease]]:
        """A lease for each worker that fits. Calls `wait` until there is room for one."""
        groups = len(self.devices) // seat.devices
        if not groups:
            yield []
            return
        wanted, sharing = self._size(seat, workers, groups)
        with contextlib.ExitStack() as locks:
            while not (held := self._take(locks, seat.devices, min(wanted, groups))):
                wait()
            leases = [Lease(tuple(each.id for each in group), masks.confine(self._target, group)) for group in held]
            yield (leases * sharing)[:wanted]

    def _size(self, seat: DeviceRequest, workers: Count, groups: int) -> tuple[int, int]:
        """How many workers to start, and how many of them may share a device."""
        if seat.exclusive or self._target.kind == "tpu":
            sharing = 1
        elif self._per_device != "auto":
            sharing = self._per_device
        elif workers != "auto":
            sharing = math.ceil(max(workers, 1) / groups)
        else:
            sharing = _MOST_CPU_WORKERS if self._target.kind == "cpu" else 1
        if workers == "auto":
            return min(groups * sharing, max(groups, _cores())), sharing
        return max(workers, 1), sharing

    def _take(self, locks: contextlib.ExitStack, size: int, most: int) -> list[list[Device]]:
        """Lock whole groups only: two runs that each kept half a group would wait for ever."""
        if self._target.kind == "cpu":
            return [self.devices]
        groups: list[list[Device]] = []
        group: list[Device] = []
        with contextlib.ExitStack() as loose:
            for device in self.devices:
                if len(groups) < most and (descriptor := _try_lock(device)) is not None:
                    loose.callback(os.close, descriptor)
                    group.append(device)
                if len(group) == size:
                    locks.enter_context(loose.pop_all())
                    groups.append(group)
                    group = []
        return groups


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _try_lock(device: Device) -> int | None:
    # Not the user's temporary folder: runs by different users must meet here.
    folder = Path(os.environ.get("KERNELMATRIX_LEASE_DIR", "/tmp/kernelmatrix-leases"))
    try:
        descriptor = _open_shared(folder / re.sub(r"[^\w.-]", "_", device.serial))
    except OSError as error:
        advice = "set KERNELMATRIX_LEASE_DIR to a folder that every run on this machine can write"
        raise KernelmatrixError(Kind.CANNOT_WRITE, str(folder), f"{error.strerror}; {advice}") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def _open_shared(path: Path) -> int:
    # Opening another user's file in a sticky folder is refused with O_CREAT, and allowed without.
    with contextlib.suppress(FileExistsError):
        path.parent.mkdir(parents=True)
        path.parent.chmod(0o1777)
    with contextlib.suppress(FileExistsError):
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
        os.fchmod(descriptor, 0o444)
        return descriptor
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
