"""Judging each benchmark between two sets of runs."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..config.matrix import Comparing
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Benchmark, Result, status_of
from ..model.text import plural, some
from . import changepoints, noise
from .noise import Noise

Verdict = Literal["regressed", "improved", "same", "inconclusive", "new", "missing"]
Key = tuple[str, str, str]  # the session, the label and the metric

# What one run a side cannot show. A single sample is taken to be worse than a median of many.
_ASSUMED, _ASSUMED_OF_ONE_SAMPLE = Noise(0.02**2, 10), Noise(0.03**2, 10)
_LEAST_VARIANCE = 0.002**2  # printed figures are rounded, and so may agree by luck
_FEWEST_TO_LEARN_FROM = 10


@dataclass(frozen=True)
class Change:
    session: str
    figure: Benchmark  # the newest record of it
    verdict: Verdict
    old: float | None = None  # over all of that side's runs
    new: float | None = None
    runs: tuple[int, int] = (0, 0)
    noise: float | None = None  # between runs, as a proportion
    repeatable: bool = False  # its noise between runs was measured, or it has none
    refusal: str = ""

    @property
    def change(self) -> float | None:
        return self.new / self.old - 1 if self.old and self.new is not None else None


@dataclass(frozen=True)
class Comparison:
    changes: tuple[Change, ...]
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class _Pair:
    session: str
    old: Sequence[Benchmark]
    new: Sequence[Benchmark]

    @property
    def logs(self) -> tuple[list[float], list[float]]:
        return [math.log(each.value) for each in self.old], [math.log(each.value) for each in self.new]

    @property
    def effect(self) -> float:
        old, new = self.logs
        return statistics.fmean(new) - statistics.fmean(old)

    def judged(self, verdict: Verdict) -> Change:
        old, new = (_centre([each.value for each in side]) for side in (self.old, self.new))
        return Change(self.session, [*self.old, *self.new][-1], verdict, old, new, (len(self.old), len(self.new)))


def _centre(values: Sequence[float]) -> float | None:
    if len(set(values)) <= 1:
        return values[0] if values else None
    return statistics.geometric_mean(values) if min(values) > 0 else statistics.fmean(values)


def compare(
    old: Sequence[Result], new: Sequence[Result], settings: Comparing, history: Sequence[Result] = ()
) -> Comparison:
    """Each is oldest first. `history` tells of each benchmark's noise."""
    old, new = _rounds(old), _rounds(new)
    before, after = _figures(old), _figures(new)
    pairs = {key: _Pair(key[0], before.get(key, ()), after.get(key, ())) for key in sorted({*before, *after})}
    changes = {key: change for key, pair in pairs.items() if (change := _without_statistics(pair, settings))}
    timed = {key: pair for key, pair in pairs.items() if key not in changes}
    chance = noise.FALSE_ALARMS / max(len({key[:2] for key in timed}), 1)  # a time and its rates are one trial
    past = changepoints.noise_of(history, settings.threshold)
    for session in {key[0] for key in timed}:  # each has its own machine
        own = {key: pair for key, pair in timed.items() if key[0] == session}
        known = [
            Noise.within(pair.logs).joined(past[changepoints.series_of(session, pair.new[-1])]) for pair in own.values()
        ]
        effects = {key[1]: pair.effect for key, pair in own.items()}
        across = noise.of_differences(list(effects.values())) if len(effects) >= _FEWEST_TO_LEARN_FROM else 0.0
        for (key, pair), between in zip(own.items(), noise.pooled(known), strict=True):
            changes[key] = _with_statistics(pair, between, across, chance, settings.threshold)
    in_order = tuple(changes[key] for key in pairs)
    return Comparison(
        in_order, (*_regressions(in_order, settings), *_new_spills(in_order, settings), *_holes(in_order, old, new))
    )


def _rounds(results: Sequence[Result]) -> list[Result]:
    """A session's runs of its last source are rounds. A copy of one is not another."""
    runs = {(each.session, each.started, *(figure.value for figure in each.benchmarks)): each for each in results}
    last = {each.session: each.source for each in results}
    return [each for each in runs.values() if each.source == last[each.session]]


def _figures(rounds: Sequence[Result]) -> dict[Key, list[Benchmark]]:
    figures = defaultdict(list)
    for result in rounds:
        for figure in result.unambiguous:
            figures[result.session, figure.label, figure.metric].append(figure)
    return figures


def _without_statistics(pair: _Pair, settings: Comparing) -> Change | None:
    if not pair.old or not pair.new:
        return pair.judged("new" if pair.new else "missing")
    both = (*pair.old, *pair.new)
    for what in ("device", "method", "unit"):
        if len(kinds := dict.fromkeys(getattr(each, what) for each in both)) > 1:
            return replace(pair.judged("inconclusive"), refusal=f"the {what} differs: {' and '.join(kinds)}")
    if not both[0].exact and min(each.value for each in both) > 0:
        return None
    change = pair.judged("same")
    if change.old == change.new:
        return change
    if not both[0].exact:  # a proportion of zero means nothing
        return pair.judged("inconclusive")
    return replace(change, verdict=_which_way(both[0], (change.new or 0) - (change.old or 0)), repeatable=True)


