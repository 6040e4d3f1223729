"""The result of a scan for one vendor's devices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..model.results import Device


@dataclass(frozen=True)
class DeviceScan:
    """The devices that can be used, and a note about any others."""

    devices: tuple[Device, ...] = ()
    note: str = ""  # why there are none, or fewer than the machine has
    faulty: bool = False  # the machine has devices that it cannot use


def describe_devices(devices: Sequence[Device]) -> str:
    """Return a text such as "8 x sm_90 (NVIDIA H100)". It is empty if there are no devices."""
    counts = Counter(f"{device.arch} ({device.name})" for device in devices)
    return ", ".join(f"{count} x {name}" for name, count in counts.items())
