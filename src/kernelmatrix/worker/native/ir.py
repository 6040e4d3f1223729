"""A kernel's TTIR, as typed values and operations."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field


class Unsupported(Exception):
    """The kernel uses something that the engine does not know. The message names it."""


@dataclass(frozen=True)
class Type:
    """A scalar or a tensor."""

    element: str  # as MLIR spells it, such as i32 or bf16; or `ptr`
    shape: tuple[int, ...] = ()
    pointee: Type | None = None  # what a pointer points to, or the block that a tensor descriptor describes

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(eq=False)
class Value:
    """The result of an operation, or the argument of a block."""

    type: Type
    depth: int  # the number of regions around its definition
    definer: Operation | None = None
    users: list[Operation] = field(default_factory=list)


@dataclass(eq=False)
class Block:
    """Operations that run in order."""

    label: str = ""
    arguments: list[Value] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)


@dataclass(eq=False)
class Operation:
    """One operation, such as `tt.load`. Its attributes are read from its text when they are needed."""

    name: str
    text: str  # all that follows the name; each string literal is replaced by its number in `strings`
    strings: list[bytes]
    depth: int
    operands: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    regions: list[list[Block]] = field(default_factory=list)
    location: str = ""  # the name of its entry in `Module.locations`

    @property
    def type(self) -> Type:
        """The type of the first result."""
        return self.results[0].type

    @property
    def keyword(self) -> str:
        """The word after the name, such as the `slt` of a comparison."""
        return self.text.split()[0].rstrip(",")

    def attribute(self, name: str, default: str = "") -> str:
        """Return an attribute that is one word or number."""
        match = re.search(rf"\b{name} = ([\w-]+)", self.text)
        return match[1] if match else default

    def integers(self, name: str) -> list[int]:
        """Return an attribute that is an array of integers."""
        match = re.search(rf"\b{name} = array<i\d+:([^>]*)>", self.text)
        return [int(number) for number in match[1].split(",")] if match else []

    def string(self, name: str = "") -> bytes:
        """Return the string attribute of this name, or else the first string."""
        prefix = f"{name} = " if name else ""
        match = re.search(rf'{prefix}"(\d+)"', self.text)
        return self.strings[int(match[1])] if match else b""

    def walk(self) -> Iterator[Operation]:
        """Yield this operation, and all those in its regions."""
        yield self
        for region in self.regions:
            for block in region:
                for operation in block.operations:
                    yield from operation.walk()


@dataclass
class Module:
    """A kernel, with the functions that it calls and that were not inlined."""

    kernel: Operation
    functions: dict[str, Operation]
    locations: dict[str, list[tuple[str, int]]]  # the file and line of each call, innermost first
