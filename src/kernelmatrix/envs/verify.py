"""Holding what is installed against what the platform asks for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import unquote

from packaging.specifiers import SpecifierSet

from ..config import Matrix, Platform
from ..config.platforms import FRAMEWORKS
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.text import without_secrets
from . import emulation_extras, interpreter, pin_files
from .inventory import Inventory, Package, spellings
from .pin_files import Pin
from .recipe import TEST_TOOLS

_TORCH_BUILDS = {"amd": "ROCm", "nvidia": "CUDA", "intel": "XPU"}


def pins_in_force(platform: Platform, inventory: Inventory) -> list[Pin]:
    own = [pin for pin in pin_files.declared_by(platform) if pin_files.applies(pin, inventory.markers)]
    return emulation_extras.with_native_pins(platform, inventory, own)


def upstreams_in_force(matrix: Matrix, platform: Platform, inventory: Inventory) -> tuple[str, ...]:
    pinned = {pin.name for pin in pins_in_force(platform, inventory)}
    return tuple(module for module, name in matrix.upstreams.items() if name in pinned)


def frameworks(platform: Platform, inventory: Inventory) -> tuple[str, ...]:
    """The frameworks that must prove the device: those that the platform asks for by name."""
    target = platform.targets[0]
    # On a TPU, torch is a CPU build that computes references.
    usable = [
        name
        for name in FRAMEWORKS
        if name in inventory.modules and name in target.backends and (target.kind != "tpu" or name == "jax")
    ]
    if platform.emulates:  # whatever stands in for the device is checked
        return tuple(name for name in usable if target.kind == "tpu" or (name != "jax" and "torch" in usable))
    if platform.frameworks != "auto":
        return tuple(name for name in FRAMEWORKS if name in platform.frameworks)
    asked = {*platform.inherit, *(pin.name for pin in pin_files.named_in(platform))}
    pinned = {pin.name for pin in pins_in_force(platform, inventory)}
    for names in (asked, pinned, set() if target.kind == "cpu" else set(usable)):
        if chosen := [name for name in usable if not names.isdisjoint(spellings(name))]:
            # Triton's kernel is launched on torch's tensors.
            return tuple(name for name in chosen if name != "triton" or "torch" in usable)
    return ()


def on_device(platform: Platform, proving: Sequence[str]) -> tuple[str, ...]:
    """The frameworks that a test process may not run anywhere else. Another one may be there for references."""
    if not proving:
        return FRAMEWORKS
    brings_triton = platform.frameworks == "auto" and "torch" in proving
    return tuple(name for name in FRAMEWORKS if name in proving or (name == "triton" and brings_triton))


def verify(matrix: Matrix, platform: Platform, inventory: Inventory, *, layered: bool, unpinned: bool) -> list[Finding]:
    in_force = pins_in_force(platform, inventory)
    mismatches = [
        *_python(platform, inventory),
        *_absent(matrix, platform, inventory, in_force),
        *_versions(platform, inventory, in_force),
        *_hidden(matrix, platform, inventory),
        *_builds(platform, inventory, layered=layered),
    ]
    if unpinned:
        mismatches = [replace(finding, severity="warning") for finding in mismatches]
    needs_pytest = any(each.kind == "pytest" and platform.name in each.platforms for each in matrix.suites.values())
    return [
        *mismatches,
        *(_test_tools(inventory) if needs_pytest else ()),
        *emulation_extras.differences(platform, inventory),
    ]


def _mismatch(name: str, message: str) -> Finding:
    return Finding.of(Kind.PIN_MISMATCH, name, message)


def _python(platform: Platform, inventory: Inventory) -> Iterator[Finding]:
    if not platform.python or any(interpreter.accepts(spec, inventory.version) for spec in platform.python):
        return
    needed = " or ".join(map(interpreter.describe, platform.python))
    yield _mismatch("python", f"this is {inventory.version}, but {platform.name} needs {needed}")


def _absent(matrix: Matrix, platform: Platform, inventory: Inventory, in_force: Sequence[Pin]) -> Iterator[Finding]:
    """A constraint binds only what is installed, so these are the packages that have to be."""
    wanted = dict.fromkeys(platform.inherit, f"{platform.name} inherits it")
    for pin in pin_files.named_in(platform):
        if pin_files.applies(pin, inventory.markers):
            wanted[pin.name] = f"{pin.where} asks for it"
    upstreams = set(matrix.upstreams.values())
    wanted |= {pin.name: f"it is an upstream that {pin.where} pins" for pin in in_force if pin.name in upstreams}
    for name, why in wanted.items():
        if not inventory.providers(name):
            yield _mismatch(name, f"is not installed, but {why}")


def _versions(platform: Platform, inventory: Inventory, in_force: Sequence[Pin]) -> Iterator[Finding]:
    for pin in in_force:
        # A container's Triton answers to the pin, whatever name it goes by.
        named = [inventory.in_force[pin.name]] if pin.name in inventory.in_force else []
        for package in named or (inventory.providers(pin.name) if pin.name in platform.inherit else []):
            if not _satisfies(package, pin):
                origin = f" from {without_secrets(package.url)}" if package.url else ""
                found = f"{package.version}{origin}" + (f"@{package.commit}" if package.commit else "")
                yield _mismatch(package.name, f"{found} is installed, but {pin.where} pins {pin}")


def _satisfies(package: Package, pin: Pin) -> bool:
    if git := pin.git:
        # The commit identifies the code, whichever mirror it came from.
        by_commit = len(git.ref) >= 7 and package.commit.startswith(git.ref.lower())
        return bool(package.commit) and (by_commit or git.ref == package.revision)
    if url := (pin.requirement.url or "").partition("#")[0]:
        installed = _file_name(package.url)
        return _file_name(url) == installed or fnmatch(installed, _file_name(url))
    return package.satisfies(pin.requirement.specifier)


def _file_name(url: str) -> str:
    return unquote(url.partition("?")[0].rstrip("/").rpartition("/")[2])


def _builds(platform: Platform, inventory: Inventory, *, layered: bool) -> Iterator[Finding]:
    def wrong(subject: str, message: str) -> Finding:
        return Finding.of(Kind.WRONG_BUILD, subject, message)

    target = platform.targets[0].runs_on
    # Any build computes on the CPU. A pin on `+cpu` is how to insist on that one.
    needed = _TORCH_BUILDS.get(target.vendor, inventory.torch_build)
    unused = platform.frameworks != "auto" and "torch" not in platform.frameworks
    if inventory.torch_build not in ("", needed) and not unused:
        yield wrong("torch", f"is a {inventory.torch_build} build, but {platform.name} needs a {needed} build")
    if len(tritons := inventory.providers("triton")) > 1:
        names = " and ".join(f"{each.name} {each.version}" for each in tritons)
        yield wrong("triton", f"{names} are installed, and they own one folder; keep only one")
    for name in platform.inherit if layered else ():
        for package in inventory.providers(name):
            if Path(package.location).is_relative_to(inventory.prefix):
                yield wrong(name, f"should be inherited, but an install step put {package.version} over it")


def guarded_modules(matrix: Matrix, platform: Platform) -> dict[str, str]:
    """The import names that nothing may hide, each with its distribution."""
    pinned = {pin.name.replace("-", "_"): pin.name for pin in pin_files.declared_by(platform)}
    return {**pinned, **{name: name for name in FRAMEWORKS}, **matrix.upstreams}


def _hidden(matrix: Matrix, platform: Platform, inventory: Inventory) -> Iterator[Finding]:
    for module, name in guarded_modules(matrix, platform).items():
        folder, packages = inventory.modules.get(module), inventory.providers(name)
        if folder and packages and not any(each.provides(module, folder) for each in packages):
            yield _mismatch(name, f"{packages[0].version} is installed, but `import {module}` finds {folder} first")


def _test_tools(inventory: Inventory) -> Iterator[Finding]:
    for name, versions in TEST_TOOLS.items():
        package = inventory.in_force.get(name)
        if package is None or not package.satisfies(SpecifierSet(versions)):
            found = f"{package.version} is installed" if package else "is not installed"
            message = f"{found} for {inventory.python}; kernelmatrix needs {name}{versions}"
            yield Finding.of(Kind.BROKEN_ENVIRONMENT, name, message)
