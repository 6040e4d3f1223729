"""The sessions that the summary expects, and the findings for those that have no result.

A run is "whole" if no option, such as `-k`, narrowed it. A CI plan is the list of jobs that `kernelmatrix matrix`
saves.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import CHANGED_FILTER, Result, Source
from ..model.targets import emulated_name
from ..model.text import first_few, unknown_name
from ..results.attempts import LeftOut, narrowing_options
from ..results.ci_plan import CiPlan


@dataclass(frozen=True)
class Expectation:
    """Sessions that must have a result. They come from `--expect`, from a CI plan or from nox."""

    sessions: tuple[str, ...] = ()
    whole: bool = False  # if true, a partial run is not enough
    tier: str = ""  # a run of only this tier counts as whole
    changed: bool = False  # so does a run of only the tests that `--changed` chose
    since: str = ""  # a result must have started after this time
    plan_path: str = ""  # set if a CI plan expects the sessions

    def unwanted_filters(self, run: Result) -> list[str]:
        """Return the options that keep a run from counting as whole."""
        return [
            option for option in narrowing_options(run, self.tier) if not (self.changed and option == CHANGED_FILTER)
        ]

    @property
    def overrides_plans(self) -> bool:
        """Whether the user named sessions with `--expect`, which takes the place of any CI plan."""
        return self.whole and bool(self.sessions)


def with_plans(
    requested: Expectation, plans: Mapping[str, CiPlan], source: Source
) -> tuple[list[Expectation], list[LeftOut]]:
    """Return all expectations, and the CI plans that are not used. The keys of `plans` are their paths.

    The expectations are `requested`, and one for each plan that is used.
    """
    expectations = [requested]
    unused = []
    for path, plan in plans.items():
        # Compare only the commits. The plan's job may have had no git, or written a tracked file such as _version.py.
        may_be_current = plan.source.commit in (None, source.commit) or source.commit is None
        if requested.overrides_plans:
            unused.append(LeftOut(path, "a plan, and --expect takes its place"))
        elif may_be_current:
            sessions = tuple(dict.fromkeys(job.session for job in plan.jobs))
            tier, changed = plan.tier or requested.tier, plan.changed or requested.changed
            expectations.append(Expectation(sessions, whole=True, tier=tier, changed=changed, plan_path=path))
        else:
            unused.append(LeftOut(path, f"a plan for {plan.source}, which is not this source"))
    return expectations, unused


def missing_results(
    expectation: Expectation,
    counted: Mapping[str, Sequence[Result]],
    left_out: Sequence[LeftOut],
    known_sessions: Sequence[str],
) -> Iterator[Finding]:
    """Yield a finding for each expected session that has no suitable result. `counted` is {session: runs}."""
    expected = "was expected"
    if expectation.plan_path:
        expected += f" by {expectation.plan_path}"
    for session in expectation.sessions:
        runs = [run for run in counted.get(session, ()) if run.started >= expectation.since]
        filters_by_run = [expectation.unwanted_filters(run) for run in runs]
        if not runs:
            reason = _why_missing(session, counted, left_out, known_sessions)
            yield Finding.of(Kind.MISSING_RESULT, session, f"{expected}, but {reason}")
        elif expectation.whole and all(filters_by_run):
            filters = dict.fromkeys(chain.from_iterable(filters_by_run))
            yield Finding.of(Kind.MISSING_RESULT, session, f"was expected whole, but ran with {first_few(filters)}")


def _why_missing(
    session: str, counted: Mapping[str, Sequence[Result]], left_out: Sequence[LeftOut], known_sessions: Sequence[str]
) -> str:
    if session in counted:
        return "its result is from before this invocation of nox"
    for entry in reversed(left_out):
        if entry.result and entry.result.session == session:
            return f"its result is {entry.why}"
    if emulated_name(session) in counted:
        return f"it was only emulated, by {emulated_name(session)}"
    if known_sessions and session not in known_sessions:
        return f"it is an {unknown_name('session', session, known_sessions)}"
    return "it has no result"
