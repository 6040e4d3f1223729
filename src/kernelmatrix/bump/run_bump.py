"""`kernelmatrix bump`: new pins, the checks that need no run, both sides' runs, and the report."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..compare.project import Project
from ..config import Matrix, Platform
from ..drift import Survey
from ..envs import pin_files
from ..envs.inventory import spellings
from ..hardware import detect
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.results import Result
from ..model.status import Status
from ..model.targets import emulated_name
from ..model.text import from_here, some
from ..output.command_output import Output
from ..output.progress import Progress
from ..pins import edits, moves, pin_checks, run_pins
from ..pins.moves import Move
from ..results import store
from ..runner.request import Request
from ..system import checkout, json_files
from ..system.programs import Programs
from ..system.text_files import read_text
from . import bump_file, bump_verdict, sides
from . import bump_report as report


@dataclass(frozen=True, kw_only=True)
class BumpOptions:
    refs: Mapping[str, str]  # by distribution
    base: str | None
    platforms: tuple[Platform, ...]  # none means each whose pins move
    suites: tuple[str, ...]
    tier: str
    pytest_args: tuple[str, ...]
    rounds: int
    write: bool


def run(project: Project, matrix: Matrix, order: BumpOptions, programs: Programs, output: Output) -> Status:
    folder = matrix.results / "bump"
    with programs.locked(folder, "its bump"):
        store.begin_rounds(folder)  # so that the last report cannot be taken for this one's
        try:
            judged, written = _judge(project, matrix, order, programs, output)
        except KernelmatrixError as refusal:
            json_files.write_file(folder / "bump.md", [report.refusal(refusal.finding).encode()])
            raise
        document = bump_file.bump(judged, written)
        json_files.write_file(folder / "bump.md", [report.as_markdown(judged).encode()])
        json_files.write_json(folder / "bump.json", document)
    report.show(output.console, judged)
    status = output.conclude("bump", report.headline(judged), judged.findings, vars(document))
    files = (
        f"wrote {some(written)}" if written else "no pin was changed" + ("" if order.base else "; --write does that")
    )
    output.console.say(f"  the report is {os.path.relpath(folder / 'bump.md')}; {files}")
    return status


def _judge(
    project: Project, matrix: Matrix, order: BumpOptions, programs: Programs, output: Output
) -> tuple[bump_verdict.Bump, list[str]]:
    originals = pin_files.texts_of(matrix.platforms.values())
    old = edits.seen_by(matrix, originals)
    findings: list[Finding] = []
    if order.base is not None:
        old = edits.seen_by(matrix, _texts_at(matrix, order.base, findings))
    texts, locking = moves.make(matrix, _to_edit(matrix, order), order.refs, originals, programs)
    if failure := next((each for each in locking if each.status), None):
        raise KernelmatrixError(failure.kind, failure.subject, failure.message)
    new = edits.seen_by(matrix, texts)
    moved = list(moves.between(old, new))
    requests = list(_requests(matrix, order, moved, findings))
    findings += [*locking, *_new_faults(old, new, moved, programs), *_drift(new, moved, programs)]
    results = sides.measure(
        {"old": old, "new": new}, requests, order.rounds, lambda name: Progress(output.console, name)
    )
    runs = list(zip(_first_rounds(results["old"]), _first_rounds(results["new"]), strict=True))
    judged = bump_verdict.judge(moved, order.refs, runs, project.compare(results["old"], results["new"]), findings)
    programs.wait()
    return judged, [os.path.relpath(path) for path in edits.save(texts, originals)] if order.write else []


def _first_rounds(results: Sequence[Result]) -> list[Result]:
    return list({each.session: each for each in reversed(results)}.values())[::-1]


def _to_edit(matrix: Matrix, order: BumpOptions) -> list[Platform]:
    """A package that only a named twin's cpu platform pins is moved there."""
    natives = run_pins.natives(matrix, [each.name for each in order.platforms])
    twins = [each for each in order.platforms if each.emulates]
    lacking = [each for each in twins if not all(moves.holding(each.native, name) for name in order.refs)]
    return [*natives, *lacking]


