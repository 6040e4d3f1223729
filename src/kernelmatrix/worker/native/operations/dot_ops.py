"""Matrix products. The operands are widened here, and the runtime multiplies them."""

from __future__ import annotations

import math
import re
from dataclasses import replace

from .. import c_types
from ..emitter import Emitter, Translation
from ..ir import Operation, Type, Unsupported
from ..tiles import Index, Tile, elementwise, rearranged, with_position

# How a matrix unit reads a float32, by the precision that the kernel asks for. The others lose next to nothing.
_ROUNDINGS = {"tf32": "km_as_tf32", "bf16x3": "km_as_two_bf16"}
_EXACT_PRECISIONS = ("ieee", "tf32x3", "bf16x6")
_SCALED_FORMATS = {"e4m3": "f8E4M3FN", "e5m2": "f8E5M2", "bf16": "bf16", "fp16": "f16"}
_MULTIPLY_ADDS_PER_WORK = 3


def _dot(emitter: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    left, right, total = operands
    precision = operation.attribute("inputPrecision", "ieee")
    if left.element == "f32" and precision not in _EXACT_PRECISIONS:
        if precision not in _ROUNDINGS:
            raise Unsupported(f"the dot precision {precision}")
        left, right = (
            elementwise(tile.type, [tile], lambda code: f"{_ROUNDINGS[precision]}({code})") for tile in (left, right)
        )
    return _multiply(emitter, left, right, total)


def _multiply(emitter: Emitter, left: Tile, right: Tile, total: Tile) -> Tile:
    """Return `total + left @ right`. It is summed in 32 bits, or in 64 for float64."""
    element = total.element if total.element in ("i32", "f64") else "f32"
    *batch, rows, columns = total.shape
    inner = left.shape[-1]
    result = emitter.variable(Type(element, total.shape))
    with emitter.scope():
        arrays = ", ".join(emitter.array(_widened(tile, element)) for tile in (left, right, total))
        sizes = f"{math.prod(batch)}, {rows}, {columns}, {inner}"
        work = total.type.size * inner // _MULTIPLY_ADDS_PER_WORK
        emitter.write(f"km_dot_{element}({result.array}, {arrays}, {sizes});", work)
    if element == total.element:
        return result
    return elementwise(total.type, [result], lambda code: c_types.narrowed(total.element, code))


def _widened(tile: Tile, element: str) -> Tile:
    if tile.element == element:
        return tile
    return elementwise(replace(tile.type, element=element), [tile], lambda code: c_types.widened(tile.element, code))


def _scaled_dot(emitter: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    left_text, right_text = operation.text.split(",")[:2]
    remaining = iter(operands)
    left, left_scales = next(remaining), next(remaining) if re.search(r"\sscale\s", left_text) else None
    right, right_scales = next(remaining), next(remaining) if re.search(r"\sscale\s", right_text) else None
    last = len(left.shape) - 1
    left = _scaled(_decoded(operation, "lhs", left, inner_axis=last), left_scales, inner_axis=last)
    right = _scaled(_decoded(operation, "rhs", right, inner_axis=last - 1), right_scales, inner_axis=last - 1)
    return _multiply(emitter, left, right, next(remaining))


def _other_axis(tile: Tile, axis: int) -> int:
    """Return the other one of a matrix's two axes, which are the tensor's last."""
    return 2 * len(tile.shape) - 3 - axis


def _decoded(operation: Operation, side: str, tile: Tile, inner_axis: int) -> Tile:
    """Return one operand of a scaled product as float32. A byte holds two e2m1 numbers, the first in its low bits."""
    data_format = operation.attribute(side)
    if data_format in _SCALED_FORMATS:
        return _widened(replace(tile, type=Type(_SCALED_FORMATS[data_format], tile.shape)), "f32")
    if data_format != "e2m1":
        raise Unsupported(f"a scaled dot of {data_format}")
    axis = inner_axis if operation.attribute(f"{side}_k_pack", "true") == "true" else _other_axis(tile, inner_axis)

    def at(index: Index) -> str:
        byte = tile.at(with_position(index, axis, f"({index[axis]} / 2)"))
        return f"km_from_e2m1({byte} >> {index[axis]} % 2 * 4)"

    shape = (*tile.shape[:axis], 2 * tile.shape[axis], *tile.shape[axis + 1 :])
    return replace(rearranged(Type("f32", shape), [tile], at), cost=tile.cost + 10)


def _scaled(tile: Tile, scales: Tile | None, inner_axis: int) -> Tile:
    """Multiply each group along the inner axis by its scale. On either side, the scales' last axis is the inner one."""
    if scales is None:
        return tile
    group, outer_axis = tile.shape[inner_axis] // scales.shape[-1], _other_axis(tile, inner_axis)

    def at(index: Index) -> str:
        scale = scales.at([*index[:-2], index[outer_axis], f"({index[inner_axis]} / {group})"])
        if c_types.is_float(scales.element):
            return f"({tile.at(index)} * {c_types.widened(scales.element, scale)})"
        return f"({tile.at(index)} * km_from_e8m0({scale}))"

    return replace(rearranged(tile.type, [tile, scales], at), cost=tile.cost + 10)


TRANSLATIONS: dict[str, Translation] = {"tt.dot": _dot, "tt.dot_scaled": _scaled_dot}
