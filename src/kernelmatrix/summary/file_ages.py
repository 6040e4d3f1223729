"""Telling old results from the times of files, in a project that git cannot describe."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from ..model.results import Result
from ..model.text import shown
from ..results.attempts import LeftOut
from ..system import checkout

_CODE = (".py", ".sh", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".hip")


def split_by_age(results: Sequence[Result], root: Path, outputs: Sequence[Path]) -> tuple[list[Result], list[LeftOut]]:
    """Return the results that may be current, and those that were here before some code was edited.

    `outputs` are the folders of results. A failure always stays, because a file's time is too little to set it aside.
    """
    files = {}
    for index, result in enumerate(results):
        with contextlib.suppress(OSError):
            if result.evidence != "foreign":
                files[index] = os.stat(result.paths[0])
    # A run writes code too, such as a build's _version.py.
    runs = [(_timestamp(results[index].started), file.st_mtime) for index, file in files.items()]
    edits = sorted(_code_files(root, outputs), reverse=True) if files else []
    last_edit = next((edit for edit in edits if not any(start <= edit[0] <= end for start, end in runs)), None)
    kept, outdated = [], []
    for index, result in enumerate(results):
        # By when the file arrived: a download may keep a time from before the checkout was made.
        if last_edit and index in files and files[index].st_ctime < last_edit[0] and not result.has_failure:
            outdated.append(LeftOut.of(result, f"stale: {shown(last_edit[1])} was edited after it ran"))
        else:
            kept.append(result)
    return kept, outdated


def _timestamp(started: str) -> float:
    try:
        return datetime.fromisoformat(started).timestamp()
    except ValueError:
        return 0.0


def _code_files(root: Path, outputs: Sequence[Path]) -> Iterator[tuple[float, Path]]:
    folders = [folder.absolute() for folder in outputs if not root.is_relative_to(folder.absolute())]
    now = datetime.now().timestamp()
    for path in map(root.joinpath, checkout.own_files(root, _CODE)):
        with contextlib.suppress(OSError):
            # A time in the future is another clock's, and would leave every result stale.
            if not any(map(path.is_relative_to, folders)) and (edited := path.stat().st_mtime) <= now:
                yield edited, path
