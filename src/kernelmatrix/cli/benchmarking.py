"""`kernelmatrix compare`, `history`, `impls` and `export`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..analysis import attempts
from ..analysis.benchmarks import steps
from ..analysis.benchmarks.compare import Comparison
from ..config import Matrix
from ..model.findings import Finding, Refusal, Severity, Status
from ..model.results import FORMAT, LABELS
from ..model.text import nearest, plural, unknown
from ..report import benchmarks, documents, terminal
from ..report.console import Console
from ..report.progress import Progress
from ..runner import artifacts, history, revisions, store
from ..runner.request import Request
from .output import Output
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
                findings.append(Finding("failed_run", severity, name, f"{worst.source} failed; see {folder}"))
    return _report(project.compare(old, new), findings, output)


def _report(comparison: Comparison, more: Sequence[Finding], output: Output) -> Status:
    findings = [*more, *comparison.findings]
    if not comparison.changes:
        findings.append(Finding("missing_result", "warning", "compare", "neither side has a benchmark"))
    benchmarks.show_comparison(output.console, comparison)
    return output.conclude("compare", benchmarks.tally(comparison), findings, vars(documents.compared(comparison)))


def add_to_history(project: Project, folders: Sequence[Path], output: Output) -> Status:
    results, findings = artifacts.results_in(folders or [project.results], named=bool(folders))
    stored = [history.add(project.history, each) for each in results if each.finished and each.unambiguous]
    if not stored:
        where = ", ".join(map(os.path.relpath, folders or [project.results]))
        findings.append(Finding("missing_result", "error", where, "has no finished run with benchmarks to add"))
    added = [str(path) for path, new in stored if new]
    where, known = os.path.relpath(project.history), len(stored) - len(added)
    said = f"{plural(len(added), 'run')} added to {where}, {known} already there"
    return output.conclude("history add", said, findings, {"added": added})


def show_history(project: Project, output: Output) -> Status:
    runs, findings = history.read(project.history, project.root)
    if not runs:
        findings.append(Finding("missing_result", "warning", str(project.history), "has no runs; see `history add`"))
    found = steps.find(runs, project.comparing.threshold)
    records = [
        {
            "session": each.first_after.session,
            **{name: getattr(each.figure, name) for name in (*LABELS, "params", "metric", "unit")},
            "commit": each.first_after.source.commit,
            "previous_commit": each.last_before.source.commit,
            **{name: getattr(each, name) for name in ("before", "after", "worse", "confirmed", "gradual")},
            "latest_commit": each.latest.source.commit,
            "siblings_moved": each.moved.labels,
            "siblings_flat": each.flat.labels,
            "siblings": {"moved": each.moved.number, "flat": each.flat.number, "opposite": each.opposite.number},
        }
        for each in found
    ]
    told = list(steps.findings(found))
    said = f"{plural(len(told), 'step')} in {plural(len(runs), 'run')}"
    return output.conclude("history", said, [*findings, *told], {"runs": len(runs), "steps": records})


def list_impls(matrix: Matrix, platform_name: str, names: Sequence[str], output: Output) -> None:
    platform = matrix.platform(platform_name)
    if stranger := next((name for name in names if name not in matrix.ops), None):
        raise Refusal("bad_usage", "--op", unknown("operator", stranger, matrix.ops))
    lines, findings = {}, []
    for name in sorted(set(names or matrix.ops)):
        op = matrix.ops[name].on(platform.native.name, platform.targets[0])
        for backend in sorted(set(op.impls.values()).difference(matrix.vocabulary.backends)):
            if close := nearest(backend, matrix.vocabulary.backends):
                message = f"no target allows the backend {backend!r}; is it {close!r}?"
                findings.append(Finding("unknown_backend", "warning", name, message))
        if rivals := op.rivals(platform.targets):
            lines[name] = {"impls": rivals, "baseline": op.baseline}
        else:
            why = op.why_not(op.baseline, platform.targets) or f"has nothing to compare with {op.baseline}"
            findings.append(Finding("op_left_out", "warning", name, f"on {platform.name}, {why}"))
    terminal.show_findings(Console(stderr=True), findings)
    output.json({"format": FORMAT, "ops": lines, "findings": findings})
    for name, line in () if output.as_json else lines.items():
        output.console.say(f"{name}: impls={','.join(line['impls'])} baseline={line['baseline']}")


def export(project: Project, folders: Sequence[Path], better: str) -> Status:
    results, findings = artifacts.results_in(folders or [project.results], named=bool(folders))
    if records := list(benchmarks.for_github_action(attempts.newest(results), better)):
        sys.stdout.buffer.write(store.encode(records))
    else:
        findings.append(Finding("missing_result", "error", "export", f"no figure is one for which {better} is better"))
    terminal.show_findings(Console(stderr=True), findings)
    return Status.worst(each.status for each in findings)
