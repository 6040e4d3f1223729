"""Finding steps in the history of benchmarks: the commits at which a measurement moved to a new level.

A series is one measurement over all the runs. Its siblings are the series with the same session, device and metric.
A cut is the index in a series at which a new level starts; `segmentation` finds the cuts.
An exact measurement, such as a count of registers, comes from the compiler and has no noise.
"""

from __future__ import annotations

import bisect
import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..model.results import Benchmark, Result
from . import noise, segmentation
from .noise import Noise

_RECENT_RUNS = 30
_RUNS_AROUND_STEP = 3
_MAX_NAMED_SIBLINGS = 10


class Series(NamedTuple):
    """Identifies one measurement across runs. Another device or method starts a new series."""

    session: str
    device: str
    metric: str
    label: str
    method: str
    unit: str


def series_of(session: str, measurement: Benchmark) -> Series:
    return Series(
        session, measurement.device, measurement.metric, measurement.label, measurement.method, measurement.unit
    )


@dataclass(frozen=True)
class Siblings:
    """The siblings of a series that behaved in the same way at one of its steps."""

    number: int
    labels: tuple[str, ...]  # the first few


@dataclass(frozen=True)
class Step:
    """A point in the history at which a measurement moved to a new level."""

    measurement: Benchmark
    last_before: Result
    first_after: Result
    latest: Result  # if noise hides where the step is, it is between `first_after` and this run; else they are the same
    before: float
    after: float
    confirmed: bool  # by a later run
    gradual: bool  # no single run near the step made half of the change
    moved: Siblings  # in the same direction
    flat: Siblings
    opposite: Siblings

    @property
    def worse(self) -> bool:
        return (self.after > self.before) != (self.measurement.better == "higher")


@dataclass
class _Timeline:
    """The values of one series. The three lists have one item for each run that measured it."""

    run_indexes: list[int] = field(default_factory=list)  # in the history
    measurements: list[Benchmark] = field(default_factory=list)
    logs: list[float] = field(default_factory=list)  # the logarithms of the values

    @property
    def label(self) -> str:
        return self.measurements[0].label

    @property
    def exact(self) -> bool:
        return self.measurements[0].exact

    def median(self, start: int, end: int) -> float:
        return statistics.median(measurement.value for measurement in self.measurements[start:end])

    def change_at(self, run_index: int) -> float | None:
        """Return how far the logarithm moved around this run, or None if there is no value on one side of it."""
        cut = bisect.bisect_left(self.run_indexes, run_index)
        before = self.logs[max(cut - _RUNS_AROUND_STEP, 0) : cut]
        after = self.logs[cut : cut + _RUNS_AROUND_STEP]
        if not before or not after:
            return None
        return statistics.median(after) - statistics.median(before)


class _Family:
    """Series that are siblings of each other."""

    def __init__(self) -> None:
        self.timelines: list[_Timeline] = []
        self._changes_by_run: dict[int, list[tuple[float, str]]] = {}

    def split_siblings(self, timeline: _Timeline, run_index: int, min_change: float) -> list[Siblings]:
        """Return three groups: the timeline's siblings that fell, that stayed flat, and that rose at this run.

        Every sibling may have a step at the same run. So after the first call for a run, the cost does not grow with
        their number.
        """
        changes = self._changes_at(run_index)
        # `changes` is sorted, so each of the three groups is a slice of it, between two of these indexes.
        edges = (0, bisect.bisect(changes, (-min_change, "")), bisect.bisect(changes, (min_change, "")), len(changes))
        own_position = bisect.bisect_left(changes, (timeline.change_at(run_index) or 0, timeline.label))
        groups = []
        for start, end in itertools.pairwise(edges):
            number = end - start
            if start <= own_position < end:
                number -= 1  # a series is not its own sibling
            first_few = range(start, min(end, start + _MAX_NAMED_SIBLINGS + 1))
            labels = sorted(changes[position][1] for position in first_few if position != own_position)
            groups.append(Siblings(number, tuple(labels[:_MAX_NAMED_SIBLINGS])))
        return groups

    def _changes_at(self, run_index: int) -> list[tuple[float, str]]:
        """Return the change and the label of each series at this run, sorted."""
        if run_index not in self._changes_by_run:
            changes = [(timeline.change_at(run_index), timeline.label) for timeline in self.timelines]
            self._changes_by_run[run_index] = sorted((change, label) for change, label in changes if change is not None)
        return self._changes_by_run[run_index]


