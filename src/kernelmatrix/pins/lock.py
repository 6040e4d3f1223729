"""Pinning all that a platform's pins leave open, in a marked part of its last constraints file."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..config import Matrix, Platform, Step
from ..config.platforms import requirement
from ..envs import local_paths, recipe, resolver
from ..envs.inventory import spellings
from ..envs.pin_files import (
    Pin,
    applies,
    constraints_of,
    lines_of,
    logical_lines,
    named_in,
    parse,
    read_lines,
    text_of,
    texts_of,
)
from ..envs.recipe import INTERPRETER_TOOLS, TEST_TOOLS
from ..envs.repository import Repository
from ..envs.resolver import Release, Resolver, Unsolvable
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..system.programs import Programs
from . import dependencies, edits
from .edits import Texts

_START = "# Locked by `kernelmatrix pins --update`. Your own pins go outside these lines."
_END = "# End of the lock."


@dataclass(frozen=True)
class _File:
    before: list[str]
    locked: Mapping[str, list[str]]  # each package's physical lines
    after: list[str]

    @classmethod
    def read(cls, path: Path, text: str) -> _File:
        lines = text.split("\n")
        marks = [each.strip() for each in lines]
        if _START not in marks:
            return cls(text.rstrip("\n").split("\n") if text.strip() else [], {}, [""])
        start = marks.index(_START)
        end = marks.index(_END, start) if _END in marks[start:] else start  # then no line is known to be ours
        inside = lines[start + 1 : end]
        found = parse(logical_lines(path, "\n".join(inside)))
        numbers = {pin.name: pin.line.numbers for pin in found if pin.line and pin.exact and not pin.requirement.marker}
        taken = {number for each in numbers.values() for number in each}
        strays = [line for number, line in enumerate(inside) if number not in taken and line.strip()]
        locked = {name: inside[each.start : each.stop] for name, each in numbers.items()}
        return cls([*lines[:start], *strays], locked, lines[end + 1 :] or [""])

    def text(self, locked: Mapping[str, list[str]]) -> str:
        gap = [""] * bool(self.before and self.before[-1].strip())
        block = [*gap, _START, *(line for name in sorted(locked) for line in locked[name]), _END]
        return "\n".join([*self.before, *(block if locked else ()), *self.after])


@dataclass
class _Wanted:
    """What a platform's build would ask uv for."""

    full: list[str] = field(default_factory=list)
    alone: list[str] = field(default_factory=list)  # without their dependencies
    findings: list[Finding] = field(default_factory=list)


def names(platform: Platform) -> set[str]:
    """What is locked for it."""
    texts = texts_of([platform], lambda path: text_of(platform, path))
    return {name for path, text in texts.items() for name in _File.read(path, text).locked}


def update(
    matrix: Matrix, chosen: Sequence[str], texts: Texts, programs: Programs, *, upgrade: bool = False
) -> tuple[Texts, list[Finding]]:
    """A file whose platforms cannot all be solved stays as it is."""
    homes: dict[Path, list[str]] = defaultdict(list)
    natives = [each for each in matrix.platforms.values() if not each.emulates and each.constraints]
    # A file that another includes is locked first, because it binds that one.
    for platform in sorted(natives, key=lambda each: len(texts_of([each]))):
        homes[platform.constraints[-1].resolve()].append(platform.name)
    message = "has no `constraints` file to lock into"
    homeless = (name for name in chosen if not matrix.platforms[name].constraints)
    findings = [Finding.of(Kind.UNPINNED, name, message) for name in homeless]
    for path, sharing in homes.items():
        if set(sharing).isdisjoint(chosen):
            continue
        try:
            texts = {**texts, path: _locked(matrix, sharing, path, texts, programs, findings, upgrade=upgrade)}
        except KernelmatrixError as refusal:
            findings.append(refusal.finding)
    return texts, findings


def _locked(
    matrix: Matrix,
    sharing: Sequence[str],
    path: Path,
    texts: Texts,
    programs: Programs,
    findings: list[Finding],
    *,
    upgrade: bool,
) -> str:
    file = _File.read(path, texts[path])
    preferred = [] if upgrade else [lines[0].split()[0] for lines in file.locked.values()]
    preferred = _for_all_readers(edits.seen_by(matrix, {**texts, path: file.text({})}), path, preferred, programs)
    locked: dict[str, list[str]] = {}
    for name in sharing:
        programs.say(f"locking {name}")
        platform = edits.seen_by(matrix, {**texts, path: file.text(locked)}).platforms[name]
        wanted = _wanted(matrix, platform, programs)
        findings += wanted.findings
        for package, release in _solve(matrix, platform, wanted, preferred, programs).items():
            pin, old = f"{package}=={release.version}", file.locked.get(package, [""])
            same = old[0].split()[:1] == [pin] and bool(release.hashes) == ("--hash" in "".join(old))
            comment = "".join(re.findall(r"\s+#.*", old[-1]))
            locked[package] = old if same else [edits.with_hashes(pin, release.hashes) + comment]
        if any(each.status for each in wanted.findings):  # what is not known to be needless stays
            locked = {**file.locked, **locked}
    return file.text(locked)


