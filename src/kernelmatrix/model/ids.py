"""Matching test ids: `folder/file.py::Class::test[parameters]`, from the project's root."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator

_BOUNDARY = re.compile(r"/|::|\[")


def file_of(test_id: str) -> str:
    return test_id.partition("::")[0]


def scope_of(test_id: str) -> str:
    """Return what cannot run when this cannot be imported. For a conftest that is its whole folder."""
    folder, _, name = test_id.rpartition("/")
    if name != "conftest.py":
        return test_id
    if not folder or folder.startswith(".."):
        return "."
    return folder


def lineage(test_id: str) -> Iterator[str]:
    """Yield everything that holds a test, from the root down to the test itself: folders, file, class and function."""
    yield "."
    for boundary in _BOUNDARY.finditer(test_id):
        yield test_id[: boundary.start()]
    yield test_id


class Selector:
    """A set of folders, files and tests. A look-up costs the same however many there are."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = set(ids)
        self._ancestors = {parent for test_id in self._ids for parent in lineage(test_id)}

    def covers(self, test_id: str) -> bool:
        """Whether the whole of a folder, file or test is selected."""
        return not self._ids.isdisjoint(lineage(test_id))

    def touches(self, test_id: str) -> bool:
        """Whether a folder, file or test is selected, whole or in part."""
        return test_id in self._ancestors or self.covers(test_id)

    def selects_part_of(self, test_id: str) -> bool:
        """Whether something inside a folder or file is selected, though it is not selected itself."""
        return test_id in self._ancestors and test_id not in self._ids


def matches(patterns: Iterable[str], test_id: str) -> bool:
    """Whether a pattern names this id or something that holds it. Brackets are plain text."""
    return any(_compile(pattern).match(test_id) for pattern in patterns)


@functools.cache
def _compile(pattern: str) -> re.Pattern[str]:
    """Turn a glob over test ids into a regular expression."""
    path, colons, name = pattern.partition("::")
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", path)
    regex = "".join(wildcards.get(part, re.escape(part)) for part in parts)
    regex += colons + ".*".join(map(re.escape, name.split("*")))
    return re.compile(regex + r"(?:\Z|/|::|\[)", re.DOTALL)
