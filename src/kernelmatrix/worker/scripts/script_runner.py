"""Runs one Python script as `__main__`, and tells a skip from a failure by its exception."""

from __future__ import annotations

import faulthandler
import os
import sys
import types
from typing import NoReturn

from ...model.events import SKIP_STATUS, Interpreted, Raised, Skipping
from ...model.results import Outcome
from ...model.text import clip
from ..device.device_check import DeviceCheck
from ..device.health import describe
from ..drift import attribution
from ..emulate import device_only
from ..emulate.emulation_state import emulation
from ..processes.import_hooks import when_imported
from ..processes.own_imports import OwnImports
from ..processes.process import REASON_LIMIT, Process, current
from .script_tests import TestRunners


def _is_skip(error: BaseException) -> bool:
    """Without importing pytest or unittest, which the script may not have."""
    skips = [getattr(sys.modules.get("unittest"), "SkipTest", None)]
    skips.append(getattr(getattr(sys.modules.get("pytest"), "skip", None), "Exception", None))
    return isinstance(error, tuple(filter(None, skips)))


def main() -> None:
    process = current()
    # A launcher starts its ranks with its own interpreter options.
    faulthandler.enable()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    process.prepare_imports()
    emulation.begin(process.plan.timeout if process.plan.platform.target.emulated else 0.0)
    emulation.may_go_on = True
    test_runners, devices = TestRunners(process), DeviceCheck(process)
    when_imported("pytest", test_runners.watch_pytest)
    when_imported("unittest", test_runners.watch_unittest)
    leave = os._exit

    def report() -> None:
        if not process.is_a_fork:
            OwnImports(process).report()
            for backend in emulation.launches:
                process.emit(Interpreted(process.name, backend))
            if elsewhere := devices.after_test(process.plan.paths[0]) or devices.after_last_test():
                process.emit(Skipping(process.name, elsewhere, Outcome.NOT_RUN))

    def report_and_leave(status: int) -> NoReturn:
        try:
            report()
        finally:
            leave(status)

    os._exit = report_and_leave  # scripts leave this way to skip a framework's slow shutdown
    try:
        _run(process)
    finally:
        report()


def _run(process: Process) -> None:
    path = os.path.abspath(process.plan.paths[0])
    sys.argv[0] = process.plan.paths[0]
    sys.path[0] = os.path.dirname(os.path.realpath(path))
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = path
    try:
        with open(path, "rb") as source:
            compiled = compile(source.read(), path, "exec", dont_inherit=True)
        exec(compiled, module.__dict__)  # noqa: S102
    except BaseException as error:
        if process.is_a_fork:
            raise
        if _fell_short(process, error):
            return
        exits = isinstance(error, SystemExit)
        code = getattr(error, "code", None) if exits else 1
        skips = _is_skip(error) or code == SKIP_STATUS
        outcome = Outcome.SKIPPED if skips else Outcome.FAILED if code else Outcome.PASSED
        miss = attribution.of_exception(error) or (
            None if code else attribution.of_early_return(vars(module).get("main"))
        )
        if miss and (why := attribution.for_want_of_a_device(miss, process.plan)):
            process.emit(Skipping(process.name, why, Outcome.UNSUPPORTED))
            return
        if outcome is not Outcome.FAILED or not process.plan.platform.gaps_for(process.plan.paths[0]):
            process.blame(miss, process.plan.paths[0], outcome)
        if skips:
            # Exit 0, or a launcher would kill the other ranks and report a failure.
            process.emit(Skipping(process.name, f"exit status {SKIP_STATUS}" if exits else str(error)))
            return
        if exits:
            raise
        process.emit(Raised(process.name, clip(describe(error), REASON_LIMIT)))
        entry = error.__traceback__ and error.__traceback__.tb_next  # from the script's own frame
        sys.excepthook(type(error), error.with_traceback(entry), entry)
        sys.exit(1)
    if not _fell_short(process, None) and not process.is_a_fork:
        process.blame(attribution.of_early_return(vars(module).get("main")), process.plan.paths[0], Outcome.PASSED)


def _fell_short(process: Process, error: BaseException | None) -> bool:
    shortfall = None if process.is_a_fork else device_only.explain(error, process.plan.platform)
    if shortfall:
        process.emit(Skipping(process.name, str(shortfall), shortfall.outcome))
    return shortfall is not None
