"""Building an environment, or finding that it is already built."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..config import Matrix, Platform
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.results import FORMAT
from ..model.text import from_here
from ..system.programs import Programs
from . import interpreter, own_builds, recipe
from .installer import Installer
from .recipe import Recipe
from .venv import Venv

_STAMP = "kernelmatrix.json"
_PARTS = {
    "recipe": "its recipe",
    "installed": "its packages",
    "origins": "a file that it was installed from",
    "shell": "a variable that its builds read",
    "native": "native sources",
    "path": "its place",
}


@contextlib.contextmanager
def in_use(venv: Venv, matrix: Matrix, platform: Platform, log: Path, programs: Programs) -> Iterator[list[Finding]]:
    """Have the environment ready, and yield any doubts about its reuse.

    Shards on one disk share an environment. It is rebuilt only when no run is using it.
    """
    venv.path.parent.mkdir(parents=True, exist_ok=True)
    # filelock has no shared locks.
    with venv.path.with_name(f"{venv.path.name}.users").open("a+") as users:

        def alone() -> None:
            for tries in itertools.count():
                with contextlib.suppress(BlockingIOError):
                    return fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not tries:
                    programs.say(f"waiting for another run to finish with {from_here(venv.path)}")
                programs.wait()
            return None

        with programs.locked(venv.path, from_here(venv.path)):
            doubts = _ensure(venv, matrix, platform, log, programs, alone)
            fcntl.flock(users, fcntl.LOCK_SH)
        yield doubts


def _ensure(
    venv: Venv, matrix: Matrix, platform: Platform, log: Path, programs: Programs, alone: Callable[[], None]
) -> list[Finding]:
    """The stamp is written last and removed first, so a build that was cut short is never reused."""
    stamp = {} if venv.reuse == "never" else _read_stamp(venv)
    if stamp and venv.reuse == "as_it_is":
        programs.say(f"reusing {from_here(venv.path)} as it is")
        return _doubts_as_it_is(venv, matrix, platform, stamp)
    wanted = recipe.prepare(matrix, platform, interpreter.choose(platform, matrix.root))
    changed = _changed(venv, wanted, stamp) if stamp else []
    if stamp and not changed:
        programs.say(f"reusing {from_here(venv.path)}: nothing has changed")
        return _doubts(platform)
    alone()
    (venv.path / _STAMP).unlink(missing_ok=True)
    installer = Installer(venv, wanted, log, programs)
    if changed == ["native"] and not any(step.command for step in wanted.steps):  # a command may have built it
        programs.say("native sources have changed")
        installer.rebuild_editables()
        mentioned = stamp["variables"]
    else:
        why = f": {_PARTS[changed[0]]} changed" if changed else ""
        programs.say(f"building {from_here(venv.path)} on Python {wanted.base.version}{why}")
        installer.build()
        mentioned = sorted(installer.upstreams.mentioned_variables)
    (venv.path / _STAMP).write_text(json.dumps(_stamp(venv, wanted, mentioned)))
    return []


def _doubts(platform: Platform) -> list[Finding]:
    """Return a warning for each command that was not run again, though it may read anything."""
    advice = "give the step `inputs`, or build afresh with `nox -N`"
    return [
        Finding.of(Kind.UNCHECKED_REUSE, f"install[{index}]", f"was not run again, and may be out of date; {advice}")
        for index, step in enumerate(platform.install)
        if step.command and step.inputs is None
    ]


def _doubts_as_it_is(venv: Venv, matrix: Matrix, platform: Platform, stamp: dict[str, Any]) -> list[Finding]:
    try:
        wanted = recipe.prepare(matrix, platform, interpreter.choose(platform, matrix.root))
        changed = _changed(venv, wanted, stamp)
    except KernelmatrixError:  # it could not even be built now
        changed = ["recipe"]
    if not changed:
        return _doubts(platform)
    message = f"is used as it is, though {_PARTS[changed[0]]} changed after it was built"
    return [Finding.of(Kind.UNCHECKED_REUSE, from_here(venv.path), message)]


def _changed(venv: Venv, wanted: Recipe, stamp: dict[str, Any]) -> list[str]:
    current = _stamp(venv, wanted, stamp.get("variables", []))
    return [part for part in _PARTS if stamp.get(part) != current[part]]


def _stamp(venv: Venv, wanted: Recipe, mentioned: Sequence[str]) -> dict[str, object]:
    """`mentioned` has the names in its upstreams' build files that may be variables."""
    return {
        "format": FORMAT,
        "path": str(venv.path),
        "recipe": wanted.fingerprint(),
        "origins": wanted.origins_fingerprint(own_builds.installed_in(venv.site)),
        "variables": list(mentioned),
        "shell": wanted.shell_fingerprint(mentioned),
        "native": wanted.native_fingerprint(),
        "installed": sorted(path.name for path in venv.site.glob("*.dist-info")),
    }


def _read_stamp(venv: Venv) -> dict[str, Any]:
    try:
        stamp = json.loads((venv.path / _STAMP).read_bytes())
    except (OSError, ValueError):
        return {}
    return stamp if isinstance(stamp, dict) and os.path.exists(venv.python) else {}
