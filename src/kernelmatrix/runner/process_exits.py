"""Decide what the exit of a process means: an outcome for the test that it was running, a finding, or nothing."""

from __future__ import annotations

import signal
import time
from typing import NamedTuple

from ..model.declared import apply_gaps
from ..model.events import SKIP_STATUS, Event, Finished, Found, log_of
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Outcome, TestResult, suite_label
from ..model.text import first_few
from .batch import Batch, ProcessState
from .crash_output import CrashOutput, read_crash_output

# pytest's exit statuses.
_OK = 0
_TESTS_FAILED = 1
_INTERRUPTED = 2
_USAGE_ERROR = 4
_NO_TESTS = 5  # unittest uses this one too

_MAX_OUTPUT_IN_FINDING = 3000


class _Problem(NamedTuple):
    """A finding, before the output of the process is added to it."""

    kind: Kind
    message: str


def events_for_exit(batch: Batch, process: ProcessState, returncode: int) -> list[Event]:
    """Return the outcomes and findings that the host must record because a process has exited."""
    if process.role == "script":
        outcome, reason = _script_outcome(batch, process, returncode)
        return _finish_test(batch, process, outcome, reason)
    if process.role in ("probe", "preload") or process.aborted_too_late or process.announced_exit:
        return []
    if process.phase in ("test", "import"):
        return _blame_current_test(batch, process, returncode)
    if problem := _problem_outside_tests(batch, process, returncode):
        return [Found(_finding_with_output(batch, process, problem))]
    return []


def describe_exit(process: ProcessState, returncode: int) -> str:
    """Say how a process ended, as in "killed by SIGSEGV (Segmentation fault)"."""
    if process.timed_out_after:
        return f"still running after {process.timed_out_after:g} s"
    if returncode >= 0:
        return f"its process exited with status {returncode}"

    signal_number = -returncode
    try:
        name = signal.Signals(signal_number).name
    except ValueError:
        name = f"signal {signal_number}"
    if signal_number == signal.SIGKILL:
        return f"killed by {name} (often for lack of memory)"
    return f"killed by {name} ({signal.strsignal(signal_number)})"


def _script_outcome(batch: Batch, process: ProcessState, returncode: int) -> tuple[Outcome, str]:
    """Return the outcome of a script, and the reason for it."""
    if process.timed_out_after:
        return Outcome.TIMED_OUT, describe_exit(process, returncode)
    if returncode < 0:
        return Outcome.CRASHED, describe_exit(process, returncode)
    if process.error:
        return Outcome.FAILED, process.error

    all_tests_skipped = returncode == _NO_TESTS and process.skip is not None
    if returncode not in (0, SKIP_STATUS) and not all_tests_skipped:
        return Outcome.FAILED, f"exit status {returncode}"
    with batch.open_log(process) as log:
        if reason := log.failure_in_output(0, batch.plan.fail_patterns):
            return Outcome.FAILED, reason

    if process.skip:
        return process.skip.outcome, process.skip.reason
    if returncode == SKIP_STATUS:
        return Outcome.SKIPPED, f"exit status {returncode}"
    return Outcome.PASSED, ""


def _blame_current_test(batch: Batch, process: ProcessState, returncode: int) -> list[Event]:
    """Return the events for a process that died while it was running a test or importing a file."""
    events: list[Event] = []
    reason = describe_exit(process, returncode)
    if fixture := process.fixture_in_teardown:
        # The fixture gets its own finding, because a retry or a known gap could hide the failure of the test.
        message = f"its teardown did not end: {reason}; see {log_of(process.name)}"
        events.append(Found(Finding.of(Kind.TEARDOWN_FAILED, fixture, message)))
        reason += f" in the teardown of {fixture}"
    elif process.phase == "import":
        reason += " at import"

    outcome = Outcome.TIMED_OUT if process.timed_out_after else Outcome.CRASHED
    return events + _finish_test(batch, process, outcome, reason)


