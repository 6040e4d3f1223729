"""A summary arranged for reading. The terminal, the Markdown and the page all show this."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ..model.findings import Finding
from ..model.results import Counts, Outcome, Result, TestResult, suite_label
from ..model.text import first_line, plural, some
from ..results import causes
from ..results.attempts import LeftOut, partial
from ..results.causes import Cause
from .gate import Summary


@dataclass(frozen=True)
class Declared:
    session: str
    what: str
    tests: tuple[str, ...]


def tally(counts: Counts) -> str:
    return ", ".join(f"{counts[each]:,} {each.value}" for each in Outcome if counts.get(each)) or "no tests"


class Overview:
    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.grid: dict[str, dict[tuple[str, str], Counter[Outcome]]] = {}  # by session, then suite and variant
        self.notable: dict[str, list[TestResult]] = {}  # by session: failures, flaky tests and known gaps
        notable = {each for each in Outcome if each.fails} | {Outcome.FLAKY, Outcome.KNOWN_GAP}
        for result in summary.counted:
            suites = self.grid[result.name] = defaultdict(Counter)
            for (suite, variant, outcome), number in Counter(
                (t.suite, t.variant, t.outcome) for t in result.tests
            ).items():
                suites[suite, variant][outcome] = number
            self.notable[result.name] = [test for test in result.tests if test.outcome in notable]

    @cached_property
    def suites(self) -> dict[tuple[str, str], str]:
        return {key: suite_label(*key) for own in self.grid.values() for key in own}

    def counts(self, *sessions: str) -> Counts:
        total = sum((counts for name in sessions for counts in self.grid[name].values()), Counter[Outcome]())
        return {outcome: total[outcome] for outcome in Outcome if total[outcome]}

    @cached_property
    def causes(self) -> list[Cause]:
        return causes.of(self.summary.counted, self.summary.baselined, self.summary.changes)

    @cached_property
    def findings(self) -> list[Finding]:
        return list(self.summary.all_findings())

    @cached_property
    def left_out(self) -> list[LeftOut]:
        """What is not counted: failed runs first, then other runs, and then other files."""
        entries = self.summary.left_out
        return sorted(entries, key=lambda entry: (not (entry.result and entry.result.has_failure), not entry.result))

    @property
    def source(self) -> str:
        """The source that the verdict is about. Other tools' junit alone says nothing of one."""
        ours = any(result.evidence != "foreign" for result in self.summary.counted)
        return str(self.summary.source) if ours or self.summary.source.commit else ""

    @property
    def narrowed(self) -> list[str]:
        return [result.name for result in self.summary.counted if partial(result)]

    @property
    def headline(self) -> str:
        """Emulation and foreign files are counted apart, because a pass there says less."""
        parts = []
        for evidence, where in (("native", "on"), ("emulated", "in emulation, on"), ("foreign", "in the junit of")):
            if own := [each.name for each in self.summary.counted if each.evidence == evidence and each.tests]:
                ran = [name for name in own if any(outcome.ran for outcome in self.counts(name))]
                parts.append(tally(self.counts(*own)) + (f" {where} {some(ran, 12)}" if ran else ""))
        return "; ".join(parts) or "no tests"

    @property
    def against_baseline(self) -> str:
        if not self.summary.baselined:
            return ""
        found = Counter[str](each.kind for each in self.summary.changes)
        others = {"still_failing": "old", "fixed": "fixed", "newly_skipped": "newly skipped", "vanished": "gone"}
        parts = [f"{found[kind]:,} {word}" for kind, word in others.items() if found[kind]]
        return ", ".join([plural(found["newly_failing"], "new failure"), *parts])

    @property
    def flaky(self) -> list[tuple[Result, TestResult]]:
        results = self.summary.counted
        return [(each, test) for each in results for test in self.notable[each.name] if test.outcome is Outcome.FLAKY]

    @property
    def declared(self) -> Iterator[tuple[str, list[Declared]]]:
        """Each declared difference stays in sight, with its reason."""
        gaps, bounds = defaultdict(list), defaultdict(list)
        for result in self.summary.counted:
            for test in self.notable[result.name]:
                if test.outcome is Outcome.KNOWN_GAP:
                    gaps[result.name, first_line(test.reason) or "no reason was given"].append(test.id)
            for each in result.relaxations:
                values = ", ".join(f"{name}={value:g}" for name, value in each.values.items())
                what = f"{values}{f' for {each.dtype}' if each.dtype else ''}: {each.reason}"
                bounds[result.name, what].append(each.test)
        for title, groups in (("Known gaps", gaps), ("Declared tolerances", bounds)):
            if groups:
                yield title, [Declared(*key, tuple(dict.fromkeys(tests))) for key, tests in groups.items()]
