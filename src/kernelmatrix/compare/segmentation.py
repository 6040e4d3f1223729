"""Cutting one benchmark's history into the stretches over which it stayed level."""

from __future__ import annotations

import heapq
import itertools
import math
import statistics
from collections.abc import Iterable, Sequence

from . import noise
from .noise import Noise

_ASSUMED = Noise(0.02**2, 6)  # until a history is long enough to speak for itself
_FEWEST_TO_POOL, _POOLED_DEGREES = 10, 30
_LEAST_VARIANCE = 0.005**2
_NEARBY = 3  # runs


def _own_noise(logs: Sequence[float]) -> Noise:
    """A median of differences is worth about a third of as many runs."""
    differences = [later - earlier for earlier, later in itertools.pairwise(logs)]
    return Noise(noise.of_differences(differences), len(differences) // 3) if differences else Noise(0.0, 0)


def usual_noise(histories: Iterable[Sequence[float]]) -> Noise:
    known = [each.variance for each in map(_own_noise, histories) if each.degrees]
    return Noise(statistics.median(known), _POOLED_DEGREES) if len(known) >= _FEWEST_TO_POOL else _ASSUMED


def cuts(logs: Sequence[float], usual: Noise, chance: float, threshold: float) -> list[int]:
    """Start with a level for each run, and join neighbours until all that are left really differ. With both ends."""
    own = _own_noise(logs)
    # One that is far noisier than the rest is left to its own evidence.
    between = own.joined(usual if own.variance < 9 * usual.variance or usual is _ASSUMED else _ASSUMED)
    variance = max(between.variance, own.variance * bool(own.degrees), _LEAST_VARIANCE)
    least_error = math.sqrt(variance) * noise.critical(chance, between.degrees)
    # One odd run is no step. The ends have no neighbour on one side to say so.
    calm = [statistics.median(logs[i - 1 : i + 2]) if 0 < i < len(logs) - 1 else logs[i] for i in range(len(logs))]
    totals = [0.0, *itertools.accumulate(calm)]
    left, right = {i + 1: i for i in range(len(logs))}, {i: i + 1 for i in range(len(logs))}

    def strength(cut: int) -> tuple[float, int]:
        """At 1, a cut has both the size and the evidence."""
        before, after = cut - left[cut], right[cut] - cut
        size = abs((totals[right[cut]] - totals[cut]) / after - (totals[cut] - totals[left[cut]]) / before)
        evidence = size / least_error / math.sqrt(1 / before + 1 / after)
        return evidence if size >= math.log1p(threshold) else min(evidence, 0.999), cut

    weakest = sorted(map(strength, range(1, len(logs))))
    while weakest and weakest[0][0] < 1:
        entry = heapq.heappop(weakest)
        if (cut := entry[1]) in right and entry == strength(cut):  # or a neighbour has changed it since
            first, last = left.pop(cut), right.pop(cut)
            right[first], left[last] = last, first
            for neighbour in {first, last} - {0, len(logs)}:
                heapq.heappush(weakest, strength(neighbour))
    return [*sorted(right), len(logs)]


def plausible(logs: Sequence[float], start: int, cut: int, end: int) -> tuple[int, int]:
    """The first and last places near a cut that fit the runs about as well as any. An odd run can leave two."""
    before, after = statistics.median(logs[start:cut]), statistics.median(logs[cut:end])
    near = range(max(start + 1, cut - _NEARBY), min(end - 1, cut + _NEARBY) + 1)
    # What each place costs, over the first: one more run is put on the earlier level.
    moves = (abs(logs[i] - before) - abs(logs[i] - after) for i in near[:-1])
    costs = list(itertools.accumulate(moves, initial=0.0))
    fits = [place for place, cost in zip(near, costs, strict=True) if cost <= min(costs) + abs(after - before) / 3]
    return fits[0], fits[-1]
