"""summary.md, and what GitHub Actions shows: the step summary, and annotations."""

from __future__ import annotations

import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..analysis.causes import Cause
from ..analysis.overview import Overview, tally
from ..model.findings import Finding
from ..model.ids import file_of
from ..model.text import clip, first_line, plural, printable, some
from . import benchmarks, markdown
from .console import Console
from .markdown import block, code, codes, section, table, text
from .summary import against_baseline, session_verdict
from .terminal import circumstances, rerun_command, verdict

_STEP_BYTES = 1 << 20  # a step summary over this is lost
_MOST_ANNOTATIONS = 10  # of each level, in a step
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
        *(benchmarks.as_markdown(summary.comparison, _REST) if summary.comparison else ()),
        section("Where it ran", table(("Session", "Ran"), where, _REST, 100)),
        section("Not counted", table(("File", "Verdict", "Why not"), left_out, "`summary.json`")),
    ]
    for title, own in overview.declared:
        rows = [(code(each.session), text(each.what), codes(each.tests)) for each in own]
        parts.append(section(title, table(("Session", "Reason", "Tests"), rows, _REST), folded=True))
    return markdown.page(parts, _STEP_BYTES // 2, _REST)  # the step may have written something of its own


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


def publish(console: Console, page: str, findings: Sequence[Finding], causes: Sequence[Cause], root: Path) -> None:
    """In Actions. Elsewhere, nothing."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with contextlib.suppress(OSError), open(path, "ab") as file:  # a container may not have that folder
            if file.tell() + len(page.encode()) <= _STEP_BYTES:
                file.write(page.encode())
    if os.environ.get("GITHUB_ACTIONS") == "true":
        given: Counter[str] = Counter()
        for level, title, place, message in _annotations(findings, causes):
            given[level] += 1
            if given[level] <= _MOST_ANNOTATIONS:
                print(_command(level, {**_located(place, root), "title": title}, message), file=console.file)


def _annotations(findings: Iterable[Finding], causes: Sequence[Cause]) -> Iterator[tuple[str, str, str, str]]:
    for cause in causes:
        failure, file = cause.first, file_of(cause.first.test.id)
        line = failure.place[1] if failure.place and failure.place[0] == file else 1
        title = f"{plural(len(cause.failures), 'failure')} on {some(cause.sessions, 3)}"
        lines = (cause.reason, f"in {some(cause.tests, 3)}", rerun_command(failure.result, failure.test))
        yield "error", title, f"{file}:{line}", "\n".join(filter(None, lines))
    for each in findings:
        if each.status or each.severity != "note":
            yield "error" if each.status else "warning", each.kind, each.subject, f"{each.subject}: {each.message}"


def _located(place: str, root: Path) -> dict[str, str]:
    """GitHub's paths are from the top of the checkout, which a project need not be."""
    found = re.fullmatch(r"(?:\S+: )?([^:]+)(?::(\d+)|::.*)?", place, re.DOTALL)
    if not found or not os.path.isfile(root / found[1]):
        return {}
    return {"file": os.path.relpath(root / found[1], os.environ.get("GITHUB_WORKSPACE", root)), "line": found[2] or "1"}


def _command(level: str, properties: dict[str, str], message: str) -> str:
    def escaped(value: str, special: str) -> str:
        return re.sub(f"[{special}]", lambda each: f"%{ord(each[0]):02X}", printable(clip(value, 2_000)))

    listed = ",".join(f"{name}={escaped(value, '%' + chr(10) + ':,')}" for name, value in properties.items())
    return f"::{level} {listed}::{escaped(message, '%' + chr(10))}"
