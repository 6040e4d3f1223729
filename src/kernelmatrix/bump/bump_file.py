"""bump.json, as types. Its schema is generated from these, so only add to them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ..compare.comparison_file import Compared, compared
from ..model.findings import Finding
from ..model.results import FORMAT, Counts, Evidence, Result, count
from ..model.status import Status
from ..results.changes import Change
from ..results.result_files import from_fields
from .bump_verdict import Bump


@dataclass(frozen=True)
class MovedPin:
    name: str
    platform: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Side:
    counts: Counts
    filters: tuple[str, ...]
    versions: Mapping[str, str]


@dataclass(frozen=True)
class BumpedSession:
    session: str
    evidence: Evidence
    old: Side
    new: Side


@dataclass(frozen=True, kw_only=True)
class BumpFile:
    """bump.json."""

    format: int = FORMAT
    exit_status: Status
    pins: list[MovedPin]
    sessions: list[BumpedSession]
    changes: tuple[Change, ...]
    comparison: Compared
    written: list[str]
    findings: list[Finding]


def bump(judged: Bump, written: list[str]) -> BumpFile:
    def side(run: Result) -> Side:
        return from_fields(Side, run, counts=count(run.tests))

    return BumpFile(
        exit_status=judged.status,
        pins=[
            MovedPin(each.name, each.platform, *(str(pin) if pin else None for pin in (each.old, each.new)))
            for each in judged.moves
        ],
        sessions=[BumpedSession(new.session, new.evidence, side(old), side(new)) for old, new in judged.runs],
        changes=judged.changes,
        comparison=compared(judged.comparison),
        written=written,
        findings=judged.findings,
    )
