"""Grouping a repository's test files into the suites of a first matrix."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

from .draft import Draft
from .repository_survey import Repository

_MAX_SUITES_PER_FOLDER = 8
_MAX_NAME_LENGTH = 60


def add_suites(draft: Draft, repository: Repository) -> None:
    """Add the suites. They list folders and patterns where they can, so that a file that is added later runs too."""
    files_by_folder = defaultdict(list)
    for file in repository.pytest_files:
        files_by_folder[_test_folder(file)].append(file)

    used_names: set[str] = set()
    for test_folder, files in sorted(files_by_folder.items()):
        if not test_folder:
            # These files are in the repository's root, so they are listed one by one.
            draft.add_table("suites", _claim_name("tests", used_names), {"paths": files})
            continue
        for folder in _suite_folders(test_folder, files):
            args = [f"--ignore={script}" for script in repository.scripts if script.startswith(f"{folder}/")]
            draft.add_table("suites", _claim_name(folder, used_names), {"paths": [folder], "args": args})

    if repository.scripts:
        draft.add_table("suites", _claim_name("scripts", used_names), {"scripts": _script_patterns(repository)})


def _test_folder(file: str) -> str:
    """Return a file's outermost folder with "test" in its name: `pkg/tests` for `pkg/tests/gemm/test_a.py`.

    If there is no such folder, return the file's top folder. Return "" for a file in the root.
    """
    folders = file.split("/")[:-1]
    for depth, folder in enumerate(folders, start=1):
        if re.search("test", folder, re.IGNORECASE):
            return "/".join(folders[:depth])
    return "/".join(folders[:1])


def _suite_folders(test_folder: str, files: Sequence[str]) -> list[str]:
    """Return the folders that each become a suite.

    These are the subfolders, such as `tests/gemm` and `tests/attention`, if a few of them hold all the files.
    Otherwise the test folder is one suite.
    """
    children = sorted({posixpath.relpath(file, test_folder).partition("/")[0] for file in files})
    has_files = any(child.endswith(".py") for child in children)
    if 1 < len(children) <= _MAX_SUITES_PER_FOLDER and not has_files:
        return [f"{test_folder}/{child}" for child in children]
    return [test_folder]


def _script_patterns(repository: Repository) -> list[str]:
    """Return the scripts, as `folder/test_*.py` where a folder has no other kind of test file."""
    mixed_folders = {posixpath.dirname(file) for file in (*repository.pytest_files, *repository.helpers)}
    patterns = []
    for script in repository.scripts:
        folder, name = posixpath.split(script)
        if name.startswith("test_") and folder not in mixed_folders:
            patterns.append(posixpath.join(folder, "test_*.py"))
        else:
            patterns.append(script)
    return list(dict.fromkeys(patterns))


def _claim_name(folder: str, used_names: set[str]) -> str:
    """Return an unused name for a folder's suite, and add it to `used_names` in lower case."""
    name = _as_suite_name(posixpath.basename(folder))
    if name.lower() in used_names:
        name = _as_suite_name(folder)
    number = len(used_names)
    while name.lower() in used_names:
        number += 1
        name = f"suite_{number}"
    used_names.add(name.lower())
    return name


def _as_suite_name(path: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", path).strip("_")
    return name[:_MAX_NAME_LENGTH] or "tests"
