"""The format of ci-plan.json, which lists the jobs of a CI run. The summary expects a result from each job."""

from __future__ import annotations

from dataclasses import dataclass

from ..model.results import FORMAT, Source

NAME = "ci-plan.json"


@dataclass(frozen=True, kw_only=True)
class Job:
    """One CI job, which runs a session or one shard of a session."""

    name: str  # also the name of its folder of results
    session: str
    shard: str  # as in 2/4, or empty
    runner: tuple[str, ...]
    container: str
    container_options: str
    args: str  # for nox


@dataclass(frozen=True, kw_only=True)
class CiPlan:
    """The jobs of one CI run."""

    format: int = FORMAT
    made: str  # the time
    source: Source
    tier: str
    changed: bool = False  # the jobs run only the tests that a change reaches
    jobs: tuple[Job, ...]
