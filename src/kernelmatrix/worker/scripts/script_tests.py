"""Judging a script that runs pytest or unittest by what those ran. Many such scripts throw the verdict away."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ...model.events import Raised, Skipping
from ...model.results import Outcome
from ..drift import attribution
from ..drift.failed_lookups import watch
from ..emulate.emulation_state import EmulationLimit, emulation
from ..processes.process import Process


class TestRunners:
    """Follows each run of pytest or unittest in one script."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._passed = False  # a test has, in any of the runs
        self._said_skipped = False
        self._depth = 0  # of tests within tests: a test of a harness may run a failing suite on purpose
        self._teardowns: Any = None

    @contextlib.contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def _conclude(self, failure: str, why_none_passed: str) -> None:
        """Tell the host after each run, because the script may leave with `os._exit`."""
        name = self._process.name
        if failure:
            self._process.emit(Raised(name, failure))
        elif not self._passed:
            self._said_skipped = True
            self._process.emit(Skipping(name, why_none_passed))
        elif self._said_skipped:  # of an earlier run
            self._said_skipped = False
            self._process.emit(Skipping(name, "", Outcome.PASSED))

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._passed |= report.when == "call" and report.passed

    def watch_pytest(self, pytest: Any) -> None:
        process, run = self._process, pytest.main

        def main(args: Any = None, plugins: Any = None) -> Any:
            from ..drift.drift_plugin import Drift
            from ..plugin.emulation_outcomes import Emulated
            from ..plugin.teardowns import Teardowns

            self._teardowns = self._teardowns or Teardowns(process)
            emulated = Emulated(process.plan.platform, process.plan.timeout)
            plugins = [*(plugins or ()), self, self._teardowns]
            if process.plan.platform.target.interpreted:
                plugins.append(emulated)
            if watch.upstreams:
                plugins.append(Drift(process, alone=True))
            earlier = emulation.shortfall  # each test starts afresh, and the script has one outcome
            with self._nested():
                status = run(args, plugins)
            emulation.shortfall = earlier or emulated.first_shortfall
            failed = status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
            self._conclude(f"pytest.main() returned {int(status)}" if failed else "", "pytest.main() passed no test")
            return status

        pytest.main = main

    def watch_unittest(self, unittest: Any) -> None:
        """Count passes as they happen. `testsRun` counts skips too, and how it does depends on the release."""
        run_case, add_subtest = unittest.TestCase.run, unittest.TestResult.addSubTest
        run_program, run_suite = unittest.TestProgram.runTests, unittest.TextTestRunner.run

        def counted_case(case: Any, result: Any = None) -> Any:
            __tracebackhide__ = True
            before = _not_passed(result)
            with self._nested():
                returned = run_case(case, result)
            self._passed |= (
                not self._depth and isinstance(result, unittest.TestResult) and _not_passed(result) == before
            )
            return returned

        def counted_subtest(result: Any, test: Any, subtest: Any, error: Any) -> None:
            self._passed |= error is None and self._depth == 1
            add_subtest(result, test, subtest, error)

        def judged_program(program: Any) -> None:
            try:
                run_program(program)
            finally:
                if hasattr(program, "result") and not self._depth:
                    self._judge_unittest(program.result)

        def judged_suite(runner: Any, suite: Any) -> Any:
            result = run_suite(runner, suite)
            if not self._depth:
                self._judge_unittest(result)
            return result

        unittest.TestCase.run, unittest.TestResult.addSubTest = counted_case, counted_subtest
        unittest.TestProgram.runTests, unittest.TextTestRunner.run = judged_program, judged_suite

    def _judge_unittest(self, result: Any) -> None:
        for test, _ in result.skipped:
            miss = attribution.of_unittest(test, getattr(test, getattr(test, "_testMethodName", ""), None))
            self._process.blame(miss, self._process.plan.paths[0], Outcome.SKIPPED)
        # unittest takes a shortfall for an error, and keeps only its text.
        errors = [text for _, text in result.errors if f"{EmulationLimit.__qualname__}: " not in text]
        failed = errors or result.failures or result.unexpectedSuccesses
        why = f"unittest skipped every test: {result.skipped[0][1]}" if result.skipped else "unittest passed no test"
        self._conclude("unittest had failures" if failed else "", why)


def _not_passed(result: Any) -> int:
    kinds = ("skipped", "errors", "failures", "unexpectedSuccesses")
    return sum(len(getattr(result, kind, ())) for kind in kinds)
