"""The summary on the terminal."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from rich.text import Text

from ..compare import comparison_report
from ..model.results import Counts, Outcome, Result
from ..model.text import first_line, some
from ..output import measurements
from ..output.console import Console, outcome_style, status_style, tally
from ..output.terminal import circumstances, rerun_command, show_findings, verdict
from ..results.attempts import partial
from .overview import Overview

_MOST_LISTED = 20


def show(console: Console, overview: Overview, folder: Path) -> None:
    summary = overview.summary
    _grid(console, overview)
    console.say()
    for result in summary.counted:
        if result.python or result.evidence == "foreign":
            console.say((result.name, "bold"), f" {circumstances(result)}")
    _left_out(console, overview)
    _failures(console, overview)
    _tolerated(console, overview)
    console.say()
    for result in summary.counted:
        if ahead := [each for each in result.benchmarks if each.speedup]:
            console.say((f"Speed-ups on {result.name}", "bold"))
            measurements.show_figures(console, ahead)
    if summary.comparison:
        comparison_report.show_comparison(console, summary.comparison)
    show_findings(console, overview.findings)
    said = (f"summary {verdict(summary.status, overview.narrowed)}", status_style(summary.status))
    console.say(said, f": {overview.headline}", f", at {overview.source}" if overview.source else "")
    if summary.comparison:
        console.say(f"  against the baseline: {against_baseline(overview)}")
    if summary.no_result:
        console.say(f"  no result for {', '.join(summary.no_result)}")
    console.say(f"  reports are in {folder}; start with index.html")


def against_baseline(overview: Overview) -> str:
    comparison = overview.summary.comparison
    figures = f"figures: {comparison_report.tally(comparison)}" if comparison and comparison.changes else ""
    return "; ".join(filter(None, (overview.against_baseline, figures))) or "nothing to compare"


def session_verdict(result: Result) -> str:
    return result.exit_status.label + (" (partial)" if partial(result) else "")


def _grid(console: Console, overview: Overview) -> None:
    """A column for each suite, or a line for each where that would not fit."""
    wide = [[Text(title, "bold") for title in ("session", "verdict", *overview.suites.values())]]
    long = [[Text(title, "bold") for title in ("session", "verdict", "suite", "outcomes")]]
    for result in overview.summary.counted:
        own = overview.grid[result.name]
        lead = [Text(result.name), Text(session_verdict(result), status_style(result.exit_status))]
        wide.append([*lead, *(_cell(own[key]) if key in own else Text("-", "dim") for key in overview.suites)])
        for suite, counts in [(overview.suites[key], counts) for key, counts in own.items()] or [
            ("", Counter[Outcome]())
        ]:
            long.append([*lead, Text(suite), tally(counts)])
            lead = [Text(), Text()]
    width = sum(max(cell.cell_len for cell in column) + 2 for column in zip(*wide, strict=True))
    absent = [[Text(name), Text("no result", "yellow")] for name in overview.summary.no_result]
    console.table([*(wide if width <= console.width else long), *absent])


def _cell(counts: Counts) -> Text:
    notable = {
        each: number for each, number in counts.items() if each.fails or each in (Outcome.NOT_RUN, Outcome.COMPILED)
    }
    passed, total = counts.get(Outcome.PASSED, 0), sum(counts.values())
    share = Text(f"{passed:,}/{total:,} passed", "green" if passed else "yellow")
    return Text(", ").join([share, tally(notable)]) if notable else share


def _left_out(console: Console, overview: Overview) -> None:
    for entry in overview.left_out[:_MOST_LISTED]:
        if entry.result:
            console.say((entry.result.name, "bold"), f" is not counted ({entry.why}): {entry.verdict} in {entry.path}")
        else:
            console.say((entry.path, "bold"), f" is not counted ({entry.why})")
    if len(overview.left_out) > _MOST_LISTED:
        console.say(f"and {len(overview.left_out) - _MOST_LISTED:,} more that are not counted, in summary.json")


def _failures(console: Console, overview: Overview) -> None:
    if overview.causes:
        console.say()
        console.say(("Failures, by cause", "bold"))
    for cause in overview.causes[:_MOST_LISTED]:
        first = cause.first
        label = (f"  {len(cause.failures):,} {first.test.outcome.value}", outcome_style(first.test.outcome))
        console.say(label, f" ({cause.age})" if cause.age else "", f" on {some(cause.sessions)}: {cause.reason}")
        console.say(f"    in {some(cause.tests, 3)}")
        if command := rerun_command(first.result, first.test):
            console.say("    rerun: ", (command, "cyan"))
    if len(overview.causes) > _MOST_LISTED:
        console.say(f"  and {len(overview.causes) - _MOST_LISTED:,} more causes in index.html")


def _tolerated(console: Console, overview: Overview) -> None:
    sections: list[tuple[str, list[tuple[str, tuple[str, ...]]]]] = [
        ("Flaky", [(f"{run.name}: {first_line(test.reason)}", (test.id,)) for run, test in overview.flaky])
    ]
    sections += [
        (title, [(f"{each.session}: {each.what}", each.tests) for each in own]) for title, own in overview.declared
    ]
    for title, entries in sections:
        if entries:
            console.say()
            console.say((title, "bold"))
        for heading, tests in entries[:_MOST_LISTED]:
            console.say(f"  {heading} ", (f"({some(tests, 2)})", "dim"))
        if len(entries) > _MOST_LISTED:
            console.say(f"  and {len(entries) - _MOST_LISTED:,} more in index.html")
