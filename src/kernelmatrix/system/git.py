"""The one way in which kernelmatrix runs git."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

# git sets these for a hook, and they would point every command at the user's repository. The list comes from
# `git rev-parse --local-env-vars`. We removed the two that carry `-c` settings, and added two from server hooks.
_REPOSITORY_VARIABLES = {
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_INTERNAL_SUPER_PREFIX",
    "GIT_NAMESPACE",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
}


def clean_environ() -> dict[str, str]:
    """Return `os.environ` without the variables that select a repository. Use it for any program that may run git."""
    return {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}


def invocation(args: Sequence[str], settings: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """Return the command line and the variables for one git command, which runs none of the user's hooks.

    The settings go in variables, so that a password in an address is never on a command line.
    """
    environ = {**clean_environ(), "GIT_TERMINAL_PROMPT": "0"}
    count = environ.get("GIT_CONFIG_COUNT", "")  # the user's own settings; ours are numbered after them
    first = int(count) if count.isdecimal() else 0
    for number, (key, value) in enumerate(settings.items(), first):
        environ[f"GIT_CONFIG_KEY_{number}"] = key
        environ[f"GIT_CONFIG_VALUE_{number}"] = value
        environ["GIT_CONFIG_COUNT"] = str(number + 1)
    # In a container the checkout often has another owner. We run its tests, so we trust it.
    options = ["--no-optional-locks", "-c", "safe.directory=*", "-c", f"core.hooksPath={os.devnull}"]
    return ["git", *options, *args], environ


def output(folder: Path, *args: str, stdin: bytes = b"") -> bytes | None:
    """Run git in a folder. Return what it printed, or None if it failed."""
    command, environ = invocation(args, {})
    try:
        return subprocess.check_output(command, cwd=folder, env=environ, input=stdin, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return None


def text(folder: Path, *args: str) -> str:
    """Run git, and return its output without the last line break. It is empty if git failed."""
    return os.fsdecode(output(folder, *args) or b"").removesuffix("\n")


def entries(folder: Path, *args: str) -> list[str]:
    """Run a git command that has `-z`, and return the entries that it lists."""
    listing = os.fsdecode(output(folder, *args) or b"")
    return [entry for entry in listing.split("\0") if entry]
