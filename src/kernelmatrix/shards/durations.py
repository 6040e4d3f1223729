"""The recorded durations of tests, by which all shards split a session."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..model.finding_kinds import Kind
from ..model.results import FORMAT, Outcome, Result
from ..system import json_files


def durations(path: Path) -> Durations:
    return json_files.decode(path, Durations, Kind.BAD_CONFIG) if path.exists() else Durations(sessions={})


@dataclass(frozen=True, kw_only=True)
class Durations:
    """The seconds that each test took, by session."""

    format: int = FORMAT
    sessions: Mapping[str, Mapping[str, float]]

    def of(self, session: str) -> Mapping[str, float]:
        return self.sessions.get(session, {})

    def digest(self, session: str) -> str:
        return (
            hashlib.sha256(repr(sorted(self.of(session).items())).encode()).hexdigest()[:12] if self.of(session) else ""
        )

    def with_results(self, results: Iterable[Result]) -> Durations:
        """A whole run replaces its session's, and a partial one adds to them."""
        sessions = dict(self.sessions)
        for result in results:
            tests = sorted(
                (each for each in result.tests if each.outcome is not Outcome.NOT_RUN), key=lambda each: each.duration
            )
            whole = result.finished and len(tests) == len(result.tests) and not result.filters and not result.tier
            own = {} if whole else dict(self.of(result.session))
            own |= {test.id: float(f"{test.duration:.2g}") for test in tests}
            sessions[result.session] = dict(sorted(own.items()))
        return Durations(sessions=dict(sorted(sessions.items())))
