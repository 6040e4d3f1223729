"""Joining a session's shards into one result, and proving that they make the whole."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.ids import Selector, scope_of
from ..model.results import (
    Benchmark,
    Outcome,
    Result,
    Shard,
    TestResult,
    job_name,
    merge_uses,
    nothing_ran,
    status_of,
    suite_label,
)
from ..model.status import Status
from ..model.targets import KEY_PACKAGES
from ..model.text import plural, some


def join(parts: Sequence[Result], count: int) -> Result:
    """Return one result for these shards, which are in order and each there at most once."""
    first = next((each for each in parts if each.python), parts[0])
    tests = tuple(_tests(parts))
    findings = list(dict.fromkeys(_named(each, part) for part in parts for each in part.findings))
    present = {part.shard.index for part in parts if part.shard}
    for index in sorted(set(range(1, count + 1)) - present):
        name = job_name(first.session, Shard(index, count))
        findings.append(Finding.of(Kind.MISSING_RESULT, name, "is a shard that has no result"))
    # A shard that is missing or was cut short explains any hole by itself.
    if not any(each.status > Status.FAILED for each in findings):
        findings += [*_disagreements(parts), *nothing_ran(first.session, tests), *_empty_suites(parts, tests)]
    findings += _mixtures([each for each in parts if each.python])
    return replace(
        first,
        shard=Shard(0, count),
        used=None if first.used is None else merge_uses(use for part in parts for use in part.used or ()),
        imported=_imported(parts),
        paths=tuple(path for part in parts for path in part.paths),
        exit_status=Status.worst([*(each.exit_status for each in parts), status_of(tests, findings)]),
        finished=len(parts) == count and all(each.finished for each in parts),
        duration=max(each.duration for each in parts),
        tier=", ".join(dict.fromkeys(each.tier for each in parts if each.tier)),
        filters=tuple(dict.fromkeys(each for part in parts for each in part.filters)),
        target=" and ".join(dict.fromkeys(each.target for each in parts if each.target)),
        findings=tuple(findings),
        relaxations=tuple(each for part in parts for each in part.relaxations),
        tests=tests,
        benchmarks=tuple(_figures(parts)),
    )


def _named(finding: Finding, part: Result) -> Finding:
    """What ended one shard is told of that shard, so that its job can be run again."""
    own = finding.subject == part.session and finding.status
    return replace(finding, subject=job_name(part.session, part.shard)) if own else finding


def _tests(parts: Sequence[Result]) -> Iterable[TestResult]:
    """Every shard imports every file, so each has an entry for one that fails or skips there."""
    tests: dict[tuple[str, str, str], TestResult] = {}
    for part in parts:
        for test in part.tests:
            known = tests.setdefault((test.suite, test.variant, test.id), test)
            if known is not test and _weight(test.outcome) > _weight(known.outcome):
                tests[test.suite, test.variant, test.id] = test
    return tests.values()


def _weight(outcome: Outcome) -> tuple[bool, bool]:
    return outcome.fails, outcome is Outcome.NOT_RUN


def _imported(parts: Sequence[Result]) -> dict[str, tuple[str, ...]]:
    """Return every place that a shard imported each of the project's modules from."""
    places: dict[str, set[str]] = defaultdict(set)
    for part in parts:
        for module, paths in part.imported.items():
            places[module].update(paths)
    return {module: tuple(sorted(paths)) for module, paths in places.items()}


def _figures(parts: Sequence[Result]) -> Iterator[Benchmark]:
    """Several shards may have compiled one kernel."""
    figures = [each for part in parts for each in part.benchmarks]
    yield from (each for each in figures if not each.exact)
    yield from {
        (each.label, each.metric): each for each in sorted(figures, key=lambda each: each.value) if each.exact
    }.values()


def _disagreements(parts: Sequence[Result]) -> Iterator[Finding]:
    shards = [each.shard for each in parts if each.shard]
    ids, broken, ran = defaultdict(set), defaultdict(list), Counter[str]()
    for part in parts:
        for test in part.tests:
            suite = suite_label(test.suite, test.variant)
            ids[suite].add(test.id)
            if test.outcome.fails and "::" not in test.id:
                broken[suite].append(scope_of(test.id))
            elif test.outcome.ran:
                ran[f"{suite}: {test.id}"] += 1
    lost = []
    for suite in sorted({suite for shard in shards for suite in shard.left}):
        files = Selector(
            [*map(scope_of, ids[suite]), *(path for shard in shards for path in shard.empty.get(suite, ()))]
        )
        left, failed = {each for shard in shards for each in shard.left.get(suite, ())}, Selector(broken[suite])
        # That one shard skipped a whole file says nothing of the tests which another left to it.
        lost += [each for each in sorted(left - ids[suite]) if not (failed if "::" in each else files).touches(each)]
    why = "did not collect the same tests"
    why = "were split by different durations" if len({each.durations for each in shards}) > 1 else why
    for tests, where in ((lost, "no shard"), ([name for name, times in ran.items() if times > 1], "several shards")):
        if tests:
            message = f"its shards {why}, and {plural(len(tests), 'test')} ran in {where}: {some(tests)}"
            yield Finding.of(Kind.SHARD_MISMATCH, parts[0].session, message)


def _empty_suites(parts: Sequence[Result], tests: Sequence[TestResult]) -> Iterator[Finding]:
    planned = {suite for each in parts if each.shard and not each.filters for suite in each.shard.left}
    for suite in sorted(planned - {suite_label(test.suite, test.variant) for test in tests}):
        yield Finding.of(Kind.EMPTY_SUITE, suite, "pytest collected no tests")


def _mixtures(parts: Sequence[Result]) -> Iterator[Finding]:
    def told(values: Iterable[str]) -> str:
        named = {value: job_name(part.session, part.shard) for value, part in zip(values, parts, strict=True)}
        return some(f"{value} in {name}" for value, name in named.items()) if len(named) > 1 else ""

    pinned = {*KEY_PACKAGES, *(name for each in parts for name in each.pins)}
    for name in sorted({name for each in parts for name in (*each.versions, *each.pins)}):
        versions = told(each.versions.get(name, "absent") for each in parts)
        if mixture := versions or told(each.pins.get(name, "unpinned") for each in parts):
            kind = Kind.MIXED_PINS if name in pinned else Kind.MIXED_SHARDS
            yield Finding.of(kind, parts[0].session, f"its shards differ in {name}: {mixture}")
    if mixture := told(f"{each.target} with Python {each.python}" for each in parts):
        yield Finding.of(Kind.MIXED_SHARDS, parts[0].session, f"its shards ran on {mixture}")
