"""Asking pytest which tests the suites have, on a machine that need not have the platforms' devices.

All collecting is done in the environment of one platform, the "host". To collect "as on" another platform, pytest gets
that platform's environment variables and exclusions, and its emulation if that can run here.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..config import Matrix, Platform, Suite
from ..envs.venv import Venv
from ..hardware import detect
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.ids import Selector, scope_of
from ..model.needs import Need
from ..model.results import Outcome, Result
from ..model.targets import BUILT_IN
from ..model.text import first_few, first_line
from ..output.progress import Progress
from ..runner import session
from ..runner.request import Request
from . import dangling, reach
from .reach import Collection
from .source_audit import Audit

# A session with one of these findings has still reported all the tests that it collected.
_HARMLESS_KINDS = (Kind.NOTHING_RAN, Kind.EMPTY_SUITE, Kind.EXIT_CRASH, Kind.DANGLING)


def collect(
    matrix: Matrix, audit: Audit, ran_on_devices: set[str], python: str, envs: Venv | None, progress: Progress
) -> tuple[Collection, list[Finding]]:
    """Collect the pytest suites. Return what they have, and findings for what could not be collected.

    Every suite is collected once. It is collected again, as on the next platform, only if the audit would still
    report one of its files or tests.
    """
    host = _host_platform(matrix)
    request = Request(platform=host, command=(), python=python, unpinned=True)
    if envs and any(suite.kind == "pytest" for suite in matrix.suites.values()):
        request = _with_environment(matrix, request, envs, progress)

    collection = Collection()
    findings: list[Finding] = []
    # The host comes first, then the emulated platforms, then the rest.
    platforms = sorted(matrix.platforms.values(), key=lambda platform: (platform is not host, not platform.emulates))
    for platform in platforms:
        unaccounted = _unaccounted_ids(matrix, audit, collection, ran_on_devices)
        suites = _suites_to_collect(matrix, platform, collection, unaccounted)
        if suites:
            progress.say(f"collecting {first_few(suite.name for suite in suites)} as on {platform.name}")
            findings += _collect_as_on(matrix, platform, suites, request, progress, collection)
    return collection, findings


def _host_platform(matrix: Matrix) -> Platform:
    """Return the cpu platform. If the matrix has none, return a new one that installs only pytest."""
    platforms = list(matrix.platforms.values())
    for platform in platforms:
        if platform.targets[0].kind == "cpu":
            return platform
    return replace(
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


def _with_environment(matrix: Matrix, request: Request, envs: Venv, progress: Progress) -> Request:
    """Build the environment of the request's platform, and return a request that uses it as it is."""
    venv = replace(envs, path=envs.path / request.platform.name)
    for finding in session.install(matrix, replace(request, venv=venv), progress):
        if finding.status:
            raise KernelmatrixError(finding.kind, finding.subject, finding.message)
    return replace(request, venv=replace(venv, reuse="as_it_is"))


def _unaccounted_ids(matrix: Matrix, audit: Audit, collection: Collection, ran_on_devices: set[str]) -> list[str]:
    """Return the files and tests that the audit would report if it collected nothing more."""
    ids = list(reach.unreached_files(matrix, audit.test_files, collection, ran_on_devices))
    ids += collection.always_deselected
    for finding in dangling.check_declarations(matrix, audit.python_files, collection, ran_on_devices):
        if "::" in finding.subject:
            ids.append(finding.subject)
    return ids


def _suites_to_collect(
    matrix: Matrix, platform: Platform, collection: Collection, unaccounted: Sequence[str]
) -> list[Suite]:
    """Return the platform's pytest suites that are not collected yet, or that contain an id in `unaccounted`."""
    suites = []
    for suite in matrix.suites.values():
        if suite.kind != "pytest" or not suite.paths or platform not in reach.capable_platforms(matrix, suite):
            continue
        paths = Selector(suite.paths)
        if suite.name not in collection.suites or any(paths.covers(test_id) for test_id in unaccounted):
            suites.append(suite)
    return suites


def _collect_as_on(
    matrix: Matrix,
    platform: Platform,
    suites: Sequence[Suite],
    request: Request,
    progress: Progress,
    collection: Collection,
) -> Iterator[Finding]:
    """Collect the suites in the request's environment, and add them to `collection`. Report what went wrong."""
    relaxed_suites = {suite.name: _relax_suite(suite, platform) for suite in suites}
    request = replace(request, platform=_runnable_here(platform), collect_only=True)
    with tempfile.TemporaryDirectory(prefix="kernelmatrix-") as scratch:
        narrowed = replace(matrix, suites=relaxed_suites, results=Path(scratch), floors=(), gaps=(), upstreams={})
        result, suite_states = session.collect(narrowed, request, progress)
    if any(finding.kind is Kind.INTERRUPTED for finding in result.findings):
        raise KernelmatrixError(Kind.INTERRUPTED, "audit", "was interrupted")

    collection.suites.update(relaxed_suites)
    for state in suite_states:
        collection.opened.update(state.opened)
        collection.deselected.update(state.deselected)
    yield from _record_tests(result, collection)

    errors = [finding for finding in result.findings if finding.status and finding.kind not in _HARMLESS_KINDS]
    if errors and not suite_states:
        for suite in suites:
            collection.failed_to_open.update(suite.paths)
    for error in errors:
        message = f"what it collects is unknown: {error.subject} {error.message}"
        yield Finding.of(Kind.UNCHECKED, platform.name, message)


def _record_tests(result: Result, collection: Collection) -> Iterator[Finding]:
    """Add a result's tests to `collection`, and report the files that could not be imported."""
    for test in result.tests:
        if "::" in test.id and test.outcome in (Outcome.NOT_RUN, Outcome.UNSUPPORTED):
            collection.tests.add(test.id)
        elif not test.reason.startswith("excluded: "):  # model/declared.py writes this prefix
            scope = scope_of(test.id)
            collection.failed_to_open.add(scope)
            if test.outcome.fails:
                is_conftest = scope != test.id
                message = f"counts as reached, though it cannot be imported here: {first_line(test.reason)}"
                yield Finding.of(Kind.NOT_COLLECTED, test.id, message, severity="warning" if is_conftest else "note")


def _runnable_here(platform: Platform) -> Platform:
    """Return the platform itself if it is a cpu platform, or an emulated one that can run here.

    Otherwise return a copy that targets the cpu, and keeps the platform's environment variables.
    """
    if platform.targets[0].kind == "cpu" or (platform.emulates and detect.can_run(platform)):
        return platform
    return replace(platform, targets=(BUILT_IN["cpu"],), env=platform.test_env, emulates=None)


def _relax_suite(suite: Suite, platform: Platform) -> Suite:
    """Return a copy of the suite that has no requirements, and is collected in one process.

    It keeps only the exclusions that apply to all of the platform's targets.
    """
    exclusions = []
    for exclusion in suite.exclusions:
        if all(exclusion.applies_to(platform.native.name, target) for target in platform.targets):
            exclusions.append(replace(exclusion, platforms=()))
    return replace(
        suite,
        need=Need(),
        exclusions=tuple(exclusions),
        workers=0,
        isolate="none",
        preload=(),
        retries=0,
        forbidden=(),
    )
