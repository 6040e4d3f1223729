"""Grouping failed tests by what went wrong."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ..model.results import Result, TestResult
from ..model.text import first_line
from .changes import Change

# The parts of a message that differ from case to case: addresses, numbers and temporary paths. A number inside a name,
# as in gfx950, does not match.
_VARYING = re.compile(r"\b0x[0-9a-f]+|(?<![^\W_])-?\d[\d.,x]*(?:e[+-]?\d+)?|/tmp/\S+")
_WORD = re.compile(r"[^\W_]+")
_BARE_ASSERTION = re.compile(r"(AssertionError: )?assert\b|AssertionError$")
# The last line of pytest's explanation, as in `tests/test_gemm.py:12: AssertionError`.
_LOCATION = re.compile(r"^(\S[^:\n]*):(\d+): \w+$", re.MULTILINE)
_MAX_SEARCHED_CHARACTERS = 500
_MAX_LINE_DIGITS = 9


@dataclass(frozen=True)
class Failure:
    """A test that failed in a run."""

    result: Result
    test: TestResult
    new: bool | None  # None if its session has no baseline

    @property
    def location(self) -> tuple[str, int] | None:
        """The file and line where pytest says that the error was raised."""
        locations = _LOCATION.findall(self.test.detail[-_MAX_SEARCHED_CHARACTERS:])
        if not locations:
            return None
        file, line = locations[-1]
        return file, int(line[:_MAX_LINE_DIGITS])


@dataclass(frozen=True)
class Cause:
    """A group of failures that went wrong in the same way."""

    failures: tuple[Failure, ...]

    @property
    def first(self) -> Failure:
        return self.failures[0]

    @property
    def reason(self) -> str:
        return first_line(self.first.test.reason) or "no reason was given"

    @property
    def sessions(self) -> list[str]:
        return list(dict.fromkeys(failure.result.name for failure in self.failures))

    @property
    def tests(self) -> list[str]:
        return list(dict.fromkeys(failure.test.id for failure in self.failures))

    @property
    def age(self) -> str:
        """A label that says whether these failures are new. It is empty if there is no baseline."""
        return {None: "", True: "new", False: "also in the baseline"}[self.first.new]


def group_failures(
    results: Iterable[Result], baselined: Iterable[str] = (), changes: Iterable[Change] = ()
) -> list[Cause]:
    """Group the failures by cause. New causes come first, and then the most common ones.

    `baselined` names the sessions that have a baseline, and `changes` are the changes since that baseline.
    """
    has_baseline = set(baselined)
    still_failing = {
        (change.session, change.suite, change.variant, change.id)
        for change in changes
        if change.kind == "still_failing"
    }
    groups = defaultdict(list)
    for result in results:
        for test in result.tests:
            if not test.outcome.fails:
                continue
            is_new = None
            if result.name in has_baseline:
                is_new = (result.name, test.suite, test.variant, test.id) not in still_failing
            failure = Failure(result, test, is_new)
            groups[is_new, test.outcome, _cause_key(failure)].append(failure)
    causes = [Cause(tuple(failures)) for failures in groups.values()]
    return sorted(causes, key=_sort_key)


def _sort_key(cause: Cause) -> tuple[int, int]:
    age_order = (True, None, False)  # new, no baseline, also in the baseline
    return age_order.index(cause.first.new), -len(cause.failures)


def _cause_key(failure: Failure) -> object:
    """Return a value that is equal for failures with the same cause.

    This is usually the reason, with `#` in place of its numbers and of the words in the test's parameters.
    For `test_gemm[bf16]`, the reason `bf16 error is 0.25` becomes `# error is #`.
    """
    reason = first_line(failure.test.reason)
    if _BARE_ASSERTION.match(reason):  # its text says little, so its location is the better guide
        return failure.location or reason
    parameter_words = set(_WORD.findall(failure.test.id.partition("[")[2]))

    def mask_parameter(word: re.Match[str]) -> str:
        return "#" if word[0] in parameter_words else word[0]

    masked = _VARYING.sub("#", reason)
    masked = _WORD.sub(mask_parameter, masked)
    return masked or failure.test.id
