"""Asking the package indexes about a platform, through uv, from any machine."""

from __future__ import annotations

import re
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import uv
from packaging.utils import canonicalize_name

from ..config import Matrix, Platform
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.text import clip
from ..system import git
from ..system.programs import Done, Programs
from . import interpreter, pin_files, pip_settings, recipe

NO_SOLUTION = "No solution found"
# uv takes an index that refuses it, or that it may not ask, for one that is empty, and says so in a hint.
_OUT_OF_REACH = re.compile(
    r"Failed to fetch|Failed to download|Request failed|error sending request|[Nn]etwork (was|connectivity is) disabled"
    r"|could not be queried|returned a 40[13]|is out of reach|Failed to read `--find-links`"
)
_UV = uv.find_uv_bin()  # here, because sysconfig cannot start in two threads at once
_LINUX = "x86_64-manylinux_2_39"
_MINORS = range(10, 16)


class Unsolvable(Exception):
    """The sources answered, and have no such set of versions."""


@dataclass(frozen=True)
class Release:
    version: str
    hashes: tuple[str, ...]


def out_of_reach(said: str) -> bool:
    return _OUT_OF_REACH.search(said) is not None


def pythons(platform: Platform) -> list[str]:
    """The versions that its environment may have, the preferred ones first and else the oldest."""
    # A path that only some container has says nothing of its version here.
    known = [spec for spec in platform.python if interpreter.is_range(spec) or interpreter.minor_version(spec)]
    specs = known or [interpreter.OLDEST]
    fitting = (
        f"3.{minor}"
        for spec in specs
        for minor in _MINORS
        if any(interpreter.accepts(spec, f"3.{minor}.{patch}") for patch in range(25))
    )
    return list(dict.fromkeys(fitting)) or [f"3.{_MINORS[-1]}"]


def markers(python: str, system: str = "Linux") -> dict[str, str]:
    return {
        "python_version": python,
        "python_full_version": f"{python}.0",
        "sys_platform": system.lower(),
        "platform_system": system,
        "platform_machine": "x86_64" if system == "Linux" else "arm64",
    }


class Resolver:
    def __init__(self, matrix: Matrix, platform: Platform, programs: Programs) -> None:
        self._root = matrix.root
        self._platform = platform
        self._programs = programs
        environ = {**git.clean_environ(), **platform.env}
        sources = pip_settings.for_uv(pip_settings.read(environ, sys.prefix), environ)
        # This machine's standing constraints are no part of the project's pins.
        self._environ = {**environ, **sources.env}
        self._environ.pop("UV_CONSTRAINT", None)
        self._args = [*sources.args, *["--offline"] * programs.offline]
        self._options = [line.portable for line in pin_files.lines_of(platform) if line.text.startswith("-")]
        where = sorted(each for each in self._environ.items() if re.fullmatch(r"UV_.*(INDEX|LINKS).*", each[0]))
        self.sources = (where, self._options)  # one name and version may be other files elsewhere

    def solve(
        self,
        wanted: Iterable[str],
        *options: str,
        constraints: Iterable[str] = (),
        without: Iterable[str] = (),
        preferred: Iterable[str] = (),
    ) -> dict[str, Release]:
        """For Linux, on the first of the platform's Pythons for which there is a solution."""
        with tempfile.TemporaryDirectory(prefix="kernelmatrix-") as scratch:

            def listed(name: str, lines: Iterable[str]) -> str:
                Path(scratch, name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
                return f"{scratch}/{name}"

            command = ["compile", listed("wanted.in", [*self._options, *wanted]), "--no-header", "--no-annotate"]
            command += ["--constraints", Path(listed("constraints.txt", constraints)).as_uri()]
            command += ["--excludes", Path(listed("without.txt", without)).as_uri()]
            solution = self.pip(*command, "--output-file", listed("solved.txt", preferred), *options)
        found = re.findall(r"^([\w.-]+)==(\S+)(.*)", solution.replace("\\\n", ""), re.MULTILINE)
        return {
            canonicalize_name(name): Release(version, tuple(re.findall(r"--hash=(\S+)", rest)))
            for name, version, rest in found
        }

    def unpack(self, requirement: str, folder: Path) -> None:
        """A wheel's files. Nothing is built."""
        with tempfile.NamedTemporaryFile("w", suffix=".txt", encoding="utf-8") as wanted:
            print(*self._options, requirement, sep="\n", file=wanted, flush=True)
            self.pip("install", "--no-deps", "--no-build", f"--target={folder}", "-r", wanted.name)

    def pip(self, *args: str) -> str:
        reasons = []
        for python in pythons(self._platform):
            done = self._try(args, python, "")
            if NO_SOLUTION in done.complaint and (index := self._vendor_index(python, done.complaint)):
                done = self._try(args, python, index)
            if done.ok:
                return done.out
            reasons.append(_reason(done.complaint))
            if out_of_reach(done.complaint):
                break
            if not re.search(r"Python|ABI", done.complaint):  # then another would fare no better
                del reasons[:-1]
                break
        if self._programs.offline:  # what uv has cached may be only a part
            raise KernelmatrixError(
                Kind.UNCHECKED, self._platform.name, "its package sources were not asked, because of --offline"
            )
        if out_of_reach(done.complaint):
            raise KernelmatrixError(
                Kind.UNCHECKED, self._platform.name, f"its package sources are out of reach: {reasons[-1]}"
            )
        raise Unsolvable(reasons[0])

    def _vendor_index(self, python: str, complaint: str) -> str:
        """As in a build, only when the user's own sources will not do."""
        if "--no-index" in self._args:
            return ""
        own: Sequence[str] = [recipe.torch_build(self._platform, markers(python))[1]] * ("torch" in complaint)
        return " ".join(dict.fromkeys(filter(None, (*(step.index for step in self._platform.install), *own))))

    def _try(self, args: Sequence[str], python: str, index: str) -> Done:
        command = [_UV, "pip", *args, *self._args, "--color=never", "--python", sys.executable]
        command += ["--python-version", python, "--python-platform", _LINUX]
        indexes = {"UV_INDEX": f"{self._environ.get('UV_INDEX', '')} {index}".strip()} if index else {}
        return self._programs.run(command, self._root, {"UV_HTTP_RETRIES": "1", **self._environ, **indexes})


def _reason(complaint: str) -> str:
    said = re.sub(r"(?m)^(warning|Using|Resolved).*|[×│]|[╰├]─▶|error:", "", complaint)  # noqa: RUF001
    return clip(" ".join(said.split()).rpartition("resolving dependencies:")[2].strip(), 600)
