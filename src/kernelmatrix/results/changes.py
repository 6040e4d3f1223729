"""What became of each test between two runs of a session."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from ..model.finding_kinds import Kind, Severity
from ..model.findings import Finding
from ..model.ids import lineage, scope_of
from ..model.results import Outcome, Result, TestResult, suite_label
from ..model.status import Status
from ..model.text import first_line

ChangeKind = Literal[
    "newly_failing",
    "newly_skipped",
    "vanished",
    "newly_flaky",
    "less_checked",
    "stale_gap",
    "fixed",
    "newly_running",
    "still_failing",
    "changed",
]
# The changes for the worse, which are reported as findings.
FINDING_KINDS: Mapping[ChangeKind, Kind] = {
    "newly_failing": Kind.NEWLY_FAILING,
    "newly_skipped": Kind.NEWLY_SKIPPED,
    "vanished": Kind.VANISHED,
    "newly_flaky": Kind.NEWLY_FLAKY,
    "less_checked": Kind.LESS_CHECKED,
}
_Key = tuple[str, str, str]
_CHECKED = (Outcome.PASSED, Outcome.FLAKY)


@dataclass(frozen=True)
class Change:
    kind: ChangeKind
    session: str
    suite: str
    variant: str
    id: str
    old: Outcome | None
    new: Outcome | None
    reason: str

    @property
    def place(self) -> str:
        return f"{self.session} {suite_label(self.suite, self.variant)}" if self.variant else self.session

    @property
    def story(self) -> str:
        old, new = self.old.value if self.old else "absent", self.new.value if self.new else "gone"
        return f"was {old}, and is now {new}" + (f": {self.reason}" if self.reason else "")

    def finding(self, severity: Severity | None = None) -> Finding:
        return Finding.of(FINDING_KINDS[self.kind], f"{self.place}: {self.id}", self.story, severity=severity)


def between(old: Result, new: Result) -> Iterator[Change]:
    """A file that failed or skipped at import stands for each test that it has on the other side."""
    before, after = _by_scope(old.tests), _by_scope(new.tests)
    pairs: list[tuple[TestResult, TestResult | None, TestResult | None]] = []
    earlier = {key: _covering(before, key) for key in after}
    spoken_for = {id(each) for each in earlier.values()}
    for key, test in before.items():
        later = _covering(after, key)
        if key not in after and id(test) not in spoken_for:
            pairs.append((test, test, later))
            spoken_for.add(id(later))
    pairs += [(test, earlier[key], test) for key, test in after.items() if earlier[key] or id(test) not in spoken_for]
    for test, was, now in pairs:
        outcomes = was.outcome if was else None, now.outcome if now else None
        if kind := _kind(*outcomes):
            reason = first_line(now.reason) if now else ""
            yield Change(kind, new.name, test.suite, test.variant, test.id, *outcomes, reason)


def _by_scope(tests: Iterable[TestResult]) -> dict[_Key, TestResult]:
    return {(test.suite, test.variant, scope_of(test.id)): test for test in tests}


def _covering(tests: Mapping[_Key, TestResult], key: _Key) -> TestResult | None:
    if key in tests:
        return tests[key]
    suite, variant, test_id = key
    around = (tests.get((suite, variant, each)) for each in reversed(list(lineage(test_id))))
    # One that passed is a test that has since gained parameters.
    return next((each for each in around if each and (each.outcome.fails or not each.outcome.ran)), None)


def _kind(old: Outcome | None, new: Outcome | None) -> ChangeKind | None:
    """Name a change of outcome. Any two outcomes that differ have a kind."""
    if new is not None and new.fails:
        return "still_failing" if old is not None and old.fails else "newly_failing"
    if old is new:
        return None
    if old is None or not old.ran:
        return "newly_running" if new is not None and new.ran and old is not Outcome.NOT_RUN else "changed"
    if new is None:
        return "vanished"
    if new is Outcome.NOT_RUN:  # nothing is known of it
        return "changed"
    if not new.ran:
        return "newly_skipped"
    if new not in _CHECKED:
        return "less_checked" if old in _CHECKED or old.fails else "changed"
    if old.fails:
        return "fixed"
    if old is Outcome.KNOWN_GAP:
        return "stale_gap"
    return "newly_flaky" if new is Outcome.FLAKY else "changed"


def findings_between(old: Result, new: Result) -> Iterator[Finding]:
    """The new run's, less the remarks that both have. A failure that both have becomes a warning."""
    known = {(each.kind, each.subject, each.severity) for each in old.findings}
    for each in new.findings:
        shared = (each.kind, each.subject, each.severity) in known
        if shared and each.status is Status.FAILED:
            yield replace(each.within(new.session), severity="warning", message=f"as before: {each.message}")
        elif not shared or each.status:
            yield each.within(new.session)
