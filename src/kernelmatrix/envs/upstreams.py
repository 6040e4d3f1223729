"""Upstreams that are pinned by commit: where their code is, and how an environment comes to have it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from ..config import Matrix, Platform
from ..model.text import without_secrets
from ..system import git
from . import pin_files
from .inventory import Inventory, Package
from .pin_files import Pin

_NEVER_THE_PACKAGE = {"test", "tests", "docs", "examples", "build", "node_modules"}
_MOST_DEPTH = 4


def by_commit(matrix: Matrix, platform: Platform, markers: Mapping[str, str]) -> dict[str, Pin]:
    """By import name."""
    holding = (pin for pin in pin_files.constraints_of(platform) if pin_files.applies(pin, markers))
    exact = {pin.name: pin for pin in holding if pin.git and pin.git.exact}
    return {module: exact[name] for module, name in matrix.upstreams.items() if name in exact}


def import_root(source: Path, module: str) -> Path | None:
    """The folder that would have to be on the path: the shallowest with such a package, as `src` or `python` is."""
    path, level, namespace = module.replace(".", "/"), [source], None
    for _ in range(_MOST_DEPTH):
        for folder in level:
            if any((folder / (path + each)).is_file() for each in ("/__init__.py", "/__init__.pyi", ".py")):
                return folder
            if not namespace and next((folder / path).rglob("*.py"), None):
                namespace = folder
        level = [each for folder in level for each in _folders(folder)]
    return namespace


def _folders(folder: Path) -> Iterator[Path]:
    for each in sorted(folder.glob("[!.]*")):
        if each.is_dir() and each.name not in _NEVER_THE_PACKAGE and not (each / "__init__.py").exists():
            yield each


def record_origin(site: Path, pin: Pin) -> None:
    """What is installed from a wheel that we built says which commit that was of, as pip's would (PEP 610)."""
    assert pin.git
    commit = pin.git.ref.lower()
    origin = {"url": without_secrets(pin.git.url), "vcs_info": {"vcs": "git", "commit_id": commit}}
    origin |= {"subdirectory": pin.git.subdirectory} if pin.git.subdirectory else {}
    for folder in site.glob("*.dist-info"):
        if folder.name.partition("-")[0].lower().replace(".", "_") == pin.name.replace("-", "_"):
            (folder / "direct_url.json").unlink(missing_ok=True)  # it may be a link into uv's cache
            (folder / "direct_url.json").write_text(json.dumps(origin))


def put_on_path(site: Path, root: Path, pin: Pin) -> None:
    stem = pin.name.replace("-", "_")
    (root / f"{stem}-0+checkout.dist-info").mkdir()
    metadata = f"Metadata-Version: 2.1\nName: {pin.name}\nVersion: 0+checkout\n"
    (root / f"{stem}-0+checkout.dist-info/METADATA").write_text(metadata)
    record_origin(root, pin)
    (site / f"kernelmatrix_{stem}.pth").write_text(f"{root}\n")


def with_checkouts(matrix: Matrix, inventory: Inventory) -> Inventory:
    """An upstream that is imported from the user's own checkout counts as installed, at that commit."""
    found = []
    for module, name in matrix.upstreams.items():
        folder = inventory.modules.get(module)
        if not folder or any(each.provides(module, folder) and not each.editable for each in inventory.providers(name)):
            continue
        top, _, commit = git.text(Path(folder), "rev-parse", "--show-toplevel", "HEAD").rpartition("\n")
        if top and not matrix.root.resolve().is_relative_to(top) and git.text(Path(folder), "ls-files"):
            changed = git.text(Path(folder), "status", "--porcelain", "--untracked-files=no")
            version = next((each.version for each in inventory.providers(name) if each.editable), "0+checkout")
            url = f"{top} with uncommitted changes" if changed else top
            found.append(Package(name, version, folder, (), False, url, "" if changed else commit, ""))
    return replace(inventory, packages=(*found, *inventory.packages)) if found else inventory
