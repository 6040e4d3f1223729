"""Planning the jobs that a CI system should run for a matrix."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..config import Matrix, Platform
from ..model.finding_kinds import Kind, Severity
from ..model.findings import Finding
from ..model.results import Shard, job_name
from ..results.ci_plan import Job
from .engines import ENGINES

# The options that give a container access to each vendor's devices.
_CONTAINER_OPTIONS = {
    "amd": "--device=/dev/kfd --device=/dev/dri --group-add=video --ipc=host",
    "nvidia": "--gpus=all --ipc=host",
    "google": "--privileged",
}


@dataclass(frozen=True, kw_only=True)
class CiOptions:
    """What the user asked of `kernelmatrix matrix`."""

    engine: str  # a key of ENGINES
    platforms: Sequence[Platform]  # empty means every platform that has somewhere to run
    tier: str
    shards: int | None  # replaces each platform's own `shards`
    record: bool = False
    changed: bool = False
    maps: str = ""
    from_untrusted_fork: bool  # the change comes from a fork, and --trust-forks was not given


def plan_jobs(matrix: Matrix, options: CiOptions) -> tuple[list[Job], list[Finding]]:
    """Return the jobs, and a finding for each platform that gets none."""
    severity: Severity = "warning" if options.platforms else "note"
    jobs: list[Job] = []
    findings = []
    for platform in options.platforms or matrix.platforms.values():
        if reason := _why_not_planned(matrix, platform, options):
            findings.append(Finding.of(Kind.NOT_PLANNED, platform.name, reason, severity=severity))
        else:
            jobs += _platform_jobs(platform, options)
    return jobs, findings


def _why_not_planned(matrix: Matrix, platform: Platform, options: CiOptions) -> str | None:
    """Return why a platform gets no job, or None if it gets one."""
    suites = [suite for suite in matrix.suites.values() if platform.name in suite.platforms]
    if options.tier and not any(options.tier in suite.tiers for suite in suites):
        return f"has no suite in the tier {options.tier}"
    if not suites:
        return "has no suite"

    if platform.targets[0].runs_on.kind == "cpu":
        return None
    if options.from_untrusted_fork:
        return "needs a runner of your own, and this change comes from a fork"
    return ENGINES[options.engine].why_no_device(platform, requested=bool(options.platforms))


def _platform_jobs(platform: Platform, options: CiOptions) -> Iterator[Job]:
    """Yield a job for each of the platform's shards, or one job if it is not sharded."""
    shard_count = options.shards or platform.ci.shards
    for index in range(1, shard_count + 1):
        shard = None
        shard_text = ""
        if shard_count > 1:
            shard = Shard(index, shard_count)
            shard_text = f"{index}/{shard_count}"
        yield Job(
            name=job_name(platform.name, shard),
            session=platform.name,
            shard=shard_text,
            runner=_runner_labels(platform, options),
            container=platform.ci.container,
            container_options=_container_options(platform),
            args=_nox_args(platform.name, shard_text, options),
        )


def _runner_labels(platform: Platform, options: CiOptions) -> tuple[str, ...]:
    """Return the labels that choose a job's runner. A fork's code never gets those of the project's own runners."""
    labels = platform.ci.runner
    if options.from_untrusted_fork and not all(_is_hosted_runner(label) for label in labels):
        labels = ()
    return labels or ENGINES[options.engine].default_runner


def _is_hosted_runner(label: str) -> bool:
    """Return whether any CI service has a runner with this label."""
    return any(engine.is_hosted_runner(label) for engine in ENGINES.values())


def _container_options(platform: Platform) -> str:
    if platform.ci.container and not platform.ci.container_options:
        return _CONTAINER_OPTIONS.get(platform.targets[0].runs_on.vendor, "")
    return platform.ci.container_options


def _nox_args(session: str, shard: str, options: CiOptions) -> str:
    posargs = []
    if shard:
        posargs += ["--shard", shard]
    if options.tier:
        posargs += ["--tier", options.tier]
    if options.record:
        posargs.append("--record")
    if options.changed:
        posargs.append("--changed")
    if options.maps:
        posargs += ["--map", options.maps]

    args = ["-s", session]
    if posargs:
        args += ["--", *posargs]
    return shlex.join(args)
