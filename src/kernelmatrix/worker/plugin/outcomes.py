"""Watch each test while it runs, and write exactly one outcome for it to the journal.

A "known gap" is a failure that the project has declared as expected. A "failed lookup" is a failed attempt to import
an upstream package, or to get a name from it. A "failure pattern" is a regex for output that makes a test fail.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass, field, replace

import pytest

from ...model.declared import apply_gaps, stale_gap
from ...model.events import Finished, Found, Requested
from ...model.finding_kinds import Kind
from ...model.findings import not_timed
from ...model.results import Benchmark, Outcome, TestResult
from ...model.text import clip
from .. import private
from ..device import health
from ..device.device_check import DeviceCheck
from ..drift.drift_plugin import BLAMED_LOOKUP
from ..emulate.emulation_state import emulation
from ..processes.own_imports import OwnImports
from ..processes.process import MAX_DETAIL_LENGTH, Process
from ..timing.bench_fixture import read_pytest_benchmark
from . import failure_hints
from .fixtures import BENCH, RELAXATIONS
from .fold_reports import ERROR_ATTRIBUTE, fold_reports
from .leaks import Leaks
from .markers import SKIP_OUTCOME, Markers, marked_timeout
from .retries import Retries
from .teardowns import Teardowns

# Triton's compiler raises only this message. It prints the cause, followed by a long dump of the kernel's IR.
_TRITON_COMPILER_ERROR = "PassManager::run failed"
_COMPILER_DIAGNOSTIC_PATTERNS = [r"(?i)\berror: |Assertion .* failed"]
_LAUNCHES_ATTRIBUTE = "kernelmatrix_launches"  # of a report
_PASSING_OUTCOMES = (Outcome.PASSED, Outcome.FLAKY)

_now = time.monotonic  # saved before a test can freeze time


@dataclass
class _RunningTest:
    """What is known about the test that is running."""

    log_offset: int  # where its output starts
    scanned_offset: int  # its output has been searched for failure patterns up to here
    reports: list[pytest.TestReport] = field(default_factory=list)
    pytest_benchmarks: list[Benchmark] = field(default_factory=list)
    logged_sections: set[str] = field(default_factory=set)
    launches_before: Counter[str] = field(default_factory=emulation.launches.copy)
    had_error: bool = False  # a failure, or an expected failure
    first_error_was_expected: bool | None = None  # as a known gap or an xfail; None until there is an error
    fatal_error: str | None = None  # a device error after which this process is useless


class Outcomes:
    """The pytest plugin that reports the start and the outcome of each test."""

    def __init__(
        self, process: Process, markers: Markers, leaks: Leaks, teardowns: Teardowns, retries: Retries
    ) -> None:
        self._process = process
        self._markers = markers
        self._leaks = leaks
        self._teardowns = teardowns
        self._retries = retries
        self._device_check = DeviceCheck(process)
        self._own_imports = OwnImports(process)
        self._test = _RunningTest(log_offset=0, scanned_offset=0)
        self._retiring = False  # this process runs no more tests, after a fatal device error

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Run one test, from its setup to its teardown."""
        process = self._process
        started = _now()
        self._start_test(item)
        exit_handlers_before = private.exit_handler_count()
        threads_before = threading.active_count()

        terminal = contextlib.nullcontext() if process.plan.attached else private.muted_terminal(item.config)
        try:
            with terminal, self._leaks.watch() as leaks:
                result = yield
        except (KeyboardInterrupt, pytest.exit.Exception) as interrupt:
            if any(report.failed for report in self._test.reports):  # the user quit the debugger
                self._finish_test(item, _now() - started, leftovers=[])
            process.emit(Requested(process.name, "stop", f"{item.nodeid} raised {health.describe_error(interrupt)}"))
            raise

        if leaks:
            action = "undone" if process.plan.undo_leaks else "left as it is"
            process.report_finding(Kind.STATE_LEAK, item.nodeid, f"{', '.join(leaks)}; {action}")
        # These two are not findings. They go into the journal with the leaks, in case the process dies at exit.
        if private.exit_handler_count() > exit_handlers_before:
            leaks.append("registered an exit handler")
        if threading.active_count() > threads_before:
            leaks.append("left a thread running")
        self._finish_test(item, _now() - started, leftovers=leaks)

        if self._test.fatal_error:
            self._retiring = True
            process.emit(Requested(process.name, "retire", self._test.fatal_error))
            item.session.shouldstop = "a device error has poisoned this process"
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Note how one phase of the test ended. After the last phase, look for faults that raised no exception."""
        report = yield
        if report.when == "setup":
            self._device_check.note_settings()
        if call.excinfo:
            self._note_error(report, call.excinfo.value)
            if report.failed:
                failure_hints.report_hints(self._process, item.nodeid, call.excinfo.value)
        self._log_sections(report)

        if report.when == "teardown":
            fault = self._find_silent_fault()
            if fault and not self._test.had_error:
                report.outcome = "failed"
                report.longrepr = fault
        self._teardowns.device_has_failed = bool(self._test.fatal_error)
        if report.when == "teardown" and self._process.is_a_fork:
            self._report_from_fork(item, report)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._test.reports.append(report)
        self._log_sections(report)  # pytest-forked adds its child's output only now

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        """Save pytest-benchmark's measurements, because pytest forgets the fixtures after this.

        They are dropped if the test ran a kernel in an interpreter.
        """
        benchmarks = read_pytest_benchmark(item)
        if benchmarks and (interpreted_backends := emulation.launches - self._test.launches_before):
            for backend in interpreted_backends:
                self._process.emit(Found(not_timed(item.nodeid, backend)))
            benchmarks = []
        self._test.pytest_benchmarks = benchmarks

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        try:
            yield
        finally:
            if self._test.reports and not self._retiring:
                self._device_check.after_last_test()
            if self._retiring and self._process.role == "worker":
                # Fixtures are torn down and coverage is saved. xdist replaces a worker that exits without notice.
                os._exit(0)

    def _start_test(self, item: pytest.Item) -> None:
        gaps = self._markers.marks_for(item).gaps
        may_end_process = any(gap.outcomes != ("failed",) for gap in gaps)  # a known gap expects a crash, for example
        if may_end_process:  # then this is the last chance to check the device
            self._device_check.after_last_test()
        offset = self._process.enter_phase("test", item.nodeid, marked_timeout(item), gaps)
        self._test = _RunningTest(log_offset=offset, scanned_offset=offset)

    def _note_error(self, report: pytest.TestReport, error: BaseException) -> None:
        test = self._test
        setattr(report, ERROR_ATTRIBUTE, clip(health.describe_error(error), MAX_DETAIL_LENGTH))
        test.fatal_error = test.fatal_error or health.fatal_error(error)
        is_expected = hasattr(report, "wasxfail")
        if test.first_error_was_expected is None:
            test.first_error_was_expected = is_expected
        if report.failed or is_expected:
            test.had_error = True

    def _log_sections(self, report: pytest.TestReport) -> None:
        """Add what pytest has captured, such as logging, to the log. The failure patterns see it there."""
        for title, text in report.sections:
            if title not in self._test.logged_sections:  # each phase's report repeats the earlier sections
                self._test.logged_sections.add(title)
                self._process.add_to_log(f"--- {title} ---\n{text}\n")
        report.sections = [(title, clip(text, MAX_DETAIL_LENGTH)) for title, text in report.sections]

    def _find_silent_fault(self) -> str | None:
        """Return a fault that raised no exception in the test: a device error, or a failure pattern in its output."""
        test = self._test
        device_error = health.device_error(self._process.plan.platform.target, thorough=test.had_error)
        if device_error:
            test.fatal_error = test.fatal_error or device_error
            return f"the device failed after the test returned: {device_error}"
        test.scanned_offset = self._process.log_offset()
        return self._process.failure_in_output(test.log_offset)

    def _report_from_fork(self, item: pytest.Item, last_report: pytest.TestReport) -> None:
        """In a child of pytest-forked, report what the parent process cannot see."""
        self._retries.attach_hidden_failure(item.nodeid, last_report)
        setattr(last_report, _LAUNCHES_ATTRIBUTE, self._launch_count())
        self._device_check.after_test(item.nodeid)
        self._device_check.after_last_test()
        self._own_imports.report()

    def _finish_test(self, item: pytest.Item, duration: float, leftovers: list[str]) -> None:
        """Apply the known gaps to the test's result, and report it with its findings and benchmarks."""
        process = self._process
        target = process.plan.platform.target
        observed = self._build_result(item, duration)
        result, findings = apply_gaps(observed, self._markers.marks_for(item).gaps, target)
        if observed.outcome is Outcome.PASSED and not target.emulated:
            for report in self._test.reports:
                if hasattr(report, "wasxfail"):  # it was expected to fail
                    findings.append(stale_gap(item.nodeid, report.wasxfail or "xfail", strict=False))

        is_excused = result.outcome is not observed.outcome
        if not is_excused:  # a known gap names its cause already
            process.report_failed_lookup(item.stash.get(BLAMED_LOOKUP, None), item.nodeid, observed.outcome)
        for finding in findings:
            process.emit(Found(finding))

        benchmarks = self._benchmarks(item, result)
        relaxations = tuple(item.stash.get(RELAXATIONS, []))
        process.emit(Finished(process.name, result, benchmarks, relaxations, tuple(leftovers), excused=is_excused))

    def _build_result(self, item: pytest.Item, duration: float) -> TestResult:
        """Return the test's result from pytest's reports, corrected for what those do not show."""
        process = self._process
        test = self._test
        outcome, reason, evidence = fold_reports(test.reports, item.stash.get(SKIP_OUTCOME, Outcome.SKIPPED))
        if outcome is Outcome.PASSED and (line := process.failure_in_output(test.scanned_offset)):
            outcome, reason = Outcome.FAILED, line
        detail = "\n\n".join(report.longreprtext for report in evidence)

        hidden_failure = self._retries.hidden_failure(item.nodeid, test.reports)
        if hidden_failure and (corrected := self._outcome_after_retry(outcome)):
            outcome = corrected
            reason, detail = hidden_failure

        self._own_imports.report()
        wrong_device = self._device_check.after_test(item.nodeid)
        if wrong_device and outcome in _PASSING_OUTCOMES:
            outcome, reason = Outcome.NOT_RUN, wrong_device

        output = ""
        if detail or evidence:
            output = process.output_since(test.log_offset)
        if reason.endswith(_TRITON_COMPILER_ERROR):
            reason = self._add_compiler_diagnostic(reason)
        result = process.make_result(item.nodeid, outcome, reason, detail, output, duration)
        if process.plan.platform.target.emulated:
            return replace(result, launches=self._launch_count())
        return result

    def _launch_count(self) -> int:
        """Return the number of kernels that the test has launched, here or in a child of pytest-forked."""
        in_child = sum(getattr(report, _LAUNCHES_ATTRIBUTE, 0) for report in self._test.reports)
        return in_child + emulation.launches.total() - self._test.launches_before.total()

    def _outcome_after_retry(self, last_outcome: Outcome) -> Outcome | None:
        """Return the outcome of a test that failed and was run again. Return None to keep `last_outcome`."""
        if last_outcome is Outcome.PASSED:
            return Outcome.FLAKY
        became_a_gap = last_outcome is Outcome.KNOWN_GAP and self._test.first_error_was_expected is False
        if last_outcome is Outcome.SKIPPED or became_a_gap:
            return Outcome.FAILED  # neither cancels the earlier failure
        return None

    def _add_compiler_diagnostic(self, reason: str) -> str:
        """Append the line of the test's output in which the compiler gave the cause, if there is one."""
        match = self._process.log.search(self._test.log_offset, _COMPILER_DIAGNOSTIC_PATTERNS)
        if not match:
            return reason
        _pattern, line = match
        return f"{reason}: {line}"

    def _benchmarks(self, item: pytest.Item, result: TestResult) -> tuple[Benchmark, ...]:
        """Return the test's measurements if it passed. The speed of a kernel that gives a wrong answer is useless."""
        if result.outcome not in _PASSING_OUTCOMES:
            return ()
        benchmarks = self._test.pytest_benchmarks
        if BENCH in item.stash:
            benchmarks = item.stash[BENCH].records + benchmarks
        return tuple(replace(benchmark, suite=result.suite, suite_variant=result.variant) for benchmark in benchmarks)
