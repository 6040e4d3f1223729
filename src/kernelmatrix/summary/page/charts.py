"""The geometry of the page's charts of benchmarks and kernel resources. All lengths are percentages."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...compare.changepoints import Series, series_of
from ...compare.compare_runs import Change
from ...model.results import Benchmark, Result
from ...model.targets import BUILT_IN, registers_of
from ...model.units import RATES
from ...output.measurements import peak_resources
from ..summary_verdict import Summary

_MAX_BARS = 2_000
_MAX_KERNELS = 300
_MAX_PAST_RUNS = 60


class ChartKey(NamedTuple):
    """What the bars of one chart have in common. They share a scale."""

    op: str
    session: str
    case: str  # the suite's variant and the parameters
    metric: str


@dataclass(frozen=True)
class Bar:
    """One measurement in a chart, with its baseline and its history."""

    measurement: Benchmark
    length: float
    change: Change | None  # since the baseline
    old_length: float | None
    old_text: str  # the baseline's value with its unit, or empty
    trend_points: list[tuple[float, float]]  # x and y; empty if there is no history
    trend_text: str


@dataclass(frozen=True)
class BenchmarkCharts:
    """The charts of all benchmarks that fit on the page."""

    by_op: dict[str, dict[ChartKey, list[Bar]]]
    not_shown: int  # the number of bars that did not fit


class _Timing(NamedTuple):
    run: Result
    measurement: Benchmark


class _PastValue(NamedTuple):
    started: str
    value: float


def benchmark_charts(summary: Summary, history: Sequence[Result]) -> BenchmarkCharts:
    """Return the charts of the timings, sorted by operator."""
    changes = {}
    if summary.comparison:
        for change in summary.comparison.changes:
            changes[change.session, change.measurement.label, change.measurement.metric] = change
    past: dict[Series, list[_PastValue]] = defaultdict(list)
    for run in history:
        for measurement in run.benchmarks:
            past[series_of(run.session, measurement)].append(_PastValue(run.started, measurement.value))

    groups = _group_timings(summary.counted)
    by_op: dict[str, dict[ChartKey, list[Bar]]] = defaultdict(dict)
    shown = 0
    for key in sorted(groups, key=lambda key: key.op):
        if shown + len(groups[key]) > _MAX_BARS:
            break
        shown += len(groups[key])
        by_op[key.op][key] = _make_chart(groups[key], changes, past)
    return BenchmarkCharts(dict(by_op), not_shown=sum(map(len, groups.values())) - shown)


def _group_timings(runs: Iterable[Result]) -> dict[ChartKey, list[_Timing]]:
    groups = defaultdict(list)
    for run in runs:
        for measurement in _timings_to_draw(run):
            params = [f"{name}={value}" for name, value in sorted(measurement.params.items())]
            case = " ".join([measurement.suite_variant, *params]).strip()
            groups[ChartKey(measurement.op, run.name, case, measurement.metric)].append(_Timing(run, measurement))
    return groups


def _timings_to_draw(run: Result) -> Iterable[Benchmark]:
    """Return the run's timings. If a benchmark has a time and rates, return just one of its rates.

    A rate is easier to read, because a longer bar is faster.
    """
    timings = [measurement for measurement in run.unambiguous if not measurement.exact]
    chosen = {}
    # The rates come last, and use the key of the time, so that they replace it.
    for timing in sorted(timings, key=lambda timing: timing.metric in RATES):
        if timing.metric in RATES:
            chosen[timing.label, "time"] = timing
        else:
            chosen[timing.label, timing.metric] = timing
    return chosen.values()


def _make_chart(
    timings: Sequence[_Timing],
    changes: Mapping[tuple[str, str, str], Change],
    past: Mapping[Series, Sequence[_PastValue]],
) -> list[Bar]:
    """Return a bar for each timing. The bars and their baselines share one scale.

    The keys of `changes` are (session, label, metric).
    """
    bar_changes = [changes.get((run.session, measurement.label, measurement.metric)) for run, measurement in timings]
    values = [timing.measurement.value for timing in timings]
    old_values = [change.old or 0 for change in bar_changes if change]
    scale = max(values + old_values)

    bars = []
    for (run, measurement), change in zip(timings, bar_changes, strict=True):
        series = past.get(series_of(run.session, measurement), ())
        # The history may already contain this run. Do not draw it twice.
        past_values = [entry.value for entry in series if entry.started != run.started]
        bars.append(_make_bar(measurement, change, scale, past_values))
    return bars


def _make_bar(measurement: Benchmark, change: Change | None, scale: float, past_values: Sequence[float]) -> Bar:
    def with_unit(value: float) -> str:
        return replace(measurement, value=value).shown

    old_length = None
    old_text = ""
    if change and change.old is not None:
        old_length = _percentage(change.old, scale)
        old_text = with_unit(change.old)
    values = [*past_values[-_MAX_PAST_RUNS:], measurement.value]
    return Bar(
        measurement=measurement,
        length=_percentage(measurement.value, scale),
        change=change,
        old_length=old_length,
        old_text=old_text,
        trend_points=_trend_points(values),
        trend_text=f"{len(values)} runs, from {with_unit(min(values))} to {with_unit(max(values))}",
    )


def _trend_points(values: Sequence[float]) -> list[tuple[float, float]]:
    """Return the points of a line through the values. As in SVG, y grows downwards."""
    if len(values) < 2:
        return []
    low = min(values)
    high = max(values)
    middle = (low + high) / 2
    # The y axis spans at least a fifth of the highest value, so that noise does not look like a big change.
    height = max(high - low, abs(high) / 5) or 1
    points = []
    for index, value in enumerate(values):
        x = 100 * index / (len(values) - 1)
        y = 50 - 100 * (value - middle) / height
        points.append((round(x, 1), round(y, 1)))
    return points


def _percentage(value: float, whole: float) -> float:
    """Return the value as a percentage of the whole, kept between 0 and 100."""
    if whole > 0:
        return round(min(max(100 * value / whole, 0), 100), 1)
    return 0


@dataclass(frozen=True)
class ResourceUse:
    """How much of a resource a kernel uses, and the target's limit if that is known."""

    value: float
    limit: int | None

    @property
    def length(self) -> float:
        return _percentage(self.value, self.limit or 0)


