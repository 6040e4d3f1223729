"""`run --record`: turning what the test processes have traced into a test map."""

from __future__ import annotations

import ast
import contextlib
import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec

from ..config import Matrix
from ..model import inputs, syntax
from ..model.findings import Finding
from ..model.kernel_ids import KernelId
from ..model.results import Outcome, Result, TestResult, suite_label
from ..model.status import Status
from ..model.text import first_line
from ..results.result_builder import SuiteState
from ..results.traces import SuiteTraces
from ..system import json_files
from . import checkout_state, map_file
from .hidden_work import HiddenWork
from .map_file import EFFECTS, MARKS, OUTLINE, Group, SuiteMap, TestMap, digest_of, unit_input
from .source_units import MAIN, ParsedFile, split_into_units


def own_module_names(paths: Iterable[str]) -> set[str]:
    """Return every name that an import of one of these files may have among its parts."""
    return {part for path in paths for part in path.removesuffix(".py").split("/")}


def syntax_digest(path: Path) -> str:
    """Return a digest that comments and layout do not change. It is empty if the file cannot be parsed."""
    try:
        return digest_of(ast.dump(syntax.parse(path)))
    except (syntax.Unreadable, RecursionError):
        return ""


class MapWriter:
    """Notes the state of the checkout before a run, and writes the map after it."""

    def __init__(self, matrix: Matrix, conditions: dict[str, str], environ: Mapping[str, str]) -> None:
        self._matrix = matrix
        self._root = matrix.root.resolve()
        self._conditions = conditions
        self._environ = environ
        self._files = checkout_state.file_digests(matrix)
        self._parsed: dict[str, ParsedFile] = {}
        self._project_paths: dict[str, str] = {}  # of the code that has run, by its real path
        self._positions: dict[str, int] = {}  # of the map's inputs
        self._input_of = functools.cache(self._translate)

    def write(self, folder: Path, result: Result, states: Mapping[tuple[str, str], SuiteState]) -> None:
        traces = {key: state.traces for key, state in states.items()}
        files_now = checkout_state.file_digests(self._matrix)
        for path, digest in self._files.items():
            if files_now.get(path) != digest:  # it was edited during the run, so it always counts as changed
                self._files[path] = ""
        self._parse_code(traces.values())
        hidden_work = HiddenWork(self._parsed)
        for suite_traces in traces.values():
            for stack in suite_traces.stacks:
                hidden_work.add_stack([self._input_of(name) for name in stack])

        errors = [finding for finding in result.findings if finding.status not in (Status.PASSED, Status.INCOMPLETE)]
        tests_by_suite = defaultdict(list)
        for test in result.tests:
            tests_by_suite[test.suite, test.variant].append(test)
        suites = {}
        for key, suite_traces in traces.items():
            suites[suite_label(*key)] = self._suite_map(key[0], suite_traces, tests_by_suite[key], errors, hidden_work)

        names = [*self._positions, *hidden_work.linked_inputs]
        has_build = any(map(checkout_state.is_native_source, self._files)) or "" in self._project_paths.values()
        uses_anything = has_build or any(name.startswith(inputs.UNTRACED) for name in names)
        test_map = TestMap(
            session=result.session,
            started=result.started,
            source=result.source,
            conditions=self._conditions,
            error=_general_error(errors, result),
            files=self._files,
            strays=tuple(sorted(files_now.keys() - self._files.keys())),
            python=hidden_work.linked_files(),
            unused_python=self._unused_python(all_matter=uses_anything),
            has_build=has_build,
            read={name: self._digest(name) for name in names if name.startswith((inputs.FILE, inputs.VARIABLE))},
            inputs=tuple(self._positions),
            suites=suites,
        )
        json_files.write_file(folder / map_file.NAME, [msgspec.json.encode(test_map), b"\n"])

    def _parse_code(self, traces: Iterable[SuiteTraces]) -> None:
        """Find the project's file for all the code that has run, and split those files into units."""
        paths_by_digest = defaultdict(list)
        for path, digest in self._files.items():
            paths_by_digest[digest].append(path)
        names = {name for suite in traces for name in suite.all_inputs() if name.startswith(inputs.CODE)}
        for real_path in {name.removeprefix(inputs.CODE).rsplit(":", 2)[0] for name in names}:
            path = os.path.relpath(real_path, self._root)
            if path not in self._files:  # an installed copy
                path = _original_of(real_path, paths_by_digest[checkout_state.file_digest(Path(real_path))])
            self._project_paths[real_path] = path

        paths = {path for path in self._project_paths.values() if path.endswith(".py") and self._files[path]}
        own_modules = own_module_names(paths)
        for path in sorted(paths):
            with contextlib.suppress(syntax.Unreadable, RecursionError):
                self._parsed[path] = split_into_units(path, syntax.parse(self._root / path), own_modules)

    def _translate(self, name: str) -> str:
        """Return the map's name for an input of a test process. It is empty if the input does not count."""
        if name.startswith(inputs.FILE):
            return self._file_input(name.removeprefix(inputs.FILE))
        function = KernelId.parse(name.removeprefix(inputs.CODE)) if name.startswith(inputs.CODE) else None
        if function is None:
            return name
        path = self._project_paths.get(function.path, "")
        if path not in self._parsed:
            if path:
                return f"{inputs.UNTRACED}runs {path}, whose source cannot be analysed"
            return self._file_input(function.path)
        if function.name == inputs.MODULE_CODE:
            return unit_input(path, OUTLINE)
        return unit_input(path, self._parsed[path].unit_at(function.line))

    def _file_input(self, real_path: str) -> str:
        path = os.path.relpath(real_path, self._root)
        # An installed copy of a data file is left out. Then its source is unknown, and so reaches every test.
        if os.path.isdir(real_path) or (path not in self._files and "-packages/" in real_path):
            return ""
        return inputs.FILE + path

    def _digest(self, name: str) -> str:
        path = name.removeprefix(inputs.FILE)
        if name.startswith(inputs.FILE) and path in self._files:
            return self._files[path] or "edited"
        return checkout_state.input_digest(name, self._root, self._environ)

    def _suite_map(
        self, suite: str, traces: SuiteTraces, tests: list[TestResult], errors: list[Finding], hidden_work: HiddenWork
    ) -> SuiteMap:
        shared = self._translate_all(traces.shared)
        loaded_by_tests = self._translate_all(name for group in traces.groups.values() for name in group)
        lazy_files = {name for name in loaded_by_tests if name.endswith(f"::{OUTLINE}")}
        # A module's `__getattr__` mostly keeps what it finds, so it is a part of the import.
        shared.update(name for name in loaded_by_tests if name.endswith("::__getattr__"))
        if self._matrix.suites[suite].kind == "scripts":
            shared = {inputs.FILE + word for word in self._matrix.suites[suite].launcher if word in self._files}
        shared = {name.replace(f"::{OUTLINE}", f"::{EFFECTS}") for name in shared if hidden_work.may_have_effect(name)}

        faulty_tests = {finding.subject for finding in errors}
        always = {}
        seconds_by_key: dict[tuple[frozenset[str], str], dict[str, float]] = defaultdict(dict)
        for test in tests:
            if test.outcome is not Outcome.PASSED:
                always[test.id] = f"its recorded outcome is {test.outcome.value}"
            elif test.id in faulty_tests:
                always[test.id] = "the recorded run has an error about it"
            elif test.id not in traces.groups_by_test:
                always[test.id] = "it cannot be traced"
            else:
                key = frozenset(traces.groups_by_test[test.id]), test.id.partition("[")[0]
                seconds_by_key[key][test.id] = test.duration

        groups = []
        for (group_names, function_id), seconds in seconds_by_key.items():
            names = self._translate_all(name for group in group_names for name in traces.groups[group])
            names.update(_definition_of(function_id))
            names.update(_imports_behind(names, lazy_files))
            groups.append(Group(self._numbered(names), seconds))
        return SuiteMap(self._numbered(shared), tuple(groups), always)

    def _translate_all(self, names: Iterable[str]) -> set[str]:
        return set(map(self._input_of, names)) - {""}

    def _numbered(self, names: Iterable[str]) -> tuple[int, ...]:
        return tuple(self._positions.setdefault(name, len(self._positions)) for name in sorted(names))

    def _unused_python(self, *, all_matter: bool) -> dict[str, str]:
        digests = {}
        for path, digest in self._files.items():
            is_unused = path.endswith(".py") and path not in self._parsed
            if digest and is_unused and (all_matter or checkout_state.is_build_input(path)):
                digests[path] = syntax_digest(self._root / path)
        return digests


