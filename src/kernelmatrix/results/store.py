"""Preparing, writing and reading a session's folder of results."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.results import Benchmark, Result
from ..system.json_files import read_json, write_file, write_json
from . import journal, junit_writer, result_files
from .journal import Journal
from .result_builder import ResultBuilder

# This file marks a folder that holds the rounds of `compare --against` or `bump`. A search for results skips such a
# folder, unless the user names it.
ROUNDS_MARK = ".rounds"


@dataclass(frozen=True)
class _BenchFile:
    """The part of bench.json that is not also in result.json."""

    benchmarks: tuple[Benchmark, ...]


def make_folder(folder: Path) -> None:
    """Create a folder that git ignores, whatever the project's own .gitignore says."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n")


def begin_rounds(folder: Path) -> None:
    """Prepare a folder for the rounds of a comparison or a bump. Earlier rounds are removed."""
    if (folder / ROUNDS_MARK).exists():
        shutil.rmtree(folder)
    make_folder(folder)
    (folder / ROUNDS_MARK).touch()


def begin(folder: Path, unfinished: Result) -> None:
    """Delete the last run's files, and write the `unfinished` result of the new run. Other files in the folder stay."""
    logs = folder / "logs"
    is_our_folder = (folder / ".gitignore").exists() or (folder / "result.json").exists()
    if logs.exists() and not is_our_folder:
        advice = "move it, or set `results` in [tool.kernelmatrix] to another folder"
        raise KernelmatrixError(Kind.BAD_CONFIG, str(logs), f"is not from a kernelmatrix run; {advice}")
    # Remove the old files first. If a full disk stops the write, an old passing result must not remain.
    for name in ("result.json", "junit.xml", "bench.json", journal.NAME):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(logs, ignore_errors=True)
    make_folder(folder)
    write(folder, unfinished)
    logs.mkdir(exist_ok=True)


def write(folder: Path, result: Result) -> None:
    write_file(folder / "junit.xml", junit_writer.render([result]))
    write_json(folder / "bench.json", result_files.bench_file(result))
    write_json(folder / "result.json", result_files.result_file(result))


def read(folder: Path) -> Result:
    """Read a session's result. A run that was killed, or is still going, is rebuilt from its journal."""
    result = read_json(folder / "result.json", Result)
    if not result.finished:
        return _rebuild_from_journal(folder, result)
    bench_path = folder / "bench.json"
    if bench_path.exists():
        return replace(result, benchmarks=read_json(bench_path, _BenchFile).benchmarks)
    return result


def _rebuild_from_journal(folder: Path, result: Result) -> Result:
    builder = ResultBuilder()
    if (folder / journal.NAME).is_file():
        for event in Journal(folder).read_new_events():
            builder.add(event)
    return builder.build(result, unfinished_finding(result.session))


def unfinished_finding(session: str) -> Finding:
    """Return the finding that a run has until it finishes."""
    return Finding.of(Kind.UNFINISHED, session, "the run has not finished: it was killed, or is still going")
