"""A folder of past runs' figures, one file each, so that branches and caches merge without conflict."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import re
from dataclasses import replace
from pathlib import Path

from ..model.findings import Finding, KernelmatrixError
from ..model.results import Result
from ..system import checkout, json_files

_KEPT = ("format", "session", "platform", "evidence", "target", "started", "source", "devices", "python", "versions")
_SUFFIX = ".run.json"


def add(folder: Path, result: Result) -> tuple[Path, bool]:
    """The run's file, and whether it is new."""
    run = {name: getattr(result, name) for name in _KEPT}
    figures = [replace(each, samples=()) for each in result.unambiguous]
    # Not of the file, which a later release may write with more fields.
    digest = hashlib.sha256(repr((result.started, [each.value for each in figures])).encode()).hexdigest()
    name = f"{result.started[:19].replace(':', '')}-{(result.source.commit or 'none')[:10]}-{digest[:8]}"
    path = folder / _safe(result.session) / f"{_safe(name)}{_SUFFIX}"
    with contextlib.suppress(KernelmatrixError):  # a damaged one is written again
        json_files.decode(path, Result)
        return path, False
    path.parent.mkdir(parents=True, exist_ok=True)
    json_files.write_json(path, {**run, "finished": True, "benchmarks": figures})
    return path, True


def _safe(name: str) -> str:
    """A result may come from anyone's artifact."""
    return re.sub(r"^\.|[^\w.-]", "_", name)[:100] or "_"


def read(folder: Path, root: Path) -> tuple[list[Result], list[Finding]]:
    """In the order of the commits, as far as the checkout knows it, and otherwise of the runs."""
    runs, unreadable = [], []
    for path in sorted(folder.glob(f"*/*{_SUFFIX}")):
        try:
            runs.append(json_files.decode(path, Result))
        except KernelmatrixError as refusal:
            unreadable.append(replace(refusal.finding, severity="warning"))
    runs.sort(key=lambda run: run.started)
    order = checkout.ancestors_first(root, {run.source.commit or "" for run in runs})
    # A commit that the checkout lacks follows the newest that had been measured by then.
    newest = itertools.accumulate((order.get(run.source.commit or "", -1) for run in runs), max)
    places = {id(run): order.get(run.source.commit or "", known + 0.5) for run, known in zip(runs, newest, strict=True)}
    return sorted(runs, key=lambda run: places[id(run)]), unreadable
