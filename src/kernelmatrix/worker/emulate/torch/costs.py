"""Charge torch's work on the emulated device to the test's budgets for time and memory."""

from __future__ import annotations

import gc
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..emulation_state import emulation
from ..gpus import GIB
from . import placement

# Estimates of torch's costs on the CPU.
_SECONDS_PER_CALL = 20e-6
_SECONDS_PER_BYTE = 1e-9
_SECONDS_PER_MULTIPLY_ADD = 2e-11

# The limit for each worker. Real use can be twice this, because of torch's temporaries and gradients.
_MAX_DEVICE_BYTES = 2 * GIB

# The functions that make a tensor from a shape.
_FACTORIES = {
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
# For each matrix product, the index of its first matrix among its tensors. The second matrix follows it.
_FIRST_MATRIX_INDEX = {
    **dict.fromkeys(("matmul", "__matmul__", "mm", "bmm", "linear", "scaled_dot_product_attention", "_scaled_mm"), 0),
    **dict.fromkeys(("addmm", "addmm_", "baddbmm", "addbmm"), 1),
}
# These may read only a small part of their input.
_INDEXING = ("__getitem__", "__get__", "embedding", "index_select")


def charge_before_call(name: str, args: Sequence[Any], kwargs: Mapping[str, Any], inputs: Sequence[Any]) -> None:
    """Check a new tensor's memory, or charge a matrix product's time, before the call runs.

    These calls can cost far more than the size of their arguments, and cannot be stopped once they start.
    """
    if name in _FACTORIES:
        elements = math.prod(size for size in _requested_shape(args, kwargs) if isinstance(size, int))
        dtype = kwargs.get("dtype") or torch.get_default_dtype()
        _check_memory(extra_bytes=elements * dtype.itemsize)
    elif name in _FIRST_MATRIX_INDEX:
        matrices = inputs[_FIRST_MATRIX_INDEX[name] :]
        if len(matrices) >= 2:
            emulation.spend(_product_seconds(matrices[0], matrices[1]), f"torch's {name}")


def _requested_shape(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[Any]:
    """Return the shape in a call such as `zeros(size=(2, 3))`, `zeros((2, 3))` or `zeros(2, 3)`."""
    for value in (kwargs.get("size"), *args):
        if isinstance(value, (tuple, list)):
            return value
    return args


def _product_seconds(a: Any, b: Any) -> float:
    """Estimate how long the CPU takes for `a @ b`."""
    # The inner dimension and the batch are in both matrices, but count only once.
    inner_size = math.prod(a.shape[-1:])
    batch_size = min(math.prod(a.shape[:-2]), math.prod(b.shape[:-2]))
    products = 1
    if torch.is_grad_enabled() and (a.requires_grad or b.requires_grad):
        products = 3  # we will not see the two products of the backward pass
    multiply_adds: float = products * a.numel() * b.numel() / max(inner_size * batch_size, 1)
    return multiply_adds * _SECONDS_PER_MULTIPLY_ADD


def charge_after_call(name: str, inputs: Sequence[Any], new_tensors: Sequence[Any]) -> None:
    """Charge for a call's time, and for the memory that it has allocated. Views and queries are free."""
    is_in_place = name.endswith("_") and not name.endswith("__")
    if new_tensors or is_in_place:
        touched = new_tensors if name in _INDEXING else (*inputs, *new_tensors)
        largest = max(map(_size_in_bytes, touched), default=0)
        emulation.spend(_SECONDS_PER_CALL + largest * _SECONDS_PER_BYTE, f"torch's {name}")

    for tensor in new_tensors:
        # The storage owns the `_Allocation`, so both are freed together.
        vars(placement.storage_of(tensor)).setdefault("_kernelmatrix_bytes", _Allocation(_size_in_bytes(tensor)))
        _check_memory(extra_bytes=0)


def _size_in_bytes(tensor: Any) -> Any:
    return tensor.numel() * tensor.element_size()


class _Allocation:
    """Counts a storage's bytes until it is freed. They are charged only to the test that made it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._memory = emulation.memory
        self._memory.used_bytes += size

    def __del__(self) -> None:
        self._memory.used_bytes -= self._size


def _check_memory(extra_bytes: int) -> None:
    """Stop the test if it would hold too much of the device's memory, even after a garbage collection."""
    if emulation.memory.used_bytes + extra_bytes <= _MAX_DEVICE_BYTES:
        return
    gc.collect()
    if emulation.memory.used_bytes + extra_bytes > _MAX_DEVICE_BYTES:
        max_gib = _MAX_DEVICE_BYTES // GIB
        emulation.give_up(f"needs over {max_gib} GiB of the device's memory, which is too much to emulate")
