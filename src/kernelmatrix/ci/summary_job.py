"""The command of the job that runs last, and summarises the results of the others."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..results.ci_plan import CiPlan


def summary_command(plan: CiPlan, nox: str) -> str:
    """Return the shell command. It names the expected sessions, so the job does not need the plan's file."""
    sessions = dict.fromkeys(job.session for job in plan.jobs)
    args = ["-s", "summary", "--", "--expect", ",".join(sessions)]
    if plan.tier:
        args += ["--tier", plan.tier]
    if plan.changed:
        args.append("--changed")
    return f"{nox} {shlex.join(args)}"
