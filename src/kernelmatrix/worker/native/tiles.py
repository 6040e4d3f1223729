"""A value of the kernel while C is being generated for it.

A tile is a function from an index to a C expression. So a chain of element-wise operations needs no arrays, and becomes
one expression in the loop that uses its result.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from .ir import Type

Index = Sequence[str]  # a C expression for each axis


class Form(IntEnum):
    """How a tile's elements change along one axis."""

    UNIFORM = 0  # they are all the same
    LINEAR = 1  # they grow by equal steps, unless an integer overflows
    ANY = 2


@dataclass(frozen=True)
class Tile:
    """A scalar or a tensor, as C code for any one of its elements."""

    type: Type
    at: Callable[[Index], str]
    forms: tuple[Form, ...]
    cost: int = 0  # the operations in the expression, weighted by their time
    reads: frozenset[str] = frozenset()  # the arrays in the expression
    reads_elsewhere: frozenset[str] = frozenset()  # those of them that it reads at another index than its own
    array: str = ""  # the name of the C array that holds all its elements in order, if there is one

    @property
    def element(self) -> str:
        return self.type.element

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape

    @property
    def scalar(self) -> str:
        """The expression of a scalar, or of a tensor whose elements are all the same."""
        return self.at(["0"] * len(self.shape))


def uniform(tile_type: Type, code: str) -> Tile:
    """Return a tile whose elements are all this C expression."""
    return Tile(tile_type, lambda _: code, (Form.UNIFORM,) * len(tile_type.shape))


def elementwise(
    tile_type: Type,
    operands: Sequence[Tile],
    code: Callable[..., str],
    *,
    cost: int = 1,
    forms: Sequence[Form] | None = None,
) -> Tile:
    """Return a tile whose every element is `code` of the operands' elements. An operand may be a scalar."""
    if forms is None:
        forms = [Form.ANY if form else Form.UNIFORM for form in widest_forms(tile_type, operands)]
    return Tile(
        tile_type,
        lambda index: code(*[operand.at(index if operand.shape else ()) for operand in operands]),
        tuple(forms),
        cost + sum(operand.cost for operand in operands),
        frozenset().union(*[operand.reads for operand in operands]),
        frozenset().union(*[operand.reads_elsewhere for operand in operands]),
    )


def widest_forms(tile_type: Type, operands: Sequence[Tile]) -> list[Form]:
    """Return, for each axis, the least regular form that any of the operands has."""
    tensors = [operand for operand in operands if operand.shape]
    axes = range(len(tile_type.shape))
    return [max((tensor.forms[axis] for tensor in tensors), default=Form.UNIFORM) for axis in axes]


def rearranged(
    tile_type: Type, sources: Sequence[Tile], at: Callable[[Index], str], forms: Sequence[Form] | None = None
) -> Tile:
    """Return a tile that takes its elements from other places in the sources, as a transpose does."""
    if forms is None:
        forms = [Form.ANY] * len(tile_type.shape)
    reads = frozenset().union(*[source.reads for source in sources])
    return Tile(tile_type, at, tuple(forms), sum(source.cost for source in sources), reads, reads)


def flat_index(index: Index, shape: Sequence[int]) -> str:
    """Return C for the place of an element in an array that holds a tensor row by row."""
    terms, stride = [], 1
    for position, length in zip(reversed(index), reversed(shape), strict=True):
        if length > 1:
            terms.append(position if stride == 1 else f"{position} * {stride}")
        stride *= length
    return f"({' + '.join(reversed(terms)) or 0})"


def with_position(index: Index, axis: int, position: str) -> Index:
    """Return an index with another position on one axis."""
    return [*index[:axis], position, *index[axis + 1 :]]
