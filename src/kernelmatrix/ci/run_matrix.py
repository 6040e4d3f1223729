"""`kernelmatrix matrix`: plan the jobs for a CI system, and print them in its format."""

from __future__ import annotations

import sys
from collections.abc import Mapping

from ..config import Matrix
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.results import now
from ..model.text import unknown_name
from ..output import terminal
from ..output.command_output import Output
from ..output.console import Console
from ..results import ci_plan, store
from ..results.ci_plan import CiPlan
from ..system import checkout, json_files
from .engines import ENGINES
from .jobs import CiOptions, plan_jobs


def print_jobs(matrix: Matrix, options: CiOptions, nox: str, output: Output) -> None:
    """Print the jobs, and save the plan that `summary` then expects. `nox` is the command that starts nox in a job."""
    engine = ENGINES[options.engine]
    _check_tier(matrix, options.tier)
    if options.from_untrusted_fork and (reason := engine.why_forks_cannot_run()):
        raise KernelmatrixError(Kind.BAD_USAGE, "matrix", f"{reason}; --trust-forks allows that")

    jobs, findings = plan_jobs(matrix, options)
    terminal.show_findings(Console(stderr=True), findings)
    if not jobs:
        raise KernelmatrixError(Kind.NOTHING_SELECTED, "matrix", "has no job to run")

    plan = CiPlan(
        made=now(), source=checkout.source(matrix.root), tier=options.tier, changed=options.changed, jobs=tuple(jobs)
    )
    text = engine.render(plan, matrix, nox)
    store.make_folder(matrix.results)
    json_files.write_json(matrix.results / ci_plan.NAME, plan)
    output.print_json({**vars(plan), "findings": findings})
    if not output.as_json:
        sys.stdout.write(text)


def _check_tier(matrix: Matrix, tier: str) -> None:
    known_tiers: set[str] = set()
    for suite in matrix.suites.values():
        known_tiers.update(suite.tiers)
    if tier and tier not in known_tiers:
        raise KernelmatrixError(Kind.BAD_USAGE, "--tier", unknown_name("tier", tier, known_tiers))


def is_from_a_fork(environ: Mapping[str, str]) -> bool:
    """Return whether this CI run is for a change from a fork. If that is in doubt, the answer is yes.

    Every engine is asked, because one CI system may write the jobs for another: a GitHub workflow can submit to Slurm.
    """
    return any(engine.detects_fork(environ) for engine in ENGINES.values())
