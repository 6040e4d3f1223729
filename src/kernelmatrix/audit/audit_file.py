"""audit.json, as a type. Its schema is generated from this, so only add to it."""

from __future__ import annotations

from dataclasses import dataclass

from ..model.findings import Finding
from ..model.results import FORMAT
from ..model.status import Status


@dataclass(frozen=True, kw_only=True)
class AuditFile:
    """audit.json."""

    format: int = FORMAT
    exit_status: Status
    test_files: int
    results: int
    accepted: list[Finding]
    findings: list[Finding]
