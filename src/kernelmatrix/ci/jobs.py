"""The jobs that a CI system should run for a matrix."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..config import Matrix, Platform
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Shard, job_name
from ..results.ci_plan import Job

_HOSTED = re.compile(r"(ubuntu|macos)-(latest|\d+(\.\d+)?)(-arm)?|saas-(linux|macos)-\S+")
_DEVICE_OPTIONS = {
    "amd": "--device=/dev/kfd --device=/dev/dri --group-add=video --ipc=host",
    "nvidia": "--gpus=all --ipc=host",
    "google": "--privileged",
}


@dataclass(frozen=True, kw_only=True)
class CiOptions:
    engine: str
    platforms: Sequence[Platform]  # none means each that has somewhere to run
    tier: str
    shards: int | None
    untrusted: bool  # the change comes from a fork


def plan(matrix: Matrix, fleet: CiOptions) -> tuple[list[Job], list[Finding]]:
    jobs, findings = list[Job](), list[Finding]()
    for platform in fleet.platforms or matrix.platforms.values():
        if why := _why_not(matrix, platform, fleet):
            findings.append(
                Finding.of(Kind.NOT_PLANNED, platform.name, why, severity="warning" if fleet.platforms else "note")
            )
        else:
            jobs += _jobs(platform, fleet)
    return jobs, findings


def _why_not(matrix: Matrix, platform: Platform, fleet: CiOptions) -> str:
    if not any(platform.name in each.platforms and fleet.tier in ("", *each.tiers) for each in matrix.suites.values()):
        return f"has no suite{f' in the tier {fleet.tier}' if fleet.tier else ''}"
    if platform.targets[0].runs_on.kind == "cpu":
        return ""
    if fleet.untrusted:
        return "needs a runner of your own, and this change comes from a fork"
    if fleet.engine == "slurm":
        return "" if platform.ci.slurm or fleet.platforms else "has no `slurm` options to ask for its device"
    return "" if platform.ci.runner else "has no `runner`"


def _jobs(platform: Platform, fleet: CiOptions) -> Iterator[Job]:
    ci, count = platform.ci, fleet.shards or platform.ci.shards
    runner = () if fleet.untrusted and not all(map(_HOSTED.fullmatch, ci.runner)) else ci.runner
    usual = _DEVICE_OPTIONS.get(platform.targets[0].runs_on.vendor, "") if ci.container else ""
    for index in range(1, count + 1):
        shard = f"{index}/{count}" if count > 1 else ""
        args = [*["--shard", shard] * bool(shard), *["--tier", fleet.tier] * bool(fleet.tier)]
        yield Job(
            name=job_name(platform.name, Shard(index, count) if shard else None),
            session=platform.name,
            shard=shard,
            runner=runner or (("ubuntu-latest",) if fleet.engine == "github" else ()),
            container=ci.container,
            container_options=ci.container_options or usual,
            args=shlex.join(["-s", platform.name, *["--"] * bool(args), *args]),
        )
