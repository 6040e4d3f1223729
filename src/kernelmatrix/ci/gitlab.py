"""The engine for GitLab CI."""

from __future__ import annotations

import math
import os
import re
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING

from .summary_job import summary_command

if TYPE_CHECKING:
    from ..config import Matrix, Platform
    from ..results.ci_plan import CiPlan, Job

_DEFAULT_IMAGE = "python:3.12"
# Such as `saas-linux-small-amd64`.
_HOSTED_RUNNER = re.compile(r"saas-(linux|macos)-\S+")


class GitLab:
    """Writes a plan as a child pipeline that ends with a summary job."""

    default_runner = ()

    def detects_fork(self, environ: Mapping[str, str]) -> bool:
        return environ.get("CI_MERGE_REQUEST_SOURCE_PROJECT_ID") != environ.get("CI_MERGE_REQUEST_PROJECT_ID")

    def why_forks_cannot_run(self) -> str | None:
        return None

    def is_hosted_runner(self, label: str) -> bool:
        return bool(_HOSTED_RUNNER.fullmatch(label))

    def why_no_device(self, platform: Platform, *, requested: bool) -> str | None:
        if platform.ci.runner:
            return None
        return "has no `runner`"

    def render(self, plan: CiPlan, matrix: Matrix, nox: str) -> str:
        """Return the pipeline as YAML. Its paths start at the repository's root, which may be above the project."""
        import yaml

        from ..system import git

        project_folder = git.text(matrix.root, "rev-parse", "--show-prefix")
        results = os.path.join(project_folder, os.path.relpath(matrix.results, matrix.root))
        setup = _setup_commands(project_folder, nox)

        pipeline: dict[str, object] = {
            # Without this rule, the pipeline would be empty under a merge request.
            "workflow": {"rules": [{"when": "always"}]},
            "default": {"image": _DEFAULT_IMAGE},
        }
        for job in plan.jobs:
            pipeline[f"test {job.name}"] = _test_job(job, [*setup, f"{nox} {job.args}"], results)
        pipeline["summary"] = _summary_job([*setup, summary_command(plan, nox)], results)

        # Every string is quoted, because GitLab's parser reads more unquoted strings as numbers than PyYAML does.
        return yaml.safe_dump(pipeline, default_style='"', sort_keys=False, width=math.inf)


def _setup_commands(project_folder: str, nox: str) -> list[str]:
    """Return the commands with which every job starts."""
    commands = []
    if project_folder:
        commands.append(f"cd {shlex.quote(project_folder)}")
    if nox == "nox":
        commands.append("command -v nox || python3 -m pip install nox")
    return commands


def _test_job(job: Job, script: list[str], results: str) -> dict[str, object]:
    settings: dict[str, object] = {"stage": "test"}
    if job.runner:
        settings["tags"] = list(job.runner)
    if job.container:
        settings["image"] = job.container
    settings["script"] = script
    settings["artifacts"] = {"when": "always", "paths": [f"{results}/{job.name}"]}
    return settings


def _summary_job(script: list[str], results: str) -> dict[str, object]:
    return {
        "stage": ".post",
        "when": "always",
        "script": script,
        "artifacts": {
            "when": "always",
            "paths": [f"{results}/summary"],
            "reports": {"junit": f"{results}/summary/junit.xml"},
        },
    }
