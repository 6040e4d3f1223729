"""Which test files the suites reach, going by full paths and by what pytest really collects."""

from __future__ import annotations

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..config import Matrix, Platform, Suite
from ..config.paths import suggestion
from ..model.declared import Declaration
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.ids import Selector, file_of, matches
from ..model.needs import Need
from ..model.text import nearest, some


@dataclass
class Collection:
    """What pytest made of the suites, on all the platforms that have been asked."""

    suites: set[str] = field(default_factory=set)
    opened: set[str] = field(default_factory=set)
    tests: set[str] = field(default_factory=set)
    deselected: set[str] = field(default_factory=set)
    closed: set[str] = field(default_factory=set)  # files and folders that pytest went for, and could not get into


def why_unmet(matrix: Matrix, suite: Suite, platform: Platform) -> str | None:
    """On any of its targets, with any number of devices and anything installed."""
    reasons = [Need(suite.need.names).unmet(each, 1, matrix.vocabulary, lambda _: True) for each in platform.targets]
    return reasons[0] if all(reasons) else None


def places(matrix: Matrix, suite: Suite) -> list[Platform]:
    platforms = (matrix.platforms[name] for name in suite.platforms)
    return [each for each in platforms if not why_unmet(matrix, suite, each)]


def holds(declaration: Declaration, platform: Platform) -> bool:
    return any(declaration.holds_on(platform.native.name, target) for target in platform.targets)


def excused(matrix: Matrix, test_id: str) -> bool:
    """Whether the configuration gives a reason for running it nowhere."""
    for suite in matrix.suites.values():
        own = [each for each in suite.exclusions if each.covers(test_id)]
        if own and all(any(holds(each, matrix.platforms[name]) for each in own) for name in suite.platforms):
            return True
    return any(each.covers(test_id) for each in matrix.auditing.exclusions)


def unreached(matrix: Matrix, files: Sequence[str], collection: Collection, ran: Iterable[str]) -> dict[str, str]:
    """Each file with its cause. `ran` is what the devices' own results hold: a conftest may ask for the device."""
    scripts = (
        path
        for suite in matrix.suites.values()
        if suite.kind == "scripts" and places(matrix, suite)
        for path in suite.paths
    )
    reached = {*map(file_of, collection.tests), *map(file_of, ran), *scripts}
    closed, deselected = Selector(collection.closed), set(map(file_of, collection.deselected))
    suites = [(suite, Selector(suite.paths)) for suite in matrix.suites.values()]
    causes = {}
    for file in files:
        if file in reached or closed.touches(file) or excused(matrix, file):
            continue
        owners = [suite for suite, paths in suites if paths.covers(file)]
        if not owners:
            causes[file] = "is in no suite; add it to one, or to `audit.exclude` with a reason"
        elif not any(places(matrix, suite) for suite in owners):
            unmet = (why_unmet(matrix, owners[0], matrix.platforms[name]) for name in owners[0].platforms)
            causes[file] = f"is in the suite {owners[0].name}, which no platform can run: it {next(unmet, 'has none')}"
        else:
            why = "pytest is kept from it, by the suite's `args`, its own settings or a conftest"
            why = (
                "pytest finds no test in it; if it is a program, list it under `scripts`"
                if file in collection.opened
                else why
            )
            why = "all its tests are deselected" if file in deselected else why
            causes[file] = f"is in the suite {some(each.name for each in owners)}, but {why}"
    return causes


def of_files(files: Sequence[str], causes: Mapping[str, str]) -> Iterator[Finding]:
    namesakes = defaultdict(list)
    for file in files:
        namesakes[posixpath.basename(file)].append(file)
    for file, cause in causes.items():
        yield Finding.of(Kind.UNREACHED, file, cause)
    for name, paths in namesakes.items():
        if len(paths) > 1:
            hidden = [each for each in paths if each in causes]
            message = f"is the name of {some(paths, 20)}"
            message += f"; a search by name would not show that {some(hidden)} never runs" * (
                0 < len(hidden) < len(paths)
            )
            yield Finding.of(Kind.BASENAME_COLLISION, name, message)


def declared(matrix: Matrix) -> Iterator[tuple[str, Declaration]]:
    tables: list[tuple[str, Sequence[Declaration]]] = [("gaps", matrix.gaps), ("tolerances", matrix.tolerances)]
    tables += [(f"suites.{name}.exclude", suite.exclusions) for name, suite in matrix.suites.items()]
    for table, own in (*tables, ("audit.exclude", matrix.auditing.exclusions)):
        yield from ((f"{table}[{index}]", each) for index, each in enumerate(own))


def dangling(
    matrix: Matrix, python_files: Sequence[str], collection: Collection, ran: Iterable[str]
) -> Iterator[Finding]:
    """A declaration that a rename has left behind no longer covers the test, and nobody is told."""
    files = {*python_files, *collection.opened, *(path for suite in matrix.suites.values() for path in suite.paths)}
    by_file = defaultdict(list)
    for test in (*collection.tests, *collection.deselected, *ran):
        by_file[file_of(test)].append(test)
    closed = Selector(collection.closed)
    for where, declaration in declared(matrix):
        if not any(holds(declaration, each) for each in matrix.platforms.values()):
            yield Finding.of(
                Kind.DANGLING, where, f"is for {some(declaration.platforms)}, which no platform is", severity="warning"
            )
        for pattern in declaration.tests:
            path = file_of(pattern)
            own = [path] if os.path.exists(matrix.root / path) else [each for each in files if matches([path], each)]
            tests = [test for file in own for test in by_file[file]]
            known = all(file in collection.opened and not closed.touches(file) for file in own)
            if not own:
                yield Finding.of(Kind.DANGLING, pattern, f"matches no file, in {where}{suggestion(matrix.root, path)}")
            elif pattern != path and known and not any(matches([pattern], test) for test in tests):
                close = nearest(pattern, tests)
                hint = f"; did you mean {close!r}?" if close else ""
                yield Finding.of(Kind.DANGLING, pattern, f"matches no test, in {where}{hint}")
