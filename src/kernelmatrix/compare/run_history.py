"""`kernelmatrix history` and `history add`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import LABELS
from ..model.status import Status
from ..model.text import plural
from ..output.command_output import Output
from ..results import artifacts
from . import changepoints, history_store
from .project import Project


def add_to_history(project: Project, folders: Sequence[Path], output: Output) -> Status:
    results, findings = artifacts.results_in(folders or [project.results], named=bool(folders))
    stored = [history_store.add(project.history, each) for each in results if each.finished and each.unambiguous]
    if not stored:
        where = ", ".join(map(os.path.relpath, folders or [project.results]))
        findings.append(
            Finding.of(Kind.MISSING_RESULT, where, "has no finished run with benchmarks to add", severity="error")
        )
    added = [str(path) for path, new in stored if new]
    where, known = os.path.relpath(project.history), len(stored) - len(added)
    said = f"{plural(len(added), 'run')} added to {where}, {known} already there"
    return output.conclude("history add", said, findings, {"added": added})


def show_history(project: Project, output: Output) -> Status:
    runs, findings = history_store.read(project.history, project.root)
    if not runs:
        findings.append(Finding.of(Kind.MISSING_RESULT, str(project.history), "has no runs; see `history add`"))
    found = changepoints.find(runs, project.comparing.threshold)
    records = [
        {
            "session": each.first_after.session,
            **{name: getattr(each.figure, name) for name in (*LABELS, "params", "metric", "unit")},
            "commit": each.first_after.source.commit,
            "previous_commit": each.last_before.source.commit,
            **{name: getattr(each, name) for name in ("before", "after", "worse", "confirmed", "gradual")},
            "latest_commit": each.latest.source.commit,
            "siblings_moved": each.moved.labels,
            "siblings_flat": each.flat.labels,
            "siblings": {"moved": each.moved.number, "flat": each.flat.number, "opposite": each.opposite.number},
        }
        for each in found
    ]
    told = list(changepoints.findings(found))
    said = f"{plural(len(told), 'step')} in {plural(len(runs), 'run')}"
    return output.conclude("history", said, [*findings, *told], {"runs": len(runs), "steps": records})
