"""What the summary expects to find, and what it says when that is missing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Result, Source
from ..model.targets import emulated_name
from ..model.text import some, unknown
from ..results.attempts import LeftOut, partial
from ..results.ci_plan import CiPlan


@dataclass(frozen=True)
class Expectation:
    """Some sessions that must have a result, as `--expect`, a CI plan or nox asks."""

    sessions: tuple[str, ...] = ()
    whole: bool = False  # a partial run does not meet it
    tier: str = ""  # a run of just this tier counts as whole
    since: str = ""  # a result must have started after this
    by: str = ""  # the file of the CI plan, if that is what expects them


def with_plans(
    given: Expectation, plans: Mapping[str, CiPlan], source: Source
) -> tuple[list[Expectation], list[LeftOut]]:
    """Return all that is expected, and the plans that are not used. `plans` are by path."""
    expectations, unused = [given], []
    for path, plan in plans.items():
        # The job that made it may have had no git, or may have written a tracked file such as _version.py.
        may_be_current = plan.source.commit in (None, source.commit) or source.commit is None
        if given.whole and given.sessions:
            unused.append(LeftOut(path, "a plan, and --expect takes its place"))
        elif may_be_current:
            sessions = tuple(dict.fromkeys(job.session for job in plan.jobs))
            expectations.append(Expectation(sessions, whole=True, tier=plan.tier or given.tier, by=path))
        else:
            unused.append(LeftOut(path, f"a plan for {plan.source}, which is not this source"))
    return expectations, unused


def unmet(
    expectation: Expectation, counted: Mapping[str, Sequence[Result]], left_out: Sequence[LeftOut], known: Sequence[str]
) -> Iterator[Finding]:
    """Yield a finding for each session that lacks the result it should have. `counted` is by session."""
    by = f" by {expectation.by}" if expectation.by else ""
    for session in expectation.sessions:
        runs = [run for run in counted.get(session, ()) if run.started >= expectation.since]
        if not runs:
            message = f"was expected{by}, but {_why_absent(session, counted, left_out, known)}"
            yield Finding.of(Kind.MISSING_RESULT, session, message)
        elif expectation.whole and all(partial(run, expectation.tier) for run in runs):
            filters = dict.fromkeys(each for run in runs for each in partial(run, expectation.tier))
            yield Finding.of(Kind.MISSING_RESULT, session, f"was expected whole, but ran with {some(filters)}")


def _why_absent(
    session: str, counted: Mapping[str, Sequence[Result]], left_out: Sequence[LeftOut], known: Sequence[str]
) -> str:
    if session in counted:
        return "its result is from before this invocation of nox"
    for entry in reversed(left_out):
        if entry.result and entry.result.session == session:
            return f"its result is {entry.why}"
    if emulated_name(session) in counted:
        return f"it was only emulated, by {emulated_name(session)}"
    if known and session not in known:
        return f"it is an {unknown('session', session, known)}"
    return "it has no result"
