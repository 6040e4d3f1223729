"""The jobs that a CI system was given, which the summary then expects, and the durations that shards split by."""

from __future__ import annotations

from dataclasses import dataclass

from ..model.results import FORMAT, Source

NAME = "ci-plan.json"


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str  # of its folder of results
    session: str
    shard: str  # as in 2/4, or empty
    runner: tuple[str, ...]
    container: str
    container_options: str
    args: str  # for nox


@dataclass(frozen=True, kw_only=True)
class CiPlan:
    format: int = FORMAT
    made: str
    source: Source
    tier: str
    jobs: tuple[Job, ...]
