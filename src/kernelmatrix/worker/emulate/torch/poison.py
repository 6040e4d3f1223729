"""Fill the memory of `torch.empty` on the emulated device, so that using it before a write shows every time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from . import placement

FACTORIES = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}


def fill_if_uninitialised(function_name: str, new_tensors: Sequence[Any]) -> None:
    if function_name not in FACTORIES:
        return
    for tensor in new_tensors:
        storage = placement.storage_of(tensor)
        if isinstance(storage, torch.UntypedStorage) and storage.device.type == "cpu":  # a fake tensor's is not
            storage.fill_(byte_for(tensor.dtype))


def byte_for(dtype: Any) -> int:
    """Return the byte that makes every float NaN, and every integer too large to be an index or a count."""
    if dtype == torch.bool:
        return 1
    if str(dtype).endswith("fnuz"):
        return 0x80
    if dtype.is_floating_point or dtype.is_complex:
        return 0xFF
    return 0x7F
