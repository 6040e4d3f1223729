"""The probe: a process that runs a real operation on the device in each framework named on its command line."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from ...model.events import Proved
from ...model.targets import Target
from ...model.text import first_line
from ..emulate import interpret
from ..emulate.emulation_state import DEVICE_ERROR_ATTRIBUTE, EmulationLimit
from ..processes.process import current_process
from . import frameworks
from .health import describe_error

_PALLAS_ROWS = 16
_PALLAS_COLUMNS = 128


class ProbeFailed(Exception):
    """A framework ran, but not on the target's device or not correctly."""


def _probe_torch(target: Target, device_index: int) -> None:
    import torch

    values = torch.arange(4, dtype=torch.float32, device=_torch_device_name(target, device_index))
    _expect_sum((values * values).sum().item(), 14)
    if target.vendor in ("amd", "nvidia"):
        arch = frameworks.torch_arch(torch.cuda.get_device_properties(device_index), amd=target.vendor == "amd")
        if arch != target.arch:
            raise ProbeFailed(f"the device that it was given is {arch}")


def _probe_triton(target: Target, device_index: int) -> None:
    if device_index > 0:  # Triton launches on torch's current device, and torch's probe covers the others
        return
    if interpret.triton_interpret_is_set() and "triton" not in target.interpreted:
        raise ProbeFailed("TRITON_INTERPRET is set, so its kernels would run on the CPU")
    import torch

    from .probe_kernel import double

    values = torch.arange(4, dtype=torch.float32, device=_torch_device_name(target, device_index))
    double[(1,)](values, 4)
    _expect_sum(values.sum().item(), 12)
    if "triton" in target.interpreted:
        _probe_triton_interpreter(values.device)
    if target.emulated:
        _expect_rejected("a kernel with too many threads", lambda: double[(1,)](values, 4, num_warps=64), "threads")


def _probe_triton_interpreter(device: object) -> None:
    """Check that the interpreter gets bf16 and fp8 right.

    kernelmatrix's fixes for these types use Triton's private parts, so each run checks that they work.
    """
    import torch

    from .probe_kernel import narrow_types

    values = torch.tensor([1.9375, 0.3, -448.0, 2.0**-9], device=device)
    expected = (values.bfloat16() * values.bfloat16()).float() + values.to(torch.float8_e5m2).float() * 0.5
    narrow_types[(1,)](values, 0.5, 4)
    if not values.equal(expected):
        raise ProbeFailed("its interpreter gets bf16 or fp8 wrong; kernelmatrix can repair Triton 3.6 to 3.9")


def _probe_jax(target: Target, device_index: int) -> None:
    import jax

    device = jax.devices()[device_index]
    if (device.platform == "cpu") != (target.kind == "cpu"):
        raise ProbeFailed(f"it computes on {device.platform} (JAX_PLATFORMS={os.environ.get('JAX_PLATFORMS', '')})")
    values = jax.numpy.arange(4.0, device=device)
    _expect_sum((values * values).sum().item(), 14)
    if target.emulated:
        _expect_chip()
        _expect_sum(_run_pallas_kernel(block_rows=8), 2 * _PALLAS_ROWS * _PALLAS_COLUMNS)
        _expect_rejected("a block of 3 rows", lambda: _run_pallas_kernel(block_rows=3), "block shape")


def _expect_chip() -> None:
    """Check that Pallas takes the CPU for the target's chip. If it did not, valid tests would fail."""
    from jax.experimental.pallas import tpu

    try:
        tpu.get_tpu_info()
    except (AttributeError, ValueError) as error:
        raise ProbeFailed(f"it does not describe the chip ({error}); kernelmatrix knows JAX 0.10 and 0.11") from None


def _run_pallas_kernel(block_rows: int) -> float:
    """Double a matrix of ones with a Pallas kernel, and return the sum of the result."""
    import jax
    from jax.experimental import pallas

    def double(given: Any, doubled: Any) -> None:
        doubled[...] = 2 * given[...]

    ones = jax.numpy.ones((_PALLAS_ROWS, _PALLAS_COLUMNS))
    block = pallas.BlockSpec((block_rows, _PALLAS_COLUMNS), lambda step: (step, 0))
    grid = (pallas.cdiv(_PALLAS_ROWS, block_rows),)
    kernel = pallas.pallas_call(double, ones, grid=grid, in_specs=[block], out_specs=block)
    return float(kernel(ones).sum())


def _torch_device_name(target: Target, device_index: int) -> str:
    if target.kind == "cpu":
        return "cpu"
    return f"{target.device}:{device_index}"


def _expect_sum(actual: float, expected: float) -> None:
    if actual != expected:
        raise ProbeFailed(f"a sum that should be {expected} came out as {actual}")


def _expect_rejected(description: str, launch: Callable[[], object], expected_words: str) -> None:
    """Check that emulation rejects a kernel that the device would reject.

    This shows that emulation really compiles kernels. If it did not, every test would pass.
    """
    try:
        launch()
    except Exception as error:
        if expected_words in getattr(error, DEVICE_ERROR_ATTRIBUTE, ""):
            return
        raise
    raise ProbeFailed(f"{description} was not refused")


_PROBES = {"torch": _probe_torch, "triton": _probe_triton, "jax": _probe_jax}


def _probe_framework(framework: str, target: Target, device_count: int) -> str:
    """Probe every leased device with one framework. Return the error message, or an empty string if all work."""
    try:
        for device_index in range(device_count):
            _PROBES[framework](target, device_index)
        if framework in interpret.patch_failures:
            raise ProbeFailed
    except (Exception, EmulationLimit) as error:  # noqa: BLE001 - any exception means that the probe has failed
        traceback.print_exc()
        return _failure_message(framework, target, error)
    return ""


def _failure_message(framework: str, target: Target, error: BaseException) -> str:
    if framework in interpret.patch_failures:
        reason = interpret.patch_failures[framework]
    elif isinstance(error, ProbeFailed):
        reason = str(error)
    else:
        reason = first_line(describe_error(error))
    device = f"an emulated {target.name}" if target.emulated else target.name
    return f"{framework} cannot compute on {device}: {reason}"


def main() -> None:
    process = current_process()
    target = process.plan.platform.target
    interpret.install(target, process.plan.effort)
    error = ""
    for framework in sys.argv[1:]:
        error = _probe_framework(framework, target, len(process.lease.devices))
        if error:
            break
    process.emit(Proved(process.name, error))
    # A normal exit would spend a second on unloading the frameworks, which checks nothing.
    os._exit(1 if error else 0)


if __name__ == "__main__":
    main()
