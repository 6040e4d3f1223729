"""Finding the commits at which a benchmark's history steps, and what else moved there."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Benchmark, Result
from ..model.text import plural, some
from . import noise, segmentation
from .noise import Noise

_RECENT_RUNS = 30
_RUNS_AROUND = 3
_MOST_NAMED = 10

Series = tuple[str, str, str, str, str, str]


def series_of(session: str, figure: Benchmark) -> Series:
    """Figures from another device or method start a history of their own. Siblings share the first three."""
    return session, figure.device, figure.metric, figure.label, figure.method, figure.unit


@dataclass(frozen=True)
class Siblings:
    number: int
    labels: tuple[str, ...]  # the first few


@dataclass(frozen=True)
class Step:
    figure: Benchmark
    last_before: Result
    first_after: Result
    latest: Result  # that it may be at; the same, unless the runs there disagree
    before: float
    after: float
    confirmed: bool  # by a later run
    gradual: bool
    moved: Siblings
    flat: Siblings
    opposite: Siblings

    @property
    def worse(self) -> bool:
        return (self.after > self.before) != (self.figure.better == "higher")


@dataclass
class _Line:
    runs: list[int] = field(default_factory=list)  # places in the history
    figures: list[Benchmark] = field(default_factory=list)
    logs: list[float] = field(default_factory=list)

    def change_at(self, run: int) -> float | None:
        cut = bisect.bisect_left(self.runs, run)
        before, after = self.logs[max(cut - _RUNS_AROUND, 0) : cut], self.logs[cut : cut + _RUNS_AROUND]
        return statistics.median(after) - statistics.median(before) if before and after else None


def _lines(history: Sequence[Result]) -> dict[Series, _Line]:
    lines: dict[Series, _Line] = defaultdict(_Line)
    for index, run in enumerate(history):
        for figure in run.unambiguous:
            if figure.value > 0 or (figure.exact and figure.value == 0):
                line = lines[series_of(run.session, figure)]
                line.runs.append(index)
                line.figures.append(figure)
                line.logs.append(math.log(figure.value + figure.exact))  # a count may be 0
    return dict(lines)


def noise_of(history: Sequence[Result], threshold: float) -> dict[Series, Noise]:
    """Between the recent runs of each benchmark, with its steps taken out."""
    recent = {key: line.logs[-_RECENT_RUNS:] for key, line in _lines(history).items() if not line.figures[0].exact}
    usual, known = segmentation.usual_noise(recent.values()), defaultdict[Series, Noise](lambda: Noise(0.0, 0))
    for key, logs in recent.items():
        cuts = segmentation.cuts(logs, usual, noise.FALSE_ALARMS / len(logs), threshold)
        known[key] = Noise.within(logs[start:end] for start, end in itertools.pairwise(cuts))
    return known


def find(history: Sequence[Result], threshold: float) -> list[Step]:
    """`history` is in the order of its commits."""
    lines = _lines(history)
    chance = noise.FALSE_ALARMS / max(sum(len(line.logs) for line in lines.values()), 1)
    families = defaultdict(list)
    for key, line in lines.items():
        families[key[:3]].append(line)
    found: list[tuple[int, Step]] = []
    for family in families.values():
        found += _in_family(history, family, chance, threshold)
    return [step for _, step in sorted(found, key=lambda pair: pair[0])]


def _in_family(
    history: Sequence[Result], family: Sequence[_Line], chance: float, threshold: float
) -> Iterator[tuple[int, Step]]:
    usual = segmentation.usual_noise(line.logs for line in family)

    @functools.cache
    def changes_at(run: int) -> list[tuple[float, str]]:
        changes = ((line.change_at(run), line.figures[0].label) for line in family)
        return sorted((change, label) for change, label in changes if change is not None)

    for line in family:
        logs, exact = line.logs, line.figures[0].exact
        if exact:
            cuts = [i for i in range(len(logs) + 1) if i in (0, len(logs)) or logs[i] != logs[i - 1]]
        else:
            cuts = segmentation.cuts(logs, usual, chance, threshold)
        for start, cut, end in zip(cuts, cuts[1:], cuts[2:], strict=False):
            first, last = (cut, cut) if exact else segmentation.plausible(logs, start, cut, end)
            size = statistics.median(logs[cut:end]) - statistics.median(logs[start:cut])
            # Each sibling is judged by its own change there, whether or not that is a step by itself.
            run, least = line.runs[first], min(abs(size) / 2, math.log1p(threshold))
            down, flat, up = _split(changes_at(run), least, own=(line.change_at(run) or 0, line.figures[0].label))
            step = Step(
                figure=line.figures[first],
                last_before=history[line.runs[first - 1]],
                first_after=history[run],
                latest=history[line.runs[last]],
                before=statistics.median(each.value for each in line.figures[start:cut]),
                after=statistics.median(each.value for each in line.figures[cut:end]),
                confirmed=exact or end - cut > 1,
                gradual=all(abs(logs[i] - logs[i - 1]) < abs(size) / 2 for i in range(first, last + 1)),
                moved=up if size > 0 else down,
                flat=flat,
                opposite=down if size > 0 else up,
            )
            yield run, step


def _split(changes: Sequence[tuple[float, str]], least: float, own: tuple[float, str]) -> Iterator[Siblings]:
    """Those that fell, stayed and rose. It costs the same however many there are, since all may have stepped."""
    edges = (0, bisect.bisect(changes, (-least, "")), bisect.bisect(changes, (least, "")), len(changes))
    itself = bisect.bisect_left(changes, own)
    for start, end in itertools.pairwise(edges):
        few = (changes[i][1] for i in range(start, min(end, start + _MOST_NAMED + 1)) if i != itself)
        yield Siblings(end - start - (start <= itself < end), tuple(sorted(few)[:_MOST_NAMED]))


def findings(steps: Sequence[Step]) -> Iterator[Finding]:
    """One for each measurement: its rates step with its time."""
    timed = {(id(each.first_after), each.figure.label) for each in steps if each.figure.metric == "time"}
    for step in steps:
        figure, run = step.figure, step.first_after
        if figure.metric == "time" or (id(run), figure.label) not in timed:
            kind = Kind.REGRESSION if step.worse else Kind.IMPROVEMENT
            yield Finding.of(kind, f"{run.session}: {figure.label}", "\n".join(_told(step)))


def _told(step: Step) -> Iterator[str]:
    before, after = (replace(step.figure, value=value).shown for value in (step.before, step.after))
    old, new = step.last_before, step.first_after
    where = f"at {new.source}, after {old.source}"
    if step.gradual:
        where = f"over several runs around {new.source}"
    elif step.latest.source != new.source:
        where = f"somewhere from {new.source} to {step.latest.source}, where the runs disagree"
    elif old.source == new.source:
        where = f"between two runs of {new.source}"
    caveat = "" if step.confirmed else "; only one run shows it so far"
    yield f"{step.figure.metric} went from {before} to {after} {where}{caveat}"
    for what, siblings in (
        ("moved too", step.moved),
        ("stayed flat", step.flat),
        ("went the other way", step.opposite),
    ):
        if siblings.number:
            named = ", ".join([*siblings.labels[:3], *["..."] * (siblings.number > 3)])
            yield f"{plural(siblings.number, 'sibling')} {what}: {named}"
    changed = [
        name for name in sorted(old.versions) if new.versions.get(name, old.versions[name]) != old.versions[name]
    ]
    if changed:
        bumps = (f"{name} {old.versions[name]} to {new.versions[name]}" for name in changed)
        yield f"these changed with it: {some(bumps)}"
