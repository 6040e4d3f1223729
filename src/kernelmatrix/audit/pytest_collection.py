"""Asking pytest what a platform's suites hold, on a machine that need not have its device."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ..config import Matrix, Platform, Suite
from ..hardware import detect
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.ids import scope_of
from ..model.needs import Need
from ..model.results import Outcome
from ..model.targets import BUILT_IN
from ..model.text import first_line
from ..output.progress import Progress
from ..runner import session
from ..runner.request import Request
from .reach import Collection


def collect(
    matrix: Matrix, platform: Platform, suites: Iterable[Suite], request: Request, progress: Progress, into: Collection
) -> Iterator[Finding]:
    """In the request's environment. Says what could not be collected."""
    own = {each.name: _opened_up(each, platform) for each in suites}
    if platform.targets[0].kind != "cpu" and not (platform.emulates and detect.can_run(platform)):
        platform = replace(platform, targets=(BUILT_IN["cpu"],), env=platform.test_env, emulates=None)
    with tempfile.TemporaryDirectory(prefix="kernelmatrix-") as scratch:
        narrowed = replace(matrix, suites=own, results=Path(scratch), floors=(), gaps=(), upstreams={})
        result, pages = session.collect(narrowed, replace(request, platform=platform, collect_only=True), progress)
    if any(each.kind is Kind.INTERRUPTED for each in result.findings):
        raise KernelmatrixError(Kind.INTERRUPTED, "audit", "was interrupted")
    into.suites.update(own)
    for page in pages:
        into.opened.update(page.opened)
        into.deselected.update(page.deselected)
    for test in result.tests:
        if "::" in test.id and test.outcome in (Outcome.NOT_RUN, Outcome.UNSUPPORTED):
            into.tests.add(test.id)
        elif not test.reason.startswith("excluded: "):
            into.closed.add(scope_of(test.id))
            if test.outcome.fails:
                message = f"counts as reached, though it cannot be imported here: {first_line(test.reason)}"
                yield Finding.of(
                    Kind.NOT_COLLECTED, test.id, message, severity="note" if scope_of(test.id) == test.id else "warning"
                )
    for each in result.findings:
        if each.status and each.kind not in (Kind.NOTHING_RAN, Kind.EMPTY_SUITE, Kind.EXIT_CRASH):
            into.closed.update(path for suite in own.values() if not pages for path in suite.paths)
            yield Finding.of(
                Kind.UNCHECKED, platform.name, f"what it collects is unknown: {each.subject} {each.message}"
            )


def _opened_up(suite: Suite, platform: Platform) -> Suite:
    """Whatever this machine lacks, in one process."""
    exclusions = (
        each for each in suite.exclusions if all(each.holds_on(platform.native.name, t) for t in platform.targets)
    )
    return replace(
        suite,
        need=Need(),
        exclusions=tuple(replace(each, platforms=()) for each in exclusions),
        workers=0,
        isolate="none",
        preload=(),
        retries=0,
        forbidden=(),
    )
