"""Check which device the frameworks compute on, in the process that runs the tests.

The probe (probe.py) checks this before the tests, but in another process. A conftest or an environment variable can
make this process use a different device. A framework is asked only if the tests have initialized it.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterable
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
class _Observation:
    """Where a framework computes, and what is wrong with that, if anything."""

    use: DeviceUse
    problem: str = ""


class DeviceCheck:
    """Records each framework's backend and device in the journal, with a finding if they are not the session's."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._target = process.plan.platform.target
        self._reported: set[_Observation] = set()
        # torch stays on the device that it has initialized, so one observation is enough.
        self._torch_observation: _Observation | None = None
        # By framework: a setting that keeps it off the device, and that the test's body did not make itself.
        self._off_device_settings: dict[str, str] = {}
        # The backends that have interpreted a kernel since the last check, in order.
        self._interpreted_backends: dict[str, None] = {}
        emulation.on_launch = self._note_interpreted_launch

    def note_settings(self) -> None:
        """Note the settings that keep a framework off the device.

        Call this outside a test's body, so that it sees the settings of conftests and fixtures.
        """
        if self._target.runs_on.kind == "cpu":
            return
        for backend in ("triton", "pallas"):
            if setting := interpret.interpreter_setting(backend):
                self._off_device_settings[backend] = f"{setting} is set"
        if _jax_defaults_to_cpu():
            self._off_device_settings["jax"] = "jax_default_device is the CPU"

    def after_test(self, test_id: str) -> str:
        """Check the frameworks. Return why this test did not run on the session's device, or an empty string."""
        self.note_settings()
        if self._torch_observation is None:
            self._torch_observation = _observe_if_imported("torch", self._observe_torch)
        observations = [self._torch_observation, _observe_if_imported("jax", self._observe_jax_if_started)]
        observations += [self._observe_interpreter(backend, test_id) for backend in self._interpreted_backends]
        self._interpreted_backends.clear()
        self._off_device_settings.clear()
        return self._report(observation for observation in observations if observation)

    def after_last_test(self) -> str:
        """Make the checks that are not safe while a later test might still fork or change a setting.

        Return the first error, or an empty string.
        """
        observations = []
        with contextlib.suppress(Exception):  # a test may have left a mock in a framework
            if self._torch_observation is None and frameworks.imported_module("torch"):
                observations.append(self._observe_torch_on_cpu())
            if frameworks.imported_module("jax") and not frameworks.jax_bridge():
                # This release of JAX has no way to say whether it has been initialized.
                self.note_settings()
                observations.append(self._observe_jax())
        return self._report(observations)

    # Reporting

    def _report(self, observations: Iterable[_Observation]) -> str:
        """Record the new observations. Return the first problem that is an error, or an empty string."""
        first_error = ""
        for observation in observations:
            if observation not in self._reported:
                self._reported.add(observation)
                self._record(observation)
            if not first_error and self._is_error(observation):
                first_error = observation.problem
        return first_error

    def _is_error(self, observation: _Observation) -> bool:
        """Return whether the observation has a problem, and its framework is one that must run on the device."""
        framework = observation.use.framework
        if framework == "pallas":
            framework = "jax"
        return bool(observation.problem) and framework in self._process.plan.on_device

    def _record(self, observation: _Observation) -> None:
        process = self._process
        process.record(Used(process.name, observation.use))
        if not observation.problem:
            return
        subject = process.name
        if xdist_worker := os.environ.get("PYTEST_XDIST_WORKER"):
            subject = f"{xdist_worker} ({process.name})"
        severity: Severity = "error" if self._is_error(observation) else "warning"
        process.record(Found(Finding.of(Kind.WRONG_DEVICE, subject, observation.problem, severity=severity)))

    def _wrong_device(self, use: DeviceUse, actual_device: str, cause: str = "") -> _Observation:
        """Return the observation that a framework computed somewhere else than on the session's device."""
        problem = f"{use.framework} computed on {actual_device}, and not on {self._target.runs_on.name}"
        if cause:
            problem += f" ({cause})"
        return _Observation(use, problem)

    def _emulated(self, use: DeviceUse) -> _Observation:
        """Return the observation that a framework emulates the device, with a problem if its emulation is broken."""
        if reason := interpret.patch_failures.get(use.framework):
            return _Observation(use, f"{use.framework} did not emulate {self._target.name}: {reason}")
        return _Observation(use)

    # torch

    def _observe_torch(self) -> _Observation | None:
        """Return which GPU torch uses, or None if it has initialized none or a test has replaced its functions."""
        target = self._target
        if target.emulated and target.kind == "gpu":
            return self._emulated(DeviceUse("torch", "cpu", f"as {target.arch}"))

        backend = target.device if target.kind == "gpu" else "cuda"
        device_module: Any = getattr(frameworks.imported_module("torch"), backend, None)
        if not _is_original(device_module, "is_initialized") or not device_module.is_initialized():
            return None
        if not _is_original(device_module, "get_device_properties"):
            return None
        properties = device_module.get_device_properties(0)
        if backend != "cuda":
            return _Observation(DeviceUse("torch", backend, str(properties.name)))

        arch = frameworks.torch_arch(properties, amd=target.vendor == "amd")
        use = DeviceUse("torch", backend, arch)
        is_wrong_arch = target.vendor in ("amd", "nvidia") and arch != target.arch
        if target.kind != "gpu" or is_wrong_arch:
            return self._wrong_device(use, arch)
        return _Observation(use, self._lease_problem(device_module, properties))

    def _lease_problem(self, device_module: Any, properties: Any) -> str:
        """Return a message if torch uses a GPU that this process has not leased, and otherwise an empty string."""
        leased = self._process.lease.devices
        uuid = str(getattr(properties, "uuid", ""))
        if _UUID.fullmatch(uuid) and leased[0].startswith("GPU-") and f"GPU-{uuid}" not in leased:
            return f"torch computed on GPU-{uuid}, and not on the {leased[0]} that this process had leased"
        if _is_original(device_module, "device_count") and device_module.device_count() > len(leased):
            return f"torch started {device_module.device_count()} devices, and this process had leased {len(leased)}"
        return ""

    def _observe_torch_on_cpu(self) -> _Observation:
        """Return the observation for a torch that never initialized a GPU.

        Tests need not use the GPU. But if torch cannot find it, the tests that ask for it have fallen back to the CPU.
        """
        target = self._target
        use = DeviceUse("torch", "cpu")
        device_module: Any = getattr(frameworks.imported_module("torch"), target.device, None)
        if target.runs_on.kind == "gpu" and hasattr(device_module, "is_available") and not device_module.is_available():
            return self._wrong_device(use, "the CPU", f"torch.{target.device}.is_available() is False there")
        return _Observation(use)

    # JAX

    def _observe_jax_if_started(self) -> _Observation | None:
        if not frameworks.jax_started():
            return None
        return self._observe_jax()

    def _observe_jax(self) -> _Observation:
        """Return which device JAX uses. This initializes its backend."""
        target = self._target
        platform, device = frameworks.jax_backend()
        if target.emulated and platform == "cpu":
            if target.kind == "tpu":
                return self._emulated(DeviceUse("jax", "cpu", f"as {target.arch}"))
            return self._emulated(DeviceUse("jax", "cpu"))

        if platform == "cpu":
            use = DeviceUse("jax", "cpu")
        else:
            use = DeviceUse("jax", platform, str(getattr(device, "device_kind", "")))
        kind = platform if platform in ("cpu", "tpu") else "gpu"
        if kind != target.runs_on.kind:
            return self._wrong_device(use, platform, f"JAX_PLATFORMS is {os.environ.get('JAX_PLATFORMS', 'not set')}")
        arch = _jax_arch(device)
        if arch and arch != target.arch:
            return self._wrong_device(use, arch)
        if "jax" in self._off_device_settings:
            # All work goes to the CPU, even though the accelerator is the default backend.
            return self._wrong_device(DeviceUse("jax", "cpu"), "cpu", self._off_device_settings["jax"])
        return _Observation(use)

    # The interpreters of Triton and Pallas

    def _note_interpreted_launch(self, backend: str) -> None:
        self._interpreted_backends[backend] = None
        if backend == "triton" and not interpret.triton_interpret_is_set():
            self._off_device_settings.setdefault(backend, "TRITON_INTERPRET was set when the kernel was imported")

    def _observe_interpreter(self, backend: str, test_id: str) -> _Observation:
        """Return the observation for a backend that has run a kernel of this test in its interpreter."""
        target = self._target
        use = DeviceUse(backend, "interpreter")
        if target.emulated and backend == "triton":
            other_archs = emulation.launched_architectures - {target.arch}
            if other_archs:
                return _Observation(use, f"triton compiled for {min(other_archs)}, and not for {target.name}")
        if backend in target.interpreted or backend not in target.backends:
            return self._emulated(use)
        if backend in self._off_device_settings:
            return self._wrong_device(use, "its interpreter", self._off_device_settings[backend])

        # The test itself turned the interpreter on, which a test of the interpreter may do.
        message = f"ran {backend} kernels in an interpreter, and not on {target.name}"
        self._process.record(Found(Finding.of(Kind.INTERPRETED, test_id, message)))
        return _Observation(use)


