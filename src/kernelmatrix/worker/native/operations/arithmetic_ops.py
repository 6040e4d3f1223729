"""Constants, and element-wise arithmetic on integers, floats and pointers."""

from __future__ import annotations

import re

from .. import c_types
from ..emitter import Emitter, Translation
from ..ir import Operation, Unsupported
from ..tiles import Form, Tile, elementwise, uniform, widest_forms

# In a template, {0} and {1} are the operands, and {word} is the width of the C helper: 32 or 64.
_SIGNED = {
    "arith.addi": "{0} + {1}",
    "arith.subi": "{0} - {1}",
    "arith.muli": "{0} * {1}",
    "arith.andi": "{0} & {1}",
    "arith.ori": "{0} | {1}",
    "arith.xori": "{0} ^ {1}",
    "arith.divsi": "km_divide_i{word}({0}, {1})",
    "arith.remsi": "km_remainder_i{word}({0}, {1})",
    "arith.maxsi": "km_max_i{word}({0}, {1})",
    "arith.minsi": "km_min_i{word}({0}, {1})",
    "arith.shrsi": "km_shift_right_i{word}({0}, {1})",
    "math.absi": "km_abs_i{word}({0})",
}
_UNSIGNED = {
    "arith.divui": "km_divide_u{word}({0}, {1})",
    "arith.remui": "km_remainder_u{word}({0}, {1})",
    "arith.maxui": "km_max_u{word}({0}, {1})",
    "arith.minui": "km_min_u{word}({0}, {1})",
    "arith.shli": "km_shift_left_u{word}({0}, {1})",
    "arith.shrui": "km_shift_right_u{word}({0}, {1})",
    "tt.mulhiui": "km_multiply_high_u{word}({0}, {1})",
}
# {f} ends the name of a function for `float`, and is empty for `double`.
_FLOAT = {
    "arith.addf": "({0} + {1})",
    "arith.subf": "({0} - {1})",
    "arith.mulf": "({0} * {1})",
    "arith.divf": "({0} / {1})",
    "arith.negf": "(-{0})",
    "arith.remf": "__builtin_fmod{f}({0}, {1})",
    "arith.maxnumf": "km_maxnum{f}({0}, {1})",
    "arith.minnumf": "km_minnum{f}({0}, {1})",
    "arith.maximumf": "km_maximum{f}({0}, {1})",
    "arith.minimumf": "km_minimum{f}({0}, {1})",
    "math.absf": "__builtin_fabs{f}({0})",
    "math.ceil": "__builtin_ceil{f}({0})",
    "math.cos": "__builtin_cos{f}({0})",
    "math.erf": "__builtin_erf{f}({0})",
    "math.exp": "km_exp{f}({0})",
    "math.exp2": "km_exp2{f}({0})",
    "math.floor": "__builtin_floor{f}({0})",
    "math.fma": "__builtin_fma{f}({0}, {1}, {2})",
    "math.log": "km_log{f}({0})",
    "math.log2": "__builtin_log2{f}({0})",
    "math.rsqrt": "(1 / __builtin_sqrt{f}({0}))",
    "math.sin": "__builtin_sin{f}({0})",
    "math.sqrt": "__builtin_sqrt{f}({0})",
    "math.tanh": "km_tanh{f}({0})",
    "tt.precise_divf": "({0} / {1})",
    "tt.precise_sqrt": "__builtin_sqrt{f}({0})",
}
# The operations that take much longer than an addition. Those of the C library are not vectorised.
_COSTS = {
    **dict.fromkeys(["math.exp", "math.exp2", "math.log", "math.tanh"], 12),
    **dict.fromkeys(["arith.divsi", "arith.remsi", "arith.divui", "arith.remui"], 25),
    **dict.fromkeys(["arith.remf", "math.cos", "math.erf", "math.log2", "math.sin"], 100),
}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
# An unordered comparison is true for NaN, so it is the opposite of an ordered one.
_FLOAT_PREDICATES = {
    **{f"o{name}": f"({{0}} {relation} {{1}})" for name, relation in _RELATIONS.items()},
    "one": "__builtin_islessgreater({0}, {1})",
    "ord": "(!__builtin_isunordered({0}, {1}))",
    "ueq": "(!__builtin_islessgreater({0}, {1}))",
    "une": "({0} != {1})",
    "ult": "(!({0} >= {1}))",
    "ule": "(!({0} > {1}))",
    "ugt": "(!({0} <= {1}))",
    "uge": "(!({0} < {1}))",
    "uno": "__builtin_isunordered({0}, {1})",
}


def integer_code(name: str, element: str, *operands: str) -> str:
    """Return C for an integer operation, such as `arith.maxui`."""
    word = max(c_types.bits(element), 32)
    if name in _UNSIGNED:
        code = _UNSIGNED[name].format(*[c_types.unsigned(element, operand) for operand in operands], word=word)
    elif name in ("arith.andi", "arith.ori", "arith.xori"):
        return f"({_SIGNED[name].format(*operands)})"  # these cannot overflow, and masks vectorise best left plain
    else:
        code = _SIGNED[name].format(*[c_types.signed(element, operand) for operand in operands], word=word)
    return c_types.wrapped(element, code)


