"""`kernelmatrix export`: print measurements in github-action-benchmark's format."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Result
from ..model.status import Status
from ..output import terminal
from ..output.console import Console
from ..results import artifacts, attempts
from ..system import json_files
from .project import Project


def for_github_action(results: Iterable[Result], better: str) -> Iterator[dict[str, Any]]:
    """That action takes one direction in a file."""
    for result in results:
        for each in result.unambiguous:
            if each.better == better:
                spread = {} if each.spread is None else {"range": f"± {each.spread * each.value:.3g}"}
                name, how = (
                    f"{result.name}: {each.label} {each.metric}",
                    ", ".join(filter(None, (each.device, each.method))),
                )
                yield {"name": name, "unit": each.unit, "value": each.value, **spread, "extra": how}


def export(project: Project, folders: Sequence[Path], better: str) -> Status:
    results, findings = artifacts.results_in(folders or [project.results], named=bool(folders))
    if records := list(for_github_action(attempts.newest(results), better)):
        sys.stdout.buffer.write(json_files.encode(records))
    else:
        findings.append(
            Finding.of(
                Kind.MISSING_RESULT, "export", f"no figure is one for which {better} is better", severity="error"
            )
        )
    terminal.show_findings(Console(stderr=True), findings)
    return Status.worst(each.status for each in findings)
