"""Checking one run's measurements, and adding their share of the device's peak and their speed-up."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.peaks import peak
from ..model.results import Benchmark
from ..model.text import first_few

# A real measurement in one of these units is always above zero.
_PHYSICAL_UNITS = ("us", "TB/s", "TFLOP/s")
# A real measurement can exceed the stated peak: a cache is faster than memory, and sparse fp4 is eight times as fast
# as dense bf16.
_MAX_TIMES_PEAK = {"bandwidth": 3, "throughput": 8}


def drop_impossible(measurements: Iterable[Benchmark], device: str) -> tuple[list[Benchmark], list[Finding]]:
    """Return the measurements that can be true, and a finding for each of the others.

    The measurements that are returned have their device and their share of its peak filled in.
    """
    kept = []
    findings = []
    for measurement in measurements:
        device_peak = None
        if measurement.unit in _PHYSICAL_UNITS:
            device_peak = peak(device, measurement.metric)
        if why := _why_impossible(measurement, device, device_peak):
            message = f"{measurement.test} gives {measurement.shown}, {why}"
            findings.append(Finding.of(Kind.IMPOSSIBLE_FIGURE, measurement.label, message))
        else:
            peak_share = None
            if device_peak is not None:
                peak_share = round(measurement.value / device_peak, 4)
            kept.append(replace(measurement, device=device, peak_share=peak_share))
    return kept, findings


def _why_impossible(measurement: Benchmark, device: str, device_peak: float | None) -> str | None:
    is_finite = all(math.isfinite(sample) for sample in measurement.samples)
    if not is_finite or (measurement.value <= 0 and measurement.unit in _PHYSICAL_UNITS):
        return "which no measurement gives"
    if device_peak and measurement.value > device_peak * _MAX_TIMES_PEAK[measurement.metric]:
        return f"{measurement.value / device_peak:.1f} times the peak of {device}; check its units, and that it waits"
    return None


def duplicate_findings(measurements: Iterable[Benchmark]) -> Iterator[Finding]:
    """Yield one finding for each label under which a metric was measured more than once."""
    tests_by_key = defaultdict(list)
    for measurement in measurements:
        tests_by_key[measurement.label, measurement.metric].append(measurement.test)
    duplicates = {label: tests for (label, _), tests in tests_by_key.items() if len(tests) > 1}
    for label, tests in duplicates.items():
        message = f"measured {len(tests)} times, by {first_few(dict.fromkeys(tests))}; give each its own labels"
        yield Finding.of(Kind.DUPLICATE_BENCHMARK, label, message)


def with_speedups(measurements: Sequence[Benchmark], baselines: Mapping[str, str]) -> Iterator[Benchmark]:
    """Yield the measurements, with their speed-up over the operator's baseline implementation where there is one.

    A speed-up above 1 is better, whatever the metric. Only measurements that were taken by one method are compared.
    """
    by_key = {(measurement.label, measurement.metric, measurement.method): measurement for measurement in measurements}
    for measurement in measurements:
        baseline_label = replace(measurement, impl=baselines.get(measurement.op, measurement.impl)).label
        baseline = by_key.get((baseline_label, measurement.metric, measurement.method))
        if (
            baseline is None
            or baseline.impl == measurement.impl
            or measurement.exact
            or min(baseline.value, measurement.value) <= 0
        ):
            yield measurement
        else:
            ratio = measurement.value / baseline.value
            speedup = ratio if measurement.better == "higher" else 1 / ratio
            yield replace(measurement, speedup=round(speedup, 4))
