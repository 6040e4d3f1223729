"""Checking that no install step replaces a package that an earlier one took from a path, a URL or a wheel."""

from __future__ import annotations

import contextlib
import csv
import json
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.text import from_here, without_secrets
from . import local_paths
from .own_code import NEVER_A_LIBRARY

PROJECT_STEP = "the install of the project"


@dataclass(frozen=True)
class Installed:
    """One distribution in an environment."""

    version: str
    origin: str  # the path, URL or commit that it came from; empty for an index
    editable: bool
    folder: Path  # its dist-info

    def is_same_build(self, other: Installed) -> bool:
        return (self.origin, self.editable) == (other.origin, other.editable) and (
            bool(self.origin) or self.version == other.version
        )

    def code(self) -> Iterator[tuple[str, str]]:
        """Yield the path and the recorded hash of each of its modules."""
        with contextlib.suppress(OSError), (self.folder / "RECORD").open(encoding="utf-8", newline="") as record:
            for path, digest, size in (row for row in csv.reader(record) if len(row) == 3):
                if path.endswith((".py", ".so")) and size != "0" and path.partition("/")[0] not in NEVER_A_LIBRARY:
                    yield path, digest

    def __str__(self) -> str:
        origin = from_here(Path(self.origin)) if os.path.isabs(self.origin) else self.origin
        return f"{self.version} from {origin or 'an index'}"


def installed_in(site: Path) -> dict[str, Installed]:
    """Return the distributions in a folder of packages, by name."""
    found: dict[str, Installed] = {}
    for folder in sorted(site.glob("*.dist-info")):
        name, _, version = folder.stem.partition("-")
        direct = {}
        with contextlib.suppress(OSError, ValueError):
            direct = json.loads((folder / "direct_url.json").read_bytes())
        origin = direct.get("vcs_info", {}).get("commit_id") or without_secrets(direct.get("url", ""))
        if origin.startswith("file:"):
            origin = os.path.realpath(local_paths.path_of_url(origin))
        editable = direct.get("dir_info", {}).get("editable", False)
        found[canonicalize_name(name)] = Installed(version, origin, editable, folder)
    return found


@dataclass(frozen=True)
class _Kept:
    build: Installed
    step: str
    code: dict[str, str]


class OwnBuilds:
    """Follows an environment from step to step."""

    def __init__(self, site: Path, platform: str) -> None:
        self._site = site
        self._platform = platform
        self._before: dict[str, Installed] = {}
        self._kept: dict[str, _Kept] = {}
        self._replaced: dict[str, str] = {}  # by distribution: which step did what to it

    def __contains__(self, name: str) -> bool:
        return name in self._kept

    def after_step(self, step: str, wheels: Collection[Path] = ()) -> None:
        """Note what a step has done. `wheels` are those that it names: `--find-links` leaves no trace of them."""
        now = installed_in(self._site)
        added = {name: build for name, build in now.items() if build != self._before.get(name)}
        for name, kept in self._kept.items():
            if name not in now:
                self._replaced.setdefault(name, f"{step} removed it")
            elif not now[name].is_same_build(kept.build):
                self._replaced.setdefault(name, f"{step} replaced it with {now[name]}")
            elif name in added:  # it is back
                self._replaced.pop(name, None)
        self._note_overwritten(step, added)
        named = set(map(local_paths.name_and_version, wheels))
        for name, build in added.items():
            if name not in self._kept and (build.origin or (name, build.version) in named):
                self._kept[name] = _Kept(build, step, dict(build.code()))
        self._before = now

    def _note_overwritten(self, step: str, added: dict[str, Installed]) -> None:
        """A distribution with another name, such as a nightly build's, may have the same modules."""
        if not self._kept:
            return
        for other, build in added.items():
            for path, digest in build.code():
                for name, kept in self._kept.items():
                    if name != other and path in kept.code and not (digest and digest == kept.code[path]):
                        self._replaced.setdefault(name, f"{step} installed {other} {build}, which overwrote {path}")

    def check(self) -> None:
        """Refuse the environment if one of those builds is no longer in it."""
        for name, what in self._replaced.items():
            kept = self._kept[name]
            message = f"{kept.step} installed {name} {kept.build}, and {what}"
            if what.startswith(PROJECT_STEP):
                advice = "set `install-project = false` to test that build"
            else:
                advice = "install it last, or give the later step `no-deps = true`"
            raise KernelmatrixError(Kind.WRONG_BUILD, self._platform, f"{message}; {advice}")
