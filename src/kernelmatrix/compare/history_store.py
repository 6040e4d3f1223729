"""The folder that holds the measurements of past runs.

Each run has a file of its own, so that branches and CI caches merge without conflicts.
"""

from __future__ import annotations

import contextlib
import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..model.findings import Finding, KernelmatrixError
from ..model.results import Result
from ..system import checkout, json_files

_STORED_FIELDS = (
    "format",
    "session",
    "platform",
    "evidence",
    "target",
    "started",
    "source",
    "devices",
    "python",
    "versions",
)
_SUFFIX = ".run.json"
_MAX_NAME_LENGTH = 100


def add(folder: Path, result: Result) -> tuple[Path, bool]:
    """Store a run's measurements. Return the run's file, and whether it is new."""
    measurements = [replace(measurement, samples=()) for measurement in result.unambiguous]
    name = _file_stem(result, [measurement.value for measurement in measurements])
    path = folder / _safe_name(result.session) / f"{_safe_name(name)}{_SUFFIX}"
    with contextlib.suppress(KernelmatrixError):  # a file that is missing or damaged is written below
        json_files.read_json(path, Result)
        return path, False
    run = {field: getattr(result, field) for field in _STORED_FIELDS}
    path.parent.mkdir(parents=True, exist_ok=True)
    json_files.write_json(path, {**run, "finished": True, "benchmarks": measurements})
    return path, True


def _file_stem(result: Result, values: list[float]) -> str:
    """Return a name made of the run's start, its commit, and a digest of its values.

    The digest does not cover the whole file, because a later release may write the same run with more fields.
    """
    started = result.started[:19].replace(":", "")  # to the second
    commit = (result.source.commit or "none")[:10]
    digest = hashlib.sha256(repr((result.started, values)).encode()).hexdigest()
    return f"{started}-{commit}-{digest[:8]}"


def _safe_name(name: str) -> str:
    """Make a name safe to use in a path. The name cannot be trusted, because it may come from any CI artifact."""
    return re.sub(r"^\.|[^\w.-]", "_", name)[:_MAX_NAME_LENGTH] or "_"


def read(folder: Path, root: Path) -> tuple[list[Result], list[Finding]]:
    """Return the stored runs in the order of their commits, and a warning for each file that cannot be read."""
    runs = []
    unreadable = []
    for path in sorted(folder.glob(f"*/*{_SUFFIX}")):
        try:
            runs.append(json_files.read_json(path, Result))
        except KernelmatrixError as error:
            unreadable.append(replace(error.finding, severity="warning"))
    return _in_commit_order(runs, root), unreadable


def _in_commit_order(runs: Sequence[Result], root: Path) -> list[Result]:
    """Sort runs by commit, oldest first, using the git history at `root`. Runs of one commit are in order of start."""
    runs = sorted(runs, key=lambda run: run.started)
    commit_positions = checkout.ancestors_first(root, {run.source.commit or "" for run in runs})
    positions: dict[int, float] = {}
    newest_so_far = -1
    for run in runs:
        position = commit_positions.get(run.source.commit or "")
        if position is None:
            # The checkout does not have this commit. Put the run just after the newest commit of the earlier runs.
            positions[id(run)] = newest_so_far + 0.5
        else:
            positions[id(run)] = position
            newest_so_far = max(newest_so_far, position)
    return sorted(runs, key=lambda run: positions[id(run)])
