"""Watching over each test, and journaling exactly one outcome for it."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass, field, replace

import pytest

from ...model.declared import judge, stale_gap
from ...model.events import Finished, Found, Requested
from ...model.finding_kinds import Kind
from ...model.findings import not_timed
from ...model.results import Benchmark, Outcome
from ...model.text import clip
from .. import private
from ..device import health
from ..device.device_check import DeviceCheck
from ..drift.drift_plugin import BLAMED
from ..emulate.emulation_state import emulation
from ..processes.own_imports import OwnImports
from ..processes.process import DETAIL_LIMIT, Process
from ..timing.bench_fixture import from_pytest_benchmark
from .fixtures import BENCH, RELAXATIONS
from .fold_reports import ERROR, fold
from .leaks import Leaks
from .markers import INSTEAD_OF_SKIPPED, Markers, own_timeout
from .retries import Retries
from .teardowns import Teardowns

# Triton's compiler raises only this. It prints the cause, and then buries it under the kernel's IR.
_MUTE_COMPILER, _DIAGNOSTICS = "PassManager::run failed", [r"(?i)\berror: |Assertion .* failed"]
_now = time.monotonic  # before a test freezes time


@dataclass
class _Attempt:
    """What is known of the test that is running."""

    offset: int
    scanned: int  # for failure patterns, up to here
    reports: list[pytest.TestReport] = field(default_factory=list)
    timed: list[Benchmark] = field(default_factory=list)  # by pytest-benchmark
    logged: set[str] = field(default_factory=set)
    launches: Counter[str] = field(default_factory=emulation.launches.copy)  # before it
    troubled: bool = False
    first_was_excused: bool | None = None  # its first error was a known gap or an expected failure
    poison: str | None = None


class Outcomes:
    def __init__(
        self, process: Process, markers: Markers, leaks: Leaks, teardowns: Teardowns, retries: Retries
    ) -> None:
        self._process = process
        self._markers = markers
        self._leaks = leaks
        self._teardowns = teardowns
        self._retries = retries
        self._devices = DeviceCheck(process)
        self._own_imports = OwnImports(process)
        self._attempt = _Attempt(0, 0)
        self._retiring = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        process, started = self._process, _now()
        gaps = self._markers.of(item).gaps
        if any(gap.outcomes != ("failed",) for gap in gaps):  # it may end this process, and be excused
            self._devices.after_last_test()
        offset = process.enter("test", item.nodeid, own_timeout(item), gaps)
        self._attempt = _Attempt(offset, offset)
        handlers, threads = private.exit_handlers(), threading.active_count()
        quiet = contextlib.nullcontext() if process.plan.attached else private.muted_terminal(item.config)
        try:
            with quiet, self._leaks.watch() as leaked:
                result = yield
        except (KeyboardInterrupt, pytest.exit.Exception) as stop:
            if any(report.failed for report in self._attempt.reports):  # the user quit the debugger
                self._finish(item, _now() - started, [])
            process.emit(Requested(process.name, "stop", f"{item.nodeid} raised {health.describe(stop)}"))
            raise
        if leaked:
            undone = "undone" if process.plan.undo_leaks else "left as it is"
            process.find(Kind.STATE_LEAK, item.nodeid, f"{', '.join(leaked)}; {undone}")
        if private.exit_handlers() > handlers:
            leaked.append("registered an exit handler")
        if threading.active_count() > threads:
            leaked.append("left a thread running")
        self._finish(item, _now() - started, leaked)
        if self._attempt.poison:
            self._retiring = True
            process.emit(Requested(process.name, "retire", self._attempt.poison))
            item.session.shouldstop = "a device error has poisoned this process"
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        attempt = self._attempt
        if report.when == "setup":
            self._devices.note_settings()
        if call.excinfo:
            setattr(report, ERROR, clip(health.describe(call.excinfo.value), DETAIL_LIMIT))
            attempt.poison = attempt.poison or health.fatal_error(call.excinfo.value)
            if attempt.first_was_excused is None:
                attempt.first_was_excused = hasattr(report, "wasxfail")
            attempt.troubled |= report.failed or hasattr(report, "wasxfail")
        # Captured logging joins the rest of the output, where the failure patterns see it.
        self._log_sections(report)
        if report.when == "teardown" and (fault := self._silent_fault()) and not attempt.troubled:
            report.outcome, report.longrepr = "failed", fault
        self._teardowns.poisoned = bool(attempt.poison)
        if report.when == "teardown" and self._process.is_a_fork:  # of pytest-forked, so only it has seen the test
            self._retries.pass_on(item.nodeid, report)
            self._devices.after_test(item.nodeid)
            self._devices.after_last_test()
            self._own_imports.report()
        return report

    def _log_sections(self, report: pytest.TestReport) -> None:
        for title, text in report.sections:
            if title not in self._attempt.logged:  # each phase's report repeats the earlier ones'
                self._attempt.logged.add(title)
                self._process.add_to_log(f"--- {title} ---\n{text}\n")
        report.sections = [(title, clip(text, DETAIL_LIMIT)) for title, text in report.sections]

    def _silent_fault(self) -> str | None:
        """Something wrong that raised no exception in the test."""
        process, attempt = self._process, self._attempt
        if error := health.check(process.plan.platform.target, thorough=attempt.troubled):
            attempt.poison = attempt.poison or error
            return f"the device failed after the test returned: {error}"
        attempt.scanned = process.offset()
        return process.failing_line(attempt.offset)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._attempt.reports.append(report)
        self._log_sections(report)  # pytest-forked adds its child's output only now

    def _after_retry(self, last: Outcome) -> Outcome | None:
        """Return the outcome of a test that failed and was run again, unless the last try's outcome stands."""
        if last is Outcome.PASSED:
            return Outcome.FLAKY
        became_a_gap = last is Outcome.KNOWN_GAP and self._attempt.first_was_excused is False
        return Outcome.FAILED if last is Outcome.SKIPPED or became_a_gap else None  # neither takes a failure back

    def _finish(self, item: pytest.Item, duration: float, left: list[str]) -> None:
        process, reports = self._process, self._attempt.reports
        outcome, reason, telling = fold(reports, item.stash.get(INSTEAD_OF_SKIPPED, Outcome.SKIPPED))
        if outcome is Outcome.PASSED and (line := process.failing_line(self._attempt.scanned)):
            outcome, reason = Outcome.FAILED, line
        detail = "\n\n".join(report.longreprtext for report in telling)
        hidden = self._retries.hidden_failure(item.nodeid, reports)
        if hidden and (after_retry := self._after_retry(outcome)):
            outcome = after_retry
            reason, detail = hidden
        self._own_imports.report()
        if (elsewhere := self._devices.after_test(item.nodeid)) and outcome in (Outcome.PASSED, Outcome.FLAKY):
            outcome, reason = Outcome.NOT_RUN, elsewhere
        output = process.output_since(self._attempt.offset) if detail or telling else ""
        if reason.endswith(_MUTE_COMPILER) and (said := process.log.search(self._attempt.offset, _DIAGNOSTICS)):
            reason += f": {said[1]}"
        test = process.result(item.nodeid, outcome, reason, detail, output, duration)
        target = process.plan.platform.target
        test, findings = judge(test, self._markers.of(item).gaps, target)
        if outcome is Outcome.PASSED and not target.emulated:
            xpassed = (report.wasxfail for report in reports if hasattr(report, "wasxfail"))
            findings += [stale_gap(item.nodeid, why or "xfail", strict=False) for why in xpassed]
        if test.outcome is outcome:  # a declared gap has named its cause already
            process.blame(item.stash.get(BLAMED, None), item.nodeid, outcome)
        for finding in findings:
            process.emit(Found(finding))
        timed = [*(item.stash[BENCH].records if BENCH in item.stash else ()), *self._attempt.timed]
        benchmarks = [replace(each, suite=test.suite, suite_variant=test.variant) for each in timed]
        process.emit(
            Finished(
                process.name,
                test,
                # A figure from a kernel that gave the wrong answer is no figure.
                tuple(benchmarks) if test.outcome in (Outcome.PASSED, Outcome.FLAKY) else (),
                tuple(item.stash.get(RELAXATIONS, [])),
                tuple(left),
                excused=test.outcome is not outcome,
            )
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        timed = from_pytest_benchmark(item)  # pytest forgets the fixtures after this
        for backend in (emulation.launches - self._attempt.launches) if timed else ():
            self._process.emit(Found(not_timed(item.nodeid, backend)))
            timed = []
        self._attempt.timed = timed

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        try:
            yield
        finally:
            if self._attempt.reports and not self._retiring:
                self._devices.after_last_test()
            if self._retiring and self._process.role == "worker":
                # Fixtures are torn down and coverage is saved. Leaving unannounced gets us replaced.
                os._exit(0)
