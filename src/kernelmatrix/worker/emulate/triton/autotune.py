"""Autotuning with nothing to time: the first configuration that fits is chosen."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from triton.runtime import Autotuner

from ..emulation_state import emulation


class Tuning:
    """While this is set, a launch is only asked whether it fits."""

    trying = False


def without_timing() -> None:
    stock_bench = Autotuner._bench

    def bench(self: Any, *args: Any, **kwargs: Any) -> Any:
        # `nargs` is new for each launch.
        if vars(self).get("_settled_for") is self.nargs and not emulation.effort.all_configurations:
            return [math.inf] * 3
        times = stock_bench(self, *args, **kwargs)  # infinite, if it does not fit
        if math.isfinite(times[0]):
            self._settled_for = self.nargs
        return times

    Autotuner._bench = bench
    Autotuner.do_bench = property(lambda _: _try, lambda *_: None)
    # A real device would trust a choice that was left on disk.
    Autotuner.check_disk_cache = lambda _self, _key, _configs, tune: bool(tune())


def _try(launch: Callable[[], None], **_: object) -> list[float]:
    """With every configuration that fits tied, the first wins."""
    Tuning.trying = not emulation.effort.all_configurations
    try:
        launch()
    finally:
        Tuning.trying = False
    return [0.0] * 3
