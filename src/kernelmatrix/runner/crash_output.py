"""Read what a dead process left in its log: its last output, and the stacks that faulthandler wrote as it died."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..worker.processes.logs import TAIL_BYTES, Log

_DUMP_START = "Fatal Python error: "  # how faulthandler begins its dump
_MAX_DUMP_BYTES = 200_000
_MAX_FRAMES = 20
# The line above each stack in the dump, such as "Current thread 0x7f00 (most recent call first):".
_THREAD_HEADING = re.compile(r"(Current thread|Thread|Stack) ")
# A frame in pytest, its plugins or our worker, or in code that has no file, such as <frozen runpy>.
_HIDDEN_FRAME = re.compile(r'^  File ".*/(_?pytest|pluggy|xdist|execnet|_kernelmatrix)/|^  File "<')


class CrashOutput(NamedTuple):
    """The end of a process's log, split into what it printed and its Python stacks."""

    output: str
    stack: str


def read_crash_output(log: Log, start: int) -> CrashOutput:
    """Read the end of a log, from the offset `start` at the earliest. The stack is empty if there is no dump."""
    text = log.tail(start, _MAX_DUMP_BYTES)
    dump_start = text.rfind(_DUMP_START)
    if dump_start == -1:
        return CrashOutput(log.tail(start), stack="")
    output = text[:dump_start]
    stack = _python_stacks(text[dump_start:])
    return CrashOutput(output[-TAIL_BYTES:], stack[:TAIL_BYTES])


def _python_stacks(dump: str) -> str:
    """Return the Python stack of each thread in a faulthandler dump, with only the frames that concern the user."""
    stacks = []
    for paragraph in dump.split("\n\n"):
        heading, *frames = paragraph.strip().split("\n")
        frames = [frame for frame in frames if not _HIDDEN_FRAME.match(frame)]
        # Python 3.14 also dumps the native stack, under "Current thread's C stack trace".
        if frames and _THREAD_HEADING.match(heading) and "C stack" not in heading:
            stacks.append("\n".join([heading, *frames[:_MAX_FRAMES]]))
    # The thread that received the signal comes first.
    stacks.sort(key=lambda stack: not stack.startswith("Current"))
    return "\n\n".join(stacks)
