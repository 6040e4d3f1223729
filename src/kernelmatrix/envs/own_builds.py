"""Checking that no install step replaces an own build.

An *own build* is a package that was installed from a path, a URL or a local wheel, and not from an index.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from . import local_paths
from .distributions import Distribution, installed_in

PROJECT_STEP = "the install of the project"


@dataclass(frozen=True)
class _OwnBuild:
    """An own build, as it was when a step had just installed it."""

    dist: Distribution
    step: str
    module_hashes: dict[str, str]  # by path

    def is_overwritten_by(self, path: str, digest: str) -> bool:
        """Return whether the build has a module at `path` with a different hash. An empty hash counts as different."""
        if path not in self.module_hashes:
            return False
        return not digest or digest != self.module_hashes[path]


class OwnBuildTracker:
    """Follows the own builds in an environment from one install step to the next."""

    def __init__(self, site: Path, platform_name: str) -> None:
        self._site = site
        self._platform_name = platform_name
        self._previous: dict[str, Distribution] = {}  # what was installed after the previous step
        self._own_builds: dict[str, _OwnBuild] = {}
        self._losses: dict[str, str] = {}  # by name: why an own build is gone, as in `STEP removed it`

    def __contains__(self, name: str) -> bool:
        return name in self._own_builds

    def after_step(self, step: str, wheels: Collection[Path] = ()) -> None:
        """Record what a step has done. `step` is its description for a message.

        `wheels` are the local wheels that the step may have installed. They must be given, because a package that is
        installed through `--find-links` does not record where it came from.
        """
        installed = installed_in(self._site)
        added = {name: dist for name, dist in installed.items() if dist != self._previous.get(name)}
        self._record_replaced(step, installed, added)
        self._record_overwritten(step, added)
        self._record_new_builds(step, added, wheels)
        self._previous = installed

    def check(self) -> None:
        """Raise an error if an own build is no longer in the environment."""
        for name, loss in self._losses.items():
            build = self._own_builds[name]
            message = f"{build.step} installed {name} {build.dist}, and {loss}"
            if loss.startswith(PROJECT_STEP):
                advice = "set `install-project = false` to test that build"
            else:
                advice = "install it last, or give the later step `no-deps = true`"
            raise KernelmatrixError(Kind.WRONG_BUILD, self._platform_name, f"{message}; {advice}")

    def _record_replaced(self, step: str, installed: dict[str, Distribution], added: dict[str, Distribution]) -> None:
        for name, build in self._own_builds.items():
            if name not in installed:
                self._losses.setdefault(name, f"{step} removed it")
            elif not installed[name].is_same_build(build.dist):
                self._losses.setdefault(name, f"{step} replaced it with {installed[name]}")
            elif name in added:  # the step has put it back
                self._losses.pop(name, None)

    def _record_overwritten(self, step: str, added: dict[str, Distribution]) -> None:
        """Record each own build whose modules were overwritten by a package with another name, such as a nightly."""
        if not self._own_builds:
            return
        for added_name, dist in added.items():
            for path, digest in dist.module_hashes():
                for name, build in self._own_builds.items():
                    if name != added_name and build.is_overwritten_by(path, digest):
                        self._losses.setdefault(name, f"{step} installed {added_name} {dist}, which overwrote {path}")

    def _record_new_builds(self, step: str, added: dict[str, Distribution], wheels: Collection[Path]) -> None:
        wheel_versions = {local_paths.name_and_version(wheel) for wheel in wheels}
        for name, dist in added.items():
            is_own_build = dist.origin or (name, dist.version) in wheel_versions
            if is_own_build and name not in self._own_builds:
                self._own_builds[name] = _OwnBuild(dist, step, dict(dist.module_hashes()))
