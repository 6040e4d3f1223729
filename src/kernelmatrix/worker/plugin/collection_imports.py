"""Report the import of each conftest and test file, so that the host can name the file that crashes or hangs.

A "failed lookup" is a failed attempt to import an upstream package, or to get a name from it. A "lease" is the set of
devices that this process may use.
"""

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
from ..device.health import describe_error
from ..drift import attribution
from ..emulate import device_only
from ..emulate.emulation_state import EmulationLimit
from ..processes.process import Process
from . import failure_hints
from .import_names import ImportNames
from .markers import Markers

_SKIP_EXCEPTIONS = (pytest.skip.Exception, unittest.SkipTest)


class CollectionImports:
    """The pytest plugin that follows imports during collection, and gives an outcome to each file that fails."""

    def __init__(self, process: Process, markers: Markers) -> None:
        self._process = process
        self._markers = markers
        self._set_aside = Selector(process.plan.set_aside)
        self._current_file = ""  # empty between imports
        self._log_offset = 0  # where the current file's output starts
        self._broken_conftest_folders: set[Path] = set()
        self.import_names = ImportNames()

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None]:
        plan = self._process.plan
        requested_files = dict.fromkeys(file_of(test_id) for test_id in plan.only or ())
        self.import_names.configure(
            python_files=early_config.getini("python_files"),
            import_mode=early_config.known_args_namespace.importmode,
            priority_files=[Path(plan.root, file) for file in requested_files],
        )
        yield

    def load_conftest(self, path: Path, do_import: Callable[[], ModuleType]) -> ModuleType:
        """Import a conftest, or return an empty module if it is not part of this batch."""
        __tracebackhide__ = True
        name = self._process.relative_path(path)
        # pytest loads the conftests of folders called test* before it asks what to ignore.
        is_unwanted = self._set_aside.covers(name) or why_excluded(self._process.plan.exclusions, name)
        if is_unwanted or not self.import_names.claim(path):
            return ModuleType("conftest")

        self._set_current_file(name)
        try:
            return do_import()
        except (Exception, SystemExit, EmulationLimit, pytest.skip.Exception, pytest.fail.Exception) as error:
            self._broken_conftest_folders.add(path.parent)
            cause = _unwrap(error)
            self._report_import_error(name, cause, _format_traceback(cause))
            if isinstance(error, EmulationLimit):  # it would crash pytest
                raise ImportError(str(error)) from None
            raise
        finally:
            self._set_current_file("")

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, (pytest.Session, pytest.Directory)):
            self._set_current_file("")
        else:
            self._set_current_file(self._process.relative_path(collector.path))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """Give an outcome to a collector that failed or was skipped, as it has no tests that could get one."""
        error: BaseException | None
        try:
            report = yield
            error = private.collection_error(report)
        except SystemExit as system_exit:  # a script among the tests would end the whole batch
            report = pytest.CollectReport(collector.nodeid, "failed", _format_traceback(system_exit), [])
            error = system_exit

        if report.passed:
            return self._apply_failure_patterns(collector, report)
        if collector.path in self._broken_conftest_folders:
            return report

        cause = _unwrap(error) if error else RuntimeError(report.longreprtext)
        unmet_need = None
        if isinstance(cause, (ImportError, *_SKIP_EXCEPTIONS)):
            unmet_need = self._markers.unmet_need_of_file(collector.path)
        outcome = self._report_import_error(collector.nodeid or ".", cause, report.longreprtext, unmet_need)
        if outcome is Outcome.UNSUPPORTED:
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self) -> Generator[None]:
        self._set_current_file("")
        yield
        self._restore_lease()

    def _set_current_file(self, path: str) -> None:
        """Tell the host which file is being imported. An empty path means none."""
        self._restore_lease()
        if path != self._current_file:
            self._current_file = path
            self._log_offset = self._process.enter_phase("import" if path else "startup", path)

    def _apply_failure_patterns(
        self, collector: pytest.Collector, report: pytest.CollectReport
    ) -> pytest.CollectReport:
        """Return a failed report if the file's import printed a line that counts as a failure, or else `report`."""
        if not isinstance(collector, pytest.File):
            return report
        line = self._process.failure_in_output(self._log_offset)
        if not line:
            return report
        output = self._process.output_since(self._log_offset)
        self._process.finish_without_running(collector.nodeid, Outcome.FAILED, line, "", output)
        return pytest.CollectReport(collector.nodeid, "failed", line, [])

    def _report_import_error(
        self, name: str, cause: BaseException, detail: str, unmet_need: str | None = None
    ) -> Outcome:
        """Report the outcome of a file that could not be imported, and return that outcome."""
        process = self._process
        failed_lookup = attribution.lookup_behind_exception(cause)
        missing_device = None
        if failed_lookup:
            missing_device = attribution.missing_device_reason(failed_lookup, process.plan)
        why_unsupported = unmet_need or device_only.find_emulation_limit(cause, process.plan.platform) or missing_device
        if why_unsupported:
            return process.finish_without_running(name, Outcome.UNSUPPORTED, str(why_unsupported))

        if isinstance(cause, _SKIP_EXCEPTIONS):
            outcome = process.finish_without_running(name, Outcome.SKIPPED, str(cause))
        else:
            failure_hints.report_hints(process, name, cause)
            reason = describe_error(cause)
            outcome = process.finish_without_running(
                name, Outcome.FAILED, reason, detail, process.output_since(self._log_offset)
            )
        if outcome is not Outcome.KNOWN_GAP:  # a known gap names its cause already
            process.report_failed_lookup(failed_lookup, name, outcome)
        return outcome

    def _restore_lease(self) -> None:
        """Undo any change to the environment variables that select the leased device.

        Conftests often pick a device by worker number, which ignores device masks and other runs. If a framework has
        already initialized a device, undoing is too late, so stop the run.
        """
        process = self._process
        if process.role == "controller":
            return
        for name, leased_value in process.lease.env.items():
            value = os.environ.get(name)
            if value == leased_value:
                continue
            os.environ[name] = leased_value
            subject = self._current_file or "conftest"
            change = f"set {name} to {value!r} in place of the leased device"
            if frameworks.device_started(process.plan.platform.target):
                process.report_finding(Kind.LEASE_BROKEN, subject, f"{change} and then started it; remove that setting")
                process.emit(Requested(process.name, "stop", "a process is on a device that it did not lease"))
                os._exit(1)
            process.report_finding(Kind.LEASE_BROKEN, subject, f"{change}; undone", severity="warning")


def _unwrap(error: BaseException) -> BaseException:
    """Return the original exception, if pytest has wrapped it in one of its own."""
    if type(error).__name__ in ("CollectError", "ConftestImportFailure"):
        return error.__cause__ or error
    return error


def _format_traceback(error: BaseException) -> str:
    """Format the traceback from the user's file onwards."""
    entry = error.__traceback__
    while entry and entry.tb_frame.f_code.co_name != "<module>":
        entry = entry.tb_next
    return "".join(traceback.format_exception(type(error), error, entry))
