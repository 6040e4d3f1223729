"""Getting the upstreams that are pinned by commit into an environment, as wheels or as checkouts.

uv's cache would give one architecture's build to another, so these wheels have a cache of their own.
"""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import uv

from ..config import Step
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..system.programs import Programs, cache
from . import own_builds, pin_files, upstreams
from .build_inputs import BuildFiles
from .pin_files import Pin
from .recipe import Recipe
from .repository import Repository
from .venv import Venv


@dataclass(frozen=True)
class Wheel:
    """An upstream that has been built."""

    pin: Pin
    path: Path
    requirement: str  # that has uv install this file in place of the pin


class UpstreamBuilds:
    """The upstreams of one environment that is being built. `run` runs a command in it, with these variables."""

    def __init__(
        self, venv: Venv, wanted: Recipe, programs: Programs, run: Callable[[Sequence[str], Mapping[str, str]], str]
    ) -> None:
        self._venv = venv
        self._recipe = wanted
        self._programs = programs
        self._run = run
        self._upstreams = upstreams.by_commit(wanted.matrix, wanted.platform, wanted.base.markers)
        self.checkouts = {name: pin for name, pin in self._upstreams.items() if name in wanted.matrix.checkouts}
        self.wheels: list[Wheel] = []
        self.mentioned_variables: set[str] = set()  # in their build files

    @property
    def met(self) -> list[Pin]:
        """The pins that uv need not fetch."""
        return [*self.checkouts.values(), *(wheel.pin for wheel in self.wheels)]

    @contextlib.contextmanager
    def _repository(self, pin: Pin) -> Iterator[Repository]:
        assert pin.git
        try:
            yield Repository(pin.git.url, self._programs)
        except KernelmatrixError as refusal:
            raise KernelmatrixError(
                Kind.INSTALL_FAILED, self._recipe.platform.name, f"{pin.where}: {refusal}"
            ) from None

    def _check_out(self, pin: Pin, folder: Path) -> Path:
        assert pin.git
        with self._repository(pin) as repository:
            repository.check_out(pin.git.ref.lower(), folder)
        return folder / pin.git.subdirectory

    def _source(self, pin: Pin) -> Path:
        """Return a checkout that is only for reading."""
        assert pin.git
        with self._repository(pin) as repository:
            return repository.source(pin.git.ref.lower()) / pin.git.subdirectory

    def put_checkouts_on_path(self) -> None:
        for module, pin in self.checkouts.items():
            self._put_on_path(module, pin)

    def _put_on_path(self, module: str, pin: Pin) -> None:
        """A checkout of its own, because a library that compiles on first use writes there."""
        self._programs.say(f"checking out {pin.name} at {pin.short}")
        root = upstreams.import_root(self._check_out(pin, self._venv.path / "upstreams" / module), module)
        if root is None:
            raise KernelmatrixError(Kind.INSTALL_FAILED, self._recipe.platform.name, f"{pin} has no package {module}")
        upstreams.put_on_path(self._venv.site, root, pin)

    def build_for(self, index: int) -> None:
        """Get a wheel for each upstream that this step names."""
        named = {each.name: each for each in pin_files.named_by_step(self._recipe.platform, index)}
        for module, pin in self._upstreams.items():
            asked = named.get(pin.name)
            if asked and module not in self.checkouts and pin_files.applies(asked, self._recipe.base.markers):
                wheel = self._wheel(pin, self._recipe.steps[index])
                requirement = f"{pin.name}[{','.join(asked.requirement.extras)}] @ {wheel.as_uri()}"
                self.wheels.append(Wheel(pin, wheel, requirement))

    def _wheel(self, pin: Pin, step: Step) -> Path:
        build_files = BuildFiles.read(self._source(pin))
        self.mentioned_variables |= build_files.variables
        versions = self._build_requirements(build_files, step)
        home = cache("wheels", str(pin), self._recipe.build_conditions(step, build_files.variables, versions))
        with self._programs.locked(home, pin.name):
            if not any(home.glob("*.whl")):
                self._programs.say(f"building {pin.name} at {pin.short}")
                with tempfile.TemporaryDirectory(dir=home) as scratch:
                    command = self._build_command(step, versions, Path(scratch, "built"))
                    self._run([*command, str(self._check_out(pin, Path(scratch, "source")))], step.env)
                    for wheel in Path(scratch).glob("built/*.whl"):
                        wheel.rename(home / wheel.name)
        return next(home.glob("*.whl"))

    def _build_command(self, step: Step, versions: Sequence[str], output: Path) -> list[str]:
        command = [uv.find_uv_bin(), "build", "--wheel", "--python", self._venv.python, *self._recipe.sources.args]
        command += [f"--out-dir={output}", "--no-create-gitignore"]
        if step.no_build_isolation:
            return [*command, "--no-build-isolation"]
        return [*command, *(f"--build-constraints={url}" for url in self._venv.listed("build-requirements", versions))]

    def _build_requirements(self, build_files: BuildFiles, step: Step) -> list[str]:
        """Return the packages that an upstream will be built with, each as `name==version`."""
        if step.no_build_isolation:
            inherited = self._recipe.base.in_force if self._recipe.platform.inherit else {}
            present = {name: package.version for name, package in inherited.items()}
            present |= {name: build.version for name, build in own_builds.installed_in(self._venv.site).items()}
            return [f"{name}=={version}" for name, version in present.items() if build_files.uses(name)]
        if not build_files.requires:
            return []
        wanted = self._venv.path / "build-requires.txt"
        wanted.write_text("\n".join(build_files.requires), "utf-8")
        # uv prefers the versions that are in its output file already.
        solved = self._venv.path / "build-solved.txt"
        exact = (pin for pin in pin_files.constraints_of(self._recipe.platform) if pin.exact)
        solved.write_text("\n".join(f"{pin.name}=={pin.exact}" for pin in exact), "utf-8")
        command = [uv.find_uv_bin(), "pip", "compile", "--python", self._venv.python, *self._recipe.sources.args]
        self._run([*command, "--no-header", "--no-annotate", f"--output-file={solved}", str(wanted)], step.env)
        return re.findall(r"^[\w.-]+==\S+", solved.read_text("utf-8"), re.MULTILINE)

    def record_origins(self) -> None:
        """Write each wheel's commit into what it installed, unless a command has put something else in its place."""
        installed = own_builds.installed_in(self._venv.site) if self.wheels else {}
        for wheel in self.wheels:
            if wheel.pin.name in installed and installed[wheel.pin.name].origin == os.path.realpath(wheel.path):
                upstreams.record_origin(self._venv.site, wheel.pin)
