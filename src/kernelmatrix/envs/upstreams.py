"""Upstreams that are used as git checkouts: finding their code, and making them look installed.

An *upstream* is a package that the project declares under `upstreams`. `matrix.upstreams` maps its import name to the
name of its distribution.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from ..config import Matrix, Platform
from ..model.text import without_secrets
from ..system import git
from . import pin_files
from .inventory import Inventory, Package
from .pin_files import Pin

_SKIPPED_FOLDERS = {"test", "tests", "docs", "examples", "build", "node_modules"}
_MODULE_ENDINGS = ("/__init__.py", "/__init__.pyi", ".py")
_MAX_SEARCH_DEPTH = 4
_CHECKOUT_VERSION = "0+checkout"


def pinned_by_commit(matrix: Matrix, platform: Platform, markers: Mapping[str, str]) -> dict[str, Pin]:
    """Return the pins of the upstreams that are pinned to a full commit, by import name."""
    pins = [pin for pin in pin_files.constraint_pins(platform) if pin_files.applies(pin, markers)]
    commit_pins = {pin.name: pin for pin in pins if pin.git and pin.git.is_full_commit}
    return {module: commit_pins[name] for module, name in matrix.upstreams.items() if name in commit_pins}


def import_root(source: Path, module: str) -> Path | None:
    """Return the folder of a checkout, such as `src` or `python`, that must be on the path to import the module.

    The shallowest folder that has the module wins. A namespace package counts only if there is no regular one. Return
    None if the module is not found.
    """
    module_path = module.replace(".", "/")
    namespace_root = None
    folders = [source]
    for _ in range(_MAX_SEARCH_DEPTH):
        for folder in folders:
            if any((folder / (module_path + ending)).is_file() for ending in _MODULE_ENDINGS):
                return folder
            if namespace_root is None and any((folder / module_path).rglob("*.py")):
                namespace_root = folder
        folders = list(_subfolders_to_search(folders))
    return namespace_root


def _subfolders_to_search(folders: Iterable[Path]) -> Iterator[Path]:
    for folder in folders:
        for path in sorted(folder.glob("[!.]*")):
            if path.is_dir() and path.name not in _SKIPPED_FOLDERS and not (path / "__init__.py").exists():
                yield path


def record_origin(site: Path, pin: Pin) -> None:
    """Write the pin's commit into the installed package's direct_url.json, as pip would (PEP 610).

    Otherwise a package would name only the wheel that kernelmatrix built from that commit.
    """
    assert pin.git
    origin = {"url": without_secrets(pin.git.url), "vcs_info": {"vcs": "git", "commit_id": pin.git.ref.lower()}}
    if pin.git.subdirectory:
        origin["subdirectory"] = pin.git.subdirectory
    for dist_info in site.glob("*.dist-info"):
        name = dist_info.name.partition("-")[0].lower().replace(".", "_")
        if name == pin.name.replace("-", "_"):
            direct_url = dist_info / "direct_url.json"
            direct_url.unlink(missing_ok=True)  # it may be a link into uv's cache
            direct_url.write_text(json.dumps(origin))


def put_on_path(site: Path, root: Path, pin: Pin) -> None:
    """Add a checkout's import root to the environment's path, with metadata that makes it look installed."""
    stem = pin.name.replace("-", "_")
    dist_info = root / f"{stem}-{_CHECKOUT_VERSION}.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {pin.name}\nVersion: {_CHECKOUT_VERSION}\n")
    record_origin(root, pin)
    (site / f"kernelmatrix_{stem}.pth").write_text(f"{root}\n")


def with_checkouts(matrix: Matrix, inventory: Inventory) -> Inventory:
    """Return the inventory with a package for each upstream that is imported from the user's own checkout."""
    checkouts = []
    for module, name in matrix.upstreams.items():
        if package := _checkout_as_package(module, name, matrix, inventory):
            checkouts.append(package)
    if not checkouts:
        return inventory
    return replace(inventory, packages=(*checkouts, *inventory.packages))


def _checkout_as_package(module: str, name: str, matrix: Matrix, inventory: Inventory) -> Package | None:
    """Return a `Package` that describes the git checkout from which an upstream is imported.

    Return None if the module is missing, comes from a normal install, or is not in a checkout of its own.
    """
    folder = inventory.modules.get(module)
    if not folder:
        return None
    installed = inventory.providers(name)
    if any(package.provides(module, folder) and not package.editable for package in installed):
        return None

    checkout_root, _, commit = git.text(Path(folder), "rev-parse", "--show-toplevel", "HEAD").rpartition("\n")
    if not checkout_root or matrix.root.resolve().is_relative_to(checkout_root):
        return None  # the folder is in no repository, or in the project's
    if not git.text(Path(folder), "ls-files"):
        return None  # the repository does not track the folder

    url = checkout_root
    if git.text(Path(folder), "status", "--porcelain", "--untracked-files=no"):
        url += " with uncommitted changes"
        commit = ""
    editables = [package for package in installed if package.editable]
    version = editables[0].version if editables else _CHECKOUT_VERSION
    return Package(name, version, location=folder, requires=(), editable=False, url=url, commit=commit, revision="")
