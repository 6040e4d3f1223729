"""The statistics that separate a real change from noise.

All values are logarithms of measurements. So changes and noise are relative: a difference of 0.05 is about 5%.
"""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# The chance that a comparison of unchanged code reports any change at all. It is divided among the benchmarks.
FALSE_ALARMS = 0.005

_MIN_BENCHMARKS_TO_POOL = 10
_MAX_BORROWED_DEGREES = 32
_MAX_DEGREES = 200
_BISECTION_STEPS = 50
_UNUSUAL_Z = statistics.NormalDist().inv_cdf(0.995)
_QUARTILE_Z = statistics.NormalDist().inv_cdf(0.75)  # also the median absolute deviation of normal noise


@dataclass(frozen=True)
class Noise:
    """An estimate of how much a measurement varies between runs."""

    variance: float
    degrees: int  # of freedom; 0 means that nothing is known

    @classmethod
    def within_groups(cls, groups: Iterable[Sequence[float]]) -> Noise:
        """Estimate the noise from groups of runs. The runs of each group are of one version of the code."""
        squares = 0.0
        degrees = 0
        for group in groups:
            mean = statistics.fmean(group)
            squares += sum((value - mean) ** 2 for value in group)
            degrees += len(group) - 1
        if not degrees:
            return UNKNOWN
        return cls(squares / degrees, degrees)

    def combined_with(self, other: Noise) -> Noise:
        """Return the average of two estimates, weighted by their degrees of freedom."""
        degrees = self.degrees + other.degrees
        squares = self.variance * self.degrees + other.variance * other.degrees
        return Noise(squares / (degrees or 1), degrees)


UNKNOWN = Noise(0.0, 0)


def variance_from_differences(differences: Sequence[float]) -> float:
    """Estimate one run's variance from differences between two runs. A few of them may be real changes."""
    return (statistics.median(map(abs, differences)) / _QUARTILE_Z) ** 2 / 2


def pooled(noises: Sequence[Noise]) -> list[Noise]:
    """Return each benchmark's noise, moved towards the typical noise of all the benchmarks.

    Five runs on each side give only a rough estimate of one benchmark's noise. That is not enough to find a regression
    among two hundred benchmarks. So the estimates are combined, by the empirical Bayes method of the R package limma.
    The more alike they are, the further each one moves. An unusually noisy benchmark keeps its own estimate.
    """
    known = [noise for noise in noises if noise.degrees and noise.variance]
    if len(known) < _MIN_BENCHMARKS_TO_POOL:
        return list(noises)
    typical_variance = statistics.median(noise.variance / _variance_ratio(noise.degrees, 0) for noise in known)
    typical = Noise(typical_variance, _degrees_to_borrow(known))
    improved = []
    for noise in noises:
        if not noise.degrees or noise.variance > typical_variance * _variance_ratio(noise.degrees, _UNUSUAL_Z):
            improved.append(noise)
        else:
            improved.append(noise.combined_with(typical))
    return improved


def _degrees_to_borrow(noises: Sequence[Noise]) -> int:
    """Return the weight of the typical noise, in degrees of freedom. The more the variances agree, the higher it is."""
    # Judging by their quartiles, find how much more the variances differ than they would by chance.
    low, _, high = statistics.quantiles([math.log(noise.variance) for noise in noises])
    degrees = statistics.median_low(noise.degrees for noise in noises)
    range_by_chance = math.log(_variance_ratio(degrees, _QUARTILE_Z) / _variance_ratio(degrees, -_QUARTILE_Z))
    excess = ((high - low) ** 2 - range_by_chance**2) / (2 * _QUARTILE_Z) ** 2
    limit = min(_MAX_BORROWED_DEGREES, len(noises) // 2)
    if excess > 0:
        return min(limit, int(2 / excess))
    return limit


def _variance_ratio(degrees: int, z: float) -> float:
    """Return a sample's variance divided by the true variance, at the normal quantile `z`.

    This is Wilson and Hilferty's approximation.
    """
    spread = 2 / (9 * degrees)
    return (1 - spread + z * math.sqrt(spread)) ** 3


@functools.cache
def critical_t(chance: float, degrees: int) -> float:
    """Return the value that Student's t exceeds, in either direction, with this chance."""
    degrees = min(degrees, _MAX_DEGREES)
    low, high = 0.0, math.pi / 2
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        if 1 - _t_probability(middle, degrees) > chance:
            low = middle
        else:
            high = middle
    return math.tan(high) * math.sqrt(degrees)


def _t_probability(angle: float, degrees: int) -> float:
    """Return the chance that |t| is under sqrt(degrees) * tan(angle). For whole degrees, this is a finite series."""
    cosine = math.cos(angle)
    first_power = degrees % 2
    term = cosine**first_power
    total = 0.0
    for power in range(first_power, degrees - 1, 2):
        total += term
        term = term * cosine**2 * (power + 1) / (power + 2)
    if degrees % 2:
        return (angle + math.sin(angle) * total) * 2 / math.pi
    return math.sin(angle) * total
