"""Findings, and the exit status that each one asks for."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal

from .text import printable

Severity = Literal["error", "warning", "note"]


class Status(IntEnum):
    PASSED = 0
    FAILED = 1
    WRONG_USAGE = 2
    WRONG_ENVIRONMENT = 3
    INCOMPLETE = 4

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")

    @classmethod
    def worst(cls, statuses: Iterable[Status]) -> Status:
        present = set(statuses)
        order = (cls.WRONG_USAGE, cls.FAILED, cls.WRONG_ENVIRONMENT, cls.INCOMPLETE)
        return next((status for status in order if status in present), cls.PASSED)


# Nothing failed, but the result has a hole in it, whatever the finding's severity.
_INCOMPLETE = {
    "empty_suite",
    "incomparable",
    "interrupted",
    "missing_result",
    "mixed_pins",
    "nothing_ran",
    "nothing_selected",
    "shard_mismatch",
    "unfinished",
    "unreadable_result",
}
_WRONG_USAGE = {"bad_config", "bad_usage", "unknown_ref"}
_WRONG_ENVIRONMENT = {
    "broken_environment",
    "cannot_write",
    "device_lost",
    "install_failed",
    "no_device",
    "no_python",
    "pin_mismatch",
    "wrong_build",
    "wrong_device",
}


@dataclass(frozen=True)
class Finding:
    """Anything worth reporting that is not a test's outcome."""

    kind: str
    severity: Severity
    subject: str
    message: str

    def __post_init__(self) -> None:
        # Both quote paths, arguments and other programs' output.
        object.__setattr__(self, "subject", printable(self.subject))
        object.__setattr__(self, "message", printable(self.message))

    def within(self, session: str) -> Finding:
        """As told among those of other sessions."""
        plain = session.partition(" (")[0]  # one of a session's several runs, as in `rocm (gfx942)`
        if self.subject in (session, plain):
            return replace(self, subject=session)
        is_shard = re.fullmatch(rf"{re.escape(session)}-\d+of\d+", self.subject)
        return self if is_shard else replace(self, subject=f"{session}: {self.subject}")

    @property
    def status(self) -> Status:
        if self.kind in _INCOMPLETE:
            return Status.INCOMPLETE
        if self.severity != "error":
            return Status.PASSED
        if self.kind == "unchecked":  # a source is out of reach, and the command needed it
            return Status.INCOMPLETE
        if self.kind in _WRONG_USAGE:
            return Status.WRONG_USAGE
        return Status.WRONG_ENVIRONMENT if self.kind in _WRONG_ENVIRONMENT else Status.FAILED


def not_timed(subject: str, backend: str) -> Finding:
    return Finding("not_timed", "warning", subject, f"ran {backend} in an interpreter, so its figures are left out")


class KernelmatrixError(Exception):
    """The command cannot go on. The finding says why, and gives the exit status."""

    def __init__(self, kind: str, subject: str, message: str) -> None:
        super().__init__(f"{subject}: {message}")
        self.finding = Finding(kind, "error", subject, message)
        self.sentence = f"{subject} {message}"
