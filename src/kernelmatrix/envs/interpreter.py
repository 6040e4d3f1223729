"""Choosing the Python that a platform's environment is built on.

A spec is one entry of the platform's `python` setting: a version range, a free-threaded version such as `3.14t`, a
command or a path.
"""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import uv
from packaging.specifiers import SpecifierSet

from ..config import Platform
from ..config.platforms import FREE_THREADED_VERSION
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.text import first_few
from . import inventory
from .inventory import Inventory

SUPPORTED_VERSIONS = ">=3.10"  # what the worker side runs on
_TIMEOUT_SECONDS = 60
_VERSIONED_COMMAND = re.compile(r"[a-z]+(?P<version>3\.\d+)[a-z]*")  # such as `python3.13t`


def is_range(spec: str) -> bool:
    """Return whether a spec is a version or a range, and not a command or a path."""
    return not re.match(r"[/A-Za-z]", spec)


def fits(spec: str, python: Inventory) -> bool:
    """Return whether a spec allows this interpreter."""
    if FREE_THREADED_VERSION.fullmatch(spec) and not python.is_free_threaded:
        return False
    return accepts(spec, python.version)


def accepts(spec: str, version: str) -> bool:
    """Return whether a spec allows this version. A command or a path, such as `python3.12`, allows any 3.12.x."""
    if FREE_THREADED_VERSION.fullmatch(spec):
        spec = f"=={spec.removesuffix('t')}.*"
    elif not is_range(spec):
        spec = f"=={minor_version(spec) or 0}.*"  # `==0.*` allows nothing
    return _is_in_range(version, SUPPORTED_VERSIONS) and _is_in_range(version, spec)


def _is_in_range(version: str, version_range: str) -> bool:
    return SpecifierSet(version_range).contains(version, prereleases=True)


@functools.cache
def minor_version(command: str) -> str:
    """Return a Python's version, as in `3.12`, from its name or else by running it. Return "" if that fails."""
    if match := _VERSIONED_COMMAND.fullmatch(os.path.basename(command)):
        return match["version"]
    query = [command, "-IS", "-c", "import sys; print('%d.%d' % sys.version_info[:2])"]
    try:
        output = subprocess.check_output(
            query, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    versions: list[str] = re.findall(r"^\d+\.\d+$", output.decode(errors="replace"), re.MULTILINE)
    return versions[-1] if versions else ""


def describe(spec: str) -> str:
    """Return a spec as a message shows it."""
    if is_range(spec):
        return spec
    return f"{spec} ({minor_version(spec) or 'which is not here'})"


def choose_python(platform: Platform, root: Path) -> Inventory:
    """Return the inventory of the first Python that fits `python` and has every package in `inherit`."""
    # Only the interpreter's own packages count: a package on PYTHONPATH is not the container's.
    environ = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    tried: dict[str, Inventory | None] = {}  # None for a Python that does not run
    errors = []
    for spec in platform.python or (SUPPORTED_VERSIONS,):
        for python in _candidates(spec, inheriting=bool(platform.inherit)):
            if python not in tried:
                try:
                    tried[python] = inventory.read_inventory(python, root, environ)
                except KernelmatrixError as error:  # pyenv has a shim for every version, even an inactive one
                    tried[python] = None
                    if not is_range(spec):
                        errors.append(str(error))
            candidate = tried[python]
            if candidate and fits(spec, candidate) and not _missing_packages(candidate, platform):
                return candidate
    rejected = [candidate for candidate in tried.values() if candidate]
    raise _no_python_error(platform, rejected, errors)


def _missing_packages(candidate: Inventory, platform: Platform) -> list[str]:
    """Return the packages that the platform inherits and this Python does not have."""
    return [name for name in platform.inherit if not candidate.providers(name)]


def _no_python_error(platform: Platform, rejected: Iterable[Inventory], errors: Iterable[str]) -> KernelmatrixError:
    """Return an error that says which Python is needed, and why the ones that were tried do not fit."""
    problems = list(errors)
    by_prefix = {candidate.prefix: candidate for candidate in rejected}
    for candidate in by_prefix.values():
        problem = f"{candidate.python} is {candidate.version}"
        if missing := _missing_packages(candidate, platform):
            problem += f" without {' or '.join(missing)}"
        problems.append(problem)

    message = f"found no Python {' or '.join(platform.python) or SUPPORTED_VERSIONS}"
    if platform.inherit:
        message += f" that has {' and '.join(platform.inherit)} to inherit"
    if problems:
        message += f": {first_few(problems)}"
    return KernelmatrixError(Kind.NO_PYTHON, platform.name, message)


def _candidates(spec: str, *, inheriting: bool) -> Iterator[str]:
    """Yield the Pythons that may fit a spec, the preferred one first."""
    if not is_range(spec):
        yield shutil.which(spec) or spec
        return
    if inheriting:
        # The user's Python comes before the one that runs kernelmatrix, which may belong to pipx.
        for folder in os.get_exec_path():
            if python := shutil.which("python3", path=folder):
                yield python
    yield sys.executable
    python = _find_with_uv(spec)
    if python is not None:
        yield python


def _find_with_uv(version_range: str) -> str | None:
    """Return the path of an installed Python in this range, or None if there is none.

    uv does not search pyenv's folders by itself, so they are added to PATH.
    """
    pyenv_root = Path(os.environ.get("PYENV_ROOT") or "~/.pyenv").expanduser()
    pyenv_folders = [str(folder) for folder in sorted(pyenv_root.glob("versions/*/bin"), reverse=True)]
    environ = {**os.environ, "PATH": os.pathsep.join(os.get_exec_path() + pyenv_folders)}
    command = [uv.find_uv_bin(), "python", "find", "--no-project", "--system", "--no-python-downloads", version_range]
    try:
        return subprocess.check_output(command, env=environ, stderr=subprocess.DEVNULL, text=True).strip()
    except subprocess.CalledProcessError:
        return None
