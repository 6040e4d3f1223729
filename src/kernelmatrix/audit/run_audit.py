"""`kernelmatrix audit`: inspect the project, take out the findings that the baseline accepts, and report the rest."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..config import find_root, load
from ..config.matrix import AUDIT_BASELINE, AuditSettings
from ..envs.venv import Venv
from ..model.finding_kinds import AUDIT_WARNINGS, Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.status import Status
from ..model.text import plural
from ..output import github_actions, markdown
from ..output.command_output import Output
from ..output.progress import Progress
from ..results import store
from ..system import json_files
from . import executed, inspection
from .accepted import Baseline
from .audit_file import AuditFile
from .source_audit import Audit

_MAX_MARKDOWN_BYTES = 100_000


@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    """The arguments of `kernelmatrix audit`."""

    paths: tuple[Path, ...]  # where the results are
    junit: tuple[Path, ...]  # if given, the test files are checked against these, and not against the suites
    baseline: Path | None
    accept: bool
    fail: bool
    python: str  # the interpreter to collect in, if there are no `environments`
    environments: Venv | None  # the folder that holds nox's environments


def audit_project(options: AuditOptions, output: Output) -> Status:
    """Audit the project in the current folder, and report the findings."""
    if options.junit and not find_root(Path.cwd()):
        settings = _override(AuditSettings(Path(AUDIT_BASELINE)), options)
        inspected = inspection.audit_junit(Path.cwd(), None, (*options.junit, *options.paths))
        return report_audit(inspected, settings, None, output, accept=options.accept)

    matrix = load(Path.cwd(), for_audit=True)
    settings = _override(matrix.audit_settings, options)
    if options.junit:
        inspected = inspection.audit_junit(matrix.root, matrix, (*options.junit, *options.paths))
    else:
        progress = Progress(output.console, "audit", quiet=True)
        inspected = inspection.audit_matrix(matrix, options.paths, options.python, options.environments, progress)
    return report_audit(inspected, settings, matrix.results / "audit", output, accept=options.accept)


def _override(settings: AuditSettings, options: AuditOptions) -> AuditSettings:
    """Return the configured settings, with `--baseline` and `--fail` applied."""
    if options.baseline:
        if not options.accept and not options.baseline.exists():
            raise KernelmatrixError(Kind.BAD_USAGE, str(options.baseline), "does not exist; --accept writes it")
        settings = replace(settings, baseline=options.baseline)
    if options.fail:
        settings = replace(settings, fail_on=AUDIT_WARNINGS)
    return settings


def report_audit(audit: Audit, settings: AuditSettings, folder: Path | None, output: Output, *, accept: bool) -> Status:
    """Report an audit, write audit.json in `folder`, and return the exit status.

    With `accept`, the audit's findings are first written to the baseline.
    """
    baseline = _read_baseline(settings.baseline)
    unique_findings = dict.fromkeys(audit.findings)
    findings = [_apply_fail_on(finding, settings.fail_on) for finding in unique_findings]
    unchecked_kinds = _unchecked_kinds(audit)
    if accept:
        baseline = _accept_findings(baseline, findings, unchecked_kinds)
        json_files.write_json(settings.baseline, baseline)

    findings, accepted, stale = baseline.split(findings)
    stale = [entry for entry in stale if Kind(entry.kind) not in unchecked_kinds]
    if stale:
        message = f"{plural(len(stale), 'accepted finding')} no longer applies; --accept drops them"
        findings.append(Finding.of(Kind.STALE_BASELINE, os.path.relpath(settings.baseline), message))

    summary = _summary_line(audit, findings, accepted, settings.baseline)
    status = Status.worst(finding.status for finding in findings)
    document = AuditFile(
        exit_status=status,
        test_files=len(audit.test_files),
        results=audit.result_count,
        accepted=accepted,
        findings=findings,
    )
    if folder:
        store.make_folder(folder)
        json_files.write_json(folder / "audit.json", document)
    github_actions.publish(output.console, _markdown_report(status, summary, findings), findings, (), audit.root)
    return output.conclude("audit", summary, findings, vars(document), in_full=True)


def _unchecked_kinds(audit: Audit) -> list[Kind]:
    """Return the kinds of finding that need results which this audit did not have."""
    kinds: list[Kind] = []
    if not audit.result_count:
        kinds += executed.KINDS
    if not audit.has_checked_kernels:
        kinds.append(Kind.NEVER_LAUNCHED)
    return kinds


def _read_baseline(path: Path) -> Baseline:
    if not path.exists():
        return Baseline(accepted=())
    return json_files.read_json(path, Baseline, Kind.BAD_CONFIG)


def _apply_fail_on(finding: Finding, fail_on: Collection[Kind]) -> Finding:
    """Turn a warning into an error, if the project wants to fail on its kind."""
    if finding.kind in fail_on and finding.severity == "warning":
        return replace(finding, severity="error")
    return finding


def _accept_findings(baseline: Baseline, findings: Sequence[Finding], unchecked_kinds: Collection[Kind]) -> Baseline:
    """Return a baseline that accepts the errors and warnings. Raise an error if the audit is incomplete."""
    for finding in findings:
        if finding.status is Status.INCOMPLETE:
            message = f"{finding.message}; so the baseline is left as it was"
            raise KernelmatrixError(finding.kind, finding.subject, message)
    errors_and_warnings = [finding for finding in findings if finding.severity != "note"]
    return baseline.accepting(errors_and_warnings, unchecked_kinds)


def _summary_line(audit: Audit, findings: Sequence[Finding], accepted: Sequence[Finding], baseline_path: Path) -> str:
    """Return a line such as `12 test files, against 3 results; 2 never_ran`."""
    test_files = plural(len(audit.test_files), "test file")
    if audit.result_count:
        parts = [f"{test_files}, against {plural(audit.result_count, 'result')}"]
    else:
        parts = [f"{test_files}, and no results, so what ran is unchecked"]
    for kind, count in Counter(finding.kind for finding in findings).items():
        parts.append(f"{count:,} {kind}")
    if accepted:
        parts.append(f"{len(accepted):,} accepted in {os.path.relpath(baseline_path)}")
    return "; ".join(parts)


def _markdown_report(status: Status, summary: str, findings: Sequence[Finding]) -> str:
    sections = [
        markdown.heading(status, f"Audit {status.label}"),
        markdown.text(summary),
        markdown.findings_table(findings, "the log"),
    ]
    return markdown.page(sections, _MAX_MARKDOWN_BYTES, "the log")
