"""Autotune without timing anything: choose the first configuration that fits the target."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from triton.runtime import Autotuner

from ..emulation_state import emulation

# The autotuner expects this many times for a configuration: the median and two other quantiles.
_QUANTILE_COUNT = 3


class Tuning:
    """What the autotuner is doing at the moment."""

    # While this is set, a launch is checked against the target's limits, but is not interpreted.
    only_checking_fit = False


def patch_autotuner() -> None:
    original_bench = Autotuner._bench

    def bench(self: Any, *args: Any, **kwargs: Any) -> Any:
        # `nargs` is a new object for every launch, so it identifies the launch.
        has_chosen = vars(self).get("_settled_for") is self.nargs
        if has_chosen and not emulation.effort.all_configurations:
            return [math.inf] * _QUANTILE_COUNT
        times = original_bench(self, *args, **kwargs)  # infinite if the configuration does not fit
        if math.isfinite(times[0]):
            self._settled_for = self.nargs
        return times

    Autotuner._bench = bench
    Autotuner.do_bench = property(fget=lambda _: _try_configuration, fset=lambda *_: None)
    # Always tune and never use the disk cache, because a real device would trust a choice that it found there.
    Autotuner.check_disk_cache = lambda _self, _key, _configs, tune: bool(tune())


def _try_configuration(launch: Callable[[], None], **_: object) -> list[float]:
    """Launch once, and report a time of zero. All configurations that fit are then tied, and the first one wins."""
    Tuning.only_checking_fit = not emulation.effort.all_configurations
    try:
        launch()
    finally:
        Tuning.only_checking_fit = False
    return [0.0] * _QUANTILE_COUNT
