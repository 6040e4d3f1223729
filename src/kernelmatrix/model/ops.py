"""An operator's implementations, and which of them can be timed on a target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .targets import Target


@dataclass(frozen=True)
class Op:
    """An operator, with its implementations and the one that the others are compared with."""

    name: str
    baseline: str
    impls: Mapping[str, str]  # the backend of each, including the baseline

    def why_not_timed(self, impl: str, targets: Sequence[Target]) -> str | None:
        """Return the reason why an implementation cannot be timed on all these targets, or None if it can.

        A target must list the backend, so a new backend is left out until a target says that it runs there.
        """
        for name in (impl, self.baseline):  # without its baseline, an implementation is not worth timing
            backend = self.impls[name]
            needs = f"needs {backend}"
            if name == self.baseline:
                needs = f"its baseline, {name}, {needs}"
            for target in targets:
                if backend not in target.backends:
                    return f"{needs}, which {target.name} cannot run"
                if backend in target.interpreted and not target.emulated:
                    return f"{needs}, which {target.name} only interprets"
        return None

    def rivals(self, targets: Sequence[Target]) -> list[str]:
        """Return the implementations, other than the baseline, that can be timed on these targets."""
        return sorted(name for name in self.impls if name != self.baseline and not self.why_not_timed(name, targets))
