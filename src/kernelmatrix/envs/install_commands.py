"""Running the commands that build an environment, with their output in a log."""

from __future__ import annotations

import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import uv

from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.text import clip, printable, relative_to_cwd, without_secrets
from ..system import git
from ..system.programs import Programs
from ..worker.processes import command_lines, logs
from .recipe import Recipe
from .venv import Venv

_MAX_QUOTED_CHARACTERS = 4_000
_MAX_OUTPUT_BYTES = 1 << 20


class CommandFailed(KernelmatrixError):
    """A command that builds the environment has failed. The message quotes its output."""

    def __init__(self, platform_name: str, message: str, output: str) -> None:
        super().__init__(Kind.INSTALL_FAILED, platform_name, f"{message}\n{clip(output, _MAX_QUOTED_CHARACTERS)}")
        self.output = output


class CommandRunner:
    """Runs commands in the project's root, with the environment activated."""

    def __init__(self, venv: Venv, recipe: Recipe, log: Path, programs: Programs) -> None:
        self._venv = venv
        self._recipe = recipe
        self._log = log
        self._programs = programs
        self.environ = {**git.clean_environ(), **recipe.platform.env, **recipe.sources.env}

    def run(self, command: Sequence[str], env: Mapping[str, str] = {}) -> str:
        """Run a command with these additional variables, and return its output. Raise `CommandFailed` if it fails."""
        with self._log.open("ab", buffering=0) as log:
            log.write(printable(f"$ {without_secrets(shlex.join(command))}\n").encode())
            output_start = log.tell()
            process = subprocess.Popen(
                command_lines.under_quiet_reaper(command),
                cwd=self._recipe.matrix.root,
                env=self._venv.activated({**self.environ, **env}),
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

        with logs.Log(str(self._log)) as finished_log:
            output = without_secrets(finished_log.tail(output_start, _MAX_OUTPUT_BYTES)).strip()
        if process.returncode:
            name = "uv" if command[0] == uv.find_uv_bin() else shlex.join(command)
            message = f"{name} exited {process.returncode}; the whole log is {relative_to_cwd(self._log)}"
            raise CommandFailed(self._recipe.platform.name, message, output)
        return output
