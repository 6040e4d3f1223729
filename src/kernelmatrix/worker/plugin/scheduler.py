"""An xdist scheduler that runs each test once, whatever happens to its worker.

After a crash, xdist's own schedulers run the crashed test again with its group, and can blame a test that never
started.

A "unit" is a set of tests that must run on one worker, in order. A "node" is xdist's object for one worker.
"""

from __future__ import annotations

import contextlib
import itertools
from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import pytest

from ...model.ids import file_of

Node = Any  # xdist's WorkerController

# How many tests a worker is assigned at a time.
_MIN_ASSIGNED = 2  # a worker starts a test only once it knows the next one
_MAX_ASSIGNED = 64
_ASSIGNED_SECONDS = 0.1  # quick tests are sent in bulk, about this much work at once, to save round trips
_MIN_ROUNDS = 4  # a worker gets at most a quarter of its share of the remaining tests
_MIN_DURATION = 1e-6


def xdist_group(item: pytest.Item) -> str | None:
    """Return the name that a test's `xdist_group` markers give it, if it has any."""
    names = set()
    for mark in item.iter_markers("xdist_group"):
        name = mark.args[0] if mark.args else mark.kwargs.get("name", "default")
        names.add(str(name))
    return "_".join(sorted(names)) or None


def scheduling_unit(dist_mode: str, test_id: str, group: str | None) -> str | None:
    """Return the name of a test's unit, or None if the test can run on any worker. `dist_mode` is xdist's `--dist`."""
    if group is not None:
        return f"@{group}"
    if dist_mode == "loadfile":
        return file_of(test_id)
    if dist_mode == "loadscope":
        function_id = test_id.partition("[")[0]
        return function_id.rpartition("::")[0]  # its class or its file
    return None


class Scheduler:
    """Sends units of tests to the workers from one queue. As in xdist, a test is known by its index."""

    def __init__(self, config: pytest.Config, worker_count: int) -> None:
        self.config = config  # xdist's schedulers have it, and plugins use it
        self._worker_count = worker_count
        # A worker runs all the tests that it is assigned, even after `--maxfail` is reached.
        self._send_in_bulk = not config.getoption("maxfail")
        self._assigned: dict[Node, deque[int]] = {}  # sent to each worker, and not finished
        self._ready_nodes: set[Node] = set()  # those that have collected
        self._test_ids: Sequence[str] = ()
        self._units: Sequence[Hashable] = ()  # the unit of each test, by the test's index
        self._queue: deque[list[int]] = deque()  # the units that are not assigned
        self._unfinished_count = 0
        self._halted = False
        self.running: set[str] = set()  # the ids of the tests that have started and not finished
        self.collection_is_completed = False

    def load(self, test_ids: Sequence[str], units: Sequence[Hashable]) -> None:
        """Queue the tests. `units` has the unit of each one."""
        self._test_ids = test_ids
        self._units = units
        self._unfinished_count = len(test_ids)
        tests_by_unit: dict[Hashable, list[int]] = {}
        for index, unit in enumerate(units):
            tests_by_unit.setdefault(unit, []).append(index)
        self._queue.extend(tests_by_unit.values())

    def halt(self) -> None:
        """Send no more tests. The host finds what is left, and runs it in another batch."""
        self._halted = True
        for node in self._assigned:
            node.shutdown()

    def drop_tests(self, node: Node) -> bool:
        """Forget the tests of a worker that has exited normally. Return whether it had any."""
        assigned = self._assigned.get(node)
        if not assigned:
            return False
        assigned.clear()
        return True

    def has_work_after(self, node: Node) -> bool:
        """Return whether a replacement for this dead worker would have tests to run."""
        if self._halted:
            return False
        return bool(self._queue or self._not_started(self._assigned.get(node, ())))

    def _not_started(self, indices: Iterable[int]) -> list[int]:
        return [index for index in indices if self._test_ids[index] not in self.running]

    def _top_up(self, node: Node, last_duration: float = _ASSIGNED_SECONDS) -> None:
        """Send more tests to a worker that has few left. If the queue is empty, tell it to exit when it is done."""
        if node.shutting_down or self._halted or not self.collection_is_completed:
            return
        wanted = _MIN_ASSIGNED
        if self._send_in_bulk:
            limit_by_time = int(_ASSIGNED_SECONDS / max(last_duration, _MIN_DURATION))
            limit_by_share = self._unfinished_count // (_MIN_ROUNDS * self._worker_count)
            wanted = max(_MIN_ASSIGNED, min(limit_by_time, limit_by_share, _MAX_ASSIGNED))
        if len(self._assigned[node]) <= wanted // 2:
            self._send_units(node, wanted)
        if not self._queue:
            node.shutdown()

    def _send_units(self, node: Node, wanted: int) -> None:
        """Send whole units until the worker has at least `wanted` tests, or the queue is empty."""
        assigned = self._assigned[node]
        indices: list[int] = []
        while self._queue and len(assigned) + len(indices) < wanted:
            indices += self._queue.popleft()
        assigned.extend(indices)
        if indices:
            with contextlib.suppress(OSError):  # it has just died, and xdist is about to call `remove_node`
                node.send_runtest_some(indices)

    # The rest is xdist's Scheduling protocol.

    @property
    def nodes(self) -> list[Node]:
        return list(self._assigned)

    @property
    def tests_finished(self) -> bool:
        return self._halted or (self.collection_is_completed and not self._queue)

    @property
    def has_pending(self) -> bool:
        return self._unfinished_count > 0

    def add_node(self, node: Node) -> None:
        self._assigned[node] = deque()

    def add_node_collection(self, node: Node, *_: object) -> None:
        self._ready_nodes.add(node)
        if len(self._ready_nodes) >= self._worker_count:
            self.collection_is_completed = True

    def schedule(self) -> None:
        nodes = [node for node in self._assigned if node in self._ready_nodes and not node.shutting_down]
        if not self._halted:
            for node in nodes:  # one unit each first, so that two slow tests do not share a worker
                self._send_units(node, wanted=1)
        for node in nodes:
            self._top_up(node)

    def mark_test_complete(self, node: Node, item_index: int, duration: float = 0) -> None:
        self._assigned[node].remove(item_index)
        self.running.discard(self._test_ids[item_index])
        self._unfinished_count -= 1
        self._top_up(node, duration)

    def mark_test_pending(self, item: str) -> None:
        """Do nothing. Plugins call this to rerun a crashed test, but here that is the job of a suite's `retries`."""

    def remove_node(self, node: Node) -> str | None:
        """Put a worker's unstarted tests back at the front of the queue. Return the test that it died in, if any."""
        assigned = self._assigned.pop(node)
        self._ready_nodes.discard(node)
        not_started = self._not_started(assigned)
        started_count = len(assigned) - len(not_started)
        self._unfinished_count -= started_count

        by_unit = itertools.groupby(not_started, key=lambda index: self._units[index])
        units = [list(indices) for _, indices in by_unit]
        self._queue.extendleft(reversed(units))
        if started_count:
            return self._test_ids[assigned[0]]
        return None
