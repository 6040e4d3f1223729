"""What Triton's autotuners are doing. triton/autotune.py keeps this up to date, and it imports no framework."""

from __future__ import annotations

from typing import Any


class Tuning:
    """The state of autotuning. In turn N of a test, each autotuner takes the Nth configuration that fits, from 0."""

    def __init__(self) -> None:
        self.in_trial = False  # an autotuner is trying a configuration
        self.only_checking_fit = False  # a launch is checked against the target's limits, and is not run
        self.turn = 0
        self.has_more_turns = False
        self.chosen: dict[str, None] = {}  # an ordered set of the labels of this turn's configurations
        self.autotuners: set[Any] = set()  # those that remember a choice

    def begin_turn(self, turn: int) -> None:
        """Make every autotuner choose again."""
        self.turn = turn
        self.has_more_turns = False
        self.chosen.clear()
        while self.autotuners:
            self.autotuners.pop().cache.clear()


tuning = Tuning()
