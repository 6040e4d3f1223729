"""The audit's baseline: the findings that a project has accepted, so that only new ones count."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import FORMAT
from . import lint

_LINE_NUMBER = re.compile(r":\d+$")


# The name of this class is part of the published schema.
@dataclass(frozen=True, order=True)
class Debt:
    """An accepted finding, as the baseline stores it."""

    kind: str
    subject: str
    code: str = ""  # the line's text, in place of its number, which any edit above it would change

    @classmethod
    def from_finding(cls, finding: Finding) -> Debt:
        if finding.kind not in lint.KINDS:
            return cls(str(finding.kind), finding.subject)
        file = _LINE_NUMBER.sub("", finding.subject)
        code = finding.message.partition("\n")[2]  # lint.check_file puts the code on the second line
        return cls(str(finding.kind), file, code)


class SplitFindings(NamedTuple):
    """The result of checking findings against a baseline."""

    new: list[Finding]
    accepted: list[Finding]
    stale: list[Debt]  # the entries of the baseline that match no finding


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """The audit's baseline."""

    format: int = FORMAT
    accepted: tuple[Debt, ...]

    def accepting(self, findings: Iterable[Finding], unchecked_kinds: Collection[Kind]) -> Baseline:
        """Return a new baseline that accepts these findings. For `unchecked_kinds`, it keeps the old entries."""
        kept = [entry for entry in self.accepted if Kind(entry.kind) in unchecked_kinds]
        added = [Debt.from_finding(finding) for finding in findings if finding.kind not in unchecked_kinds]
        return Baseline(accepted=tuple(sorted(kept + added)))

    def split(self, findings: Sequence[Finding]) -> SplitFindings:
        """Separate the new findings from the accepted ones. One entry accepts only one finding."""
        unused = Counter(self.accepted)
        new = []
        accepted = []
        for finding in findings:
            entry = Debt.from_finding(finding)
            if unused[entry] > 0:
                unused[entry] -= 1
                accepted.append(finding)
            else:
                new.append(finding)
        return SplitFindings(new, accepted, stale=list(unused.elements()))
