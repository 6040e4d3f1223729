"""`kernelmatrix audit`: the verdict, less what the baseline accepts."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from ..config.matrix import Auditing
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.status import Status
from ..model.text import plural
from ..output import github_actions, markdown
from ..output.command_output import Output
from ..results import store
from ..system import json_files
from . import audit_file, executed
from .accepted import Baseline
from .inspection import Audit


def conclude(audit: Audit, settings: Auditing, folder: Path | None, output: Output, *, accept: bool) -> Status:
    path = settings.baseline
    baseline = json_files.decode(path, Baseline, Kind.BAD_CONFIG) if path.exists() else Baseline(accepted=())
    findings = [
        replace(each, severity="error") if each.kind in settings.fail_on and each.severity == "warning" else each
        for each in dict.fromkeys(audit.findings)
    ]
    unchecked = () if audit.runs else executed.KINDS
    if accept:
        if hole := next((each for each in findings if each.status is Status.INCOMPLETE), None):
            raise KernelmatrixError(hole.kind, hole.subject, f"{hole.message}; so the baseline is left as it was")
        baseline = baseline.renewed((each for each in findings if each.severity != "note"), unchecked)
        json_files.write_json(path, baseline)
    findings, accepted, paid = baseline.split(findings)
    if paid := [each for each in paid if Kind(each.kind) not in unchecked]:
        message = f"{plural(len(paid), 'accepted finding')} no longer applies; --accept drops them"
        findings.append(Finding.of(Kind.STALE_BASELINE, os.path.relpath(path), message))
    kinds = Counter(each.kind for each in findings)
    said = f"{plural(len(audit.files), 'test file')}, " + (
        f"against {plural(audit.runs, 'result')}" if audit.runs else "and no results, so what ran is unchecked"
    )
    said += "".join(f"; {count:,} {kind}" for kind, count in kinds.items())
    said += f"; {len(accepted):,} accepted in {os.path.relpath(path)}" * bool(accepted)
    status = Status.worst(each.status for each in findings)
    document = audit_file.AuditFile(
        exit_status=status, test_files=len(audit.files), results=audit.runs, accepted=accepted, findings=findings
    )
    page = markdown.page(
        [
            markdown.heading(status, f"Audit {status.label}"),
            markdown.text(said),
            markdown.findings_table(findings, "the log"),
        ],
        100_000,
        "the log",
    )
    if folder:
        store.make_folder(folder)
        json_files.write_json(folder / "audit.json", document)
    github_actions.publish(output.console, page, findings, (), audit.root)
    return output.conclude("audit", said, findings, vars(document), in_full=True)
