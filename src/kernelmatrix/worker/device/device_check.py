"""Confirming, in the process that runs the tests, where its frameworks compute.

The probe before the tests is another process, and a conftest or a variable can make this one differ from it.
Only a framework that the tests have started is asked.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...model.events import Found, Used
from ...model.finding_kinds import Kind, Severity
from ...model.findings import Finding
from ...model.results import DeviceUse
from ...model.tpus import TPUS
from ..emulate import interpret
from ..emulate.emulation_state import emulation
from ..processes.process import Process
from . import frameworks

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(frozen=True)
class _Sighting:
    """Where a framework computes, and what is wrong with that, if anything."""

    use: DeviceUse
    problem: str = ""


class DeviceCheck:
    """Journals each framework's backend and device, and an error if they are not the session's."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._target = process.plan.platform.target
        self._reported: set[_Sighting] = set()
        self._torch_started: _Sighting | None = None  # torch keeps the device that it has started on
        self._imposed: dict[str, str] = {}  # by framework: a setting that keeps it off the device, not the test's own
        self._interpreting: dict[str, None] = {}  # the backends that have interpreted a kernel since the last look
        emulation.on_launch = self._note_launch

    def note_settings(self) -> None:
        """Note the settings that are in force around a test's body: those of conftests and of its fixtures."""
        if self._target.runs_on.kind == "cpu":
            return
        for backend in ("triton", "pallas"):
            if setting := interpret.turned_on_by(backend):
                self._imposed[backend] = f"{setting} is set"
        default = getattr(getattr(frameworks.imported("jax"), "config", None), "jax_default_device", None)
        if getattr(default, "platform", default) == "cpu":
            self._imposed["jax"] = "jax_default_device is the CPU"

    def _note_launch(self, backend: str) -> None:
        self._interpreting[backend] = None
        if backend == "triton" and not interpret.interpreting():
            self._imposed.setdefault(backend, "TRITON_INTERPRET was set when the kernel was imported")

    def after_test(self, test_id: str) -> str:
        """Look again. Return why this test did not run on the session's device, or nothing if it did."""
        self.note_settings()
        self._torch_started = self._torch_started or _ask("torch", self._torch)
        sightings = [self._torch_started, _ask("jax", self._jax)]
        sightings += [self._interpreter(backend, test_id) for backend in self._interpreting]
        self._interpreting.clear()
        self._imposed.clear()
        errors = [self._report(sighting) for sighting in sightings if sighting]
        return next(filter(None, errors), "")

    def after_last_test(self) -> str:
        """Ask what cannot be asked while a later test might still fork or change a setting. Return any error."""
        sightings = []
        with contextlib.suppress(Exception):  # a test has left a mock in its place
            if not self._torch_started and frameworks.imported("torch"):
                sightings.append(self._torch_on_the_host())
            if frameworks.imported("jax") and not frameworks.jax_bridge():
                self.note_settings()
                sightings.append(self._jax_backend())  # this release has no way to say whether it has started
        errors = [self._report(sighting) for sighting in sightings]
        return next(filter(None, errors), "")

    def _report(self, sighting: _Sighting) -> str:
        """Journal a sighting the first time. Return its problem, if that is an error."""
        process, framework = self._process, sighting.use.framework
        is_error = bool(sighting.problem) and ("jax" if framework == "pallas" else framework) in process.plan.on_device
        if sighting not in self._reported:
            self._reported.add(sighting)
            process.record(Used(process.name, sighting.use))
            if sighting.problem:
                worker = os.environ.get("PYTEST_XDIST_WORKER")
                subject = f"{worker} ({process.name})" if worker else process.name
                severity: Severity = "error" if is_error else "warning"
                process.record(Found(Finding.of(Kind.WRONG_DEVICE, subject, sighting.problem, severity=severity)))
        return sighting.problem if is_error else ""

    def _elsewhere(self, use: DeviceUse, where: str, cause: str = "") -> _Sighting:
        problem = f"{use.framework} computed on {where}, and not on {self._target.runs_on.name}"
        return _Sighting(use, f"{problem} ({cause})" if cause else problem)

    # torch

    def _torch(self) -> _Sighting | None:
        target = self._target
        if target.emulated and target.kind == "gpu":
            return self._emulated(DeviceUse("torch", "cpu", f"as {target.arch}"))
        backend = target.device if target.kind == "gpu" else "cuda"
        api: Any = getattr(frameworks.imported("torch"), backend, None)
        if not _is_torchs_own(api, "is_initialized") or not api.is_initialized():
            return None
        if not _is_torchs_own(api, "get_device_properties"):
            return None
        properties = api.get_device_properties(0)
        if backend != "cuda":
            return _Sighting(DeviceUse("torch", backend, str(properties.name)))
        arch = frameworks.torch_arch(properties, amd=target.vendor == "amd")
        use = DeviceUse("torch", backend, arch)
        if target.kind != "gpu" or (target.vendor in ("amd", "nvidia") and arch != target.arch):
            return self._elsewhere(use, arch)
        return _Sighting(use, self._outside_lease(api, properties))

    def _outside_lease(self, api: Any, properties: Any) -> str:
        leased = self._process.lease.devices
        uuid = str(getattr(properties, "uuid", ""))
        if _UUID.fullmatch(uuid) and leased[0].startswith("GPU-") and f"GPU-{uuid}" not in leased:
            return f"torch computed on GPU-{uuid}, and not on the {leased[0]} that this process had leased"
        if _is_torchs_own(api, "device_count") and api.device_count() > len(leased):
            return f"torch started {api.device_count()} devices, and this process had leased {len(leased)}"
        return ""

    def _torch_on_the_host(self) -> _Sighting:
        """Tests need not use the GPU. But if torch cannot find it, those that ask for it have fallen back."""
        use = DeviceUse("torch", "cpu")
        api: Any = getattr(frameworks.imported("torch"), self._target.device, None)
        if self._target.runs_on.kind == "gpu" and hasattr(api, "is_available") and not api.is_available():
            return self._elsewhere(use, "the CPU", f"torch.{self._target.device}.is_available() is False there")
        return _Sighting(use)

    # JAX

    def _jax(self) -> _Sighting | None:
        return self._jax_backend() if frameworks.jax_started() else None

    def _jax_backend(self) -> _Sighting:
        target = self._target
        platform, device = frameworks.jax_backend()
        if target.emulated and platform == "cpu":
            return self._emulated(DeviceUse("jax", platform, f"as {target.arch}" if target.kind == "tpu" else ""))
        kind = str(getattr(device, "device_kind", ""))
        use = DeviceUse("jax", platform, "" if platform == "cpu" else kind)
        if (platform if platform in ("cpu", "tpu") else "gpu") != target.runs_on.kind:
            return self._elsewhere(use, platform, f"JAX_PLATFORMS is {os.environ.get('JAX_PLATFORMS', 'not set')}")
        if (arch := _jax_arch(device)) and arch != target.arch:
            return self._elsewhere(use, arch)
        if "jax" in self._imposed:  # all work goes to the CPU, though the accelerator is the first backend
            return self._elsewhere(DeviceUse("jax", "cpu"), "cpu", self._imposed["jax"])
        return _Sighting(use)

    # Kernels

    def _emulated(self, use: DeviceUse) -> _Sighting:
        broken = interpret.broken.get(use.framework)
        return _Sighting(use, f"{use.framework} did not emulate {self._target.name}: {broken}" if broken else "")

    def _interpreter(self, backend: str, test_id: str) -> _Sighting:
        target, use = self._target, DeviceUse(backend, "interpreter")
        if target.emulated and backend == "triton" and (others := emulation.compiled_for - {target.arch}):
            return _Sighting(use, f"triton compiled for {min(others)}, and not for {target.name}")
        if backend in target.interpreted or backend not in target.backends:
            return self._emulated(use)
        if backend in self._imposed:
            return self._elsewhere(use, "its interpreter", self._imposed[backend])
        message = f"ran {backend} kernels in an interpreter, and not on {target.name}"  # as a test of that may
        self._process.record(Found(Finding.of(Kind.INTERPRETED, test_id, message)))
        return _Sighting(use)


def _ask(framework: str, look: Callable[[], _Sighting | None]) -> _Sighting | None:
    if frameworks.imported(framework):
        with contextlib.suppress(Exception):  # a mock, or a poisoned device, which has its own report
            return look()
    return None


def _is_torchs_own(api: object, name: str) -> bool:
    """Tests of dispatch code replace these functions, to pretend that they are on another device."""
    return str(getattr(getattr(api, name, None), "__module__", "")).partition(".")[0] == "torch"


def _jax_arch(device: object) -> str:
    """Return the device's architecture as a target spells it, if JAX says."""
    capability = str(getattr(device, "compute_capability", ""))
    if re.fullmatch(r"\d+\.\d", capability):
        return f"sm_{capability.replace('.', '')}"
    if capability.startswith("gfx"):
        return capability.partition(":")[0]
    return next((arch for arch, chip in TPUS.items() if chip.kind == getattr(device, "device_kind", "")), "")
