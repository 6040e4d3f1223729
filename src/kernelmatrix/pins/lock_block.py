"""Reading and writing the marked block of a constraints file that holds the lock."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..envs.pin_files import logical_lines, parse

_START_MARK = "# Locked by `kernelmatrix pins --update`. Your own pins go outside these lines."
_END_MARK = "# End of the lock."

LockedLines = Mapping[str, list[str]]  # each locked package's physical lines, by its name


@dataclass(frozen=True)
class ConstraintsFile:
    """A constraints file, split into the lock and the user's lines before and after it."""

    before: list[str]
    locked: LockedLines
    after: list[str]

    @classmethod
    def from_text(cls, path: Path, text: str) -> ConstraintsFile:
        """Split a file's text at the lock's marks.

        Only exact pins without a marker belong to the lock. Any other line in the block is the user's, and goes to
        `before`.
        """
        if not text.strip():
            return cls([], {}, [""])
        lines = text.split("\n")
        stripped = [line.strip() for line in lines]
        if _START_MARK not in stripped:
            return cls(text.rstrip("\n").split("\n"), {}, [""])

        start = stripped.index(_START_MARK)
        end = start  # without the end mark, no line is known to belong to the lock
        if _END_MARK in stripped[start:]:
            end = stripped.index(_END_MARK, start)
        block = lines[start + 1 : end]

        spans: dict[str, range] = {}
        for pin in parse(logical_lines(path, "\n".join(block))):
            if pin.line and pin.exact_version and not pin.requirement.marker:
                spans[pin.name] = pin.line.line_numbers
        locked = {name: block[span.start : span.stop] for name, span in spans.items()}
        locked_numbers = set().union(*spans.values())
        user_lines = [line for number, line in enumerate(block) if number not in locked_numbers and line.strip()]
        return cls(lines[:start] + user_lines, locked, lines[end + 1 :] or [""])

    def text_with(self, locked: LockedLines) -> str:
        """Return the file's text with this lock in place of its own. An empty lock leaves no block."""
        lines = list(self.before)
        if locked:
            if lines and lines[-1].strip():
                lines.append("")
            lines.append(_START_MARK)
            for name in sorted(locked):
                lines += locked[name]
            lines.append(_END_MARK)
        return "\n".join(lines + self.after)