def _original_of(copy: str, same_content: list[str]) -> str:
    """Return the file whose path ends most like that of its copy, or an empty string if none has its name."""
    parts = copy.split("/")
    for start in range(len(parts)):
        ending = "/" + "/".join(parts[start:])
        if paths := [path for path in same_content if f"/{path}".endswith(ending)]:
            return min(paths, key=len)
    return ""


def _definition_of(function_id: str) -> Iterator[str]:
    """Yield the units that a test's id names. A test may be inherited, or be made by another function."""
    path, *names = function_id.split("::")
    if not names:  # a script
        yield unit_input(path, MAIN)
        return
    for name in (names[0], ".".join(names), MARKS):
        yield unit_input(path, name)


def _imports_behind(names: Iterable[str], lazy_files: set[str]) -> list[str]:
    """Return the top-level code of the files that a test uses and that were imported after collection."""
    outlines = {f"{name.rpartition('::')[0]}::{OUTLINE}" for name in names} & lazy_files
    return [*outlines, *(name.replace(f"::{OUTLINE}", f"::{EFFECTS}") for name in outlines)]


def _general_error(errors: Iterable[Finding], result: Result) -> str:
    test_ids = {test.id for test in result.tests}
    for finding in errors:
        if finding.subject not in test_ids:
            return f"{finding.kind}: {finding.subject}: {first_line(finding.message)}"
    return ""
