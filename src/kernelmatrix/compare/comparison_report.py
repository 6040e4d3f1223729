"""Figures and comparisons on the terminal, in Markdown, and in github-action-benchmark's format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import get_args

from rich.text import Text

from ..output import markdown
from ..output.console import Console
from ..output.measurements import show_rows
from .compare_runs import Change, Comparison, Verdict

_STYLES = {"regressed": "bold red", "improved": "green", "inconclusive": "yellow", "missing": "yellow"}


def show_comparison(console: Console, comparison: Comparison, *, only_decided: bool = False) -> None:
    show_rows(console, [_row(each) for each in _notable(comparison.changes, only_decided=only_decided)], "the JSON")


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
