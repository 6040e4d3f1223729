"""Reductions, scans, and the other operations that run a region or a count over a tensor's elements.

Both go in a tree, as on a GPU, so that a long sum of 16-bit floats does not stall. Every length is a power of two.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from .. import c_types
from ..emitter import Emitter, Translation
from ..ir import Operation, Unsupported
from ..tiles import Index, Tile, rearranged, uniform, with_position
from .control_ops import run_function


def _scalars(emitter: Emitter, tiles: Sequence[Tile], elements: Sequence[str]) -> list[Tile]:
    pairs = zip(tiles, elements, strict=True)
    return [emitter.computed(uniform(replace(tile.type, shape=()), element)) for tile, element in pairs]


def _combine(emitter: Emitter, operation: Operation, arrays: Sequence[Tile], left: str, right: str, to: str) -> None:
    """Run the combiner on two places in the arrays, and put its results in a third."""
    elements = [f"{array.array}[{place}]" for place in (left, right) for array in arrays]
    results = run_function(emitter, operation, _scalars(emitter, [*arrays, *arrays], elements))
    for array, result in zip(arrays, results, strict=True):
        emitter.write(f"{array.array}[{to}] = {result.scalar};")


def _reduce(emitter: Emitter, operation: Operation, operands: list[Tile]) -> list[Tile]:
    axis, shape = int(operation.attribute("axis")), operands[0].shape
    outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    arrays = [emitter.copy(operand) for operand in operands]
    half, lane = emitter.name("half"), emitter.name("lane")
    # Each level folds the second half of the axis onto the first.
    with (
        emitter.scope(f"for (int {half} = {length // 2 * inner}; {half} >= {inner}; {half} /= 2)"),
        emitter.loops([outer]) as (row,),
        emitter.scope(f"KM_INDEPENDENT for (int {lane} = 0; {lane} < {half}; {lane}++)", length * inner // 4 + 2),
    ):
        first = f"{row} * {length * inner} + {lane}"
        _combine(emitter, operation, arrays, first, f"{first} + {half}", first)

    def result(array: Tile) -> Tile:
        result_type = replace(array.type, shape=operation.type.shape)
        return emitter.copy(
            rearranged(result_type, [array], lambda index: array.at([*index[:axis], "0", *index[axis:]]))
        )

    return [result(array) for array in arrays]


def _scan(emitter: Emitter, operation: Operation, operands: list[Tile]) -> list[Tile]:
    axis, shape = int(operation.attribute("axis")), operands[0].shape
    length, inner = shape[axis], math.prod(shape[axis + 1 :])
    is_reversed = operation.attribute("reverse") == "true"
    arrays = [emitter.copy(_flipped(operand, axis) if is_reversed else operand) for operand in operands]
    half, start, step = emitter.name("half"), emitter.name("start"), emitter.name("step")
    size = operands[0].type.size
    # Each level joins neighbouring runs: the first run's total goes into every element of the second.
    with (
        emitter.scope(f"for (int {half} = {inner}; {half} < {length * inner}; {half} *= 2)", length.bit_length()),
        emitter.scope(f"for (int {start} = {half}; {start} < {size}; {start} += 2 * {half})"),
        emitter.scope(f"for (int {step} = 0; {step} < {half}; {step} += {inner})", size // inner // 2 + 2),
        emitter.loops([inner]) as (lane,),
    ):
        place = f"{start} + {step} + {lane}"
        _combine(emitter, operation, arrays, f"{start} - {inner} + {lane}", place, place)
    return [emitter.copy(_flipped(array, axis)) if is_reversed else array for array in arrays]


def _flipped(tile: Tile, axis: int) -> Tile:
    def at(index: Index) -> str:
        return tile.at(with_position(index, axis, f"({tile.shape[axis] - 1} - {index[axis]})"))

    return rearranged(tile.type, [tile], at)


def _map(emitter: Emitter, operation: Operation, operands: list[Tile]) -> list[Tile]:
    if operation.attribute("pack") != "1":
        raise Unsupported("tl.map_elementwise with `pack` above 1")
    results = [emitter.variable(result.type) for result in operation.results]
    with emitter.loops(operation.type.shape) as index:
        arguments = _scalars(emitter, operands, [operand.at(index) for operand in operands])
        for result, value in zip(results, run_function(emitter, operation, arguments), strict=True):
            emitter.write(f"{result.at(index)} = {value.scalar};")
    return results


def _histogram(emitter: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    values, *mask = operands
    counts = emitter.copy(uniform(operation.type, "0"))
    with emitter.loops(values.shape) as index:
        is_on = mask[0].at(index) if mask else "1"
        emitter.write(f"u64 bin = {c_types.unsigned(values.element, values.at(index))};")
        emitter.write(f"if ({is_on} && bin < {operation.type.size}) {counts.array}[bin]++;", 10)
    return counts


TRANSLATIONS: dict[str, Translation] = {
    "tt.histogram": _histogram,
    "tt.map_elementwise": _map,
    "tt.reduce": _reduce,
    "tt.scan": _scan,
}
