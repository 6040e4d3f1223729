"""Which results stand, and which a later attempt at the same work has replaced."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..model.ids import Selector, scope_of
from ..model.results import Outcome, Result, TestResult
from ..model.status import Status
from ..model.targets import KEY_PACKAGES
from ..shards import merge_shards

# pytest's options that change how a run is reported or when it stops, and not what a test does.
_REPORTING_OPTIONS = re.compile(
    r"(?<!\S)(-[vqxls]+|-r\w+|--verbose|--quiet|--exitfirst|--showlocals"
    r"|'?--(maxfail|tb|color|durations|junit-?xml|basetemp|cov-report|html|log-file)[= ]('[^']*'|\S+))(?!\S)"
)


@dataclass(frozen=True)
class LeftOut:
    """A file or a folder that the summary found and does not count."""

    path: str
    why: str
    result: Result | None = None

    @classmethod
    def of(cls, result: Result, why: str) -> LeftOut:
        return cls(", ".join(result.paths), why, result)

    @property
    def verdict(self) -> str:
        """How that run ended, if this is a run."""
        return self.result.status.label if self.result else ""


class _Attempt:
    """One run of a session: a single result, or several shards that have been joined."""

    def __init__(self, result: Result, parts: Sequence[Result] = ()) -> None:
        self.result = result
        self.parts = parts or [result]
        self.began = min(part.started for part in self.parts)
        self.last_began = max(part.started for part in self.parts)
        self.split = result.shard.count if result.shard else 0
        self.suites = {each for each in result.filters if each.startswith(("--suite ", "--variant "))}
        self.python = result.python.rpartition(".")[0]

    @cached_property
    def options(self) -> str:
        """The options for pytest that may change what a test does."""
        return _without_reporting(self.result.pytest_options)

    @cached_property
    def traits(self) -> frozenset[str]:
        """What makes this work differ from other work of its session, in words."""
        result = self.result
        traits = [result.target, f"Python {self.python}", *result.filters, self.options]
        traits += (f"{name} {result.versions.get(name)}" for name in result.pins)
        traits += (f"{name} {result.versions[name]}" for name in KEY_PACKAGES if name in result.versions)
        if result.tier:
            traits.append(f"--tier {result.tier}")
        return frozenset(filter(None, traits))

    @cached_property
    def _got_to_tests(self) -> bool:
        return self.result.status <= Status.FAILED or any(test.outcome.ran for test in self.result.tests)

    def replaces(self, earlier: _Attempt) -> bool:
        """Whether this is a new attempt at the same work. It must have tried again all that failed."""
        if self.began <= earlier.last_began or not self._has_work_of(earlier):
            return False
        if not earlier.result.has_failure:
            return True
        if self.result.status > Status.FAILED:
            return False
        # A failure that is no test's, such as a teardown's or a floor's, may have come from any test that ran.
        by_finding = any(finding.status is Status.FAILED for finding in earlier.result.findings)
        suspects = (test for test in earlier.result.tests if test.outcome.fails or (by_finding and _was_checked(test)))
        return all(self._checked[test.suite, test.variant].touches(scope_of(test.id)) for test in suspects)

    @cached_property
    def _checked(self) -> dict[tuple[str, str], Selector]:
        """The tests that got a verdict, by suite and variant."""
        ids = defaultdict(list)
        for test in filter(_was_checked, self.result.tests):
            ids[test.suite, test.variant].append(test.id)
        return defaultdict(lambda: Selector(()), {suite: Selector(own) for suite, own in ids.items()})

    def _has_work_of(self, earlier: _Attempt) -> bool:
        if earlier._got_to_tests:
            return self.traits == earlier.traits
        # It ended early, so only what it knew by then is compared. Wrong packages may be why it ended.
        old, new = earlier.result, self.result
        options = [word for word in old.pytest_options if word not in new.filters]  # it could not tell paths from these
        return (
            (earlier.suites, old.tier) == (self.suites, new.tier)
            and set(old.filters) <= set(new.filters)
            and _without_reporting(options) == self.options
            and old.target in ("", new.target)
            and earlier.python in ("", self.python)
            and (old.status is Status.WRONG_ENVIRONMENT or not old.python or old.pins == new.pins)
        )


def _without_reporting(options: Sequence[str]) -> str:
    return " ".join(_REPORTING_OPTIONS.sub("", shlex.join(options)).split())


def _was_checked(test: TestResult) -> bool:
    return test.outcome.fails or test.outcome in (Outcome.PASSED, Outcome.FLAKY)


def resolve(results: Iterable[Result]) -> tuple[list[Result], list[LeftOut]]:
    """Return the runs that stand, with their shards joined, and the results that do not. All are of one source."""
    by_session = defaultdict(list)
    for result in results:
        by_session[result.session].append(result)
    standing: list[Result] = []
    left_out: list[LeftOut] = []
    for _, own in sorted(by_session.items()):
        standing += _named(_runs(_without_copies(own, left_out), left_out))
    return standing, left_out


def newest(results: Sequence[Result]) -> list[Result]:
    """Return the runs that stand, of each session's last source. `results` are oldest first."""
    last_source = {result.session: result.source for result in results}
    return resolve(result for result in results if result.source == last_source[result.session])[0]


