"""Asking torch and JAX about the device, without importing or starting either."""

from __future__ import annotations

import sys
from typing import Any

from ...model.targets import Target


def imported(name: str) -> Any:
    """The module, if it is imported and its import has finished."""
    module = sys.modules.get(name)
    spec = getattr(module, "__spec__", None)
    return None if spec is None or getattr(spec, "_initializing", False) else module


def torch_device(target: Target) -> Any:
    """`torch.cuda` or its like, if torch has started the target's device."""
    api = getattr(imported("torch"), target.device, None) if target.runs_on.kind == "gpu" else None
    return api if hasattr(api, "is_initialized") and api.is_initialized() else None  # type: ignore[union-attr]


def torch_arch(properties: Any, *, amd: bool) -> str:
    """Return a GPU's architecture as a target spells it."""
    return str(properties.gcnArchName).partition(":")[0] if amd else f"sm_{properties.major}{properties.minor}"


def jax_bridge() -> Any:
    """Return the module that has JAX's backends, if it is imported.

    It is private, but each public way of asking starts them. Tried with JAX 0.10 and 0.11.
    """
    bridge = imported("jax._src.xla_bridge")
    return bridge if hasattr(bridge, "backends_are_initialized") else None


def jax_started() -> bool:
    bridge = jax_bridge()
    return bridge is not None and bool(bridge.backends_are_initialized())


def jax_backend() -> tuple[str, Any]:
    """Return the platform and the first device of JAX's default backend. This starts JAX."""
    if hasattr(jax_bridge(), "get_backend"):  # tests and emulation replace the public functions
        backend = jax_bridge().get_backend()
        return backend.platform, backend.devices()[0]
    device = imported("jax").devices()[0]
    return device.platform, device


def device_started(target: Target) -> bool:
    return torch_device(target) is not None or jax_started()
