"""Run one suite under one variant: batch after batch, until every test has an outcome.

An attempt is the first run of the suite, or one retry of its failures. It has one phase for each device request (how
much hardware a test needs). A phase leases those devices, and runs batches on them.
"""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..config import Suite, Variant
from ..model.finding_kinds import Kind
from ..model.needs import DeviceRequest
from ..model.plan import Lease, Plan
from ..model.results import suite_label
from ..system.interrupts import Stopped
from . import batch_commands
from .batch import Batch
from .devices import Devices
from .preload import Preload
from .request import Request
from .script_metrics import MetricReader
from .supervisor import Supervisor
from .work import Work, WorkPlanner


class _Running(NamedTuple):
    work: Work
    batch: Batch


class SuiteRun:
    """Queues the work of one suite, leases devices for it, and starts a batch whenever a lease is free."""

    def __init__(
        self,
        suite: Suite,
        variant: Variant,
        files: Sequence[str],
        *,
        plan: Plan,
        env: Mapping[str, str],
        request: Request,
        supervisor: Supervisor,
        devices: Devices,
    ) -> None:
        self._suite = suite
        self._variant = variant
        self.files = files or suite.paths
        self.only: tuple[str, ...] | None = None  # the tests to run, if not all
        self.plan = plan
        self._env = env
        self._request = request
        self._supervisor = supervisor
        self._devices = devices
        self._preload = Preload(supervisor, plan, env, suite.preload)
        self._workers = request.workers_for(suite)
        self._metrics = MetricReader(suite.metrics, plan)
        # A script that is being measured runs alone.
        device_request = suite.need.device_request.combined_with(DeviceRequest(serial=self._metrics.enabled))
        self._planner = WorkPlanner(suite, files, plan, device_request, supervisor)
        self._queues: dict[DeviceRequest, deque[Work]] = defaultdict(deque)
        self._requested_stop = ""  # the reason, if a batch has asked the run to stop
        self._may_retry = plan.retries > 0
        self.summaries: list[str] = []  # text to show when all the suites have run

    def run(self) -> None:
        """Run the suite, and then retry its failures. Raise `Stopped` if the whole run should stop."""
        if self.only == ():
            return
        with self._preload:
            self._run_attempt(self._first_work())
            for retry in range(1, self.plan.retries + 1):
                self._run_attempt(self._planner.retry_work(attempt=retry + 1))
            self._preload.stop()

        self._supervisor.record(*self._metrics.report_unused(self._suite.paths))
        self._may_retry = False
        self._raise_if_stopped()

    def collect(self, files: Iterable[str]) -> list[str]:
        """Collect these files, and run nothing. Return all the suite's tests so far that wait to be run."""
        if self._suite.kind == "scripts":
            self._collect_scripts()
        else:
            self._collector._run_attempt(self._collector._planner.collection_work(files))
        return [test_id for test_id, test in self._supervisor.suite_state(self.plan).tests.items() if not test]

    @functools.cached_property
    def _collector(self) -> SuiteRun:
        """A run of the same suite that only collects, in one process at a time."""
        return SuiteRun(
            replace(self._suite, workers=0, preload=()),
            self._variant,
            self.files,
            plan=replace(self.plan, collect_only=True, attached=False),
            env=self._env,
            request=self._request,
            supervisor=self._supervisor,
            devices=self._devices,
        )

    def _collect_scripts(self) -> list[str]:
        if not self._supervisor.result_builder.configured:
            self._supervisor.record(self._request.configure_scripts(self.plan.root))
        return self._planner.collect_scripts()

    def _first_work(self) -> list[Work]:
        if self._suite.kind != "scripts":
            if self.only:
                return self._planner.work_for(self.only)
            return self._planner.first_pytest_work()

        scripts = self.only or self._collect_scripts()
        if self._request.listing or self._supervisor.pytest_config.listing:
            if scripts:
                self.summaries.append("\n".join(scripts))
            return []
        return self._planner.work_for(scripts)

    def _run_attempt(self, first_work: Iterable[Work]) -> None:
        """Run this work, and any work that its batches leave undone. Serial phases come last."""
        self._enqueue(first_work)
        while waiting := [device_request for device_request, queue in self._queues.items() if queue]:
            self._raise_if_stopped()
            self._run_phase(min(waiting, key=lambda device_request: device_request.serial))
        self._raise_if_stopped()

    def _enqueue(self, new_work: Iterable[Work]) -> None:
        for work in new_work:
            self._queues[work.device_request].append(work)

    def _run_phase(self, device_request: DeviceRequest) -> None:
        """Lease and check the devices for one request, and run the work that waits for them."""
        queue = self._queues[device_request]
        workers = 1 if device_request.serial else self._workers
        with self._devices.lease(device_request, workers) as leases:
            if not leases:  # the lost devices have been reported, and these tests stay `not_run`
                queue.clear()
                return
            self._preload.start(leases[0])
            # The check is for the whole platform. It starts cold if the warm process has a variant's own variables.
            warm_socket = "" if self._variant.env else self._preload.socket
            self._devices.check_before_first_use(leases, warm_socket)
            self._run_queue(queue, leases)

    def _run_queue(self, queue: deque[Work], free_leases: list[Lease]) -> None:
        """Keep the leases busy with batches, until nothing is running and nothing more can start."""
        running: list[_Running] = []
        while True:
            free_leases = [lease for lease in free_leases if self._devices.pool.is_usable(lease)]
            while queue and free_leases and self._may_start_another_batch(running):
                work = queue.popleft()
                xdist = self._should_use_xdist(work, len(free_leases))
                lease_count = len(free_leases) if xdist else 1
                batch = self._start_batch(work, free_leases[:lease_count], xdist=xdist)
                del free_leases[:lease_count]
                running.append(_Running(work, batch))
            if not running:
                return

            self._supervisor.poll()
            ended = [entry for entry in running if self._supervisor.has_ended(entry.batch)]
            for work, batch in ended:
                running = [entry for entry in running if entry.batch is not batch]
                free_leases += batch.plan.leases
                self._finish_batch(work, batch)

    def _may_start_another_batch(self, running: Sequence[_Running]) -> bool:
        # pytest-cov would combine the files of a batch that is still writing them.
        one_at_a_time = self._workers == 0 or self._supervisor.pytest_config.coverage
        if running and one_at_a_time:
            return False
        return not self._stop_reason()

    def _should_use_xdist(self, work: Work, free_lease_count: int) -> bool:
        if self._planner.one_file_per_batch or work.device_request.serial:
            return False
        # One worker is not worth a controller, unless the user asked for it.
        if self._workers == "auto":
            return free_lease_count > 1
        return self._workers > 0

    def _start_batch(self, work: Work, leases: Sequence[Lease], *, xdist: bool) -> Batch:
        # With `-n0` or `workers = 0`, every batch runs alone.
        device_request = work.device_request.combined_with(DeviceRequest(serial=self._workers == 0))
        plan = replace(self.plan, leases=tuple(leases), device_request=device_request, attempt=work.attempt)
        if self._suite.kind == "scripts":
            return self._start_script(work, plan)
        return self._start_pytest(work, plan, xdist=xdist)

    def _start_script(self, work: Work, plan: Plan) -> Batch:
        plan = replace(plan, paths=work.only or ())
        self._metrics.before_script()
        command = batch_commands.script_command(plan, self._suite.launcher, self._variant.args)
        return self._supervisor.start(plan, "script", command, self._env)

    def _start_pytest(self, work: Work, plan: Plan, *, xdist: bool) -> Batch:
        plan = replace(
            plan,
            only=work.only,
            list_files=work.list_files,
            postponed=work.postponed,
            set_aside=self._planner.set_aside_for(work),
            xdist=xdist,
            warm=self._preload.socket,
        )
        args = list(self._variant.args)
        if self._supervisor.pytest_config.coverage:
            args.append("--cov-append")
        args += self._request.pytest_args
        command = batch_commands.pytest_command(plan, args)
        return self._supervisor.start(plan, "controller" if xdist else "pytest", command, self._env)

    def _finish_batch(self, work: Work, batch: Batch) -> None:
        """Act on what a batch has reported, and queue the work that it left undone."""
        self._devices.check_after(batch)
        if self._suite.kind == "scripts":
            if batch.script_passed and self._metrics.enabled:
                self._supervisor.record(*self._metrics.after_script(batch))
            return

        if batch.summary:
            self.summaries.append(batch.summary)
        if not self._requested_stop:
            self._requested_stop = batch.requests.get("stop", "")
        conditions_changed = self._adapt_later_batches(batch)
        self._enqueue(self._planner.remaining_work(work, batch, conditions_changed=conditions_changed))

    def _adapt_later_batches(self, batch: Batch) -> bool:
        """Change how later batches run, so that they avoid the problems that this batch reported.

        Return whether anything has changed: a file is set aside, a device is lost, or preloading or xdist is off.
        """
        more_set_aside = self._planner.set_aside(batch.set_aside)
        if reason := batch.requests.get("start_cold"):
            self._preload.disable(reason)
        if reason := batch.requests.get("drop_xdist"):
            self._workers = 0
            message = f"ran in one process, because {reason}; make its parameters the same in every process"
            self._supervisor.report_finding(
                Kind.UNSTABLE_COLLECTION, suite_label(self.plan.suite, self.plan.variant), message
            )

        mode_changed = "start_cold" in batch.requests or "drop_xdist" in batch.requests
        return mode_changed or bool(batch.lost_devices) or more_set_aside

    def _stop_reason(self) -> str:
        """Return why no more batches may start, or an empty string if they may."""
        builder = self._supervisor.result_builder
        maxfail = self._supervisor.pytest_config.maxfail
        if maxfail and builder.failures >= maxfail and not self._may_retry:
            return f"stopped after {builder.failures} of its tests failed, as --maxfail={maxfail} asks"
        if any(finding.kind is Kind.BAD_USAGE for finding in builder.findings):
            return "stopped because pytest refused its arguments"
        return self._requested_stop

    def _raise_if_stopped(self) -> None:
        if reason := self._stop_reason():
            raise Stopped(reason)
