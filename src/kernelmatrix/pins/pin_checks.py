"""Whether each platform's pins are exact, agree with one another, and can be had."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..config import Matrix, Platform
from ..envs import recipe, resolver
from ..envs.inventory import spellings
from ..envs.pin_files import GIT_URL, Pin, applies, constraints_of, declared_by, is_commit, named_in, read_lines
from ..envs.repository import Repository
from ..envs.resolver import Resolver, Unsolvable
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.text import without_secrets
from ..system.programs import Programs
from . import coupling, dependencies

_OTHER_AITER = (
    "the package called aiter on the index is unrelated to AMD's; "
    "that is `amd-aiter @ git+https://github.com/ROCm/aiter.git@COMMIT`"
)


def consistency(matrix: Matrix, platforms: Sequence[Platform], programs: Programs) -> list[Finding]:
    """A source is asked only about a pair of versions that is newer than kernelmatrix."""
    findings = [each for platform in platforms for each in _of_platform(matrix, platform, programs)]
    return list(dict.fromkeys([*findings, *_of_project(matrix)]))


def availability(matrix: Matrix, platforms: Sequence[Platform], programs: Programs) -> list[Finding]:
    """Side by side, so that being offline costs one wait."""
    commits = {str(pin): pin for platform in platforms for pin in declared_by(platform) if pin.git}
    with ThreadPoolExecutor(8) as pool:
        asked = [pool.submit(_on_the_index, matrix, platform, programs) for platform in platforms]
        asked += [pool.submit(_in_its_repository, pin, programs) for pin in commits.values()]
        return list(dict.fromkeys(filter(None, (each.result() for each in asked))))


def is_exact(pin: Pin) -> bool:
    if pin.git:
        return pin.git.exact
    url = pin.requirement.url or ""
    return bool(pin.exact or url) and not url.startswith(("git+", "hg+", "svn+", "bzr+"))


def _environments(platform: Platform) -> list[Mapping[str, str]]:
    systems = ("Linux", "Darwin") if platform.targets[0].kind == "cpu" else ("Linux",)
    return [resolver.markers(python, system) for python in resolver.pythons(platform) for system in systems]


def _of_platform(matrix: Matrix, platform: Platform, programs: Programs) -> Iterator[Finding]:
    constraints, named = constraints_of(platform), list(named_in(platform))
    asking, seen = Resolver(matrix, platform, programs), []
    for markers in _environments(platform):
        holding = [pin for pin in (*constraints, *named) if applies(pin, markers)]
        if holding in seen:
            continue
        seen.append(holding)
        exact = {pin.name: pin for pin in reversed(holding) if is_exact(pin)}
        for pin in holding:
            if pin.name in exact:
                yield from _conflict(pin, exact[pin.name])
            elif pin.requirement.url or (pin.line and pin in constraints):
                yield _loose(pin)
        asked = dict.fromkeys([*platform.inherit, *(pin.name for pin in named if applies(pin, markers))])
        constrained = {pin.name for pin in holding if pin.requirement.url or pin.name in exact}
        constrained.update(pin.name for pin in constraints if applies(pin, markers))
        yield from _unpinned(matrix, platform, [name for name in asked if constrained.isdisjoint(spellings(name))])
        yield from coupling.check(platform, exact, asking)
    yield from _branches(matrix, platform, {pin.name for pin in constraints if pin.git} | {str(pin) for pin in named})
    from_git = {pin.name for pin in (*constraints, *named) if pin.requirement.url}
    for pin in (*constraints, *named):
        if pin.name == "aiter" and "aiter" not in from_git:
            yield Finding.of(Kind.WRONG_PACKAGE, pin.where, _OTHER_AITER)
    for pin in constraints:
        if pin.name in map(matrix.upstreams.get, matrix.checkouts) and not pin.git:
            yield Finding.of(Kind.LOOSE_PIN, pin.where, f"{pin.name} has `checkout = true`, so it needs a git pin")


def _branches(matrix: Matrix, platform: Platform, judged: set[str]) -> Iterator[Finding]:
    """Git addresses that come with no name, or with the project's own dependencies."""
    texts = [(f"platforms.{platform.name}.install", each) for step in platform.install for each in step.packages]
    texts += [(each.where, each.text) for step in platform.install for each in read_lines(step.requirement_files)]
    needs = dependencies.of(matrix.root, ()) if platform.install_project else None
    texts += [
        ("pyproject.toml", each.url) for each in needs or () if each.url and canonicalize_name(each.name) not in judged
    ]
    for where, text in texts:
        if (found := GIT_URL.search(text)) and not is_commit(found["ref"] or ""):
            address = without_secrets(found[0].partition("#")[0])
            if not any(each.startswith(address) for each in judged):
                yield Finding.of(
                    Kind.LOOSE_PIN, where, f"{address} is no full commit; name it, and pin that name in the constraints"
                )


