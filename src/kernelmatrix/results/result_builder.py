"""Folding the journal into a result, in which every planned test has exactly one outcome."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..benchmarks import floors, plausibility
from ..model import events
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.ids import Selector, file_of
from ..model.results import (
    Benchmark,
    DeviceUse,
    Outcome,
    Relaxation,
    Result,
    Shard,
    TestResult,
    merge_uses,
    nothing_ran,
    status_of,
    suite_label,
)
from ..model.text import first_line

_ENDINGS = (Kind.INTERRUPTED, Kind.STOPPED, Kind.NO_DEVICE, Kind.DEVICE_LOST, Kind.CANNOT_WRITE, Kind.UNFINISHED)


@dataclass
class SuiteState:
    """One suite under one variant."""

    files: dict[str, None] = field(default_factory=dict)  # not collected yet
    tests: dict[str, TestResult | None] = field(default_factory=dict)  # None until it finishes
    forbidden: tuple[Outcome, ...] = ()
    counts: Counter[Outcome] = field(default_factory=Counter)
    left: tuple[str, ...] = ()  # to other shards
    taken: set[str] = field(default_factory=set)  # whole files
    opened: set[str] = field(default_factory=set)
    deselected: set[str] = field(default_factory=set)


class ResultBuilder:
    def __init__(self) -> None:
        self.pages: dict[tuple[str, str], SuiteState] = defaultdict(SuiteState)
        self.configured: events.Configured | None = None
        self.findings: dict[Finding, None] = {}  # each worker may report the same one
        self.baselines: Mapping[str, str] = {}
        self.floors: Sequence[floors.InForce] = ()
        self._filters: dict[str, None] = {}
        self._benchmarks: list[Benchmark] = []
        self._resources: dict[tuple[str, str], Benchmark] = {}
        self._relaxations: list[Relaxation] = []
        self._coverage_shortfall = ""
        self._uses: list[DeviceUse] = []
        self.imported: dict[str, set[str]] = defaultdict(set)

    @property
    def failures(self) -> int:
        return sum(n for page in self.pages.values() for outcome, n in page.counts.items() if outcome.fails)

    def add(self, event: events.Event) -> TestResult | None:
        """Gives the test whose outcome this event has changed."""
        match event:
            case events.Finished():
                self._benchmarks += event.benchmarks
                self._relaxations += event.relaxations
                return self._finish(event.test)
            case events.Planned():
                self.pages[event.suite, event.variant] = SuiteState(
                    dict.fromkeys(event.files), forbidden=event.forbidden
                )
            case events.Collected():
                self._collect(self.pages[event.suite, event.variant], event)
            case events.Found():
                self.findings[event.finding] = None
            case events.Measured():
                self._benchmarks += event.figures
            case events.Compiled():
                for figure in event.figures:
                    # Kernels made by one factory can share every label. The worst is the same in each run.
                    key = figure.label, figure.metric
                    self._resources[key] = max(self._resources.get(key, figure), figure, key=lambda each: each.value)
            case events.Configured():
                self.configured = event
                self._filters.update(dict.fromkeys(event.filters))
            case events.Narrowed():
                self._filters[event.filter] = None
            case events.Used():
                self._uses.append(replace(event.use, processes=(event.process,)))
            case events.Imported():
                self.imported[event.module].add(event.path)
            case events.Covered():
                self._coverage_shortfall = event.shortfall
        return None

    @staticmethod
    def _collect(page: SuiteState, event: events.Collected) -> None:
        for path in list(page.files) if event.scope is None else map(file_of, event.scope):
            page.files.pop(path, None)
        page.files.update((path, None) for path in event.deferred_files)
        page.left = event.left or page.left
        page.taken.update(event.deferred_files)
        page.opened.update(event.opened)
        page.deselected.update(event.deselected)
        for test_id in (*event.tests, *(each.id for each in event.deferred_tests)):
            page.tests.setdefault(test_id, None)

    def _finish(self, test: TestResult) -> TestResult | None:
        page = self.pages[test.suite, test.variant]
        earlier = page.tests.get(test.id)
        if earlier and earlier.outcome is not Outcome.NOT_RUN:
            retried = test.attempt > earlier.attempt and earlier.outcome.fails
            if retried and test.outcome in (Outcome.PASSED, Outcome.FLAKY):
                reason = f"passed on attempt {test.attempt}, after: {earlier.reason}"
                test = replace(earlier, outcome=Outcome.FLAKY, reason=reason, attempt=test.attempt)
            elif not test.outcome.fails or (earlier.outcome.fails and not retried):
                return None  # nothing else takes a failure back
        if earlier:
            page.counts[earlier.outcome] -= 1
        page.counts[test.outcome] += 1
        page.tests[test.id] = test
        return test

    def close(self, result: Result, *more: Finding) -> Result:
        findings = [*dict.fromkeys([*result.findings, *self.findings, *more])]
        ending = next((each.message for each in findings if each.kind in _ENDINGS), "its batch ended before it ran")
        tests = tuple(self._tests(first_line(ending)))
        figures, impossible = plausibility.possible(self._benchmarks, result.devices[0].name if result.devices else "")
        figures = [
            *plausibility.with_speedups(figures, self.baselines),
            *(self._resources[key] for key in sorted(self._resources)),
        ]
        findings += [*self._forbidden(), *impossible, *plausibility.duplicates(figures)]
        measured = replace(result, tests=tests, benchmarks=tuple(figures), findings=tuple(findings))
        findings += floors.judge(self.floors, measured, whole=not (result.filters or result.shard or self._filters))
        if self._coverage_shortfall:
            findings.append(
                Finding.of(
                    Kind.COVERAGE,
                    result.session,
                    self._coverage_shortfall,
                    severity="note" if result.shard else "error",
                )
            )
        if result.shard:  # which may rightly have nothing to run; the summary judges the whole
            result = replace(result, shard=self._shard(result.shard))
        if not status_of(tests, findings):
            findings += [*self._unmatched(tests), *(() if result.shard else self._holes(result.session, tests))]
        return replace(
            result,
            exit_status=status_of(tests, findings),
            filters=(*result.filters, *self._filters),
            pytest_options=self.configured.options if self.configured else result.pytest_options,
            findings=tuple(findings),
            used=None if result.used is None else merge_uses(self._uses),
            relaxations=tuple(self._relaxations),
            tests=tests,
            benchmarks=tuple(figures),
        )

    def _shard(self, shard: Shard) -> Shard:
        pages = {suite_label(*key): page for key, page in self.pages.items()}
        empty = {name: tuple(sorted(page.taken.difference(map(file_of, page.tests)))) for name, page in pages.items()}
        return replace(shard, left={name: page.left for name, page in pages.items()}, empty=empty)

    def _tests(self, ending: str) -> Iterator[TestResult]:
        # The host listed files before pytest had said which of the arguments name tests.
        named = Selector((self.configured and self.configured.named) or ["."])
        for (suite, variant), page in self.pages.items():
            waiting = dict.fromkeys(path for path in page.files if named.touches(path))
            for test_id, test in (waiting | page.tests).items():
                if test is None:
                    yield TestResult(test_id, suite, Outcome.NOT_RUN, ending, variant)
                elif test.outcome is not Outcome.UNSUPPORTED or named.touches(test_id):
                    yield test

    def _unmatched(self, tests: tuple[TestResult, ...]) -> Iterator[Finding]:
        if self.configured and self.configured.named:
            present = Selector(
                [*(test.id for test in tests), *(each for page in self.pages.values() for each in page.left)]
            )
            for name in itertools.filterfalse(present.touches, self.configured.named):
                yield Finding.of(Kind.NOTHING_SELECTED, name, "selects no test of this session's suites")

    def _holes(self, session: str, tests: tuple[TestResult, ...]) -> Iterator[Finding]:
        """Ways to pass by running less than was asked for."""
        for (suite, variant), page in self.pages.items():
            if not page.tests and not self._filters:
                yield Finding.of(Kind.EMPTY_SUITE, suite_label(suite, variant), "pytest collected no tests")
        why = "no test was selected" if self.pages else "no suite is configured for it, or none was selected"
        yield from nothing_ran(session, tests, why)

    def _forbidden(self) -> Iterator[Finding]:
        for (suite, variant), page in self.pages.items():
            for test in page.tests.values() if page.forbidden else ():
                if test and test.outcome in page.forbidden:
                    kind = Kind.FORBIDDEN_SKIP if test.outcome is Outcome.SKIPPED else Kind.FORBIDDEN_FLAKE
                    message = f"{test.outcome.value}, which {suite_label(suite, variant)} forbids: {test.reason}"
                    yield Finding.of(kind, test.id, message)
