"""Running one launch of a compiled kernel with the native engine, within the test's budget."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import triton

from ....model.finding_kinds import Kind
from ....model.text import first_line
from ...native import object_cache
from ...native.launch_arguments import PackedArguments
from ...native.native_kernel import NativeKernel, NativeLaunch
from ...native.runtime_types import LaunchEvent
from ..emulation_state import emulation
from . import native_reports
from .errors import CannotRun
from .launch import without_torch_function_modes

# The engine counts its work in element-wise operations. This is what one takes on an ordinary core with AVX2.
_SECONDS_PER_WORK = 1e-10
_SECONDS_PER_LAUNCH = 1e-4
# After this much the launch returns to Python, which can then hear a signal and check the budget.
_WORK_PER_SLICE = 200_000_000
_MIN_PROGRAMS_TO_ESTIMATE = 4


@functools.cache
def is_available() -> bool:
    """Return whether this machine can build the engine's runtime. If it cannot, warn of that once."""
    if not object_cache.compiler():
        problem = "there is no C compiler"
    else:
        try:
            object_cache.load_runtime(_cache_folder())
            return True
        except (object_cache.CompilerFailed, OSError) as error:
            problem = f"the C compiler does not work ({first_line(str(error))})"
    advice = "install one, as with `apt-get install gcc libc6-dev`, or name one in CC"
    message = f"{problem}, so kernels ran in the interpreter, which is far slower and checks less; {advice}"
    emulation.warn(Kind.NO_COMPILER, "triton", message)
    return False


@functools.cache
def _cache_folder() -> Path:
    return Path(triton.knobs.cache.dir, "kernelmatrix-native")


def prepare(kernel: Any, grid: Sequence[int], arguments: Mapping[str, Any]) -> NativeLaunch:
    """Return a launch of a `CompiledKernel`, ready to run. Raise `Unsupported` for what the engine does not know."""
    native = _native_kernel(kernel)
    packed = PackedArguments(
        native.translated, check_races=math.prod(grid) > 1, check_views=emulation.effort.check_views
    )
    with without_torch_function_modes():
        packed.add_all(list(_runtime_arguments(kernel.src, arguments)))
    return NativeLaunch(native, grid, packed)


def run(name: str, launch: NativeLaunch) -> None:
    """Run a launch. Raise `CannotRun` if it gets stuck, or if the budget does not allow it."""
    __tracebackhide__ = True
    emulation.count_launch("triton")
    with contextlib.closing(launch):
        try:
            event = _run_within_budget(name, launch)
        finally:
            native_reports.report_warnings(name, launch)
        if event is not LaunchEvent.FINISHED:
            raise native_reports.error_for(event, name, launch)


def _native_kernel(kernel: Any) -> NativeKernel:
    native: NativeKernel | None = vars(kernel).get("_kernelmatrix_native")
    if native is None:
        native = kernel._kernelmatrix_native = NativeKernel(kernel.asm["ttir"], _cache_folder())
    return native


def _runtime_arguments(source: Any, arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the arguments that reach the compiled kernel. Tuples are flattened, and constants are left out."""

    def flatten(path: tuple[int, ...], name: str, declared: object, value: Any) -> Iterator[tuple[str, Any]]:
        if declared == "constexpr" or path in source.constants:
            return
        if isinstance(declared, tuple):
            for index, (item_type, item) in enumerate(zip(declared, value, strict=True)):
                yield from flatten((*path, index), f"{name}[{index}]", item_type, item)
        else:
            yield name, value

    for position, (name, value) in enumerate(arguments.items()):
        yield from flatten((position,), name, source.signature.get(name, "constexpr"), value)


def _run_within_budget(name: str, launch: NativeLaunch) -> LaunchEvent:
    """Run the launch to its end, or give up as soon as the programs so far show that the rest cannot fit."""
    spent_before = emulation.spent_seconds
    while True:
        started = launch.started_programs
        event, work = launch.run(_WORK_PER_SLICE)
        seconds = work * _SECONDS_PER_WORK + _SECONDS_PER_LAUNCH
        if event not in (LaunchEvent.FINISHED, LaunchEvent.PAUSED):
            return event
        if not emulation.can_afford(seconds):
            raise CannotRun(emulation.over_budget_message(name))
        emulation.spend(seconds, name)
        emulation.check_memory()
        if event is LaunchEvent.FINISHED:
            return event
        programs = launch.started_programs - started
        if programs and launch.started_programs >= _MIN_PROGRAMS_TO_ESTIMATE:
            rest = seconds / programs * (launch.program_count - launch.started_programs)
            if emulation.is_hopeless(emulation.spent_seconds - spent_before, rest):
                raise CannotRun(emulation.over_budget_message(name))
