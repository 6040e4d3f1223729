"""`kernelmatrix run`, which is also most of a platform's nox session."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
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
    if output.as_json and request.attached:
        raise KernelmatrixError(Kind.BAD_USAGE, "--json", "cannot go with pytest options that write to the terminal")
    name = request.job
    progress = Progress(output.console, name, verbose=request.verbose)
    if request.listing:
        with tempfile.TemporaryDirectory() as scratch:
            result = session.run(replace(matrix, results=Path(scratch)), request, progress)
        terminal.show_findings(output.console, result.findings)
        progress.say("no test ran, so this is incomplete; the last result is left as it was")
        return result
    result = session.run(matrix, request, progress)
    terminal.show_run(output.console, result, Path(os.path.relpath(matrix.results / name)))
    output.json(result_files.result(result))
    return result


def install(matrix: Matrix, request: Request, output: Output) -> tuple[Finding, ...]:
    findings = session.install(matrix, request, Progress(output.console, request.platform.name))
    terminal.show_findings(output.console, findings)
    return tuple(findings)


def interpreter(name: str) -> str:
    return os.path.abspath(shutil.which(name) or name)


def names(values: Iterable[str]) -> tuple[str, ...]:
    """`--suite a,b` is `--suite a --suite b`."""
    return tuple(name for value in values for name in value.replace(",", " ").split())


def from_root(args: Sequence[str], root: Path) -> list[str]:
    """pytest runs in the project's root, so paths typed in a folder below it are rebased."""

    def rebase(arg: str) -> str:
        path, colons, name = arg.partition("::")
        looks_like_one = "/" in path or path == "." or path.endswith(".py")
        if Path.cwd() == root or arg.startswith("-") or not looks_like_one or not os.path.exists(path):
            return arg
        return os.path.relpath(path, root) + colons + name

    return [rebase(arg) for arg in args]
