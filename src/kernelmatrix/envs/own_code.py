"""The project's own modules, and whether a copy that the tests imported is the checkout's code."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ..config import Matrix, Platform
from ..model.text import from_here, some
from . import pins
from .inventory import Inventory

_SOURCE_FOLDERS = ("", "src", "python", "lib")
NEVER_A_LIBRARY = {"test", "tests", "testing", "doc", "docs", "examples", "benchmarks", "scripts", "tools", "utils"}


def modules(matrix: Matrix, platform: Platform, installed: Inventory) -> dict[str, Path | None]:
    """Return each top-level module of the project, with the source that its tests should be running, if known."""
    found: dict[str, Path | None] = {}
    for package in installed.packages:
        if package.url.startswith("file:") and not package.commit:  # from a path, or from a wheel on this machine
            found |= dict.fromkeys(package.modules)
    for folder in _SOURCE_FOLDERS:
        found |= {marker.parent.name: marker.parent for marker in (matrix.root / folder).glob("*/__init__.py")}
    found |= {file.stem: file for file in matrix.root.glob("src/*.py")}
    # A platform that asks for a release by name means to test that, and not the checkout.
    released = {pin.name.replace("-", "_") for pin in pins.constraints_of(platform) if pin.binds}
    released |= {pin.name.replace("-", "_") for pin in pins.named_in(platform) if pin.exact or pin.git}
    return {
        name: None if name.lower() in released or name in matrix.upstreams else source
        for name, source in sorted(found.items())
        if name.isidentifier() and name not in NEVER_A_LIBRARY and name not in ("conftest", "__init__")
    }


def why_not_this_build(source: Path | None, imported: Path, root: Path) -> str:
    """Compare the Python files that the source and an installed copy both have. Return nothing if they agree."""
    is_a_copy = "site-packages" in imported.parts or not imported.is_relative_to(root.resolve())
    if source is None or not is_a_copy or source.resolve() == imported:
        return ""
    pairs = [(file, imported / file.relative_to(source)) for file in sorted(source.rglob("*.py"))]
    different = [from_here(file) for file, copy in pairs or [(source, imported)] if _differ(file, copy)]
    if not different:
        return ""
    return f"the tests imported {imported}, which is not this checkout's code: it differs in {some(different, 3)}"


def _differ(file: Path, copy: Path) -> bool:
    """A build may leave a file out, and may write its version into one."""

    def code(path: Path) -> list[bytes]:
        return [line for line in path.read_bytes().splitlines() if line.strip() and b"__version__ =" not in line]

    with contextlib.suppress(OSError):
        return "version" not in file.name.lower() and code(file) != code(copy)
    return False
