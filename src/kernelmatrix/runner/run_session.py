"""`kernelmatrix run`: run one session, and print its verdict. A platform's nox session does the same."""

from __future__ import annotations

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from ..config import Matrix
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.results import Result
from ..output import terminal
from ..output.command_output import Output
from ..output.progress import Progress
from ..results import result_files
from . import session
from .request import Request


def run(matrix: Matrix, request: Request, output: Output) -> Result:
    """Run a session, print its verdict, and return its result."""
    if output.as_json and request.attached:
        raise KernelmatrixError(Kind.BAD_USAGE, "--json", "cannot go with pytest options that write to the terminal")
    progress = Progress(output.console, request.job, verbose=request.verbose)
    if request.listing:
        return _run_listing(matrix, request, output, progress)
    result = session.run(matrix, request, progress)
    terminal.show_run(output.console, result, Path(os.path.relpath(matrix.results / request.job)))
    output.print_json(result_files.result_file(result))
    return result


def _run_listing(matrix: Matrix, request: Request, output: Output, progress: Progress) -> Result:
    """Let pytest list something. The result goes to a temporary folder, to keep the last real result."""
    with tempfile.TemporaryDirectory() as scratch:
        result = session.run(replace(matrix, results=Path(scratch)), request, progress)
    terminal.show_findings(output.console, result.findings)
    progress.say("no test ran, so this is incomplete; the last result is left as it was")
    return result


def install(matrix: Matrix, request: Request, output: Output) -> tuple[Finding, ...]:
    """Build and verify a session's environment, and print and return the findings."""
    findings = session.install(matrix, request, Progress(output.console, request.platform.name))
    terminal.show_findings(output.console, findings)
    return tuple(findings)
