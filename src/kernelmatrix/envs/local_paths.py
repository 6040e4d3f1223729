"""Finding the files and folders on this machine that the entries of an install step name."""

from __future__ import annotations

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from packaging.utils import InvalidSdistFilename, InvalidWheelFilename, parse_sdist_filename, parse_wheel_filename

from ..config import Matrix
from ..config.platforms import requirement
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.text import first_few

_PACKAGE_ENTRY = re.compile(
    r"(?P<prefix>-e +|[\w.-]+(?:\[[^\]]*\])? *@ *)?"  # `-e `, or `name[extras] @ `
    r"(?P<path>.+?)"
    r"(?P<suffix>(?:#.*?)?(?:\[[\w, .-]*\])?(?: *;.*)?)"  # `#fragment`, `[extras]` and `; markers`
)
# uv replaces `${PROJECT_ROOT}` with the folder that it runs in.
_PROJECT_ROOT_VARIABLE = re.compile(r"^/?\$\{PROJECT_ROOT\}")
_FILE_URL_PREFIX = re.compile(r"^file:(//(localhost)?)?")
_HIDDEN_OR_BUILD_OUTPUT = re.compile(r"\..*|build|dist|node_modules|__pycache__|.*\.egg-info")


@dataclass(frozen=True)
class LocalPackage:
    """An entry of `packages` that names a path or a glob, as in `./dist/*.whl[test]`."""

    prefix: str  # `-e `, or `name @ `
    path: str  # relative to the project's root
    suffix: str  # extras and markers

    @property
    def editable(self) -> bool:
        return self.prefix.startswith("-e")

    def matches(self, root: Path) -> list[Path]:
        """Return the existing files and folders that it names."""
        return matching(self.path, root)


class NameAndVersion(NamedTuple):
    """The distribution in a wheel or a source archive."""

    name: str
    version: str


def parse(entry: str) -> LocalPackage | None:
    """Return the local package that an entry names. Return None for an option, or a package on an index or a server."""
    parsed = requirement(entry)
    if parsed and not parsed.url:
        return None
    match = _PACKAGE_ENTRY.fullmatch(entry.strip())
    if match is None or match["path"].startswith("-"):
        return None
    path = match["path"]
    if path.startswith("file:"):
        path = path_from_url(path)
    elif "://" in path:
        return None
    return LocalPackage(match["prefix"] or "", _PROJECT_ROOT_VARIABLE.sub(".", path), match["suffix"])


def parse_all(entries: Iterable[str]) -> list[LocalPackage]:
    """Return the local packages among these entries."""
    return [package for package in map(parse, entries) if package]


def path_from_url(url: str) -> str:
    return unquote(_FILE_URL_PREFIX.sub("", url))


def matching(pattern: str, root: Path) -> list[Path]:
    """Return the paths that a glob matches. A path that exists matches itself, whatever characters it has."""
    pattern = os.path.expanduser(pattern)
    if os.path.exists(root / pattern):
        return [root / pattern]
    return [root / name for name in sorted(glob.glob(pattern, root_dir=root, recursive=True))]


def matched_by(packages: Iterable[LocalPackage], root: Path) -> list[Path]:
    """Return all the files and folders that these packages name."""
    paths = []
    for package in packages:
        paths += package.matches(root)
    return paths


def expand_glob(package: str, root: Path, python: str, where: str, *, is_free_threaded: bool = False) -> list[str]:
    """Return one entry for each distribution that a glob such as `./dist/*.whl` matches.

    For an entry without a glob, return `[package]`. `python` is the version that a wheel should fit, and `where` is the
    place to name in an error.
    """
    local = parse(package)
    if local is None or not re.search(r"[*?]", local.path) or os.path.exists(root / local.path):
        return [package]

    files_by_name = defaultdict(list)
    for path in local.matches(root):
        files_by_name[name_and_version(path).name].append(path)
    if not files_by_name:
        message = f"{local.path} matches nothing; build it first, or correct the path"
        raise KernelmatrixError(Kind.INSTALL_FAILED, where, message)

    entries = []
    for name, files in files_by_name.items():
        versions = sorted({name_and_version(file).version for file in files})
        if len(versions) > 1:
            message = f"{local.path} matches several versions of {name} ({first_few(versions)}); remove the old ones"
            raise KernelmatrixError(Kind.INSTALL_FAILED, where, message)
        best_files = _best_files(files, python, is_free_threaded=is_free_threaded)
        if len(best_files) > 1:
            message = f"{local.path} matches several files of {name}: {first_few(file.name for file in best_files)}"
            raise KernelmatrixError(Kind.INSTALL_FAILED, where, f"{message}; make it narrower")
        entries.append(_entry_for_file(local, best_files[0], root))
    return entries


def _best_files(files: Sequence[Path], python_version: str, *, is_free_threaded: bool) -> Sequence[Path]:
    """Return the best files of one release: the wheels for this Python, or else all wheels, or else all files."""
    python_tag = "cp" + "".join(python_version.split(".")[:2])
    abi_tags = f"{python_tag}t" if is_free_threaded else f"{python_tag}|abi3"
    fitting_tags = re.compile(rf"-(({python_tag}|py3|py2.py3)-none|{abi_tags})-[^-]+$")
    wheels = [file for file in files if file.suffix == ".whl"]
    fitting_wheels = [wheel for wheel in wheels if fitting_tags.search(wheel.name)]
    return fitting_wheels or wheels or files


def _entry_for_file(package: LocalPackage, file: Path, root: Path) -> str:
    """Return the package's entry with this file in place of the glob."""
    if "@" in package.prefix:
        return f"{package.prefix}{file.as_uri()}{package.suffix}"
    relative_path = os.path.join(".", os.path.relpath(file, root))
    return f"{package.prefix}{relative_path}{package.suffix}"


def name_and_version(path: Path) -> NameAndVersion:
    """Parse the file name of a wheel or a source archive. For any other path, return `(str(path), "")`."""
    try:
        if path.suffix == ".whl":
            name, version, _, _ = parse_wheel_filename(path.name)
        else:
            name, version = parse_sdist_filename(path.name)
    except (InvalidWheelFilename, InvalidSdistFilename, ValueError):
        return NameAndVersion(str(path), "")
    return NameAndVersion(name, str(version))


def files_under(folder: Path, matrix: Matrix) -> Iterator[Path]:
    """Yield the files in a source folder, except for environments, results and build output."""
    visited = {os.path.realpath(matrix.results)}
    for parent, subfolders, file_names in os.walk(folder, followlinks=True):
        real_parent = os.path.realpath(parent)
        is_environment = "pyvenv.cfg" in file_names
        # Follow a link inside the project: it may lead to shared sources. Do not follow one that leaves the project:
        # it may lead to a disk full of data.
        leaves_project = os.path.islink(parent) and not Path(real_parent).is_relative_to(matrix.root.resolve())
        if is_environment or real_parent in visited or (leaves_project and Path(parent) != folder):
            subfolders.clear()
            continue
        visited.add(real_parent)
        subfolders[:] = sorted(name for name in subfolders if _may_have_sources(parent, name))
        for name in sorted(file_names):
            yield Path(parent, name)


def _may_have_sources(parent: str, folder_name: str) -> bool:
    # A package may have a subpackage called `build`.
    return not _HIDDEN_OR_BUILD_OUTPUT.fullmatch(folder_name) or Path(parent, folder_name, "__init__.py").exists()
