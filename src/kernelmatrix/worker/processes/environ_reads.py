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
    # A copy iterates over the names and then gets each one in turn. These are the names still to come, last first.
    being_copied: list[str] = []

    def recording_getitem(self: Any, key: Any) -> Any:
        name = os.fsdecode(key) if isinstance(key, bytes) else key
        if being_copied[-1:] == [name]:
            being_copied.pop()
        elif isinstance(name, str):
            being_copied.clear()
            report(name)
        return original_getitem(self, key)

    def recording_iter(self: Any) -> Any:
        being_copied[:] = [os.fsdecode(name) for name in original_iter(self)][::-1]
        return original_iter(self)

    def stop() -> None:
        environ_class.__getitem__ = original_getitem
        environ_class.__iter__ = original_iter

    environ_class.__getitem__ = recording_getitem
    environ_class.__iter__ = recording_iter
    return stop
