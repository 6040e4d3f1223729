"""The host's end of the journal."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ..model import codec
from ..model.events import EVENTS, Event

NAME = "journal.jsonl"
_LEAST_FREE_BYTES = 64 * 1024


class Journal:
    def __init__(self, folder: Path) -> None:
        self._path = folder / NAME
        self._read_to = 0

    def append(self, *events: Event) -> None:
        with self._path.open("ab", buffering=0) as file:
            for event in events:
                line = codec.journal_line(event)
                if file.write(line) != len(line):
                    raise self._full()

    def news(self) -> Iterator[Event]:
        """The events since the last call, and any that are appended meanwhile."""
        with self._path.open("rb") as file:
            file.seek(self._read_to)
            while (line := file.readline()).endswith(b"\n"):
                self._read_to += len(line)
                if event := _decode(line):
                    yield event

    def check_space(self) -> None:
        """On a full disk, processes die in ways that would be blamed on their tests."""
        disk = os.statvfs(self._path)
        free = (disk.f_bfree if os.geteuid() == 0 else disk.f_bavail) * disk.f_frsize
        if disk.f_blocks and free < _LEAST_FREE_BYTES:
            raise self._full()

    def _full(self) -> OSError:
        return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._path))


def _decode(line: bytes) -> Event | None:
    """A writer that is killed mid-line leaves a stump, with the next event straight after it."""
    for start in (0, line.rfind(b'{"event": ')):
        try:
            record = msgspec.json.decode(line[start:])
            return msgspec.convert(record, EVENTS[record["event"]])
        except (msgspec.DecodeError, KeyError, TypeError):
            continue
    return None
