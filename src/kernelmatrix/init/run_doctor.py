"""`kernelmatrix doctor`: what this machine has, and which sessions it can run."""

from __future__ import annotations

import importlib.metadata
import os
import platform as machine
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from rich.text import Text

from .. import __version__
from ..config import Matrix, Platform
from ..envs import interpreter, inventory, upstreams, verify
from ..envs.recipe import TEST_TOOLS
from ..hardware import detect, masks
from ..hardware.found import describe
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.results import FORMAT
from ..model.targets import KEY_PACKAGES, emulated_name
from ..model.text import some
from ..output import terminal
from ..output.command_output import Output


@dataclass(frozen=True)
class Verdict:
    session: str
    can_run: bool  # under nox, which builds its environment
    why_not: str
    can_run_here: bool  # under `kernelmatrix run`, in the interpreter as it is
    why_not_here: str


def examine(matrix: Matrix | None, python: str, output: Output) -> None:
    installed = inventory.take(python, matrix.root if matrix else Path.cwd(), os.environ)
    tools = {"kernelmatrix": __version__, "python": machine.python_version()}
    tools |= {name: importlib.metadata.version(name) for name in ("nox", "uv")}
    wanted = (*KEY_PACKAGES, *(matrix.upstreams.values() if matrix else ()), *TEST_TOOLS)
    packages = {name: installed.in_force[name].version for name in wanted if name in installed.in_force}
    devices = detect.everything()
    in_force = {name: os.environ[name] for name in masks.ALL if name in os.environ}
    verdicts = [_verdict(matrix, each, python) for each in matrix.platforms.values()] if matrix else []
    findings = [
        Finding.of(Kind.NO_DEVICE, vendor, found.note, severity="warning")
        for vendor, found in devices.items()
        if found.faulty
    ]
    if not shutil.which("git"):
        findings.append(
            Finding.of(Kind.BROKEN_ENVIRONMENT, "git", "is not on PATH, so results have no commit", severity="warning")
        )
    if matrix is None:
        findings.append(
            Finding.of(
                Kind.BAD_CONFIG, "pyproject.toml", "has no matrix yet; `kernelmatrix init` writes one", severity="note"
            )
        )

    rows = [("host", ", ".join(f"{name} {version}" for name, version in tools.items()))]
    rows += [
        (vendor, "; ".join(filter(None, (describe(each.devices) or "none", each.note))))
        for vendor, each in devices.items()
    ]
    rows.append(("masks", ", ".join(f"{name}={value!r}" for name, value in in_force.items()) or "none"))
    rows.append(("interpreter", f"{installed.python}, {installed.version}"))
    build = f"; torch is a {installed.torch_build} build" if installed.torch_build else ""
    rows.append(("packages", (", ".join(f"{name} {version}" for name, version in packages.items()) or "none") + build))
    output.console.table([[Text(title, "bold"), Text(said)] for title, said in rows])
    output.console.say()
    for each in verdicts:
        output.console.say(
            (each.session, "bold"),
            " can run" if each.can_run else (" cannot run", "yellow"),
            f": {each.why_not}" * bool(each.why_not),
        )
        if each.can_run and not each.can_run_here:
            output.console.say(f"  but only under nox; in this interpreter, {each.why_not_here}")
    terminal.show_findings(output.console, findings)
    output.json(
        {
            "format": FORMAT,
            "tools": tools,
            "devices": [device for each in devices.values() for device in each.devices],
            "masks": in_force,
            "python": installed.version,
            "versions": packages,
            "sessions": verdicts,
            "findings": findings,
        }
    )


def _verdict(matrix: Matrix, platform: Platform, python: str) -> Verdict:
    try:
        detect.match(platform)
    except KernelmatrixError as refusal:
        twin = matrix.platforms.get(emulated_name(platform.name))
        why = f"it {refusal.finding.message}" + (
            f"; {twin.name} stands in for it" if twin and detect.can_run(twin) else ""
        )
        return Verdict(platform.name, False, why, False, why)
    why = "" if any(platform.name in each.platforms for each in matrix.suites.values()) else "it has no suite"
    environ = {**os.environ, **platform.test_env}
    installed = upstreams.with_checkouts(
        matrix, inventory.take(python, matrix.root, environ, verify.guarded_modules(matrix, platform))
    )
    faults = (each for each in verify.verify(matrix, platform, installed, layered=False, unpinned=False) if each.status)
    subjects = defaultdict(list)
    for each in faults:
        subjects[each.message.partition(", but platforms.")[0]].append(each.subject)
    here = why or "; ".join(f"{some(names)}: {message}" for message, names in subjects.items())
    try:
        interpreter.choose(platform, matrix.root)
    except KernelmatrixError as refusal:
        why = why or refusal.finding.message
    return Verdict(platform.name, not why, why, not here, here)
