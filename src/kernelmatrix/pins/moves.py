"""Moving pins to other versions, and telling which have moved."""

from __future__ import annotations

import sysconfig
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..config import Matrix, Platform
from ..envs import recipe, resolver
from ..envs.inventory import spellings
from ..envs.pin_files import Pin, applies, constraints_of, declared_by, named_in, pin_of
from ..envs.repository import Repository
from ..envs.resolver import Release, Resolver, Unsolvable
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.text import unknown
from ..system.programs import Programs
from ..system.toml_files import refuse_long_numbers
from . import edits, lock
from .edits import Edit, Texts
from .pin_checks import is_exact


@dataclass(frozen=True)
class Move:
    name: str
    old: Pin | None
    new: Pin | None
    platform: str
    locked: bool


def distribution(matrix: Matrix, name: str) -> str:
    """An upstream may go by its import name."""
    return matrix.upstreams.get(name) or canonicalize_name(name)


def holding(platform: Platform, name: str) -> list[Pin]:
    """The lines that give a package its version: one for each system, but not one that is for another Python."""
    own = [pin for pin in declared_by(platform) if pin.name == name and pin.binds]
    own = [pin for pin in own if is_exact(pin)] or own
    python = resolver.pythons(platform)[0] if platform.python else sysconfig.get_python_version()
    usual = next((pin for pin in own if applies(pin, resolver.markers(python))), None)
    return [pin for pin in own if usual is None or pin.short.partition("+")[0] == usual.short.partition("+")[0]]


def not_pinned(matrix: Matrix, platforms: Sequence[Platform], name: str) -> KernelmatrixError:
    known = {pin.name for platform in platforms for pin in declared_by(platform) if pin.binds}
    known.update(module for module, each in matrix.upstreams.items() if each in known)
    where = ", ".join(each.name for each in platforms)
    return KernelmatrixError(Kind.BAD_USAGE, name, f"is not pinned on {where}: {unknown('package', name, known)}")


def moved(pin: Pin, ref: str, programs: Programs) -> Pin:
    """A tag or a branch becomes its commit. A build of torch keeps its kind."""
    if git := pin.git:
        fragment = f"#subdirectory={git.subdirectory}" if git.subdirectory else ""
        commit = Repository(git.url, programs).resolve(ref)
        return pin_of(f"{pin.name} @ git+{git.url}@{commit}{fragment}", pin.where, pin.line)
    if pin.requirement.url:
        raise KernelmatrixError(
            Kind.BAD_USAGE, pin.where, "is pinned by a file's address; change that yourself, and use --base"
        )
    refuse_long_numbers(ref, f"the new version of {pin.name}", Kind.BAD_USAGE)
    try:
        version = Version(ref)
    except InvalidVersion:
        raise KernelmatrixError(
            Kind.UNKNOWN_REF, pin.where, f"pins {pin.name} by version, and {ref!r} is not one"
        ) from None
    build = "" if version.local else recipe.build_tag((pin.exact or "").partition("+")[2])
    return pin_of(f"{pin.name}=={version}{'+' * bool(build)}{build}", pin.where, pin.line)


def make(
    matrix: Matrix, platforms: Sequence[Platform], refs: Mapping[str, str], texts: Texts, programs: Programs
) -> tuple[Texts, list[Finding]]:
    """The texts with each package at its ref on these platforms, and with their locks brought up to date."""
    wanted = [(each, pin, refs[name]) for each in platforms for name in refs for pin in holding(each, name)]
    if stranger := next((name for name in refs if all(pin.name != name for _, pin, _ in wanted)), None):
        raise not_pinned(matrix, platforms, stranger)
    once = {pin.where: (platform, pin, ref) for platform, pin, ref in wanted}
    changes = {where: _edit(matrix, *each, programs) for where, each in once.items()}
    edited = edits.apply(changes.values(), texts)
    affected = dict.fromkeys(each.platform for each in between(matrix, edits.seen_by(matrix, edited)))
    locked = [name for name in affected if lock.names(matrix.platforms[name])]
    edited, findings = lock.update(matrix, locked, edited, programs)
    after = edits.seen_by(matrix, edited)
    for platform, pin, ref in wanted:
        if not pin.git and all(
            each.exact != changes[pin.where].to for each in holding(after.platforms[platform.name], pin.name)
        ):
            raise KernelmatrixError(
                Kind.PIN_CONFLICT, pin.where, f"the other pins of {platform.name} rule out {pin.name} {ref}"
            )
    return edited, findings


def _edit(matrix: Matrix, platform: Platform, pin: Pin, ref: str, programs: Programs) -> Edit:
    if pin.line is None or pin in named_in(platform):
        raise KernelmatrixError(
            Kind.BAD_USAGE, pin.where, f"pins {pin.name} in a step; move that to a constraints file to bump it"
        )
    new = moved(pin, ref, programs)
    if new.git:
        return Edit(pin.line, new.git.ref)
    assert new.exact
    if any(pin.name in spellings(name) for name in platform.inherit):  # a container's build need be on no index
        return Edit(pin.line, new.exact)
    return Edit(pin.line, new.exact, release(matrix, platform, new, programs).hashes)


def release(matrix: Matrix, platform: Platform, pin: Pin, programs: Programs) -> Release:
    """Refuses a version that the platform's sources lack."""
    hashes = ["--generate-hashes"] * bool(pin.line and "--hash" in pin.line.text)
    asking, wanted = Resolver(matrix, platform, programs), [str(pin.requirement)]
    try:
        found = asking.solve(wanted, "--no-deps", *hashes)[pin.name]
        if hashes and not found.hashes:  # uv hashes a wheel in a folder only when it reads its dependencies
            found = asking.solve(wanted, *hashes)[pin.name]
    except Unsolvable as error:
        raise KernelmatrixError(
            Kind.UNKNOWN_REF, f"{pin.name}={pin.short}", f"cannot be had for {platform.name}: {error}"
        ) from None
    if hashes and not found.hashes:
        raise KernelmatrixError(
            Kind.UNCHECKED, pin.where, f"has hashes, and the sources give none for {pin.name} {pin.short}"
        )
    return found


def to_commits(platforms: Iterable[Platform], texts: Texts, programs: Programs) -> tuple[Texts, list[Finding]]:
    """The texts with a commit in place of each tag and branch."""
    changes, findings = [], []
    for pin in dict.fromkeys(pin for platform in platforms for pin in constraints_of(platform)):
        if pin.git and pin.line and not pin.git.exact:
            try:
                changes.append(Edit(pin.line, Repository(pin.git.url, programs).resolve(pin.git.ref)))
            except KernelmatrixError as refusal:
                findings.append(Finding(refusal.finding.kind, "error", pin.where, refusal.sentence))
    return edits.apply(changes, texts), findings


def between(old: Matrix, new: Matrix) -> Iterator[Move]:
    for name, platform in new.platforms.items():
        if not platform.emulates:
            before, after = _by_name(old.platforms[name]), _by_name(platform)
            locked = lock.names(platform)
            for package in sorted({*before, *after}):
                gone, come = (
                    [pin for said, pin in own[package].items() if said not in other[package]]
                    for own, other in ((before, after), (after, before))
                )
                for index in range(max(len(gone), len(come))):
                    yield Move(
                        package, next(iter(gone[index:]), None), next(iter(come[index:]), None), name, package in locked
                    )


def _by_name(platform: Platform) -> dict[str, dict[str, Pin]]:
    found: dict[str, dict[str, Pin]] = defaultdict(dict)
    for pin in constraints_of(platform):
        found[pin.name][f"{pin}; {pin.requirement.marker}"] = pin
    return found
