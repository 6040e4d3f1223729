"""Our part of the xdist controller: start each worker on its lease, and decide whether to replace one that dies.

A "lease" is the set of devices that one worker may use. A "node" is xdist's object for one worker.
"""

from __future__ import annotations

import atexit
import gc
import json
import shlex
import subprocess
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from ...model import codec
from ...model.events import Collected, DeviceLost, Requested
from ...model.text import first_few
from .. import private
from ..processes import command_lines
from ..processes.process import Process
from .scheduler import Node, Scheduler, scheduling_unit, xdist_group


def send_collection(process: Process, session: pytest.Session, collected: Collected) -> None:
    """Send a worker's collection to the controller. It goes in a file, as xdist's message cannot carry all of it."""
    groups = [xdist_group(item) for item in session.items]
    worker_id = session.config.workerinput["workerid"]  # type: ignore[attr-defined]
    _collection_file(process, worker_id).write_text(f"{codec.dumps(collected)}\n{json.dumps(groups)}")


def _collection_file(process: Process, worker_id: str) -> Path:
    return Path(process.plan.path).with_name(f"collection-{worker_id}")


class Controller:
    """The pytest plugin that runs in the xdist controller."""

    def __init__(self, process: Process, config: pytest.Config) -> None:
        self._process = process
        self._config = config
        self._scheduler = Scheduler(config, len(process.plan.leases))
        self._lease_by_command: dict[str, int] = {}  # the index of the lease, by the command that starts a worker
        self._first_collection: Collected | None = None
        self._collected_nodes: set[Node] = set()
        self._halted = False

    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        plan = self._process.plan
        for lease, spec in enumerate(specs):
            # A replacement is started from the same spec, and so takes over the lease.
            spec.python = shlex.join(
                command_lines.under_reaper(plan, "worker", command_lines.python_command(plan), lease)
            )
            self._lease_by_command[spec.python] = lease
        private.wait_for_workers_to_exit(self._config)

    def pytest_configure_node(self, node: Node) -> None:
        private.patch_event_receiver(node)

    def pytest_xdist_make_scheduler(self) -> Scheduler:
        return self._scheduler

    def pytest_xdist_node_collection_finished(self, node: Node) -> None:
        """Check that the workers agree on the tests. When the last one has collected, load the scheduler."""
        path = _collection_file(self._process, node.gateway.id)
        if not path.exists():  # the worker did not finish collecting, and reports the cause itself
            self._halt()
            return
        collected_json, groups_json = path.read_text().split("\n")
        path.unlink()
        collected = replace(codec.loads(Collected, collected_json), process=self._process.name)

        if self._first_collection is None:
            self._first_collection = collected
        elif collected != self._first_collection:
            difference = _describe_difference(self._first_collection, collected)
            self._process.emit(Requested(self._process.name, "drop_xdist", f"its workers collected {difference}"))
            self._halt()
            return

        self._collected_nodes.add(node)
        if len(self._collected_nodes) == len(self._lease_by_command):
            self._process.emit(self._first_collection)
            self._load_scheduler(self._first_collection.tests, json.loads(groups_json))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._scheduler.running.add(nodeid)

    def pytest_testnodedown(self, node: Node, error: object) -> None:
        """Decide whether the batch goes on after a worker has ended, and whether the worker is replaced."""
        if not error:
            had_tests = self._scheduler.drop_tests(node)
            if had_tests:  # the worker chose to exit before its last test, so pytest is stopping
                self._halt()
            return

        # If a worker died while collecting, its replacement would die in the same way.
        is_collecting = node not in self._collected_nodes or len(self._collected_nodes) < len(self._lease_by_command)
        if is_collecting or private.is_stopping(self._config) or not self._probe_device(node):
            self._halt()
        uses_other_scheduler = not self._scheduler.nodes  # a conftest may have replaced ours
        is_needed = self._scheduler.has_work_after(node) or uses_other_scheduler
        private.set_worker_restart(self._config, enabled=is_needed and not self._halted)

    def pytest_handlecrashitem(self, report: pytest.TestReport) -> None:
        private.count_towards_maxfail(self._config, report)
        if private.is_stopping(self._config):
            private.set_worker_restart(self._config, enabled=False)

    def pytest_sessionfinish(self) -> None:
        private.hide_restart_notice(self._config)
        # Without `gc.freeze`, pytest would search every report for reference cycles, five times. Skip it after a warm
        # start (a fork of a process that has imported the frameworks): unfreezing would touch all their memory pages.
        if not self._process.plan.warm:
            gc.freeze()
            atexit.register(gc.unfreeze)

    def _load_scheduler(self, test_ids: Sequence[str], groups: Sequence[str | None]) -> None:
        dist_mode = self._config.getoption("dist")
        units: list[Hashable] = []
        for index, (test_id, group) in enumerate(zip(test_ids, groups, strict=True)):
            units.append(scheduling_unit(dist_mode, test_id, group) or index)
        self._scheduler.load(test_ids, units)

    def _halt(self) -> None:
        self._halted = True
        self._scheduler.halt()

    def _probe_device(self, node: Node) -> bool:
        """Return whether a dead worker's device still works. If it does not, report that it is lost."""
        plan = self._process.plan
        lease = self._lease_by_command[node.gateway.spec.python]
        if plan.platform.target.runs_on.kind == "cpu" or not plan.frameworks:
            return True
        probe = command_lines.module_command(plan, "device.probe", plan.frameworks[0])
        command = command_lines.under_reaper(plan, "probe", probe, lease)
        for _ in range(command_lines.MAX_PROBE_ATTEMPTS):
            if subprocess.call(command, stdin=subprocess.DEVNULL) == 0:
                return True
        self._process.emit(DeviceLost(self._process.name, plan.leases[lease].devices))
        return False


def _describe_difference(first: Collected, second: Collected) -> str:
    only_in_one = sorted(set(first.tests).symmetric_difference(second.tests))
    if only_in_one:
        return f"different tests ({first_few(only_in_one, 3)})"
    return "the tests in different orders"
