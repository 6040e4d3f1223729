"""The resolved configuration. Every default is filled in, and every name has been checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ..model.declared import Declaration, Exclusion, Gap, Tolerance
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.needs import Need, Vocabulary
from ..model.ops import Op
from ..model.results import Outcome, Scalar
from ..model.targets import Effort, Target, emulated_name
from ..model.text import unknown
from ..model.units import RESOURCES

if TYPE_CHECKING:
    from ..model.plan import PlatformPlan

Count = int | Literal["auto"]
HISTORY = "benchmark-history"
AUDIT_BASELINE = "audit-baseline.json"


@dataclass(frozen=True, kw_only=True)
class Step:
    """One step in building an environment: packages, or else a command."""

    packages: tuple[str, ...] = ()
    requirement_files: tuple[Path, ...] = ()  # those that `packages` names with -r
    command: tuple[str, ...] = ()
    inputs: tuple[str, ...] | None = None  # the paths and globs that the command reads; None if that is not said
    index: str = ""
    no_deps: bool = False
    no_build_isolation: bool = False
    env: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Where a CI system runs a platform."""

    runner: tuple[str, ...]
    container: str
    container_options: str
    shards: int
    slurm: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Platform:
    name: str
    targets: tuple[Target, ...]
    python: tuple[str, ...]  # in order of preference; none means any
    constraints: tuple[Path, ...]
    inherit: tuple[str, ...]
    install: tuple[Step, ...]
    install_project: bool
    frameworks: tuple[str, ...] | Literal["auto"]
    env: Mapping[str, str]
    workers: Count
    workers_per_device: Count
    tags: tuple[str, ...]
    ci: Placement
    uncoupled: tuple[str, ...]  # need not be the version that goes with torch's or JAX's
    pin_texts: Mapping[Path, str]  # what constraints files are taken to hold, in place of what they do
    emulates: Platform | None = None  # then the steps and pins above are those of a cpu platform

    @property
    def native(self) -> Platform:
        return self.emulates or self

    @property
    def test_env(self) -> Mapping[str, str]:
        """A device's variables reach emulated tests, but not the install steps, which would build for it."""
        return {**self.env, **self.native.env}


@dataclass(frozen=True)
class Variant:
    name: str  # empty for a suite that declares none
    env: Mapping[str, str]
    args: tuple[str, ...]


@dataclass(frozen=True)
class Labels:
    names: Mapping[str, str]  # any of op, variant and impl
    params: Mapping[str, Scalar]


@dataclass(frozen=True, kw_only=True)
class Metric:
    """One way of reading figures from a script."""

    where: str
    format: str
    pattern: str
    file: str  # a path or a glob; empty means the script's output
    scripts: tuple[str, ...]  # none means any of the suite's
    labels: Labels
    variants: tuple[str, ...]
    metric: str
    unit: str
    better: str
    parameters: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Floor(Declaration):
    """A bound on some figures, or on their ratio to others."""

    where: str
    labels: Labels
    metric: str
    bound: float
    at_least: bool
    of: Labels | None


@dataclass(frozen=True)
class OpByPlace:
    usual: Op
    baselines: tuple[tuple[Declaration, str], ...]

    def on(self, platform: str, target: Target) -> Op:
        own = (name for place, name in self.baselines if place.holds_on(platform, target))
        return replace(self.usual, baseline=next(own, self.usual.baseline))


@dataclass(frozen=True)
class Comparing:
    threshold: float = 0.05
    fail_on: tuple[str, ...] = ("spills",)


@dataclass(frozen=True)
class Auditing:
    baseline: Path
    exclusions: tuple[Exclusion, ...] = ()
    fail_on: tuple[Kind, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Suite:
    name: str
    kind: Literal["pytest", "scripts"]
    paths: tuple[str, ...]  # from the root, with globs expanded
    platforms: tuple[str, ...]
    tiers: tuple[str, ...]
    need: Need
    exclusions: tuple[Exclusion, ...]
    variants: tuple[Variant, ...]  # each includes the suite's own variables and arguments
    launcher: tuple[str, ...]
    workers: Count
    timeout: float
    retries: int
    isolate: Literal["none", "file"]
    preload: tuple[str, ...]
    fail_patterns: tuple[str, ...]
    forbidden: tuple[Outcome, ...]
    undo_leaks: bool
    core_dumps: bool
    effort: Effort
    metrics: tuple[Metric, ...]


@dataclass(frozen=True, kw_only=True)
class Matrix:
    root: Path
    results: Path
    platforms: Mapping[str, Platform]  # by session: each emulated twin has an entry of its own
    suites: Mapping[str, Suite]
    upstreams: Mapping[str, str]  # import name to distribution
    checkouts: tuple[str, ...]  # the upstreams that are put on the path, and not installed
    gaps: tuple[Gap, ...]
    tolerances: tuple[Tolerance, ...]
    vocabulary: Vocabulary
    ops: Mapping[str, OpByPlace]
    floors: tuple[Floor, ...]
    comparing: Comparing
    history: Path
    durations: Path
    auditing: Auditing
    dangling: tuple[Finding, ...]  # suites' paths that match nothing, which only the audit goes on with

    def platform(self, name: str, *, emulated: bool = False) -> Platform:
        by_folded = {known.lower(): platform for known, platform in self.platforms.items()}
        if name.lower() not in by_folded:
            raise KernelmatrixError(Kind.BAD_USAGE, name, unknown("platform", name, self.platforms))
        found = by_folded[name.lower()]
        if not emulated or found.emulates:
            return found
        if found.targets[0].kind == "cpu":
            raise KernelmatrixError(
                Kind.BAD_USAGE, "--emulate", f"{found.name} is a CPU, so there is nothing to emulate"
            )
        twin = self.platforms.get(emulated_name(found.name))
        if twin is None or twin.emulates is None:
            advice = f'set `emulate` in [tool.kernelmatrix.platforms.{found.name}] to a cpu platform, such as "cpu"'
            raise KernelmatrixError(Kind.BAD_USAGE, "--emulate", f"{found.name} has no emulated session; {advice}")
        return twin

    def floors_on(self, platform: str, target: Target) -> list[Floor]:
        """Only emulation has resource figures, and it has no others."""
        floors = (each for each in self.floors if (each.metric in RESOURCES) == target.emulated)
        return [each for each in floors if each.holds_on(platform, target)]

    def plan_for(self, platform: str, target: Target, devices: int) -> PlatformPlan:
        from ..model.plan import PlatformPlan  # which `nox -l` can do without

        return PlatformPlan(
            name=platform,
            target=target,
            devices=devices,
            vocabulary=self.vocabulary,
            gaps=tuple(gap for gap in self.gaps if gap.holds_on(platform, target)),
            tolerances=tuple(each for each in self.tolerances if each.holds_on(platform, target)),
            ops=tuple(each.on(platform, target) for each in self.ops.values()),
        )
