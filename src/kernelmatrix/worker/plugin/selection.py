"""Choose which of a suite's files and tests this process runs, and which it defers to a later batch."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import NoReturn

import pytest

from ...model.declared import why_excluded
from ...model.events import Collected, Concluded, Configured, Deferred, Narrowed
from ...model.ids import Selector
from ...model.results import Outcome
from ...model.text import printable
from .. import private
from ..processes.process import Process
from .import_names import ImportNames
from .markers import Markers
from .scheduler import scheduling_unit, xdist_group

# Finds `loadfile` in `--dist=loadfile` or `--dist loadfile`.
_DIST_MODE = re.compile(r"--dist[= ](load\w*)")


class Selection:
    """The pytest plugin that limits collection to the files and tests of this batch."""

    def __init__(self, process: Process, markers: Markers, import_names: ImportNames, options: Configured) -> None:
        plan = process.plan
        self._process = process
        self._plan = plan
        self._markers = markers
        self._import_names = import_names
        self._set_aside = Selector(plan.set_aside)
        self._postponed = set(plan.postponed)

        self._selectors: list[Selector] = []  # a test must be in all of them
        if plan.only is not None:
            self._selectors.append(Selector(plan.only))
        if options.named:
            self._selectors.append(Selector(options.named))
        if options.last_failed is not None:
            self._selectors.append(Selector(options.last_failed))

        self._is_filtered = options.by_expression or options.last_failed is not None or "::" in "".join(options.filters)

        self._deferred_files: dict[str, None] = {}  # an ordered set
        self._deferred_tests: list[Deferred] = []
        self._left_to_other_shards: tuple[str, ...] = ()
        self.opened_files: list[str] = []
        self._deselected: list[str] = []
        self._unchanged: set[str] = set()
        self._id_counts: Counter[str] = Counter()
        self._seen_items: dict[int, pytest.Item] = {}  # by `id()`. A flag in the stash would be shared by copies.

    def collected_event(self, session: pytest.Session) -> Collected:
        """Return the event that tells the host what this process will run, and what it will not."""
        return Collected(
            self._process.name,
            self._plan.suite,
            self._plan.variant,
            scope=self._plan.only,
            tests=tuple(item.nodeid for item in session.items),
            deferred_tests=tuple(self._deferred_tests),
            deferred_files=tuple(self._deferred_files),
            left=self._left_to_other_shards,
            opened=tuple(self.opened_files) if self._plan.collect_only else (),
            deselected=tuple(self._deselected),
            unchanged=self._plan.counted_here(self._unchanged),
        )

    def pytest_configure(self, config: pytest.Config) -> None:
        config.args = self._path_arguments()

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Session) and not set(self._path_arguments()).issubset(collector.config.args):
            self._process.emit(Narrowed("paths removed by a plugin"))

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, bool | None, bool | None]:
        """Ignore the paths that are not in this batch.

        This is a wrapper, because pytest asks no other plugin after a conftest has answered False.
        """
        ignored = yield
        if not self._wants_path(self._process.relative_path(collection_path)):
            return True
        return ignored

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        """Defer a file that this process should not import, by answering with an empty report."""
        if not isinstance(collector, pytest.File):
            return None
        path = self._process.relative_path(collector.path)
        if self._plan.list_files or path in self._postponed or not self._import_names.claim(collector.path):
            self._deferred_files[path] = None
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        self.opened_files.append(path)
        return None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> Generator[None]:
        """Drop the cases that a sample cannot reach. Making tests of them is most of the cost of collecting."""
        yield
        sample = self._plan.sample
        if sample and not self._is_filtered and not self._plan.test_ids:
            function_id = metafunc.definition.nodeid
            private.keep_first_cases(metafunc, sample.size, key=lambda case: sample.rank(f"{function_id}[{case}]"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_itemcollected(self, item: pytest.Item) -> None:
        """Add `[#2]`, `[#3]` and so on to repeated test ids, so that each test has its own outcome.

        This hook runs before any test is deselected, so the numbers do not depend on the selection.
        """
        if id(item) in self._seen_items:
            return
        self._seen_items[id(item)] = item
        test_id = printable(item.nodeid)
        self._id_counts[test_id] += 1
        if self._id_counts[test_id] > 1:
            private.set_nodeid(item, f"{item.nodeid}[#{self._id_counts[test_id]}]")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> Generator[None]:
        """After all other plugins have had their turn, keep only the tests that this process runs."""
        if self._plan.list_files:
            self._report_files_and_exit(session)
        ids_before = set()
        if self._plan.collect_only:
            ids_before = {item.nodeid for item in items}

        yield

        for item in items:  # a plugin may have added some
            self.pytest_itemcollected(item)
        self._deselected = sorted(ids_before.difference(item.nodeid for item in items))
        selected = [item for item in items if self._is_selected(item.nodeid)]
        self._unchanged = self._plan.unchanged_among(item.nodeid for item in selected)
        selected = [item for item in selected if item.nodeid not in self._unchanged]
        if self._plan.share:
            selected = self._keep_this_shard(selected, session.config)
        items[:] = [item for item in selected if self._admit(item)]

    def _path_arguments(self) -> list[str]:
        """Return the paths to give pytest. Folders stay folders, so `python_files` and `collect_ignore` apply."""
        return [f"./{path}" for path in self._plan.paths if self._wants_path(path)]

    def _wants_path(self, path: str) -> bool:
        return (
            all(selector.touches(path) for selector in self._selectors)
            and not self._set_aside.covers(path)
            and not why_excluded(self._plan.exclusions, path)
        )

    def _is_selected(self, test_id: str) -> bool:
        return all(selector.covers(test_id) for selector in self._selectors)

    def _report_files_and_exit(self, session: pytest.Session) -> NoReturn:
        """End a batch that only lists files. It exits here, so that the conftests do not see an empty session."""
        self._keep_this_shard([], session.config)
        self._process.emit(self.collected_event(session))
        self._process.enter_phase("exit")
        self._process.emit(Concluded(self._process.name, 0))
        os._exit(0)

    def _keep_this_shard(self, items: list[pytest.Item], config: pytest.Config) -> list[pytest.Item]:
        """Return the tests that belong to this shard, and drop the deferred files that belong to others."""
        dist_mode = self._dist_mode(config)
        units = {path: path for path in self._deferred_files}
        for item in items:
            default_unit = item.nodeid
            if self._markers.marks_for(item).is_benchmark:
                default_unit = item.nodeid.partition("[")[0]  # its cases stay with their baseline, on one machine
            units[item.nodeid] = scheduling_unit(dist_mode, item.nodeid, xdist_group(item)) or default_unit

        self._left_to_other_shards = self._plan.left_to_others(units)
        left = set(self._left_to_other_shards)
        self._deferred_files = dict.fromkeys(path for path in self._deferred_files if path not in left)
        return [item for item in items if item.nodeid not in left]

    def _dist_mode(self, config: pytest.Config) -> str:
        """Return the last `--dist` mode in the arguments, such as `loadfile`, or an empty string.

        pytest's parsed option cannot be used, because its value depends on whether this batch uses xdist.
        """
        arguments = [*config.getini("addopts"), *self._plan.user_args, *config.invocation_params.args]
        modes = _DIST_MODE.findall(" ".join(arguments))
        return modes[-1] if modes else ""

    def _admit(self, item: pytest.Item) -> bool:
        """Return whether this process runs the test.

        An excluded test gets its outcome here. A test that needs more hardware than this batch has is deferred.
        """
        plan = self._plan
        if reason := why_excluded(plan.exclusions, item.nodeid):
            self._process.finish_without_running(item.nodeid, Outcome.UNSUPPORTED, reason)
            return False
        marks = self._markers.marks_for(item)
        if plan.only_benchmarks and not marks.is_benchmark:
            return False
        device_request = plan.device_request.combined_with(marks.need.device_request)
        if device_request == plan.device_request or marks.why_unsupported or plan.collect_only:
            return True
        self._deferred_tests.append(Deferred(item.nodeid, device_request))
        return False
