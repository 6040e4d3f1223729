"""Putting a draft into a repository. A file that is there is only ever added to."""

from __future__ import annotations

import contextlib
import importlib.metadata
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.text import without_secrets
from ..system.text_files import append_text, read_text
from ..system.toml_files import parse_toml
from .draft import Draft

_REGISTER = "import kernelmatrix.nox{}\n\nkernelmatrix.nox.register()\n"


@dataclass(frozen=True)
class Addition:
    path: str
    text: str

    def write(self, root: Path) -> None:
        (root / self.path).parent.mkdir(parents=True, exist_ok=True)
        append_text(root / self.path, self.text)


def of_draft(root: Path, draft: Draft) -> Iterator[Addition]:
    before = _text(root / "pyproject.toml")
    try:
        parse_toml(f"{before}\n{draft.toml}", "pyproject.toml")
    except KernelmatrixError:
        raise KernelmatrixError(
            Kind.BAD_CONFIG, "pyproject.toml", "writes `tool` as an inline table, to which nothing can be added"
        ) from None
    for name, lines in draft.constraints.items():
        if os.path.lexists(root / (path := f"constraints/{name}.txt")):
            draft.findings.append(Finding.of(Kind.TO_DO, path, "was there, and is used as it is", severity="note"))
        else:
            yield Addition(
                path, "".join(f"{line}\n" for line in lines or ["# This platform's pins, as in torch==2.10.0"])
            )
    yield Addition("pyproject.toml", _after(before, draft.toml.lstrip("\n")))


def of_noxfile(root: Path, findings: list[Finding]) -> Iterator[Addition]:
    before, requirement = _text(root / "noxfile.py"), _own_requirement()
    if not before.strip():
        header = f'# /// script\n# dependencies = ["nox", {json.dumps(requirement)}]\n# ///\n' if requirement else ""
        yield Addition("noxfile.py", header + _REGISTER.format(""))
    elif not re.search(r"^\s*(import|from) kernelmatrix", before, re.MULTILINE):
        yield Addition("noxfile.py", _after(before, "\n" + _REGISTER.format("  # noqa: E402")))
        for name in re.findall(r"(?m)^def (summary|audit|pins|bump|cpu|cuda|tpu)\(", before):
            findings.append(
                Finding.of(Kind.TO_DO, "noxfile.py", f"has a session {name}, as kernelmatrix does; rename one")
            )
        if requirement or "/// script" in before:
            message = (
                f"now needs kernelmatrix; install it beside nox, or name {requirement or 'it'} in its script metadata"
            )
            findings.append(Finding.of(Kind.TO_DO, "noxfile.py", message))


def _text(path: Path) -> str:
    return read_text(path) if path.exists() else ""


def _after(before: str, text: str) -> str:
    return text if not before.strip() else "\n" * (2 - min(len(before) - len(before.rstrip("\n")), 2)) + text


def _own_requirement() -> str:
    """Where nox can get kernelmatrix. A path of this machine is written only if the nox here would need it."""
    origin = {}
    with contextlib.suppress(importlib.metadata.PackageNotFoundError, ValueError):
        origin = json.loads(importlib.metadata.distribution("kernelmatrix").read_text("direct_url.json") or "{}")
    url, nox = without_secrets(origin.get("url", "")), shutil.which("nox")
    if "vcs_info" in origin:
        return f"kernelmatrix @ git+{url}@{origin['vcs_info']['commit_id']}"
    another_nox = nox and Path(nox).resolve().parent != Path(sys.executable).parent.resolve()
    return f"kernelmatrix @ {url}" if url and (another_nox or not url.startswith("file:")) else ""
