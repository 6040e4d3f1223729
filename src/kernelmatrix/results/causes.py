"""Failures, grouped by what went wrong."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ..model.results import Result, TestResult
from ..model.text import first_line
from .changes import Change

# Sizes, addresses and errors differ from case to case. A digit in a name, as in gfx950, does not.
_VARYING = re.compile(r"\b0x[0-9a-f]+|(?<![^\W_])-?\d[\d.,x]*(?:e[+-]?\d+)?|/tmp/\S+")
_WORD = re.compile(r"[^\W_]+")
_PLACE = re.compile(r"^(\S[^:\n]*):(\d+): \w+$", re.MULTILINE)


@dataclass(frozen=True)
class Failure:
    result: Result
    test: TestResult
    new: bool | None  # None with no baseline for its session

    @property
    def place(self) -> tuple[str, int] | None:
        """Where pytest says that it was raised."""
        places = _PLACE.findall(self.test.detail[-500:])
        return (places[-1][0], int(places[-1][1][:9])) if places else None


@dataclass(frozen=True)
class Cause:
    failures: tuple[Failure, ...]

    @property
    def first(self) -> Failure:
        return self.failures[0]

    @property
    def reason(self) -> str:
        return first_line(self.first.test.reason) or "no reason was given"

    @property
    def sessions(self) -> list[str]:
        return list(dict.fromkeys(each.result.name for each in self.failures))

    @property
    def tests(self) -> list[str]:
        return list(dict.fromkeys(each.test.id for each in self.failures))

    @property
    def age(self) -> str:
        return {None: "", True: "new", False: "also in the baseline"}[self.first.new]


def of(results: Iterable[Result], baselined: Iterable[str] = (), changes: Iterable[Change] = ()) -> list[Cause]:
    """New ones first, and then the commonest."""
    known, groups = set(baselined), defaultdict(list)
    old = {(each.session, each.suite, each.variant, each.id) for each in changes if each.kind == "still_failing"}
    for result in results:
        for test in result.tests:
            if test.outcome.fails:
                new = (result.name, test.suite, test.variant, test.id) not in old
                failure = Failure(result, test, new if result.name in known else None)
                groups[failure.new, test.outcome, _signature(failure)].append(failure)
    found = (Cause(tuple(each)) for each in groups.values())
    return sorted(found, key=lambda each: (each.first.new is False, not each.first.new, -len(each.failures)))


def _signature(failure: Failure) -> object:
    reason = first_line(failure.test.reason)
    if re.match(r"(AssertionError: )?assert\b|AssertionError$", reason):  # which says little but where it is
        return failure.place or reason
    reason, case = _VARYING.sub("#", reason), set(_WORD.findall(failure.test.id.partition("[")[2]))
    return _WORD.sub(lambda word: "#" if word[0] in case else word[0], reason) or failure.test.id
