"""Loads, stores and atomics. The runtime makes each access, after it has checked it."""

from __future__ import annotations

from dataclasses import replace

from .. import c_types
from ..emitter import Emitter, Translation
from ..ir import Operation, Type, Unsupported
from ..tiles import Form, Tile, elementwise, uniform
from .arithmetic_ops import float_code, integer_code

_ATOMIC_INTEGER_OPERATIONS = {
    "add": "arith.addi",
    "and": "arith.andi",
    "max": "arith.maxsi",
    "min": "arith.minsi",
    "or": "arith.ori",
    "umax": "arith.maxui",
    "umin": "arith.minui",
    "xor": "arith.xori",
}
_ATOMIC_FLOAT_OPERATIONS = {"add": "arith.addf", "fadd": "arith.addf", "max": "arith.maxnumf", "min": "arith.minnumf"}
# The work of the runtime, for the emulation budget.
_ROW_WORK = 200
_ELEMENT_WORK = 6
_SCATTERED_WORK = 40


def load(emitter: Emitter, operation: Operation, pointers: Tile, mask: Tile | None, other: Tile | None) -> Tile:
    """Load through pointers. Where the mask is false the result is `other`, or else zero, as Triton gives."""
    result = emitter.variable(replace(operation.type, shape=pointers.shape))
    with emitter.scope():
        mask_array = _mask_array(emitter, mask)
        if mask:
            with emitter.scope(f"if ({mask_array})"):
                emitter.assign(result, other or uniform(result.type, "0"))
        _access(emitter, "km_load", operation, pointers, result, mask_array)
    return result


def store(emitter: Emitter, operation: Operation, pointers: Tile, values: Tile, mask: Tile | None) -> None:
    with emitter.scope():
        data = values if values.array else emitter.copy(values)
        _access(emitter, "km_store", operation, pointers, data, _mask_array(emitter, mask))


def _mask_array(emitter: Emitter, mask: Tile | None) -> str:
    """Return C for a mask's bytes. It is null if every lane is on."""
    if mask is None:
        return "0"
    name = emitter.name("mask")
    emitter.write(f"const u8 *{name} = km_unless_all_on({emitter.array(mask)}, {mask.type.size});", 20)
    return name


def _access(emitter: Emitter, function: str, operation: Operation, pointers: Tile, data: Tile, mask: str) -> None:
    """Call `km_load` or `km_store`: with whole rows if the addresses are evenly spaced, and else with every address."""
    site, size = emitter.site(operation), c_types.byte_size(data.element)

    def call(starts: str, steps: str, width: int, work: int) -> None:
        rows = f"(km_rows){{{starts}, {steps}, {pointers.type.size // width}, {width}, {size}, {mask}}}"
        emitter.write(f"{function}(launch, {site}, {data.array or '&' + data.scalar}, &{rows});", work)

    if not pointers.shape or pointers.shape[-1] <= 2 or pointers.forms[-1] is Form.ANY:
        call(emitter.array(pointers), "0", 1, _ROW_WORK + pointers.type.size * _SCATTERED_WORK)
        return

    *outer, width = pointers.shape
    rows_type = Type("i64", (*outer, 1))
    starts, steps, is_even = emitter.variable(rows_type), emitter.variable(rows_type), emitter.name("even")
    emitter.write(f"int {is_even} = 1;")
    with emitter.loops(outer) as row:
        start, step = starts.at([*row, "0"]), steps.at([*row, "0"])
        emitter.write(f"{start} = {pointers.at([*row, '0'])};")
        emitter.write(f"{step} = {pointers.at([*row, '1'])} - {start};")
        # The offsets are linear unless an integer has overflowed, and then the row's end is somewhere else.
        emitter.write(f"{is_even} &= {pointers.at([*row, str(width - 1)])} == {start} + {step} * {width - 1};")
    with emitter.scope(f"if (KM_RARELY(!{is_even}))", repeats=0):
        call(emitter.array(pointers), "0", 1, 0)
    with emitter.scope("else"):
        call(starts.array, steps.array, width, rows_type.size * (_ROW_WORK + width * _ELEMENT_WORK))


def _load(emitter: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    pointers, mask, other = [*operands, None, None][:3]
    assert pointers is not None
    if operation.attribute("isVolatile") == "true":
        emitter.write("km_synchronise(launch);")
    result = load(emitter, operation, pointers, mask, other)
    if result.element == "ptr":
        return elementwise(result.type, [result], lambda address: f"km_pointer({address})")
    return result


def _store(emitter: Emitter, operation: Operation, operands: list[Tile]) -> None:
    pointers, values, *mask = operands
    if values.element == "ptr":
        values = elementwise(values.type, [values], lambda pointer: f"km_address({pointer})")
    store(emitter, operation, pointers, values, mask[0] if mask else None)


def update(emitter: Emitter, operation: Operation, kind: str, pointers: Tile, values: Tile, mask: Tile | None) -> Tile:
    """Update memory lane by lane with an atomic operation such as `fadd`, and return what each lane found."""
    element = values.element
    result, site = _begin_atomic(emitter, operation, values)
    with emitter.loops(pointers.shape) as index:
        old = result.at(index)
        emitter.write(f"{old} = 0;")
        with emitter.scope(f"if ({mask.at(index) if mask else 1})"):
            new = _updated(kind, element, old, values.at(index))
            _write_atomic(emitter, site, element, pointers.at(index), old, new)
    return result


def _updated(kind: str, element: str, old: str, value: str) -> str:
    if kind == "exch":
        return value
    if c_types.is_float(element) and kind in _ATOMIC_FLOAT_OPERATIONS:
        return float_code(_ATOMIC_FLOAT_OPERATIONS[kind], element, old, value)
    if kind in _ATOMIC_INTEGER_OPERATIONS:
        return integer_code(_ATOMIC_INTEGER_OPERATIONS[kind], element, old, value)
    raise Unsupported(f"the atomic operation {kind}")


def _compare_and_swap(emitter: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    pointers, expected, values = operands
    element = values.element
    result, site = _begin_atomic(emitter, operation, values)
    with emitter.loops(pointers.shape) as index:
        old = result.at(index)
        matches = f"{c_types.to_bits(element, old)} == {c_types.to_bits(element, expected.at(index))}"
        _write_atomic(emitter, site, element, pointers.at(index), old, f"{matches} ? {values.at(index)} : {old}")
    return result


def _begin_atomic(emitter: Emitter, operation: Operation, values: Tile) -> tuple[Tile, int]:
    # A program that looks at what an atomic returned may be taking a lock, or waiting for its turn.
    if any(result.users for result in operation.results):
        emitter.write("km_synchronise(launch);")
    return emitter.variable(values.type), emitter.site(operation)


def _write_atomic(emitter: Emitter, site: int, element: str, pointer: str, old: str, new: str) -> None:
    c_type = c_types.c_type(element)
    emitter.write(f"{c_type} *place = km_atomic(launch, {site}, {pointer}, sizeof({c_type}));", 2 * _SCATTERED_WORK)
    emitter.write(f"{old} = *place; *place = {new}; launch->changes += *place != {old};")


def _read_modify_write(emitter: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    pointers, values, *mask = operands
    return update(emitter, operation, operation.keyword, pointers, values, mask[0] if mask else None)


TRANSLATIONS: dict[str, Translation] = {
    "tt.atomic_cas": _compare_and_swap,
    "tt.atomic_rmw": _read_modify_write,
    "tt.load": _load,
    "tt.store": _store,
}
