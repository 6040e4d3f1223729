"""Judging a change of pins by what it changes, so that what was already broken does not block it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..compare.compare_runs import Comparison
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Outcome, Result
from ..model.status import Status
from ..model.text import plural
from ..pins.moves import Move
from ..results import changes
from ..results.changes import FINDING_KINDS, Change


@dataclass(frozen=True)
class Bump:
    moves: tuple[Move, ...]
    refs: Mapping[str, str]  # what was asked for, by distribution
    runs: tuple[tuple[Result, Result], ...]  # each session on the old pins and on the new
    changes: tuple[Change, ...]
    comparison: Comparison
    remarks: tuple[Finding, ...]  # the findings that are not a test's change

    @property
    def findings(self) -> list[Finding]:
        own = (each.finding() for each in self.changes if each.kind in FINDING_KINDS)
        return [*self.remarks, *own]

    @property
    def status(self) -> Status:
        return Status.worst(each.status for each in self.findings)


def judge(
    moves: Sequence[Move],
    refs: Mapping[str, str],
    runs: Sequence[tuple[Result, Result]],
    comparison: Comparison,
    findings: Sequence[Finding],
) -> Bump:
    # A figure that a failing test did not give is told of as that test.
    figures = (
        replace(each, kind=Kind.NOT_COMPARED) if each.kind is Kind.INCOMPARABLE else each
        for each in comparison.findings
    )
    remarks = [*findings, *figures, *_untried(moves, refs, runs)]
    for old, new in runs:
        remarks += [*changes.findings_between(old, new), *_holes(old, new)]
    found = tuple(each for old, new in runs for each in changes.between(old, new))
    return Bump(tuple(moves), refs, tuple(runs), found, comparison, tuple(dict.fromkeys(remarks)))


def _holes(old: Result, new: Result) -> Iterator[Finding]:
    for side, result in (("old", old), ("new", new)):
        if left := sum(test.outcome is Outcome.NOT_RUN for test in result.tests):
            yield Finding.of(Kind.INCOMPARABLE, new.session, f"{plural(left, 'test')} never ran on the {side} pins")
    if {test.outcome.fails for test in (*old.tests, *new.tests) if test.outcome.ran} == {True}:
        yield Finding.of(Kind.INCOMPARABLE, new.session, "every test fails on both sides, so nothing is learnt")


def _untried(
    moves: Sequence[Move], refs: Mapping[str, str], runs: Sequence[tuple[Result, Result]]
) -> Iterator[Finding]:
    """Two runs on the same packages agree, and that says nothing of the bump."""

    moved = sorted({each.name for each in moves})
    untried = [name for name in moved if all(old.versions.get(name) == new.versions.get(name) for old, new in runs)]
    # What a lock has moved came along with something else.
    meant = set(refs or (each.name for each in moves if each.old and each.new and not each.locked))
    for name in untried if untried == moved else filter(meant.__contains__, untried):
        yield Finding.of(Kind.INCOMPARABLE, name, "changed in no session that ran here, so no test has tried it")
