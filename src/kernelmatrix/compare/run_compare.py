"""`kernelmatrix compare`, `history`, `impls` and `export`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..config import Matrix
from ..model.finding_kinds import Kind, Severity
from ..model.findings import Finding
from ..model.status import Status
from ..output import terminal
from ..output.command_output import Output
from ..output.progress import Progress
from ..runner.request import Request
from . import comparison_file, comparison_report, revisions
from .compare_runs import Comparison
from .project import Project


def compare_folders(project: Project, old: Path, new: Path, output: Output) -> Status:
    (before, unreadable), (after, more) = project.runs_in(old), project.runs_in(new)
    return _report(project.compare(before, after), [*unreadable, *more], output)


def compare_revisions(
    project: Project, matrix: Matrix, request: Request, revision: str, rounds: int, output: Output
) -> Status:
    old, new = revisions.measure(matrix, request, revision, rounds, lambda name: Progress(output.console, name))
    findings = []
    for name, runs in (("old", old), ("new", new)):
        if worst := next((run for run in runs if not revisions.usable(run) or run.exit_status), None):
            folder = matrix.results / "compare" / name / str(runs.index(worst) + 1) / worst.session
            terminal.show_run(output.console, replace(worst, benchmarks=()), Path(os.path.relpath(folder)))
            findings += [each for each in worst.findings if each.status > Status.FAILED and not revisions.usable(worst)]
            if worst.exit_status is Status.FAILED:
                severity: Severity = "error" if name == "new" else "warning"
                findings.append(
                    Finding.of(Kind.FAILED_RUN, name, f"{worst.source} failed; see {folder}", severity=severity)
                )
    return _report(project.compare(old, new), findings, output)


def _report(comparison: Comparison, more: Sequence[Finding], output: Output) -> Status:
    findings = [*more, *comparison.findings]
    if not comparison.changes:
        findings.append(Finding.of(Kind.MISSING_RESULT, "compare", "neither side has a benchmark"))
    comparison_report.show_comparison(output.console, comparison)
    return output.conclude(
        "compare", comparison_report.tally(comparison), findings, vars(comparison_file.compared(comparison))
    )
