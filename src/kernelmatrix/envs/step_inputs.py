"""The local packages and files that an install step reads."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..config import Matrix, Step
from . import local_paths, pin_files
from .local_paths import LocalPackage

_SHELL_SEPARATORS = re.compile(r"""[\s'"=;&|<>()]+""")


def local_packages(step: Step) -> list[LocalPackage]:
    """Return the paths that a step installs from, including those in its requirements files."""
    entries_in_files = [line.text for line in pin_files.read_lines(step.requirement_files)]
    return local_paths.parse_all([*step.packages, *entries_in_files])


def command_inputs(step: Step, matrix: Matrix) -> Iterator[Path]:
    """Yield the files that are named in a step's command line, and then those in its `inputs`.

    For a folder in the command line, only its wheels count.
    """
    for word in _SHELL_SEPARATORS.split(" ".join(step.command)):
        if not word or os.path.isabs(word):
            continue
        for path in local_paths.matching(word, matrix.root):
            if path.is_dir():
                yield from sorted(path.glob("*.whl"))
            else:
                yield path

    for pattern in step.inputs or ():
        for path in local_paths.matching(pattern, matrix.root):
            yield path
            yield from local_paths.files_under(path, matrix)
