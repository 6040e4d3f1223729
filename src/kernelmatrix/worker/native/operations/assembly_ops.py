"""Inline assembly that does float32 arithmetic on 32-bit registers, such as `tanh.approx.f32 $0, $1;`.

An approximate instruction gives the accurate result here.
"""

from __future__ import annotations

import re

from .. import c_types
from ..emitter import Emitter, Translation
from ..ir import Operation, Unsupported
from ..tiles import Tile, uniform

# By the instruction without its modifiers. The operands and the result are floats.
_INSTRUCTIONS = {
    "abs.f32": "__builtin_fabsf({0})",
    "add.f32": "{0} + {1}",
    "cos.f32": "__builtin_cosf({0})",
    "cvt.rna.tf32.f32": "km_round_to_tf32({0})",
    "div.f32": "{0} / {1}",
    "ex2.f32": "km_exp2f({0})",
    "fma.f32": "__builtin_fmaf({0}, {1}, {2})",
    "lg2.f32": "__builtin_log2f({0})",
    "max.f32": "km_maxnumf({0}, {1})",
    "min.f32": "km_minnumf({0}, {1})",
    "mov.b32": "{0}",
    "mov.f32": "{0}",
    "mul.f32": "{0} * {1}",
    "neg.f32": "-{0}",
    "rcp.f32": "1 / {0}",
    "rsqrt.f32": "1 / __builtin_sqrtf({0})",
    "setp.eq.f32": "{0} == {1}",
    "setp.ge.f32": "{0} >= {1}",
    "setp.gt.f32": "{0} > {1}",
    "setp.le.f32": "{0} <= {1}",
    "setp.lt.f32": "{0} < {1}",
    "sin.f32": "__builtin_sinf({0})",
    "sqrt.f32": "__builtin_sqrtf({0})",
    "sub.f32": "{0} - {1}",
    "tanh.f32": "km_tanhf({0})",
    "v_exp_f32": "km_exp2f({0})",
    "v_log_f32": "__builtin_log2f({0})",
    "v_mov_b32": "{0}",
    "v_rcp_f32": "1 / {0}",
    "v_rndne_f32": "__builtin_rintf({0})",
    "v_rsq_f32": "1 / __builtin_sqrtf({0})",
    "v_sqrt_f32": "__builtin_sqrtf({0})",
}
_MODIFIERS = re.compile(r"\.(approx|ftz|full|rn)\b")
_STATEMENT = re.compile(r"(?:@(!?)(\S+)\s+)?(\S+)\s*(.*)", re.DOTALL)
_DECIMAL = re.compile(r"-?\d+\.\d*(e[+-]?\d+)?")
_NO_EFFECT = ("griddepcontrol.", "s_nop", "s_waitcnt")  # on programs that run in turn


def _statements(operation: Operation) -> list[str]:
    text = re.sub(r"//.*", "", operation.string().decode(errors="replace"))
    statements = [statement.strip("{} \t\r") for statement in re.split(r"[;\n]", text)]
    return [statement for statement in statements if statement and not statement.startswith(_NO_EFFECT)]


def _operand(text: str, registers: dict[str, str]) -> str:
    """Return C for a register or a float constant."""
    if text in registers:
        return registers[text]
    if re.fullmatch(r"0[fF][0-9a-fA-F]{8}", text):
        return c_types.literal("f32", f"0x{text[2:]}")
    if _DECIMAL.fullmatch(text):
        return c_types.literal("f32", text)
    raise Unsupported(f"inline assembly with the operand {text}")


def _write_statement(emitter: Emitter, statement: str, registers: dict[str, str]) -> None:
    match = _STATEMENT.fullmatch(statement)
    assert match is not None
    negation, predicate, instruction, rest = match.groups()
    if instruction == ".reg":
        for name in re.split(r"[\s,]+", rest)[1:]:  # after the type
            registers[name] = emitter.name("r")
            emitter.write(f"float {registers[name]} = 0;")
        return
    template = _INSTRUCTIONS.get(_MODIFIERS.sub("", instruction))
    if template is None:
        raise Unsupported(f"the inline assembly {instruction}")
    destination, *sources = (_operand(text.strip(), registers) for text in rest.split(","))
    if len(sources) != template.count("{"):
        raise Unsupported(f"the inline assembly {statement}")
    guard = f"if ({negation}{_operand(predicate, registers)})" if predicate else ""
    emitter.write(f"{guard} {destination} = {template.format(*sources)};", 20)


def _assembly(emitter: Emitter, operation: Operation, operands: list[Tile]) -> list[Tile]:
    statements = _statements(operation)
    if not statements and not operands:
        return [uniform(result.type, "0") for result in operation.results]
    results = [emitter.variable(result.type) for result in operation.results]
    tiles = [*results, *operands]
    with emitter.loops(operation.type.shape) as index:
        registers = {f"${number}": emitter.name("r") for number in range(len(tiles))}
        for tile, name in zip(tiles, registers.values(), strict=True):
            bits = c_types.to_bits(tile.element, tile.at(index)) if tile in operands else "0"
            emitter.write(f"float {name} = km_f32_of_bits({bits});")
        for statement in statements:
            _write_statement(emitter, statement, registers)
        for result, name in zip(results, registers.values(), strict=False):
            emitter.write(f"{result.at(index)} = {c_types.from_bits(result.element, f'km_bits_of_f32({name})')};")
    # Checked last, so that an unknown instruction is named first.
    is_plain = all(c_types.bits(tile.element) == 32 for tile in tiles) and operation.attribute("packed_element") == "1"
    if not is_plain or not statements or re.search(rb"\d", operation.string("constraints")):
        raise Unsupported("inline assembly with packed or tied operands, or operands that are not 32 bits wide")
    return results


TRANSLATIONS: dict[str, Translation] = {"tt.elementwise_inline_asm": _assembly}
