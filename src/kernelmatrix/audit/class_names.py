"""From junit's dotted class names back to the project's files."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable

_MOST_PARTS = 30


class Modules:
    def __init__(self, files: Iterable[str], mentions: Callable[[str, str], bool]) -> None:
        """`mentions` says whether a file has a test's name in it."""
        self._mentions = mentions
        self._files = {file.removesuffix(".py").replace("/", "."): file for file in files}
        self._paths = set(self._files.values())
        self._tops = {dotted.partition(".")[0] for dotted in self._files}
        self._endings: dict[str, list[str]] = defaultdict(list)
        for dotted, file in self._files.items():
            parts = dotted.split(".")
            for start in range(1, len(parts)):
                self._endings[".".join(parts[start:])].append(file)

    def find(self, classname: str, name: str, file: str) -> tuple[list[str], list[str]]:
        """The files that it may be, and the classes within. Several files mean that the junit does not say which.

        pytest's root may have been above the project's, or below it.
        """
        parts = classname.split(".")
        cuts = [(".".join(parts[:end]), parts[end:]) for end in range(min(len(parts), _MOST_PARTS), 0, -1)]
        for dotted, classes in sorted(cuts, key=lambda cut: cut[0] not in self._files):
            exact = [self._files[dotted]] if dotted in self._files else []
            if fitting := [*exact, *self._endings.get(dotted, ())]:
                likely = [each for each in fitting if len(fitting) == 1 or self._mentions(each, name)] or fitting
                return exact if likely[:1] == exact else likely, classes
        for dotted, classes in cuts if parts[0] not in self._tops else ():
            tails = (dotted.split(".", start)[-1] for start in range(1, dotted.count(".") + 1))
            # A bare name is left of every path, so that alone is no match.
            if found := next((self._files[each] for each in tails if each in self._files and "." in each), None):
                return [found], classes
        path = posixpath.normpath(file.replace("\\", "/"))
        return ([path], []) if path in self._paths else ([], [])
