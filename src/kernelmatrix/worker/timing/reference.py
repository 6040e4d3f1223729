"""Check a benchmark's answer against a reference. The arrays may come from torch, JAX or NumPy."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import pytest

from ...model.declared import dtype_name
from ..device import frameworks

# Just enough to tell a wrong kernel from a right one. Tight bounds are the job of the tests.
_DEFAULT_TOLERANCES = {
    "float64": 1e-7,
    "float32": 1e-3,
    "float16": 1e-2,
    "bfloat16": 5e-2,
    "complex128": 1e-7,
    "complex64": 1e-3,
}
_FP8_TOLERANCE = 0.25
_FLOAT32_BYTES = 4


def copy_arrays(value: Any) -> Any:
    """Return a copy of an array, or of a mapping, tuple or list of arrays. Other values are not copied."""
    if isinstance(value, Mapping):
        return {key: copy_arrays(element) for key, element in value.items()}
    if isinstance(value, (tuple, list)):
        return [copy_arrays(element) for element in value]
    if not hasattr(value, "shape"):
        return value
    if hasattr(value, "clone"):
        return value.clone()
    return value.copy()


def check_answer(actual: Any, expected: Any, rtol: float | None, atol: float | None) -> None:
    """Raise AssertionError unless the two are close. Mappings, tuples and lists are compared element by element."""
    __tracebackhide__ = True
    if isinstance(actual, Mapping) and isinstance(expected, Mapping) and actual.keys() == expected.keys():
        expected = [expected[key] for key in actual]
        actual = list(actual.values())
    if isinstance(actual, (tuple, list)) and isinstance(expected, (tuple, list)) and len(actual) == len(expected):
        for actual_element, expected_element in zip(actual, expected, strict=True):
            check_answer(actual_element, expected_element, rtol, atol)
        return

    default = _default_tolerance(actual)
    relative = default if rtol is None else rtol
    absolute = default if atol is None else atol
    if hasattr(actual, "shape"):
        # A fixed `atol` would accept zeros for a softmax, so the default scales with the reference's values.
        _check_array(actual, expected, relative, absolute, scale_atol=atol is None)
    else:
        _check_scalar(actual, expected, relative, absolute)


def _default_tolerance(value: Any) -> float:
    """Return the tolerance for this value's dtype. It is 0 for exact types, such as integers."""
    python_dtype = "float64" if isinstance(value, float) else ""
    name = dtype_name(getattr(value, "dtype", python_dtype))
    if name.startswith("float8"):
        return _FP8_TOLERANCE
    return _DEFAULT_TOLERANCES.get(name, 0.0)


def _check_scalar(actual: Any, expected: Any, rtol: float, atol: float) -> None:
    __tracebackhide__ = True
    accepted = expected
    if isinstance(actual, float):
        accepted = pytest.approx(expected, rel=rtol, abs=atol)
    if actual != accepted:
        raise AssertionError(f"it gives {actual!r}, and its reference gives {expected!r}")


def _check_array(actual: Any, expected: Any, rtol: float, atol: float, *, scale_atol: bool) -> None:
    __tracebackhide__ = True
    torch = frameworks.imported_module("torch")
    if torch is not None and isinstance(actual, torch.Tensor):
        expected = torch.as_tensor(expected, device=actual.device)
        actual = _to_wide_tensor(actual)
        expected = _to_wide_tensor(expected)
    else:
        actual = _to_wide_numpy_array(actual)
        expected = _to_wide_numpy_array(expected)
    if actual.shape != expected.shape:
        raise AssertionError(
            f"it gives the shape {tuple(actual.shape)}, and its reference gives {tuple(expected.shape)}"
        )

    is_finite = abs(expected) < math.inf
    if scale_atol:
        magnitudes = abs(expected[is_finite])
        atol *= float(magnitudes.sum()) / max(len(magnitudes), 1)
    within_tolerance = abs(actual - expected) <= atol + rtol * abs(expected)
    is_wrong = ~((within_tolerance & is_finite) | (actual == expected))

    wrong_count = int(is_wrong.sum())
    if wrong_count:
        first_actual = actual[is_wrong][0].item()
        first_expected = expected[is_wrong][0].item()
        bounds = f"rtol={rtol:g}, atol={atol:.3g}"
        raise AssertionError(
            f"{wrong_count:,} elements differ from its reference ({bounds}), "
            f"as {first_actual:g} from {first_expected:g}"
        )


def _to_wide_tensor(tensor: Any) -> Any:
    """Detach a tensor, and convert it to float32 if its type is narrower than that."""
    tensor = tensor.detach()
    if tensor.element_size() < _FLOAT32_BYTES:
        return tensor.float()
    return tensor


def _to_wide_numpy_array(value: Any) -> Any:
    """Convert a value to a NumPy array of float64 or complex128."""
    import numpy as np

    return np.asarray(value).astype(complex if np.iscomplexobj(value) else float)
