"""Proves the device with a real operation in each framework named on the command line."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from ...model.events import Proved
from ...model.targets import Effort, Target
from ...model.text import first_line
from ..emulate import interpret
from ..emulate.emulation_state import REFUSED, EmulationLimit
from ..emulate.interpret import interpreting
from ..processes.process import current
from . import frameworks
from .health import describe


class Unproven(Exception):
    pass


def _torch(target: Target, index: int) -> None:
    import torch

    values = torch.arange(4, dtype=torch.float32, device=_torch_device(target, index))
    _expect((values * values).sum().item(), 14)
    if target.vendor in ("amd", "nvidia"):
        arch = frameworks.torch_arch(torch.cuda.get_device_properties(index), amd=target.vendor == "amd")
        if arch != target.arch:
            raise Unproven(f"the device that it was given is {arch}")


def _triton(target: Target, index: int) -> None:
    if index:  # it launches on torch's current device, and torch has proved the others
        return
    if interpreting() and "triton" not in target.interpreted:
        raise Unproven("TRITON_INTERPRET is set, so its kernels would run on the CPU")
    import torch

    from .probe_kernel import double

    values = torch.arange(4, dtype=torch.float32, device=_torch_device(target, index))
    double[(1,)](values, 4)
    _expect(values.sum().item(), 12)
    if "triton" in target.interpreted:
        _interpreter(values.device)
    if target.emulated:
        _refuses("a kernel with too many threads", lambda: double[(1,)](values, 4, num_warps=64), "threads")


def _refuses(what: str, launch: Callable[[], object], words: str) -> None:
    """Emulation that compiled nothing would pass every kernel."""
    try:
        launch()
    except Exception as error:
        if words in getattr(error, REFUSED, ""):
            return
        raise
    raise Unproven(f"{what} was not refused")


def _interpreter(device: object) -> None:
    """Our repairs use Triton's private parts, so each run checks that they took."""
    import torch

    from .probe_kernel import narrow_types

    values = torch.tensor([1.9375, 0.3, -448.0, 2.0**-9], device=device)
    wanted = (values.bfloat16() * values.bfloat16()).float() + values.to(torch.float8_e5m2).float() * 0.5
    narrow_types[(1,)](values, 0.5, 4)
    if not values.equal(wanted):
        raise Unproven("its interpreter gets bf16 or fp8 wrong; kernelmatrix can repair Triton 3.6 to 3.9")


def _jax(target: Target, index: int) -> None:
    import jax

    device = jax.devices()[index]
    if (device.platform == "cpu") != (target.kind == "cpu"):
        raise Unproven(f"it computes on {device.platform} (JAX_PLATFORMS={os.environ.get('JAX_PLATFORMS', '')})")
    values = jax.numpy.arange(4.0, device=device)
    _expect((values * values).sum().item(), 14)
    if target.emulated:
        _expect(_pallas(rows=8), 2 * 16 * 128)
        _refuses("a block of 3 rows", lambda: _pallas(rows=3), "block shape")


def _pallas(rows: int) -> float:
    import jax
    from jax.experimental import pallas

    def double(given: Any, doubled: Any) -> None:
        doubled[...] = 2 * given[...]

    ones, block = jax.numpy.ones((16, 128)), pallas.BlockSpec((rows, 128), lambda step: (step, 0))
    call = pallas.pallas_call(double, ones, grid=(pallas.cdiv(16, rows),), in_specs=[block], out_specs=block)
    return float(call(ones).sum())


def _torch_device(target: Target, index: int) -> str:
    return "cpu" if target.kind == "cpu" else f"{target.device}:{index}"


def _expect(got: float, wanted: float) -> None:
    if got != wanted:
        raise Unproven(f"a sum that should be {wanted} came out as {got}")


def main() -> None:
    process = current()
    target = process.plan.platform.target
    interpret.install(target, Effort())
    error = ""
    for name in sys.argv[1:]:
        try:
            for index in range(len(process.lease.devices)):
                {"torch": _torch, "triton": _triton, "jax": _jax}[name](target, index)
            if name in interpret.broken:
                raise Unproven
        except (Exception, EmulationLimit) as cause:  # noqa: BLE001 - whatever it is, it is the answer
            traceback.print_exc()
            why = str(cause) if isinstance(cause, Unproven) else first_line(describe(cause))
            where = f"an emulated {target.name}" if target.emulated else target.name
            error = f"{name} cannot compute on {where}: {interpret.broken.get(name, why)}"
            break
    process.emit(Proved(process.name, error))
    os._exit(bool(error))  # unloading the frameworks takes a second, and proves nothing


if __name__ == "__main__":
    main()
