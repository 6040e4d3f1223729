"""What a run shows while it goes: a live bar on a terminal, and plain lines in a log."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from rich.text import Text

from ..model.results import Outcome, TestResult
from ..model.text import first_line
from .console import Console, outcome_style, tally

# How far a suite has got: its outcomes so far, and how many tests it is known to have.
Gauge = Callable[[], tuple[Mapping[Outcome, int], int]]

# Some CI services take a silent job for a dead one.
_HEARTBEAT_SECONDS = 30
_MOST_ANNOUNCED = 100
_MOST_OF_ONE_REASON = 3
_BAR_WIDTH = 24


class Progress:
    def __init__(self, console: Console, session: str, *, verbose: bool = False, quiet: bool = False) -> None:
        """`quiet` leaves out all that is said of tests."""
        self._console = console
        self._prefix = (f"{session} > ", "cyan")
        self._verbose = verbose
        self._quiet = quiet
        self._announced = 0
        self._reasons: Counter[str] = Counter()

    def say(self, message: str) -> None:
        self._console.say(self._prefix, message)

    def quote(self, text: str) -> None:
        self._console.quote("" if self._quiet else text)

    def outcome(self, test: TestResult) -> None:
        notable = (test.outcome.fails or test.outcome is Outcome.FLAKY) and not self._quiet
        if notable:
            self._reasons[first_line(test.reason)] += 1
            notable = self._reasons[first_line(test.reason)] <= _MOST_OF_ONE_REASON
        self._announced += notable
        if self._verbose or (notable and self._announced <= _MOST_ANNOUNCED):
            label = (test.outcome.value, outcome_style(test.outcome))
            self._console.say(
                self._prefix, label, f" {test.id}", (f": {first_line(test.reason)}" if test.reason else "")
            )

    @contextlib.contextmanager
    def suite(self, label: str, gauge: Gauge, *, live: bool) -> Iterator[None]:
        started = time.monotonic()

        def state(*, bar: bool) -> Text:
            counts, total = gauge()
            counts = dict(counts)
            done = sum(counts.values())
            filled = _BAR_WIDTH * done // max(total, 1)
            drawn = [("━" * filled, "green"), ("─" * (_BAR_WIDTH - filled) + " ", "dim")] if bar else []
            so_far = [f"{done:,}/{total:,} ", tally(counts) if done else ""] if total else ["collecting"]
            elapsed = f" ({time.monotonic() - started:.0f} s)"
            return Text.assemble(self._prefix, f"{label}: ", *drawn, *so_far, elapsed, no_wrap=True, overflow="crop")

        if self._quiet:
            yield
            return
        if not live:
            display: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
        elif self._console.is_interactive and self._console.file.isatty() and not os.environ.get("CI"):
            from rich.live import Live

            display = Live(get_renderable=lambda: state(bar=True), console=self._console, transient=True)
        else:
            display = _every(_HEARTBEAT_SECONDS, lambda: self._console.say(state(bar=False)))
        with display:
            yield
        self._console.say(self._prefix, f"{label}: ", tally(gauge()[0]), f" in {time.monotonic() - started:.1f} s")


@contextlib.contextmanager
def _every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            action()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        done.set()
