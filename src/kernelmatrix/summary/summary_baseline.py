"""Comparing a summary with the results of an earlier run, for `summary --baseline`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..compare.compare_runs import Comparison
from ..compare.project import Project
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Result
from ..model.status import Status
from ..results import attempts, changes
from ..results.attempts import narrowing_options
from ..results.changes import Change
from .summary_verdict import Summary


def compare(summary: Summary, folder: Path, project: Project, results: Sequence[Result]) -> Summary:
    """Return the summary with the changes since the baseline in `folder`.

    An old failure is still a failure: the baseline only tells which failures are new. `results` has all results that
    were found, because a session's earlier runs on this source serve as further rounds of its benchmarks.
    """
    baseline, findings = project.runs_in(folder, only_ours=False)
    if not baseline and not findings:
        findings.append(Finding.of(Kind.MISSING_RESULT, str(folder), "has no results to compare with"))

    sessions = {run.session for run in summary.counted}
    baseline = [run for run in baseline if run.session in sessions]
    rounds = [run for run in results if run.session in sessions and run.source == summary.source]
    comparison = _compare_benchmarks(project, baseline, rounds, findings)
    summary = replace(summary.with_findings(*comparison.findings), comparison=comparison)
    return _compare_tests(summary, baseline)


def _compare_benchmarks(
    project: Project, old: Sequence[Result], new: Sequence[Result], earlier_findings: Iterable[Finding]
) -> Comparison:
    comparison = project.compare(old, new)
    findings = list(earlier_findings)
    for finding in comparison.findings:
        # Timings from different machines cannot be compared. That matters only if timings can fail the summary.
        if finding.kind is Kind.INCOMPARABLE and "timing" not in project.comparing.fail_on:
            findings.append(replace(finding, kind=Kind.NOT_COMPARED))
        else:
            findings.append(finding)
    return replace(comparison, findings=tuple(findings))


def _compare_tests(summary: Summary, baseline: Sequence[Result]) -> Summary:
    """Return the summary with the changed outcomes, and with a warning for each test that no longer runs."""
    old_runs: dict[str, list[Result]] = defaultdict(list)
    for run in attempts.newest_runs([result for result in baseline if result.tests]):
        old_runs[run.session].append(run)

    compared = [run for run in summary.counted if run.session in old_runs]
    test_changes = []
    for run in compared:
        test_changes += _changes_between(_most_similar(run, old_runs[run.session]), run)
    warnings = [change.finding("warning") for change in test_changes if change.kind in ("newly_skipped", "vanished")]
    return replace(
        summary.with_findings(*warnings),
        runs_with_baseline=tuple(run.name for run in compared),
        changes=tuple(test_changes),
    )


def _most_similar(run: Result, candidates: Sequence[Result]) -> Result:
    """Return the candidate that is most like the run. If several are equally similar, return the last."""

    def similarity(old: Result) -> tuple[bool, bool, bool]:
        return old.target == run.target, narrowing_options(old) == narrowing_options(run), old.python == run.python

    return max(reversed(candidates), key=similarity)


def _changes_between(old: Result, new: Result) -> list[Change]:
    """Return the changed outcomes. A missing test counts only if the new run was not narrowed or cut short."""
    is_whole = not narrowing_options(new, old.tier) and not any(map(_explains_missing_tests, new.findings))
    return [change for change in changes.between(old, new) if is_whole or change.new]


def _explains_missing_tests(finding: Finding) -> bool:
    """Return whether a finding may have cut the run short: wrong usage, a wrong environment or an incomplete run."""
    return finding.status > Status.FAILED and finding.kind not in (Kind.NOTHING_RAN, Kind.EMPTY_SUITE)