def find_steps(history: Sequence[Result], threshold: float) -> list[Step]:
    """Return the steps of every series, oldest first. `history` must be in the order of its commits."""
    timelines = _timelines(history)
    value_count = sum(len(timeline.logs) for timeline in timelines.values())
    false_alarm_chance = noise.FALSE_ALARMS / max(value_count, 1)
    families: dict[tuple[str, str, str], _Family] = defaultdict(_Family)
    for series, timeline in timelines.items():
        families[series.session, series.device, series.metric].timelines.append(timeline)

    steps_by_run = defaultdict(list)
    for family in families.values():
        usual_noise = segmentation.usual_noise(timeline.logs for timeline in family.timelines)
        for timeline in family.timelines:
            if timeline.exact:
                cuts = segmentation.exact_cuts(timeline.logs)
            else:
                cuts = segmentation.find_cuts(timeline.logs, usual_noise, false_alarm_chance, threshold)
            for run_index, step in _steps_at_cuts(history, family, timeline, cuts, threshold):
                steps_by_run[run_index].append(step)
    return [step for run_index in sorted(steps_by_run) for step in steps_by_run[run_index]]


def _steps_at_cuts(
    history: Sequence[Result], family: _Family, timeline: _Timeline, cuts: Sequence[int], threshold: float
) -> Iterator[tuple[int, Step]]:
    """Yield the step at each cut between two levels, with the index of its first run."""
    logs = timeline.logs
    for start, cut, end in zip(cuts, cuts[1:], cuts[2:], strict=False):
        first = last = cut
        if not timeline.exact:
            first, last = segmentation.plausible_range(logs, start, cut, end)
        run_index = timeline.run_indexes[first]
        size = statistics.median(logs[cut:end]) - statistics.median(logs[start:cut])
        # Each sibling is judged by its own change at this run, whether or not that change is a step by itself.
        min_change = min(abs(size) / 2, math.log1p(threshold))
        fell, flat, rose = family.split_siblings(timeline, run_index, min_change)
        moved, opposite = (rose, fell) if size > 0 else (fell, rose)
        step = Step(
            measurement=timeline.measurements[first],
            last_before=history[timeline.run_indexes[first - 1]],
            first_after=history[run_index],
            latest=history[timeline.run_indexes[last]],
            before=timeline.median(start, cut),
            after=timeline.median(cut, end),
            confirmed=timeline.exact or end - cut > 1,
            gradual=all(abs(logs[i] - logs[i - 1]) < abs(size) / 2 for i in range(first, last + 1)),
            moved=moved,
            flat=flat,
            opposite=opposite,
        )
        yield run_index, step


def recent_noise(history: Sequence[Result], threshold: float) -> dict[Series, Noise]:
    """Return the noise between the recent runs of each series. Its steps do not count as noise."""
    timelines = _timelines(history)
    recent = {series: timeline.logs[-_RECENT_RUNS:] for series, timeline in timelines.items() if not timeline.exact}
    usual_noise = segmentation.usual_noise(recent.values())
    noises = {}
    for series, logs in recent.items():
        cuts = segmentation.find_cuts(logs, usual_noise, noise.FALSE_ALARMS / len(logs), threshold)
        noises[series] = Noise.within_groups(logs[start:end] for start, end in itertools.pairwise(cuts))
    return noises


def _timelines(history: Sequence[Result]) -> dict[Series, _Timeline]:
    timelines: dict[Series, _Timeline] = defaultdict(_Timeline)
    for run_index, run in enumerate(history):
        for measurement in run.unambiguous:
            if measurement.exact and measurement.value >= 0:
                log = math.log(measurement.value + 1)  # a count may be 0
            elif measurement.value > 0:
                log = math.log(measurement.value)
            else:
                continue
            timeline = timelines[series_of(run.session, measurement)]
            timeline.run_indexes.append(run_index)
            timeline.measurements.append(measurement)
            timeline.logs.append(log)
    return dict(timelines)
