"""Splitting a suite between shards. Each shard works out the same split by itself."""

from __future__ import annotations

import heapq
import statistics
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from .ids import file_of

_LEAST_SECONDS = 0.001  # or all the tests that take no time would go to one shard


@dataclass(frozen=True)
class Share:
    index: int  # from 1
    count: int
    turn: int  # the shard that is dealt to first, so that many small suites do not all land on one

    def takes(self, units: Mapping[str, str], durations: Mapping[str, float]) -> set[str]:
        """`units` gives each test, script or unopened file the name of what it must stay with."""
        files: dict[str, float] = defaultdict(float)
        for name, seconds in durations.items():
            files[file_of(name)] += seconds
        known = {name: durations.get(name, files.get(name)) for name in units}
        usual = statistics.median([each for each in known.values() if each is not None] or [1.0])
        weights: dict[str, float] = defaultdict(float)
        for name in sorted(units):  # a plugin may have shuffled them
            recorded = known[name]
            weights[units[name]] += max(usual if recorded is None else recorded, _LEAST_SECONDS)
        loads = [(0.0, place) for place in range(self.count)]
        ours = set()
        for unit in sorted(weights, key=lambda unit: (-weights[unit], unit)):  # the longest first, to the least loaded
            load, place = loads[0]
            heapq.heapreplace(loads, (load + weights[unit], place))
            if (place + self.turn) % self.count == self.index - 1:
                ours.add(unit)
        return {name for name, unit in units.items() if unit in ours}
