"""Choosing the Python that a platform's environment is built on."""

from __future__ import annotations

import contextlib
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
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.text import some
from . import inventory
from .inventory import Inventory

OLDEST = ">=3.10"  # for the worker side
_SECONDS = 60


def is_range(spec: str) -> bool:
    return not re.match(r"[/A-Za-z]", spec)


def accepts(spec: str, version: str) -> bool:
    """Whether an entry of `python` allows this version. A command or a path stands for its own minor version."""
    wanted = spec if is_range(spec) else f"=={minor_version(spec) or 0}.*"
    return all(SpecifierSet(each).contains(version, prereleases=True) for each in (OLDEST, wanted))


@functools.cache
def minor_version(command: str) -> str:
    """Return a Python's version as in `3.12`: from its name, or else by asking it. Empty if it is not here."""
    if named := re.fullmatch(r"[a-z]+(3\.\d+)[a-z]*", os.path.basename(command)):
        return named[1]
    ask = [command, "-IS", "-c", "import sys; print('%d.%d' % sys.version_info[:2])"]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        said = subprocess.check_output(ask, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=_SECONDS)
        return "".join(re.findall(r"^\d+\.\d+$", said.decode(errors="replace"), re.MULTILINE)[-1:])
    return ""


def describe(spec: str) -> str:
    """Return an entry of `python` for a message."""
    return spec if is_range(spec) else f"{spec} ({minor_version(spec) or 'which is not here'})"


def choose(platform: Platform, root: Path) -> Inventory:
    """The first interpreter that fits `python` and has all of `inherit`."""
    # What it has by itself: a package on PYTHONPATH is not the container's.
    environ = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    seen: dict[str, Inventory | None] = {}
    problems = []
    for spec in platform.python or (OLDEST,):
        for python in _candidates(spec, inheriting=bool(platform.inherit)):
            if python not in seen:
                try:
                    seen[python] = inventory.take(python, root, environ)
                except KernelmatrixError as refusal:  # pyenv has a shim for every version, chosen or not
                    seen[python] = None
                    problems += [] if is_range(spec) else [str(refusal)]
            found = seen[python]
            if found and accepts(spec, found.version) and not _lacks(found, platform.inherit):
                return found
    for found in {each.prefix: each for each in seen.values() if each}.values():
        lacks = _lacks(found, platform.inherit)
        problems.append(f"{found.python} is {found.version}" + (f" without {' or '.join(lacks)}" if lacks else ""))
    wanted = " or ".join(platform.python) or OLDEST
    having = f" that has {' and '.join(platform.inherit)} to inherit" if platform.inherit else ""
    raise KernelmatrixError(
        Kind.NO_PYTHON, platform.name, f"found no Python {wanted}{having}" + (f": {some(problems)}" if problems else "")
    )


def _lacks(found: Inventory, names: Iterable[str]) -> list[str]:
    return [name for name in names if not found.providers(name)]


def _candidates(spec: str, *, inheriting: bool) -> Iterator[str]:
    if not is_range(spec):
        yield shutil.which(spec) or spec
        return
    if inheriting:  # the user's own `python` before ours, which may be pipx's
        yield from (path for folder in os.get_exec_path() if (path := shutil.which("python3", path=folder)))
    yield sys.executable
    # uv knows the usual places, except pyenv's.
    pyenv = sorted(Path(os.environ.get("PYENV_ROOT") or "~/.pyenv").expanduser().glob("versions/*/bin"))
    path = os.pathsep.join([*os.get_exec_path(), *map(str, reversed(pyenv))])
    command = [uv.find_uv_bin(), "python", "find", "--no-project", "--system", "--no-python-downloads", spec]
    with contextlib.suppress(subprocess.CalledProcessError):
        environ = {**os.environ, "PATH": path}
        yield subprocess.check_output(command, env=environ, stderr=subprocess.DEVNULL, text=True).strip()
