"""Fold pytest's reports on one test (setup, call, teardown, subtests and reruns) into one outcome."""

from __future__ import annotations

from typing import NamedTuple

import pytest

from ...model.results import Outcome

# An attribute that we add to a report. It holds the exception, as `TypeName: message`.
ERROR_ATTRIBUTE = "kernelmatrix_error"


class Verdict(NamedTuple):
    """The outcome of a test, its reason, and the reports whose tracebacks explain it."""

    outcome: Outcome
    reason: str
    evidence: list[pytest.TestReport]


def fold_reports(reports: list[pytest.TestReport], skip_outcome: Outcome) -> Verdict:
    """Return the verdict on one test. `skip_outcome` is what a skip means in this test, such as `unsupported`."""
    failures = [report for report in reports if report.failed]
    if failures:
        return Verdict(Outcome.FAILED, _error_message(failures[0]), failures)

    xfails = [report for report in reports if report.skipped and hasattr(report, "wasxfail")]
    if xfails:
        reason = xfails[0].wasxfail.removeprefix("reason: ") or "xfail"
        if reason.startswith("[NOTRUN]"):  # pytest's prefix for `xfail(run=False)`. It did not run, so it is a skip.
            return Verdict(Outcome.SKIPPED, reason, [])
        return Verdict(Outcome.KNOWN_GAP, reason, xfails)

    # Only a subtest's report has a `context`.
    test_reports = [report for report in reports if not hasattr(report, "context")]
    subtest_reports = [report for report in reports if hasattr(report, "context")]
    call_passed = any(report.when == "call" and report.passed for report in test_reports)
    all_subtests_skipped = subtest_reports and all(report.skipped for report in subtest_reports)
    if call_passed and skip_outcome is Outcome.SKIPPED and not all_subtests_skipped:
        # pytest-rerunfailures gives a failed try the outcome "rerun". Its report has pytest's text for the failure.
        reruns = [report for report in test_reports if str(report.outcome) == "rerun"]
        if reruns:
            return Verdict(Outcome.FLAKY, _error_message(reruns[0]), reruns)
        return Verdict(Outcome.PASSED, "", [])

    skips = [report for report in reports if report.skipped]
    if skips:
        return Verdict(skip_outcome, _skip_reason(skips[0]), [])
    if any(report.when == "call" for report in reports):  # a unittest case whose subtests all passed
        return Verdict(Outcome.PASSED, "", [])
    return Verdict(Outcome.NOT_RUN, "pytest never called it", [])


def _error_message(report: pytest.TestReport) -> str:
    error = getattr(report, ERROR_ATTRIBUTE, None)
    if error is None:
        return report.longreprtext
    if report.when == "call":
        return str(error)
    return f"{error} (in {report.when})"


def _skip_reason(report: pytest.TestReport) -> str:
    reason = report.longrepr
    if isinstance(reason, tuple):
        reason = reason[2]  # after the file and the line
    return str(reason).removeprefix("Skipped: ")