@dataclass(frozen=True)
class Kernel:
    """A kernel's highest use of each resource, over all its specialisations."""

    name: str
    shared_memory: ResourceUse
    registers: ResourceUse
    spills: float


@dataclass(frozen=True)
class ResourceChart:
    """The kernels that one run compiled."""

    result: Result
    kernels: list[Kernel]
    not_shown: int  # the number of kernels that did not fit


def resource_charts(results: Sequence[Result]) -> list[ResourceChart]:
    """Return a chart for each run that compiled kernels. Kernels that spill or are near a limit come first."""
    charts = []
    for result in results:
        kernels = _kernels(result)
        kernels.sort(key=_worst_first)
        if kernels:
            charts.append(ResourceChart(result, kernels[:_MAX_KERNELS], not_shown=len(kernels[_MAX_KERNELS:])))
    return charts


def _worst_first(kernel: Kernel) -> tuple[float, float]:
    """Return a sort key: the most spills first, and then the kernels that are nearest to a limit."""
    return -kernel.spills, -max(kernel.shared_memory.length, kernel.registers.length)


def _kernels(result: Result) -> list[Kernel]:
    limits = result.limits
    if not limits and result.target in BUILT_IN:
        limits = BUILT_IN[result.target].limits
    return [
        Kernel(
            name=name,
            shared_memory=ResourceUse(usage["shared_memory"], limits.get("shared_memory")),
            registers=ResourceUse(usage["registers"], registers_of(result.target)),
            spills=usage["spills"],
        )
        for name, usage in peak_resources(result.benchmarks).items()
    ]
