"""An xdist scheduler that runs each test once, whatever happens to the worker that holds it.

xdist's own hand a test that crashed back out with its group, and blame a test that never started.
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

# A worker starts a test only once it knows the next. Quick tests go in bulk, to save round trips.
_FEWEST_HELD = 2
_MOST_HELD = 64
_HELD_SECONDS = 0.1


def group_of(item: pytest.Item) -> str | None:
    marks = item.iter_markers("xdist_group")
    names = {str(mark.args[0] if mark.args else mark.kwargs.get("name", "default")) for mark in marks}
    return "_".join(sorted(names)) or None


def unit_of(dist: str, test_id: str, group: str | None) -> str | None:
    """Tests of one unit run on one worker, in order. None is a test by itself."""
    if group is not None:
        return f"@{group}"
    if dist == "loadfile":
        return file_of(test_id)
    return test_id.partition("[")[0].rpartition("::")[0] if dist == "loadscope" else None


class Scheduler:
    def __init__(self, config: pytest.Config, workers: int) -> None:
        self.config = config  # xdist's schedulers have it, and plugins use it
        self._workers = workers
        self._in_bulk = not config.getoption("maxfail")  # a worker runs all that it holds
        self._held: dict[Node, deque[int]] = {}
        self._ready: set[Node] = set()
        self._ids: Sequence[str] = ()
        self._units: Sequence[Hashable] = ()
        self._queue: deque[list[int]] = deque()
        self._unfinished = 0
        self._halted = False
        self.running: set[str] = set()
        self.collection_is_completed = False

    def load(self, ids: Sequence[str], units: Sequence[Hashable]) -> None:
        self._ids, self._units, self._unfinished = ids, units, len(ids)
        members: dict[Hashable, list[int]] = {}
        for index, unit in enumerate(units):
            members.setdefault(unit, []).append(index)
        self._queue.extend(members.values())

    def halt(self) -> None:
        """Hand out nothing more. The host finds what is left, and runs it in another batch."""
        self._halted = True
        for node in self._held:
            node.shutdown()

    def abandon(self, node: Node) -> bool:
        """Forget the tests of a node that has left in good order. Says whether it had any."""
        held = self._held.get(node, deque())
        had_any = bool(held)
        held.clear()
        return had_any

    def has_work_after(self, node: Node) -> bool:
        return not self._halted and bool(self._queue or self._unstarted(self._held.get(node, ())))

    def _unstarted(self, indices: Iterable[int]) -> list[int]:
        return [index for index in indices if self._ids[index] not in self.running]

    def _top_up(self, node: Node, duration: float = _HELD_SECONDS) -> None:
        if node.shutting_down or self._halted or not self.collection_is_completed:
            return
        held = self._held[node]
        quick = int(_HELD_SECONDS / max(duration, 1e-6)) if self._in_bulk else 0
        wanted = max(_FEWEST_HELD, min(quick, _MOST_HELD, self._unfinished // (4 * self._workers)))
        if len(held) <= wanted // 2:
            self._send(node, wanted)
        if not self._queue:
            node.shutdown()

    def _send(self, node: Node, up_to: int) -> None:
        held, indices = self._held[node], list[int]()
        while self._queue and len(held) + len(indices) < up_to:
            indices += self._queue.popleft()
        held.extend(indices)
        if indices:
            with contextlib.suppress(OSError):  # it has just died, and `remove_node` is on its way
                node.send_runtest_some(indices)

    # xdist's Scheduling protocol.

    @property
    def nodes(self) -> list[Node]:
        return list(self._held)

    @property
    def tests_finished(self) -> bool:
        return self._halted or (self.collection_is_completed and not self._queue)

    @property
    def has_pending(self) -> bool:
        return self._unfinished > 0

    def add_node(self, node: Node) -> None:
        self._held[node] = deque()

    def add_node_collection(self, node: Node, *_: object) -> None:
        self._ready.add(node)
        self.collection_is_completed |= len(self._ready) >= self._workers

    def schedule(self) -> None:
        ready = [node for node in self._held if node in self._ready and not node.shutting_down]
        if not self._halted:
            for node in ready:  # one unit each first, so that two slow tests do not share a worker
                self._send(node, 1)
        for node in ready:
            self._top_up(node)

    def mark_test_complete(self, node: Node, item_index: int, duration: float = 0) -> None:
        self._held[node].remove(item_index)
        self.running.discard(self._ids[item_index])
        self._unfinished -= 1
        self._top_up(node, duration)

    def mark_test_pending(self, item: str) -> None:
        """Plugins that rerun a crashed test call this. A suite's `retries` do that here."""

    def remove_node(self, node: Node) -> str | None:
        """Take back the node's tests, and name the one that it died in, if any."""
        held = self._held.pop(node)
        self._ready.discard(node)
        left = self._unstarted(held)
        self._unfinished -= len(held) - len(left)
        runs = [list(run) for _, run in itertools.groupby(left, key=self._units.__getitem__)]
        self._queue.extendleft(reversed(runs))
        return self._ids[held[0]] if len(left) < len(held) else None