def _which_way(figure: Benchmark, difference: float) -> Verdict:
    return "improved" if (difference > 0) == (figure.better == "higher") else "regressed"


def _with_statistics(pair: _Pair, between: Noise, across: float, chance: float, threshold: float) -> Change:
    both = (*pair.old, *pair.new)
    assumed = _ASSUMED if all(each.spread is not None for each in both) else _ASSUMED_OF_ONE_SAMPLE
    estimate = between if between.degrees else replace(assumed, variance=max(assumed.variance, across))
    # A run's median is never surer than its own samples make it.
    within = statistics.fmean(math.pi / 2 * min(each.spread or 0, 10) ** 2 / max(each.count, 1) for each in both)
    variance = max(estimate.variance, within, _LEAST_VARIANCE)
    error = math.sqrt(variance * (1 / len(pair.old) + 1 / len(pair.new)))
    size, least = abs(pair.effect), math.log1p(threshold)
    verdict: Verdict = "inconclusive"
    if size >= least and size > error * noise.critical(chance, estimate.degrees):
        verdict = _which_way(both[0], pair.effect)
    elif size < least and size + error * noise.critical(0.1, estimate.degrees) < 2 * least:
        verdict = "same"
    return replace(pair.judged(verdict), noise=round(math.sqrt(variance), 4), repeatable=between.degrees > 0)


def _regressions(changes: Sequence[Change], settings: Comparing) -> Iterator[Finding]:
    told = set()  # a time and its rates are one measurement
    for each in sorted(changes, key=lambda each: each.figure.metric != "time"):
        figure = each.figure
        gate = figure.metric if figure.exact else "timing"
        if each.verdict == "regressed" and (each.session, figure.label, gate) not in told:
            told.add((each.session, figure.label, gate))
            old, new = (replace(figure, value=value or 0).shown for value in (each.old, each.new))
            message = f"{figure.metric} went from {old} to {new}" + (f" ({each.change:+.0%})" if each.change else "")
            message += "" if each.repeatable else "; with one run a side and no history, this may be the machine"
            fails = gate in settings.fail_on and each.repeatable
            yield Finding.of(
                Kind.REGRESSION, f"{each.session}: {figure.label}", message, severity="error" if fails else "warning"
            )


def _new_spills(changes: Sequence[Change], settings: Comparing) -> Iterator[Finding]:
    """A kernel usually starts to spill through a new block size, and that gives its figures new labels."""
    spills = [each for each in changes if each.figure.exact and each.figure.metric == "spills"]
    worst: dict[tuple[str, str], float] = {}
    for each in spills:
        if each.old is not None:
            worst[each.session, each.figure.op] = max(each.old, worst.get((each.session, each.figure.op), 0))
    for each in spills:
        if each.verdict == "new" and each.figure.value > (most := worst.get((each.session, each.figure.op), math.inf)):
            message = f"is new, and spills {each.figure.shown}; that kernel spilled at most {most:.0f} before"
            subject = f"{each.session}: {each.figure.label}"
            yield Finding.of(
                Kind.REGRESSION, subject, message, severity="error" if "spills" in settings.fail_on else "warning"
            )


def _holes(changes: Sequence[Change], old: Sequence[Result], new: Sequence[Result]) -> Iterator[Finding]:
    """What was not compared, and why."""
    broken = {"new": _cut_short(old), "missing": _cut_short(new)}
    compared = {each.session for each in changes if all(each.runs)}
    groups: dict[tuple[Kind, str, str], dict[str, None]] = defaultdict(dict)
    for each in changes:
        side = "old" if each.verdict == "new" else "new"
        if each.refusal:
            kind, why = Kind.INCOMPARABLE, f"not compared, because {each.refusal}"
        elif each.session in broken.get(each.verdict, ()):
            kind, why = Kind.INCOMPARABLE, f"not compared, and the {side} run failed or did not finish"
        elif each.verdict == "missing" or (each.verdict == "new" and each.session not in compared):
            kind, why = Kind.MISSING_BENCHMARK, f"not on the {side} side"
        else:
            continue
        groups[kind, each.session, why][each.figure.label] = None
    for (kind, session, why), labels in groups.items():
        yield Finding.of(kind, session, f"{plural(len(labels), 'benchmark')} {why}: {some(labels, 3)}")
    if changes and not compared:
        yield Finding.of(Kind.INCOMPARABLE, "compare", "no benchmark is on both sides")


def _cut_short(rounds: Sequence[Result]) -> set[str]:
    return {each.session for each in rounds if status_of(each.tests, each.findings)}
