"""Asking torch and JAX about the device, without importing either of them or initializing the device."""

from __future__ import annotations

import sys
from typing import Any

from ...model.targets import Target


def imported_module(name: str) -> Any:
    """Return a module if its import has finished, and otherwise None."""
    module = sys.modules.get(name)
    spec = getattr(module, "__spec__", None)
    if spec is None or getattr(spec, "_initializing", False):
        return None
    return module


def device_started(target: Target) -> bool:
    """Return whether torch has initialized the target's device, or JAX has initialized its backends."""
    return torch_device_module(target) is not None or jax_started()


def torch_device_module(target: Target) -> Any:
    """Return torch's module for the target's GPU, such as `torch.cuda`, if torch has initialized it. Otherwise None."""
    if target.runs_on.kind != "gpu":
        return None
    device_module: Any = getattr(imported_module("torch"), target.device, None)
    if hasattr(device_module, "is_initialized") and device_module.is_initialized():
        return device_module
    return None


def torch_arch(properties: Any, *, amd: bool) -> str:
    """Return the architecture in torch's properties of a GPU, written as in a target: `gfx950` or `sm_90`."""
    if amd:
        return str(properties.gcnArchName).partition(":")[0]
    return f"sm_{properties.major}{properties.minor}"


def jax_bridge() -> Any:
    """Return the module that holds JAX's backends, or None if it is not imported or cannot report their state.

    The module is private, but every public way to ask about the backends initializes them. This was tried with
    JAX 0.10 and 0.11.
    """
    bridge = imported_module("jax._src.xla_bridge")
    if hasattr(bridge, "backends_are_initialized"):
        return bridge
    return None


def jax_started() -> bool:
    bridge = jax_bridge()
    return bridge is not None and bool(bridge.backends_are_initialized())


def jax_backend() -> tuple[str, Any]:
    """Return the platform and the first device of JAX's default backend. This does initialize the backend."""
    bridge = jax_bridge()
    # Prefer the private function, because tests and emulation replace the public ones.
    if hasattr(bridge, "get_backend"):
        backend = bridge.get_backend()
        return backend.platform, backend.devices()[0]
    device = imported_module("jax").devices()[0]
    return device.platform, device