def _texts_at(matrix: Matrix, base: str, findings: list[Finding]) -> edits.Texts:
    """A pin that has moved anywhere but within these files leaves the comparison incomplete."""
    then = functools.cache(checkout.reader(matrix.root, base, "--base"))

    def read(path: Path) -> str:
        if (text := then(path)) is None:
            findings.append(
                Finding.of(Kind.INCOMPARABLE, from_here(path), f"is not in {base}, so its old pins are unknown")
            )
        return read_text(path) if text is None else text

    for pin in dict.fromkeys(pin for each in matrix.platforms.values() for pin in pin_files.named_in(each)):
        version = pin.git.ref if pin.git else pin.exact
        path = pin.line.path if pin.line else matrix.root / "pyproject.toml"
        if version and not re.search(rf"[=@]\s*{re.escape(version)}(?![\w.])", then(path) or ""):
            message = f"has moved {pin.name} to {pin.short}, and only constraints files are compared"
            findings.append(Finding.of(Kind.INCOMPARABLE, pin.where, message))
    return pin_files.texts_of(matrix.platforms.values(), read)


def _requests(matrix: Matrix, order: BumpOptions, moved: Sequence[Move], findings: list[Finding]) -> Iterator[Request]:
    """Each platform's own session where that can try the new pins, and else its emulation."""
    affected = [matrix.platforms[name] for name in dict.fromkeys(each.platform for each in moved)]
    files = {each.constraints for each in affected}
    affected += [each for each in matrix.platforms.values() if each.emulates and each.constraints in files]
    sessions: dict[str, Platform] = {}
    for platform in (order.platforms or affected) if moved else ():
        own = {each.name for each in moved if each.platform == platform.name}
        inherited = sorted(own.intersection(each for name in platform.inherit for each in spellings(name)))
        twin = matrix.platforms.get(emulated_name(platform.name))
        if detect.can_run(platform) and (platform.emulates or not inherited):
            sessions[platform.name] = platform
            continue
        why = f"it inherits {some(inherited)} from its container" if inherited else "this machine has no such device"
        if twin and detect.can_run(twin):
            sessions[twin.name] = twin
            findings.append(
                Finding.of(Kind.NOT_TESTED, platform.name, f"is only emulated, because {why}", severity="note")
            )
        elif order.platforms:
            raise KernelmatrixError(
                Kind.NO_DEVICE, platform.name, f"cannot try the new pins: {why}, and it has no emulation"
            )
    tried = {*sessions, *(each.native.name for each in sessions.values())}
    for platform in affected:
        if platform.name not in tried:
            findings.append(Finding.of(Kind.NOT_TESTED, platform.name, "its pins move too, and it did not run"))
    for name, platform in sessions.items():
        command = (os.environ.get("KERNELMATRIX_NOX", "nox"), "-s", name, "--")
        request = Request(platform=platform, command=command, suites=order.suites, tier=order.tier)
        if request.selected(matrix):
            yield request.with_pytest_args(order.pytest_args)
        else:
            findings.append(Finding.of(Kind.NOT_TESTED, name, "has none of the chosen suites"))


def _new_faults(old: Matrix, new: Matrix, moved: Sequence[Move], programs: Programs) -> Iterator[Finding]:
    """Of the pins themselves. One that was there before may now be on another line."""
    names = list(dict.fromkeys(each.platform for each in moved))
    before, after = (
        pin_checks.consistency(side, [side.platforms[name] for name in names], programs) if names else []
        for side in (old, new)
    )
    known = {re.sub(r":\d+", "", f"{each.subject} {each.message}") for each in before}
    yield from (each for each in after if re.sub(r":\d+", "", f"{each.subject} {each.message}") not in known)


def _drift(matrix: Matrix, moved: Sequence[Move], programs: Programs) -> Iterator[Finding]:
    for module, name in matrix.upstreams.items():
        if own := {(str(each.old), str(each.new)): each for each in moved if each.name == name and each.new}:
            survey = Survey(matrix, module, checkout.python_files(matrix.root), programs)
            yield from survey.unreadable
            for each in own.values():
                assert each.new
                try:
                    yield from survey.broken_by(matrix.platforms[each.platform], each.new, each.old)
                except KernelmatrixError as refusal:
                    if refusal.finding.kind is not Kind.UPSTREAM_DRIFT:
                        raise
                    yield refusal.finding
