"""Checking that the pinned versions exist on the indexes, and the pinned commits in their repositories."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ..config import Matrix, Platform
from ..envs import recipe, resolver
from ..envs.inventory import equivalent_names
from ..envs.pin_files import Pin, declared_pins
from ..envs.repository import Repository
from ..envs.resolver import Resolver, Unsolvable
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..system.programs import Programs

_MAX_PARALLEL_CHECKS = 8


def check_availability(matrix: Matrix, platforms: Sequence[Platform], programs: Programs) -> list[Finding]:
    """Return the findings about pins that do not exist, or that could not be checked.

    The sources are asked in parallel, so that being offline costs only one wait.
    """
    git_pins: dict[str, Pin] = {}
    for platform in platforms:
        git_pins.update({str(pin): pin for pin in declared_pins(platform) if pin.git})

    with ThreadPoolExecutor(_MAX_PARALLEL_CHECKS) as pool:
        futures = [pool.submit(_check_versions, matrix, platform, programs) for platform in platforms]
        futures += [pool.submit(_check_commit, pin, programs) for pin in git_pins.values()]
        results = [future.result() for future in futures]
    return list(dict.fromkeys(finding for finding in results if finding))


def _check_versions(matrix: Matrix, platform: Platform, programs: Programs) -> Finding | None:
    """Return a finding unless the package sources have every exactly pinned version that is not inherited."""
    # An inherited package comes from a container, and need not be on any index.
    inherited: set[str] = set()
    for name in platform.inherit:
        inherited.update(equivalent_names(name))
    requirements = [
        str(pin.requirement) for pin in declared_pins(platform) if pin.exact_version and pin.name not in inherited
    ]
    torch_constraint, _ = recipe.torch_build(platform, resolver.marker_values(resolver.python_versions(platform)[0]))
    if not requirements:
        return None

    try:
        Resolver(matrix, platform, programs).solve(requirements, "--no-deps", constraints=[torch_constraint])
    except KernelmatrixError as error:
        return replace(error.finding, message=f"whether its versions exist is unchecked: {error.finding.message}")
    except Unsolvable as error:
        return Finding.of(Kind.UNCHECKED, platform.name, f"this machine's sources cannot meet its pins: {error}")
    return None


def _check_commit(pin: Pin, programs: Programs) -> Finding | None:
    """Return a finding unless the pin's ref exists in its repository. The id of a tag object is reported too."""
    assert pin.git
    try:
        commit = Repository(pin.git.url, programs).resolve(pin.git.ref)
    except KernelmatrixError as error:
        if error.finding.kind is Kind.UNCHECKED:
            return Finding.of(Kind.UNCHECKED, pin.where, f"{pin.name} is unchecked: {error.sentence}")
        return Finding.of(Kind.BAD_PIN, pin.where, error.sentence)
    if pin.git.is_full_commit and commit != pin.git.ref.lower():
        return Finding.of(Kind.BAD_PIN, pin.where, f"{pin.short_version} is the id of a tag; its commit is {commit}")
    return None
