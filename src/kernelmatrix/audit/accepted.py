"""A baseline of old debts, so that only new findings count."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import FORMAT
from .lint import KINDS as HABITS


@dataclass(frozen=True, order=True)
class Debt:
    kind: str
    subject: str
    code: str = ""  # stands for the line's number, which any edit above it would change

    @classmethod
    def of(cls, finding: Finding) -> Debt:
        if finding.kind in HABITS:
            return cls(str(finding.kind), re.sub(r":\d+$", "", finding.subject), finding.message.partition("\n")[2])
        return cls(str(finding.kind), finding.subject)


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """The audit's baseline."""

    format: int = FORMAT
    accepted: tuple[Debt, ...]

    def renewed(self, findings: Iterable[Finding], unchecked: Collection[Kind]) -> Baseline:
        """Debts of a kind that was not looked for this time stay."""
        kept = (each for each in self.accepted if Kind(each.kind) in unchecked)
        return Baseline(
            accepted=tuple(sorted([*kept, *(Debt.of(each) for each in findings if each.kind not in unchecked)]))
        )

    def split(self, findings: Sequence[Finding]) -> tuple[list[Finding], list[Finding], list[Debt]]:
        """The new findings, the accepted ones, and the debts that no finding is left of."""
        left = Counter(self.accepted)
        new: list[Finding] = []
        old: list[Finding] = []
        for each in findings:
            debt = Debt.of(each)
            (old if left[debt] > 0 else new).append(each)
            left[debt] -= 1
        return new, old, list(left.elements())
