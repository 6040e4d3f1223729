"""A session's folder of results: claiming it, writing it, and reading it back."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.results import Benchmark, Result
from ..system.json_files import decode, write_file, write_json
from . import journal, junit_writer, result_files
from .journal import Journal
from .result_builder import ResultBuilder

# Beside the rounds of `compare --against` and `bump`, which are no session's result unless they are asked for.
ROUNDS_MARK = ".rounds"


@dataclass(frozen=True)
class _BenchFile:
    benchmarks: tuple[Benchmark, ...]


def make_folder(folder: Path) -> None:
    """One that git ignores, whatever the project's own .gitignore says."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n")


def begin_rounds(folder: Path) -> None:
    if (folder / ROUNDS_MARK).exists():
        shutil.rmtree(folder)
    make_folder(folder)
    (folder / ROUNDS_MARK).touch()


def begin(folder: Path, unfinished: Result) -> None:
    """Replace the last result. Only files that a run writes are touched."""
    ours = any((folder / name).exists() for name in (".gitignore", "result.json"))
    if (folder / "logs").exists() and not ours:
        advice = "move it, or set `results` in [tool.kernelmatrix] to another folder"
        raise KernelmatrixError(Kind.BAD_CONFIG, str(folder / "logs"), f"is not from a kernelmatrix run; {advice}")
    # Removed first: on a full disk, an old green result must not outlive the failed write of this one.
    for name in ("result.json", "junit.xml", "bench.json", journal.NAME):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / "logs", ignore_errors=True)
    make_folder(folder)
    write(folder, unfinished)
    (folder / "logs").mkdir(exist_ok=True)


def write(folder: Path, result: Result) -> None:
    write_file(folder / "junit.xml", junit_writer.render([result]))
    write_json(folder / "bench.json", result_files.bench(result))
    write_json(folder / "result.json", result_files.result(result))


def read(folder: Path) -> Result:
    """A run that was killed, or is still going, is rebuilt from its journal."""
    result = decode(folder / "result.json", Result)
    if result.finished:
        bench = folder / "bench.json"
        return replace(result, benchmarks=decode(bench, _BenchFile).benchmarks) if bench.exists() else result
    ledger = ResultBuilder()
    if (folder / journal.NAME).is_file():
        for event in Journal(folder).news():
            ledger.add(event)
    return ledger.close(result, unfinished(result.session))


def unfinished(session: str) -> Finding:
    return Finding.of(Kind.UNFINISHED, session, "the run has not finished: it was killed, or is still going")
