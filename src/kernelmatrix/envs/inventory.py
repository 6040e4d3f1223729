"""The inventory of a Python interpreter: its version and the packages that it has installed."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from .. import worker
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.targets import BACKEND_MODULES

# These distributions all install a folder called `triton`.
TRITON_DISTRIBUTIONS = ("triton", "triton-rocm", "pytorch-triton", "pytorch-triton-rocm", "amd-triton")
_TRITONS_WITH_XPU = (*TRITON_DISTRIBUTIONS, "triton-xpu", "pytorch-triton-xpu")
_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Package:
    """An installed distribution. The names of the fields are part of an inheriting environment's fingerprint."""

    name: str
    version: str
    location: str  # the folder that it is installed in
    requires: tuple[str, ...]
    editable: bool
    url: str  # where it was installed from; empty for an index
    commit: str
    revision: str  # the branch, tag or commit that was asked for
    modules: tuple[str, ...] = ()  # its import names, if they were asked for or it is from a local path

    def provides(self, module: str, folder: str) -> bool:
        """Return whether the module that an import finds in `folder` belongs to this package.

        Always True for an editable install, because its code is outside `location`.
        """
        return self.editable or folder in (self.location, os.path.realpath(f"{self.location}/{module}"))

    def satisfies(self, versions: SpecifierSet) -> bool:
        """Return whether its version is in the range. A version that cannot be parsed must match as text."""
        try:
            return versions.contains(Version(self.version), prereleases=True)
        except InvalidVersion:
            return all(specifier.version == self.version for specifier in versions)


@dataclass(frozen=True)
class Inventory:
    """An interpreter and its packages, as worker/list_packages.py reports them."""

    python: str  # the path of the executable
    version: str
    prefix: str
    sites: tuple[str, ...]  # its site-packages folders
    packages: tuple[Package, ...]  # in import order
    modules: Mapping[str, str]  # for the modules that were asked about: the folder that they would be imported from
    torch_build: str  # such as `CUDA` or `CPU`; empty without torch
    is_free_threaded: bool = False

    @cached_property
    def packages_by_name(self) -> dict[str, Package]:
        """The packages by name. If a name is installed twice, this has the one that an import finds first."""
        return {package.name: package for package in reversed(self.packages)}

    @property
    def markers(self) -> dict[str, str]:
        """This Python's values for the environment markers of a requirement."""
        minor_version = ".".join(self.version.split(".")[:2])
        return {"python_version": minor_version, "python_full_version": self.version}

    def providers(self, name: str) -> list[Package]:
        """Return the installed packages that have this name or an equivalent one."""
        names = equivalent_names(name)
        return [self.packages_by_name[other] for other in names if other in self.packages_by_name]


def equivalent_names(name: str) -> tuple[str, ...]:
    """Return the names of all distributions that are equivalent to this one. Only Triton has several."""
    if name in _TRITONS_WITH_XPU:
        return _TRITONS_WITH_XPU
    return (name,)


def read_inventory(
    python: str, root: Path, environ: Mapping[str, str], modules: Iterable[str] = (), *, with_modules: bool = False
) -> Inventory:
    """Run a Python in the folder `root`, and return its inventory.

    It locates the frameworks and `modules`. With `with_modules`, it also lists the import names of every package.
    """
    script = Path(worker.__file__).with_name("list_packages.py")
    command = [python, str(script)]
    command += sorted({*BACKEND_MODULES.values(), *modules})
    if with_modules:
        command.append("--modules")
    try:
        process = subprocess.run(
            command,
            cwd=root,
            env=environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except OSError as error:
        raise KernelmatrixError(Kind.NO_PYTHON, python, f"cannot be run: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise KernelmatrixError(Kind.NO_PYTHON, python, f"cannot be run: no answer in {_TIMEOUT_SECONDS} s") from None

    last_line = process.stdout.strip().rpartition(b"\n")[2]
    try:
        return msgspec.json.decode(last_line, type=Inventory)
    except msgspec.DecodeError:
        last_error_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        reason = last_error_line or f"exit status {process.returncode}"
        raise KernelmatrixError(Kind.NO_PYTHON, python, f"is not a working Python 3.10 or newer: {reason}") from None
