"""`kernelmatrix kernels`: list every kernel of the project against every session."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.text import Text

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Outcome, Result, Source
from ..model.status import Status
from ..model.text import plural
from ..output.command_output import Output
from ..output.console import Console, outcome_style
from ..results import artifacts, attempts
from ..system import checkout
from .kernel_finder import find_kernels
from .kernel_grid import KernelGrid, build_grid
from .kernels_file import KernelState


def list_kernels(root: Path, default_folder: Path, folders: Sequence[Path], output: Output) -> Status:
    """Print the grid for each session's newest results. A failed kernel does not fail the command."""
    results, findings = artifacts.find_results(folders or [default_folder], named=bool(folders))
    results = attempts.newest_runs(results)
    project = find_kernels(root)
    grid = build_grid(project, results)
    findings += project.findings
    findings += _doubts(results, checkout.source(root))

    _show_grid(output.console, grid)
    return output.conclude("kernels", _headline(grid), findings, {"kernels": grid.rows})


def _doubts(results: Sequence[Result], source: Source) -> Iterator[Finding]:
    """Yield a note for each result that cannot say all about today's kernels."""
    for result in results:
        if result.kernel_calls is None:
            message = "has no record of kernels, and is left out: it ran no test, or is from an earlier release"
        elif source.commit and result.source != source:
            message = f"ran on {result.source}, and this is {source}"
        elif options := attempts.narrowing_options(result):
            message = f"is partial ({', '.join(options)}), so other tests may launch more"
        else:
            continue
        yield Finding.of(Kind.KERNELS_UNCERTAIN, result.name, message)


def _show_grid(console: Console, grid: KernelGrid) -> None:
    if not grid.rows:
        return
    rows = [[Text(title, "bold") for title in ("kernel", *grid.sessions, "defined at")]]
    for row in grid.rows:
        rows.append([Text(row.name), *map(_cell, row.sessions.values()), Text(f"{row.path}:{row.line}", "dim")])
    console.print_table(rows)
    console.say()


def _cell(state: KernelState) -> Text:
    if state == "not_launched":
        return Text(state, "dim")
    return Text(state, outcome_style(Outcome(state)))


def _headline(grid: KernelGrid) -> str:
    kernels = plural(len(grid.rows), "kernel")
    if not grid.sessions:
        return f"{kernels}, and no results, so what was launched is unchecked"
    return (
        f"{kernels}, against {plural(len(grid.sessions), 'session')}; {len(grid.never_launched()):,} launched in none"
    )
