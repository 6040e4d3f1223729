"""Read parts of a process's log, without loading all of it into memory."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from ...model.text import clip, printable

TAIL_BYTES = 8_000
_CHUNK_BYTES = 1 << 20
_MAX_LINE_LENGTH = 300


class LogMatch(NamedTuple):
    """A pattern that was found in a log, and the line where it was found."""

    pattern: str
    line: str


class Log:
    """A log file that is open for reading. One that does not exist reads as empty.

    It is opened only once, so that it still works while a test has `open` or `os` mocked.
    """

    def __init__(self, path: str) -> None:
        if not os.path.exists(path):
            path = os.devnull
        self._file = io.FileIO(path)

    def __enter__(self) -> Log:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def size(self) -> int:
        return self._file.seek(0, io.SEEK_END)

    def tail(self, start: int = 0, limit: int = TAIL_BYTES) -> str:
        """Return the text after the offset `start`. If that is over `limit` bytes, return its end, with a note."""
        skipped = max(0, self.size() - start - limit)
        self._file.seek(start + skipped)
        text = printable(self._file.read(limit).decode(errors="backslashreplace"))
        if skipped:
            return f"[... {skipped:,} earlier bytes are in the log ...]\n{text}"
        return text

    def failure_in_output(self, start: int, patterns: Sequence[str]) -> str | None:
        """Return a failure reason if the text after the offset `start` matches one of these patterns, or else None."""
        if match := self.search(start, patterns):
            return f"its output matches the failure pattern {match.pattern!r}: {match.line}"
        return None

    def search(self, start: int, patterns: Sequence[str]) -> LogMatch | None:
        """Search the text after the offset `start` for any of these regular expressions."""
        if not patterns:
            return None
        self._file.seek(start)
        partial_line = b""  # the end of the previous chunk
        while chunk := self._file.read(_CHUNK_BYTES):
            text = printable((partial_line + chunk).decode(errors="replace"))
            partial_line = chunk.rpartition(b"\n")[2]
            for pattern in patterns:
                if match := re.search(pattern, text, re.MULTILINE):
                    line = _line_at(text, match.start())
                    return LogMatch(pattern, clip(line.strip(), _MAX_LINE_LENGTH))
        return None


def _line_at(text: str, position: int) -> str:
    line_start = text.rfind("\n", 0, position) + 1
    return text[line_start:].partition("\n")[0]
