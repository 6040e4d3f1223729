"""The project's own modules, and whether the tests imported this commit's build of them."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..config import Matrix, Platform
from ..model.finding_kinds import Kind, Severity
from ..model.findings import Finding
from ..model.text import from_here, some
from . import local_paths, pin_files
from .inventory import Inventory, Package

NEVER_A_LIBRARY = {"test", "tests", "testing", "doc", "docs", "examples", "benchmarks", "scripts", "tools", "utils"}
_SOURCE_FOLDERS = ("src", "python", "lib")
_WRITTEN_BY_BUILDS = re.compile(r"(version|_+(version|build|about|config__|git)\w*)\.py")


@dataclass(frozen=True)
class OwnModule:
    """A top-level module of the project, or a package in one of its namespaces."""

    name: str
    source: Path | None  # what an installed copy must agree with, if that is to be checked
    build: Package | None  # what installed it from a local path or wheel


def modules(matrix: Matrix, platform: Platform, installed: Inventory, *, we_built_it: bool) -> dict[str, OwnModule]:
    """Return the project's modules by name. `we_built_it` says that the environment follows its local folders."""
    local = (package for package in installed.packages if package.url.startswith("file:") and not package.commit)
    builds = {name: package for package in local for name in package.modules}
    sources = dict(_sources(matrix.root))
    # A platform whose steps name a pinned release means to test that, and not the checkout.
    bound = {pin.name for pin in pin_files.declared_by(platform) if pin.exact or pin.git}
    released = {pin.name.replace("-", "_") for pin in pin_files.named_in(platform) if pin.name in bound}
    found = {}
    for name in sorted({*builds, *sources}):
        top, build = name.partition(".")[0], builds.get(name)
        if not top.isidentifier() or top in (*NEVER_A_LIBRARY, *sys.stdlib_module_names, "conftest"):
            continue
        is_fresh = we_built_it and build is not None and Path(local_paths.path_of_url(build.url)).is_dir()
        is_checked = not (is_fresh or name.lower().replace(".", "_") in released or top in matrix.upstreams)
        found[name] = OwnModule(name, sources.get(name) if is_checked else None, build)
    return found


def _sources(root: Path) -> Iterator[tuple[str, Path]]:
    yield from ((marker.parent.name, marker.parent) for marker in root.glob("*/__init__.py"))
    for folder in map(root.joinpath, _SOURCE_FOLDERS):
        if (folder / "__init__.py").exists():  # a package itself, and not a folder of them
            continue
        yield from ((file.stem, file) for file in folder.glob("*.py"))
        yield from ((marker.parent.name, marker.parent) for marker in folder.glob("*/__init__.py"))
        for package in (marker.parent for marker in folder.glob("*/*/__init__.py")):
            if not (package.parent / "__init__.py").exists():
                yield f"{package.parent.name}.{package.name}", package


def check(module: OwnModule, imported: Path, root: Path, severity: Severity) -> Iterator[Finding]:
    """Yield a finding if the place that the tests imported a module from is not this commit's build of it."""
    if "site-packages" not in imported.parts and imported.is_relative_to(root.resolve()):
        if module.build and not module.build.editable:
            built = local_paths.path_of_url(module.build.url)
            message = f"the tests imported {from_here(imported)}, which hides what was installed from {built}"
            yield Finding.of(Kind.HIDDEN_BUILD, module.name, message)
    elif module.source and module.source.resolve() != imported and (files := _differences(module.source, imported)):
        message = f"the tests imported {imported}, which is not this checkout's code: it differs in {some(files, 3)}"
        yield Finding.of(Kind.WRONG_BUILD, module.name, message, severity=severity)


def _differences(source: Path, imported: Path) -> list[str]:
    """Compare the Python files that both have. A build may leave a file out, and may write its version into one."""

    def code(path: Path) -> list[bytes]:
        return [line for line in path.read_bytes().splitlines() if line.strip() and b"__version__ =" not in line]

    pairs = [(file, imported / file.relative_to(source)) for file in sorted(source.rglob("*.py"))]
    different = []
    for file, copy in pairs or [(source, imported)]:
        with contextlib.suppress(OSError):
            if not _WRITTEN_BY_BUILDS.fullmatch(file.name) and code(file) != code(copy):
                different.append(from_here(file))
    return different