def float_code(name: str, element: str, *operands: str) -> str:
    """Return C for a float operation, such as `arith.addf`. A narrow type is computed in `float`, and rounded."""
    wide = [c_types.widened(element, operand) for operand in operands]
    return c_types.narrowed(element, _FLOAT[name].format(*wide, f=c_types.math_suffix(element)))


def _integer(_: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    name, element = operation.name, operation.type.element
    return elementwise(
        operation.type,
        operands,
        lambda *codes: integer_code(name, element, *codes),
        cost=_COSTS.get(name, 1),
        forms=_forms(operation, operands),
    )


def _forms(operation: Operation, operands: list[Tile]) -> list[Form] | None:
    """Sums of linear values are linear, and so are their products with uniform ones."""
    if operation.name in ("arith.addi", "arith.subi"):
        return widest_forms(operation.type, operands)
    if operation.name == "arith.muli":
        pairs = zip(operands[0].forms, operands[1].forms, strict=True)
        return [Form.ANY if left and right else max(left, right) for left, right in pairs]
    return None


def _float(_: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    name, element = operation.name, operation.type.element
    cost = _COSTS.get(name, 1) + (4 if c_types.bits(element) < 32 else 0)
    return elementwise(operation.type, operands, lambda *codes: float_code(name, element, *codes), cost=cost)


def _clamp(_: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    element = operation.type.element
    keeps_nan = operation.attribute("propagateNan") == "all"
    larger, smaller = ("arith.maximumf", "arith.minimumf") if keeps_nan else ("arith.maxnumf", "arith.minnumf")

    def clamp(value: str, low: str, high: str) -> str:
        return float_code(smaller, element, float_code(larger, element, value, low), high)

    return elementwise(operation.type, operands, clamp, cost=4)


def _compare_integers(_: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    element, relation = operands[0].element, _RELATIONS[operation.keyword[-2:]]
    read = c_types.unsigned if operation.keyword.startswith("u") else c_types.signed
    return elementwise(operation.type, operands, lambda a, b: f"({read(element, a)} {relation} {read(element, b)})")


def _compare_floats(_: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    element, template = operands[0].element, _FLOAT_PREDICATES[operation.keyword]

    def compare(left: str, right: str) -> str:
        return template.format(c_types.widened(element, left), c_types.widened(element, right))

    return elementwise(operation.type, operands, compare)


def _select(_: Emitter, operation: Operation, operands: list[Tile]) -> Tile:
    # A function evaluates both sides, so the C compiler need not prove that it may before it vectorises.
    c_type = c_types.c_type(operation.type.element)
    return elementwise(operation.type, operands, lambda condition, a, b: f"km_select_{c_type}({condition}, {a}, {b})")


def offset_pointers(pointers: Tile, offsets: Tile) -> Tile:
    """Return pointers that are moved by a number of elements."""
    assert pointers.type.pointee is not None
    size, operands = c_types.byte_size(pointers.type.pointee.element), [pointers, offsets]

    def add(pointer: str, offset: str) -> str:
        return f"({pointer} + (i64){c_types.signed(offsets.element, offset)} * {size})"

    return elementwise(pointers.type, operands, add, forms=widest_forms(pointers.type, operands))


def _constant(_: Emitter, operation: Operation, __: list[Tile]) -> Tile:
    match = re.match(r"\s*(?:\{[^}]*\} )?(?:dense<([^>]*)>|(\S+))", operation.text)
    assert match is not None
    text = match[1] or match[2]
    if text.startswith(("[", '"')):
        raise Unsupported("a constant tensor whose elements differ")
    return uniform(operation.type, c_types.literal(operation.type.element, text))


def _range(_: Emitter, operation: Operation, __: list[Tile]) -> Tile:
    start = operation.attribute("start")
    form = Form.LINEAR if operation.type.size > 1 else Form.UNIFORM
    return Tile(operation.type, lambda index: f"({index[0]} + {start})", (form,))


TRANSLATIONS: dict[str, Translation] = {
    **dict.fromkeys([*_SIGNED, *_UNSIGNED], _integer),
    **dict.fromkeys(_FLOAT, _float),
    "arith.cmpf": _compare_floats,
    "arith.cmpi": _compare_integers,
    "arith.constant": _constant,
    "arith.select": _select,
    "tt.addptr": lambda _, __, operands: offset_pointers(*operands),
    "tt.clampf": _clamp,
    "tt.get_num_programs": lambda _, op, __: uniform(op.type, f"((i32)launch->grid[{'xyz'.index(op.keyword)}])"),
    "tt.get_program_id": lambda _, op, __: uniform(op.type, op.keyword),
    "tt.make_range": _range,
    "ub.poison": lambda _, op, __: uniform(op.type, "0"),
}
