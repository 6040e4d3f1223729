"""The geometry of the page's charts. Lengths are percentages."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ...compare.changepoints import Series, series_of
from ...compare.compare_runs import Change
from ...model.results import Benchmark, Result
from ...model.targets import BUILT_IN, registers_of
from ...model.units import RATES
from ..gate import Summary

_MOST_BARS = 2_000
_MOST_KERNELS = 300
_RECENT_RUNS = 60


@dataclass(frozen=True)
class Bar:
    figure: Benchmark
    length: float
    change: Change | None
    old_length: float | None
    old: str
    trend: list[tuple[float, float]]
    span: str


@dataclass(frozen=True)
class Charts:
    """By operator, and then by what is compared on one scale: a session, a case and a metric."""

    ops: dict[str, dict[tuple[str, str, str], list[Bar]]]
    left_out: int


def benchmarks(summary: Summary, history: Sequence[Result]) -> Charts:
    compared = summary.comparison.changes if summary.comparison else ()
    changes = {(each.session, each.figure.label, each.figure.metric): each for each in compared}
    past: dict[Series, list[tuple[str, float]]] = defaultdict(list)
    for run in history:
        for figure in run.benchmarks:
            past[series_of(run.session, figure)].append((run.started, figure.value))
    groups = defaultdict(list)
    for result in summary.counted:
        # One bar for a time and its rates. A rate reads better: longer is faster.
        timed = sorted((each for each in result.unambiguous if not each.exact), key=lambda each: each.metric in RATES)
        for figure in {(each.label, each.metric in (*RATES, "time") or each.metric): each for each in timed}.values():
            case = " ".join([figure.suite_variant, *(f"{key}={value}" for key, value in sorted(figure.params.items()))])
            groups[figure.op, result.name, case.strip(), figure.metric].append((result, figure))
    ops: dict[str, dict[tuple[str, str, str], list[Bar]]] = defaultdict(dict)
    room = _MOST_BARS
    for (op, session, case, metric), own in sorted(groups.items(), key=lambda each: each[0][0]):
        room -= len(own)
        if room >= 0:
            found = [changes.get((run.session, figure.label, metric)) for run, figure in own]
            most = max([*(figure.value for _, figure in own), *(each.old or 0 for each in found if each)])
            ops[op][session, case, metric] = [
                _bar(
                    figure,
                    change,
                    most,
                    [value for when, value in past[series_of(run.session, figure)] if when != run.started],
                )
                for (run, figure), change in zip(own, found, strict=True)
            ]
    return Charts(
        dict(ops), sum(map(len, groups.values())) - sum(len(bars) for each in ops.values() for bars in each.values())
    )


def _bar(figure: Benchmark, change: Change | None, most: float, past: Sequence[float]) -> Bar:
    def shown(value: float) -> str:
        return replace(figure, value=value).shown

    values = [*past[-_RECENT_RUNS:], figure.value]
    low, high = min(values), max(values)
    # At least a fifth of the value is in view, so that noise does not look like a cliff.
    middle, height = (low + high) / 2, max(high - low, abs(high) / 5) or 1
    trend = [
        (round(100 * index / len(values[1:]), 1), round(50 - 100 * (each - middle) / height, 1))
        for index, each in enumerate(values if past else ())
    ]
    old = change.old if change else None
    return Bar(
        figure=figure,
        length=_share(figure.value, most),
        change=change,
        old_length=None if old is None else _share(old, most),
        old="" if old is None else shown(old),
        trend=trend,
        span=f"{len(values)} runs, from {shown(low)} to {shown(high)}",
    )


def _share(value: float, whole: float) -> float:
    return round(min(max(100 * value / whole, 0), 100), 1) if whole > 0 else 0


@dataclass(frozen=True)
class Use:
    value: float
    limit: int | None

    @property
    def length(self) -> float:
        return _share(self.value, self.limit or 0)


@dataclass(frozen=True)
class Kernel:
    """The most that any of its specialisations uses."""

    name: str
    shared_memory: Use
    registers: Use
    spills: float


def resources(results: Sequence[Result]) -> Iterator[tuple[Result, list[Kernel], int]]:
    """Each session's kernels, the nearest to a limit first, and how many more there are."""
    for result in results:
        most: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for each in result.benchmarks:
            if each.exact:
                most[each.op][each.metric] = max(most[each.op][each.metric], each.value)
        limits = result.limits or (BUILT_IN[result.target].limits if result.target in BUILT_IN else {})
        kernels = [
            Kernel(
                name,
                Use(own["shared_memory"], limits.get("shared_memory")),
                Use(own["registers"], registers_of(result.target)),
                own["spills"],
            )
            for name, own in most.items()
        ]
        kernels.sort(key=lambda each: (-each.spills, -max(each.shared_memory.length, each.registers.length)))
        if kernels:
            yield result, kernels[:_MOST_KERNELS], len(kernels[_MOST_KERNELS:])
