"""The verdict of a run, and findings, on the terminal."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.ids import scope_of
from ..model.results import DeviceUse, Outcome, Result, TestResult, count, job_name, suite_label
from ..model.status import Status
from ..model.targets import KEY_PACKAGES
from ..model.text import first_line, plural, some
from ..results import causes
from ..results.attempts import partial
from . import measurements
from .console import Console, outcome_style, status_style, tally

_MOST_IN_FULL = 10
_MOST_LISTED = 20
_OUTPUT_LINES = 30
_SEVERITIES = {"error": "bold red", "warning": "yellow", "note": "dim"}


def show_run(console: Console, result: Result, folder: Path) -> None:
    found = causes.of([result])
    for cause in found[:_MOST_IN_FULL]:
        _failure(console, result, cause.failures[0].test, folder)
        if others := [each.test.id for each in cause.failures[1:]]:
            console.say(f"  and {len(others):,} more with this cause: {some(others, 3)}")
    if more := sum(len(cause.failures) for cause in found[_MOST_IN_FULL:]):
        console.say()
        console.say(f"{plural(more, 'more failure')} in {folder / 'result.json'}")
    console.say()
    measurements.show_figures(console, result.benchmarks)
    _left_out(console, result.tests)
    show_findings(console, result.findings)
    said = (
        f"{job_name(result.session, result.shard)} {verdict(result.exit_status, partial(result))}",
        status_style(result.exit_status),
    )
    if result.python:
        console.say(said, ": ", tally(count(result.tests)), f" in {result.duration:.0f} s")
        console.say(f"  {circumstances(result)}")
    else:
        console.say(said, f" (exit {result.exit_status.value})")


def show_findings(console: Console, findings: Sequence[Finding], *, in_full: bool = False) -> None:
    subjects = defaultdict(list)  # a leak in a shared fixture is one entry, however many tests have it
    for finding in sorted(findings, key=lambda finding: bool(finding.status)):  # the cause goes last
        subjects[finding.kind, finding.severity, finding.message].append(finding.subject)
    shown: Counter[Kind] = Counter()
    most = _MOST_LISTED * (10 if in_full else 1)
    for (kind, severity, message), names in subjects.items():
        shown[kind] += 1
        if shown[kind] <= most:
            headline, _, evidence = message.partition("\n")
            listing = in_full and len(names) > 1
            who = f"({len(names):,})" if listing else some(names, 2)
            console.say((f"{severity}[{kind}]", _SEVERITIES[severity]), f" {who}: {headline}")
            console.quote(evidence)
            for name in names[:most] if listing else ():
                console.say(f"  {name}")
            if listing and len(names) > most:
                console.say(f"  and {len(names) - most:,} more")
    for kind, number in shown.items():
        if number > most:
            console.say(f"and {number - most:,} more of kind {kind}")


def rerun_prefix(result: Result, suite: str, variant: str) -> list[str]:
    """All but the test. Another tool's result has no command."""
    ours = ["--suite", suite, *(["--variant", variant] if variant else [])]
    theirs = [*([] if "--" in result.command else ["--"]), *result.pytest_options]
    return [*result.command, *ours, *theirs] if result.command else []


def rerun_command(result: Result, test: TestResult) -> str:
    prefix = rerun_prefix(result, test.suite, test.variant)
    return shlex.join([*prefix, scope_of(test.id)]) if prefix else ""


def verdict(status: Status, narrowed_by: Sequence[str]) -> str:
    return status.label + (f" (partial: {some(narrowed_by, 3)})" if narrowed_by else "")


def circumstances(result: Result) -> str:
    """Where it ran, and on which versions."""
    if result.evidence == "foreign":
        return "from another tool's junit, which does not say on what source, device or pins"
    where = result.target
    if result.devices and result.devices[0].vendor != "cpu":
        where = f"{len(result.devices)} x {result.devices[0].name} ({result.target})"
    how: list[str] = ["emulated on a CPU" if result.evidence == "emulated" else result.evidence]
    how += [f"{' and '.join(result.interpreted)} interpreted"] if result.interpreted else []
    if result.used is not None and result.evidence == "native" and any(d.vendor != "cpu" for d in result.devices):
        how.append(_users_of_the_device(result.used))
    how += [f"in {result.shard.count} shards"] if result.shard and not result.shard.index else []
    versions = [f"{name} {result.versions[name]}" for name in KEY_PACKAGES if name in result.versions]
    broken = any(finding.kind in (Kind.PIN_MISMATCH, Kind.WRONG_BUILD) for finding in result.findings)
    pins = "NOT AS PINNED" if broken else f"{plural(len(result.pins), 'pin')} held" if result.pins else "no pins"
    if any(finding.kind is Kind.MIXED_PINS for finding in result.findings):
        pins = "ON MIXED PINS"
    return f"on {where} ({', '.join(how)}) with {', '.join([f'Python {result.python}', *versions])}; {pins}"


def _users_of_the_device(uses: Sequence[DeviceUse]) -> str:
    names = dict.fromkeys(use.framework for use in uses if use.backend not in ("cpu", "interpreter"))
    return f"used by {' and '.join(names)}" if names else "no test was seen to use it"


def _failure(console: Console, result: Result, test: TestResult, folder: Path) -> None:
    console.say()
    label = (test.outcome.value, outcome_style(test.outcome))
    console.say(
        label, (f" {test.id}", "bold"), f" in {suite_label(test.suite, test.variant)}: {first_line(test.reason)}"
    )
    console.quote(test.detail)
    if test.output.strip():
        console.say((f"  its last output (all of it is in {folder / test.log}):", "dim"))
        console.quote("\n".join(test.output.rstrip().split("\n")[-_OUTPUT_LINES:]))
    console.say("  rerun: ", (rerun_command(result, test), "cyan"))


def _left_out(console: Console, tests: Iterable[TestResult]) -> None:
    """What did not simply pass or fail, by reason."""
    reasons = Counter((test.outcome, first_line(test.reason)) for test in tests if _is_left_out(test.outcome))
    for (outcome, reason), number in reasons.most_common(_MOST_LISTED):
        console.say((f"{number:,} {outcome.value}", outcome_style(outcome)), f": {reason or '(no reason given)'}")
    if len(reasons) > _MOST_LISTED:
        console.say(f"and {plural(len(reasons) - _MOST_LISTED, 'more reason')}")


def _is_left_out(outcome: Outcome) -> bool:
    return not outcome.ran or outcome in (Outcome.KNOWN_GAP, Outcome.COMPILED)
