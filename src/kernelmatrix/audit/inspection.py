"""Gathering the files, the collection and the results, and holding them against one another."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..config import Matrix, Platform
from ..envs.venv import Venv
from ..model import syntax
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.ids import Selector, file_of
from ..model.results import Result, TestResult
from ..model.targets import BUILT_IN
from ..model.text import some
from ..output.progress import Progress
from ..results import artifacts, junit_reader
from ..runner import discovery, session
from ..runner.request import Request
from ..system import checkout
from ..system.text_files import skim_text
from . import executed, lint, pytest_collection, reach
from .class_names import Modules
from .parsed_file import defines_tests
from .reach import Collection


@dataclass
class Audit:
    root: Path
    python_files: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # of tests
    runs: int = 0
    findings: list[Finding] = field(default_factory=list)


def of_source(root: Path, scripts: Iterable[str] = ()) -> Audit:
    audit, scripts = Audit(root, checkout.python_files(root)), set(scripts)
    named = set(discovery.named_as_tests(audit.python_files, root))
    for file in audit.python_files:
        is_test = file in named or file in scripts or os.path.basename(file) == "conftest.py"
        try:
            if is_test or _may_compare(root / file):
                tree = syntax.parse(root / file)
                audit.files += [file] * (file in named and defines_tests(tree))
                audit.findings += lint.findings(file, tree, is_test=is_test)
        except (syntax.Unreadable, RecursionError) as why:
            audit.files += [file] * (file in named and file not in audit.files[-1:])
            audit.findings.append(Finding.of(Kind.UNRESOLVED, file, f"was not read for habits: it {why}"))
    return audit


def _may_compare(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return bool(lint.MAY_COMPARE.search(file.read(syntax.MAX_BYTES)))
    return False


def of_matrix(matrix: Matrix, folders: Sequence[Path], python: str, envs: Venv | None, progress: Progress) -> Audit:
    """`envs` is the folder of nox's environments, if they may be used."""
    scripts = {path for suite in matrix.suites.values() if suite.kind == "scripts" for path in suite.paths}
    audit, source = of_source(matrix.root, scripts), checkout.source(matrix.root)
    results, unreadable = artifacts.results_in(folders or [matrix.results], named=bool(folders))
    for folder in folders:  # as after a download that found nothing
        if folder.is_dir() and not next(folder.rglob("result.json"), None):
            unreadable.append(Finding.of(Kind.MISSING_RESULT, str(folder), "has no results; for junit, use --junit"))
    results = [each for each in results if each.tests]
    on_devices = {
        test.id
        for each in results
        if each.source == source and _on_a_device(each)
        for test in each.tests
        if test.outcome.ran
    }
    collection, troubles = _collect(matrix, audit, on_devices, python, envs, progress)
    audit.findings += [*unreadable, *troubles, *matrix.dangling]
    audit.findings += reach.dangling(matrix, audit.python_files, collection, on_devices)
    causes = reach.unreached(matrix, audit.files, collection, on_devices)
    audit.findings += reach.of_files(audit.files, causes)
    known = {
        name for each in (*collection.tests, *collection.deselected) for name in (each, executed.function_of(each))
    }
    seen_into = collection.opened - collection.closed

    def wanted(test_id: str) -> bool:
        return file_of(test_id) not in causes and not reach.excused(matrix, test_id)

    def matters(result: Result, test_id: str) -> bool:
        # A device may have cases of its own, which were not collected here.
        name = executed.function_of(test_id) if _on_a_device(result) else test_id
        renamed = "::" in test_id and file_of(test_id) in seen_into and name not in known
        gone = not os.path.exists(matrix.root / file_of(test_id)) or (renamed and result.source != source)
        return not gone and wanted(test_id)

    audit.runs = len(results)
    audit.findings += executed.findings(results, matters, scripts, filter(wanted, {*collection.tests, *scripts}))
    for name in filter(wanted, sorted(collection.deselected - collection.tests - on_devices)):
        audit.findings.append(Finding.of(Kind.NEVER_RAN, name, "is deselected in every suite"))
    return audit


def _on_a_device(result: Result) -> bool:
    return any(each.vendor != "cpu" for each in result.devices)


