"""`kernelmatrix init`."""

from __future__ import annotations

import os
from pathlib import Path

from ..config import find_root, load
from ..envs import inventory
from ..hardware import detect
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.status import Status
from ..model.text import from_here, plural, some
from ..output.command_output import Output
from . import additions as files
from . import draft, repository_survey


def init(root: Path, python: str, output: Output, *, dry_run: bool) -> Status:
    additions: list[files.Addition] = []
    if configured := find_root(root):
        root = configured
        findings = [
            Finding.of(
                Kind.TO_DO, from_here(root / "pyproject.toml"), "has a matrix, which is left as it is", severity="note"
            )
        ]
    else:
        found = repository_survey.look(root)
        if not found.tests and not found.scripts:
            raise KernelmatrixError(
                Kind.BAD_USAGE, "init", f"finds no test_*.py or *_test.py under {root}; run it in the repository's root"
            )
        output.console.say(
            f"found {plural(len(found.tests), 'file')} for pytest, and {plural(len(found.scripts), 'script')}"
        )
        devices = [device for each in detect.everything().values() for device in each.devices]
        drafted = draft.write(found, inventory.take(python, root, os.environ, with_modules=True), devices)
        findings = drafted.findings
        additions += files.of_draft(root, drafted)
    additions += files.of_noxfile(root, findings)
    for each in additions:
        if dry_run:
            output.console.say((each.path, "bold"))
            output.console.quote(each.text)
        else:
            each.write(root)
    paths = [each.path for each in additions]
    said = f"{'would write' if dry_run else 'wrote'} {some(paths, 10) or 'nothing'}"
    status = output.conclude("init", said, findings, {"written": [] if dry_run else paths})
    if not dry_run:
        output.console.say(f"  the sessions are {', '.join(load(root).platforms)}; start with `nox -s cpu`")
    return status
