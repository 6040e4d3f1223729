"""Many of pytest's reports on one test, as one outcome."""

from __future__ import annotations

import pytest

from ...model.results import Outcome

# An attribute that we add to a report: the exception, as `TypeName: message`.
ERROR = "kernelmatrix_error"


def fold(reports: list[pytest.TestReport], skip: Outcome) -> tuple[Outcome, str, list[pytest.TestReport]]:
    """The outcome, its reason, and the reports that explain it. `skip` is what a skip stands for in this test."""
    if failed := [report for report in reports if report.failed]:
        return Outcome.FAILED, _error(failed[0]), failed
    if gaps := [report for report in reports if report.skipped and hasattr(report, "wasxfail")]:
        reason = gaps[0].wasxfail.removeprefix("reason: ") or "xfail"
        if reason.startswith("[NOTRUN]"):  # a gap that did not run is a skip
            return Outcome.SKIPPED, reason, []
        return Outcome.KNOWN_GAP, reason, gaps
    own = [report for report in reports if not hasattr(report, "context")]  # not a subtest's
    subtests = [report for report in reports if hasattr(report, "context")]
    if skip is not Outcome.SKIPPED or (subtests and all(report.skipped for report in subtests)):
        own = []
    if any(report.when == "call" and report.passed for report in own):
        if reruns := [report for report in own if str(report.outcome) == "rerun"]:  # which has pytest's own account
            return Outcome.FLAKY, _error(reruns[0]), reruns
        return Outcome.PASSED, "", []
    if skipped := [report for report in reports if report.skipped]:
        why = skipped[0].longrepr
        reason = why[2] if isinstance(why, tuple) else str(why)
        return skip, reason.removeprefix("Skipped: "), []
    if any(report.when == "call" for report in reports):  # a unittest case whose subtests all passed
        return Outcome.PASSED, "", []
    return Outcome.NOT_RUN, "pytest never called it", []


def _error(report: pytest.TestReport) -> str:
    error = getattr(report, ERROR, None)
    if error is None:
        return report.longreprtext
    return str(error) if report.when == "call" else f"{error} (in {report.when})"
