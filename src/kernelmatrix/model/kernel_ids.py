"""How results name a kernel, or a function that a kernel calls: `PATH:LINE:NAME`."""

from __future__ import annotations

from typing import NamedTuple

# The path of an installed package's file starts with this, wherever the environment is.
INSTALLED_PREFIX = "site-packages/"


class KernelId(NamedTuple):
    """Where a function is defined."""

    path: str  # from the project's root, if the file is under it
    line: int  # of its first decorator, or else of its `def`
    name: str

    @classmethod
    def parse(cls, text: str) -> KernelId | None:
        """Return None for text that is not an id."""
        rest, _, name = text.rpartition(":")
        path, _, line = rest.rpartition(":")
        if not path or not line.isdecimal():
            return None
        return cls(path, int(line), name)

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.name}"
