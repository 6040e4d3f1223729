"""What the commands that read results take from the configuration, if there is any."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..config import Matrix, find_root, load
from ..config.benchmarks import GATES
from ..config.matrix import HISTORY, Comparing
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Result
from ..results import artifacts
from . import compare_runs, history_store
from .compare_runs import Comparison


@dataclass(frozen=True)
class Project:
    """A CI job that only gathers artifacts has no checkout, and so no configuration."""

    root: Path
    results: Path
    history: Path
    comparing: Comparing
    sessions: tuple[str, ...] = ()
    matrix: Matrix | None = None
    history_is_named: bool = False

    @classmethod
    def here(cls, history: Path | None = None, *, fail: bool = False) -> Project:
        project = cls(Path.cwd(), Path("results"), Path(HISTORY), Comparing())
        if find_root(Path.cwd()):
            matrix = load(Path.cwd())
            project = cls(
                matrix.root, matrix.results, matrix.history, matrix.comparing, tuple(matrix.platforms), matrix
            )
        comparing = replace(project.comparing, fail_on=GATES) if fail else project.comparing
        return replace(project, history=history or project.history, history_is_named=bool(history), comparing=comparing)

    def runs_in(self, folder: Path, *, only_ours: bool = True) -> tuple[list[Result], list[Finding]]:
        """A folder of results, or a history."""
        found = artifacts.gather([folder], named=True, only_ours=only_ours, reserved=self.sessions)
        stored, damaged = history_store.read(folder, self.root)
        copies = [entry.result for entry in found.copies if entry.result]
        return [*copies, *found.results, *stored], [*found.unreadable, *damaged]

    def compare(self, old: Sequence[Result], new: Sequence[Result]) -> Comparison:
        past, damaged = history_store.read(self.history, self.root)
        comparison = compare_runs.compare(old, new, self.comparing, past)
        # Less is known of the noise, which makes nothing incomplete.
        lacks = [replace(each, kind=Kind.UNREADABLE_HISTORY) for each in damaged]
        if self.history_is_named and not past:
            lacks.append(Finding.of(Kind.UNREADABLE_HISTORY, str(self.history), "has no runs"))
        return replace(comparison, findings=(*lacks, *comparison.findings))
