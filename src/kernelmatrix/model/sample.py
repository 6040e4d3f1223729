"""What `run --sample` asks for, and the random order that both sides draw in."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass


@dataclass(frozen=True)
class Sample:
    """A number of tests to draw at random."""

    size: int
    seed: int

    def __str__(self) -> str:
        return f"--sample {self.size} --seed {self.seed}"

    def rank(self, name: str) -> bytes:
        """Return a key that sorts files or tests in a random order. Adding one keeps the order of the rest."""
        return hashlib.sha256(ascii((self.seed, name)).encode()).digest()
