"""Start all the watching that `run --record` needs."""

from __future__ import annotations

import sys
from collections.abc import Callable

from ...model import inputs
from ...model.events import Event
from ...model.plan import Plan
from . import function_calls, outside_reads
from .input_log import input_log


def install(plan: Plan, report: Callable[[Event], None]) -> None:
    is_watching = input_log.paths is not None  # in a fork of a warm process
    paths = input_log.start(plan, report)
    if is_watching:
        return
    # Nobody saw what these did as they were imported. A plugin that `-p` names is one.
    for module in list(sys.modules.values()):
        if paths.of_code(getattr(module, "__dict__", {}).get("__file__")):
            input_log.add_shared(f"{inputs.UNTRACED}imports {module.__name__} before tracing starts")
    outside_reads.watch(paths)
    function_calls.watch(paths)
