"""A plan, in the words of GitHub Actions, GitLab CI and Slurm."""

from __future__ import annotations

import dataclasses
import itertools
import json
import math
import os
import shlex

import yaml

from ..config import Matrix
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..results.ci_plan import CiPlan

_MOST_IN_A_GITHUB_MATRIX = 256
_GITLAB_IMAGE = "python:3.12"


def github(plan: CiPlan) -> str:
    """One line, for a job's output."""
    if len(plan.jobs) > _MOST_IN_A_GITHUB_MATRIX:
        raise KernelmatrixError(
            Kind.BAD_USAGE, "matrix", f"has {len(plan.jobs):,} jobs, and GitHub takes {_MOST_IN_A_GITHUB_MATRIX}"
        )
    return json.dumps({"include": list(map(dataclasses.asdict, plan.jobs))}) + "\n"


def gitlab(plan: CiPlan, matrix: Matrix, nox: str, folder: str) -> str:
    """A child pipeline, for a project in this folder of its repository."""
    results = os.path.join(folder, os.path.relpath(matrix.results, matrix.root))
    setup = [f"cd {shlex.quote(folder)}"] * bool(folder) + ["command -v nox || python3 -m pip install nox"] * (
        nox == "nox"
    )
    pipeline: dict[str, dict[str, object]] = {
        "workflow": {"rules": [{"when": "always"}]},  # or it would be empty under a merge request
        "default": {"image": _GITLAB_IMAGE},
    }
    for job in plan.jobs:
        pipeline[f"test {job.name}"] = {
            "stage": "test",
            **({"tags": list(job.runner)} if job.runner else {}),
            **({"image": job.container} if job.container else {}),
            "script": [*setup, f"{nox} {job.args}"],
            "artifacts": {"when": "always", "paths": [f"{results}/{job.name}"]},
        }
    pipeline["summary"] = {
        "stage": ".post",
        "when": "always",
        "script": [*setup, _summary(plan, nox)],
        "artifacts": {
            "when": "always",
            "paths": [f"{results}/summary"],
            "reports": {"junit": f"{results}/summary/junit.xml"},
        },
    }
    # Every string is quoted, because GitLab's parser takes more plain ones for numbers than PyYAML does.
    return yaml.safe_dump(pipeline, default_style='"', sort_keys=False, width=math.inf)


def slurm(plan: CiPlan, matrix: Matrix, nox: str) -> str:
    results = os.path.relpath(matrix.results, matrix.root)
    cases = "".join(f"    {index}) exec {nox} {job.args} ;;\n" for index, job in enumerate(plan.jobs))
    arrays = ""
    for session, own in itertools.groupby(enumerate(plan.jobs), lambda each: each[1].session):
        indices = [index for index, _ in own]
        options = [f"--job-name={session}", f"--array={indices[0]}-{indices[-1]}", *matrix.platforms[session].ci.slurm]
        arrays += f"submit {shlex.join(options)}\n"
    earlier = shlex.join(f"{results}/{job.name}/result.json" for job in plan.jobs)
    plain = next((each.ci.slurm for each in matrix.platforms.values() if each.targets[0].kind == "cpu"), ())
    return f"""\
#!/bin/bash
#SBATCH --array=0-{len(plan.jobs) - 1}
# `bash` on this file submits an array for each session, with its `slurm` options, and waits for the summary.
# `sbatch` submits every job as one array, with the options that you give, and `sbatch --array=N` runs one again.
set -euo pipefail
script=$(realpath "$0")
cd {shlex.quote(str(matrix.root))}

case "${{SLURM_ARRAY_TASK_ID:-}}" in
{cases}    ?*) echo "there is no job $SLURM_ARRAY_TASK_ID" >&2; exit 2 ;;
esac

logs={shlex.quote(results)}/slurm
mkdir -p "$logs"
# Or they would stand for a job that never starts.
rm -f "$logs/summary.log" {earlier}
after=afterany
submit() {{
    id=$(sbatch --parsable --output="$logs/%x-%a.log" "$@" "$script")
    after+=":${{id%%;*}}"
}}
{arrays}
trap 'cat "$logs/summary.log"' EXIT
sbatch --wait --job-name=summary --dependency="$after" --output="$logs/summary.log" \\
    {shlex.join([*plain, f"--wrap={_summary(plan, nox)}"])}
"""


def _summary(plan: CiPlan, nox: str) -> str:
    """It names the sessions, so the plan's file need not reach it."""
    sessions = ",".join(dict.fromkeys(job.session for job in plan.jobs))
    return (
        f"{nox} {shlex.join(['-s', 'summary', '--', '--expect', sessions, *['--tier', plan.tier] * bool(plan.tier)])}"
    )
