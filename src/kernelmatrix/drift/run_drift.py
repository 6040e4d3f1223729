"""`kernelmatrix drift`: check the uses of each upstream, and report them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..config import Matrix, Platform
from ..envs.pin_files import Pin
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.status import Status
from ..model.text import plural
from ..output.command_output import Output
from ..pins import moves
from ..system import checkout
from ..system.programs import Programs
from . import Survey


def drift(
    matrix: Matrix, platforms: Sequence[Platform], wanted: Mapping[str, str], programs: Programs, output: Output
) -> Status:
    modules = {name: module for module, name in matrix.upstreams.items()}
    asked = [(module, name) for module, name in matrix.upstreams.items() if name in (wanted or modules)]
    asked += [(name.replace("-", "_"), name) for name in wanted if name not in modules]
    findings, records = [], []
    if not asked:
        advice = "declare one in [tool.kernelmatrix.upstreams], or name a pinned package"
        findings.append(Finding.of(Kind.UNCHECKED, "drift", f"there is no upstream to check; {advice}"))
    files = checkout.python_files(matrix.root)
    for module, name in asked:
        ref = wanted.get(name, "")
        folder = Path(ref).expanduser() if ref.startswith((".", "/", "~")) else None
        if folder and not folder.is_dir():
            raise KernelmatrixError(Kind.UNKNOWN_REF, ref, "is not a folder")
        held: dict[str, tuple[Platform, Pin | None]] = {
            str(pin): (each, pin) for each in platforms for pin in moves.holding(each, name)[:1]
        }
        if not held and not folder and name not in modules:
            raise moves.not_pinned(matrix, platforms, name)
        survey = Survey(matrix, module, files, programs)
        findings += survey.unreadable
        for platform, pin in held.values() or [(platforms[0], None)]:
            try:
                version = folder or (pin and (moves.moved(pin, ref, programs) if ref else pin))
                if version is None:
                    raise KernelmatrixError(
                        Kind.UNCHECKED, module, f"no platform pins {name}, so there is no source to read"
                    )
                if ref and isinstance(version, Pin) and not version.git:
                    moves.release(matrix, platform, version, programs)
                findings += survey.at(platform, version, pin if ref else None)
            except KernelmatrixError as refusal:
                findings.append(refusal.finding)
                continue
            at = str(version) if isinstance(version, Path) else version.short
            records.append((module, at, sum(map(len, survey.uses.values())), len(survey.uses)))
    programs.wait()
    records = list(dict.fromkeys(records))
    said = "; ".join(
        f"{plural(uses, 'use')} of {module} in {plural(number, 'file')}, at {at}"
        for module, at, uses, number in records
    )
    checked = [dict(zip(("upstream", "at", "uses", "files"), each, strict=True)) for each in records]
    return output.conclude("drift", said or "nothing was checked", list(dict.fromkeys(findings)), {"checked": checked})
