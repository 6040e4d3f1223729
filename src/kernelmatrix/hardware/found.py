"""What a search for one vendor's devices gives."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..model.results import Device


@dataclass(frozen=True)
class Found:
    """The devices that can be used, and what became of the others."""

    devices: tuple[Device, ...] = ()
    note: str = ""  # why there are none, or fewer than the machine has
    faulty: bool = False  # the machine has some that it cannot use


def describe(devices: Sequence[Device]) -> str:
    counts = Counter(f"{device.arch} ({device.name})" for device in devices)
    return ", ".join(f"{number} x {name}" for name, number in counts.items())
