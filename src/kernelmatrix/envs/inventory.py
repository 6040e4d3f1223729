"""What an interpreter has installed, found by asking it."""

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

# They all install a folder called `triton`.
TRITONS = ("triton", "triton-rocm", "pytorch-triton", "pytorch-triton-rocm", "amd-triton")
_TRITONS_FOR_XPU = ("triton-xpu", "pytorch-triton-xpu")
_SECONDS = 120


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    location: str
    requires: tuple[str, ...]
    editable: bool
    url: str
    commit: str
    revision: str
    modules: tuple[str, ...] = ()  # its import names, if they were asked for or it is from a local path

    def provides(self, module: str, folder: str) -> bool:
        """An editable install lives somewhere else by design."""
        return self.editable or folder in (self.location, os.path.realpath(f"{self.location}/{module}"))

    def satisfies(self, versions: SpecifierSet) -> bool:
        try:
            return versions.contains(Version(self.version), prereleases=True)
        except InvalidVersion:
            return all(each.version == self.version for each in versions)


@dataclass(frozen=True)
class Inventory:
    python: str
    version: str
    prefix: str
    sites: tuple[str, ...]
    packages: tuple[Package, ...]
    modules: Mapping[str, str]  # of those asked about: where each would be imported from
    torch_build: str

    @cached_property
    def in_force(self) -> dict[str, Package]:
        return {package.name: package for package in reversed(self.packages)}

    @property
    def markers(self) -> dict[str, str]:
        return {"python_version": ".".join(self.version.split(".")[:2]), "python_full_version": self.version}

    def providers(self, name: str) -> list[Package]:
        return [self.in_force[each] for each in spellings(name) if each in self.in_force]


def spellings(name: str) -> tuple[str, ...]:
    """The distributions that stand for this one."""
    return TRITONS + _TRITONS_FOR_XPU if name in TRITONS + _TRITONS_FOR_XPU else (name,)


def take(
    python: str, root: Path, environ: Mapping[str, str], modules: Iterable[str] = (), *, with_modules: bool = False
) -> Inventory:
    script = Path(worker.__file__).with_name("list_packages.py")
    command = [python, str(script), *sorted({*BACKEND_MODULES.values(), *modules}), *["--modules"] * with_modules]
    try:
        done = subprocess.run(
            command, cwd=root, env=environ, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        problem = error.strerror if isinstance(error, OSError) else f"no answer in {_SECONDS} s"
        raise KernelmatrixError(Kind.NO_PYTHON, python, f"cannot be run: {problem}") from None
    try:
        return msgspec.json.decode(done.stdout.strip().rpartition(b"\n")[2], type=Inventory)
    except msgspec.DecodeError:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise KernelmatrixError(Kind.NO_PYTHON, python, f"is not a working Python 3.10 or newer: {said}") from None