def _collect(
    matrix: Matrix, audit: Audit, ran: set[str], python: str, envs: Venv | None, progress: Progress
) -> tuple[Collection, list[Finding]]:
    """A platform is asked about a suite only while something in that suite is not accounted for."""
    collection, findings = Collection(), list[Finding]()
    host = _host(matrix)
    request = Request(platform=host, command=(), python=python, unpinned=True)
    if envs and any(suite.kind == "pytest" for suite in matrix.suites.values()):
        venv = replace(envs, path=envs.path / host.name)
        if failure := next(
            (each for each in session.install(matrix, replace(request, venv=venv), progress) if each.status), None
        ):
            raise KernelmatrixError(failure.kind, failure.subject, failure.message)
        request = replace(request, venv=replace(venv, reuse="as_it_is"))
    for platform in sorted(matrix.platforms.values(), key=lambda each: (each is not host, not each.emulates)):
        doubts = [*reach.unreached(matrix, audit.files, collection, ran), *(collection.deselected - collection.tests)]
        doubts += [
            each.subject for each in reach.dangling(matrix, audit.python_files, collection, ran) if "::" in each.subject
        ]
        suites = [
            suite
            for suite in matrix.suites.values()
            if suite.kind == "pytest" and suite.paths and platform in reach.places(matrix, suite)
            if suite.name not in collection.suites or any(map(Selector(suite.paths).covers, doubts))
        ]
        if suites:
            progress.say(f"collecting {some(each.name for each in suites)} as on {platform.name}")
            findings += pytest_collection.collect(matrix, platform, suites, request, progress, collection)
    return collection, findings


def _host(matrix: Matrix) -> Platform:
    """Whose environment the suites are collected in. With no cpu platform, one that has only pytest."""
    platforms = list(matrix.platforms.values())
    bare = replace(
        platforms[0],
        name="audit",
        targets=(BUILT_IN["cpu"],),
        python=(),
        constraints=(),
        inherit=(),
        install=(),
        install_project=False,
        env={},
    )
    return next((each for each in platforms if each.targets[0].kind == "cpu"), bare)


def of_junit(root: Path, matrix: Matrix | None, paths: Sequence[Path]) -> Audit:
    audit, found, results = of_source(root), artifacts.Artifacts(), []

    @functools.cache
    def words(file: str) -> set[str]:
        with contextlib.suppress(OSError):
            return set(re.findall(r"\w+", skim_text(root / file)))
        return set()

    def mentions(file: str, name: str) -> bool:
        return name.partition("[")[0] in words(file)

    def is_still_there(test_id: str) -> bool:
        """A class may inherit its tests, so it is the class that is looked for."""
        file, _, inside = test_id.partition("::")
        return not inside or mentions(file, inside.partition("::")[0]) or not mentions(file, "def")

    modules, unsure = Modules(audit.python_files, mentions), dict[str, list[str]]()
    for top in paths:
        for path in sorted(top.rglob("*.[xX][mM][lL]")) if top.is_dir() else [top]:
            with found.noting():
                if path != top and junit_reader.is_ours(path):
                    continue
                if report := junit_reader.read(path, asked_for=path == top):
                    tests = tuple(_placed(report.cases, modules, unsure))
                    results.append(Result(session=str(path), platform="", started="", tests=tests))
    audit.runs = len(results)
    audit.findings += found.unreadable
    if not any(each.tests for each in results):
        message = "no case here is of a Python file under this folder; kernelmatrix's own results need no --junit"
        audit.findings.append(Finding.of(Kind.MISSING_RESULT, "--junit", message))
        return audit

    def wanted(test_id: str) -> bool:
        return not (matrix and reach.excused(matrix, test_id))

    reached = {file_of(test.id) for each in results for test in each.tests}
    for name, files in unsure.items():
        if left := [each for each in files if each not in reached]:
            advice = "give pytest the project's root as --rootdir"
            message = f"may be any of {some(files)}, so whether {some(left)} ran is unknown; {advice}"
            audit.findings.append(Finding.of(Kind.UNCHECKED, name, message))
    reached.update(each for files in unsure.values() for each in files)
    causes = {file: "is in none of the junit files" for file in audit.files if file not in reached and wanted(file)}
    audit.findings += [
        *reach.of_files(audit.files, causes),
        *executed.findings(results, lambda _, name: wanted(name) and is_still_there(name)),
    ]
    return audit


def _placed(cases: Iterable[junit_reader.Case], modules: Modules, unsure: dict[str, list[str]]) -> Iterator[TestResult]:
    for case in cases:
        # A file that fails or skips at import has its module for its name.
        files, classes = modules.find(case.classname or case.name, case.name, case.file)
        if len(files) > 1:
            unsure[case.classname or case.name] = files
        elif files:
            within = [*classes, *[case.name] * bool(case.classname and case.name != files[0])]
            yield TestResult("::".join([files[0], *within]), "junit", case.outcome, case.reason)
