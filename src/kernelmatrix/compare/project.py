"""The settings of the commands that read results, which work with or without a configuration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..config import Matrix, find_root, load
from ..config.benchmarks import GATES
from ..config.matrix import HISTORY, CompareSettings
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Result
from ..results import artifacts
from . import compare_runs, history_store
from .compare_runs import Comparison


@dataclass(frozen=True)
class Project:
    """Where a project keeps its results and its history, and how it compares benchmarks.

    A CI job that only gathers artifacts has no checkout, and so no configuration. Then `matrix` is None.
    """

    root: Path
    results: Path
    history: Path
    comparing: CompareSettings
    sessions: tuple[str, ...] = ()
    matrix: Matrix | None = None
    history_is_named: bool = False  # the user gave the history's folder on the command line

    @classmethod
    def from_current_folder(cls, history: Path | None = None, *, fail: bool = False) -> Project:
        """Return the project of the current folder. `history` and `fail` are the options that override its settings."""
        if find_root(Path.cwd()):
            matrix = load(Path.cwd())
            sessions = tuple(matrix.platforms)
            project = cls(matrix.root, matrix.results, matrix.history, matrix.compare_settings, sessions, matrix)
        else:
            project = cls(Path.cwd(), Path("results"), Path(HISTORY), CompareSettings())
        if history:
            project = replace(project, history=history, history_is_named=True)
        if fail:
            project = replace(project, comparing=replace(project.comparing, fail_on=GATES))
        return project

    def runs_in(self, folder: Path, *, only_ours: bool = True) -> tuple[list[Result], list[Finding]]:
        """Return the runs in a folder of results or in a history, and findings for the files that cannot be read."""
        gathered = artifacts.gather([folder], named=True, only_ours=only_ours, reserved=self.sessions)
        past_runs, damaged = history_store.read(folder, self.root)
        copies = [copy.result for copy in gathered.copies if copy.result]
        return copies + gathered.results + past_runs, gathered.unreadable + damaged

    def compare(self, old: Sequence[Result], new: Sequence[Result]) -> Comparison:
        """Compare two sets of runs, with the project's history as a guide to each benchmark's noise."""
        past_runs, damaged = history_store.read(self.history, self.root)
        comparison = compare_runs.compare(old, new, self.comparing, past_runs)
        # A damaged history only means that less is known about the noise. It does not make the comparison incomplete.
        history_findings = [replace(finding, kind=Kind.UNREADABLE_HISTORY) for finding in damaged]
        if self.history_is_named and not past_runs:
            history_findings.append(Finding.of(Kind.UNREADABLE_HISTORY, str(self.history), "has no runs"))
        return replace(comparison, findings=(*history_findings, *comparison.findings))
