"""Charging torch's work on the emulated device to the test's budget."""

from __future__ import annotations

import gc
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..emulation_state import emulation
from . import placement

_CALL_SECONDS = 20e-6
_BYTE_SECONDS = 1e-9
_MULTIPLY_ADD_SECONDS = 2e-11
_MOST_BYTES = 2 << 30  # in each worker, and torch's temporaries and gradients can be as much again

_SIZED = {
    "empty",
    "zeros",
    "ones",
    "full",
    "rand",
    "randn",
    "randint",
    "new_empty",
    "new_zeros",
    "new_ones",
    "new_full",
}
# Where the two matrices are among the tensors.
_PRODUCTS = {
    **dict.fromkeys(("matmul", "__matmul__", "mm", "bmm", "linear", "scaled_dot_product_attention", "_scaled_mm"), 0),
    **dict.fromkeys(("addmm", "addmm_", "baddbmm", "addbmm"), 1),
}


def before(name: str, args: Sequence[Any], kwargs: Mapping[str, Any], inputs: Sequence[Any]) -> None:
    """For the calls that can be far larger than their arguments, and cannot be stopped once they start."""
    if name in _SIZED:
        lists = (each for each in (kwargs.get("size"), *args) if isinstance(each, (tuple, list)))
        shape = next(lists, args)
        elements = math.prod(each for each in shape if isinstance(each, int))
        _make_room(elements * (kwargs.get("dtype") or torch.get_default_dtype()).itemsize)
    elif name in _PRODUCTS and len(inputs) >= _PRODUCTS[name] + 2:
        a, b = inputs[_PRODUCTS[name] :][:2]
        in_both = math.prod(a.shape[-1:]) * min(math.prod(a.shape[:-2]), math.prod(b.shape[:-2]))
        passes = 3 if torch.is_grad_enabled() and (a.requires_grad or b.requires_grad) else 1  # backward is unseen
        emulation.spend(passes * a.numel() * b.numel() / max(in_both, 1) * _MULTIPLY_ADD_SECONDS, f"torch's {name}")


def after(name: str, inputs: Sequence[Any], new: Sequence[Any]) -> None:
    """A view or a question is free."""
    in_place = name.endswith("_") and not name.endswith("__")
    if new or in_place:
        # Not indexing's input, of which little may be read.
        touched = new if name in ("__getitem__", "__get__", "embedding", "index_select") else (*inputs, *new)
        size = max((each.numel() * each.element_size() for each in touched), default=0)
        emulation.spend(_CALL_SECONDS + size * _BYTE_SECONDS, f"torch's {name}")
    for tensor in new:
        vars(placement.owner(tensor)).setdefault("_kernelmatrix_bytes", _Held(tensor.numel() * tensor.element_size()))
        _make_room(0)


class _Held:
    """Lives as long as a storage does. It counts against the test that made it, and no later one."""

    def __init__(self, size: int) -> None:
        self._size, self._ledger = size, emulation.held
        self._ledger[0] += size

    def __del__(self) -> None:
        self._ledger[0] -= self._size


def _make_room(size: int) -> None:
    if emulation.held[0] + size > _MOST_BYTES:
        gc.collect()
    if emulation.held[0] + size > _MOST_BYTES:
        emulation.too_large(f"needs over {_MOST_BYTES >> 30} GiB of the device's memory, which is too much to emulate")