def _finish_test(batch: Batch, process: ProcessState, outcome: Outcome, reason: str) -> list[Event]:
    """Return the events that give an outcome to the process's current test, file or script.

    A known gap (a failure that the project has declared for this platform) may change that outcome.
    """
    plan = batch.plan
    crash = CrashOutput(output="", stack="")
    if outcome.fails:
        with batch.open_log(process) as log:
            crash = read_crash_output(log, process.log_offset)
    test = TestResult(
        id=process.subject,
        suite=plan.suite,
        variant=plan.variant,
        attempt=plan.attempt,
        outcome=outcome,
        reason=reason,
        detail=crash.stack,
        output=crash.output,
        duration=round(time.monotonic() - process.phase_start, 4),
        log=log_of(process.name),
    )
    gaps = process.gaps or plan.platform.gaps_for(test.id)
    test, findings = apply_gaps(test, gaps, plan.platform.target)
    return [Finished(process.name, test), *map(Found, findings)]


def _problem_outside_tests(batch: Batch, process: ProcessState, returncode: int) -> _Problem | None:
    """Return what is wrong with a pytest process that exited outside any test, or None if nothing is."""
    is_worker = process.role == "worker"
    if process.phase == "exit" or process.intended_status is not None:
        if not _exited_as_intended(process, returncode):
            message = f"a process failed at exit, {describe_exit(process, returncode)}; {_name_suspects(process)}"
            return _Problem(Kind.EXIT_CRASH, message)
        if is_worker or returncode in (_OK, _NO_TESTS):
            return None

    was_killed = process.timed_out_after or returncode < 0
    # A worker may exit early after a file got its outcome at import. Any other early exit of a worker is a crash.
    if was_killed or (is_worker and not batch.set_aside):
        message = f"a {process.role} process ended outside any test: {describe_exit(process, returncode)}"
        return _Problem(Kind.PROCESS_CRASH, message)
    if batch.set_aside and not batch.collected:  # an import failed, and that has its own entry in the result
        return None
    if process.error:
        return _Problem(Kind.PYTEST_FAILED, f"pytest stopped with an internal error: {process.error}")
    if returncode == _USAGE_ERROR:
        return _Problem(Kind.BAD_USAGE, "pytest refused its arguments or its configuration")
    if _is_status_explained(batch, returncode):
        return None
    return _Problem(Kind.PYTEST_FAILED, f"pytest exited with status {returncode}, though no test explains it")


def _exited_as_intended(process: ProcessState, returncode: int) -> bool:
    if process.timed_out_after or process.intended_status is None:
        return False
    if process.role == "worker":  # an xdist worker exits with 0, whatever its tests did
        return returncode == 0
    return returncode == process.intended_status


def _name_suspects(process: ProcessState) -> str:
    """Name the tests that may have caused a crash at exit."""
    if process.leaky_tests:
        return f"suspects: {first_few(process.leaky_tests)}"
    recent_tests = first_few(process.recent_tests) or "none; look at what the conftests import"
    return f"its last tests: {recent_tests}"


def _is_status_explained(batch: Batch, returncode: int) -> bool:
    """Return whether what happened in the batch explains pytest's exit status."""
    if returncode in (_TESTS_FAILED, _INTERRUPTED) and (batch.failed or batch.requests):
        return True
    # A conftest may fail a session that has no tests. The result builder judges whether anything ran.
    if returncode == _TESTS_FAILED and batch.collected and not batch.collected.tests:
        return True
    return returncode == _OK and batch.plan.attached  # --help and similar options


def _finding_with_output(batch: Batch, process: ProcessState, problem: _Problem) -> Finding:
    start = process.log_offset if problem.kind is Kind.EXIT_CRASH else 0
    with batch.open_log(process) as log:
        crash = read_crash_output(log, start)

    lines = [f"{problem.message}; see {log_of(process.name)}"]
    if output := crash.output.strip():
        lines.append(output[-_MAX_OUTPUT_IN_FINDING:])
    if crash.stack:
        lines.append(crash.stack)
    subject = suite_label(batch.plan.suite, batch.plan.variant)
    return Finding.of(problem.kind, subject, "\n".join(lines).strip())
