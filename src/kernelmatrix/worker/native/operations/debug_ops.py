"""Assertions, assumptions, prints and barriers."""

from __future__ import annotations

from .. import c_types
from ..emitter import Emitter, Translation
from ..ir import Operation
from ..tiles import Index, Tile


def _assert(emitter: Emitter, operation: Operation, operands: list[Tile]) -> None:
    """Triton leaves an assertion in the kernel only when it is debugging."""
    site = emitter.site(operation)
    with emitter.loops(operands[0].shape) as index:
        emitter.write(f"if (!{operands[0].at(index)}) km_fail_assertion(launch, {site});", 10)


def _assume(emitter: Emitter, operation: Operation, operands: list[Tile]) -> None:
    emitter.write(f"if (KM_RARELY(!{operands[0].scalar})) km_false_assumption(launch, {emitter.site(operation)});")


def _print(emitter: Emitter, operation: Operation, operands: list[Tile]) -> None:
    """Print a line for each element, in the form that a GPU does."""
    prefix = c_types.string_literal(operation.string())
    if not operands:
        emitter.write(f'km_print("pid (%d, %d, %d)%s\\n", x, y, z, {prefix});', 10_000)
    for number, (operand, is_signed) in enumerate(zip(operands, operation.integers("isSigned"), strict=True)):
        with emitter.loops(operand.shape) as index:
            conversion, value = _printed(operand, index, bool(is_signed), operation.attribute("hex") == "true")
            label = f"(operand {number}) " if len(operands) > 1 else ""
            line = f"pid (%d, %d, %d) idx ({', '.join(['%d'] * len(index))})%s{label}{conversion}"
            emitter.write(f'km_print("{line}\\n", {", ".join(["x", "y", "z", *index, prefix, value])});', 10_000)


def _printed(tile: Tile, index: Index, is_signed: bool, in_hex: bool) -> tuple[str, str]:
    """Return the conversion for `printf`, and its argument."""
    element, code = tile.element, tile.at(index)
    if element == "ptr":
        return "0x%llx", f"km_address({code})"
    if in_hex:
        bits = c_types.unsigned(element, c_types.to_bits(element, code))
        return f"0x%0{2 * c_types.byte_size(element)}llx", f"(u64){bits}"
    if c_types.is_float(element):
        return "%f", f"(double){c_types.widened(element, code)}"
    if is_signed:
        return "%lld", f"(i64){code}"
    return "%llu", f"(u64){c_types.unsigned(element, code)}"


def _barrier(*_: object) -> None:
    """A program's threads run as one here, so they have nothing to wait for."""


TRANSLATIONS: dict[str, Translation] = {
    "gpu.barrier": _barrier,
    "llvm.intr.assume": _assume,
    "tt.assert": _assert,
    "tt.print": _print,
    "ttg.barrier": _barrier,
    "ttg.local_barrier": _barrier,
}
