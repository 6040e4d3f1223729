"""Checking a run's figures against the declared floors, and noticing a floor that has no figure."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..config.matrix import Floor, Labels, Matrix, Suite
from ..model.finding_kinds import Kind, Severity
from ..model.findings import Finding
from ..model.results import LABELS, Benchmark, Result, status_of
from ..model.targets import Target
from ..model.text import some
from ..model.units import RESOURCES

_TIMING_FIXTURE = re.compile(rb"""[(,]\s*bench(mark)?\s*[,:)]|["']bench(mark)?["']""")  # as a parameter, or by name


@dataclass(frozen=True)
class InForce:
    """A floor that holds in a run, and the suites outside the run's tier that its figure may come from."""

    floor: Floor
    likely_sources: tuple[str, ...]
    tier_omits_suites: bool


def in_force(matrix: Matrix, session: str, target: Target, tier: str) -> list[InForce]:
    """Return the floors of a session on this target. `tier` is empty for a run of every suite."""
    floors = matrix.floors_on(matrix.platforms[session].native.name, target)
    suites = (suite for suite in matrix.suites.values() if session in suite.platforms)
    omitted = [suite for suite in suites if floors and tier and tier not in suite.tiers]
    timing = {suite.name for suite in omitted if suite.kind == "pytest" and _mentions_timing(suite, matrix.root)}
    held = []
    for floor in floors:
        sources = (suite.name for suite in omitted if suite.name in timing or _may_give(suite, floor))
        held.append(InForce(floor, tuple(sources), bool(omitted)))
    return held


def _may_give(suite: Suite, floor: Floor) -> bool:
    if floor.metric in RESOURCES:  # any test may compile the kernel
        return True
    wanted = {floor.labels.names["op"], floor.of.names.get("op") if floor.of else None}
    for metric in suite.metrics:
        if metric.format != "pattern" or "(?P<op>" in metric.pattern:  # only its output can tell
            return True
        scripts = metric.scripts or suite.paths
        if any(metric.labels.names.get("op", Path(script).stem) in wanted for script in scripts):
            return True
    return False


def _mentions_timing(suite: Suite, root: Path) -> bool:
    """Whether a file of the suite, or a conftest above one, asks for a fixture that times things."""
    for path in map(root.joinpath, suite.paths):
        conftests = (folder / "conftest.py" for folder in path.parents if folder.is_relative_to(root))
        for file in (path, *path.rglob("*.py"), *conftests):
            with contextlib.suppress(OSError):
                if _TIMING_FIXTURE.search(file.read_bytes()):
                    return True
    return False


def judge(floors: Sequence[InForce], result: Result, *, whole: bool) -> Iterator[Finding]:
    """Yield the findings of each floor. A run of one tier is `whole`, if nothing else has narrowed it."""
    # A benchmark that was left out, or failed, explains its own absence. One that skipped may.
    explained = not whole or bool(status_of(result.tests, result.findings))
    all_ran = all(test.outcome.ran for test in result.tests)
    for held in floors:
        broken, holes = _against(held.floor, result.benchmarks)
        yield from broken
        if explained:
            continue
        severity: Severity = "error" if all_ran else "warning"
        remark = ""
        if held.likely_sources:
            severity, remark = "note", f"; it may come from {some(held.likely_sources)}, outside this tier"
        elif held.tier_omits_suites and not result.benchmarks:
            severity, remark = "note", "; this tier has no benchmarks"
        yield from (
            Finding.of(Kind.MISSING_METRIC, held.floor.where, hole + remark, severity=severity) for hole in holes
        )


def _against(floor: Floor, figures: Sequence[Benchmark]) -> tuple[list[Finding], list[str]]:
    """Return a finding for each figure that breaks the floor, and a sentence for each that is missing."""
    broken = []
    measured = {each.label: each for each in figures if each.metric == floor.metric}
    pairs = [(each, _other(floor.of, each, measured)) for each in measured.values() if _selects(floor.labels, each)]
    pairs = [(figure, other) for figure, other in pairs if other != figure.label]
    holes = [] if pairs else [f"has no {floor.metric} figure to hold"]
    for figure, other in pairs:
        value, said = figure.value, figure.shown
        if other is not None:
            if other not in measured or not measured[other].value:
                holes.append(f"there is no {floor.metric} of {other} to hold {figure.label} against")
                continue
            value /= measured[other].value
            said = f"{value:.2f} of {other}'s"
        if value < floor.bound if floor.at_least else value > floor.bound:
            bound = f"at {'least' if floor.at_least else 'most'} {floor.bound:g}{'' if floor.of else ' ' + figure.unit}"
            message = f"its {floor.metric} is {said}, and should be {bound}: {floor.reason}"
            broken.append(Finding.of(Kind.BROKEN_FLOOR, figure.label, message))
    return broken, holes


def _other(of: Labels | None, figure: Benchmark, measured: Mapping[str, Benchmark]) -> str | None:
    """The label of the figure that this one is held against."""
    if of is None:
        return None
    names = {key: of.names.get(key, getattr(figure, key)) for key in LABELS}
    wanted = replace(figure, op=names["op"], variant=names["variant"], impl=names["impl"])
    wanted = replace(wanted, params={**figure.params, **of.params})
    # Another operator seldom has the same variants.
    exact = wanted.label in measured or "variant" in of.names or wanted.op == figure.op
    return (wanted if exact else replace(wanted, variant="")).label


def _selects(labels: Labels, figure: Benchmark) -> bool:
    names = all(getattr(figure, key) == name for key, name in labels.names.items())
    return names and all(str(figure.params.get(key)) == str(value) for key, value in labels.params.items())
