"""Note that a test draws random numbers on the emulated device, and let the user draw other ones.

They come from the CPU's generator, so a seed gives other values than on the device. A tolerance may depend on that.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import torch

from ..emulation_state import RANDOM_STREAM_VARIABLE, emulation

_RANDOM_FUNCTIONS = {
    "bernoulli",
    "dropout",
    "exponential",
    "multinomial",
    "normal",
    "rand",
    "randint",
    "randn",
    "randperm",
    "random",
    "uniform",
}


def note_if_random(name: str, kwargs: Mapping[str, Any]) -> None:
    """Before a call for the device: if it draws random numbers, skip as many as the user's variable says."""
    if name.removesuffix("_like").removesuffix("_") not in _RANDOM_FUNCTIONS:
        return
    emulation.has_drawn_random_numbers = True
    if stream := os.environ.get(RANDOM_STREAM_VARIABLE):
        if not stream.isdecimal() or len(stream) > 6:
            raise ValueError(f"{RANDOM_STREAM_VARIABLE} should be a number under a million, not {stream!r}")
        torch.rand(int(stream), generator=kwargs.get("generator"), device="cpu")
