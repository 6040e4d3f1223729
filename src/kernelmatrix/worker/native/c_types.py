"""How TTIR's element types are held in C.

An integer is signed, and an operation casts it where it means unsigned. A float of under 32 bits is held as its bits,
and is widened for each operation. A pointer is a 64-bit integer that also says which argument it came from.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

from .ir import Unsupported


class _Element(NamedTuple):
    c_type: str
    bits: int


_ELEMENTS = {
    "i1": _Element("u8", 1),
    "i8": _Element("i8", 8),
    "i16": _Element("i16", 16),
    "i32": _Element("i32", 32),
    "i64": _Element("i64", 64),
    "ptr": _Element("i64", 64),
    "f8E4M3FN": _Element("u8", 8),
    "f8E5M2": _Element("u8", 8),
    "f8E4M3FNUZ": _Element("u8", 8),
    "f8E5M2FNUZ": _Element("u8", 8),
    "f16": _Element("u16", 16),
    "bf16": _Element("u16", 16),
    "f32": _Element("float", 32),
    "f64": _Element("double", 64),
}


def _look_up(element: str) -> _Element:
    if element not in _ELEMENTS:
        raise Unsupported(f"the type {element}")
    return _ELEMENTS[element]


def c_type(element: str) -> str:
    return _look_up(element).c_type


def bits(element: str) -> int:
    return _look_up(element).bits


def byte_size(element: str) -> int:
    return max(bits(element) // 8, 1)


def is_float(element: str) -> bool:
    return element.startswith(("f", "bf"))


def _is_narrow_float(element: str) -> bool:
    return is_float(element) and bits(element) < 32


def math_suffix(element: str) -> str:
    """Return the end of the name of a C math function for this type, as in `expf`."""
    return "" if element == "f64" else "f"


def widened(element: str, code: str) -> str:
    """Return C for the value of a float, as a `float` or a `double`."""
    if _is_narrow_float(element):
        return f"km_from_{element}({code})"
    return code


def narrowed(element: str, code: str, *, towards_zero: bool = False) -> str:
    """Return C that rounds a number to a float type."""
    if _is_narrow_float(element):
        return f"km_to_{element}({code}, {int(towards_zero)})"
    if towards_zero and element == "f32":
        return f"km_to_f32_towards_zero({code})"
    return f"(({c_type(element)}){code})"


def signed(element: str, code: str) -> str:
    """Return C for an integer's value as a signed number. For one bit, true is -1."""
    return f"(-{code})" if element == "i1" else code


def unsigned(element: str, code: str) -> str:
    return f"((u{max(bits(element), 8)}){code})"


def wrapped(element: str, code: str) -> str:
    """Return C that cuts a number to the width of an integer type."""
    if element == "i1":
        return f"(({code}) & 1)"
    return f"(({c_type(element)})({code}))"


def to_bits(element: str, code: str) -> str:
    """Return C for the bits of a value, as an integer."""
    return f"km_bits_of_{element}({code})" if element in ("f32", "f64") else code


def from_bits(element: str, code: str) -> str:
    if element in ("f32", "f64"):
        return f"km_{element}_of_bits({code})"
    return wrapped(element, code)


def literal(element: str, text: str) -> str:
    """Return C for a constant, as MLIR prints it. A float in hex is its bits."""
    if text in ("true", "false"):
        return str(int(text == "true"))
    if not is_float(element) or text.startswith("0x"):
        return from_bits(element, f"{int(text, 0) % (1 << 64)}ULL")
    (double_bits,) = struct.unpack("Q", struct.pack("d", float(text)))
    return narrowed(element, from_bits("f64", f"{double_bits}ULL"))


def string_literal(text: bytes) -> str:
    """Return a C string. Every byte is escaped, so that a kernel's text can never become code."""
    return '"' + "".join(f"\\{byte:03o}" for byte in text) + '"'
