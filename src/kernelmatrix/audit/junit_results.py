"""Turning the junit files of another CI into results, with test ids that name the project's files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..model.findings import Finding
from ..model.results import Result, TestResult
from ..results import artifacts, junit_reader
from ..system.text_files import skim_text
from .class_names import ModuleIndex


class JunitResults(NamedTuple):
    """What a set of junit files says."""

    results: list[Result]  # one for each file
    unreadable: list[Finding]
    ambiguous: dict[str, list[str]]  # the class names that fit several of the project's files, with those files


class WordIndex:
    """The words in the project's files. It shows whether a file has a test, without importing the file."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._words_by_file: dict[str, set[str]] = {}

    def mentions(self, file: str, name: str) -> bool:
        """Return whether a file contains a name. A test's parameters are ignored."""
        if file not in self._words_by_file:
            self._words_by_file[file] = self._read_words(file)
        return name.partition("[")[0] in self._words_by_file[file]

    def still_has_test(self, test_id: str) -> bool:
        """Return False if a test has been removed from its file.

        Return True for a file that has no `def`, because its words do not show which tests it has.
        """
        file, _, name_in_file = test_id.partition("::")
        if not name_in_file:
            return True
        # A class may inherit its tests, so look for the class and not for the method.
        outermost_name = name_in_file.partition("::")[0]
        return self.mentions(file, outermost_name) or not self.mentions(file, "def")

    def _read_words(self, file: str) -> set[str]:
        try:
            return set(re.findall(r"\w+", skim_text(self._root / file)))
        except OSError:
            return set()


def read_junit(paths: Sequence[Path], python_files: Sequence[str], words: WordIndex) -> JunitResults:
    """Read junit files, and folders of them. In a folder, the files that kernelmatrix itself wrote are skipped."""
    modules = ModuleIndex(python_files, words.mentions)
    errors = artifacts.Artifacts()
    results = []
    ambiguous: dict[str, list[str]] = {}
    for given_path in paths:
        for path in _xml_files(given_path):
            was_named = path == given_path
            with errors.recording_errors():
                if not was_named and junit_reader.is_ours(path):
                    continue
                report = junit_reader.read(path, asked_for=was_named)
                if report:
                    tests = tuple(_locate_cases(report.cases, modules, ambiguous))
                    results.append(Result(session=str(path), platform="", started="", tests=tests))
    return JunitResults(results, errors.unreadable, ambiguous)


def _xml_files(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(path.rglob("*.[xX][mM][lL]"))
    return [path]


def _locate_cases(
    cases: Iterable[junit_reader.Case], modules: ModuleIndex, ambiguous: dict[str, list[str]]
) -> Iterator[TestResult]:
    """Yield a test for each case that fits exactly one file. Add the cases that fit several to `ambiguous`."""
    for case in cases:
        # If a file fails or skips at import, its case has no class name, and `name` holds the module.
        classname = case.classname or case.name
        files, classes = modules.locate(classname, case.name, case.file)
        if len(files) > 1:
            ambiguous[classname] = files
        elif files:
            id_parts = [files[0], *classes]
            if case.classname and case.name != files[0]:
                id_parts.append(case.name)
            yield TestResult("::".join(id_parts), "junit", case.outcome, case.reason)
