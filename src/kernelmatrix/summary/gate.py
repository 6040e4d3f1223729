"""Judging the results of many sessions as one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..benchmarks import floors
from ..compare.compare_runs import Comparison
from ..config import Matrix
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Result, Source, nothing_ran
from ..model.status import Status
from ..results import attempts, changes
from ..results.attempts import LeftOut, partial
from ..results.changes import Change
from ..results.ci_plan import CiPlan
from .expectations import Expectation, unmet


@dataclass(frozen=True)
class Summary:
    status: Status
    source: Source
    counted: tuple[Result, ...]
    left_out: tuple[LeftOut, ...]
    no_result: tuple[str, ...]  # the sessions that nothing counted speaks for
    findings: tuple[Finding, ...]  # the summary's own; each result has its own as well
    comparison: Comparison | None = None  # with a baseline
    baselined: tuple[str, ...] = ()  # the runs whose tests the baseline has
    changes: tuple[Change, ...] = ()  # in those

    def all_findings(self) -> Iterator[Finding]:
        for result in self.counted:
            yield from (finding.within(result.name) for finding in result.findings)
        yield from self.findings

    def adding(self, *findings: Finding) -> Summary:
        """Return this summary with more findings, and the status that they give it."""
        status = Status.worst([self.status, *(finding.status for finding in findings)])
        return replace(self, status=status, findings=(*self.findings, *findings))


def summarise(
    results: Sequence[Result],
    left_out: Iterable[LeftOut],
    expectations: Sequence[Expectation],
    platforms: Sequence[str],
    source: Source,
    *,
    source_is_inferred: bool,
) -> Summary:
    """Judge the results. Each of them is counted or left out with a reason; `left_out` has those that already are."""
    expected = dict.fromkeys(session for expectation in expectations for session in expectation.sessions)
    left_out = list(left_out)
    current: list[Result] = []
    findings: list[Finding] = []
    for result in results:
        if why := _why_stale(result, source, expectations):
            left_out.append(LeftOut.of(result, why))
            findings += _doubts(result, source, source_is_inferred=source_is_inferred)
        else:
            current.append(result)
    runs, replaced = attempts.resolve(current)
    left_out += replaced

    counted: dict[str, list[Result]] = defaultdict(list)
    for run in map(_judged_again, runs):
        unasked = expected and run.session not in expected and run.evidence != "foreign"
        # A failure on this very source counts whoever asked. A try on a machine without the device does not.
        if unasked and run.exit_status is not Status.PASSED and not run.has_failure:
            left_out.append(LeftOut.of(run, "not asked for"))
        else:
            counted[run.session].append(run)
    for expectation in expectations:
        findings += unmet(expectation, counted, left_out, platforms)
    order = {name: index for index, name in enumerate(platforms)}
    in_order = [run for name in sorted(counted, key=lambda name: order.get(name, len(order))) for run in counted[name]]
    if not expected and not _has_a_current_result(in_order, left_out):
        findings.append(Finding.of(Kind.MISSING_RESULT, "summary", "there are no current results"))
    summary = Summary(
        status=Status.worst(run.exit_status for run in in_order),
        source=source,
        counted=tuple(in_order),
        left_out=tuple(left_out),
        no_result=tuple(name for name in dict.fromkeys((*platforms, *expected)) if name not in counted),
        findings=(),
    )
    return summary.adding(*dict.fromkeys(findings))


def _why_stale(result: Result, source: Source, expectations: Sequence[Expectation]) -> str:
    if result.evidence == "foreign":
        return ""
    if result.source != source:
        return f"stale: it ran on {result.source}"
    too_old = any(result.session in each.sessions and result.started < each.since for each in expectations)
    if too_old and not result.has_failure:  # only a new attempt at the same work takes a failure back
        return "stale: it is from before this invocation of nox"
    return ""


def _doubts(stale: Result, source: Source, *, source_is_inferred: bool) -> Iterator[Finding]:
    """Yield a finding for a failure that is set aside, though it may be of this very source."""
    if not stale.has_failure:
        return
    if not stale.source.commit:
        advice = "run it where git works"
    elif source_is_inferred and stale.source.commit == source.commit:  # a job has written a tracked file
        advice = "only a checkout can tell"
    else:
        return
    message = f"{', '.join(stale.paths)} failed on {stale.source}, which may be this one; {advice}"
    yield Finding.of(Kind.MISSING_RESULT, stale.session, message)


def _judged_again(run: Result) -> Result:
    status = run.status
    if not status and (holes := tuple(nothing_ran(run.session, run.tests))):
        return replace(run, exit_status=Status.INCOMPLETE, findings=(*run.findings, *holes))
    return replace(run, exit_status=status)


def _has_a_current_result(counted: Sequence[Result], left_out: Sequence[LeftOut]) -> bool:
    """Another tool's file has no source, so it would stay current when all of ours had gone stale."""
    had_ours = any(entry.result and entry.result.evidence != "foreign" for entry in left_out)
    return any(run.evidence != "foreign" or not had_ours for run in counted)


def newest_source(results: Sequence[Result], plans: Iterable[CiPlan]) -> Source:
    """Return the source to go by when there is no checkout: that of the newest result or plan that knows its own."""
    dated = [(result.started, result.source) for result in results if result.source.commit]
    commit = max(dated, key=lambda pair: pair[0])[1].commit if dated else None
    dated += [(plan.made, plan.source) for plan in plans if dated and plan.source.commit not in (None, commit)]
    return max(dated, key=lambda pair: pair[0])[1] if dated else Source()


def with_floors(summary: Summary, matrix: Matrix) -> Summary:
    """No shard can tell that a figure is missing, or hold it against another shard's."""
    found: dict[Finding, None] = {}
    for result in summary.counted:
        if not result.shard or result.session not in matrix.platforms:
            continue
        for target in matrix.platforms[result.session].targets:
            if target.name in result.target.split(" and "):
                held = floors.in_force(matrix, result.session, target, result.tier)
                broken = floors.judge(held, result, whole=not result.filters)
                found |= {finding.within(result.name): None for finding in broken if finding not in result.findings}
    return summary.adding(*found)


def with_baseline(summary: Summary, baseline: Sequence[Result], comparison: Comparison) -> Summary:
    """An old failure is still a failure. The baseline only says which are new."""
    before: dict[str, list[Result]] = defaultdict(list)
    for run in attempts.newest([result for result in baseline if result.tests]):
        before[run.session].append(run)
    compared = [run for run in summary.counted if run.session in before]
    found: list[Change] = []
    for run in compared:
        old = _counterpart(run, before)
        whole = not partial(run, old.tier) and not any(map(_leaves_a_hole, run.findings))
        found += (change for change in changes.between(old, run) if whole or change.new)
    lost = (change.finding("warning") for change in found if change.kind in ("newly_skipped", "vanished"))
    summary = summary.adding(*comparison.findings, *lost)
    return replace(summary, comparison=comparison, baselined=tuple(run.name for run in compared), changes=tuple(found))


def _counterpart(run: Result, baseline: Mapping[str, Sequence[Result]]) -> Result:
    """Return the baseline's run of this session that is most like this one."""
    return max(
        reversed(baseline[run.session]),
        key=lambda old: (old.target == run.target, partial(old) == partial(run), old.python == run.python),
    )


def _leaves_a_hole(finding: Finding) -> bool:
    return finding.status > Status.FAILED and finding.kind not in (Kind.NOTHING_RAN, Kind.EMPTY_SUITE)
