"""Reading a stretch of a process's log, in bounded memory."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Sequence

from ...model.text import clip, printable

TAIL_BYTES = 8_000
_CHUNK_BYTES = 1 << 20


class Log:
    """Opened once, so that it still works while a test has `open` or `os` mocked."""

    def __init__(self, path: str) -> None:
        self._file = io.FileIO(path if os.path.exists(path) else os.devnull)

    def __enter__(self) -> Log:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def size(self) -> int:
        return self._file.seek(0, 2)

    def tail(self, start: int = 0, limit: int = TAIL_BYTES) -> str:
        skipped = max(0, self.size() - start - limit)
        self._file.seek(start + skipped)
        text = printable(self._file.read(limit).decode(errors="backslashreplace"))
        return f"[... {skipped:,} earlier bytes are in the log ...]\n{text}" if skipped else text

    def failing_line(self, start: int, patterns: Sequence[str]) -> str | None:
        """Why this output counts as a failure, if one of its lines matches a pattern."""
        found = self.search(start, patterns)
        return found and f"its output matches the failure pattern {found[0]!r}: {found[1]}"

    def search(self, start: int, patterns: Sequence[str]) -> tuple[str, str] | None:
        """A pattern that matches, and its line."""
        self._file.seek(start)
        unfinished = b""
        while patterns and (chunk := self._file.read(_CHUNK_BYTES)):
            text = printable((unfinished + chunk).decode(errors="replace"))
            unfinished = chunk.rpartition(b"\n")[2]
            for pattern in patterns:
                if match := re.search(pattern, text, re.MULTILINE):
                    line = text[text.rfind("\n", 0, match.start()) + 1 :].partition("\n")[0]
                    return pattern, clip(line.strip(), 300)
        return None
