"""How an emulated session's environment differs from the cpu platform that it is built like."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement

from ..config import Matrix, Platform
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from . import pin_files
from .inventory import Inventory, spellings
from .pin_files import Pin

# The compiler decides what fits and what spills, so it should be the device's own.
_COMPILERS = {"gpu": "triton", "tpu": "libtpu"}
_FRAMEWORKS = {"gpu": "torch", "tpu": "jax"}


@dataclass(frozen=True)
class Extra:
    """Something to install after the cpu platform's steps, if it can be had."""

    choices: tuple[tuple[str, ...], ...]  # in order of preference
    beside: str = ""  # only where this package is installed
    over_pins: bool = False


def extras(platform: Platform, base: Inventory) -> tuple[Extra, ...]:
    if not platform.emulates:
        return ()
    if platform.targets[0].kind == "tpu":
        # JAX knows which libtpu goes with it.
        pinned = [("jax[tpu]", str(pin.requirement)) for pin in _native_pin(platform, "libtpu", base)]
        return (Extra((*pinned, ("jax[tpu]",)), beside="jax"),)
    if "triton" in platform.inherit:
        return ()
    # A GPU build of torch brings Triton with it, and a CPU build does not.
    exact = (Extra(((str(pin.requirement),),), over_pins=True) for pin in _native_pin(platform, "triton", base))
    return (Extra((("triton",),), beside="torch"), *exact)


def _native_pin(platform: Platform, name: str, inventory: Inventory) -> list[Pin]:
    """The native platform's version, if it has pinned one, under the name that the default index uses."""
    for pin in pin_files.declared_by(platform.native):
        if pin.name in spellings(name) and pin.exact and pin_files.applies(pin, inventory.markers):
            return [Pin(name, Requirement(f"{name}=={pin.exact.partition('+')[0]}"), pin.where)]
    return []


def _holds(pin: Pin, inventory: Inventory) -> bool:
    return any(each.satisfies(pin.requirement.specifier) for each in inventory.providers(pin.name))


def with_native_pins(platform: Platform, inventory: Inventory, own: Sequence[Pin]) -> list[Pin]:
    """Where the device's own compiler is installed, its pin takes the place of the cpu platform's."""
    native = _native_pin(platform, _COMPILERS[platform.targets[0].kind], inventory) if platform.emulates else []
    held = [pin for pin in native if _holds(pin, inventory)]
    return [*(pin for pin in own if all(pin.name != each.name for each in held)), *held]


def differences(platform: Platform, inventory: Inventory) -> Iterator[Finding]:
    """Each version that stands in for one of the native platform's."""
    if not platform.emulates:
        return
    target = platform.targets[0]
    compiler = _COMPILERS[target.kind]
    for name in (_FRAMEWORKS[target.kind], compiler):
        for pin in _native_pin(platform, name, inventory):
            if (found := inventory.providers(name)) and not _holds(pin, inventory):
                message = f"{found[0].version} stands in for the {pin.exact} that {pin.where} pins"
                if name == compiler:
                    yield Finding.of(Kind.SUBSTITUTION, name, f"{message}, so what fits may differ")
                else:
                    yield Finding.of(Kind.SUBSTITUTION, name, message, severity="note")
    if target.kind == "tpu" and not inventory.providers(compiler):
        message = f"is not installed, so kernels are lowered and not compiled for {target.name}: VMEM is not checked"
        yield Finding.of(Kind.NOT_COMPILED, compiler, message)


def device_only(matrix: Matrix, platform: Platform, inventory: Inventory) -> tuple[str, ...]:
    """The upstreams, and the native platform's packages, that are not here. By their likely import names."""
    if not platform.emulates:
        return ()
    named = {*platform.native.inherit, *(pin.name for pin in pin_files.named_in(platform.native))}
    modules = {**{name.replace("-", "_"): name for name in named}, **matrix.upstreams}
    return tuple(sorted(module for module, name in modules.items() if not inventory.providers(name)))
