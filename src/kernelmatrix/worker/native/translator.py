"""Turning the TTIR of a kernel into the C of one function, which runs one program."""

from __future__ import annotations

from dataclasses import dataclass

from . import c_types, ttir_parser
from .emitter import Emitter
from .ir import Module, Operation, Type, Value
from .operations import TRANSLATIONS
from .operations.control_ops import run_function
from .tiles import Form, Tile, uniform

_STORES = ("tt.store", "tt.descriptor_store", "tt.descriptor_scatter")


@dataclass(frozen=True)
class Site:
    """An operation that can report a fault."""

    calls: list[tuple[str, int]]  # the file and line of each call that leads to it, innermost first
    message: str  # of an assertion


@dataclass(frozen=True)
class Translated:
    """A kernel's C, and what a launch needs to know about it. The C holds no name or path, so it is cached well."""

    source: str
    parameters: list[Type]
    stored_to: set[int]  # the parameters through which the kernel may store
    sites: list[Site]
    stack_bytes: int


def translate(ttir: str) -> Translated:
    """Translate a kernel, or raise `Unsupported`."""
    module = ttir_parser.parse(ttir)
    parameters = module.kernel.regions[0][0].arguments
    emitter = Emitter(module, TRANSLATIONS)
    emitter.write('#include "kernel.h"')
    with emitter.scope("void km_kernel(km_launch *launch, const i64 *words, i32 x, i32 y, i32 z)"), emitter.metered():
        run_function(emitter, module.kernel, _read_parameters(emitter, parameters))
    return Translated(
        source="\n".join(emitter.lines) + "\n",
        parameters=[value.type for value in parameters],
        stored_to={number for number, value in enumerate(parameters) if _reaches_a_store(value, module)},
        sites=[_site(operation, module) for operation in emitter.sites],
        stack_bytes=emitter.stack_bytes,
    )


def _read_parameters(emitter: Emitter, parameters: list[Value]) -> list[Tile]:
    """Each scalar comes as the bits of one 64-bit word, and each tensor descriptor as several."""
    tiles, word = [], 0
    for parameter in parameters:
        if parameter.type.shape:
            tile = Tile(parameter.type, lambda index, first=word: f"words[{first} + {index[0]}]", (Form.ANY,))  # type: ignore[misc]
        else:
            tile = uniform(parameter.type, c_types.from_bits(parameter.type.element, f"words[{word}]"))
        tiles.append(emitter.computed(tile))
        word += parameter.type.size
    return tiles


def _reaches_a_store(parameter: Value, module: Module) -> bool:
    """Whether a store's address may come from this parameter. In doubt it does, which only costs time."""
    seen, waiting = {parameter}, [parameter]
    while waiting:
        value = waiting.pop()
        if value.type.pointee is None:
            continue
        for user in value.users:
            if user.name in _STORES:
                return True
            for successor in set(_may_receive(user, module)) - seen:
                seen.add(successor)
                waiting.append(successor)
    return False


def _may_receive(operation: Operation, module: Module) -> list[Value]:
    """Return the values that can hold a pointer which is given to this operation."""
    if operation.name.startswith(("scf.", "cf.")) or operation.name in ("tt.call", "tt.return"):
        return _joins(module)
    return operation.results


def _joins(module: Module) -> list[Value]:
    """Return every value that gets its content from a loop, a branch or a call."""
    values: list[Value] = []
    for function in module.functions.values():
        for operation in function.walk():
            if operation.regions or operation.name == "tt.call":
                values += operation.results
            blocks = [block for region in operation.regions for block in region]
            for block in blocks[1:] if operation is module.kernel else blocks:
                values += block.arguments
    return values


def _site(operation: Operation, module: Module) -> Site:
    return Site(module.locations.get(operation.location, []), operation.string().decode(errors="replace"))
