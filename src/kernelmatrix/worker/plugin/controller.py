"""The xdist controller's part: starting workers on their leases, and deciding on replacements."""

from __future__ import annotations

import atexit
import gc
import json
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from ...model import codec
from ...model.events import Collected, DeviceLost, Requested
from ...model.text import some
from .. import private
from ..processes import command_lines
from ..processes.process import Process
from .scheduler import Node, Scheduler, group_of, unit_of


def hand_in(process: Process, session: pytest.Session, collected: Collected) -> None:
    """A worker's collection has more in it than xdist's own message can carry."""
    groups = [group_of(item) for item in session.items]
    worker = session.config.workerinput["workerid"]  # type: ignore[attr-defined]
    _mailbox(process, worker).write_text(f"{codec.dumps(collected)}\n{json.dumps(groups)}")


def _mailbox(process: Process, worker: str) -> Path:
    return Path(process.plan.path).with_name(f"collection-{worker}")


class Controller:
    def __init__(self, process: Process, config: pytest.Config) -> None:
        self._process = process
        self._config = config
        self._scheduler = Scheduler(config, len(process.plan.leases))
        self._leases: dict[str, int] = {}
        self._collections: dict[Node, Collected] = {}
        self._halted = False

    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        plan = self._process.plan
        for index, spec in enumerate(specs):
            # A replacement is started from the same spec, and so takes over the lease.
            spec.python = shlex.join(command_lines.kept(plan, "worker", command_lines.python(plan), index))
            self._leases[spec.python] = index
        private.wait_for_workers_to_exit(self._config)

    def pytest_configure_node(self, node: Node) -> None:
        private.receive_from_worker(node)

    def pytest_xdist_make_scheduler(self) -> Scheduler:
        return self._scheduler

    def pytest_xdist_node_collection_finished(self, node: Node) -> None:
        mailbox = _mailbox(self._process, node.gateway.id)
        if not mailbox.exists():  # its collection broke off, and it will say why
            self._halt()
            return
        text, groups = mailbox.read_text().split("\n")
        mailbox.unlink()
        collected = replace(codec.loads(Collected, text), process=self._process.name)
        first = next(iter(self._collections.values()), collected)
        if collected != first:
            odd = sorted(set(first.tests).symmetric_difference(collected.tests))
            how = f"different tests ({some(odd, 3)})" if odd else "the tests in different orders"
            self._process.emit(Requested(self._process.name, "drop_xdist", f"its workers collected {how}"))
            self._halt()
            return
        self._collections[node] = first
        if len(self._collections) == len(self._leases):
            self._process.emit(first)
            dist, pairs = self._config.getoption("dist"), zip(first.tests, json.loads(groups), strict=True)
            self._scheduler.load(first.tests, [unit_of(dist, *pair) or index for index, pair in enumerate(pairs)])

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._scheduler.running.add(nodeid)

    def pytest_testnodedown(self, node: Node, error: object) -> None:
        if not error:
            if self._scheduler.abandon(node):  # it chose to stop, so pytest is stopping
                self._halt()
            return
        # A worker that died while collecting would be followed by another that does the same.
        collecting = node not in self._collections or len(self._collections) < len(self._leases)
        if collecting or private.is_stopping(self._config) or not self._device_answers(node):
            self._halt()
        ours = bool(self._scheduler.nodes)  # a conftest may have brought its own scheduler
        needed = self._scheduler.has_work_after(node) or not ours
        private.replace_next_worker(self._config, replace=needed and not self._halted)

    def pytest_handlecrashitem(self, report: pytest.TestReport) -> None:
        private.count_towards_maxfail(self._config, report)
        if private.is_stopping(self._config):
            private.replace_next_worker(self._config, replace=False)

    def pytest_sessionfinish(self) -> None:
        private.hide_restart_notice(self._config)
        if not self._process.plan.warm:  # where thawing would touch every page of the frameworks
            gc.freeze()  # or pytest would search every report for cycles, five times
            atexit.register(gc.unfreeze)

    def _halt(self) -> None:
        self._halted = True
        self._scheduler.halt()

    def _device_answers(self, node: Node) -> bool:
        plan, lease = self._process.plan, self._leases[node.gateway.spec.python]
        if plan.platform.target.runs_on.kind == "cpu" or not plan.frameworks:
            return True
        probe = command_lines.kept(plan, "probe", command_lines.module(plan, "device.probe", plan.frameworks[0]), lease)
        if any(subprocess.call(probe, stdin=subprocess.DEVNULL) == 0 for _ in range(command_lines.PROBES)):
            return True
        self._process.emit(DeviceLost(self._process.name, plan.leases[lease].devices))
        return False
