"""Make the interpreter reduce in a tree, as a GPU does.

The original reductions take one element at a time, so a sum of ones in bf16 stops growing at 256.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from triton.runtime import interpreter

from . import rewrite
from .floats import Array


def patch_interpreter() -> None:
    original_reduce = interpreter.ReduceOps.generic_reduce

    def generic_reduce(self: Any, tensors: Any) -> Any:
        try:
            return _reduce_in_tree(self, tensors)
        except rewrite.Branches:
            # The combining function branches on its values, so it can take only one pair at a time.
            return original_reduce(self, tensors)

    interpreter.ReduceOps.generic_reduce = generic_reduce
    interpreter.ReduceOps.sum = _sum
    interpreter.ScanOps.cumsum = _cumsum


def _sum(reduction: Any, tensor: Any) -> Any:
    total = np.sum(_data_to_sum(tensor), axis=reduction.axis, keepdims=reduction.keep_dims)
    return reduction.to_tensor(total, tensor.dtype)


def _cumsum(scan: Any, tensor: Any) -> list[Any]:
    totals = np.cumsum(_data_to_sum(tensor), axis=scan.axis)
    return [scan.to_tensor(totals, tensor.dtype)]


def _data_to_sum(tensor: Any) -> Array:
    """Return a tensor's data, with floats widened to float64."""
    if tensor.dtype.is_floating():
        return tensor.handle.data.astype(np.float64)
    return tensor.handle.data


def _reduce_in_tree(reduction: Any, tensors: Any) -> list[Any]:
    """Reduce in rounds that combine all pairs of neighbours at once. The sides of a block are powers of two."""
    shape = tensors[0].handle.data.shape
    dtypes = [tensor.dtype for tensor in tensors]

    def to_tensors(arrays: list[Array]) -> list[Any]:
        return [reduction.to_tensor(array, dtype) for array, dtype in zip(arrays, dtypes, strict=True)]

    arrays = [_with_axis_first(tensor.handle.data, reduction.axis) for tensor in tensors]
    while len(arrays[0]) > 1:
        evens = to_tensors([array[0::2] for array in arrays])
        odds = to_tensors([array[1::2] for array in arrays])
        combined = rewrite.python_function(reduction.combine_fn)(*evens, *odds)
        if not isinstance(combined, tuple):
            combined = (combined,)
        arrays = [np.broadcast_to(tensor.handle.data, evens[0].handle.data.shape) for tensor in combined]

    results = [array[0] for array in arrays]
    if reduction.keep_dims:
        results = [result.reshape(_shape_with_kept_dims(shape, reduction.axis)) for result in results]
    return to_tensors(results)


def _with_axis_first(data: Array, axis: int | None) -> Array:
    """Move the axis to the front. None stands for all axes, which become one."""
    if axis is None:
        return data.ravel()
    return np.moveaxis(data, axis, 0)


def _shape_with_kept_dims(shape: tuple[int, ...], axis: int | None) -> list[int]:
    """Return the shape with size 1 for every axis that is reduced."""
    if axis is None:
        return [1] * len(shape)
    sizes = list(shape)
    sizes[axis % len(shape)] = 1
    return sizes
