"""The JSON files, as types. Their schemas are generated from these, so only ever add to them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..compare.comparison_file import Compared, compared
from ..model.findings import Finding
from ..model.results import FORMAT, Benchmark, Counts, Evidence, Record, Result, Source, TestResult
from ..model.status import Status
from ..results.attempts import partial
from ..results.changes import Change
from ..results.result_files import from_fields
from .overview import Overview

if TYPE_CHECKING:
    pass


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
        causes=[from_fields(CauseSummary, each, each.first, failures=len(each.failures)) for each in overview.causes],
        changes=whole.changes,
        comparison=compared(whole.comparison) if whole.comparison else None,
        findings=overview.findings,
    )


def _session(overview: Overview, run: Result) -> SessionSummary:
    return from_fields(
        SessionSummary,
        run,
        partial=bool(partial(run)),
        counts=overview.counts(run.name),
        suites=[SuiteCounts(*key, dict(counts)) for key, counts in overview.grid[run.name].items()],
        notable_tests=overview.notable[run.name],
    )


def summary_bench(overview: Overview) -> SummaryBenchFile:
    figures = [from_fields(PlacedBenchmark, each, run) for run in overview.summary.counted for each in run.benchmarks]
    return SummaryBenchFile(source=overview.summary.source, benchmarks=figures)