def _for_all_readers(matrix: Matrix, path: Path, preferred: list[str], programs: Programs) -> list[str]:
    """What to prefer in a file that binds several platforms: what any of them must move to, or else the lowest."""
    natives = (each for each in matrix.platforms.values() if not each.emulates)
    readers = [each for each in natives if path in texts_of([each])]
    versions = defaultdict(list)
    for platform in readers if len(readers) > 1 else ():
        with contextlib.suppress(KernelmatrixError, InvalidVersion):  # which its own locking reports
            solved = _solve(matrix, platform, _wanted(matrix, platform, programs), preferred, programs)
            own = [(pin.name, pin.exact) for pin in constraints_of(platform) if pin.exact]
            for name, version in (*own, *((name, each.version) for name, each in solved.items())):
                versions[name].append((f"{name}=={version}" in preferred, Version(version)))
    return [f"{name}=={min(own)[1]}" for name, own in versions.items() if own] or preferred


def _solve(
    matrix: Matrix, platform: Platform, wanted: _Wanted, preferred: Sequence[str], programs: Programs
) -> dict[str, Release]:
    own = constraints_of(platform)
    markers = resolver.markers(resolver.pythons(platform)[0])
    exact = {pin.name: pin.exact for pin in own if pin.exact and applies(pin, markers)}
    torch, _ = recipe.torch_build(platform, markers)
    if not torch and "torch" in exact:  # or a CPU build in this machine's folder of wheels would stand for it
        torch = f"torch==={exact['torch']}"
    constraints = [*(str(pin.requirement) for pin in own if not pin.git), torch]
    without = [*(each for name in platform.inherit for each in spellings(name)), *(pin.name for pin in own if pin.git)]
    hashes = ["--generate-hashes"] * any("--hash" in line.text for line in lines_of(platform))

    def solve(requirements: Sequence[str], *options: str) -> dict[str, Release]:
        asking = Resolver(matrix, platform, programs)
        try:
            return asking.solve(
                requirements, *options, *hashes, constraints=constraints, without=without, preferred=preferred
            )
        except Unsolvable as error:
            raise KernelmatrixError(Kind.PIN_CONFLICT, platform.name, f"cannot be locked: {error}") from None

    solved = solve(wanted.full)
    if "triton" in (*solved, *platform.inherit) and "triton" in platform.targets[0].interpreted:
        solved = solve([*wanted.full, *INTERPRETER_TOOLS])
    solved = {**(solve(wanted.alone, "--no-deps") if wanted.alone else {}), **solved}
    # Also what is pinned for only some of its Pythons, which a line for all of them would contradict.
    systems = [resolver.markers(python) for python in resolver.pythons(platform)]
    yours = {pin.name for pin in own if pin.exact and any(applies(pin, each) for each in systems)}
    return {name: release for name, release in solved.items() if name not in yours}


def _wanted(matrix: Matrix, platform: Platform, programs: Programs) -> _Wanted:
    wanted = _Wanted(full=[name + versions for name, versions in TEST_TOOLS.items()])
    markers = resolver.markers(resolver.pythons(platform)[0])
    from_git = {pin.name: pin for pin in constraints_of(platform) if pin.git and applies(pin, markers)}
    checkouts = {matrix.upstreams[module] for module in matrix.checkouts}
    # Another package may bring in one that is pinned to git, and the solver is not told of those.
    unnamed = Step(packages=tuple(sorted(from_git.keys() - {pin.name for pin in named_in(platform)})), env={})
    for step in (*platform.install, unnamed, *filter(None, [recipe.project_step(matrix.root, platform)])):
        packages = list(_packages(step, matrix.root, platform))
        for package in packages:  # which grows
            needed = requirement(package)
            name = canonicalize_name(needed.name) if needed else ""
            pin = Pin(name, needed, platform.name) if needed and needed.url else from_git.get(name)
            if not (needed and pin and pin.git):
                (wanted.alone if step.no_deps else wanted.full).append(package)
            elif not step.no_deps and name not in checkouts and packages.count(package) == 1:
                packages += map(str, _needs_of(pin, needed.extras, programs, wanted.findings))
    return wanted


def _packages(step: Step, root: Path, platform: Platform) -> Iterator[str]:
    """Requirements, with a local project's own in its place where they can be read."""
    files = (re.sub(r"\s--[a-z].*", "", line.text) for line in read_lines(step.requirement_files))
    python = resolver.pythons(platform)[0]
    named = (entry for package in step.packages for entry in local_paths.expand(package, root, python, platform.name))
    for package in (*named, *files):
        if package.startswith("-r ") and not package.endswith(".toml"):
            continue
        path, _, extras = re.sub(r"^-[er] +|pyproject\.toml$", "", package).removesuffix("]").partition("[")
        is_folder = not requirement(package) and (root / path).is_dir()
        needs = dependencies.of(root / path, filter(None, extras.split(","))) if is_folder else None
        if needs is None:
            yield package
        elif not step.no_deps:
            yield from map(str, needs)


def _needs_of(pin: Pin, extras: Iterable[str], programs: Programs, findings: list[Finding]) -> list[Requirement]:
    """uv would run its build backend, which may need the very device that this machine lacks."""
    assert pin.git
    repository = Repository(pin.git.url, programs)
    try:
        source = repository.source(repository.resolve(pin.git.ref))
    except KernelmatrixError as refusal:
        message = f"the dependencies of {pin.name} are not locked: {refusal.sentence}"
        findings.append(Finding(refusal.finding.kind, "error", pin.where, message))
        return []
    needs = dependencies.of(source / pin.git.subdirectory, extras)
    if needs is None:
        message = f"only a build of {pin.name} can tell its dependencies; name them in a step to have them locked"
        findings.append(Finding.of(Kind.UNPINNED, pin.where, message, severity="note"))
    return needs or []
