"""Tensor descriptors. Each access becomes pointers and a mask, as Triton makes it on a GPU that has no TMA.

Block pointers need nothing here: Triton has rewritten them before it prints the TTIR.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from .. import c_types
from ..emitter import Emitter, Translation
from ..ir import Operation, Type
from ..tiles import Form, Index, Tile, rearranged, uniform
from . import memory_ops

_PAD_WITH_NAN = "2"


class _Access:
    """The elements that one operation reaches through a descriptor.

    `coordinates` gives the position in the whole tensor of the element at an index of the block.
    """

    def __init__(self, descriptor: Tile, block: Type, coordinates: Callable[[Index], Index]) -> None:
        rank, size = (descriptor.type.size - 2) // 2, c_types.byte_size(block.element)
        base, *words, self.pads_with_nan = [descriptor.at([str(word)]) for word in range(descriptor.type.size)]
        lengths, strides = words[:rank], words[rank:]

        def pointer(index: Index) -> str:
            terms = [f"{position} * {stride}" for position, stride in zip(coordinates(index), strides, strict=True)]
            return f"({base} + ({' + '.join(terms)}) * {size})"

        def is_inside(index: Index) -> str:
            tests = [f"((u64){i} < (u64){length})" for i, length in zip(coordinates(index), lengths, strict=True)]
            return f"({' & '.join(tests)})"

        forms = [*[Form.ANY] * (len(block.shape) - 1), Form.LINEAR]
        self.pointers = rearranged(Type("ptr", block.shape), [descriptor], pointer, forms)
        self.mask = replace(rearranged(Type("i1", block.shape), [descriptor], is_inside), cost=4)


def _block_access(descriptor: Tile, block: Type, offsets: list[Tile]) -> _Access:
    def coordinates(index: Index) -> Index:
        positions = [*["0"] * (len(offsets) - len(index)), *index]  # a load may leave out leading axes of length 1
        return [f"((i64){offset.scalar} + {i})" for offset, i in zip(offsets, positions, strict=True)]

    return _Access(descriptor, block, coordinates)


def _rows_access(descriptor: Tile, block: Type, rows: Tile, column: Tile) -> _Access:
    return _Access(descriptor, block, lambda i: [f"((i64){rows.at(i[:1])})", f"((i64){column.scalar} + {i[1]})"])


def _make(emitter: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    descriptor = emitter.variable(operation.type)
    padding = str(int(operation.attribute("padding") == _PAD_WITH_NAN))
    for word, code in enumerate([*[operand.scalar for operand in operands], padding]):
        emitter.write(f"{descriptor.at([str(word)])} = {code};")
    return descriptor


def _read(emitter: Emitter, operation: Operation, access: _Access) -> Tile:
    element, padding = operation.type.element, "0"
    if c_types.is_float(element):
        padding = c_types.narrowed(element, f"({access.pads_with_nan} ? KM_NAN : 0.0f)")
    return memory_ops.load(emitter, operation, access.pointers, access.mask, uniform(operation.type, padding))


def _load(emitter: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    descriptor, *offsets = operands
    return _read(emitter, operation, _block_access(descriptor, operation.type, offsets))


def _gather(emitter: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    descriptor, rows, column = operands
    return _read(emitter, operation, _rows_access(descriptor, operation.type, rows, column))


def _store(emitter: Emitter, operation: Operation, operands: list[Tile]) -> None:
    descriptor, *offsets, values = operands
    access = _block_access(descriptor, values.type, offsets)
    memory_ops.store(emitter, operation, access.pointers, values, access.mask)


def _scatter(emitter: Emitter, operation: Operation, operands: list[Tile]) -> None:
    descriptor, rows, column, values = operands
    access = _rows_access(descriptor, values.type, rows, column)
    memory_ops.store(emitter, operation, access.pointers, values, access.mask)


def _reduce(emitter: Emitter, operation: Operation, operands: list[Tile]) -> None:
    descriptor, *offsets, values = operands
    access, kind, block = _block_access(descriptor, values.type, offsets), operation.keyword, descriptor.type.pointee
    if kind in ("max", "min") and block and block.element.startswith("u"):
        kind = f"u{kind}"
    memory_ops.update(emitter, operation, kind, access.pointers, values, access.mask)


TRANSLATIONS: dict[str, Translation] = {
    "tt.descriptor_gather": _gather,
    "tt.descriptor_load": _load,
    "tt.descriptor_reduce": _reduce,
    "tt.descriptor_scatter": _scatter,
    "tt.descriptor_store": _store,
    "tt.make_tensor_descriptor": _make,
}
