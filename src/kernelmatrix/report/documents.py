"""The JSON files, as types. Their schemas are generated from these, so only ever add to them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, TypeVar, get_args

from ..analysis.benchmarks.compare import Comparison, Verdict
from ..analysis.changes import Change
from ..analysis.expectations import partial
from ..analysis.overview import Counts, Overview
from ..model.findings import Finding, Status
from ..model.results import FORMAT, Benchmark, Device, Evidence, Record, Result, Scalar, Source, TestResult, count

if TYPE_CHECKING:
    from ..analysis.bump import Bump

T = TypeVar("T")


def _taken(kind: type[T], *sources: object, **more: object) -> T:
    """A `kind`, with each field that is not given taken from the first source that has it."""
    names = (each.name for each in fields(kind) if each.name not in more)  # type: ignore[arg-type]
    found = {name: getattr(next(each for each in sources if hasattr(each, name)), name) for name in names}
    return kind(**found, **more)


@dataclass(frozen=True, kw_only=True)
class ResultFile(Record):
    """A session's result.json."""

    tests: tuple[TestResult, ...]


@dataclass(frozen=True, kw_only=True)
class BenchFile:
    """A session's bench.json."""

    format: int
    session: str
    platform: str
    evidence: Evidence
    target: str
    source: Source
    devices: tuple[Device, ...]
    benchmarks: tuple[Benchmark, ...]


@dataclass(frozen=True, kw_only=True)
class PlacedBenchmark(Benchmark):
    session: str
    platform: str
    evidence: Evidence
    target: str


@dataclass(frozen=True, kw_only=True)
class SummaryBenchFile:
    """The summary's bench.json."""

    format: int = FORMAT
    source: Source
    benchmarks: list[PlacedBenchmark]


@dataclass(frozen=True, kw_only=True)
class ComparedFigure:
    session: str
    op: str
    variant: str
    impl: str
    params: Mapping[str, Scalar]
    suite_variant: str
    metric: str
    unit: str
    better: str
    verdict: Verdict
    old: float | None
    new: float | None
    change: float | None
    runs: tuple[int, int]
    noise: float | None
    repeatable: bool
    refusal: str


@dataclass(frozen=True)
class Compared:
    counts: Mapping[str, int]
    benchmarks: list[ComparedFigure]


@dataclass(frozen=True)
class SuiteCounts:
    suite: str
    variant: str
    counts: Counts


@dataclass(frozen=True, kw_only=True)
class SessionSummary(Record):
    partial: bool
    counts: Counts
    suites: list[SuiteCounts]
    notable_tests: list[TestResult]
    name: str = ""
    paths: tuple[str, ...] = ()


@dataclass(frozen=True)
class NotCounted:
    session: str  # empty for a file that is no result
    why: str
    path: str = ""
    verdict: str = ""


@dataclass(frozen=True)
class CauseSummary:
    reason: str
    failures: int
    new: bool | None
    sessions: list[str]
    tests: list[str]


@dataclass(frozen=True, kw_only=True)
class SummaryFile:
    """summary.json."""

    format: int = FORMAT
    exit_status: Status
    verdict: str
    headline: str
    source: Source
    counts: Counts
    sessions: list[SessionSummary]
    not_counted: list[NotCounted]
    no_result: tuple[str, ...]
    causes: list[CauseSummary]
    changes: tuple[Change, ...]
    comparison: Compared | None
    findings: list[Finding]


@dataclass(frozen=True, kw_only=True)
class AuditFile:
    """audit.json."""

    format: int = FORMAT
    exit_status: Status
    test_files: int
    results: int
    accepted: list[Finding]
    findings: list[Finding]


@dataclass(frozen=True)
class MovedPin:
    name: str
    platform: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Side:
    counts: Counts
    filters: tuple[str, ...]
    versions: Mapping[str, str]


@dataclass(frozen=True)
class BumpedSession:
    session: str
    evidence: Evidence
    old: Side
    new: Side


@dataclass(frozen=True, kw_only=True)
class BumpFile:
    """bump.json."""

    format: int = FORMAT
    exit_status: Status
    pins: list[MovedPin]
    sessions: list[BumpedSession]
    changes: tuple[Change, ...]
    comparison: Compared
    written: list[str]
    findings: list[Finding]


def bump(judged: Bump, written: list[str]) -> BumpFile:
    def side(run: Result) -> Side:
        return _taken(Side, run, counts=count(run.tests))

    return BumpFile(
        exit_status=judged.status,
        pins=[
            MovedPin(each.name, each.platform, *(str(pin) if pin else None for pin in (each.old, each.new)))
            for each in judged.moves
        ],
        sessions=[BumpedSession(new.session, new.evidence, side(old), side(new)) for old, new in judged.runs],
        changes=judged.changes,
        comparison=compared(judged.comparison),
        written=written,
        findings=judged.findings,
    )


def result(run: Result) -> ResultFile:
    return _taken(ResultFile, run)


def bench(run: Result) -> BenchFile:
    return _taken(BenchFile, run)


def compared(comparison: Comparison) -> Compared:
    found = Counter(each.verdict for each in comparison.changes)
    counts: dict[str, int] = {verdict: found[verdict] for verdict in get_args(Verdict) if found[verdict]}
    return Compared(counts, [_taken(ComparedFigure, each, each.figure) for each in comparison.changes])


def summary(overview: Overview) -> SummaryFile:
    whole = overview.summary
    return SummaryFile(
        exit_status=whole.status,
        verdict=whole.status.label,
        headline=overview.headline,
        source=whole.source,
        counts=overview.counts(*overview.grid),
        sessions=[_session(overview, each) for each in whole.counted],
        not_counted=[
            NotCounted(each.result.session if each.result else "", each.why, each.path, each.verdict)
            for each in overview.left_out
        ],
        no_result=whole.no_result,
        causes=[_taken(CauseSummary, each, each.first, failures=len(each.failures)) for each in overview.causes],
        changes=whole.changes,
        comparison=compared(whole.comparison) if whole.comparison else None,
        findings=overview.findings,
    )


def _session(overview: Overview, run: Result) -> SessionSummary:
    return _taken(
        SessionSummary,
        run,
        partial=bool(partial(run)),
        counts=overview.counts(run.name),
        suites=[SuiteCounts(*key, dict(counts)) for key, counts in overview.grid[run.name].items()],
        notable_tests=overview.notable[run.name],
    )


def summary_bench(overview: Overview) -> SummaryBenchFile:
    figures = [_taken(PlacedBenchmark, each, run) for run in overview.summary.counted for each in run.benchmarks]
    return SummaryBenchFile(source=overview.summary.source, benchmarks=figures)
