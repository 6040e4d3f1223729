"""Carrying out a recipe with uv."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import uv

from ..config import Step
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.text import clip, first_line, from_here, printable, without_secrets
from ..system import git
from ..system.programs import Programs
from ..worker.processes import command_lines, logs
from . import fresh_builds, local_paths, own_builds, pin_files, recipe
from .emulation_extras import Extra
from .inventory import spellings
from .own_builds import OwnBuilds
from .recipe import INTERPRETER_TOOLS, TEST_TOOLS, Recipe
from .resolver import NO_SOLUTION
from .upstream_builds import UpstreamBuilds
from .venv import Venv

_ROOT_ON_PATH = "kernelmatrix_project.pth"
_AMBIGUOUS_LAYOUT = "discovered in a flat-layout"
_QUOTED_CHARACTERS = 4_000
_READ_BYTES = 1 << 20


class _Failed(KernelmatrixError):
    def __init__(self, platform: str, message: str, said: str) -> None:
        super().__init__(Kind.INSTALL_FAILED, platform, f"{message}\n{clip(said, _QUOTED_CHARACTERS)}")
        self.said = said


class Installer:
    def __init__(self, venv: Venv, wanted: Recipe, log: Path, programs: Programs) -> None:
        self._venv = venv
        self._recipe = wanted
        self._log = log
        self._programs = programs
        self._say = programs.say
        self.upstreams = UpstreamBuilds(venv, wanted, programs, self._run)
        self._source_args = wanted.sources.args
        self._environ = {**git.clean_environ(), **wanted.platform.env, **wanted.sources.env}

    def build(self) -> None:
        wanted = self._recipe
        shutil.rmtree(self._venv.path, ignore_errors=True)
        self._run([uv.find_uv_bin(), "venv", "--no-project", "--python", wanted.base.python, str(self._venv.path)])
        if wanted.platform.inherit:
            # --system-site-packages would miss a container's own virtual environment.
            lines = (f"import site; site.addsitedir({folder!r})\n" for folder in wanted.base.sites)
            (self._venv.site / "zz_kernelmatrix_inherit.pth").write_text("".join(lines))
        if any(step.command for step in wanted.steps):
            # Or `pip` in a command would be the user's own, and install into their environment.
            self._install(Step(packages=("pip",), env={}))
        self.upstreams.put_checkouts_on_path()
        own = OwnBuilds(self._venv.site, wanted.platform.name)
        own.after_step("")
        for index, step in enumerate(wanted.steps):
            if step.command:
                self._run_command(index)
            else:
                self.upstreams.build_for(index)
                self._install(step)
            wheels = (*recipe.command_inputs(step, wanted.matrix), *wanted.linked_files())
            own.after_step(f"install[{index}] ({_shown(step)})", [path for path in wheels if path.suffix == ".whl"])
        tools = [name + versions for name, versions in TEST_TOOLS.items()]
        if wanted.project:
            self._install_project(wanted.project)
            own.after_step(own_builds.PROJECT_STEP)
        for extra in wanted.extras:
            if not (extra.over_pins and "triton" in own):  # the project's own compiler stays, with a warning
                self._install_extra(extra)
        has_triton = "triton" in wanted.platform.inherit or (self._venv.site / "triton").is_dir()
        if has_triton and "triton" in wanted.platform.targets[0].interpreted:
            tools += INTERPRETER_TOOLS
        self._install(Step(packages=tuple(tools), env={}))
        own.after_step("the install of pytest and its tools")
        own.check()

    def _install_extra(self, extra: Extra) -> None:
        """The first choice that can be had. Verification says what was, and what that costs."""
        if not extra.beside or (self._venv.site / extra.beside).is_dir():
            for packages in extra.choices:
                try:
                    self._install(Step(packages=packages, no_deps=extra.over_pins, env={}), pinned=not extra.over_pins)
                    return
                except _Failed as failure:
                    if NO_SOLUTION not in failure.said:  # a source that is down may be up tomorrow
                        raise

    def _run_command(self, index: int) -> None:
        step = self._recipe.steps[index]
        for pattern in step.inputs or ():
            if not local_paths.matching(pattern, self._recipe.matrix.root):
                where = f"platforms.{self._recipe.platform.name}.install[{index}].inputs"
                raise KernelmatrixError(Kind.INSTALL_FAILED, where, f"{pattern} matches nothing")
        self._say(f"running {_shown(step)}")
        constraints = " ".join(self._constraints())
        pinned = {"PIP_CONSTRAINT": constraints, "UV_CONSTRAINT": constraints} if constraints else {}
        self._run(step.command, {**pinned, **fresh_builds.command_variables(step, self._recipe), **step.env})

    def _install_project(self, step: Step) -> None:
        root = os.path.realpath(self._recipe.matrix.root)
        if any(build.origin == root for build in own_builds.installed_in(self._venv.site).values()):
            # A command has installed it, perhaps with settings of its own.
            self._install(replace(step, packages=("-r pyproject.toml",)))
            return
        try:
            self._install(step)
        except _Failed as failure:
            # A flat project that leaves setuptools to guess: results/ and constraints/ look like packages to it.
            if _AMBIGUOUS_LAYOUT not in failure.said:
                raise
            self._say("setuptools cannot tell which folders are packages; putting the project's root on the path")
            self._install(replace(step, packages=("-r pyproject.toml",)))
            (self._venv.site / _ROOT_ON_PATH).write_text(f"{self._recipe.matrix.root}\n")

    def rebuild_editables(self) -> None:
        built = self._recipe.project and not (self._venv.site / _ROOT_ON_PATH).exists()
        for step in (*self._recipe.steps, *filter(None, [self._recipe.project] if built else [])):
            if editables := recipe.editables(step):
                self._install(replace(step, packages=tuple(editables), no_deps=True), "--reinstall")

    def _constraints(self) -> list[str]:
        """The user's standing ones, and ours. As URLs, because the variables are split at spaces."""
        platform = self._recipe.platform
        derived = [*filter(None, [self._recipe.torch]), *self._recipe.kept]
        ours = [path.as_uri() for path in platform.constraints]
        # uv fetches and builds what a constraint names, even if that is overridden.
        met = {pin.line for pin in self.upstreams.met}
        if platform.pin_texts or met:
            derived, ours = [*derived, *(line.portable for line in pin_files.lines_of(platform) if line not in met)], []
        return [
            *self._environ.get("UV_CONSTRAINT", "").split(),
            *ours,
            *self._venv.listed("derived-constraints", derived),
        ]

    def _install(self, step: Step, *options: str, pinned: bool = True) -> None:
        with fresh_builds.private_build_folder(step, self._recipe) as fresh:
            self._install_packages(replace(step, env={**fresh, **step.env}), options, pinned=pinned)

    def _install_packages(self, step: Step, options: Sequence[str], *, pinned: bool) -> None:
        root, python, platform = self._recipe.matrix.root, self._recipe.base.version, self._recipe.platform.name
        packages = [entry for package in step.packages for entry in local_paths.expand(package, root, python, platform)]
        self._say(f"installing {without_secrets(', '.join(packages))}")
        command = [uv.find_uv_bin(), "pip", "install", "--python", self._venv.python, *self._source_args, *options]
        command += [f"--constraints={each}" for each in self._constraints() if pinned]
        # uv does not see packages behind a .pth file, and would install others over them.
        present = [*self._recipe.platform.inherit, *(pin.name for pin in self.upstreams.checkouts.values())]
        excludes = self._venv.listed("excluded", [each for name in present for each in spellings(name)])
        overrides = self._venv.listed("built", [wheel.requirement for wheel in self.upstreams.wheels])
        overrides += self._environ.get("UV_OVERRIDE", "").split()
        command += [*(f"--excludes={each}" for each in excludes), *(f"--overrides={each}" for each in overrides)]
        command += ["--no-deps"] * step.no_deps + ["--no-build-isolation"] * step.no_build_isolation
        command += fresh_builds.uv_options(step, self._recipe)
        for package in packages:
            command += package.split(maxsplit=1) if package.startswith("-") else [package]
        command += self._unpinned_torch(command, step)
        try:
            self._run(command, step.env)
        except _Failed as failure:
            # Only now: an index that is out of reach stops uv even when a local wheel would do.
            index = step.index or (self._recipe.vendor_index if "torch" in failure.said else "")
            if not index or self._source_args or NO_SOLUTION not in failure.said:
                raise
            self._say(f"your own sources cannot satisfy that; asking {without_secrets(index)} too")
            try:
                self._run(command, {**step.env, "UV_INDEX": f"{self._environ.get('UV_INDEX', '')} {index}".strip()})
            except _Failed as again:  # the first reason may be the true one
                said = f"{failure.said}\n\nAnd with {without_secrets(index)}:\n{again.said}"
                raise _Failed(again.finding.subject, first_line(again.finding.message), said) from None
        self.upstreams.record_origins()

    def _unpinned_torch(self, command: Sequence[str], step: Step) -> list[str]:
        """A requirement for the vendor's newest torch, if the user's sources would give another build."""
        tag = recipe.build_tag(step.index)
        if not tag or self._recipe.torch or self._source_args:
            return []

        def would_install(**env: str) -> list[str]:
            with contextlib.suppress(_Failed):  # the real attempt will say why
                return re.findall(r"\+ (torch==\S+)", self._run([*command, "--dry-run"], {**step.env, **env}))
            return []

        if all(each.endswith(f"+{tag}") for each in would_install()):
            return []
        # uv takes a name from the first index that has it, and from every folder of wheels.
        return would_install(UV_INDEX=step.index, UV_INDEX_STRATEGY="first-index", UV_FIND_LINKS=str(self._venv.path))

    def _run(self, command: Sequence[str], env: Mapping[str, str] = {}) -> str:
        """What it printed."""
        with self._log.open("ab", buffering=0) as log:
            log.write(printable(f"$ {without_secrets(shlex.join(command))}\n").encode())
            start = log.tell()
            process = subprocess.Popen(
                command_lines.kept_quietly(command),
                cwd=self._recipe.matrix.root,
                env=self._venv.activated({**self._environ, **env}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            while process.poll() is None:
                self._programs.wait()
        finally:
            process.terminate()
            process.wait()
        with logs.Log(str(self._log)) as written:
            said = without_secrets(written.tail(start, _READ_BYTES)).strip()
        if process.returncode:
            what = "uv" if command[0] == uv.find_uv_bin() else shlex.join(command)
            message = f"{what} exited {process.returncode}; the whole log is {from_here(self._log)}"
            raise _Failed(self._recipe.platform.name, message, said)
        return said


def _shown(step: Step) -> str:
    if step.command[:2] == ("sh", "-c"):
        return without_secrets(step.command[-1])
    return without_secrets(shlex.join(step.command) or ", ".join(step.packages))
