"""The exit statuses of every command."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum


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
