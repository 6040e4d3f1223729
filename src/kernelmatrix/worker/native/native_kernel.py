"""A kernel as native code, and one launch of it."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from pathlib import Path

from . import object_cache
from .launch_arguments import PackedArguments
from .runtime_types import Launch, LaunchEvent, Region, Report
from .translator import translate

_STACK_STEP = 16 << 20  # kernels whose stacks round up to the same size can share one


class NativeKernel:
    """A kernel that has been translated, compiled and loaded."""

    def __init__(self, ttir: str, cache: Path) -> None:
        self.translated = translate(ttir)
        self.runtime = object_cache.load_runtime(cache)
        self.function = ctypes.cast(object_cache.load_kernel(cache, self.translated.source).km_kernel, ctypes.c_void_p)
        self.stack_bytes = (2 * self.translated.stack_bytes // _STACK_STEP + 1) * _STACK_STEP


class NativeLaunch:
    """One launch, which runs in slices. Call `close` when it has ended, or to give up on it."""

    def __init__(self, kernel: NativeKernel, grid: Sequence[int], arguments: PackedArguments) -> None:
        self.kernel = kernel
        self.grid = grid
        self.program_count = math.prod(grid)
        self.arguments = arguments
        self._launch = Launch(
            kernel=kernel.function,
            words=(ctypes.c_int64 * len(arguments.words))(*arguments.words),
            regions=(Region * len(arguments.regions))(*arguments.regions),
            region_count=len(arguments.regions),
            grid=tuple(grid),
            stack_bytes=kernel.stack_bytes,
        )

    def run(self, work: int) -> tuple[LaunchEvent, int]:
        """Run for about this much work. Return why it stopped, and the work that it did."""
        self._launch.work_left = work
        event = LaunchEvent(self.kernel.runtime.km_run(ctypes.byref(self._launch)))
        return event, work - self._launch.work_left

    def close(self) -> None:
        self.kernel.runtime.km_release(ctypes.byref(self._launch))

    @property
    def started_programs(self) -> int:
        return int(self._launch.started)

    @property
    def fault(self) -> Report:
        fault: Report = self._launch.fault
        return fault

    @property
    def warnings(self) -> list[Report]:
        return list(self._launch.warnings[: self._launch.warning_count])
