"""The vendors' math libraries: NVIDIA's libdevice and AMD's ocml."""

from __future__ import annotations

import re

from .. import c_types
from ..emitter import Emitter, Translation
from ..ir import Operation, Unsupported
from ..tiles import Tile, elementwise

_IN_THE_C_LIBRARY = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp10 expm1 fabs fdim floor fma fmod
    hypot ilogb j0 j1 jn ldexp lgamma llrint llround log10 log1p log2 logb nearbyint nextafter pow remainder rint round
    scalbn sin sinh sqrt tan tgamma trunc y0 y1 yn
"""
# By the name without its vendor's prefix and its type. {f} ends the name of a C function for `float`.
_FUNCTIONS = {
    **{name: f"__builtin_{name}{{f}}({{all}})" for name in _IN_THE_C_LIBRARY.split()},
    **{name: f"km_{name}{{f}}({{0}})" for name in ("exp", "exp2", "log", "tanh")},
    "abs": "km_abs_i64({0})",
    "add_rn": "({0} + {1})",
    "clz": "km_leading_zeros((u32){0}, 32)",
    "clzll": "km_leading_zeros({0}, 64)",
    "cospi": "__builtin_cos(KM_PI * {0})",
    "cyl_bessel_i0": "km_bessel_i(0, {0})",
    "cyl_bessel_i1": "km_bessel_i(1, {0})",
    "div_rd": "km_divide{f}({all}, -1)",
    "div_rn": "({0} / {1})",
    "div_ru": "km_divide{f}({all}, 1)",
    "div_rz": "km_divide{f}({all}, 0)",
    "divide": "({0} / {1})",
    "erfcx": "km_erfcx({0})",
    "erfinv": "km_erfinv({0})",
    "ffs": "__builtin_ffs({0})",
    "ffsll": "__builtin_ffsll({0})",
    "finite": "__builtin_isfinite({0})",
    "float2int_rd": "km_saturate_i32(__builtin_floorf({0}))",
    "float2int_rn": "km_saturate_i32(__builtin_rintf({0}))",
    "float2int_ru": "km_saturate_i32(__builtin_ceilf({0}))",
    "float2int_rz": "km_saturate_i32({0})",
    "float_as_int": "km_bits_of_f32({0})",
    "float_as_uint": "km_bits_of_f32({0})",
    "fma_rn": "__builtin_fma{f}({all})",
    "fmaf_rn": "__builtin_fmaf({all})",
    "i0": "km_bessel_i(0, {0})",
    "i1": "km_bessel_i(1, {0})",
    "iabs": "km_abs_i64({0})",
    "int2float_rn": "{0}",
    "int_as_float": "km_f32_of_bits({0})",
    "isfinite": "__builtin_isfinite({0})",
    "isinf": "(__builtin_isinf({0}) != 0)",
    "isnan": "__builtin_isnan({0})",
    "llabs": "km_abs_i64({0})",
    "mul_rn": "({0} * {1})",
    "mulhi": "((i64){0} * {1} >> 32)",
    "normcdf": "(__builtin_erfc(-{0} / __builtin_sqrt(2)) / 2)",
    "popc": "__builtin_popcount({0})",
    "popcll": "__builtin_popcountll({0})",
    "powi": "__builtin_pow({all})",
    "pown": "__builtin_pow({all})",
    "rcbrt": "(1 / __builtin_cbrt({0}))",
    "rcp_rn": "(1 / {0})",
    "rhypot": "(1 / __builtin_hypot({all}))",
    "rsqrt": "(1 / __builtin_sqrt{f}({0}))",
    "rsqrt_rn": "(1 / __builtin_sqrt({0}))",
    "saturate": "km_minnumf(km_maxnumf({0}, 0), 1)",
    "signbit": "(__builtin_signbit({0}) != 0)",
    "sinpi": "__builtin_sin(KM_PI * {0})",
    "sqrt_rn": "__builtin_sqrt{f}({0})",
    "sub_rn": "({0} - {1})",
    "uint_as_float": "km_f32_of_bits({0})",
    "umul64hi": "km_multiply_high_u64({all})",
    "umulhi": "km_multiply_high_u32({all})",
}
_VENDOR_PARTS = re.compile(r"^__(nv|ocml|triton_hip)_(fast_)?|_f(16|32|64)$")


def _cost(template: str) -> int:
    """Return the work of one call, for the emulation budget."""
    if template.startswith(("km_bessel", "km_erf")):
        return 1000
    if template.startswith(("km_", "(")):
        return 12
    return 100


def _template(symbol: str) -> str:
    """Find a function by its symbol. NVIDIA marks the type with a letter, as in `__nv_erff` and `__nv_dadd_rn`."""
    name = _VENDOR_PARTS.sub("", symbol)
    without_suffix = re.sub(r"[fd]$", "", name)
    for candidate in (name, without_suffix, re.sub(r"^[fd]", "", name), re.sub(r"^[fd]", "", without_suffix)):
        if symbol != name and candidate in _FUNCTIONS:
            return _FUNCTIONS[candidate]
    raise Unsupported(f"the library function {symbol}")


def _call(_: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    template = _template(operation.string("symbol").decode(errors="replace"))
    element = operation.type.element
    suffix = "" if any(operand.element == "f64" for operand in operands) else "f"

    def call(*codes: str) -> str:
        arguments = [c_types.widened(operand.element, code) for operand, code in zip(operands, codes, strict=True)]
        code = template.format(*arguments, all=", ".join(arguments), f=suffix)
        return c_types.narrowed(element, code) if c_types.is_float(element) else c_types.wrapped(element, code)

    return elementwise(operation.type, operands, call, cost=_cost(template))


TRANSLATIONS: dict[str, Translation] = {"tt.extern_elementwise": _call}
