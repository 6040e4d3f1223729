"""`kernelmatrix summary`: finding results, judging them, and writing the reports."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..compare import history_store
from ..compare.project import Project
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Result, Source
from ..model.status import Status
from ..output import github_actions
from ..output.command_output import Output
from ..results import artifacts, junit_writer, store
from ..results.artifacts import Artifacts
from ..system import checkout, json_files
from . import expectations, file_ages, gate, page, summary_file, summary_markdown
from . import summary_terminal as terminal
from .expectations import Expectation
from .gate import Summary
from .overview import Overview


def summarise(
    project: Project,
    folders: Sequence[Path],
    foreign: Sequence[Path],
    expectation: Expectation,
    baseline: Path | None,
    output: Output,
) -> Status:
    if foreign and all(each.is_file() for each in folders):  # as in `--junit build/*.xml`
        folders, foreign = (), (*foreign, *folders)
    found = artifacts.gather(
        folders or [project.results], foreign, named=bool(folders), apart=baseline, reserved=project.sessions
    )
    checked_out = checkout.source(project.root)
    summary = _judge(project, folders, found, expectation, checked_out)
    if project.matrix:
        summary = gate.with_floors(summary, project.matrix)
    if baseline:
        summary = _against(baseline, project, summary, found.results)
    summary = _with_caveat(summary, project, checked_out)

    overview, folder = Overview(summary), project.results / "summary"
    document, markdown = summary_file.summary(overview), summary_markdown.as_markdown(overview)
    store.make_folder(folder)
    json_files.write_json(folder / "summary.json", document)
    json_files.write_json(folder / "bench.json", summary_file.summary_bench(overview))
    json_files.write_file(folder / "junit.xml", junit_writer.render(summary.counted, summary.findings))
    json_files.write_file(folder / "summary.md", [markdown.encode()])
    json_files.write_file(
        folder / "index.html", page.render(overview, history_store.read(project.history, project.root)[0])
    )
    github_actions.publish(output.console, markdown, overview.findings, overview.causes, project.root)
    terminal.show(output.console, overview, Path(os.path.relpath(folder)))
    output.json(document)
    return summary.status


def _judge(
    project: Project, folders: Sequence[Path], found: Artifacts, given: Expectation, checked_out: Source
) -> Summary:
    source = checked_out if checked_out.commit else gate.newest_source(found.results, found.plans.values())
    given = replace(given, sessions=_as_spelt(given.sessions, project, found))
    expected, unused_plans = expectations.with_plans(given, found.plans, source)

    results, left_out = list(found.results), [*found.left_out, *unused_plans]
    for copy in found.copies:  # two platforms may well write the same bytes
        if copy.result and copy.result.session in given.sessions:
            results.append(copy.result)
        else:
            left_out.append(copy)
    if project.matrix and not checked_out.commit:
        results, outdated = file_ages.split_by_age(results, project.root, [project.results, *folders])
        left_out += outdated

    summary = gate.summarise(
        results, left_out, expected, project.sessions, source, source_is_inferred=not checked_out.commit
    )
    if given.whole and given.sessions:  # the user has set the plans aside
        return summary.adding(*found.unreadable)
    warnings = (Finding.of(Kind.UNUSED_PLAN, plan.path, f"is {plan.why}") for plan in unused_plans)
    return summary.adding(*found.unreadable, *warnings)


def _as_spelt(names: Sequence[str], project: Project, found: Artifacts) -> tuple[str, ...]:
    """Find the session that each name means. Another tool's file answers to the end of its path, but never for ours."""
    results = [*found.results, *(copy.result for copy in found.copies if copy.result)]
    spelt = {name.lower(): name for name in (*(result.session for result in results), *project.sessions)}
    for result in results:
        if result.evidence == "foreign":
            parts = result.session.lower().split("/")
            for ending in ("/".join(parts[start:]) for start in range(1, len(parts))):
                if ending not in found.our_sessions:
                    spelt.setdefault(ending, result.session)
    return tuple(spelt.get(name.lower(), name) for name in names)


def _with_caveat(summary: Summary, project: Project, checked_out: Source) -> Summary:
    """Warn that a pass may be about other code than what is here, if nothing can tell."""
    if summary.status or checked_out.commit or all(run.evidence == "foreign" for run in summary.counted):
        return summary
    if not summary.source.commit:
        message = "the source is unknown, so these results may be from older code"
    elif project.matrix:
        message = f"the source in this folder is unknown, and may not be the {summary.source} that these results ran on"
    else:
        return summary  # there is no project here, and the verdict names the results' commit
    cause = "git is missing, refuses the folder, or has no commit of it"
    return summary.adding(Finding.of(Kind.UNKNOWN_SOURCE, "summary", f"{message}: {cause}"))


def _against(baseline: Path, project: Project, summary: Summary, results: Sequence[Result]) -> Summary:
    """The sessions that count, with any earlier runs of theirs on this source as further rounds."""
    sessions = {each.session for each in summary.counted}
    old, findings = project.runs_in(baseline, only_ours=False)
    if not old and not findings:
        findings.append(Finding.of(Kind.MISSING_RESULT, str(baseline), "has no results to compare with"))
    old = [each for each in old if each.session in sessions]
    comparison = project.compare(
        old, [each for each in results if each.session in sessions and each.source == summary.source]
    )
    # A mixed fleet leaves a hole in the check only if timings can fail it.
    gated = "timing" in project.comparing.fail_on
    own = (
        each if gated or each.kind is not Kind.INCOMPARABLE else replace(each, kind=Kind.NOT_COMPARED)
        for each in comparison.findings
    )
    return gate.with_baseline(summary, old, replace(comparison, findings=(*findings, *own)))
