"""The engine for GitHub Actions."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError

if TYPE_CHECKING:
    from ..config import Matrix, Platform
    from ..results.ci_plan import CiPlan

_MAX_JOBS = 256  # GitHub's limit for one matrix
# Such as `ubuntu-latest`, `ubuntu-24.04-arm` and `macos-15`.
_HOSTED_RUNNER = re.compile(r"(ubuntu|macos)-(latest|\d+(\.\d+)?)(-arm)?")


class GitHub:
    """Writes a plan as the `strategy.matrix` of a workflow's job."""

    default_runner = ("ubuntu-latest",)

    def detects_fork(self, environ: Mapping[str, str]) -> bool:
        if not environ.get("GITHUB_EVENT_NAME", "").startswith("pull_request"):
            return False
        try:
            event = json.loads(Path(environ["GITHUB_EVENT_PATH"]).read_bytes())
            head_repository: str = event["pull_request"]["head"]["repo"]["full_name"]
            base_repository: str = event["pull_request"]["base"]["repo"]["full_name"]
        except (OSError, ValueError, KeyError, TypeError):
            return True  # a pull request of unknown origin is not trusted
        return head_repository != base_repository

    def why_forks_cannot_run(self) -> str | None:
        return None

    def is_hosted_runner(self, label: str) -> bool:
        return bool(_HOSTED_RUNNER.fullmatch(label))

    def why_no_device(self, platform: Platform, *, requested: bool) -> str | None:
        if platform.ci.runner:
            return None
        return "has no `runner`"

    def render(self, plan: CiPlan, matrix: Matrix, nox: str) -> str:
        """Return the matrix as JSON. It is on one line, so that it can be the output of a job."""
        if len(plan.jobs) > _MAX_JOBS:
            message = f"has {len(plan.jobs):,} jobs, and GitHub takes {_MAX_JOBS}"
            raise KernelmatrixError(Kind.BAD_USAGE, "matrix", message)
        return json.dumps({"include": [dataclasses.asdict(job) for job in plan.jobs]}) + "\n"
