"""Patch each framework as it is imported, so that Triton and Pallas kernels run on the CPU.

The code that calls the kernels needs no change. The patches use private names of the frameworks, and were tried with
Triton 3.6 to 3.9 and JAX 0.10 and 0.11.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import math
import os
import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...model.targets import EmulationEffort, Target
from ...model.tpus import compile_only_variables
from ..processes.import_hooks import when_imported
from .emulation_state import emulation

# Why a framework could not be patched, by its name. In a run, the device check then fails with this reason.
patch_failures: dict[str, str] = {}

_installed_targets: set[str] = set()


def install(target: Target, effort: EmulationEffort) -> None:
    """Set the emulation's budget, and register the import hooks that this target needs."""
    if target.emulated:
        emulation.effort = effort
    else:
        # On `cpu` there is no `compiled` outcome to fall back on, so only the suite's timeout ends a launch.
        emulation.effort = replace(effort, budget=math.inf)

    # The warm process has done the rest already, before its imports.
    if target.name in _installed_targets:
        return
    _installed_targets.add(target.name)

    _count_interpreted_launches()
    if "pallas" in target.interpreted:
        when_imported("jax.experimental.pallas", _turn_on_pallas_interpreter)
    if "triton" in target.interpreted:
        if not target.emulated and "triton" not in sys.modules:
            when_imported("triton.runtime.interpreter", _keep_kernels_compilable)
        when_imported("triton", lambda _: _patch_triton(target))
    if target.emulated:
        _emulate_device(target)


def triton_interpret_is_set() -> bool:
    """Return whether the environment turns on Triton's interpreter."""
    return os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "yes", "y")


def interpreter_setting(backend: str) -> str:
    """Return the setting that makes this backend interpret every kernel of the process, or "" if there is none."""
    if backend == "triton":
        return "TRITON_INTERPRET" if triton_interpret_is_set() else ""
    mode = getattr(sys.modules.get("jax._src.config"), "pallas_tpu_interpret_mode_context_manager", None)
    if mode is not None and mode.value:
        return "Pallas's TPU interpret mode"
    return ""


def _count_interpreted_launches() -> None:
    """Count the launches of both interpreters. This is for every target, because the user can turn one on too."""
    when_imported(
        "triton.runtime.interpreter",
        lambda module: _count_calls("triton", module.GridExecutor, "__call__"),
    )
    when_imported(
        "jax._src.pallas.mosaic.interpret.interpret_pallas_call",
        lambda module: _count_calls("pallas", module, "_initialize_shared_memory"),
    )


def _count_calls(backend: str, owner: object, name: str) -> None:
    """Count every call of `owner.name` as a launch, if this release has that function."""
    original = getattr(owner, name, None)
    if not original:
        return

    @functools.wraps(original)
    def counted(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        emulation.count_launch(backend)
        return original(*args, **kwargs)

    setattr(owner, name, counted)


def _turn_on_pallas_interpreter(pallas: Any) -> None:
    tpu = importlib.import_module(f"{pallas.__name__}.tpu")
    # Older releases have only the `interpret=` argument of each call.
    if not hasattr(tpu, "set_tpu_interpret_mode"):
        return
    try:
        from . import pallas_races
    except ImportError:  # a release before 0.10
        tpu.set_tpu_interpret_mode()
    else:
        pallas_races.install()
        tpu.set_tpu_interpret_mode(tpu.InterpretParams(detect_races=True))


def _keep_kernels_compilable(interpreter: Any) -> None:
    """Make `triton.jit` give a `JITFunction` under TRITON_INTERPRET too, because only that can be compiled.

    This must come before Triton's own library defines its functions.
    """
    if triton_interpret_is_set():
        interpreter.InterpretedFunction = sys.modules["triton.runtime.jit"].JITFunction


def _patch_triton(target: Target) -> None:
    if target.emulated or triton_interpret_is_set():
        with _recording_failure("triton", "its interpreter cannot be repaired, and gets bf16 and fp8 wrong"):
            from . import triton

            triton.install(target)


def _emulate_device(target: Target) -> None:
    """Register the import hooks that make the frameworks act as if the target's device were here."""

    def patch(framework: str, *, module: str, function: str) -> None:
        """Call a function of one of this package's modules, which cannot be imported before its framework."""
        with _recording_failure(framework, "it cannot be emulated"):
            apply_patches = getattr(importlib.import_module(f"{__package__}.{module}"), function)
            apply_patches(target)

    os.environ.update(compile_only_variables(target))  # the host has done this already, except under plain pytest
    when_imported("jax.experimental.pallas", lambda _: patch("jax", module="pallas", function="compile_each_call"))
    if target.kind == "tpu":
        when_imported("jax", lambda _: patch("jax", module="pallas", function="disguise_devices"))
    else:
        when_imported("torch", lambda _: patch("torch", module="torch", function="install"))
        when_imported("triton.knobs", _ignore_triton_interpret)


def _ignore_triton_interpret(knobs: Any) -> None:
    """Make Triton ignore TRITON_INTERPRET.

    If a conftest sets it, nothing would be compiled, and none of the target's limits would be checked.
    """
    type(knobs.runtime).interpret = property(fget=lambda _: False, fset=lambda *_: None)


@contextlib.contextmanager
def _recording_failure(framework: str, consequence: str) -> Iterator[None]:
    """Record a patch that fails and warn about it, because importing the framework must still work."""
    try:
        yield
    except (AttributeError, ImportError) as error:
        patch_failures[framework] = f"{consequence} ({error})"
        warnings.warn(f"kernelmatrix: {framework}: {patch_failures[framework]}", stacklevel=1)
