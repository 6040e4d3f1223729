"""Reading and writing a session's journal: its log of events. The host is the process that starts the tests."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ..model import codec
from ..model.events import EVENTS, Event

NAME = "journal.jsonl"
_MIN_FREE_BYTES = 64 * 1024
_EVENT_START = b'{"event": '


class Journal:
    """A file with one event on each line. The host and the test processes append to it."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / NAME
        self._bytes_read = 0

    def append(self, *events: Event) -> None:
        with self._path.open("ab", buffering=0) as file:
            for event in events:
                line = codec.journal_line(event)
                if file.write(line) != len(line):
                    raise self._disk_full_error()

    def read_new_events(self) -> Iterator[Event]:
        """Yield the events since the last call, including any that are appended while the caller iterates."""
        with self._path.open("rb") as file:
            file.seek(self._bytes_read)
            while (line := file.readline()).endswith(b"\n"):
                self._bytes_read += len(line)
                if event := _decode_event(line):
                    yield event

    def check_space(self) -> None:
        """Raise OSError if the disk is full.

        A full disk makes test processes die. Without this check, their tests would be reported as the cause.
        """
        disk = os.statvfs(self._path)
        free_blocks = disk.f_bfree if os.geteuid() == 0 else disk.f_bavail  # root may use the reserved blocks too
        if disk.f_blocks and free_blocks * disk.f_frsize < _MIN_FREE_BYTES:
            raise self._disk_full_error()

    def _disk_full_error(self) -> OSError:
        return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._path))


def _decode_event(line: bytes) -> Event | None:
    """Return the event on this line, or None if the line is damaged.

    A writer that is killed mid-line leaves half an event, with the next event straight after it. So if the whole line
    cannot be decoded, its last event is tried.
    """
    for start in (0, line.rfind(_EVENT_START)):
        try:
            record = msgspec.json.decode(line[start:])
            return msgspec.convert(record, EVENTS[record["event"]])
        except (msgspec.DecodeError, KeyError, TypeError):
            continue
    return None
