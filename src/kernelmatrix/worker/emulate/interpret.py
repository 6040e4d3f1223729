"""Running Triton and Pallas kernels on the CPU, with no change to the code that calls them.

The names with underscores are private. Tried with Triton 3.6 to 3.9, and JAX 0.10.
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

from ...model.targets import Effort, Target
from ...model.tpus import without_a_chip
from ..processes.import_hooks import when_imported
from .emulation_state import emulation

# What could not be put in place, by framework. In a run, the device's proof then fails with it.
broken: dict[str, str] = {}
_installed: set[str] = set()


def install(target: Target, effort: Effort) -> None:
    # On `cpu` there is no `compiled` to fall back on, so only the suite's timeout ends a launch.
    emulation.effort = effort if target.emulated else replace(effort, budget=math.inf)
    if target.name in _installed:  # by the warm process, before its imports
        return
    _installed.add(target.name)
    # On any target, because the user can turn an interpreter on too.
    when_imported("triton.runtime.interpreter", lambda module: _count("triton", module.GridExecutor, "__call__"))
    when_imported(
        "jax._src.pallas.mosaic.interpret.interpret_pallas_call",
        lambda module: _count("pallas", module, "_initialize_shared_memory"),
    )
    if "pallas" in target.interpreted:
        when_imported("jax.experimental.pallas", _interpret_pallas)
    if "triton" in target.interpreted:
        when_imported("triton", lambda _: _repair_triton(target))
    if target.emulated:
        _emulate(target)


def interpreting() -> bool:
    return os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "yes", "y")


def turned_on_by(backend: str) -> str:
    """Return the setting that has this backend interpret every kernel of the process, if there is one."""
    if backend == "triton":
        return "TRITON_INTERPRET" if interpreting() else ""
    mode = getattr(sys.modules.get("jax._src.config"), "pallas_tpu_interpret_mode_context_manager", None)
    return "Pallas's TPU interpret mode" if mode is not None and mode.value else ""


def _emulate(target: Target) -> None:
    def patch(framework: str, module: str, function: str) -> None:
        with _patching(framework, "it cannot be emulated"):
            getattr(importlib.import_module(f"{__package__}.{module}"), function)(target)

    os.environ.update(without_a_chip(target))  # the host has done so, unless this is plain pytest
    when_imported("jax.experimental.pallas", lambda _: patch("jax", "pallas", "compile_each_call"))
    if target.kind == "tpu":
        when_imported("jax", lambda _: patch("jax", "pallas", "disguise_devices"))
    else:
        when_imported("torch", lambda _: patch("torch", "torch", "install"))
        when_imported("triton.knobs", _always_compile)


def _always_compile(knobs: Any) -> None:
    """A conftest that sets TRITON_INTERPRET would leave nothing compiled, and every limit unchecked."""
    type(knobs.runtime).interpret = property(lambda _: False, lambda *_: None)


@contextlib.contextmanager
def _patching(framework: str, consequence: str) -> Iterator[None]:
    """Importing the framework must still work."""
    try:
        yield
    except (AttributeError, ImportError) as error:
        broken[framework] = f"{consequence} ({error})"
        warnings.warn(f"kernelmatrix: {framework}: {broken[framework]}", stacklevel=1)


def _count(backend: str, owner: object, name: str) -> None:
    if launch := getattr(owner, name, None):

        @functools.wraps(launch)
        def counted(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            emulation.count_launch(backend)
            return launch(*args, **kwargs)

        setattr(owner, name, counted)


def _repair_triton(target: Target) -> None:
    if target.emulated or interpreting():
        with _patching("triton", "its interpreter cannot be repaired, and gets bf16 and fp8 wrong"):
            from . import triton

            triton.install(target)


def _interpret_pallas(pallas: Any) -> None:
    tpu = importlib.import_module(f"{pallas.__name__}.tpu")
    if hasattr(tpu, "set_tpu_interpret_mode"):  # older releases leave it to each call's `interpret=`
        tpu.set_tpu_interpret_mode()
