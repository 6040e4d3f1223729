"""Decide whether a torch call depends on the values in its tensors.

A kernel that was compiled but not interpreted leaves garbage in its outputs. The test can continue only for as long as
it does not depend on that garbage.
"""

from __future__ import annotations

from typing import Any

import torch

from ....model.text import first_line
from .placement import tensors_in

# These hand a tensor's values to Python.
_CONVERSIONS = {
    "item",
    "tolist",
    "numpy",
    "__array__",
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
    "__complex__",
    "__dlpack__",
}
_COMPARISONS = {"__contains__", "equal", "allclose", "is_nonzero", "_assert_async"}
# The values decide the shape of the result.
_SHAPED_BY_VALUES = {"nonzero", "unique", "masked_select", "argwhere", "unique_consecutive", "bincount"}
_READING_FUNCTIONS = _CONVERSIONS | _COMPARISONS | _SHAPED_BY_VALUES


def reads_values(name: str, args: tuple[Any, ...], inputs: list[Any]) -> bool:
    """Return whether this call lets its tensors' values, and not only their shapes, affect the test's Python code."""
    if name == "__get__":  # the read of a property, such as `.shape`
        return False
    # An integer scalar may be used as a size.
    if any(tensor.ndim == 0 and not tensor.is_floating_point() for tensor in inputs):
        return True
    if name == "__getitem__":  # a boolean mask decides the shape of the result
        return any(index.dtype == torch.bool for index in inputs[1:])
    if name == "repeat_interleave":  # if the repeats are a tensor
        return len(inputs) > 1 or len(args) == 1
    if name == "where":  # with one argument, it is `nonzero`
        return len(args) == 1
    return name in _READING_FUNCTIONS or name.startswith("to_sparse")


def fails_for_any_values(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], error: Exception) -> bool:
    """Return whether a call has failed because of shapes or types, and not because of garbage.

    That is the case if it fails in the same way on tensors of zeros and on tensors of ones.
    """
    for number in (0, 1):
        try:
            filled_args = _filled_with(args, number)
            filled_kwargs = {key: _filled_with(value, number) for key, value in kwargs.items()}
            function(*filled_args, **filled_kwargs)
        except Exception as new_error:  # noqa: BLE001 - it is only compared
            if first_line(str(new_error)) != first_line(str(error)):
                return False
        else:
            return False
    return True


def _filled_with(value: Any, number: int) -> Any:
    """Replace every tensor in a value with a similar tensor that is full of this number."""
    if isinstance(value, torch.Tensor):
        return torch.full_like(value, number)
    if isinstance(value, (tuple, list)) and list(tensors_in(value)):
        return tuple(_filled_with(item, number) for item in value)
    return value
