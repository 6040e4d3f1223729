"""Finding stale results from the modification times of files. This is used when git cannot tell the commit."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ..model.results import Result
from ..model.text import display_path
from ..results.attempts import LeftOut
from ..system import checkout

_CODE_SUFFIXES = (".py", ".sh", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".hip")


class _Edit(NamedTuple):
    time: float
    path: Path


class _RunTimes(NamedTuple):
    started: float
    ended: float
    # When the result file came to this machine. A download may keep the file's old modification time, so `ended` can
    # be earlier than the checkout.
    arrived: float


def split_by_age(
    results: Sequence[Result], root: Path, result_folders: Sequence[Path]
) -> tuple[list[Result], list[LeftOut]]:
    """Return the current results, and the stale ones. A result is stale if code was edited after it arrived here.

    A result with a failure is never stale, because a file's time is not enough reason to ignore a failure.
    """
    run_times = [_run_times(result) for result in results]
    last_edit = _last_edit(root, result_folders, [times for times in run_times if times])
    current = []
    stale = []
    for result, times in zip(results, run_times, strict=True):
        if last_edit is None or times is None:
            current.append(result)
        elif times.arrived < last_edit.time and not result.has_failure:
            stale.append(LeftOut.from_result(result, f"stale: {display_path(last_edit.path)} was edited after it ran"))
        else:
            current.append(result)
    return current, stale


def _run_times(result: Result) -> _RunTimes | None:
    """Return the times of a run. Return None for another tool's junit, or if the result file cannot be read."""
    if result.evidence == "foreign":
        return None
    try:
        status = os.stat(result.paths[0])
    except OSError:
        return None
    return _RunTimes(started=_timestamp(result.started), ended=status.st_mtime, arrived=status.st_ctime)


def _timestamp(iso_time: str) -> float:
    try:
        return datetime.fromisoformat(iso_time).timestamp()
    except ValueError:
        return 0.0


def _last_edit(root: Path, result_folders: Sequence[Path], runs: Sequence[_RunTimes]) -> _Edit | None:
    """Return the newest edit that was not made during a run. Runs write code too, such as a build's _version.py."""
    if not runs:
        return None
    for edit in sorted(_code_edits(root, result_folders), reverse=True):
        if not any(run.started <= edit.time <= run.ended for run in runs):
            return edit
    return None


def _code_edits(root: Path, result_folders: Sequence[Path]) -> Iterator[_Edit]:
    """Yield the last edit of each of the project's code files, except for those in a folder of results."""
    excluded = [folder.absolute() for folder in result_folders if not root.is_relative_to(folder.absolute())]
    now = datetime.now().timestamp()
    for name in checkout.project_files(root, _CODE_SUFFIXES):
        path = root / name
        if any(path.is_relative_to(folder) for folder in excluded):
            continue
        with contextlib.suppress(OSError):
            edited = path.stat().st_mtime
            # A time in the future comes from another clock, and would make every result stale.
            if edited <= now:
                yield _Edit(edited, path)
