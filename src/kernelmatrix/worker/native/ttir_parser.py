"""Reading TTIR from its text. Triton's bindings can walk the IR, but do not give dense or enum attributes.

The parser knows the few operations that have a syntax of their own. For all others it needs only the operands and the
result types, so an operation that is new in Triton parses, and is then refused by name.
"""

from __future__ import annotations

import os
import re
from dataclasses import replace

from .ir import Block, Module, Operation, Type, Unsupported, Value

_NAME = r"%[\w.$#-]+"
_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_LOCATION = re.compile(r" ?\bloc\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)")
_OPERATION = re.compile(r'(?:(%[^=]*) = )?([\w.]+|"\d+")(.*)')
_ARGUMENT = re.compile(rf"({_NAME}): ([^{{]*)")
_ASSIGNMENT = re.compile(rf"({_NAME}) = ({_NAME})")
_SYMBOL = re.compile(r'@([\w.$-]+|"\d+")')
_ARROW = "\N{RIGHTWARDS ARROW}"  # stands for `->`, whose `>` would look like a bracket
_COMPARISONS = ("arith.cmpi", "arith.cmpf")


def parse(text: str) -> Module:
    """Parse the text of `CompiledKernel.asm["ttir"]`."""
    return _Parser(text).module()


def callee(operation: Operation) -> str:
    """Return the name of the function that an operation defines or calls."""
    symbol = _SYMBOL.findall(operation.text)[0]
    if symbol.startswith('"'):
        return os.fsdecode(operation.strings[int(symbol.strip('"'))])
    return str(symbol)


def descriptor_type(block: Type) -> Type:
    """Return the type of a tensor descriptor. It is an array: the base, the shape, the strides, and the padding."""
    return Type("i64", (2 * len(block.shape) + 2,), block)


def parse_type(text: str) -> Type:
    text = text.strip()
    if match := re.fullmatch(r"!tt\.ptr<(.*)>", text):
        return Type("ptr", pointee=parse_type(_split(match[1], ",")[0]))
    if match := re.fullmatch(r"(?:!tt\.tensordesc)?<(.*)>", text):
        return descriptor_type(parse_type(match[1]))
    if match := re.fullmatch(r"tensor<(.*)>", text):
        return parse_type(match[1])
    if match := re.fullmatch(r"((?:\d+x)+)(.*)", text):
        return replace(parse_type(match[2]), shape=tuple(map(int, match[1].split("x")[:-1])))
    return Type(text)


def _split(text: str, separator: str) -> list[str]:
    """Split a text at each separator that is outside all brackets."""
    parts, depth, start = [], 0, 0
    for match in re.finditer(rf"[(\[{{<]|[)\]}}>]|{separator}", text):
        if match[0] in "([{<":
            depth += 1
        elif match[0] in ")]}>":
            depth -= 1
        elif depth == 0:
            parts.append(text[start : match.start()])
            start = match.end()
    return [*parts, text[start:]]


def _types(text: str) -> list[Type]:
    """Parse one type, or a list of them in parentheses."""
    text = text.partition(" attributes")[0].strip().removeprefix("(").removesuffix(")")
    return [parse_type(part) for part in _split(text, ",")]


def _unescape(literal: str) -> bytes:
    """MLIR writes a byte as a backslash and two hex digits."""

    def byte(match: re.Match[bytes]) -> bytes:
        return bytes.fromhex(match[1].decode()) if match[1] else match[2]

    return re.sub(rb"\\(?:([0-9A-F]{2})|(.))", byte, literal.encode())


def _result_types(operation: Operation, signature: str) -> list[Type]:
    """Work out the types of the results. MLIR prints only what it cannot infer."""
    name, operands = operation.name, operation.operands
    if name == "scf.for":
        return [value.type for value in operands[3:]]
    if _ARROW in signature:
        types = _types(signature.rpartition(_ARROW)[2])
        return types * 2 if name == "tt.split" else types
    if name in _COMPARISONS:
        return [Type("i1", operands[0].type.shape)]
    if name == "tt.load" and operands[0].type.pointee:
        return [replace(operands[0].type.pointee, shape=operands[0].type.shape)]
    if name == "tt.addptr":
        return [operands[0].type]
    if name == "tt.unsplat":
        return [replace(operands[0].type, shape=())]
    if name == "arith.constant" and operation.keyword in ("true", "false"):
        return [Type("i1")]
    last_type = _split(_split(signature, " : ")[-1], ",")[-1]
    return [parse_type(last_type.rpartition(" to ")[2])]


