"""summary.md, and what GitHub Actions shows: the step summary, and annotations."""

from __future__ import annotations

from ..compare import comparison_report
from ..model.text import clip, first_line
from ..output import markdown
from ..output.github_actions import STEP_BYTES
from ..output.markdown import block, code, codes, section, table, text
from ..output.terminal import circumstances, rerun_command, verdict
from ..results.causes import Cause
from .overview import Overview, tally
from .summary_terminal import against_baseline, session_verdict

_MOST_CAUSES = 30
_MOST_COLUMNS = 6
_REST = "`index.html`"


def as_markdown(overview: Overview) -> str:
    summary = overview.summary
    where = [
        (code(each.name), text(circumstances(each))) for each in summary.counted if each.python or not each.command
    ]
    left_out = [(code(each.path), each.verdict, text(each.why)) for each in overview.left_out]
    flaky = [(code(run.name), code(test.id), code(first_line(test.reason))) for run, test in overview.flaky]
    parts = [
        markdown.heading(summary.status, text(f"Summary {verdict(summary.status, overview.narrowed)}")),
        f"Tests: {text(overview.headline)}" + (f", at {code(overview.source)}." if overview.source else "."),
        f"No result for {codes(summary.no_result, 20)}." if summary.no_result else "",
        f"Against the baseline: {against_baseline(overview)}." if summary.comparison else "",
        _grid(overview),
        section("Findings", markdown.findings_table(overview.findings, _REST)),
        "### Failures, by cause" if overview.causes else "",
        *map(_cause, overview.causes[:_MOST_CAUSES]),
        f"And {len(overview.causes) - _MOST_CAUSES:,} more causes in {_REST}." * (len(overview.causes) > _MOST_CAUSES),
        section("Flaky", table(("Session", "Test", "Reason"), flaky, _REST)),
        *(comparison_report.as_markdown(summary.comparison, _REST) if summary.comparison else ()),
        section("Where it ran", table(("Session", "Ran"), where, _REST, 100)),
        section("Not counted", table(("File", "Verdict", "Why not"), left_out, "`summary.json`")),
    ]
    for title, own in overview.declared:
        rows = [(code(each.session), text(each.what), codes(each.tests)) for each in own]
        parts.append(section(title, table(("Session", "Reason", "Tests"), rows, _REST), folded=True))
    return markdown.page(parts, STEP_BYTES // 2, _REST)  # the step may have written something of its own


def _grid(overview: Overview) -> str:
    suites = overview.suites if len(overview.suites) <= _MOST_COLUMNS else {}
    rows = []
    for result in overview.summary.counted:
        own = overview.grid[result.name]
        cells = [tally(own[key]) if key in own else "" for key in suites] or [tally(overview.counts(result.name))]
        rows.append((code(result.name), f"{markdown.mark(result.exit_status)} {session_verdict(result)}", *cells))
    rows += [(code(name), "no result") for name in overview.summary.no_result]
    return table(("Session", "Verdict", *([*map(code, suites.values())] or ["Tests"])), rows, _REST, 256)


def _cause(cause: Cause) -> str:
    test, age = cause.first.test, f" ({cause.age})" if cause.age else ""
    parts = [
        f"**{len(cause.failures):,} {test.outcome.value}{age}** on {codes(cause.sessions, 5)}: {code(cause.reason)}",
        f"In {codes(cause.tests, 5)}.",
        block(clip(command, 2_000)) if (command := rerun_command(cause.first.result, test)) else "",
        section("The first of them", block(clip(test.detail, 4_000)) if test.detail else "", folded=True),
    ]
    return "\n\n".join(filter(None, parts))
