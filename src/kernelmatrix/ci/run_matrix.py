"""`kernelmatrix matrix` and `durations`."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..config import Matrix
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.results import now
from ..model.status import Status
from ..model.text import from_here, plural, unknown
from ..output import terminal
from ..output.command_output import Output
from ..output.console import Console
from ..results import artifacts, attempts, ci_plan, store
from ..results.ci_plan import CiPlan
from ..shards import durations
from ..system import checkout, git, json_files
from . import engines, jobs
from .jobs import CiOptions


def print_jobs(matrix: Matrix, fleet: CiOptions, nox: str, output: Output) -> None:
    tiers = {tier for suite in matrix.suites.values() for tier in suite.tiers}
    if fleet.tier and fleet.tier not in tiers:
        raise KernelmatrixError(Kind.BAD_USAGE, "--tier", unknown("tier", fleet.tier, tiers))
    if fleet.untrusted and fleet.engine == "slurm":
        raise KernelmatrixError(
            Kind.BAD_USAGE, "matrix", "would send a fork's code to your cluster; --trust-forks allows that"
        )
    planned, findings = jobs.plan(matrix, fleet)
    terminal.show_findings(Console(stderr=True), findings)
    if not planned:
        raise KernelmatrixError(Kind.NOTHING_SELECTED, "matrix", "has no job to run")
    plan = CiPlan(made=now(), source=checkout.source(matrix.root), tier=fleet.tier, jobs=tuple(planned))
    if fleet.engine == "gitlab":
        folder = git.text(matrix.root, "rev-parse", "--show-prefix")
        text = engines.gitlab(plan, matrix, nox, folder)
    else:
        text = engines.github(plan) if fleet.engine == "github" else engines.slurm(plan, matrix, nox)
    store.make_folder(matrix.results)
    json_files.write_json(matrix.results / ci_plan.NAME, plan)
    output.json({**vars(plan), "findings": findings})
    sys.stdout.write("" if output.as_json else text)


def from_a_fork(environ: Mapping[str, str]) -> bool:
    """In doubt, yes."""
    if environ.get("CI_MERGE_REQUEST_SOURCE_PROJECT_ID") != environ.get("CI_MERGE_REQUEST_PROJECT_ID"):
        return True
    if not environ.get("GITHUB_EVENT_NAME", "").startswith("pull_request"):
        return False
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        request = json.loads(Path(environ["GITHUB_EVENT_PATH"]).read_bytes())["pull_request"]
        return bool(request["head"]["repo"]["full_name"] != request["base"]["repo"]["full_name"])
    return True


def record_durations(matrix: Matrix, folders: Sequence[Path], output: Output) -> Status:
    results, findings = artifacts.results_in(folders or [matrix.results], named=bool(folders))
    timed = [each for each in attempts.newest(results) if any(test.outcome.ran for test in each.tests)]
    if timed:
        json_files.write_json(matrix.durations, durations.durations(matrix.durations).with_results(timed))
    else:
        where = ", ".join(map(os.path.relpath, folders or [matrix.results]))
        findings.append(Finding.of(Kind.MISSING_RESULT, where, "has no result in which a test ran", severity="error"))
    said = f"{plural(len(timed), 'session')} recorded in {from_here(matrix.durations)}"
    return output.conclude("durations", said, findings, {"sessions": [each.session for each in timed]})
