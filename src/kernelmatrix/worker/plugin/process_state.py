"""Take snapshots of the global state that a test may change: environment variables and framework settings."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .. import private
from ..device import frameworks

# A key is the name of an environment variable (bytes), or of a setting in `SETTINGS` (str).
Snapshot = dict[Any, Any]


@dataclass(frozen=True)
class Setting:
    """One global setting of a module. `read` and `write` take that module as their first argument."""

    module: str
    read: Callable[[Any], object]
    write: Callable[[Any, Any], object]


def _sys_stream(name: str) -> Setting:
    return Setting(
        "sys",
        read=lambda sys: getattr(sys, name),
        write=lambda sys, stream: setattr(sys, name, stream),
    )


def _torch_setting(name: str) -> Setting:
    return Setting(
        "torch",
        read=lambda torch: getattr(torch, f"get_{name}")(),
        write=lambda torch, value: getattr(torch, f"set_{name}")(value),
    )


def _jax_setting(name: str) -> Setting:
    return Setting(
        "jax",
        read=lambda jax: getattr(jax.config, name),
        write=lambda jax, value: jax.config.update(name, value),
    )


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return "(a deleted folder)"


_JAX_OPTIONS = (
    "jax_debug_infs",
    "jax_debug_nans",
    "jax_default_device",
    "jax_default_matmul_precision",
    "jax_default_prng_impl",
    "jax_disable_jit",
    "jax_enable_x64",
    "jax_numpy_dtype_promotion",
    "jax_numpy_rank_promotion",
)

# The keys are the names that messages use.
SETTINGS = {
    "the working folder": Setting(
        "os",
        read=lambda _: _working_folder(),
        write=lambda _, path: os.chdir(path),
    ),
    "sys.stdout": _sys_stream("stdout"),
    "sys.stderr": _sys_stream("stderr"),
    "torch's default dtype": _torch_setting("default_dtype"),
    "torch's default device": Setting(
        "torch",
        read=lambda torch: torch.get_default_device(),
        write=lambda torch, device: torch.set_default_device(None if device.type == "cpu" else device),
    ),
    "torch's float32 matmul precision": _torch_setting("float32_matmul_precision"),
    "torch's gradient mode": Setting(
        "torch",
        read=lambda torch: torch.is_grad_enabled(),
        write=lambda torch, enabled: torch.set_grad_enabled(enabled),
    ),
    "torch's deterministic mode": _torch_setting("deterministic_debug_mode"),
    **{name: _jax_setting(name) for name in _JAX_OPTIONS},
}


def take_snapshot() -> Snapshot:
    """Return the environment variables, and the settings of the modules that are imported."""
    snapshot: Snapshot = private.raw_environ()
    modules = {name: frameworks.imported_module(name) for name in ("os", "sys", "torch", "jax")}
    for name, setting in SETTINGS.items():
        module = modules[setting.module]
        if module is not None:
            with contextlib.suppress(Exception):  # not in this release, or mocked
                snapshot[name] = setting.read(module)
    return snapshot


def changed_keys(before: Snapshot, after: Snapshot) -> list[Any]:
    """Return the keys that were added, removed or given another value."""
    if before == after:
        return []
    return [key for key in before | after if key not in before or key not in after or before[key] != after[key]]
