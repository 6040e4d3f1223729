"""Finding the test files that no suite reaches.

A suite "reaches" a file if pytest really collects a test from it, or if the suite runs it as a script. Files are
compared by their full paths, and not by their names.
"""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..config import Matrix, Platform, Suite
from ..model.declared import Declaration
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.ids import Selector, file_of
from ..model.needs import Need
from ..model.text import first_few

_MAX_PATHS_SHOWN = 20


@dataclass
class Collection:
    """What pytest found in the suites, on all the platforms that have been collected so far."""

    suites: set[str] = field(default_factory=set)
    opened: set[str] = field(default_factory=set)  # the files in which pytest looked for tests
    tests: set[str] = field(default_factory=set)
    deselected: set[str] = field(default_factory=set)  # in at least one suite
    failed_to_open: set[str] = field(
        default_factory=set
    )  # the files and folders that pytest tried to open, and could not

    @property
    def always_deselected(self) -> set[str]:
        return self.deselected - self.tests


def capable_platforms(matrix: Matrix, suite: Suite) -> list[Platform]:
    """Return those of a suite's platforms that can meet its requirements."""
    platforms = [matrix.platforms[name] for name in suite.platforms]
    return [platform for platform in platforms if not _unmet_requirement(matrix, suite, platform)]


def _unmet_requirement(matrix: Matrix, suite: Suite, platform: Platform) -> str | None:
    """Return why none of the platform's targets can run the suite, or None if one can.

    The number of devices and the installed packages are not checked.
    """
    need = Need(suite.need.names)
    reasons = [
        need.why_unmet(target, devices=1, vocabulary=matrix.vocabulary, installed=lambda _: True)
        for target in platform.targets
    ]
    if all(reasons):
        return reasons[0]
    return None


def applies_to(declaration: Declaration, platform: Platform) -> bool:
    """Return whether a declaration applies to at least one of the platform's targets."""
    return any(declaration.applies_to(platform.native.name, target) for target in platform.targets)


def is_excused(matrix: Matrix, test_id: str) -> bool:
    """Return whether a test or a file is in `audit.exclude`, or a suite excludes it on all the suite's platforms."""
    if any(_is_excluded_everywhere(matrix, suite, test_id) for suite in matrix.suites.values()):
        return True
    return any(exclusion.covers(test_id) for exclusion in matrix.audit_settings.exclusions)


def _is_excluded_everywhere(matrix: Matrix, suite: Suite, test_id: str) -> bool:
    exclusions = [exclusion for exclusion in suite.exclusions if exclusion.covers(test_id)]
    if not exclusions:
        return False
    for name in suite.platforms:
        if not any(applies_to(exclusion, matrix.platforms[name]) for exclusion in exclusions):
            return False
    return True


def unreached_files(
    matrix: Matrix, test_files: Sequence[str], collection: Collection, ran_on_devices: Iterable[str]
) -> dict[str, str]:
    """Return {file: cause} for the test files that no suite reaches.

    A file whose tests ran on a device counts as reached, even if it was not collected here. A conftest may hide it on
    a machine without the device.
    """
    reached = {file_of(test_id) for test_id in (*collection.tests, *ran_on_devices)}
    for suite in matrix.suites.values():
        if suite.kind == "scripts" and capable_platforms(matrix, suite):
            reached.update(suite.paths)

    failed_to_open = Selector(collection.failed_to_open)
    deselected_files = {file_of(test_id) for test_id in collection.deselected}
    suite_paths = [(suite, Selector(suite.paths)) for suite in matrix.suites.values()]
    causes = {}
    for file in test_files:
        if file in reached or failed_to_open.touches(file) or is_excused(matrix, file):
            continue
        suites = [suite for suite, paths in suite_paths if paths.covers(file)]
        causes[file] = _why_unreached(
            matrix, suites, opened=file in collection.opened, deselected=file in deselected_files
        )
    return causes


def _why_unreached(matrix: Matrix, suites: Sequence[Suite], *, opened: bool, deselected: bool) -> str:
    """Explain why a file is not reached. `suites` are those whose paths include it."""
    if not suites:
        return "is in no suite; add it to one, or to `audit.exclude` with a reason"

    if not any(capable_platforms(matrix, suite) for suite in suites):
        suite = suites[0]
        reason: str | None = "has none"
        if suite.platforms:
            reason = _unmet_requirement(matrix, suite, matrix.platforms[suite.platforms[0]])
        return f"is in the suite {suite.name}, which no platform can run: it {reason}"

    if deselected:
        reason = "all its tests are deselected"
    elif opened:
        reason = "pytest finds no test in it; if it is a program, list it under `scripts`"
    else:
        reason = "pytest is kept from it, by the suite's `args`, its own settings or a conftest"
    return f"is in the suite {first_few(suite.name for suite in suites)}, but {reason}"


def report_files(test_files: Sequence[str], unreached: Mapping[str, str]) -> Iterator[Finding]:
    """Report the unreached files, and then the file names that are used in several folders."""
    for file, cause in unreached.items():
        yield Finding.of(Kind.UNREACHED, file, cause)

    paths_by_name = defaultdict(list)
    for file in test_files:
        paths_by_name[posixpath.basename(file)].append(file)
    for name, paths in paths_by_name.items():
        if len(paths) == 1:
            continue
        message = f"is the name of {first_few(paths, _MAX_PATHS_SHOWN)}"
        unreached_paths = [path for path in paths if path in unreached]
        if 0 < len(unreached_paths) < len(paths):
            message += f"; a search by name would not show that {first_few(unreached_paths)} never runs"
        yield Finding.of(Kind.BASENAME_COLLISION, name, message)
