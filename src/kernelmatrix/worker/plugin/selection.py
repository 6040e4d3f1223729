"""Which of a suite's files and tests this process takes, and which it hands back to the host."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Generator
from pathlib import Path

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
from .scheduler import group_of, unit_of

_COLLECTION_SETTINGS = ("python_", "norecursedirs", "addopts", "collect_")
_COLLECTORS = ("no:python", "no:unittest", "no:doctest")
_LISTINGS = ("collectonly", "help", "markers", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")
_FILTERS = {
    "keyword": "-k",
    "markexpr": "-m",
    "deselect": "--deselect",
    "ignore": "--ignore",
    "ignore_glob": "--ignore-glob",
    "stepwise": "--stepwise",
    "inifilename": "-c",
}


def read_options(process: Process, config: pytest.Config) -> Configured:
    """The project's `addopts` define its suites. Only what was added for this run makes it partial."""
    given = private.parse_alone(config, process.plan.user_args)
    named = []
    for argument in given.file_or_dir:
        path, colons, name = argument.partition("::")
        named.append(process.relative(Path(process.plan.root, path)) + colons + name)
    filters = [f"{flag} {value}" for key, flag in _FILTERS.items() if (value := _shown(getattr(given, key, None)))]
    filters += [f"-o {each}" for each in given.override_ini or () if each.startswith(_COLLECTION_SETTINGS)]
    filters += [f"-p {name}" for name in given.plugins if name in _COLLECTORS]
    last_failed = _last_failed(process, config)
    return Configured(
        process.name,
        filters=(*named, *filters, *(() if last_failed is None else ["--lf"])),
        named=tuple(named),
        options=tuple(each for each in process.plan.user_args if each not in given.file_or_dir),
        last_failed=last_failed,
        by_expression=bool(given.keyword or given.markexpr),
        listing=any(config.getoption(name, default=False) for name in _LISTINGS),
        maxfail=config.getoption("maxfail") or 0,
        junit=config.getoption("xmlpath", default=None) or "",
        coverage=config.pluginmanager.hasplugin("_cov") and not config.getoption("no_cov"),
    )


def _shown(value: object) -> str:
    return " ".join(value) if isinstance(value, list) else str(value or "")


def _last_failed(process: Process, config: pytest.Config) -> tuple[str, ...] | None:
    """Take over `--lf`: pytest's record lacks crashes, and it would run all of each suite that had none."""
    if not config.getoption("lf", default=False):
        return None
    config.option.lf = False
    try:
        failed = tuple(json.loads(Path(process.plan.last_failed).read_bytes())["tests"])
    except (OSError, ValueError):
        failed = ()
    return failed if failed or config.getoption("last_failed_no_failures") == "none" else None


class Selection:
    def __init__(self, process: Process, markers: Markers, names: ImportNames, options: Configured) -> None:
        self._process = process
        self._plan = plan = process.plan
        self._markers = markers
        narrowed = (plan.only, options.named or None, options.last_failed)
        self._selectors = [Selector(ids) for ids in narrowed if ids is not None]
        self._set_aside = Selector(plan.set_aside)
        self._names = names
        self._postponed = set(plan.postponed)
        self._deferred_files: dict[str, None] = {}
        self._deferred_tests: list[Deferred] = []
        self._left: tuple[str, ...] = ()
        self._opened: list[str] = []
        self._deselected: list[str] = []
        self._times_seen: Counter[str] = Counter()
        self._numbered: dict[int, pytest.Item] = {}  # by identity: a copy of an item shares its stash

    def wants(self, path: str) -> bool:
        return (
            all(selector.touches(path) for selector in self._selectors)
            and not self._set_aside.covers(path)
            and not why_excluded(self._plan.exclusions, path)
        )

    def collected(self, session: pytest.Session) -> Collected:
        return Collected(
            self._process.name,
            self._plan.suite,
            self._plan.variant,
            scope=self._plan.only,
            tests=tuple(item.nodeid for item in session.items),
            deferred_tests=tuple(self._deferred_tests),
            deferred_files=tuple(self._deferred_files),
            left=self._left,
            opened=tuple(self._opened),
            deselected=tuple(self._deselected),
        )

    def pytest_configure(self, config: pytest.Config) -> None:
        # Folders stay folders, so that `python_files` and `collect_ignore` apply as they always do.
        config.args = self._args()

    def _args(self) -> list[str]:
        return [f"./{path}" for path in self._plan.paths if self.wants(path)]

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Session) and not set(self._args()) <= set(collector.config.args):
            self._process.emit(Narrowed("paths removed by a plugin"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_itemcollected(self, item: pytest.Item) -> None:
        """Number the items that share an id, before any is deselected. Each then has an outcome of its own."""
        if id(item) in self._numbered:
            return
        self._numbered[id(item)] = item
        name = printable(item.nodeid)
        self._times_seen[name] += 1
        if self._times_seen[name] > 1:
            private.rename(item, f"{item.nodeid}[#{self._times_seen[name]}]")

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, bool | None, bool | None]:
        """A wrapper, because a conftest that answers False would be the only one asked."""
        ignored = yield
        return ignored if self.wants(self._process.relative(collection_path)) else True

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        if not isinstance(collector, pytest.File):
            return None
        path = self._process.relative(collector.path)
        if self._plan.list_files or path in self._postponed or not self._names.admits(collector.path):
            self._deferred_files[path] = None
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        self._opened += [path] * self._plan.collect_only
        return None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> Generator[None]:
        if self._plan.list_files:  # that is done, and the conftests need not see an empty session
            self._own_share([], session.config)
            self._process.emit(self.collected(session))
            self._process.enter("exit")
            self._process.emit(Concluded(self._process.name, 0))
            os._exit(0)
        found = [item.nodeid for item in items] if self._plan.collect_only else []
        yield
        for item in items:  # a plugin may have added some
            self.pytest_itemcollected(item)
        self._deselected = sorted(set(found).difference(item.nodeid for item in items))
        chosen = [item for item in items if all(selector.covers(item.nodeid) for selector in self._selectors)]
        items[:] = filter(self._takes, self._own_share(chosen, session.config) if self._plan.share else chosen)

    def _own_share(self, items: list[pytest.Item], config: pytest.Config) -> list[pytest.Item]:
        # From the arguments, because the option itself depends on whether this machine uses xdist.
        args = " ".join([*config.getini("addopts"), *self._plan.user_args, *config.invocation_params.args])
        dist = ["", *re.findall(r"--dist[= ](load\w*)", args)][-1]
        units = {path: path for path in self._deferred_files}
        for item in items:
            # A benchmark's cases stay with their baseline, on one machine.
            alone = item.nodeid.partition("[")[0] if self._markers.of(item).timed else item.nodeid
            units[item.nodeid] = unit_of(dist, item.nodeid, group_of(item)) or alone
        self._left = self._plan.left_to_others(units)
        left = set(self._left)
        self._deferred_files = dict.fromkeys(path for path in self._deferred_files if path not in left)
        return [item for item in items if item.nodeid not in left]

    def _takes(self, item: pytest.Item) -> bool:
        if reason := why_excluded(self._plan.exclusions, item.nodeid):
            self._process.settle(item.nodeid, Outcome.UNSUPPORTED, reason)
            return False
        marks = self._markers.of(item)
        if self._plan.only_benchmarks and not marks.timed:
            return False
        seat = self._plan.seat.joined(marks.need.seat)
        if seat == self._plan.seat or marks.unmet or self._plan.collect_only:
            return True
        self._deferred_tests.append(Deferred(item.nodeid, seat))
        return False
