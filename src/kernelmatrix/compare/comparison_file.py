"""A comparison of benchmarks as it stands in JSON. Schemas are generated from these types, so only add to them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from ..model.results import Scalar
from ..results.result_files import from_fields
from .compare_runs import Comparison, Verdict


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


def compared(comparison: Comparison) -> Compared:
    found = Counter(each.verdict for each in comparison.changes)
    counts: dict[str, int] = {verdict: found[verdict] for verdict in get_args(Verdict) if found[verdict]}
    return Compared(counts, [from_fields(ComparedFigure, each, each.figure) for each in comparison.changes])