def _observe_if_imported(framework: str, observe: Callable[[], _Observation | None]) -> _Observation | None:
    if not frameworks.imported_module(framework):
        return None
    try:
        return observe()
    except Exception:  # noqa: BLE001 - from a mock, or from a failed device, which is reported elsewhere
        return None


def _is_original(device_module: object, function_name: str) -> bool:
    """Return whether a function is still torch's. Tests of dispatch code replace some, to imitate another device."""
    function = getattr(device_module, function_name, None)
    defined_in = str(getattr(function, "__module__", ""))
    return defined_in.partition(".")[0] == "torch"


def _jax_defaults_to_cpu() -> bool:
    """Return whether `jax_default_device` is the CPU. The setting may be a device or the name of a platform."""
    config = getattr(frameworks.imported_module("jax"), "config", None)
    default_device = getattr(config, "jax_default_device", None)
    return getattr(default_device, "platform", default_device) == "cpu"


def _jax_arch(device: object) -> str:
    """Return a JAX device's architecture, written as in a target. Return an empty string if JAX does not say."""
    capability = str(getattr(device, "compute_capability", ""))
    if re.fullmatch(r"\d+\.\d", capability):
        return f"sm_{capability.replace('.', '')}"
    if capability.startswith("gfx"):
        return capability.partition(":")[0]
    for arch, chip in TPUS.items():
        if chip.kind == getattr(device, "device_kind", ""):
            return arch
    return ""
