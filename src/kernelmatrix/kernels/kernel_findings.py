"""What the audit and the summary report about kernels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Result
from ..model.text import first_few
from .kernel_finder import ProjectKernels
from .kernel_grid import build_grid, with_launches


def never_launched(
    project: ProjectKernels, results: Sequence[Result], is_excused: Callable[[str], bool]
) -> Iterator[Finding]:
    """Yield a finding for each kernel that no test has launched. Its subject has no line, which an edit would move."""
    grid = build_grid(project, results)
    message = f"no test launched it, on {first_few(sorted(grid.sessions))}"
    for row in grid.never_launched():
        subject = f"{row.path}::{row.name}"
        if not is_excused(subject):
            yield Finding.of(Kind.NEVER_LAUNCHED, subject, message)


def no_longer_launched(project: ProjectKernels, old: Result, new: Result) -> Iterator[Finding]:
    """Yield a finding for each kernel that is still in the source, and that only the old run launched."""
    if len(with_launches([old, new])) < 2:
        return
    launched_now = set()
    for row in build_grid(project, [new]).rows:
        if row.sessions[new.name] != "not_launched":
            launched_now.add((row.path, row.line))
    for row in build_grid(project, [old]).rows:
        if row.sessions[old.name] != "not_launched" and (row.path, row.line) not in launched_now:
            subject = f"{new.name}: {row.path}::{row.name}"
            yield Finding.of(Kind.NO_LONGER_LAUNCHED, subject, "a test launched it before, and none does now")
