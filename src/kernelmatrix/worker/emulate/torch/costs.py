"""Charge torch's work on the emulated device to the test's budgets for time and memory."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..emulation_state import emulation
from . import placement

# Estimates of torch's costs on the CPU.
_SECONDS_PER_CALL = 20e-6
_SECONDS_PER_BYTE = 1e-9
_SECONDS_PER_MULTIPLY_ADD = 2e-11

# The functions that make a tensor from a shape. `new_zeros`, `zeros_like` and so on count too.
_FACTORIES = {"empty", "empty_strided", "zeros", "ones", "full", "rand", "randn", "randint"}
_PYTHON_ITEM_SIZES = {bool: 1, int: 8, float: 8, complex: 16}  # torch takes these as a `dtype` too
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
    if size := requested_bytes(name, args, kwargs):
        emulation.check_memory(extra_bytes=size)
    elif name in _FIRST_MATRIX_INDEX:
        matrices = inputs[_FIRST_MATRIX_INDEX[name] :]
        if len(matrices) >= 2:
            emulation.spend(_product_seconds(matrices[0], matrices[1]), f"torch's {name}")


def requested_bytes(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> int:
    """Return the size of the tensor that a call such as `zeros` or `empty_like` makes. For other calls, return 0."""
    if name.removeprefix("new_").removesuffix("_like") not in _FACTORIES:
        return 0
    model = next(placement.tensors_in(args[:1]), None)
    shape = _requested_shape(args, kwargs)
    if model is not None and name.endswith("_like"):
        shape = model.shape
    dtype = kwargs.get("dtype") or getattr(model, "dtype", None) or torch.get_default_dtype()
    item_size = _PYTHON_ITEM_SIZES.get(dtype) or getattr(dtype, "itemsize", 0)  # torch itself refuses any other
    return math.prod(size for size in shape if isinstance(size, int)) * item_size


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
        emulation.check_memory()


def _size_in_bytes(tensor: Any) -> Any:
    return tensor.numel() * tensor.element_size()


class _Allocation:
    """Counts a storage's bytes until it is freed. They are charged only to the test that made it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._memory = emulation.memory
        self._memory.dense_bytes += size

    def __del__(self) -> None:
        self._memory.dense_bytes -= self._size
