"""Writing the C of one kernel: its variables, its loops, and the tile that stands for each value."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from . import c_types
from .ir import Block, Module, Operation, Type, Unsupported, Value
from .tiles import Form, Index, Tile, flat_index, uniform

# A translation is given the operation and a tile for each operand, and returns a tile for each result.
Translation = Callable[["Emitter", Operation, list[Tile]], Tile | Sequence[Tile] | None]

# The operations that end a block. Whoever translates the block's owner deals with them.
_TERMINATORS = ("yield", "return", "condition", "br", "cond_br")
# These use each element of their operand many times.
_REPEATING = ("tt.broadcast", "tt.expand_dims")
_MAX_COST = 100  # of one expression; longer ones are slow to compile
_MAX_REPEATED_COST = 24  # of an expression for offsets, which is worked out again at each use
_STATEMENT_WORK = 3


class Emitter:
    """Collects the C statements of a kernel, while the translations in `operations/` call it."""

    def __init__(self, module: Module, translations: Mapping[str, Translation]) -> None:
        self.module = module
        self.lines: list[str] = []
        self.tiles: dict[Value, Tile] = {}
        self.sites: list[Operation] = []  # the operations that can report a fault, by their number in the C
        self.stack_bytes = 0
        self._translations = translations
        self._numbers = itertools.count()
        self._work = 0  # of the statements so far in the innermost metered scope
        self._repeats = 1  # of the statement that is being written, by the loops over elements around it

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def site(self, operation: Operation) -> int:
        """Return the number by which the runtime reports on an operation."""
        self.sites.append(operation)
        return len(self.sites) - 1

    def write(self, line: str, work: int = 0) -> None:
        """Add a line of C. `work` is its cost in element-wise operations, for the emulation budget."""
        self.lines.append(line)
        self._work += work * self._repeats

    @contextlib.contextmanager
    def scope(self, head: str = "", repeats: int = 1) -> Iterator[None]:
        """Put the statements in braces, after a head such as `if (x)`. They run about `repeats` times."""
        self.write(f"{head} {{")
        outer, self._repeats = self._repeats, self._repeats * repeats
        yield
        self._repeats = outer
        self.write("}")

    @contextlib.contextmanager
    def metered(self) -> Iterator[None]:
        """Charge the work of these statements to the budget, each time that they run."""
        if self._repeats > 1:  # inside a reduction's combiner, which is charged as a whole
            yield
            return
        line, outer_work, self._work = len(self.lines), self._work, _STATEMENT_WORK
        self.write("")
        yield
        self.lines[line] = f"km_spend(launch, {self._work});"
        self._work = outer_work

    @contextlib.contextmanager
    def loops(self, shape: Sequence[int]) -> Iterator[Index]:
        """Run the statements for every index of a shape."""
        index = ["0" if length == 1 else self.name("index") for length in shape]
        heads = [f"for (int {i} = 0; {i} < {n}; {i}++)" for i, n in zip(index, shape, strict=True) if n > 1]
        with self.scope(" ".join(heads), math.prod(shape)):
            yield index

    def variable(self, tile_type: Type, forms: Sequence[Form] | None = None) -> Tile:
        """Declare a variable, whose elements can be assigned to. An axis that is uniform takes no room."""
        if forms is None:
            forms = [Form.ANY if length > 1 else Form.UNIFORM for length in tile_type.shape]
        name, c_type = self.name("v"), c_types.c_type(tile_type.element)
        if not tile_type.shape:
            self.write(f"{c_type} {name};")
            self.stack_bytes += 8
            return uniform(tile_type, name)
        stored = _stored_shape(tile_type, forms)
        self.write(f"{c_type} {name}[{math.prod(stored)}] KM_ALIGNED;")
        self.stack_bytes += math.prod(stored) * c_types.byte_size(tile_type.element) + 64
        return Tile(
            tile_type,
            lambda index: f"{name}[{flat_index(index, stored)}]",
            tuple(forms),
            reads=frozenset([name]),
            array=name if stored == tile_type.shape else "",
        )

    def assign(self, variable: Tile, tile: Tile) -> None:
        with self.loops(_stored_shape(variable.type, variable.forms)) as index:
            self.write(f"{variable.at(index)} = {tile.at(index)};", tile.cost + (1 if tile.shape else _STATEMENT_WORK))

    def assign_all(self, variables: Sequence[Tile], tiles: Sequence[Tile]) -> None:
        """Assign to several variables as if at once. A tile may read any of them, as at the end of a loop's body."""
        safe = []
        overwritten: frozenset[str] = frozenset()
        for variable, tile in zip(variables, tiles, strict=True):
            is_clobbered = tile.reads & overwritten or tile.reads_elsewhere & variable.reads
            safe.append(self.computed(tile) if is_clobbered else tile)
            overwritten |= variable.reads
        for variable, tile in zip(variables, safe, strict=True):
            if not tile.array or tile.array != variable.array:
                self.assign(variable, tile)

    def computed(self, tile: Tile) -> Tile:
        """Work out a tile's elements now, so that using them costs nothing more."""
        variable = self.variable(tile.type, tile.forms)
        self.assign(variable, tile)
        return variable

    def copy(self, tile: Tile) -> Tile:
        """Return a new variable that holds every one of a tile's elements."""
        variable = self.variable(tile.type)
        self.assign(variable, tile)
        return variable

    def array(self, tile: Tile) -> str:
        """Return the name of an array that holds a tile's elements in order. It must not be changed."""
        if tile.array:
            return tile.array
        variable = self.copy(tile)
        return variable.array or f"&{variable.scalar}"

    def run_block(self, block: Block, arguments: Sequence[Tile] = ()) -> list[Tile]:
        """Translate a block. Return the operands of the operation that ends it, such as `scf.yield`."""
        self.tiles.update(zip(block.arguments, arguments, strict=True))
        for operation in block.operations:
            operands = [self.tiles[value] for value in operation.operands]
            if operation.name.rpartition(".")[2] in _TERMINATORS:
                return operands
            self._translate(operation, operands)
        return []

    def _translate(self, operation: Operation, operands: list[Tile]) -> None:
        if operation.name not in self._translations:
            raise Unsupported(f"the operation {operation.name}")
        results = self._translations[operation.name](self, operation, operands) or []
        for value, tile in zip(operation.results, [results] if isinstance(results, Tile) else results, strict=True):
            typed = replace(tile, type=value.type)
            self.tiles[value] = self.computed(typed) if _is_worth_computing(value, typed) else typed


def _stored_shape(tile_type: Type, forms: Sequence[Form]) -> tuple[int, ...]:
    return tuple(1 if form is Form.UNIFORM else length for length, form in zip(tile_type.shape, forms, strict=True))


def _is_worth_computing(value: Value, tile: Tile) -> bool:
    """Whether to store a result's elements, and not to repeat its expression wherever it is used."""
    if tile.cost == 0:
        return False
    if not any(tile.forms) or tile.cost > _MAX_COST:
        return True
    is_repeated = len(value.users) > 1 or any(
        user.depth > value.depth or user.name in _REPEATING for user in value.users
    )
    # Of linear offsets only the ends of each row are needed, and a comparison of those is quicker than a load.
    is_cheap = Form.ANY not in tile.forms or (tile.element == "i1" and not tile.reads)
    return is_repeated and not (is_cheap and tile.cost <= _MAX_REPEATED_COST)
