"""Journaling the import of each conftest and test file, so that a death or a hang there has a name."""

from __future__ import annotations

import os
import traceback
import unittest
from collections.abc import Callable, Generator
from pathlib import Path
from types import ModuleType

import pytest

from ...model.declared import why_excluded
from ...model.events import Requested
from ...model.finding_kinds import Kind
from ...model.ids import Selector, file_of
from ...model.results import Outcome
from .. import private
from ..device import frameworks
from ..device.health import describe
from ..drift import attribution
from ..emulate import device_only
from ..emulate.emulation_state import EmulationLimit
from ..processes.process import Process
from .import_names import ImportNames
from .markers import Markers

_SKIPS = (pytest.skip.Exception, unittest.SkipTest)


class Imports:
    def __init__(self, process: Process, markers: Markers) -> None:
        self._process = process
        self._markers = markers
        self._set_aside = Selector(process.plan.set_aside)
        self._current = ""
        self._offset = 0
        self._broken_conftests: set[Path] = set()
        self.names = ImportNames()

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None]:
        plan = self._process.plan
        files = (Path(plan.root, path) for path in dict.fromkeys(map(file_of, plan.only or ())))
        self.names.configure(early_config.getini("python_files"), early_config.known_args_namespace.importmode, files)
        yield

    def load_conftest(self, path: Path, do_import: Callable[[], ModuleType]) -> ModuleType:
        __tracebackhide__ = True
        name = self._process.relative(path)
        # pytest loads the conftests of folders called test* before it asks what to ignore.
        unwanted = self._set_aside.covers(name) or why_excluded(self._process.plan.exclusions, name)
        if unwanted or not self.names.admits(path):
            return ModuleType("conftest")
        self._enter(name)
        try:
            return do_import()
        except (Exception, SystemExit, EmulationLimit, pytest.skip.Exception, pytest.fail.Exception) as error:
            self._broken_conftests.add(path.parent)
            cause = _cause(error)
            self._settle(name, cause, _explain(cause))
            if isinstance(error, EmulationLimit):  # pytest would not survive it
                raise ImportError(str(error)) from None
            raise
        finally:
            self._enter("")

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        folder = isinstance(collector, (pytest.Session, pytest.Directory))
        self._enter("" if folder else self._process.relative(collector.path))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        error: BaseException | None
        try:
            report = yield
            error = private.collection_error(report)
        except SystemExit as leaving:  # a script among the tests would end the whole batch
            report, error = pytest.CollectReport(collector.nodeid, "failed", _explain(leaving), []), leaving
        if report.passed and isinstance(collector, pytest.File) and (line := self._process.failing_line(self._offset)):
            self._process.settle(collector.nodeid, Outcome.FAILED, line, "", self._process.output_since(self._offset))
            return pytest.CollectReport(collector.nodeid, "failed", line, [])
        if report.passed or collector.path in self._broken_conftests:
            return report
        cause = _cause(error) if error else RuntimeError(report.longreprtext)
        name = collector.nodeid or "."
        unmet = self._markers.unmet_by_file(collector.path) if isinstance(cause, (ImportError, *_SKIPS)) else None
        if self._settle(name, cause, report.longreprtext, unmet) is Outcome.UNSUPPORTED:
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self) -> Generator[None]:
        self._enter("")
        yield
        self._keep_lease()

    def _enter(self, path: str) -> None:
        self._keep_lease()
        if path != self._current:
            self._current = path
            self._offset = self._process.enter("import" if path else "startup", path)

    def _settle(self, name: str, cause: BaseException, detail: str, unmet: str | None = None) -> Outcome:
        process, miss, skips = self._process, attribution.of_exception(cause), isinstance(cause, _SKIPS)
        lacks = miss and attribution.for_want_of_a_device(miss, process.plan)
        if why := unmet or device_only.explain(cause, process.plan.platform) or lacks:
            return process.settle(name, Outcome.UNSUPPORTED, str(why))
        if skips:
            outcome = process.settle(name, Outcome.SKIPPED, str(cause))
        else:
            outcome = process.settle(name, Outcome.FAILED, describe(cause), detail, process.output_since(self._offset))
        if outcome is not Outcome.KNOWN_GAP:  # which has named its cause already
            process.blame(miss, name, outcome)
        return outcome

    def _keep_lease(self) -> None:
        """Conftests often pick a device by worker number, which knows nothing of masks or other runs."""
        process = self._process
        if process.role == "controller":
            return
        for name, leased in process.lease.env.items():
            if (value := os.environ.get(name)) == leased:
                continue
            os.environ[name] = leased
            subject, change = self._current or "conftest", f"set {name} to {value!r} in place of the leased device"
            if frameworks.device_started(process.plan.platform.target):
                process.find(Kind.LEASE_BROKEN, subject, f"{change} and then started it; remove that setting")
                process.emit(Requested(process.name, "stop", "a process is on a device that it did not lease"))
                os._exit(1)
            process.find(Kind.LEASE_BROKEN, subject, f"{change}; undone", severity="warning")


def _cause(error: BaseException) -> BaseException:
    """The exception inside pytest's wrapping."""
    wrapped = type(error).__name__ in ("CollectError", "ConftestImportFailure")
    return (error.__cause__ or error) if wrapped else error


def _explain(error: BaseException) -> str:
    """A traceback that starts at the user's own file."""
    entry = error.__traceback__
    while entry and entry.tb_frame.f_code.co_name != "<module>":
        entry = entry.tb_next
    return "".join(traceback.format_exception(type(error), error, entry))
