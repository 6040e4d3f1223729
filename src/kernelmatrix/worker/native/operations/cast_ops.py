"""Conversions between types, rounded and saturated as on a GPU."""

from __future__ import annotations

from collections.abc import Callable

from .. import c_types
from ..c_types import narrowed, signed, unsigned, widened, wrapped
from ..emitter import Emitter, Translation
from ..ir import Operation
from ..tiles import Tile, elementwise


def _float_to_integer(letter: str) -> Callable[[str, str, str], str]:
    """A GPU saturates, and takes NaN for 0. A narrower integer is cut from a signed one of 32 bits."""

    def convert(source: str, wanted: str, code: str) -> str:
        helper = f"{letter}{c_types.bits(wanted)}" if c_types.bits(wanted) >= 32 else "i32"
        return wrapped(wanted, f"km_saturate_{helper}({widened(source, code)})")

    return convert


def _reinterpret(source: str, wanted: str, code: str) -> str:
    return c_types.from_bits(wanted, c_types.to_bits(source, code))


# Each gives C for the conversion, from the source type, the wanted type and the operand.
_CASTS: dict[str, Callable[[str, str, str], str]] = {
    "arith.bitcast": _reinterpret,
    "arith.extsi": lambda source, wanted, code: wrapped(wanted, signed(source, code)),
    "arith.extui": lambda source, wanted, code: wrapped(wanted, unsigned(source, code)),
    "arith.fptosi": _float_to_integer("i"),
    "arith.fptoui": _float_to_integer("u"),
    "arith.sitofp": lambda source, wanted, code: narrowed(wanted, signed(source, code)),
    "arith.trunci": lambda _, wanted, code: wrapped(wanted, code),
    "arith.uitofp": lambda source, wanted, code: narrowed(wanted, unsigned(source, code)),
    "tt.bitcast": _reinterpret,
    "tt.int_to_ptr": lambda _, __, code: f"km_pointer({code})",
    "tt.ptr_to_int": lambda _, __, code: f"km_address({code})",
}


def _cast(_: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    source, wanted, convert = operands[0].element, operation.type.element, _CASTS[operation.name]
    # A narrow integer may wrap twice in one row, and then the row's ends do not show it.
    stays_linear = {source, wanted} <= {"i32", "i64", "ptr"}
    forms = operands[0].forms if stays_linear else None
    return elementwise(operation.type, operands, lambda code: convert(source, wanted, code), forms=forms)


def _float_to_float(_: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    source, wanted = operands[0].element, operation.type.element
    towards_zero = operation.attribute("rounding") == "rtz"

    def convert(code: str) -> str:
        return narrowed(wanted, widened(source, code), towards_zero=towards_zero)

    return elementwise(operation.type, operands, convert, cost=2 if wanted == "f32" else 5)


TRANSLATIONS: dict[str, Translation] = {
    **dict.fromkeys(_CASTS, _cast),
    **dict.fromkeys(["arith.extf", "arith.truncf", "tt.fp_to_fp"], _float_to_float),
}
