"""Cutting one benchmark's history into segments. Within a segment, its value stays the same except for noise.

The history is a list of logarithms, one for each run. A cut is the index at which a segment starts. A list of cuts also
has both ends of the history: the cuts [0, 4, 10] make the segments logs[0:4] and logs[4:10].
"""

from __future__ import annotations

import heapq
import itertools
import math
import statistics
from collections.abc import Iterable, Sequence

from . import noise
from .noise import Noise

_ASSUMED_NOISE = Noise(0.02**2, 6)  # until a history is long enough to show its own
_MIN_HISTORIES_TO_POOL = 10
_POOLED_DEGREES = 30
_MIN_VARIANCE = 0.005**2
_MAX_TIMES_USUAL_VARIANCE = 9
_TOO_WEAK = 0.999  # a cut needs a strength of 1 to stay; one whose step is under the threshold gets at most this
_NEARBY_RUNS = 3


def usual_noise(histories: Iterable[Sequence[float]]) -> Noise:
    """Return the noise that is typical of these benchmarks, or an assumed noise if too few have a long history."""
    noises = [_noise_between_neighbours(logs) for logs in histories]
    variances = [estimate.variance for estimate in noises if estimate.degrees]
    if len(variances) < _MIN_HISTORIES_TO_POOL:
        return _ASSUMED_NOISE
    return Noise(statistics.median(variances), _POOLED_DEGREES)


def _noise_between_neighbours(logs: Sequence[float]) -> Noise:
    differences = [later - earlier for earlier, later in itertools.pairwise(logs)]
    if not differences:
        return noise.UNKNOWN
    # A median is a less precise estimate, so three differences count as about one degree of freedom.
    return Noise(noise.variance_from_differences(differences), len(differences) // 3)


def exact_cuts(logs: Sequence[float]) -> list[int]:
    """Return the cuts of a history that has no noise, where every change is a step."""
    changes = [index for index in range(1, len(logs)) if logs[index] != logs[index - 1]]
    return [0, *changes, len(logs)]


def find_cuts(logs: Sequence[float], usual: Noise, false_alarm_chance: float, threshold: float) -> list[int]:
    """Return the cuts of a noisy history.

    Start with a segment for each run. Then remove the weakest cut, until all the segments that are left really differ.
    """
    min_significant = _min_significant_difference(logs, usual, false_alarm_chance)
    running_totals = [0.0, *itertools.accumulate(_without_spikes(logs))]
    previous_cut = {index + 1: index for index in range(len(logs))}
    next_cut = {index: index + 1 for index in range(len(logs))}

    def mean(start: int, end: int) -> float:
        return (running_totals[end] - running_totals[start]) / (end - start)

    def strength(cut: int) -> float:
        """Return 1 or more if the step at this cut is both over the threshold and too large for noise."""
        start, end = previous_cut[cut], next_cut[cut]
        size = abs(mean(cut, end) - mean(start, cut))
        evidence = size / min_significant / math.sqrt(1 / (cut - start) + 1 / (end - cut))
        if size >= math.log1p(threshold):
            return evidence
        return min(evidence, _TOO_WEAK)

    heap = sorted((strength(cut), cut) for cut in range(1, len(logs)))
    while heap and heap[0][0] < 1:
        queued_strength, cut = heapq.heappop(heap)
        if cut not in next_cut or queued_strength != strength(cut):
            continue  # this entry is out of date, because the cut or one of its neighbours has been removed
        start, end = previous_cut.pop(cut), next_cut.pop(cut)
        next_cut[start] = end
        previous_cut[end] = start
        for neighbour in {start, end} - {0, len(logs)}:
            heapq.heappush(heap, (strength(neighbour), neighbour))
    return [*sorted(next_cut), len(logs)]


def _min_significant_difference(logs: Sequence[float], usual: Noise, false_alarm_chance: float) -> float:
    """Return the standard deviation of one run, times the critical value of a t-test."""
    observed = _noise_between_neighbours(logs)
    # The usual noise is not used for a benchmark that is far noisier than the others.
    is_typical = observed.variance < _MAX_TIMES_USUAL_VARIANCE * usual.variance
    estimate = observed.combined_with(usual if is_typical else _ASSUMED_NOISE)
    variance = max(estimate.variance, _MIN_VARIANCE)
    if observed.degrees:
        variance = max(variance, observed.variance)
    return math.sqrt(variance) * noise.critical_t(false_alarm_chance, estimate.degrees)


def _without_spikes(logs: Sequence[float]) -> list[float]:
    """Replace each value by the median of it and its two neighbours, because one outlier is not a step.

    The first and the last value stay. With only one neighbour, an outlier looks the same as a step.
    """
    smoothed = list(logs)
    for index in range(1, len(logs) - 1):
        smoothed[index] = statistics.median(logs[index - 1 : index + 2])
    return smoothed


def plausible_range(logs: Sequence[float], start: int, cut: int, end: int) -> tuple[int, int]:
    """Return the first and the last index near `cut` at which the step may really be.

    An index counts if it fits the runs about as well as the best one. The two indexes differ if an outlier makes it
    unclear where the step is.
    """
    level_before = statistics.median(logs[start:cut])
    level_after = statistics.median(logs[cut:end])
    positions = range(max(start + 1, cut - _NEARBY_RUNS), min(end - 1, cut + _NEARBY_RUNS) + 1)
    # Costs are relative to the first position. Each later position puts one more run on the earlier level.
    costs = [0.0]
    for index in positions[:-1]:
        extra_cost = abs(logs[index] - level_before) - abs(logs[index] - level_after)
        costs.append(costs[-1] + extra_cost)
    max_cost = min(costs) + abs(level_after - level_before) / 3
    plausible = [position for position, cost in zip(positions, costs, strict=True) if cost <= max_cost]
    return plausible[0], plausible[-1]
