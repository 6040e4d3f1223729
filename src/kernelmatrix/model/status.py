"""The exit statuses of every command."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum


class Status(IntEnum):
    """An exit status."""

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
        """Return the status that matters most. A failure comes before a wrong environment or a hole."""
        present = set(statuses)
        for status in (cls.WRONG_USAGE, cls.FAILED, cls.WRONG_ENVIRONMENT, cls.INCOMPLETE):
            if status in present:
                return status
        return cls.PASSED
