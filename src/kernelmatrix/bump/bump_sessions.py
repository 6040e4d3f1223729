"""Choosing the sessions that test a bump on this machine.

A `Move` is a change of one package's pin on one platform.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..config import Matrix, Platform
from ..envs.inventory import equivalent_names
from ..hardware import detect
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.targets import emulated_name
from ..model.text import first_few
from ..pins.moves import Move


def choose(
    matrix: Matrix, requested: Sequence[Platform], moves: Sequence[Move]
) -> tuple[list[Platform], list[Finding]]:
    """Return the platforms to run, and findings about those that cannot be tested in full.

    The candidates are the `requested` platforms, or else all whose pins move. A candidate that cannot test the new
    pins here is replaced by its emulated platform.
    """
    if not moves:
        return [], []
    affected = _affected_platforms(matrix, moves)
    chosen: dict[str, Platform] = {}
    findings = []
    for platform in requested or affected:
        inherited = _inherited_packages(platform, moves)
        if detect.can_run(platform) and (platform.emulates or not inherited):
            chosen[platform.name] = platform
            continue

        reason = "this machine has no such device"
        if inherited:
            reason = f"it inherits {first_few(inherited)} from its container"
        emulated = matrix.platforms.get(emulated_name(platform.name))
        if emulated and detect.can_run(emulated):
            chosen[emulated.name] = emulated
            message = f"is only emulated, because {reason}"
            findings.append(Finding.of(Kind.NOT_TESTED, platform.name, message, severity="note"))
        elif requested:
            message = f"cannot try the new pins: {reason}, and it has no emulation"
            raise KernelmatrixError(Kind.NO_DEVICE, platform.name, message)

    tested = set(chosen) | {platform.native.name for platform in chosen.values()}
    for platform in affected:
        if platform.name not in tested:
            findings.append(Finding.of(Kind.NOT_TESTED, platform.name, "its pins move too, and it did not run"))
    return list(chosen.values()), findings


def _affected_platforms(matrix: Matrix, moves: Sequence[Move]) -> list[Platform]:
    """Return the platforms whose pins move, and the emulated platforms that use the same constraints."""
    names = dict.fromkeys(move.platform for move in moves)
    platforms = [matrix.platforms[name] for name in names]
    files = {platform.constraints for platform in platforms}
    emulated = [
        platform for platform in matrix.platforms.values() if platform.emulates and platform.constraints in files
    ]
    return platforms + emulated


def _inherited_packages(platform: Platform, moves: Sequence[Move]) -> list[str]:
    """Return the moved packages that the platform takes from its container. It cannot install their new versions."""
    moved = {move.name for move in moves if move.platform == platform.name}
    inherited: set[str] = set()
    for name in platform.inherit:
        inherited.update(equivalent_names(name))
    return sorted(moved & inherited)
