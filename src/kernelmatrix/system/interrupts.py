"""Turning SIGINT and SIGTERM into an exception at a moment of our choosing, never in the middle of a write."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Iterator

_POLL_SECONDS = 0.01
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(Exception):
    pass


class Stopped(Exception):
    """The run itself asks to start nothing more, as `-x` does."""


class Interrupts:
    def __init__(self, *, debugging: bool = False, follow_parent: bool = False) -> None:
        self._debugging = debugging
        self._parent = os.getppid() if follow_parent else None
        self.cause = ""

    @contextlib.contextmanager
    def caught(self) -> Iterator[None]:
        def note(number: int, _: object) -> None:
            if not (self._debugging and number == signal.SIGINT):  # Ctrl-C is the debugger's
                self.cause = signal.Signals(number).name

        # Under nohup, a hang-up stays ignored.
        wanted = [each for each in _SIGNALS if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN]
        previous = {number: signal.signal(number, note) for number in wanted}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def check(self) -> None:
        if self._parent is not None and os.getppid() != self._parent:
            self.cause = self.cause or "the end of nox"
        if self.cause:
            raise Interrupted(self.cause)

    def wait(self) -> None:
        """One beat of a polling loop."""
        self.check()
        time.sleep(_POLL_SECONDS)
