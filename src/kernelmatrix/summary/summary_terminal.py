"""Printing the summary on the terminal."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rich.text import Text

from ..compare import comparison_report
from ..model.results import Counts, Outcome, Result
from ..model.text import first_few
from ..output.console import Console, format_counts, outcome_style, status_style
from ..output.measurements import show_measurements
from ..output.run_descriptions import describe_environment, rerun_command
from ..output.terminal import show_findings
from .overview import Allowance, Overview, session_verdict

_MAX_LISTED = 20
_COLUMN_GAP = 2


def show(console: Console, overview: Overview, folder: Path) -> None:
    """Print the summary, with the verdict last. `folder` has the report files."""
    summary = overview.summary
    _show_grid(console, overview)
    console.say()
    _show_environments(console, summary.counted)
    _show_left_out(console, overview)
    _show_failures(console, overview)
    _show_allowances(console, "Flaky", overview.flaky)
    for title, entries in overview.declared.items():
        _show_allowances(console, title, entries)
    console.say()
    _show_speedups(console, summary.counted)
    if summary.comparison:
        comparison_report.show_comparison(console, summary.comparison)
    show_findings(console, overview.findings)
    _show_verdict(console, overview)
    console.say(f"  reports are in {folder}; start with index.html")


def _show_grid(console: Console, overview: Overview) -> None:
    """Print a table of the sessions. It has a column for each suite, or a row for each if that would be too wide."""
    rows = _grid_with_suite_columns(overview)
    column_widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    if sum(width + _COLUMN_GAP for width in column_widths) > console.width:
        rows = _grid_with_suite_rows(overview)
    rows += [[Text(session), Text("no result", "yellow")] for session in overview.summary.no_result]
    console.print_table(rows)


def _grid_with_suite_columns(overview: Overview) -> list[list[Text]]:
    rows = [_title_cells("session", "verdict", *overview.suite_labels.values())]
    for result in overview.summary.counted:
        counts_by_suite = overview.grid[result.name]
        suite_cells = [_suite_cell(counts_by_suite.get(suite)) for suite in overview.suite_labels]
        rows.append(_session_cells(result) + suite_cells)
    return rows


def _grid_with_suite_rows(overview: Overview) -> list[list[Text]]:
    rows = [_title_cells("session", "verdict", "suite", "outcomes")]
    for result in overview.summary.counted:
        counts_by_suite = overview.grid[result.name]
        session_cells = _session_cells(result)
        if not counts_by_suite:
            rows.append([*session_cells, Text(), format_counts({})])
        for suite, counts in counts_by_suite.items():
            rows.append([*session_cells, Text(overview.suite_labels[suite]), format_counts(counts)])
            session_cells = [Text(), Text()]  # only the first row names the session
    return rows


def _title_cells(*titles: str) -> list[Text]:
    return [Text(title, "bold") for title in titles]


def _session_cells(result: Result) -> list[Text]:
    return [Text(result.name), Text(session_verdict(result), status_style(result.exit_status))]


def _suite_cell(counts: Counts | None) -> Text:
    """Return text such as `9/12 passed, 1 failed`, or a dash if the session does not have the suite."""
    if counts is None:
        return Text("-", "dim")
    passed = counts.get(Outcome.PASSED, 0)
    share = Text(f"{passed:,}/{sum(counts.values()):,} passed", "green" if passed else "yellow")
    notable = {
        outcome: number
        for outcome, number in counts.items()
        if outcome.fails or outcome in (Outcome.NOT_RUN, Outcome.COMPILED)
    }
    if not notable:
        return share
    return Text(", ").join([share, format_counts(notable)])


def _show_environments(console: Console, results: Sequence[Result]) -> None:
    for result in results:
        if result.python or result.evidence == "foreign":
            console.say((result.name, "bold"), f" {describe_environment(result)}")


def _show_left_out(console: Console, overview: Overview) -> None:
    for entry in overview.left_out[:_MAX_LISTED]:
        if entry.result:
            console.say((entry.result.name, "bold"), f" is not counted ({entry.why}): {entry.verdict} in {entry.path}")
        else:
            console.say((entry.path, "bold"), f" is not counted ({entry.why})")
    if len(overview.left_out) > _MAX_LISTED:
        console.say(f"and {len(overview.left_out) - _MAX_LISTED:,} more that are not counted, in summary.json")


def _show_failures(console: Console, overview: Overview) -> None:
    if not overview.causes:
        return
    console.say()
    console.say(("Failures, by cause", "bold"))
    for cause in overview.causes[:_MAX_LISTED]:
        test = cause.first.test
        label = (f"  {len(cause.failures):,} {test.outcome.value}", outcome_style(test.outcome))
        age = f" ({cause.age})" if cause.age else ""
        console.say(label, age, f" on {first_few(cause.sessions)}: {cause.reason}")
        console.say(f"    in {first_few(cause.tests, 3)}")
        if command := rerun_command(cause.first.result, test):
            console.say("    rerun: ", (command, "cyan"))
    if len(overview.causes) > _MAX_LISTED:
        console.say(f"  and {len(overview.causes) - _MAX_LISTED:,} more causes in index.html")


def _show_allowances(console: Console, title: str, entries: Sequence[Allowance]) -> None:
    if not entries:
        return
    console.say()
    console.say((title, "bold"))
    for entry in entries[:_MAX_LISTED]:
        console.say(f"  {entry.session}: {entry.reason} ", (f"({first_few(entry.tests, 2)})", "dim"))
    if len(entries) > _MAX_LISTED:
        console.say(f"  and {len(entries) - _MAX_LISTED:,} more in index.html")


def _show_speedups(console: Console, results: Sequence[Result]) -> None:
    for result in results:
        if with_speedup := [measurement for measurement in result.benchmarks if measurement.speedup]:
            console.say((f"Speed-ups on {result.name}", "bold"))
            show_measurements(console, with_speedup)


def _show_verdict(console: Console, overview: Overview) -> None:
    summary = overview.summary
    verdict = (f"summary {overview.verdict}", status_style(summary.status))
    source = f", at {overview.source}" if overview.source else ""
    console.say(verdict, f": {overview.headline}", source)
    if summary.comparison:
        console.say(f"  against the baseline: {overview.baseline_headline}")
    if summary.no_result:
        console.say(f"  no result for {', '.join(summary.no_result)}")
