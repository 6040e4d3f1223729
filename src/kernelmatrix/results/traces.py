"""What the processes of one suite have traced for `run --record`. Inputs are named as in model/inputs.py."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from ..model import events


@dataclass
class SuiteTraces:
    """The inputs of each test, and those that all of them may share."""

    groups: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # sets of inputs, by name
    groups_by_test: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # a test may run twice
    shared: set[str] = field(default_factory=set)
    stacks: set[tuple[str, ...]] = field(default_factory=set)

    def add(self, event: events.Traced | events.TracedShared) -> None:
        if isinstance(event, events.Traced):
            self.groups[event.group].update(event.inputs or ())
            self.groups_by_test[event.test].add(event.group)
        else:
            self.shared.update(event.inputs)
            self.stacks.update(event.stacks)

    def all_inputs(self) -> set[str]:
        return self.shared.union(*self.groups.values(), *self.stacks)
