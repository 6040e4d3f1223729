"""Choosing the results that count: copies and replaced attempts are left out, and shards are joined.

An attempt is one run of a session. A later attempt may replace it, as when a CI job is retried.
A source is the state of the checkout: a commit, and any changes to it.
A trait is something in which two runs of a session may differ, such as `Python 3.12`.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..model.results import Result
from ..shards import merge_shards
from .reruns import Attempt, shard_index

_MAX_TRAITS_IN_NAME = 3


@dataclass(frozen=True)
class LeftOut:
    """A file or a folder that the summary found and does not count."""

    path: str
    why: str
    result: Result | None = None

    @classmethod
    def from_result(cls, result: Result, why: str) -> LeftOut:
        return cls(", ".join(result.paths), why, result)

    @property
    def verdict(self) -> str:
        """The run's status, such as `passed`. It is an empty string if there is no result."""
        return self.result.status.label if self.result else ""


def resolve_attempts(results: Iterable[Result]) -> tuple[list[Result], list[LeftOut]]:
    """Return the runs that count, with their shards joined, and the results that are left out.

    All the results must have the same source.
    """
    by_session = defaultdict(list)
    for result in results:
        by_session[result.session].append(result)
    counted: list[Result] = []
    left_out: list[LeftOut] = []
    for session in sorted(by_session):
        originals = _without_copies(by_session[session], left_out)
        runs = _current_runs(originals, left_out)
        counted += _with_distinct_names(runs)
    return counted, left_out


def newest_runs(results: Sequence[Result]) -> list[Result]:
    """Return the runs that count for each session's last source. `results` must be oldest first."""
    last_source = {result.session: result.source for result in results}
    counted, _ = resolve_attempts(result for result in results if result.source == last_source[result.session])
    return counted


def narrowing_options(result: Result, tier: str = "") -> tuple[str, ...]:
    """Return the options that made a run partial, such as `--suite unit`.

    They include `--tier`, if the run has a tier other than the expected `tier`.
    """
    if result.tier in ("", tier):
        return result.filters
    return (*result.filters, f"--tier {result.tier}")


def _without_copies(results: Sequence[Result], left_out: list[LeftOut]) -> list[Result]:
    """Return the results that are not copies, oldest first. Of several copies, the most complete one is kept."""
    by_start: dict[str, list[Result]] = defaultdict(list)
    most_complete_first = sorted(results, key=lambda result: (not result.finished, -len(result.tests)))
    for result in most_complete_first:
        for original in by_start[result.started]:
            if _is_copy(result, original):
                left_out.append(LeftOut.from_result(result, f"a copy of {', '.join(original.paths)}"))
                break
        else:
            by_start[result.started].append(result)
    return [result for started in sorted(by_start) for result in by_start[started]]


def _is_copy(result: Result, original: Result) -> bool:
    """Return whether a result is a copy of another that started at the same time."""
    if result.finished or (result.has_failure and not original.has_failure):
        return result == original
    # A copy that was taken while its run was still going has only a part of what the original has.
    return (
        shard_index(result) == shard_index(original)
        and result.target in ("", original.target)
        and set(result.filters) <= set(original.filters)
    )


def _current_runs(results: Sequence[Result], left_out: list[LeftOut]) -> list[Attempt]:
    """Return the runs of one session that nothing has replaced.

    First each job is replaced by its own reruns. Then shards are joined, and a whole run may replace one that was split
    in another way.
    """
    by_job = defaultdict(list)
    for result in results:
        attempt = Attempt(result)
        by_job[attempt.shard_count, attempt.shard_index].append(attempt)

    by_shard_count: dict[int, list[Attempt]] = defaultdict(list)
    for (shard_count, _), attempts in sorted(by_job.items()):
        by_shard_count[shard_count] += _without_replaced(attempts, attempts, left_out)

    runs = by_shard_count.pop(0, [])  # the runs that were not split
    for shard_count, shards in by_shard_count.items():
        runs += _join_shards(shards, shard_count, left_out)
    runs.sort(key=lambda run: run.first_start)
    finished = [run for run in runs if run.result.finished]
    return _without_replaced(runs, finished, left_out)


def _without_replaced(attempts: Sequence[Attempt], reruns: Sequence[Attempt], left_out: list[LeftOut]) -> list[Attempt]:
    """Return the attempts that none of the possible `reruns` replaces."""
    kept = []
    for attempt in attempts:
        for rerun in reversed(reruns):
            if rerun.replaces(attempt):
                left_out += _replaced_parts(attempt, rerun)
                break
        else:
            kept.append(attempt)
    return kept


def _replaced_parts(attempt: Attempt, rerun: Attempt) -> list[LeftOut]:
    why = f"replaced by a later attempt, {', '.join(rerun.result.paths)}"
    return [LeftOut.from_result(part, why) for part in attempt.parts]


def _join_shards(shards: Sequence[Attempt], shard_count: int, left_out: list[LeftOut]) -> Iterator[Attempt]:
    """Join shards into runs. There may be several: a session may have been split in the same way on two targets."""
    by_traits = defaultdict(list)
    for shard in shards:
        by_traits[shard.traits].append(shard)
    complete_groups = []
    for group in by_traits.values():
        if len({shard.shard_index for shard in group}) == shard_count:
            complete_groups.append(group)

    grouped = dict.fromkeys(shard for group in complete_groups for shard in group)
    leftovers = []
    for shard in shards:
        if shard in grouped:
            continue
        # Two shards may have got different versions of an unpinned package. The user fixes that by running one of
        # them again, and that rerun replaces the old shard.
        for rerun in grouped:
            if rerun.repeats_passed_shard(shard):
                left_out += _replaced_parts(shard, rerun)
                break
        else:
            leftovers.append(shard)

    for group in (*complete_groups, leftovers):
        for parts in _split_into_runs(group):
            yield Attempt(merge_shards.join(parts, shard_count), parts)


def _split_into_runs(shards: Sequence[Attempt]) -> list[list[Result]]:
    """Group shards so that no group has two with the same index. The first group has the oldest of each index."""
    runs: dict[int, list[Result]] = defaultdict(list)
    times_seen: Counter[int] = Counter()
    for shard in shards:
        runs[times_seen[shard.shard_index]].append(shard.result)
        times_seen[shard.shard_index] += 1
    return list(runs.values())


def _with_distinct_names(runs: Sequence[Attempt]) -> Iterator[Result]:
    """Yield a session's runs with distinct names: `rocm (gfx942)` if their traits differ, or else `rocm (run 2)`."""
    if len(runs) == 1:
        yield runs[0].result
        return
    shared_traits = frozenset.intersection(*(run.traits for run in runs))
    used = set()
    for number, run in enumerate(runs, 1):
        distinction = ""
        if run.result.python:
            distinction = ", ".join(sorted(run.traits - shared_traits)[:_MAX_TRAITS_IN_NAME])
        if not distinction or distinction in used:
            distinction = f"{distinction}, run {number}".removeprefix(", ")
        used.add(distinction)
        yield replace(run.result, distinction=distinction)
