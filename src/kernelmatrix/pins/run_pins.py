"""`kernelmatrix pins` and `drift`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..config import Matrix, Platform
from ..envs import pin_files
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.status import Status
from ..model.text import plural, some
from ..output.command_output import Output
from ..runner import run_session
from ..system.programs import Programs
from . import edits, lock, moves, pin_checks


def natives(matrix: Matrix, names: Iterable[str]) -> list[Platform]:
    """All, if none is named. A twin has no pins of its own."""
    chosen = map(matrix.platform, run_session.names(names) or matrix.platforms)
    return [matrix.platforms[name] for name in dict.fromkeys(each.native.name for each in chosen)]


def refs(matrix: Matrix, wishes: Iterable[str]) -> dict[str, str]:
    """By distribution."""
    found: dict[str, str] = {}
    for wish in wishes:
        name, equals, ref = wish.replace("==", "=", 1).partition("=")
        if not name or (equals and not ref):  # most likely an unset variable in a CI file
            raise KernelmatrixError(Kind.BAD_USAGE, wish, "should be NAME=REF, as in triton=3.9.0")
        if found.setdefault(moves.distribution(matrix, name), ref) != ref:
            raise KernelmatrixError(Kind.BAD_USAGE, name, "is given twice")
    return found


def check(matrix: Matrix, platforms: Sequence[Platform], programs: Programs, output: Output) -> Status:
    findings = [
        *pin_checks.consistency(matrix, platforms, programs),
        *pin_checks.availability(matrix, platforms, programs),
    ]
    findings = [replace(each, severity="warning") if each.kind is Kind.UNCHECKED else each for each in findings]
    return _conclude(platforms, findings, [], output)


def update(
    matrix: Matrix, platforms: Sequence[Platform], programs: Programs, output: Output, *, upgrade: bool
) -> Status:
    originals, names = pin_files.texts_of(matrix.platforms.values()), [each.name for each in platforms]
    texts, findings = moves.to_commits(platforms, originals, programs)
    texts, locking = lock.update(matrix, names, texts, programs, upgrade=upgrade)
    after = edits.seen_by(matrix, texts)
    platforms = [after.platforms[name] for name in names]
    # A tag that could not be resolved has been told of.
    told = {each.subject for each in findings}
    findings += [
        *locking,
        *(each for each in pin_checks.consistency(after, platforms, programs) if each.subject not in told),
    ]
    programs.wait()
    return _conclude(platforms, findings, edits.save(texts, originals), output)


def _conclude(
    platforms: Sequence[Platform], findings: Sequence[Finding], written: Sequence[Path], output: Output
) -> Status:
    held = {each.name: {pin.name: str(pin) for pin in pin_files.declared_by(each) if pin.binds} for each in platforms}
    said = ", ".join(f"{plural(len(own), 'pin')} on {name}" for name, own in held.items())
    if unchecked := sum(each.kind is Kind.UNCHECKED for each in findings):
        said += f"; {unchecked} unchecked"
    files = [os.path.relpath(path) for path in written]
    return output.conclude(
        "pins", said + f"; wrote {some(files)}" * bool(files), findings, {"pins": held, "written": files}
    )
