"""Seeing which environment variables Python code asks for."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any


def watch_environ_reads(report: Callable[[str], None]) -> Callable[[], None]:
    """Report each variable that is asked for by name. Copying all does not count. Return a function that stops this."""
    environ_class: Any = type(os.environ)
    original_getitem = environ_class.__getitem__
    original_iter = environ_class.__iter__
    # A copy iterates over the names and then gets each one, so the first get after an iteration is not a read.
    being_copied: set[str] = set()

    def recording_getitem(self: Any, key: Any) -> Any:
        name = os.fsdecode(key) if isinstance(key, bytes) else key
        if name in being_copied:
            being_copied.discard(name)
        elif isinstance(name, str):
            report(name)
        return original_getitem(self, key)

    def recording_iter(self: Any) -> Any:
        being_copied.update(map(os.fsdecode, original_iter(self)))
        return original_iter(self)

    def stop() -> None:
        environ_class.__getitem__ = original_getitem
        environ_class.__iter__ = original_iter

    environ_class.__getitem__ = recording_getitem
    environ_class.__iter__ = recording_iter
    return stop
