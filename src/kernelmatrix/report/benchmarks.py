"""Figures and comparisons on the terminal, in Markdown, and in github-action-benchmark's format."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, get_args

from rich.text import Text

from ..analysis.benchmarks.compare import Change, Comparison, Verdict
from ..model.results import Benchmark, Result
from ..model.units import RESOURCES
from . import markdown
from .console import Console

_MOST_ROWS = 60
_STYLES = {"regressed": "bold red", "improved": "green", "inconclusive": "yellow", "missing": "yellow"}


def show_figures(console: Console, figures: Sequence[Benchmark]) -> None:
    _show(console, list(_resources(each for each in figures if each.exact)), "bench.json")
    _show(console, list(_timings(each for each in figures if not each.exact)), "bench.json")


def _show(console: Console, rows: Sequence[Sequence[Text]], rest: str) -> None:
    console.table(rows[:_MOST_ROWS], right=True)
    if len(rows) > _MOST_ROWS:
        console.say(f"and {len(rows) - _MOST_ROWS:,} more in {rest}")
    if rows:
        console.say()


def _timings(figures: Iterable[Benchmark]) -> Iterator[list[Text]]:
    by_label = defaultdict(list)
    for each in figures:
        by_label[each.label].append(each)
    width = max(map(len, by_label.values()), default=0)
    for label, records in by_label.items():
        first, share = records[0], max(each.peak_share or 0 for each in records)
        remarks = [
            "" if first.spread is None else f"±{first.spread:.1%}",
            f"{share:.0%} of peak" if share else "",
            f"{first.speedup:.2f}x baseline" if first.speedup else "",
        ]
        yield list(map(Text, (label, *(each.shown for each in records), *[""] * (width - len(records)), *remarks)))


def _resources(figures: Iterable[Benchmark]) -> Iterator[list[Text]]:
    """The most that any specialisation of each kernel uses."""
    kernels: dict[str, dict[str, float]] = defaultdict(lambda: dict.fromkeys(RESOURCES, 0))
    for each in figures:
        kernels[each.op][each.metric] = max(kernels[each.op].get(each.metric, 0), each.value)
    if kernels:
        yield [Text(title, "bold") for title in ("at most", "shared bytes", "registers", "spills")]
    for kernel, most in kernels.items():
        yield [Text(kernel), *(Text(f"{most[metric]:,.0f}") for metric in RESOURCES)]


def show_comparison(console: Console, comparison: Comparison, *, only_decided: bool = False) -> None:
    _show(console, [_row(each) for each in _notable(comparison.changes, only_decided=only_decided)], "the JSON")


def as_markdown(comparison: Comparison, rest: str) -> Iterator[str]:
    for title, exact in (("Benchmarks", False), ("Kernel resources", True)):
        if own := tuple(each for each in comparison.changes if each.figure.exact == exact):
            cells = ([cell.plain for cell in _row(each)] for each in _notable(own, only_decided=True))
            rows = [(markdown.code(label), *map(markdown.text, figures)) for label, *figures in cells]
            table = markdown.table(("Figure", "Old", "New", "Change", "Noise", "Verdict"), rows, rest)
            unsure = any(each.noise and not each.repeatable for each in own)
            caveat = " With one run a side, any of this may be the machine." * unsure
            yield markdown.section(title, f"{tally(Comparison(own, ()))}.{caveat}\n\n{table}".strip())


def _notable(changes: Iterable[Change], *, only_decided: bool) -> list[Change]:
    """All that did not stay the same, the worst first."""
    order = ("regressed", "improved", *["inconclusive"] * (not only_decided), "missing", "new")
    return sorted((each for each in changes if each.verdict in order), key=lambda each: order.index(each.verdict))


def _row(change: Change) -> list[Text]:
    figure = change.figure
    values = ["" if value is None else replace(figure, value=value).shown for value in (change.old, change.new)]
    size = "" if change.change is None else f"{change.change:+.1%}"
    noise = "" if change.noise is None else f"noise {change.noise:.1%}{'' if change.repeatable else ' (assumed)'}"
    cells = (f"{change.session}: {figure.label} {figure.metric}", *values, size, noise)
    return [*map(Text, cells), Text(change.verdict, _STYLES.get(change.verdict, ""))]


def tally(comparison: Comparison) -> str:
    found = Counter(each.verdict for each in comparison.changes)
    return ", ".join(f"{found[verdict]:,} {verdict}" for verdict in get_args(Verdict) if found[verdict]) or "no figures"


def for_github_action(results: Iterable[Result], better: str) -> Iterator[dict[str, Any]]:
    """That action takes one direction in a file."""
    for result in results:
        for each in result.unambiguous:
            if each.better == better:
                spread = {} if each.spread is None else {"range": f"± {each.spread * each.value:.3g}"}
                name, how = (
                    f"{result.name}: {each.label} {each.metric}",
                    ", ".join(filter(None, (each.device, each.method))),
                )
                yield {"name": name, "unit": each.unit, "value": each.value, **spread, "extra": how}
