"""What a test or a suite needs, and whether a platform has it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType

from .targets import BACKEND_MODULES, EMULATED, Target
from .text import plural


@dataclass(frozen=True)
class Vocabulary:
    """The names that a project may use. Any other name is a typing mistake, and never an unmet need."""

    features: tuple[str, ...]
    backends: tuple[str, ...]
    hardware: Mapping[str, str]  # vendors, kinds of device and targets, each with its kind
    platforms: tuple[str, ...]

    @classmethod
    def from_targets(cls, targets: Iterable[Target], platforms: Iterable[str]) -> Vocabulary:
        targets = list(targets)
        hardware = {name: target.kind for target in targets for name in sorted(hardware_names(target))}
        return cls(
            features=tuple(sorted({name for target in targets for name in target.features})),
            backends=tuple(sorted({name for target in targets for name in target.backends})),
            hardware=MappingProxyType(hardware),
            platforms=tuple(platforms),
        )

    @property
    def needs(self) -> tuple[str, ...]:
        """The names that `requires` accepts."""
        return self.features + self.backends + tuple(self.hardware)

    @property
    def places(self) -> tuple[str, ...]:
        """The names that a declaration's `platforms` accepts."""
        return (*self.platforms, *self.hardware, EMULATED)


def hardware_names(target: Target) -> set[str]:
    return {target.name, target.vendor, target.kind}


@dataclass(frozen=True)
class DeviceRequest:
    """How much hardware one process needs."""

    devices: int = 1
    exclusive: bool = False  # no other process uses its devices
    serial: bool = False  # nothing else in the run is running at all

    def combined_with(self, other: DeviceRequest) -> DeviceRequest:
        """Return the smallest request that satisfies both."""
        devices = max(self.devices, other.devices)
        serial = self.serial or other.serial
        exclusive = self.exclusive or other.exclusive or serial or devices > 1
        return DeviceRequest(devices, exclusive, serial)


@dataclass(frozen=True)
class Need:
    """What a test or a suite requires: every feature and backend in `names`, and any one of its hardware names."""

    names: tuple[str, ...] = ()
    device_request: DeviceRequest = DeviceRequest()

    def why_unmet(
        self, target: Target, devices: int, vocabulary: Vocabulary, installed: Callable[[str], bool]
    ) -> str | None:
        """Return the reason why a target with this many devices does not meet the need, or None if it does."""
        hardware = [name for name in self.names if name in vocabulary.hardware]
        # "gpu" beside "amd" means an AMD GPU, so a kind of device counts only if no name narrows it.
        narrowed = {vocabulary.hardware[name] for name in hardware if vocabulary.hardware[name] != name}
        choices = [name for name in hardware if name not in narrowed]
        if choices and hardware_names(target).isdisjoint(choices):
            return f"needs {' or '.join(choices)}, and this is {target.name}"
        for name in self.names:
            if name in hardware:
                continue
            if not target.has(name):
                lacks = "cannot run" if name in vocabulary.backends else "lacks"
                return f"needs {name}, which {target.name} {lacks}"
            if name in BACKEND_MODULES and not installed(BACKEND_MODULES[name]):
                return f"needs {name}, and {BACKEND_MODULES[name]} is not installed"
        if self.device_request.devices > devices:
            return f"needs {plural(self.device_request.devices, 'device')}, and this run has {devices}"
        return None