class _Parser:
    def __init__(self, text: str) -> None:
        # With the strings out of the way, no text of the user's can be taken for syntax.
        self._strings: list[bytes] = []
        text = _STRING.sub(self._number_string, text).replace("->", _ARROW)
        lines = [line.partition("//")[0].strip() for line in text.split("\n")]
        self._aliases = dict(line.split(" = ", 1) for line in lines if line.startswith("#loc"))
        self._lines = iter(line for line in lines if line and not line.startswith("#"))
        self._values: dict[str, Value] = {}  # only regions that are side by side use a name again
        self._depth = 0

    def _number_string(self, match: re.Match[str]) -> str:
        self._strings.append(_unescape(match[1]))
        return f'"{len(self._strings) - 1}"'

    def module(self) -> Module:
        (body,) = self._operation(next(self._lines)).regions[0]
        functions = {callee(function): function for function in body.operations}
        kernel = next(function for function in body.operations if function.keyword != "private")
        return Module(kernel, functions, {alias: self._calls(text) for alias, text in self._aliases.items()})

    def _calls(self, location: str) -> list[tuple[str, int]]:
        calls = []
        for alias, file, line in re.findall(r'(#loc\d*)|"(\d+)":(\d+)', location):
            if alias:
                calls += self._calls(self._aliases[alias])
            else:
                calls.append((os.fsdecode(self._strings[int(file)]), int(line)))
        return calls

    def _operation(self, line: str) -> Operation:
        locations = _LOCATION.findall(line)
        match = _OPERATION.fullmatch(_LOCATION.sub("", line))
        if match is None:
            raise Unsupported(f"the TTIR line {line!r}")
        result_names, name, text = match.groups()
        if name.startswith('"'):  # MLIR's generic form
            name = self._strings[int(name.strip('"'))].decode()
        operation = Operation(name, text, self._strings, self._depth, location=locations[-1] if locations else "")
        arguments = self._read_operands(operation)
        signature = text
        if text.endswith("{"):
            closing = self._read_regions(operation, arguments)
            signature = closing if closing.startswith("})") else text.removesuffix("{")
        if result_names:
            self._define_results(operation, result_names, _result_types(operation, signature))
        return operation

    def _read_operands(self, operation: Operation) -> dict[str, Type]:
        """Set an operation's operands. Return the arguments that its line declares for its first block."""
        text = operation.text
        if operation.name == "tt.func":
            return self._arguments(text)
        assignments = _ASSIGNMENT.findall(text)  # as in `iter_args(%total = %zero)`
        operation.operands = [self._values[name] for name in re.findall(_NAME, _ASSIGNMENT.sub(r"\2", text))]
        for operand in operation.operands:
            operand.users.append(operation)
        return {name: self._values[initial].type for name, initial in assignments}

    @staticmethod
    def _arguments(text: str) -> dict[str, Type]:
        """Parse the list of arguments in a function's or a block's first line."""
        inside = text.partition("(")[2].partition(")")[0]
        matches = (_ARGUMENT.search(part) for part in _split(inside, ","))
        return {match[1]: parse_type(match[2]) for match in matches if match}

    def _read_regions(self, operation: Operation, arguments: dict[str, Type]) -> str:
        """Read the regions that an operation's line opens, and return the line that closes the last."""
        self._depth += 1
        region = [self._block("", arguments)]
        for line in self._lines:
            if line.startswith("^"):
                if not region[-1].operations:  # the first block has a label if it declares its own arguments
                    region.pop()
                region.append(self._block(re.split(r"[(:]", line)[0], self._arguments(_LOCATION.sub("", line))))
            elif not line.startswith("}"):
                region[-1].operations.append(self._operation(line))
            else:
                operation.regions.append(region)
                if not line.endswith("{"):
                    break
                region = [Block()]  # after `} else {` or `} do {`
        self._depth -= 1
        return _LOCATION.sub("", line)

    def _block(self, label: str, arguments: dict[str, Type]) -> Block:
        values = {name: Value(value_type, self._depth) for name, value_type in arguments.items()}
        self._values.update(values)
        return Block(label, list(values.values()))

    def _define_results(self, operation: Operation, declaration: str, types: list[Type]) -> None:
        names = []
        for part in declaration.split(", "):
            name, _, count = part.partition(":")
            names += [f"{name}#{number}" for number in range(int(count))] if count else [name]
        if len(names) != len(types):
            raise Unsupported(f"the operation {operation.name}")
        operation.results = [Value(result_type, self._depth, operation) for result_type in types]
        self._values.update(zip(names, operation.results, strict=True))
