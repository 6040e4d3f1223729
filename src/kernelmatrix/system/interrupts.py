"""Turning SIGINT and SIGTERM into an exception at a moment of our choosing, never in the middle of a write."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Iterator

_POLL_SECONDS = 0.01


class Interrupted(Exception):
    """A signal has arrived, or the parent process has ended. The message names which."""


class Stopped(Exception):
    """The run must start nothing more. The reason is not a signal but, for example, a failure with `-x`."""


class Interrupts:
    """Remembers a signal until `check` or `wait` is called, and then raises `Interrupted`."""

    def __init__(self, *, debugging: bool = False, follow_parent: bool = False) -> None:
        self._debugging = debugging
        self._parent = os.getppid() if follow_parent else None
        self.cause = ""

    @contextlib.contextmanager
    def caught(self) -> Iterator[None]:
        """Handle the signals for as long as the block runs."""

        def remember(number: int, _: object) -> None:
            if not (self._debugging and number == signal.SIGINT):  # the debugger handles Ctrl-C
                self.cause = signal.Signals(number).name

        signals = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup, a hang-up stays ignored
            signals.append(signal.SIGHUP)
        previous = {number: signal.signal(number, remember) for number in signals}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def check(self) -> None:
        """Raise `Interrupted` if a signal has arrived or, with `follow_parent`, if the parent process has ended."""
        if self._parent is not None and os.getppid() != self._parent:
            self.cause = self.cause or "the end of nox"
        if self.cause:
            raise Interrupted(self.cause)

    def wait(self) -> None:
        """Call `check`, and then sleep for one turn of a polling loop."""
        self.check()
        time.sleep(_POLL_SECONDS)
