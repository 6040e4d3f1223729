"""Working out a junit test case's outcome. Each tool has its own way to say what happened."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..model.results import Outcome
from ..model.text import clip, first_line

# What a case's `status` or `result` attribute may say.
_STATUSES = {
    **dict.fromkeys(("", "run", "completed", "pass", "passed", "ok", "success", "successful"), Outcome.PASSED),
    **dict.fromkeys(("fail", "failed", "failure", "error", "errored", "broken", "crashed", "timeout"), Outcome.FAILED),
    **dict.fromkeys(("notrun", "disabled", "suppressed", "skip", "skipped", "ignored", "pending"), Outcome.SKIPPED),
    "flaky": Outcome.FLAKY,
}
# The first line of gtest's message is only a file and a line. A heading such as `Expected equality:` may follow.
_GTEST_LOCATION = re.compile(r"^\S+:\d+\n(.*:)\n\s*|^\S+:\d+\n")
_PYTEST_SKIP_REASON = re.compile(r"Skipped: (.*)['\"]\)")


class Verdict(NamedTuple):
    """An element that gives a case's outcome, such as <failure> or <skipped>."""

    outcome: Outcome
    attributes: Mapping[str, str]


@dataclass(slots=True)
class CaseElement:
    """What a parser has collected from one <testcase> element."""

    attributes: Mapping[str, str]
    verdicts: list[Verdict] = field(default_factory=list)
    detail: str = ""  # the text inside the verdicts
    output: str = ""


def outcome_and_reason(case: CaseElement, *, is_ours: bool) -> tuple[Outcome, str]:
    """Return a case's outcome and the reason for it. `is_ours` means that kernelmatrix wrote the file."""
    has_failure_element = any(verdict.outcome.fails for verdict in case.verdicts)
    if not case.attributes.get("name") and not has_failure_element:
        # pytest writes a case without a name for the test in which it was interrupted.
        return Outcome.NOT_RUN, "the run was cut short"
    outcome, reason = _outcome_from_attributes(case.attributes)
    if not case.verdicts or (outcome.fails and not has_failure_element):
        return outcome, reason
    return _outcome_from_verdicts(case, is_ours=is_ours)


def _outcome_from_attributes(attributes: Mapping[str, str]) -> tuple[Outcome, str]:
    # With --gtest_list_tests, gtest writes cases that have a line number, but nothing about a run.
    is_only_listed = "line" in attributes and attributes.keys().isdisjoint(("time", "status", "result", "classname"))
    if is_only_listed:
        return Outcome.NOT_RUN, "it was only listed"
    words = (attributes.get("status", ""), attributes.get("result", ""))
    # The outcomes that the attributes state, each with its word. An unknown word has the key None.
    stated = {_STATUSES.get(word.strip().lower()): word for word in words}
    if Outcome.FAILED in stated:
        return Outcome.FAILED, f"its status is {stated[Outcome.FAILED]}"
    if says_failed(attributes):
        return Outcome.FAILED, "its attributes say that it failed"
    if None in stated:
        return Outcome.NOT_RUN, f"its status, {clip(stated[None], 60)!r}, does not say that it passed"
    if Outcome.SKIPPED in stated:
        return Outcome.SKIPPED, "disabled"
    if Outcome.FLAKY in stated:
        return Outcome.FLAKY, ""
    return Outcome.PASSED, ""


def _outcome_from_verdicts(case: CaseElement, *, is_ours: bool) -> tuple[Outcome, str]:
    verdict = max(case.verdicts, key=lambda verdict: verdict.outcome.fails)  # the first failure, if there is one
    reason = _reason(case, verdict)
    verdict_type = verdict.attributes.get("type", "")
    if verdict_type == "pytest.xfail":
        if "[NOTRUN]" in reason:  # pytest writes this for xfail(run=False)
            return Outcome.SKIPPED, reason
        return Outcome.KNOWN_GAP, reason
    if is_ours:  # `junit_writer` stores the exact outcome in `type`
        with contextlib.suppress(ValueError):
            return Outcome(verdict_type), reason
    # ctest also says "skipped" for a missing executable or a failed fixture. Only the reason shows a real skip.
    is_ctest_skip = verdict.outcome is Outcome.SKIPPED and case.attributes.get("status") == "notrun"
    if is_ctest_skip and not reason.startswith(("SKIP_", "Disabled")):
        return Outcome.NOT_RUN, reason
    return verdict.outcome, reason


def _reason(case: CaseElement, verdict: Verdict) -> str:
    """Return one line that explains the verdict."""
    last_output_line = case.output.strip().rpartition("\n")[2]  # ctest gives nothing else
    reason = verdict.attributes.get("message") or case.detail.strip() or last_output_line
    # pytest gives this message to a file that skips on import, and puts the real reason in the detail.
    if reason == "collection skipped" and (skip := _PYTEST_SKIP_REASON.search(case.detail)):
        reason = skip[1]
    if location := _GTEST_LOCATION.match(reason):
        reason = reason[location.end() :]
        if heading := location[1]:
            reason = f"{heading} {reason}"
    return first_line(reason)


def says_failed(attributes: Mapping[str, str]) -> bool:
    """Return whether the attributes of a case or a suite report a failure."""
    return (
        any(parse_number(attributes.get(key, "")) for key in ("failures", "errors"))
        or _STATUSES.get(attributes.get("status", "").lower()) is Outcome.FAILED
        or attributes.get("success", "").lower() == "false"
    )


def parse_number(text: str) -> float:
    """Read a count or a duration, such as `3`, `0.5s` or `0,5`. Return 0 for anything else."""
    try:
        value = float(text.removesuffix("s").replace(",", "."))
    except ValueError:
        return 0.0
    return value if 0 <= value < math.inf else 0.0
