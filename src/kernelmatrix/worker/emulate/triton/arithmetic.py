"""Fix the interpreter's arithmetic, above all for bf16 and fp8.

The original interpreter computes on the raw bits of bf16, and rounds its casts wrongly.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter

from . import floats
from .floats import BFLOAT16, Array


def patch_interpreter() -> None:
    _store_bf16_as_numbers()
    _patch_casts()
    _accept_all_fp8_types()
    _patch_operations()


def _store_bf16_as_numbers() -> None:
    """Store bf16 in a bf16 dtype, so that numpy can do its arithmetic. fp8 has no arithmetic, and stays as bits."""
    original_get_np_dtype = interpreter._get_np_dtype
    # This is also a cache, because the original function builds its table again for every operation.
    numpy_dtypes = {"bf16": BFLOAT16}

    def get_np_dtype(dtype: Any) -> Any:
        name = dtype.scalar.name
        if name not in numpy_dtypes:
            numpy_dtypes[name] = original_get_np_dtype(dtype)
        return numpy_dtypes[name]

    def get_bf16(_builder: object, value: float) -> Any:
        return interpreter.TensorHandle(np.array([value], np.float32).astype(BFLOAT16), tl.bfloat16)

    interpreter._get_np_dtype = get_np_dtype
    interpreter.InterpreterBuilder.get_bf16 = get_bf16


def _patch_casts() -> None:
    original_convert_float = interpreter._convert_float

    def convert_float(data: Array, from_type: Any, to_type: Any, rounding: Any) -> Array:
        if from_type.name not in floats.DTYPES or to_type.name not in floats.DTYPES:
            return original_convert_float(data, from_type, to_type, rounding)  # only Triton has fp8e4b15
        towards_zero = rounding is not None and rounding == interpreter._ir.ROUNDING_MODE.RTZ
        return floats.narrow(floats.widen(data, from_type.name), to_type.name, towards_zero=towards_zero)

    def cast_with_rounding(_builder: object, source: Any, to_type: Any, rounding: Any) -> Any:
        bits = convert_float(source.data, source.dtype.scalar, to_type.scalar, rounding)
        return interpreter.TensorHandle(bits.view(interpreter._get_np_dtype(to_type)), to_type.scalar)

    interpreter._convert_float = convert_float
    builder = interpreter.InterpreterBuilder
    builder.cast_impl = _cast
    builder.create_fp_to_si = _cast_to_integer
    builder.create_fp_to_ui = _cast_to_integer
    builder.create_fp_to_fp = cast_with_rounding


def _cast(_builder: object, source: Any, to_type: Any) -> Any:
    return interpreter.TensorHandle(source.data.astype(interpreter._get_np_dtype(to_type)), to_type.scalar)


def _cast_to_integer(_builder: object, source: Any, to_type: Any) -> Any:
    """Cast floats as a GPU does: saturate, and turn NaN into 0. A narrow integer is the low bits of an int32."""
    dtype = interpreter._get_np_dtype(to_type)
    limits = np.iinfo(dtype if dtype.itemsize >= 4 else np.int32)
    values = np.nan_to_num(source.data.astype(np.float64), posinf=np.inf, neginf=-np.inf)
    integers = np.maximum(values, limits.min).astype(limits.dtype)
    saturated = np.where(values >= limits.max, limits.dtype.type(limits.max), integers)
    return interpreter.TensorHandle(saturated.astype(dtype), to_type.scalar)


def _accept_all_fp8_types() -> None:
    """Let every fp8 type through `dtype.to_ir`. The interpreters of older releases do not know the fnuz types."""
    original_patch_lang_core = interpreter._patch_lang_core

    def patch_lang_core(language: Any, scope: Any) -> None:
        original_patch_lang_core(language, scope)
        original_to_ir = language.dtype.to_ir

        def to_ir(dtype: Any, builder: Any) -> Any:
            if dtype.is_fp8():
                return dtype
            return original_to_ir(dtype, builder)

        scope.set_attr(language.dtype, "to_ir", to_ir)

    interpreter._patch_lang_core = patch_lang_core


def _patch_operations() -> None:
    builder = interpreter.InterpreterBuilder
    original_binary_op = builder.binary_op
    original_dot = builder.create_dot

    def binary_op(self: Any, left: Any, right: Any, operation: Any) -> Any:
        result = original_binary_op(self, left, right, operation)
        # The result of a comparison would keep its operands' type, and later be cast or broadcast as that type.
        if result.data.dtype == np.bool_:
            return interpreter.TensorHandle(result.data, tl.int1)
        return result

    def dot(self: Any, a: Any, b: Any, accumulator: Any, *options: Any) -> Any:
        result = original_dot(self, _widen_to_fp32(a), _widen_to_fp32(b), _widen_to_fp32(accumulator), *options)
        return interpreter.TensorHandle(result.data.astype(accumulator.data.dtype), accumulator.dtype.scalar)

    builder.binary_op = binary_op
    builder.create_dot = dot
    builder.create_fma = _fused_multiply_add
    # These ignore NaN on a GPU. In older releases of the interpreter, they do not.
    builder.create_minnumf = lambda self, left, right: self.binary_op(left, right, np.fmin)
    builder.create_maxnumf = lambda self, left, right: self.binary_op(left, right, np.fmax)


def _widen_to_fp32(operand: Any) -> Any:
    """Convert a float of less than 32 bits to fp32, and return any other operand unchanged."""
    dtype = operand.dtype.scalar
    if dtype.name not in floats.DTYPES or dtype.primitive_bitwidth >= 32:
        return operand
    return interpreter.TensorHandle(floats.widen(operand.data, dtype.name), tl.float32)


def _fused_multiply_add(_builder: object, x: Any, y: Any, z: Any) -> Any:
    product = x.data.astype(np.float64) * y.data.astype(np.float64)  # exact, unless the inputs are float64
    total = product + z.data.astype(np.float64)
    return interpreter.TensorHandle(total.astype(z.data.dtype), z.dtype.scalar)