def _loose(pin: Pin) -> Finding:
    if pin.git:
        message = f"{pin.name} is pinned to {pin.short}, which is no full commit; `pins --update` puts one there"
    else:
        message = f"{pin.name}{' @ ' * bool(pin.requirement.url)}{pin} allows more than one version; pin it with =="
    return Finding.of(Kind.LOOSE_PIN, pin.where, message)


def _conflict(pin: Pin, exact: Pin) -> Iterator[Finding]:
    if pin.requirement.url and exact.requirement.url:
        agree = str(pin) == str(exact)
    elif exact.exact and not pin.requirement.url:
        agree = _allows(pin, exact.exact) or bool(pin.exact and _allows(exact, pin.exact))
    else:  # only a build knows the version that a URL has
        agree = True
    if not agree:
        yield Finding.of(Kind.PIN_CONFLICT, pin.where, f"{pin.name} is {pin} here, and {exact} at {exact.where}")


def _allows(pin: Pin, version: str) -> bool:
    try:
        return pin.requirement.specifier.contains(Version(version), prereleases=True)
    except InvalidVersion:
        return pin.exact == version


def _unpinned(matrix: Matrix, platform: Platform, names: Sequence[str]) -> Iterator[Finding]:
    advice = "add it to the constraints" if platform.constraints else "give the platform a `constraints` file"
    for name in names:
        upstream = name in matrix.upstreams.values()
        message = f"uses {'the upstream ' * upstream}{name}, and nothing pins it; {advice}"
        yield Finding.of(Kind.UNPINNED, platform.name, message, severity="error" if upstream else "warning")


def _of_project(matrix: Matrix) -> Iterator[Finding]:
    everywhere = [pin for platform in matrix.platforms.values() for pin in constraints_of(platform)]
    pinned = {pin.name for pin in everywhere}
    for module, name in matrix.upstreams.items():
        if name not in pinned:
            alike = [each for each in sorted(pinned) if each.endswith(f"-{name}")]
            hint = f'; is its `distribution` "{alike[0]}"?' if alike else ""
            message = f"no platform's constraints pin {name}, so it is in force nowhere{hint}"
            yield Finding.of(Kind.UNPINNED, f"upstreams.{module}", message)
    if not any(pin.name == "aiter" and pin.requirement.url for pin in everywhere):
        if matrix.upstreams.get("aiter") == "aiter" and "aiter" not in pinned:
            yield Finding.of(Kind.WRONG_PACKAGE, "upstreams.aiter", _OTHER_AITER)
        if any(each.name == "aiter" and not each.url for each in dependencies.of(matrix.root, None) or ()):
            yield Finding.of(Kind.WRONG_PACKAGE, "pyproject.toml", _OTHER_AITER)


def _on_the_index(matrix: Matrix, platform: Platform, programs: Programs) -> Finding | None:
    """What is inherited comes from a container, and need be on no index."""
    inherited = {each for name in platform.inherit for each in spellings(name)}
    versions = [pin for pin in declared_by(platform) if pin.exact and pin.name not in inherited]
    torch, _ = recipe.torch_build(platform, _environments(platform)[0])
    try:
        if versions:
            wanted = [str(pin.requirement) for pin in versions]
            Resolver(matrix, platform, programs).solve(wanted, "--no-deps", constraints=[torch])
    except KernelmatrixError as refusal:
        return replace(refusal.finding, message=f"whether its versions exist is unchecked: {refusal.finding.message}")
    except Unsolvable as error:
        return Finding.of(Kind.UNCHECKED, platform.name, f"this machine's sources cannot meet its pins: {error}")
    return None


def _in_its_repository(pin: Pin, programs: Programs) -> Finding | None:
    assert pin.git
    try:
        commit = Repository(pin.git.url, programs).resolve(pin.git.ref)
    except KernelmatrixError as refusal:
        if refusal.finding.kind is Kind.UNCHECKED:
            return Finding.of(Kind.UNCHECKED, pin.where, f"{pin.name} is unchecked: {refusal.sentence}")
        return Finding.of(Kind.BAD_PIN, pin.where, refusal.sentence)
    if pin.git.exact and commit != pin.git.ref.lower():
        return Finding.of(Kind.BAD_PIN, pin.where, f"{pin.short} is the id of a tag; its commit is {commit}")
    return None