def _without_copies(results: Sequence[Result], left_out: list[LeftOut]) -> list[Result]:
    """A copy may also have been taken while its run was still going."""
    kept: dict[str, list[Result]] = defaultdict(list)  # by the time that it started
    for result in sorted(results, key=lambda result: (not result.finished, -len(result.tests))):
        if original := next((other for other in kept[result.started] if _is_copy(result, other)), None):
            left_out.append(LeftOut.of(result, f"a copy of {', '.join(original.paths)}"))
        else:
            kept[result.started].append(result)
    return [result for started in sorted(kept) for result in kept[started]]


def _is_copy(result: Result, other: Result) -> bool:
    if result.finished or (result.has_failure and not other.has_failure):
        return result == other
    same_job = _index(result) == _index(other) and result.target in ("", other.target)
    return same_job and set(result.filters) <= set(other.filters)


def _index(result: Result) -> int:
    return result.shard.index if result.shard else 0


def _runs(results: Sequence[Result], left_out: list[LeftOut]) -> list[_Attempt]:
    """Each job is replaced by its own reruns. Then a whole run may replace one that was split in another way."""
    jobs = defaultdict(list)
    for attempt in map(_Attempt, results):
        jobs[attempt.split, _index(attempt.result)].append(attempt)
    splits: dict[int, list[_Attempt]] = defaultdict(list)
    for (split, _), attempts in sorted(jobs.items()):
        splits[split] += _not_replaced(attempts, attempts, left_out)
    runs = splits.pop(0, [])
    for count, attempts in splits.items():
        runs += _joined(attempts, count, left_out)
    runs.sort(key=lambda run: run.began)
    return _not_replaced(runs, [run for run in runs if run.result.finished], left_out)


def _not_replaced(attempts: Sequence[_Attempt], rivals: Sequence[_Attempt], left_out: list[LeftOut]) -> list[_Attempt]:
    kept = []
    for attempt in attempts:
        if later := next((rival for rival in reversed(rivals) if rival.replaces(attempt)), None):
            left_out += _replaced(attempt, later)
        else:
            kept.append(attempt)
    return kept


def _replaced(attempt: _Attempt, later: _Attempt) -> list[LeftOut]:
    why = f"replaced by a later attempt, {', '.join(later.result.paths)}"
    return [LeftOut.of(part, why) for part in attempt.parts]


def _joined(jobs: Sequence[_Attempt], count: int, left_out: list[LeftOut]) -> Iterator[_Attempt]:
    """Sort shards into runs. A session may have been split in the same way on two targets, for example."""
    by_traits = defaultdict(list)
    for job in jobs:
        by_traits[job.traits].append(job)
    whole = [group for group in by_traits.values() if len({_index(job.result) for job in group}) == count]
    in_whole = dict.fromkeys(job for group in whole for job in group)
    rest = []
    for job in (job for job in jobs if job not in in_whole):
        # Running a shard again is how shards come to agree, after an unpinned package has moved between them.
        if later := next((other for other in in_whole if _is_passed_shard_run_again(job, other)), None):
            left_out += _replaced(job, later)
        else:
            rest.append(job)
    for group in (*whole, rest):
        for layer in _layers(group):
            parts = [job.result for job in layer]
            yield _Attempt(merge_shards.join(parts, count), parts)


def _is_passed_shard_run_again(job: _Attempt, later: _Attempt) -> bool:
    def work(attempt: _Attempt) -> object:
        result = attempt.result
        return _index(result), result.target, attempt.python, result.pins, result.filters, result.tier, attempt.options

    return not job.result.status and job.began < later.began and work(job) == work(later)


def _layers(jobs: Sequence[_Attempt]) -> list[list[_Attempt]]:
    """Deal shards out so that no layer has two with one index. The first layer has the oldest of each."""
    layers: dict[int, list[_Attempt]] = defaultdict(list)
    seen: dict[int, int] = defaultdict(int)
    for job in jobs:
        layers[seen[_index(job.result)]].append(job)
        seen[_index(job.result)] += 1
    return list(layers.values())


def _named(runs: Sequence[_Attempt]) -> Iterator[Result]:
    """Give each of a session's runs the traits that tell it from the others, or else its number."""
    if len(runs) == 1:
        yield runs[0].result
        return
    shared = frozenset.intersection(*(run.traits for run in runs))
    used = set()
    for number, run in enumerate(runs, 1):
        distinction = ", ".join(sorted(run.traits - shared)[:3]) if run.result.python else ""
        if not distinction or distinction in used:
            distinction = f"{distinction}, run {number}".removeprefix(", ")
        used.add(distinction)
        yield replace(run.result, distinction=distinction)


def partial(result: Result, tier: str = "") -> tuple[str, ...]:
    """What narrowed a run."""
    return (*result.filters, *([f"--tier {result.tier}"] if result.tier not in ("", tier) else []))
