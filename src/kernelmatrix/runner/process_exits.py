"""What the end of a process means: whose outcome it is, or which finding."""

from __future__ import annotations

import re
import signal
import time
from collections.abc import Iterator

from ..model.declared import judge
from ..model.events import SKIP_STATUS, Event, Finished, Found, log_of
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Outcome, TestResult, suite_label
from ..model.text import some
from ..worker.processes import logs
from .batch import Batch, Process

# pytest's exit statuses.
_FINE = (0, 5)
_FAILED, _INTERRUPTED, _USAGE = 1, 2, 4

_DUMP = re.compile("Fatal Python error: ")
_DUMP_BYTES = 200_000
_OUR_FRAME = re.compile(r'^  File ".*/(_?pytest|pluggy|xdist|execnet|_kernelmatrix)/|^  File "<')
_SEEN_FRAMES = 20


def account_for(batch: Batch, process: Process, returncode: int) -> Iterator[Event]:
    if process.role == "script":
        yield from _test(batch, process, *_script_outcome(batch, process, returncode))
    elif process.role in ("probe", "preload") or process.pardoned or (process.leaving and process.phase != "test"):
        return
    elif process.phase in ("test", "import"):
        if not process.leaving:
            outcome = Outcome.TIMED_OUT if process.overdue_after else Outcome.CRASHED
            where = " at import" if process.phase == "import" else ""
            if process.fixture:  # the test may be tried again or be a known gap, and neither excuses this
                where = f" in the teardown of {process.fixture}"
                message = f"its teardown did not end: {death(process, returncode)}; see {log_of(process.name)}"
                yield Found(Finding.of(Kind.TEARDOWN_FAILED, process.fixture, message))
            yield from _test(batch, process, outcome, death(process, returncode) + where)
    elif finding := _outside_tests(batch, process, returncode):
        yield Found(finding)


def death(process: Process, returncode: int) -> str:
    if process.overdue_after:
        return f"still running after {process.overdue_after:g} s"
    if returncode >= 0:
        return f"its process exited with status {returncode}"
    try:
        name = signal.Signals(-returncode).name
    except ValueError:
        name = f"signal {-returncode}"
    cause = "often for lack of memory" if -returncode == signal.SIGKILL else signal.strsignal(-returncode)
    return f"killed by {name} ({cause})"


def _script_outcome(batch: Batch, process: Process, returncode: int) -> tuple[Outcome, str]:
    if process.overdue_after or returncode < 0:
        return Outcome.TIMED_OUT if process.overdue_after else Outcome.CRASHED, death(process, returncode)
    # 5 is how pytest and unittest say that nothing ran.
    if returncode not in (0, SKIP_STATUS, *([5] if process.skip else [])) or process.error:
        return Outcome.FAILED, process.error or f"exit status {returncode}"
    with batch.log(process) as log:
        if line := log.failing_line(0, batch.plan.fail_patterns):
            return Outcome.FAILED, line
    if process.skip:
        return process.skip.outcome, process.skip.reason
    return (Outcome.SKIPPED, f"exit status {returncode}") if returncode else (Outcome.PASSED, "")


def _test(batch: Batch, process: Process, outcome: Outcome, reason: str) -> Iterator[Event]:
    plan = batch.plan
    output, stack = _last_words(batch, process, process.offset) if outcome.fails else ("", "")
    test = TestResult(
        id=process.subject,
        suite=plan.suite,
        variant=plan.variant,
        attempt=plan.attempt,
        outcome=outcome,
        reason=reason,
        detail=stack,
        output=output,
        duration=round(time.monotonic() - process.since, 4),
        log=log_of(process.name),
    )
    test, findings = judge(test, process.gaps or plan.platform.gaps_for(test.id), plan.platform.target)
    yield Finished(process.name, test)
    yield from map(Found, findings)


def _last_words(batch: Batch, process: Process, start: int) -> tuple[str, str]:
    """What it printed last, and the Python stack that faulthandler wrote as it died."""
    with batch.log(process) as log:
        text = log.tail(start, _DUMP_BYTES)
        if not (dumps := list(_DUMP.finditer(text))):
            return log.tail(start), ""
    output, dump = text[: dumps[-1].start()], text[dumps[-1].start() :]
    threads = []
    for thread in dump.split("\n\n"):
        heading, *frames = thread.strip().split("\n")
        frames = [frame for frame in frames if not _OUR_FRAME.match(frame)][:_SEEN_FRAMES]
        if frames and re.match(r"(Current thread|Thread|Stack) ", heading) and "C stack" not in heading:
            threads.append("\n".join([heading, *frames]))
    # The thread that took the signal comes first.
    threads.sort(key=lambda thread: not thread.startswith("Current"))
    return output[-logs.TAIL_BYTES :], "\n\n".join(threads)[: logs.TAIL_BYTES]


def _outside_tests(batch: Batch, process: Process, returncode: int) -> Finding | None:
    def finding(kind: Kind, message: str) -> Finding:
        output, stack = _last_words(batch, process, process.offset if kind is Kind.EXIT_CRASH else 0)
        evidence = "\n".join(filter(None, [output.strip()[-3000:], stack]))
        subject = suite_label(batch.plan.suite, batch.plan.variant)
        return Finding.of(kind, subject, f"{message}; see {log_of(process.name)}\n{evidence}".strip())

    promised = 0 if process.role == "worker" else process.status
    if process.phase == "exit" or process.status is not None:
        if process.overdue_after or process.status is None or returncode != promised:
            recent = some(process.recent) or "none; look at what the conftests import"
            suspects = f"suspects: {some(process.suspects)}" if process.suspects else f"its last tests: {recent}"
            return finding(Kind.EXIT_CRASH, f"a process failed at exit, {death(process, returncode)}; {suspects}")
        if process.role == "worker" or returncode in _FINE:
            return None
    if process.overdue_after or returncode < 0 or (process.role == "worker" and not batch.set_aside):
        return finding(
            Kind.PROCESS_CRASH, f"a {process.role} process ended outside any test: {death(process, returncode)}"
        )
    if batch.set_aside and not batch.collected:  # an import failed, and has its own entry
        return None
    if process.error:
        return finding(Kind.PYTEST_FAILED, f"pytest stopped with an internal error: {process.error}")
    if returncode == _USAGE:
        return finding(Kind.BAD_USAGE, "pytest refused its arguments or its configuration")
    if returncode in (_FAILED, _INTERRUPTED) and (batch.failed or batch.requests):
        return None
    if returncode == _FAILED and batch.collected and not batch.collected.tests:
        return None  # a conftest's answer to an empty session; the ledger judges whether anything ran
    if returncode == 0 and batch.plan.attached:  # --help and its like
        return None
    return finding(Kind.PYTEST_FAILED, f"pytest exited with status {returncode}, though no test explains it")
