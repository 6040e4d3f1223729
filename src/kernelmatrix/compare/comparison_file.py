"""The types of a benchmark comparison in JSON. The schemas are generated from them, so only add to them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ..model.results import Scalar
from ..results.result_files import from_fields
from .compare_runs import Comparison, Verdict


@dataclass(frozen=True, kw_only=True)
class ComparedFigure:
    """One measurement's labels, its old and new values, and the verdict on it."""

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
    """Every measurement of a comparison, and how many of them have each verdict."""

    counts: Mapping[str, int]
    benchmarks: list[ComparedFigure]


def to_file_format(comparison: Comparison) -> Compared:
    """Convert a comparison to the form that is written as JSON."""
    benchmarks = [from_fields(ComparedFigure, change, change.measurement) for change in comparison.changes]
    return Compared(comparison.verdict_counts(), benchmarks)
