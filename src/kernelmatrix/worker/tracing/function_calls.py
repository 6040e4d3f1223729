"""Seeing the first call of each of the project's functions in each test. coverage.py keeps working beside it."""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from ...model import inputs
from ...model.kernel_ids import KernelId
from .input_log import input_log
from .project_paths import ProjectPaths

_FREE_TOOL_IDS = (3, 4)  # of `sys.monitoring`; the others have agreed uses


def watch(paths: ProjectPaths) -> None:
    monitoring = getattr(sys, "monitoring", None)  # from Python 3.12
    free_ids = [tool_id for tool_id in _FREE_TOOL_IDS if monitoring and not monitoring.get_tool(tool_id)]
    if free_ids:
        input_log.watch_again = _start_monitoring(monitoring, free_ids[0], paths)
    else:
        input_log.watch_again = _Tracer(paths).watch_again
    input_log.watch_again()


def _record(frame: FrameType) -> None:
    code = frame.f_code
    if code.co_name == inputs.MODULE_CODE:
        input_log.watch_again()  # what an import calls is shared, even if this test has called it before
    elif not code.co_flags & inspect.CO_NEWLOCALS or code.co_name.endswith(("comp>", "<genexpr>")):
        return  # a class's body or a comprehension, which is a part of the code around it
    input_log.add_function(KernelId(code.co_filename, code.co_firstlineno, code.co_name), frame.f_back)


def _start_monitoring(monitoring: Any, tool_id: int, paths: ProjectPaths) -> Callable[[], None]:
    """Listen to each function until it has been called once. Return the function that listens to all again."""

    def on_start(code: CodeType, _offset: int) -> object:
        if paths.of_code(code.co_filename):
            _record(sys._getframe(1))
        return monitoring.DISABLE

    monitoring.use_tool_id(tool_id, "kernelmatrix")
    monitoring.register_callback(tool_id, monitoring.events.PY_START, on_start)
    monitoring.set_events(tool_id, monitoring.events.PY_START)
    return monitoring.restart_events  # type: ignore[no-any-return]


class _Tracer:
    """Hears every call, as the trace function. If coverage.py or a debugger has that, it is the profile function."""

    def __init__(self, paths: ProjectPaths) -> None:
        self._seen: set[tuple[str, int, str]] = set()
        self._has_started = False
        foreign_files = set()
        seen = self._seen

        # This runs for every call in the process, so it asks as little as it can of one that is not the project's.
        def on_event(frame: FrameType, event: str, _argument: object) -> None:
            if event != "call" or (filename := frame.f_globals.get("__file__")) in foreign_files:
                return
            if not paths.of_code(filename):
                foreign_files.add(filename)
                return
            code = frame.f_code
            key = code.co_filename, code.co_firstlineno, code.co_name
            if key not in seen:
                seen.add(key)
                _record(frame)

        self._on_event = on_event

    def watch_again(self) -> None:
        self._seen.clear()
        if self._on_event in (sys.gettrace(), sys.getprofile()):
            return
        if self._has_started and not _is_measuring_coverage():
            input_log.add(f"{inputs.UNTRACED}replaces Python's trace function")
        self._has_started = True
        if sys.gettrace() is None:
            sys.settrace(self._on_event)
            threading.settrace(self._on_event)
        elif sys.getprofile() is None:
            sys.setprofile(self._on_event)
            threading.setprofile(self._on_event)
        else:
            input_log.add(f"{inputs.UNTRACED}runs under both a tracer and a profiler")


def _is_measuring_coverage() -> bool:
    """Return whether coverage.py has the trace function. pytest-cov starts it before any conftest is imported."""
    tracer = getattr(sys.gettrace(), "__self__", sys.gettrace())
    return type(tracer).__module__.startswith("coverage")
