"""Judge a script that calls pytest or unittest by the results of those tests.

Its exit status is not enough, because many such scripts ignore the result.

A "failed lookup" is a failed attempt to import an upstream package, or to get a name from it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ...model.events import Raised, Skipping
from ...model.results import Outcome
from ..drift import attribution
from ..drift.failed_lookups import lookup_watcher
from ..emulate.emulation_state import EmulationLimit, emulation
from ..processes.process import Process

# The lists in which a `unittest.TestResult` keeps the tests that did not pass.
_NOT_PASSED_LISTS = ("skipped", "errors", "failures", "unexpectedSuccesses")


class TestRunnerWatcher:
    """Follows each run of pytest or unittest in one script. It is also a plugin in those pytest runs."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._any_test_passed = False  # in any run so far
        self._reported_skip = False
        # How deeply the tests are nested. A test of a test harness may run a failing suite on purpose.
        self._depth = 0
        self._teardowns: Any = None

    def watch_pytest(self, pytest: Any) -> None:
        """Patch `pytest.main` to add our plugins, and to report its result."""
        process = self._process
        original_main = pytest.main

        def main(args: Any = None, plugins: Any = None) -> Any:
            from ..drift.drift_plugin import DriftPlugin
            from ..plugin.emulation_outcomes import EmulationOutcomes
            from ..plugin.teardowns import Teardowns

            if self._teardowns is None:
                self._teardowns = Teardowns(process)
            emulation_plugin = EmulationOutcomes(process.plan.platform, process.plan.timeout)
            plugins = list(plugins or ())
            plugins += [self, self._teardowns]
            if process.plan.platform.target.interpreted:
                plugins.append(emulation_plugin)
            if lookup_watcher.upstreams:
                plugins.append(DriftPlugin(process, reports_findings=True))

            # Each test resets the emulation limit, but the whole script has one outcome.
            earlier_limit = emulation.limit_reached
            with self._nested():
                status = original_main(args, plugins)
            emulation.limit_reached = earlier_limit or emulation_plugin.first_limit

            if status in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
                self._report_no_failure(skip_reason="pytest.main() passed no test")
            else:
                self._report_failure(f"pytest.main() returned {int(status)}")
            return status

        pytest.main = main

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" and report.passed:
            self._any_test_passed = True

    def watch_unittest(self, unittest: Any) -> None:
        """Patch unittest to report the result of each run."""
        self._watch_unittest_passes(unittest)
        self._watch_unittest_runs(unittest)

    def _watch_unittest_passes(self, unittest: Any) -> None:
        """Note passes as they happen. `testsRun` cannot be used: it counts skips, differently in each release."""
        original_run = unittest.TestCase.run
        original_add_subtest = unittest.TestResult.addSubTest

        def run_case(case: Any, result: Any = None) -> Any:
            __tracebackhide__ = True
            not_passed_before = _count_not_passed(result)
            with self._nested():
                returned = original_run(case, result)
            is_top_level = self._depth == 0 and isinstance(result, unittest.TestResult)
            if is_top_level and _count_not_passed(result) == not_passed_before:
                self._any_test_passed = True
            return returned

        def add_subtest(result: Any, test: Any, subtest: Any, error: Any) -> None:
            if error is None and self._depth == 1:
                self._any_test_passed = True
            original_add_subtest(result, test, subtest, error)

        unittest.TestCase.run = run_case
        unittest.TestResult.addSubTest = add_subtest

    def _watch_unittest_runs(self, unittest: Any) -> None:
        """Report the result at the end of `unittest.main()` and of `TextTestRunner.run()`."""
        original_run_program = unittest.TestProgram.runTests
        original_run_suite = unittest.TextTestRunner.run

        def run_program(program: Any) -> None:
            try:
                original_run_program(program)
            finally:
                if hasattr(program, "result") and self._depth == 0:
                    self._report_unittest_result(program.result)

        def run_suite(runner: Any, suite: Any) -> Any:
            result = original_run_suite(runner, suite)
            if self._depth == 0:
                self._report_unittest_result(result)
            return result

        unittest.TestProgram.runTests = run_program
        unittest.TextTestRunner.run = run_suite

    def _report_unittest_result(self, result: Any) -> None:
        for test, _ in result.skipped:
            method = getattr(test, getattr(test, "_testMethodName", ""), None)
            failed_lookup = attribution.lookup_behind_unittest_skip(test, method)
            self._process.report_failed_lookup(failed_lookup, self._process.plan.paths[0], Outcome.SKIPPED)

        # unittest counts an emulation limit as an error, and keeps only its text.
        errors = [text for _, text in result.errors if f"{EmulationLimit.__qualname__}: " not in text]
        if errors or result.failures or result.unexpectedSuccesses:
            self._report_failure("unittest had failures")
        elif result.skipped:
            first_reason = result.skipped[0][1]
            self._report_no_failure(skip_reason=f"unittest skipped every test: {first_reason}")
        else:
            self._report_no_failure(skip_reason="unittest passed no test")

    # The host is told after each run and not once at the end, because the script may leave with `os._exit`.

    def _report_failure(self, message: str) -> None:
        self._process.emit(Raised(self._process.name, message))

    def _report_no_failure(self, skip_reason: str) -> None:
        """Report the script as skipped if no test has passed yet. Cancel that skip if a later run passes a test."""
        if not self._any_test_passed:
            self._reported_skip = True
            self._process.emit(Skipping(self._process.name, skip_reason))
        elif self._reported_skip:
            self._reported_skip = False
            self._process.emit(Skipping(self._process.name, "", Outcome.PASSED))

    @contextlib.contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1


def _count_not_passed(result: Any) -> int:
    return sum(len(getattr(result, name, ())) for name in _NOT_PASSED_LISTS)
