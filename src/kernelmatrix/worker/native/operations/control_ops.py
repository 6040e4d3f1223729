"""Branches, loops and calls."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .. import c_types
from ..emitter import Emitter, Translation
from ..ir import Block, Operation, Type, Value
from ..tiles import Tile, elementwise, uniform
from ..ttir_parser import callee
from .arithmetic_ops import integer_code, offset_pointers

_ADDITIONS = ("tt.addptr", "arith.addi")


def _if(emitter: Emitter, operation: Operation, operands: list[Tile]) -> list[Tile]:
    results = [emitter.variable(result.type) for result in operation.results]
    for head, (block,) in zip([f"if ({operands[0].scalar})", "else"], operation.regions, strict=False):
        with emitter.scope(head), emitter.metered():
            emitter.assign_all(results, emitter.run_block(block))
    return results


def _snapshots(emitter: Emitter, variables: Sequence[Tile]) -> list[Tile]:
    """Copy the scalars that a loop carries. Tiles do not track the scalars that they read, so those must not change."""
    return [variable if variable.shape else emitter.computed(variable) for variable in variables]


def _for(emitter: Emitter, operation: Operation, operands: list[Tile]) -> list[Tile]:
    (start, end, step), initial = operands[:3], operands[3:]
    body = operation.regions[0][0]
    yielded = body.operations[-1].operands if initial else []
    # Pointers that only move by a scalar stay as they began, beside the distance so far. They then stay linear.
    steps = [_uniform_step(argument, value) for argument, value in zip(body.arguments[1:], yielded, strict=True)]
    variables = [
        emitter.copy(uniform(Type("i64"), "0") if distance else tile)
        for tile, distance in zip(initial, steps, strict=True)
    ]

    def current(carried: Sequence[Tile]) -> list[Tile]:
        triples = zip(initial, carried, steps, strict=True)
        return [_moved(first, tile) if distance else tile for first, tile, distance in triples]

    counter = emitter.name("k")  # wider than the kernel's, so that its last step cannot overflow
    read = c_types.unsigned if operation.keyword == "unsigned" else c_types.signed
    first, last = read(start.element, start.scalar), read(end.element, end.scalar)
    head = f"for (i64 {counter} = {first}; {counter} < {last}; {counter} += {step.scalar})"
    with emitter.scope(head), emitter.metered():
        carried = _snapshots(emitter, variables)
        induction = emitter.computed(uniform(start.type, counter))
        tiles = emitter.run_block(body, [induction, *current(carried)])
        for number, distance in enumerate(steps):
            if distance:
                moved = f"{carried[number].scalar} + {emitter.tiles[distance].scalar}"
                tiles[number] = emitter.computed(uniform(Type("i64"), moved))
        emitter.assign_all(variables, tiles)
    return current(variables)


def _uniform_step(argument: Value, yielded: Value) -> Value | None:
    """If each turn of a loop adds one number to all of a tensor's elements, return that number."""
    addition = yielded.definer
    if not argument.type.shape or addition is None or addition.name not in _ADDITIONS:
        return None
    before, step = addition.operands
    if before is argument and step.definer and step.definer.name in ("tt.splat", "arith.constant"):
        return step
    return None


def _moved(tile: Tile, distance: Tile) -> Tile:
    if tile.element == "ptr":
        return offset_pointers(tile, distance)

    def add(first: str, more: str) -> str:
        return integer_code("arith.addi", tile.element, first, c_types.wrapped(tile.element, more))

    return elementwise(tile.type, [tile, distance], add, forms=tile.forms)


def _while(emitter: Emitter, operation: Operation, operands: list[Tile]) -> list[Tile]:
    (before,), (after,) = operation.regions
    variables = [emitter.copy(tile) for tile in operands]
    results = [emitter.variable(result.type) for result in operation.results]
    with emitter.scope("for (;;)"), emitter.metered():
        condition, *passed_on = emitter.run_block(before, _snapshots(emitter, variables))
        emitter.assign_all(results, passed_on)
        emitter.write(f"if (!{condition.scalar}) break;")
        emitter.assign_all(variables, emitter.run_block(after, _snapshots(emitter, results)))
        if any(_watches_memory(inner) for inner in operation.walk()):
            emitter.write(f"km_wait(launch, {emitter.site(before.operations[-1])});", 100)
    return results


def _watches_memory(operation: Operation) -> bool:
    """Whether a loop with this operation in it may be waiting for another program."""
    if operation.name.startswith("tt.atomic"):
        return any(result.users for result in operation.results)
    return operation.name == "tt.call" or operation.attribute("isVolatile") == "true"


def run_function(emitter: Emitter, function: Operation, arguments: list[Tile]) -> list[Tile]:
    """Translate a function's body in place, and return its results. An early `return` gives it several blocks."""
    blocks = function.regions[0]
    if len(blocks) == 1:
        return emitter.run_block(blocks[0], arguments)
    prefix = emitter.name("block")
    returns = [block.operations[-1] for block in blocks if block.operations[-1].name.endswith(".return")]
    results = [emitter.variable(value.type) for value in returns[0].operands]
    variables = {block.label: [emitter.variable(value.type) for value in block.arguments] for block in blocks[1:]}
    for block in blocks:
        emitter.write(f"{prefix}_{block.label[1:]}:;")
        with emitter.metered():
            operands = emitter.run_block(block, variables.get(block.label, arguments))
        if block.operations[-1] in returns:
            emitter.assign_all(results, operands)
            emitter.write(f"goto {prefix}_end;")
        else:
            _branch(emitter, block, operands, prefix, variables)
    emitter.write(f"{prefix}_end:;")
    return results


def _branch(
    emitter: Emitter, block: Block, operands: list[Tile], prefix: str, variables: dict[str, list[Tile]]
) -> None:
    """Translate the `cf.br` or `cf.cond_br` that ends a block."""
    labels = re.findall(r"\^\w+", block.operations[-1].text)
    heads = [f"if ({operands.pop(0).scalar})", "else"] if len(labels) == 2 else [""]
    for head, label in zip(heads, labels, strict=True):
        with emitter.scope(head):
            emitter.assign_all(variables[label], [operands.pop(0) for _ in variables[label]])
            emitter.write(f"goto {prefix}_{label[1:]};")


def _call(emitter: Emitter, operation: Operation, operands: list[Tile]) -> list[Tile]:
    return run_function(emitter, emitter.module.functions[callee(operation)], operands)


TRANSLATIONS: dict[str, Translation] = {"scf.for": _for, "scf.if": _if, "scf.while": _while, "tt.call": _call}
