"""Telling a change from noise. All is in logarithms, so that noise and change are both proportions."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# The chance that a comparison of unchanged code reports any change at all, shared among its benchmarks.
FALSE_ALARMS = 0.005

_FEWEST_TO_POOL = 10
_MOST_BORROWED = 32  # degrees of freedom
_MOST_DEGREES = 200
_UNUSUAL = statistics.NormalDist().inv_cdf(0.995)
_NORMAL_MAD = statistics.NormalDist().inv_cdf(0.75)


@dataclass(frozen=True)
class Noise:
    variance: float  # between runs
    degrees: int  # of freedom; 0 means that nothing is known

    @classmethod
    def within(cls, groups: Iterable[Sequence[float]]) -> Noise:
        """From groups of runs, each of one version of the code."""
        squares, degrees = 0.0, 0
        for group in groups:
            mean = statistics.fmean(group)
            squares, degrees = squares + sum((each - mean) ** 2 for each in group), degrees + len(group) - 1
        return cls(squares / degrees if degrees else 0.0, degrees)

    def joined(self, other: Noise) -> Noise:
        degrees = self.degrees + other.degrees
        return Noise((self.variance * self.degrees + other.variance * other.degrees) / (degrees or 1), degrees)


def of_differences(differences: Sequence[float]) -> float:
    """The variance of one run, from differences between two. A few of those may be real changes."""
    return (statistics.median(map(abs, differences)) / _NORMAL_MAD) ** 2 / 2


def pooled(noises: Sequence[Noise]) -> list[Noise]:
    """Let each benchmark learn from the others, as far as they are alike: limma's empirical Bayes.

    Five runs a side say too little of one benchmark's noise to convict it among two hundred. One that is
    unusually noisy is left to its own evidence.
    """
    known = [each for each in noises if each.degrees and each.variance]
    if len(known) < _FEWEST_TO_POOL:
        return list(noises)
    typical = statistics.median(each.variance / _chance_ratio(each.degrees, 0) for each in known)
    # How much more the variances differ than chance would make them, going by their quartiles.
    logs = [math.log(each.variance) for each in known]
    low, _, high = statistics.quantiles(logs)
    degrees = statistics.median_low(each.degrees for each in known)
    by_chance = math.log(_chance_ratio(degrees, _NORMAL_MAD) / _chance_ratio(degrees, -_NORMAL_MAD))
    excess = ((high - low) ** 2 - by_chance**2) / (2 * _NORMAL_MAD) ** 2
    borrowed = min(_MOST_BORROWED, len(known) // 2, int(2 / excess) if excess > 0 else _MOST_BORROWED)

    def learned(own: Noise) -> Noise:
        if not own.degrees or own.variance > typical * _chance_ratio(own.degrees, _UNUSUAL):
            return own
        return own.joined(Noise(typical, borrowed))

    return list(map(learned, noises))


def _chance_ratio(degrees: int, z: float) -> float:
    """A sample's variance over the true one, at the normal quantile `z`. Wilson and Hilferty's approximation."""
    spread = 2 / (9 * degrees)
    return (1 - spread + z * math.sqrt(spread)) ** 3


@functools.cache
def critical(chance: float, degrees: int) -> float:
    """The size that Student's t passes, in either direction, with this chance."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if 1 - _within_angle(middle, min(degrees, _MOST_DEGREES)) > chance else (low, middle)
    return math.tan(high) * math.sqrt(min(degrees, _MOST_DEGREES))


def _within_angle(angle: float, degrees: int) -> float:
    """The chance that |t| is under sqrt(degrees) * tan(angle). For whole degrees it is a finite series."""
    cosine, odd = math.cos(angle), degrees % 2
    term, total = cosine**odd, 0.0
    for power in range(odd, degrees - 1, 2):
        term, total = term * cosine**2 * (power + 1) / (power + 2), total + term
    return (angle + math.sin(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total
