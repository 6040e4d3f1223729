"""The format of audit.json. The published schema is generated from this type, so only add to it."""

from __future__ import annotations

from dataclasses import dataclass

from ..model.findings import Finding
from ..model.results import FORMAT
from ..model.status import Status


@dataclass(frozen=True, kw_only=True)
class AuditFile:
    """The contents of audit.json."""

    format: int = FORMAT
    exit_status: Status
    test_files: int
    results: int
    accepted: list[Finding]
    findings: list[Finding]
