"""Put stand-ins for a vendor's programs on an emulated session's PATH. See worker/emulate/vendor_programs.py."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from ..model import codec
from ..model.plan import Plan
from ..worker.emulate.vendor_programs import DEVICE_PROGRAMS, TOOLKIT_PROGRAMS
from ..worker.processes.command_lines import PACKAGE


def write_stand_ins(plan: Plan) -> None:
    if _has_stand_ins(plan):
        vendor = plan.platform.target.vendor
        _write_programs(plan, "device", DEVICE_PROGRAMS[vendor])
        _write_programs(plan, "toolkit", TOOLKIT_PROGRAMS[vendor])


def search_path(plan: Plan, path: str) -> str:
    """Return PATH with the stand-ins. A real toolkit comes before them, but a real device is not the target."""
    if not _has_stand_ins(plan):
        return path
    return os.pathsep.join([str(_folder(plan, "device")), path, str(_folder(plan, "toolkit"))])


def _has_stand_ins(plan: Plan) -> bool:
    return plan.platform.target.emulated and plan.platform.target.vendor in DEVICE_PROGRAMS


def _folder(plan: Plan, group: str) -> Path:
    return Path(plan.cache, "stand-ins", plan.platform.target.name, group, "bin")


def _write_programs(plan: Plan, group: str, names: Iterable[str]) -> None:
    folder = _folder(plan, group)
    folder.mkdir(parents=True, exist_ok=True)
    site = shlex.quote(f"{plan.cache}/site")
    for name in names:
        command = [
            plan.python,
            "-m",
            f"{PACKAGE}.worker.emulate.vendor_programs",
            codec.dumps(plan.platform.target),
            name,
        ]
        (folder / name).write_text(f'#!/bin/sh\nPYTHONPATH={site} exec {shlex.join(command)} "$@"\n')
        (folder / name).chmod(0o755)
