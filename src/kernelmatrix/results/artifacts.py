"""Finding results in folders of CI artifacts. One that cannot be read never hides the others."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.results import Result
from ..model.text import printable, shown
from ..system import json_files
from . import ci_plan, journal, junit_reader, store
from .attempts import LeftOut
from .ci_plan import CiPlan

_OUR_KEYS = {"session", "exit_status", "evidence", "made", "jobs"}


@dataclass
class Artifacts:
    """All that a search found. Each result, plan and XML file is in one of these fields."""

    results: list[Result] = field(default_factory=list)  # oldest first
    plans: dict[str, CiPlan] = field(default_factory=dict)  # by path
    copies: list[LeftOut] = field(default_factory=list)  # other tools' junit with the same bytes as another file
    left_out: list[LeftOut] = field(default_factory=list)
    unreadable: list[Finding] = field(default_factory=list)
    our_sessions: set[str] = field(default_factory=set)  # in lower case; no other tool's file has such a name

    def leave_out(self, path: Path, why: str) -> None:
        self.left_out.append(LeftOut(shown(path), why))

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except KernelmatrixError as refusal:
            self.unreadable.append(replace(refusal.finding, severity="warning"))


def results_in(folders: Sequence[Path], *, named: bool) -> tuple[list[Result], list[Finding]]:
    """Only our own."""
    found = gather(folders, named=named, only_ours=True)
    return found.results, found.unreadable


def gather(
    paths: Sequence[Path],
    junit: Sequence[Path] = (),
    *,
    named: bool,
    only_ours: bool = False,
    apart: Path | None = None,
    reserved: Sequence[str] = (),
) -> Artifacts:
    """Search these folders and files. `apart` may be among them, and holds another run's results.

    `reserved` has the sessions of the configuration, if there is one.
    """
    found = Artifacts()
    xml_files = {path: os.path.normpath(path) for path in junit}  # each with its name
    seen = set(map(os.path.realpath, junit))
    for top in paths:
        if top.is_file() and not only_ours:
            xml_files[top] = os.path.normpath(top)
        elif named and not top.is_dir():
            found.unreadable.append(Finding.of(Kind.MISSING_RESULT, str(top), "is not a folder"))
        for path in _files(top, apart, seen, found):
            if path.name == "result.json" or (path.name == ci_plan.NAME and not only_ours):
                _read_json(path, found)
            elif path.suffix.lower() == ".xml" and not only_ours:
                xml_files.setdefault(path, str(path.relative_to(top)))
    # Of two copies of one run, one may have been taken before it ended.
    found.results.sort(key=lambda each: (each.started, each.finished, len(each.tests)))
    sessions = [*reserved, *(job.session for plan in found.plans.values() for job in plan.jobs)]
    sessions += (name for result in found.results for name in (result.session, *result.matrix_sessions))
    found.our_sessions = {name.lower() for name in sessions}
    _read_junit(xml_files, {*junit, *paths}, found)
    return found


def _files(top: Path, apart: Path | None, seen: set[str], found: Artifacts) -> Iterator[Path]:
    """Yield the files under a folder. `seen` has the real paths of all that has been looked at."""

    def closed(error: OSError) -> None:
        if isinstance(error, PermissionError):
            found.unreadable.append(Finding.of(Kind.UNREADABLE_RESULT, str(error.filename), "cannot be opened"))

    for parent, folders, files in os.walk(top, onerror=closed, followlinks=True):
        folder, real = Path(parent), os.path.realpath(parent)
        why_not = ""
        if folder != top and apart and real == os.path.realpath(apart):
            why_not = "the baseline"
        elif folder != top and store.ROUNDS_MARK in files:
            why_not = "the rounds of a comparison or a bump"
        if why_not:
            found.leave_out(folder, why_not)
        if why_not or real in seen:
            folders.clear()
            continue
        seen.add(real)
        is_a_session = "result.json" in files and journal.NAME in files
        folders[:] = sorted(name for name in folders if name != "logs" or not is_a_session)  # tests write in logs/
        yield from (folder / name for name in sorted(files) if os.path.join(real, name) not in seen)


def _read_json(path: Path, found: Artifacts) -> None:
    with found.noting():
        try:
            if path.name == ci_plan.NAME:
                found.plans[shown(path)] = json_files.decode(path, CiPlan)
            else:
                found.results.append(replace(store.read(path.parent), paths=(shown(path),)))
        except KernelmatrixError:
            if not _is_another_tools(path):
                raise
            found.leave_out(path, "another tool's file")


def _is_another_tools(path: Path) -> bool:
    """Whether this is a sound JSON report with none of our marks. Anything else may be ours, damaged."""
    if (path.parent / journal.NAME).exists() or not path.is_file():
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        if re.match(rb'\{\n "format": \d+,\n "(session|exit_status|made)"', file.read(100)):  # so it need not be parsed
            return False
    try:
        document = _first_document(json_files.read_bytes(path, json_files.MAX_BYTES))
    except (KernelmatrixError, ValueError, RecursionError):
        return False
    if not document:
        return False
    if isinstance(document, dict):
        has_format = type(document.get("format")) is int
        return document.keys() != {"format"} and has_format + len(_OUR_KEYS & document.keys()) < 2
    return isinstance(document, list) and all(isinstance(entry, dict) for entry in document)


def _first_document(data: bytes) -> object:
    """Some tools write one JSON document to a line."""
    try:
        return json.loads(data)
    except json.JSONDecodeError:
        return json.loads(data.partition(b"\n")[0])


def _read_junit(files: Mapping[Path, str], asked_for: Collection[Path], found: Artifacts) -> None:
    """Make a session of each file that another tool wrote, named by its path."""
    taken = set(found.our_sessions)
    first_with: dict[bytes, str] = {}
    results, own_files = [], []
    for path, name in files.items():
        if path not in asked_for and junit_reader.is_ours(path):
            own_files.append(path)
            continue
        with found.noting():
            report = junit_reader.read(path, asked_for=path in asked_for)
            if report is None:
                found.leave_out(path, "XML, but not junit")
                continue
            session = next(each for each in _names(name, path) if each.lower() not in taken)
            taken.add(session.lower())
            result = junit_reader.as_result(session, path, report)
            if (original := first_with.setdefault(report.digest, session)) == session:
                results.append(result)
            else:
                found.copies.append(LeftOut.of(result, f"the same bytes as {original}; --expect counts it too"))
    found.results[:0] = results
    _account_for_own_junit(own_files, found)


def _names(name: str, path: Path) -> Iterator[str]:
    """Yield names for a junit file's session, best first."""
    yield from map(printable, (os.path.splitext(name)[0], name))
    yield shown(path)
    yield from (f"{shown(path)} #{number}" for number in itertools.count(2))


def _account_for_own_junit(files: Sequence[Path], found: Artifacts) -> None:
    """Our junit repeats the result beside it. With none there, it may be the only trace of a failure."""
    at_home = {path for path in files if path.name == "junit.xml" and _has_our_json(path.parent)}
    for path in files:
        if path in at_home:
            continue
        with found.noting():
            data = json_files.read_bytes(path, junit_reader.MAX_BYTES)
            same_size = (other for other in at_home if other.stat().st_size == len(data))
            if original := next((other for other in same_size if other.read_bytes() == data), None):
                found.leave_out(path, f"a copy of {shown(original)}")
                continue
            found.leave_out(path, "kernelmatrix's junit, without the result.json that says what it ran on")
            if b"<failure " in data or b"<error " in data:
                advice = "keep the session's whole folder, or count this file with --junit"
                raise KernelmatrixError(
                    Kind.UNREADABLE_RESULT, str(path), f"has failures, and no result.json beside it; {advice}"
                )


def _has_our_json(folder: Path) -> bool:
    candidates = (folder / name for name in ("result.json", "summary.json"))
    return any(path.is_file() and not _is_another_tools(path) for path in candidates)
