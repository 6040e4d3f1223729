"""`kernelmatrix durations`: record how long each test took."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from ..config import Matrix
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.status import Status
from ..model.text import plural, relative_to_cwd
from ..output.command_output import Output
from ..results import artifacts, attempts
from ..shards import durations
from ..system import json_files


def record_durations(matrix: Matrix, folders: Sequence[Path], output: Output) -> Status:
    """Update the durations file from the newest results in the folders. `--shard` uses it to split the tests."""
    searched_folders = folders or [matrix.results]
    results, findings = artifacts.find_results(searched_folders, named=bool(folders))
    timed_results = [
        result for result in attempts.newest_runs(results) if any(test.outcome.ran for test in result.tests)
    ]
    if timed_results:
        recorded = durations.read_durations(matrix.durations)
        json_files.write_json(matrix.durations, recorded.with_results(timed_results))
    else:
        where = ", ".join(os.path.relpath(folder) for folder in searched_folders)
        findings.append(Finding.of(Kind.MISSING_RESULT, where, "has no result in which a test ran", severity="error"))

    sessions = [result.session for result in timed_results]
    summary = f"{plural(len(sessions), 'session')} recorded in {relative_to_cwd(matrix.durations)}"
    return output.conclude("durations", summary, findings, {"sessions": sessions})
