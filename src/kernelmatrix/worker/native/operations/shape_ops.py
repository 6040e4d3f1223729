"""Operations that move a tensor's elements, and compute nothing."""

from __future__ import annotations

from dataclasses import replace

from ..emitter import Emitter, Translation
from ..ir import Operation
from ..tiles import Form, Index, Tile, flat_index, rearranged, uniform, with_position


def _splat(_: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    return uniform(operation.type, operands[0].scalar)


def _unsplat(emitter: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    return emitter.computed(uniform(operation.type, operands[0].scalar))


def _expand_dims(_: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    (source,), axis = operands, int(operation.attribute("axis"))
    forms = [*source.forms[:axis], Form.UNIFORM, *source.forms[axis:]]
    return rearranged(operation.type, operands, lambda index: source.at([*index[:axis], *index[axis + 1 :]]), forms)


def _broadcast(_: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    (source,) = operands

    def at(index: Index) -> str:
        return source.at([i if length > 1 else "0" for i, length in zip(index, source.shape, strict=True)])

    forms = [form if length > 1 else Form.UNIFORM for form, length in zip(source.forms, source.shape, strict=True)]
    return rearranged(operation.type, operands, at, forms)


def _transpose(_: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    (source,), order = operands, operation.integers("order")

    def at(index: Index) -> str:
        return source.at([index[order.index(axis)] for axis in range(len(order))])

    return rearranged(operation.type, operands, at, [source.forms[axis] for axis in order])


def _reshape(emitter: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    (source,), shape = operands, operation.type.shape
    if source.shape == shape:
        return source
    if not shape:
        return _unsplat(emitter, operation, operands)
    if not source.array:
        source = emitter.copy(replace(source, type=replace(source.type, shape=source.shape or (1,))))
    name = source.array
    return replace(
        rearranged(operation.type, [source], lambda index: f"{name}[{flat_index(index, shape)}]"), array=name
    )


def _join(emitter: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    result = emitter.variable(operation.type)
    with emitter.loops(operands[0].shape) as index:
        for position, operand in enumerate(operands):
            emitter.write(f"{result.at([*index, str(position)])} = {operand.at(index)};", operand.cost + 2)
    return result


def _split(emitter: Emitter, operation: Operation, operands: list[Tile]) -> list[Tile]:
    def half(position: str) -> Tile:
        return emitter.copy(rearranged(operation.type, operands, lambda index: operands[0].at([*index, position])))

    return [half("0"), half("1")]


def _concatenate(emitter: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    result, start = emitter.variable(operation.type), 0
    for operand in operands:
        with emitter.loops(operand.shape) as index:
            place = with_position(index, 0, f"({index[0]} + {start})")
            emitter.write(f"{result.at(place)} = {operand.at(index)};", operand.cost + 1)
        start += operand.shape[0]
    return result


def _gather(emitter: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    source, positions, axis = emitter.computed(operands[0]), operands[1], int(operation.attribute("axis"))

    def at(index: Index) -> str:
        # A position that is out of range gives an undefined value on a GPU, and no fault.
        position = f"((u64){positions.at(index)} % {source.shape[axis]})"
        return source.at(with_position(index, axis, position))

    return emitter.copy(replace(rearranged(operation.type, [source, positions], at), cost=positions.cost + 10))


TRANSLATIONS: dict[str, Translation] = {
    "tt.broadcast": _broadcast,
    "tt.cat": _concatenate,
    "tt.expand_dims": _expand_dims,
    "tt.gather": _gather,
    "tt.join": _join,
    "tt.reshape": _reshape,
    "tt.splat": _splat,
    "tt.split": _split,
    "tt.trans": _transpose,
    "tt.unsplat": _unsplat,
}
