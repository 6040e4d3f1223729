"""A use that a project makes of an upstream, and the ways around it that the code has."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field, replace

CALLED = "()"  # in a chain: what a call gives


@dataclass(frozen=True)
class Reference:
    module: str
    chain: tuple[str, ...] = ()
    settled: int = -1  # so much of the chain was checked where a name was bound to it; -1 is not even the module

    def __str__(self) -> str:
        return ".".join((self.module, *self.chain)).replace(f".{CALLED}", CALLED)

    def then(self, name: str) -> Reference:
        return replace(self, chain=(*self.chain, name))


# What a name may stand for. None is something that is not the upstream's.
Meanings = tuple[Reference | None, ...]


@dataclass(eq=False)
class Branch:
    """One of the ways in which a `try`, an `or` or a test of the version may go."""

    siblings: list[Branch] = field(default_factory=list)  # itself among them
    parent: Branch | None = None
    uses: list[Use] = field(default_factory=list)
    choices: list[list[Branch]] = field(default_factory=list)
    bound: dict[str, Meanings] = field(default_factory=dict)  # the names that it gives to real things, from anywhere
    probing: bool = False


@dataclass(eq=False)
class Use:
    line: int
    meanings: Meanings
    branch: Branch
    call: ast.Call | None = None
    imports: bool = False
    probe: bool = False  # the code asks whether it is there
    computed: bool = False  # and then takes from it a name that is known only at run time
