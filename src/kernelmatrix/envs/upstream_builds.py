"""Adding the upstreams that are pinned by commit to an environment, as wheels or as checkouts.

The wheels have a cache of their own, because uv's cache would reuse one architecture's build for another.
"""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import uv

from ..config import Step
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..system.programs import Programs, cache
from . import fingerprints, pin_files, upstreams
from .build_inputs import BuildFiles
from .distributions import installed_in
from .install_commands import CommandRunner
from .pin_files import Pin
from .recipe import Recipe
from .repository import Repository
from .venv import Venv

_NAME_AND_VERSION = re.compile(r"^[\w.-]+==\S+", re.MULTILINE)


@dataclass(frozen=True)
class Wheel:
    """A wheel that was built from an upstream's pinned commit."""

    pin: Pin
    path: Path
    requirement: str  # makes uv install this file in place of the pin


class UpstreamBuilds:
    """Checks out and builds the upstreams for one environment."""

    def __init__(self, venv: Venv, recipe: Recipe, programs: Programs, runner: CommandRunner) -> None:
        self._venv = venv
        self._recipe = recipe
        self._programs = programs
        self._runner = runner
        self._pins = upstreams.pinned_by_commit(recipe.matrix, recipe.platform, recipe.base.markers)
        self.checkouts = {module: pin for module, pin in self._pins.items() if module in recipe.matrix.checkouts}
        self.wheels: list[Wheel] = []
        self.mentioned_variables: set[str] = set()  # words in the wheels' build files that may be variable names

    @property
    def satisfied_pins(self) -> list[Pin]:
        """The pins that have a checkout or a wheel, so that uv need not fetch them."""
        return list(self.checkouts.values()) + [wheel.pin for wheel in self.wheels]

    def put_checkouts_on_path(self) -> None:
        """Check out the upstreams that are used without a build, and make them importable.

        Each environment has its own checkouts, because a library that compiles on first use writes into its checkout.
        """
        for module, pin in self.checkouts.items():
            self._programs.say(f"checking out {pin.name} at {pin.short_version}")
            source = self._check_out(pin, self._venv.path / "upstreams" / module)
            root = upstreams.import_root(source, module)
            if root is None:
                message = f"{pin} has no package {module}"
                raise KernelmatrixError(Kind.INSTALL_FAILED, self._recipe.platform.name, message)
            upstreams.put_on_path(self._venv.site, root, pin)

    def build_for_step(self, index: int) -> None:
        """Get a wheel for each upstream that this install step names."""
        requests = {pin.name: pin for pin in pin_files.step_requirements(self._recipe.platform, index)}
        for module, pin in self._pins.items():
            request = requests.get(pin.name)
            if request and module not in self.checkouts and pin_files.applies(request, self._recipe.base.markers):
                path = self._cached_wheel(pin, self._recipe.steps[index])
                extras = ",".join(request.requirement.extras)
                self.wheels.append(Wheel(pin, path, requirement=f"{pin.name}[{extras}] @ {path.as_uri()}"))

    def record_origins(self) -> None:
        """Write each wheel's commit into the installed package. Skip a package that a command has replaced."""
        if not self.wheels:
            return
        installed = installed_in(self._venv.site)
        for wheel in self.wheels:
            dist = installed.get(wheel.pin.name)
            if dist and dist.origin == os.path.realpath(wheel.path):
                upstreams.record_origin(self._venv.site, wheel.pin)

    # Wheels

    def _cached_wheel(self, pin: Pin, step: Step) -> Path:
        """Return the upstream's wheel in the cache. Build it first if it is not there."""
        build_files = BuildFiles.read(self._read_only_source(pin))
        self.mentioned_variables |= build_files.variables
        if step.no_build_isolation:
            build_requirements = self._installed_build_requirements(build_files)
        else:
            build_requirements = self._resolve_build_requirements(build_files, step)

        fingerprint = fingerprints.wheel_fingerprint(self._recipe, step, build_files.variables, build_requirements)
        folder = cache("wheels", str(pin), fingerprint)
        with self._programs.locked(folder, pin.name):
            if not any(folder.glob("*.whl")):
                self._build_wheel(pin, step, build_requirements, folder)
        return next(folder.glob("*.whl"))

    def _build_wheel(self, pin: Pin, step: Step, build_requirements: Sequence[str], destination: Path) -> None:
        self._programs.say(f"building {pin.name} at {pin.short_version}")
        with tempfile.TemporaryDirectory(dir=destination) as scratch:
            output_folder = Path(scratch, "built")
            command = [uv.find_uv_bin(), "build", "--wheel", "--python", self._venv.python, *self._recipe.sources.args]
            command += [f"--out-dir={output_folder}", "--no-create-gitignore"]
            if step.no_build_isolation:
                command.append("--no-build-isolation")
            else:
                files = self._venv.write_requirements("build-requirements", build_requirements)
                command += [f"--build-constraints={file}" for file in files]

            source = self._check_out(pin, Path(scratch, "source"))
            self._runner.run([*command, str(source)], step.env)
            for wheel in output_folder.glob("*.whl"):
                wheel.rename(destination / wheel.name)

    def _installed_build_requirements(self, build_files: BuildFiles) -> list[str]:
        """Return the packages that a build without isolation may use, as `name==version`."""
        versions = {}
        if self._recipe.platform.inherit:
            versions = {name: package.version for name, package in self._recipe.base.packages_by_name.items()}
        for name, dist in installed_in(self._venv.site).items():
            versions[name] = dist.version
        return [f"{name}=={version}" for name, version in versions.items() if build_files.may_use(name)]

    def _resolve_build_requirements(self, build_files: BuildFiles, step: Step) -> list[str]:
        """Return the packages that an isolated build will use, as `name==version`."""
        if not build_files.requires:
            return []
        input_file = self._venv.path / "build-requires.txt"
        input_file.write_text("\n".join(build_files.requires), "utf-8")
        # uv prefers the versions that are already in its output file.
        output_file = self._venv.path / "build-solved.txt"
        pinned = [
            f"{pin.name}=={pin.exact_version}"
            for pin in pin_files.constraint_pins(self._recipe.platform)
            if pin.exact_version
        ]
        output_file.write_text("\n".join(pinned), "utf-8")

        command = [uv.find_uv_bin(), "pip", "compile", "--python", self._venv.python, *self._recipe.sources.args]
        command += ["--no-header", "--no-annotate", f"--output-file={output_file}", str(input_file)]
        self._runner.run(command, step.env)
        return _NAME_AND_VERSION.findall(output_file.read_text("utf-8"))

    # Checkouts

    def _check_out(self, pin: Pin, folder: Path) -> Path:
        """Check out the pinned commit into a folder, and return the package's source folder in it."""
        assert pin.git
        with self._repository(pin) as repository:
            repository.check_out(pin.git.ref.lower(), folder)
        return folder / pin.git.subdirectory

    def _read_only_source(self, pin: Pin) -> Path:
        """Return the package's source folder in the shared checkout of the pinned commit."""
        assert pin.git
        with self._repository(pin) as repository:
            return repository.shared_checkout(pin.git.ref.lower()) / pin.git.subdirectory

    @contextlib.contextmanager
    def _repository(self, pin: Pin) -> Iterator[Repository]:
        """Yield the pin's repository, and report any of its errors as a failed install of the pin."""
        assert pin.git
        try:
            yield Repository(pin.git.url, self._programs)
        except KernelmatrixError as error:
            raise KernelmatrixError(Kind.INSTALL_FAILED, self._recipe.platform.name, f"{pin.where}: {error}") from None
