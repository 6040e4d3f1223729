"""The format of `kernelmatrix kernels --json`. The published schema is generated from this type, so only add to it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ..model.findings import Finding
from ..model.results import FORMAT
from ..model.status import Status

KernelState = Literal["passed", "failed", "compiled", "not_launched"]


@dataclass(frozen=True)
class KernelRow:
    """One of the project's kernels, and its state in each session."""

    name: str
    path: str
    line: int
    sessions: dict[str, KernelState]


@dataclass(frozen=True, kw_only=True)
class KernelsFile:
    """Every kernel of the project against every session."""

    format: int = FORMAT
    exit_status: Status
    kernels: list[KernelRow]
    findings: list[Finding]
