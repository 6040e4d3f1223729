"""Running git and uv so that an interruption ends them, and sharing a cache with other runs."""

from __future__ import annotations

import atexit
import contextlib
import functools
import hashlib
import math
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..model.text import without_secrets
from ..worker.processes import command_lines


@dataclass(frozen=True)
class ProgramResult:
    """How a program ended, and what it printed."""

    ok: bool
    stdout: str
    stderr: str  # its standard error, without passwords


@dataclass(frozen=True)
class Programs:
    """Runs other programs, and waits for locks, in a way that an interruption can end."""

    say: Callable[[str], None]  # shows progress
    wait: Callable[[], None]  # sleeps for one turn of a polling loop, and raises at an interruption
    offline: bool = False

    def run(
        self, command: Sequence[str], cwd: Path, env: Mapping[str, str], seconds: float = math.inf
    ) -> ProgramResult:
        """Run a command until it ends, or for at most `seconds`. Any process that it started is stopped too."""
        deadline = time.monotonic() + seconds
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            # With no terminal, nothing can wait for a password.
            process = subprocess.Popen(
                command_lines.under_quiet_reaper(command),
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=errors,
                start_new_session=True,
            )
            try:
                while process.poll() is None:
                    self.wait()
                    if time.monotonic() > deadline:
                        return ProgramResult(False, "", f"no answer in {seconds:g} s")
            finally:
                process.terminate()
                process.wait()
            out.seek(0)
            errors.seek(0)
            error_text = without_secrets(errors.read().decode(errors="replace")).strip()
            return ProgramResult(process.returncode == 0, os.fsdecode(out.read()), error_text)

    def locked(self, path: Path, what: str) -> contextlib.AbstractContextManager[None]:
        """Lock a file or a folder that only one run at a time may write."""
        message = f"waiting for another run to finish with {what}"
        return locked(path.with_name(f"{path.name}.lock"), lambda: self.say(message), self.wait)


@contextlib.contextmanager
def locked(path: Path, waiting: Callable[[], None], wait: Callable[[], None]) -> Iterator[None]:
    """Hold a file lock. If another process has it, call `waiting` once, and then `wait` until it is free."""
    import filelock

    lock = filelock.FileLock(path, blocking=False)
    announced = False
    while True:
        try:
            lock.acquire()
            break
        except filelock.Timeout:
            if not announced:
                waiting()
                announced = True
            wait()
    try:
        yield
    finally:
        lock.release()


def cache(kind: str, *identity: object) -> Path:
    """Return the cache folder for a `kind` and a key, as in `cache("git", url)`. Create it if necessary.

    It is outside the project, and is safe to delete between runs.
    """
    import platformdirs

    name = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    folder = platformdirs.user_cache_path("kernelmatrix") / kind / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:  # a container whose user has no home
        folder = _temporary_cache() / kind / name
        folder.mkdir(parents=True, exist_ok=True)
    return folder


@functools.cache
def _temporary_cache() -> Path:
    folder = tempfile.mkdtemp(prefix="kernelmatrix-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
