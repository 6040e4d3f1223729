"""A Triton driver for a GPU that is not there.

Triton specialises and compiles each launch as it always does. Loading checks the target's limits, and
launching interprets.
"""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NoReturn

import triton
import triton.testing
from triton.backends.compiler import GPUTarget
from triton.compiler import CompiledKernel
from triton.runtime import JITFunction, OutOfResources, _allocation

from ....model.finding_kinds import Kind
from ....model.targets import Target
from ....model.text import first_line
from ...device.health import causes, describe
from ..emulation_state import NEVER_TIMED, REFUSED, OutOfBounds, emulation
from ..gpus import Gpu
from . import launch, resources
from .autotune import Tuning
from .errors import Uninterpretable
from .memory import tensors_in

_TENSOR_MEMORY_COLUMN = 512  # bytes: 128 lanes of 32 bits
_MOST_PROGRAMS = 65535  # on the second and third axes of an NVIDIA grid


def _never_timed(*_: object, **__: object) -> NoReturn:
    emulation.cannot(NEVER_TIMED)


class _Driver:
    def __init__(self, target: Target) -> None:
        gpu, wave = Gpu.of(target), target.limits["wave"]
        amd = target.vendor == "amd"
        compiled_for = GPUTarget("hip", target.arch, wave) if amd else GPUTarget("cuda", int(target.arch[3:]), wave)
        properties = {
            "max_shared_mem": target.limits["shared_memory"],
            "max_num_regs": gpu.registers,
            "multiprocessor_count": gpu.processors,
            "warpSize": wave,
            **({"arch": target.arch, "max_threads_per_sm": gpu.threads} if amd else {}),
        }
        self.utils = SimpleNamespace(get_device_properties=lambda _: dict(properties))
        self.get_current_target = lambda: compiled_for
        self.get_device_capability = lambda _=None: gpu.capability
        self.get_current_device = self.get_current_stream = lambda _=None: 0
        self.set_current_device = lambda _: None
        self.get_benchmarker = lambda: _never_timed
        self.get_empty_cache_for_benchmark = _never_timed

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", 0)


def stand_in_for(target: Target) -> None:
    stock_run = JITFunction.run

    def run(self: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with launch.LANGUAGE:
            try:
                return stock_run(self, *args, grid=grid, warmup=warmup, **kwargs)
            except Exception as error:
                if not hasattr(error, REFUSED) and not _launching(error):
                    given = {**dict(zip(self.arg_names, args, strict=False)), **kwargs}
                    variable = {each.name for each in self.params if not each.is_constexpr}
                    settings = {name: value for name, value in given.items() if name not in variable}
                    kernel = resources.named(self.__name__, settings)
                    setattr(error, REFUSED, f"{kernel} does not compile for {target.name}: {_complaint(error)}")
                raise

    JITFunction.run = run
    CompiledKernel._init_handles = lambda kernel: _load(kernel, target)
    triton.runtime.driver._default = triton.runtime.driver._active = _Driver(target)
    for name in vars(triton.testing).copy():
        if name.startswith("do_bench"):
            setattr(triton.testing, name, _never_timed)


def _launching(error: BaseException) -> bool:
    """Whether it came from the grid's function or the launch, and so after the compiler had finished."""
    entry = error.__traceback__ and error.__traceback__.tb_next
    return entry is not None and entry.tb_frame.f_locals.get("kernel") is not None


def _complaint(error: BaseException) -> str:
    """The compiler quotes source first, and wraps the error once for each function that was inlined."""
    *_, root = causes(error, implicit=False)
    return first_line(str(getattr(root, "error_message", None) or describe(root)))


def _load(kernel: Any, target: Target) -> None:
    __tracebackhide__ = True
    if kernel._run:
        return
    metadata = kernel.metadata
    needs = {
        "shared_memory": (metadata.shared, "bytes of shared memory"),
        "tensor_memory": ((getattr(metadata, "tmem_size", 0) or 0) * _TENSOR_MEMORY_COLUMN, "bytes of tensor memory"),
        "threads": (metadata.num_warps * target.limits["wave"], "threads"),
    }
    for name, (need, unit) in needs.items():
        if need > (limit := target.limits.get(name, need)):
            error = OutOfResources(need, limit, name.replace("_", " "))  # which an autotuner knows to pass over
            setattr(error, REFUSED, f"{resources.label(kernel)} needs {need} {unit}, and {target.name} has {limit}")
            raise error
    kernel.n_regs, kernel.n_spills = resources.record(kernel, target)
    kernel.n_max_threads = target.limits["threads"]
    kernel._run = functools.partial(_launch, kernel, target)


def _launch(kernel: Any, target: Target, *args: Any) -> None:
    __tracebackhide__ = True
    emulation.compiled = True
    emulation.compiled_for.add(re.sub(r"^sm(?=\d)", "sm_", kernel.metadata.arch))
    grid, function = args[:3], getattr(kernel.src, "fn", None)
    if target.vendor == "nvidia" and all(grid) and max(grid[1:]) > _MOST_PROGRAMS:
        limit = f"{target.name} has {_MOST_PROGRAMS} on the second and third axes"
        error = RuntimeError(f"{resources.label(kernel)} needs a grid of {grid}, and {limit}")
        setattr(error, REFUSED, str(error))
        raise error
    if scratch := getattr(kernel.metadata, "global_scratch_size", 0):  # as on the device, this needs set_allocator
        _allocation._allocator.get()(scratch, kernel.metadata.global_scratch_align, 0)
    if Tuning.trying or emulation.shortfall:
        return
    if function is None or function.is_gluon():
        emulation.unchecked("Triton's interpreter cannot run Gluon, or a kernel that was compiled from IR")
        return
    # After the grid come six arguments about streams and hooks.
    arguments = dict(zip(function.arg_names, args[9:], strict=True))
    _look_for_host_tensors(kernel.name, arguments)
    try:
        launch.interpret(function, grid, arguments, kernel.src.signature, kernel.metadata)
    except (OutOfBounds, AssertionError):
        raise
    except Uninterpretable as why:
        emulation.unchecked(str(why))
    except Exception as error:  # noqa: BLE001 - the compiler has accepted it, so Python's complaint is not about the kernel
        emulation.unchecked(f"Triton's interpreter fails on {kernel.name}: {first_line(describe(error))}")


def _look_for_host_tensors(kernel: str, arguments: Mapping[str, Any]) -> None:
    """Only a warning: where a tensor lives is followed from call to call, and can be lost."""
    for name, tensor in tensors_in(arguments) if "torch" in sys.modules else ():
        if not tensor.is_cuda and not tensor.is_pinned() and (kernel, name) not in _warned:
            _warned.add((kernel, name))
            emulation.warn(Kind.HOST_TENSOR, kernel, f"{name} is a CPU tensor, which a real device would refuse")


_warned: set[tuple[str, str]] = set()
