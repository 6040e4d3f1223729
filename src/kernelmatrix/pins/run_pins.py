"""`kernelmatrix pins`: check or update the pins. Also reads the arguments that `drift` and `bump` share with it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from ..config import Matrix, Platform
from ..envs import pin_files
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.status import Status
from ..model.text import first_few, plural
from ..output.command_output import Output
from ..system.programs import Programs
from . import edits, lock, moves, pin_checks
from .pin_availability import check_availability


def native_platforms(matrix: Matrix, names: Iterable[str]) -> list[Platform]:
    """Return the named platforms, or all of them if none is named.

    An emulated platform has no pins of its own, so it is replaced by the platform that it emulates.
    """
    selected = names or matrix.platforms
    native_names = dict.fromkeys(matrix.platform(name).native.name for name in selected)
    return [matrix.platforms[name] for name in native_names]


def parse_refs(matrix: Matrix, arguments: Iterable[str]) -> dict[str, str]:
    """Parse `NAME=REF` arguments, and return the refs by distribution. A bare `NAME` has an empty ref."""
    by_distribution: dict[str, str] = {}
    for argument in arguments:
        name, equals, ref = argument.replace("==", "=", 1).partition("=")
        if not name or (equals and not ref):  # most likely an unset variable in a CI file
            raise KernelmatrixError(Kind.BAD_USAGE, argument, "should be NAME=REF, as in triton=3.9.0")
        distribution = matrix.upstreams.get(name) or canonicalize_name(name)  # `name` may be an import name
        if by_distribution.setdefault(distribution, ref) != ref:
            raise KernelmatrixError(Kind.BAD_USAGE, name, "is given twice")
    return by_distribution


def check(matrix: Matrix, platforms: Sequence[Platform], programs: Programs, output: Output) -> Status:
    """Check the pins and report. What could not be checked is only a warning."""
    findings = pin_checks.check_consistency(matrix, platforms, programs)
    findings += check_availability(matrix, platforms, programs)
    for index, finding in enumerate(findings):
        if finding.kind is Kind.UNCHECKED:
            findings[index] = replace(finding, severity="warning")
    return _report(platforms, findings, [], output)


def update(
    matrix: Matrix, platforms: Sequence[Platform], programs: Programs, output: Output, *, upgrade: bool
) -> Status:
    """Replace tags and branches with commits, update the locks, write the files, and report."""
    names = [platform.name for platform in platforms]
    originals = pin_files.constraints_texts(matrix.platforms.values())
    texts, ref_findings = moves.resolve_git_refs(platforms, originals, programs)
    texts, lock_findings = lock.update(matrix, names, texts, programs, upgrade=upgrade)

    new_matrix = edits.matrix_with_texts(matrix, texts)
    new_platforms = [new_matrix.platforms[name] for name in names]
    pin_findings = pin_checks.check_consistency(new_matrix, new_platforms, programs)
    # A tag that could not be resolved has its finding already, and is not reported again as a loose pin.
    reported = {finding.subject for finding in ref_findings}
    pin_findings = [finding for finding in pin_findings if finding.subject not in reported]

    programs.wait()  # raises if the user has interrupted, before any file is written
    written = edits.save(texts, originals)
    return _report(new_platforms, ref_findings + lock_findings + pin_findings, written, output)


def _report(
    platforms: Sequence[Platform], findings: Sequence[Finding], written: Sequence[Path], output: Output
) -> Status:
    pins_by_platform = {}
    for platform in platforms:
        pins_by_platform[platform.name] = {
            pin.name: str(pin) for pin in pin_files.declared_pins(platform) if pin.has_version_or_url
        }
    files = [os.path.relpath(path) for path in written]

    summary = ", ".join(f"{plural(len(pins), 'pin')} on {name}" for name, pins in pins_by_platform.items())
    if unchecked := sum(finding.kind is Kind.UNCHECKED for finding in findings):
        summary += f"; {unchecked} unchecked"
    if files:
        summary += f"; wrote {first_few(files)}"
    return output.conclude("pins", summary, findings, {"pins": pins_by_platform, "written": files})
