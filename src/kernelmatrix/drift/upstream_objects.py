"""The modules, classes and functions in an upstream's source, and the errors of looking one up."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from pathlib import Path

from .namespaces import Namespace


@dataclass(eq=False)
class Module:
    """A module or a package of the upstream."""

    name: str
    file: Path | None  # None for a compiled module or a namespace package
    folder: Path | None  # only a package has one
    namespace: Namespace = field(default_factory=lambda: Namespace(()))
    incomplete_because: str = ""  # why it may have names that its source does not show
    makes_modules: bool = False  # it adds modules at run time

    @property
    def package(self) -> str:
        """The package in which its relative imports start."""
        if self.folder:
            return self.name
        return self.name.rpartition(".")[0]


@dataclass(frozen=True)
class Class:
    """A class of the upstream, or an instance of that class."""

    node: ast.ClassDef
    module: Module
    is_instance: bool = False

    @property
    def name(self) -> str:
        return f"{self.module.name}.{self.node.name}"

    def instance(self) -> Class:
        return Class(self.node, self.module, is_instance=True)


@dataclass(frozen=True)
class Function:
    """A function or a method of the upstream."""

    node: ast.FunctionDef | ast.AsyncFunctionDef
    module: Module
    owner: Class | None = None  # for a method, the class or instance from which it was taken


# What a name stands for. None means that the name exists, and that nothing more is known about it.
Definition = Module | Class | Function | None


class Unresolved(Exception):
    """The source does not show whether a name exists. Only running the upstream could tell."""


class Missing(Exception):
    """The upstream certainly does not have a name."""

    def __init__(self, owner: Module | Class, name: str, *, is_module: bool = False) -> None:
        self.owner = owner
        self.name = name
        self.is_module = is_module
