"""Decide which tests of a suite the next batches run.

A batch reports what it collected, what it finished and what it deferred. Whatever is left becomes more work.
This one rule covers crashes, isolated files, clashing file names, exclusive tests, benchmarks and retries.

A batch *defers* a test that needs other devices, or a file that needs its own process: a later batch runs it.
A file is *set aside* if it got its outcome at import, such as a failure or a skip: no later batch imports it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..config import Suite
from ..model.declared import why_excluded
from ..model.events import Collected, Finished
from ..model.ids import Selector, file_of, scope_of
from ..model.needs import DeviceRequest
from ..model.plan import Plan
from ..model.results import Outcome, TestResult
from .batch import Batch
from .supervisor import Supervisor


@dataclass(frozen=True)
class Work:
    """What one batch is asked to run."""

    only: tuple[str, ...] | None  # files or tests; None is the whole suite
    device_request: DeviceRequest
    attempt: int = 1
    list_files: bool = False  # import nothing, and defer every file
    postponed: tuple[str, ...] = ()  # files to defer without importing them
    restarted: bool = False  # an earlier batch for this work ended before it had collected


class WorkPlanner:
    """Makes the work for one suite under one variant, and records the tests that no batch can run."""

    def __init__(
        self, suite: Suite, files: Sequence[str], plan: Plan, device_request: DeviceRequest, supervisor: Supervisor
    ) -> None:
        self._suite = suite
        self._files = files
        self._plan = plan
        self._device_request = device_request
        self._supervisor = supervisor
        # An ordered set of the files and folders that got an outcome at import. No batch imports them again.
        self._set_aside: dict[str, None] = {}
        self.one_file_per_batch = suite.kind == "scripts" or suite.isolate == "file"

    def first_pytest_work(self) -> list[Work]:
        """Return the work that starts a pytest suite. There is none if the command line selects nothing in it."""
        if not self._selected(self._suite.paths):
            self._record_collected(scope=None)
            return []
        return [Work(None, self._device_request, list_files=self.one_file_per_batch)]

    def collect_scripts(self) -> list[str]:
        """Return the scripts that this run or shard should run, and record them as collected."""
        scripts = []
        if not self._supervisor.pytest_config.by_expression:  # -k and -m choose among pytest's tests
            scripts = [
                path for path in self._selected(self._suite.paths) if not why_excluded(self._plan.exclusions, path)
            ]
        unchanged = self._plan.unchanged_among(scripts)
        scripts = [script for script in scripts if script not in unchanged]
        for_other_shards = self._plan.left_to_others({script: script for script in scripts})
        scripts = [script for script in scripts if script not in for_other_shards]
        plan = self._plan
        collected = Collected("", plan.suite, plan.variant, scope=None, tests=tuple(scripts))
        self._supervisor.record(replace(collected, left=for_other_shards, unchanged=plan.counted_here(unchanged)))
        return scripts

    def work_for(self, ids: Iterable[str]) -> list[Work]:
        """Return the work that runs these scripts or tests for the first time."""
        return self._split(ids, self._device_request, attempt=1)

    def collection_work(self, files: Iterable[str]) -> list[Work]:
        """Return the work that collects these files, less those that are not selected or have their outcome."""
        return self.work_for(path for path in self._selected(files) if path not in self._tests())

    def retry_work(self, attempt: int) -> list[Work]:
        """Return the work that runs the failed tests again. Failed imports are not retried."""
        set_aside = Selector(self._set_aside)
        failed = [
            test_id
            for test_id, test in self._tests().items()
            if test and test.outcome.fails and not set_aside.covers(test_id)
        ]
        return self._split(failed, self._device_request, attempt)

    def remaining_work(self, work: Work, batch: Batch, *, conditions_changed: bool) -> Iterator[Work]:
        """Yield the work that a pytest batch has left undone.

        Work is repeated only if a test has finished or the conditions have changed, so a suite always ends.
        """
        collected = batch.collected
        if collected is None:
            set_aside = Selector(self._set_aside)
            if all(set_aside.covers(path) for path in work.only or self._suite.paths):
                self._record_collected(scope=work.only)
            elif conditions_changed:
                yield _restart(work, batch, set_aside)
            return

        yield from self._split(_in_deferred_files(work, collected), work.device_request, work.attempt)
        yield from _deferred_test_work(collected, work.attempt)
        self._record_vanished_tests(work, collected)
        if (batch.finished or conditions_changed) and not self._plan.collect_only:
            unfinished = (test_id for test_id in collected.tests if test_id not in batch.finished)
            yield from self._split(unfinished, work.device_request, work.attempt)

    def set_aside(self, paths: Iterable[str]) -> bool:
        """Keep later batches from importing these files. Return whether any of them is new."""
        count_before = len(self._set_aside)
        for path in paths:
            scope = scope_of(path)
            self._set_aside[scope] = None
            if scope != path:  # it is a conftest, so its whole folder is set aside
                self._record_files_under(conftest=path)
        return len(self._set_aside) > count_before

    def set_aside_for(self, work: Work) -> tuple[str, ...]:
        """Return only those set-aside paths that overlap with this work.

        If we passed all of them, the plan of each isolated file would grow with the size of the suite.
        """
        wanted = Selector(work.only or ["."])
        return tuple(path for path in self._set_aside if wanted.touches(path))

    def _tests(self) -> dict[str, TestResult | None]:
        return self._supervisor.suite_state(self._plan).tests

    def _selected(self, paths: Iterable[str]) -> list[str]:
        """Return those of the paths that the command line's paths and `--lf` select."""
        config = self._supervisor.pytest_config
        selectors = []
        if config.named:
            selectors.append(Selector(config.named))
        if config.last_failed is not None:
            selectors.append(Selector(config.last_failed))
        return [path for path in paths if all(selector.touches(path) for selector in selectors)]

    def _split(self, ids: Iterable[str], device_request: DeviceRequest, attempt: int) -> list[Work]:
        """Return the work that runs these files or tests: one `Work` for each isolated file, or one for all."""
        groups = defaultdict(list)
        for test_id in ids:
            key = file_of(test_id) if self.one_file_per_batch else ""
            groups[key].append(test_id)
        return [Work(tuple(group), device_request, attempt) for group in groups.values()]

    def _record_vanished_tests(self, work: Work, collected: Collected) -> None:
        """Give `not_run` to the tests that a batch was asked to run but did not collect.

        Tests pass from one batch to the next by id, so this happens when an id differs between processes.
        """
        deferred_tests = [test.id for test in collected.deferred_tests]
        seen = {*collected.tests, *deferred_tests, *collected.deferred_files}
        asked_tests = [test_id for test_id in work.only or () if "::" in test_id]
        vanished = [test_id for test_id in asked_tests if test_id not in seen and file_of(test_id) not in seen]
        self._record_not_run(vanished, "a new process did not collect it again; give it an id that is always the same")

    def _record_files_under(self, conftest: str) -> None:
        """If a conftest failed at import, give `not_run` to the files under it. They cannot be imported either."""
        tests = self._tests()
        result = tests[conftest]
        if result and result.outcome.fails:
            folder = Selector([scope_of(conftest)])
            files = [file for file in self._files if folder.covers(file) and file not in tests]
            self._record_not_run(files, f"{conftest} could not be imported")

    def _record_not_run(self, ids: Iterable[str], reason: str) -> None:
        plan = self._plan
        tests = [TestResult(test_id, plan.suite, Outcome.NOT_RUN, reason, plan.variant) for test_id in ids]
        self._supervisor.record(*(Finished("", test) for test in tests))

    def _record_collected(self, scope: tuple[str, ...] | None) -> None:
        """Record a `Collected` event when no pytest process will. A `scope` of None means the whole suite."""
        self._supervisor.record(Collected("", self._plan.suite, self._plan.variant, scope))


def _restart(work: Work, batch: Batch, set_aside: Selector) -> Work:
    """Return the work to try again after a batch that ended before it had collected.

    From the second restart on, the files that were imported without a problem are postponed to a later batch.
    Importing them again after every file that crashes would take quadratic time.
    """
    postponed = set(work.postponed)
    if work.restarted:
        postponed.update(path for path in batch.imported if not set_aside.covers(scope_of(path)))
    return replace(work, restarted=True, postponed=tuple(postponed))


def _in_deferred_files(work: Work, collected: Collected) -> Sequence[str]:
    """Return the files or tests of this work that the batch deferred because their file needs its own process."""
    deferred_files = set(collected.deferred_files)
    asked = collected.deferred_files if work.only is None else work.only
    return [test_id for test_id in asked if file_of(test_id) in deferred_files]


def _deferred_test_work(collected: Collected, attempt: int) -> list[Work]:
    """Return the work for the tests that need other devices than their batch had: one piece for each request."""
    ids_by_request = defaultdict(list)
    for test in collected.deferred_tests:
        ids_by_request[test.seat].append(test.id)
    return [Work(tuple(ids), device_request, attempt) for device_request, ids in ids_by_request.items()]
