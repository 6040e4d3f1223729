"""Tables of a run's benchmark measurements, on the terminal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich.text import Text

from ..model.results import Benchmark
from ..model.units import RESOURCES
from .console import Console

_MOST_ROWS = 60


def show_figures(console: Console, figures: Sequence[Benchmark]) -> None:
    show_rows(console, list(_resources(each for each in figures if each.exact)), "bench.json")
    show_rows(console, list(_timings(each for each in figures if not each.exact)), "bench.json")


def show_rows(console: Console, rows: Sequence[Sequence[Text]], rest: str) -> None:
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
