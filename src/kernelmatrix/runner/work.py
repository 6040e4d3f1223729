"""Running one suite under one variant: batch after batch, until every test has an outcome.

A batch reports what it collected, finished and handed back. Whatever is left becomes more work, so
one rule covers crashes, isolated files, clashing file names, exclusive tests, benchmarks and retries.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..config import Suite, Variant
from ..model.declared import why_excluded
from ..model.events import Collected, Configured, Finished
from ..model.finding_kinds import Kind
from ..model.ids import Selector, file_of, scope_of
from ..model.needs import DeviceRequest
from ..model.plan import Lease, Plan
from ..model.results import Outcome, TestResult, suite_label
from ..system.interrupts import Stopped
from . import batch_commands
from .batch import Batch
from .devices import Devices
from .preload import Preload
from .request import Request
from .script_metrics import Metrics
from .supervisor import Supervisor


@dataclass(frozen=True)
class Work:
    only: tuple[str, ...] | None  # files or tests; None is the whole suite
    seat: DeviceRequest
    attempt: int = 1
    list_files: bool = False
    postponed: tuple[str, ...] = ()
    restarted: bool = False


class SuiteRun:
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
        self._files = files
        self.plan = plan
        self._env = env
        self._request = request
        self._supervisor = supervisor
        self._devices = devices
        self._preload = Preload(supervisor, plan, env, suite.preload)
        self._workers = request.workers_for(suite)
        self._metrics = Metrics(suite.metrics, plan)
        self._seat = suite.need.seat.joined(DeviceRequest(serial=bool(self._metrics)))
        self._one_file_each = suite.kind == "scripts" or suite.isolate == "file"
        self._queues: dict[DeviceRequest, deque[Work]] = defaultdict(deque)
        self._set_aside: dict[str, None] = {}
        self._stop = ""
        self._may_retry = suite.retries > 0
        self.summaries: list[str] = []

    @property
    def _configured(self) -> Configured:
        return self._supervisor.ledger.configured or Configured("")

    def run(self) -> None:
        if self._suite.kind == "scripts" and not self._supervisor.ledger.configured:
            self._supervisor.record(self._request.without_pytest(self.plan.root))
        with self._preload:
            self._drain(self._first_work())
            for attempt in range(2, self._suite.retries + 2):
                self._drain(self._split(Work(None, self._seat, attempt), self._failed()))
            self._preload.stop()
        self._supervisor.record(*self._metrics.unused(self._suite.paths))
        self._may_retry = False
        self._check_stop()

    def _first_work(self) -> Iterator[Work]:
        whole = Work(None, self._seat)
        told = self._configured
        selectors = [Selector(ids) for ids in (told.named or None, told.last_failed) if ids is not None]
        paths = [path for path in self._suite.paths if all(selector.touches(path) for selector in selectors)]
        if self._suite.kind == "scripts":
            scripts = [path for path in paths if not why_excluded(self.plan.exclusions, path)]
            scripts = [] if told.by_expression else scripts  # -k and -m choose among pytest's tests
            left = self.plan.left_to_others({each: each for each in scripts})
            scripts = [each for each in scripts if each not in left]
            self._settle_scope(whole, tuple(scripts), left)
            if not (self._request.listing or told.listing):
                yield from self._split(whole, scripts)
            elif scripts:
                self.summaries.append("\n".join(scripts))
        elif paths:
            yield replace(whole, list_files=self._one_file_each)
        else:
            self._settle_scope(whole)

    def _failed(self) -> list[str]:
        tests = self._supervisor.ledger.pages[self.plan.suite, self.plan.variant].tests
        imports = Selector(self._set_aside)
        return [name for name, test in tests.items() if test and test.outcome.fails and not imports.covers(name)]

    def _split(self, work: Work, ids: Iterable[str]) -> Iterator[Work]:
        work = Work(None, work.seat, work.attempt)
        groups = defaultdict(list)
        for test_id in ids:
            groups[file_of(test_id) if self._one_file_each else ""].append(test_id)
        return (replace(work, only=tuple(group)) for group in groups.values())

    def _drain(self, first: Iterable[Work]) -> None:
        """One phase for each kind of seat, with the serial ones last."""
        self._enqueue(first)
        while waiting := [seat for seat, queue in self._queues.items() if queue]:
            self._check_stop()
            seat = min(waiting, key=lambda seat: seat.serial)
            with self._devices.lease(seat, 1 if seat.serial else self._workers) as leases:
                if not leases:  # lost devices have been reported, and these tests stay `not_run`
                    self._queues[seat].clear()
                    continue
                self._preload.start(leases[0])
                # The proof is of the platform, so it cannot use imports made under a variant's variables.
                self._devices.prove(leases, "" if self._variant.env else self._preload.socket)
                self._phase(self._queues[seat], leases)
        self._check_stop()

    def _enqueue(self, works: Iterable[Work]) -> None:
        for work in works:
            self._queues[work.seat].append(work)

    def _why_stop(self) -> str:
        ledger, most = self._supervisor.ledger, self._configured.maxfail
        if most and ledger.failures >= most and not self._may_retry:
            return f"stopped after {ledger.failures} of its tests failed, as --maxfail={most} asks"
        if any(finding.kind is Kind.BAD_USAGE for finding in ledger.findings):
            return "stopped because pytest refused its arguments"
        return self._stop

    def _check_stop(self) -> None:
        if why := self._why_stop():
            raise Stopped(why)

    def _phase(self, queue: deque[Work], free: list[Lease]) -> None:
        running: list[tuple[Work, Batch]] = []
        while True:
            free = list(filter(self._devices.pool.usable, free))
            # pytest-cov would combine the files of a batch that is still writing them.
            one_at_a_time = self._workers == 0 or self._configured.coverage
            while queue and free and not (running and one_at_a_time) and not self._why_stop():
                work = queue.popleft()
                # One worker is not worth a controller, unless it was asked for.
                parallel = len(free) > 1 if self._workers == "auto" else self._workers > 0
                xdist = parallel and not self._one_file_each and not work.seat.serial
                leases, free = (free, []) if xdist else (free[:1], free[1:])
                running.append((work, self._start(work, leases, xdist=xdist)))
            if not running:
                return
            self._supervisor.beat()
            for work, batch in [each for each in running if self._supervisor.is_over(each[1])]:
                running = [each for each in running if each[1] is not batch]
                free += batch.plan.leases
                self._devices.check_after(batch)
                self._enqueue(self._what_is_left(work, batch))

    def _start(self, work: Work, leases: Sequence[Lease], *, xdist: bool) -> Batch:
        seat = work.seat.joined(DeviceRequest(serial=self._workers == 0))  # with no workers, every batch is alone
        plan = replace(self.plan, leases=tuple(leases), seat=seat, attempt=work.attempt)
        if self._suite.kind == "scripts":
            plan = replace(plan, paths=work.only or ())
            self._metrics.before_script()
            command = batch_commands.script(plan, self._suite.launcher, self._variant.args)
            return self._supervisor.start(plan, "script", command, self._env)
        # Only what bears on this batch, or the plans of isolated files would grow with the suite.
        wanted = Selector(work.only or ["."])
        plan = replace(
            plan,
            only=work.only,
            list_files=work.list_files,
            postponed=work.postponed,
            set_aside=tuple(filter(wanted.touches, self._set_aside)),
            xdist=xdist,
            warm=self._preload.socket,
        )
        args = [*self._variant.args, *["--cov-append"] * self._configured.coverage, *self._request.pytest_args]
        return self._supervisor.start(
            plan, "controller" if xdist else "pytest", batch_commands.pytest(plan, args), self._env
        )

    def _what_is_left(self, work: Work, batch: Batch) -> Iterator[Work]:
        """Work goes round again only after progress, so this always ends."""
        if self._suite.kind == "scripts":
            if batch.passed and self._metrics:
                self._supervisor.record(*self._metrics.after_script(batch))
            return
        self.summaries += filter(None, [batch.summary])
        self._stop = self._stop or batch.requests.get("stop", "")
        changed_course = self._change_course(batch)
        collected = batch.collected
        if collected is None:
            done = Selector(self._set_aside)
            if all(map(done.covers, work.only or self._suite.paths)):
                self._settle_scope(work)
            elif changed_course:
                # After a second death at import, the files before it wait for a batch of their own.
                # Importing them again for each such file would take quadratic time.
                survivors = (path for path in batch.imported if work.restarted and not done.covers(scope_of(path)))
                yield replace(work, restarted=True, postponed=tuple({*work.postponed, *survivors}))
            return
        handed_back = set(collected.deferred_files)
        asked = collected.deferred_files if work.only is None else work.only
        yield from self._split(work, (each for each in asked if file_of(each) in handed_back))
        by_seat = defaultdict(list)
        for deferred in collected.deferred_tests:
            by_seat[deferred.seat].append(deferred.id)
        yield from (Work(tuple(ids), seat, work.attempt) for seat, ids in by_seat.items())
        self._account_for_missing(work, collected)
        if (batch.finished or changed_course) and not self.plan.collect_only:
            yield from self._split(work, (each for each in collected.tests if each not in batch.finished))

    def _account_for_missing(self, work: Work, collected: Collected) -> None:
        """Tests are handed from one batch to the next by id."""
        found = {*collected.tests, *(each.id for each in collected.deferred_tests), *collected.deferred_files}
        missing = (each for each in work.only or () if "::" in each and found.isdisjoint((each, file_of(each))))
        self._give_up_on(missing, "a new process did not collect it again; give it an id that is always the same")

    def _give_up_on(self, ids: Iterable[str], reason: str) -> None:
        lost = (TestResult(each, self.plan.suite, Outcome.NOT_RUN, reason, self.plan.variant) for each in ids)
        self._supervisor.record(*(Finished("", each) for each in lost))

    def _change_course(self, batch: Batch) -> bool:
        """Act on what stood in this batch's way. Says whether another try would go differently."""
        known = len(self._set_aside)
        for name in batch.set_aside:
            self._set_aside[scope_of(name)] = None
            if scope_of(name) != name:
                self._lose_folder(name)
        if why := batch.requests.get("start_cold"):
            self._preload.give_up(why)
        if why := batch.requests.get("drop_xdist"):
            self._workers = 0
            message = f"ran in one process, because {why}; make its parameters the same in every process"
            self._supervisor.find(Kind.UNSTABLE_COLLECTION, suite_label(self.plan.suite, self.plan.variant), message)
        asked = not batch.requests.keys().isdisjoint(("start_cold", "drop_xdist"))
        return asked or bool(batch.lost_devices) or len(self._set_aside) > known

    def _lose_folder(self, conftest: str) -> None:
        """Nothing under a conftest that cannot be imported can be."""
        tests = self._supervisor.ledger.pages[self.plan.suite, self.plan.variant].tests
        if (entry := tests[conftest]) and entry.outcome.fails:
            files = (each for each in filter(Selector([scope_of(conftest)]).covers, self._files) if each not in tests)
            self._give_up_on(files, f"{conftest} could not be imported")

    def _settle_scope(self, work: Work, tests: tuple[str, ...] = (), left: tuple[str, ...] = ()) -> None:
        """Say what a piece of work holds, where no pytest will."""
        self._supervisor.record(Collected("", self.plan.suite, self.plan.variant, work.only, tests, left=left))
