"""Splitting a suite between shards. Each shard works out the same split by itself."""

from __future__ import annotations

import heapq
import statistics
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from .ids import file_of

_MIN_SECONDS = 0.001  # or all the tests that take no time would go to one shard


@dataclass(frozen=True)
class Share:
    """One shard's share of a suite."""

    index: int  # from 1
    count: int
    turn: int  # the shard that gets the longest group, so that many small suites do not all go to one shard

    def select(self, groups: Mapping[str, str], durations: Mapping[str, float]) -> set[str]:
        """Return the tests, scripts and unopened files that this shard runs.

        `groups` gives each of them the name of its group. A group is never split.
        """
        seconds = _seconds_by_group(groups, durations)
        loads = [(0.0, slot) for slot in range(self.count)]  # a heap
        taken = set()
        # The longest group goes first, each time to the shard with the least load.
        for group in sorted(seconds, key=lambda group: (-seconds[group], group)):
            load, slot = loads[0]
            heapq.heapreplace(loads, (load + seconds[group], slot))
            if (slot + self.turn) % self.count == self.index - 1:
                taken.add(group)
        return {name for name, group in groups.items() if group in taken}


def _seconds_by_group(groups: Mapping[str, str], durations: Mapping[str, float]) -> dict[str, float]:
    """Estimate how long each group takes. A test with no recorded duration counts as the median of the others."""
    by_file: dict[str, float] = defaultdict(float)
    for name, seconds in durations.items():
        by_file[file_of(name)] += seconds
    recorded = {**by_file, **durations}
    median = statistics.median([recorded[name] for name in groups if name in recorded] or [1.0])
    totals: dict[str, float] = defaultdict(float)
    for name in sorted(groups):  # a plugin may have shuffled them, and every shard must get the same sums
        totals[groups[name]] += max(recorded.get(name, median), _MIN_SECONDS)
    return totals
