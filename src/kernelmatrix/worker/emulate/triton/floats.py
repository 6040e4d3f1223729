"""Convert between float types, and round as a GPU does."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

Array = Any

# The numpy dtype for each of Triton's type names.
DTYPES = {
    "fp8e4nv": np.dtype(ml_dtypes.float8_e4m3fn),
    "fp8e5": np.dtype(ml_dtypes.float8_e5m2),
    "fp8e4b8": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "fp8e5b16": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "fp16": np.dtype(np.float16),
    "fp32": np.dtype(np.float32),
    "fp64": np.dtype(np.float64),
}
BFLOAT16 = DTYPES["bf16"]

# The fnuz types use the bits of negative zero for NaN.
_FNUZ_NAN_BITS = 0x80


def widen(data: Array, type_name: str) -> Array:
    """Return the exact values of an array as float32 or float64. The array holds the named type, or its bits."""
    wide_dtype = np.float64 if type_name == "fp64" else np.float32
    return np.asarray(data).view(DTYPES[type_name]).astype(wide_dtype)


def narrow(values: Array, type_name: str, *, towards_zero: bool) -> Array:
    """Round the values to the named type, and return their bits."""
    dtype = DTYPES[type_name]
    if dtype.itemsize == 1:
        # GPUs saturate fp8, where numpy would give NaN or infinity.
        largest = float(ml_dtypes.finfo(dtype).max)
        values = np.clip(values, -largest, largest)
    rounded = values.astype(dtype)
    bits = rounded.view(f"u{dtype.itemsize}")
    if not towards_zero:
        return bits

    # A float is a sign and a magnitude, so subtracting 1 from its bits moves it one step towards zero.
    rounded_away = np.abs(rounded.astype(values.dtype)) > np.abs(values)
    bits = bits - rounded_away.astype(bits.dtype)
    if "fnuz" in dtype.name:
        bits = np.where(rounded_away & (bits == _FNUZ_NAN_BITS), bits.dtype.type(0), bits)
    return bits
