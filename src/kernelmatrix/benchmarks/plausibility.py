"""What one run's figures say by themselves: the impossible, shares of the peak, and speed-ups."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.peaks import peak
from ..model.results import Benchmark
from ..model.text import some

_NEVER_ZERO = ("us", "TB/s", "TFLOP/s")
# Times the peak. A cache can beat memory, and sparse fp4 is eight times dense bf16.
_FAR_ABOVE = {"bandwidth": 3, "throughput": 8}


def possible(figures: Iterable[Benchmark], device: str) -> tuple[list[Benchmark], list[Finding]]:
    """The figures that can be true, with their device and share of its peak, and a finding for each other."""
    kept, findings = [], []
    for figure in figures:
        most = peak(device, figure.metric) if figure.unit in _NEVER_ZERO else None
        if not all(map(math.isfinite, figure.samples)) or (figure.value <= 0 and figure.unit in _NEVER_ZERO):
            why = "which no measurement gives"
        elif most and figure.value > most * _FAR_ABOVE[figure.metric]:
            why = f"{figure.value / most:.1f} times the peak of {device}; check its units, and that it waits"
        else:
            kept.append(replace(figure, device=device, peak_share=most and round(figure.value / most, 4)))
            continue
        findings.append(Finding.of(Kind.IMPOSSIBLE_FIGURE, figure.label, f"{figure.test} gives {figure.shown}, {why}"))
    return kept, findings


def duplicates(figures: Iterable[Benchmark]) -> Iterator[Finding]:
    sources = defaultdict(list)
    for figure in figures:
        sources[figure.label, figure.metric].append(figure.test)
    for label, tests in {label: tests for (label, _), tests in sources.items() if len(tests) > 1}.items():
        message = f"measured {len(tests)} times, by {some(dict.fromkeys(tests))}; give each its own labels"
        yield Finding.of(Kind.DUPLICATE_BENCHMARK, label, message)


def with_speedups(figures: Sequence[Benchmark], baselines: Mapping[str, str]) -> Iterator[Benchmark]:
    """Above 1 is better than the operator's baseline, whatever the metric. Only figures of one method compare."""
    by_identity = {(each.label, each.metric, each.method): each for each in figures}
    for figure in figures:
        baseline = replace(figure, impl=baselines.get(figure.op, figure.impl))
        base = by_identity.get((baseline.label, figure.metric, figure.method))
        if base is None or base.impl == figure.impl or figure.exact or min(base.value, figure.value) <= 0:
            yield figure
        else:
            ratio = figure.value / base.value
            yield replace(figure, speedup=round(ratio if figure.better == "higher" else 1 / ratio, 4))
