"""The files and folders on this machine that install steps name, and their contents."""

from __future__ import annotations

import glob
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from packaging.utils import InvalidSdistFilename, InvalidWheelFilename, parse_sdist_filename, parse_wheel_filename

from ..config import Matrix
from ..config.platforms import requirement
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.text import some

_ENTRY = re.compile(
    r"(?P<before>-e +|[\w.-]+(?:\[[^\]]*\])? *@ *)?(?P<path>.+?)(?P<after>(?:#.*?)?(?:\[[\w, .-]*\])?(?: *;.*)?)"
)
_BUILD_OUTPUT = re.compile(r"\..*|build|dist|node_modules|__pycache__|.*\.egg-info")


@dataclass(frozen=True)
class LocalPackage:
    """An entry of `packages` that names a path or a glob, as in `./dist/*.whl[test]`."""

    before: str  # `-e `, or `name @ `
    path: str  # from the project's root
    after: str  # extras and markers

    @property
    def editable(self) -> bool:
        return self.before.startswith("-e")

    def matches(self, root: Path) -> list[Path]:
        """Return the files and folders that it names now."""
        return matching(self.path, root)


def parse(package: str) -> LocalPackage | None:
    """Return the path that an entry names, or None for an option or for what comes from an index or a server."""
    named, found = requirement(package), _ENTRY.fullmatch(package.strip())
    if found is None or (named and not named.url) or found["path"].startswith("-"):
        return None
    path = found["path"]
    if path.startswith("file:"):
        path = path_of_url(path)
    elif "://" in path:
        return None
    return LocalPackage(found["before"] or "", re.sub(r"^/?\$\{PROJECT_ROOT\}", ".", path), found["after"])


def path_of_url(url: str) -> str:
    return unquote(re.sub(r"^file:(//(localhost)?)?", "", url))


def matching(pattern: str, root: Path) -> list[Path]:
    """Return the paths that a glob matches. A path that exists stands for itself, whatever characters it has."""
    pattern = os.path.expanduser(pattern)
    if os.path.exists(root / pattern):
        return [root / pattern]
    return [root / name for name in sorted(glob.glob(pattern, root_dir=root, recursive=True))]


def expand(package: str, root: Path, python: str, where: str) -> list[str]:
    """Return the entries that a glob stands for: one file for each distribution. Any other entry stays as it is."""
    local = parse(package)
    if local is None or not re.search(r"[*?]", local.path) or os.path.exists(root / local.path):
        return [package]
    by_name = defaultdict(list)
    for path in local.matches(root):
        by_name[name_and_version(path)[0]].append(path)
    if not by_name:
        raise KernelmatrixError(
            Kind.INSTALL_FAILED, where, f"{local.path} matches nothing; build it first, or correct the path"
        )
    entries = []
    for name, paths in by_name.items():
        if len(versions := sorted({name_and_version(path)[1] for path in paths})) > 1:
            message = f"{local.path} matches several versions of {name} ({some(versions)}); remove the old ones"
            raise KernelmatrixError(Kind.INSTALL_FAILED, where, message)
        if len(fitting := _best_for(paths, python)) > 1:
            message = f"{local.path} matches several files of {name}: {some(path.name for path in fitting)}"
            raise KernelmatrixError(Kind.INSTALL_FAILED, where, f"{message}; make it narrower")
        spelt = fitting[0].as_uri() if "@" in local.before else os.path.join(".", os.path.relpath(fitting[0], root))
        entries.append(f"{local.before}{spelt}{local.after}")
    return entries


def name_and_version(path: Path) -> tuple[str, str]:
    """Return what a wheel's or a source archive's file name says. A folder says nothing, and stands alone."""
    try:
        name, version, *_ = (parse_wheel_filename if path.suffix == ".whl" else parse_sdist_filename)(path.name)
    except (InvalidWheelFilename, InvalidSdistFilename, ValueError):
        return str(path), ""
    return name, str(version)


def _best_for(paths: Sequence[Path], python: str) -> Sequence[Path]:
    """Of one version's files, prefer wheels, and of those the ones for this Python."""
    tag = "cp" + "".join(python.split(".")[:2])
    wheels = [path for path in paths if path.suffix == ".whl"]
    return [path for path in wheels if re.search(rf"-({tag}|py3|py2.py3|abi3)-", path.name)] or wheels or paths


def files_under(folder: Path, matrix: Matrix) -> Iterator[Path]:
    """Yield a source folder's files, without environments, results and what a build leaves."""
    seen = {os.path.realpath(matrix.results)}
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        # A link may lead to shared sources in the project, but also to a disk full of data.
        is_far = os.path.islink(parent) and not Path(real).is_relative_to(matrix.root.resolve())
        if "pyvenv.cfg" in names or real in seen or (is_far and Path(parent) != folder):
            folders.clear()
            continue
        seen.add(real)
        # A package may have a subpackage called `build`.
        folders[:] = sorted(
            name for name in folders if not _BUILD_OUTPUT.fullmatch(name) or Path(parent, name, "__init__.py").exists()
        )
        yield from (Path(parent, name) for name in sorted(names))


def contents(paths: Iterable[Path], matrix: Matrix) -> list[str]:
    """Return a digest of each of these files, and of each file under these folders."""
    return [content(file) for path in paths for file in (path, *files_under(path, matrix))]


def content(path: Path) -> str:
    """Return a digest of a file's path and bytes, or nothing if it is no file."""
    if not os.path.isfile(path):
        return ""
    digest = hashlib.sha256(os.fsencode(path))
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()
