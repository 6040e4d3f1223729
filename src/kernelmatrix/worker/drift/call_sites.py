"""Describe stacks and tracebacks as the lines of user code that they pass through."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from .user_code import Scope, read_source

_THIS_PACKAGE = __name__.partition(".")[0]
_IGNORED_PACKAGES = {*sys.stdlib_module_names, "_pytest", "pluggy", "xdist", "execnet", _THIS_PACKAGE}


@dataclass(frozen=True)
class CallSite:
    """One line on a stack. Two sites are equal if they have the same file, line and function."""

    file: str
    line: int
    function: str
    module_names: dict[str, Any] = field(compare=False, repr=False)
    frame: FrameType | None = field(default=None, compare=False, repr=False)

    def scope(self) -> Scope:
        """Return the names that this line can see. Its local names are known only if the frame was kept."""
        local_names = self.frame.f_locals if self.frame else None
        return Scope(read_source(self.file), self.module_names, local_names)


# Innermost site first, and without the frames of Python, pytest and kernelmatrix.
Stack = tuple[CallSite, ...]


def current_stack(*, keep_frames: bool) -> Stack:
    return tuple(_user_sites(traceback.walk_stack(sys._getframe()), keep_frames=keep_frames))


def error_stack(error: BaseException) -> Stack:
    outermost_first = list(traceback.walk_tb(error.__traceback__))
    return tuple(_user_sites(reversed(outermost_first), keep_frames=True))


def module_name(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _user_sites(frames: Iterable[tuple[FrameType, int]], *, keep_frames: bool) -> Iterator[CallSite]:
    for frame, line in frames:
        package = module_name(frame).partition(".")[0]
        if package not in _IGNORED_PACKAGES:
            code = frame.f_code
            yield CallSite(code.co_filename, line or 0, code.co_name, frame.f_globals, frame if keep_frames else None)
