"""The recorded durations of tests. All shards of a session use them to work out the same split."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..model.finding_kinds import Kind
from ..model.results import FORMAT, Outcome, Result
from ..system import json_files

_DIGEST_LENGTH = 12


@dataclass(frozen=True, kw_only=True)
class Durations:
    """The seconds that each test took, by session."""

    format: int = FORMAT
    sessions: Mapping[str, Mapping[str, float]]

    def for_session(self, session: str) -> Mapping[str, float]:
        """Return the seconds of a session's tests, by test id."""
        return self.sessions.get(session, {})

    def digest(self, session: str) -> str:
        """Return a short hash of a session's durations, or an empty string if it has none."""
        seconds = self.for_session(session)
        if not seconds:
            return ""
        return hashlib.sha256(repr(sorted(seconds.items())).encode()).hexdigest()[:_DIGEST_LENGTH]

    def with_results(self, results: Iterable[Result]) -> Durations:
        """Return updated durations. A whole run replaces those of its session, and a partial run adds to them."""
        sessions = dict(self.sessions)
        for result in results:
            tests = [test for test in result.tests if test.outcome is not Outcome.NOT_RUN]
            is_whole = result.finished and len(tests) == len(result.tests) and not result.filters and not result.tier
            seconds: dict[str, float] = {}
            if not is_whole:
                seconds.update(self.for_session(result.session))
            # A test may have run in several suites or variants. Its longest duration comes last, so that one is kept.
            for test in sorted(tests, key=lambda test: test.duration):
                seconds[test.id] = float(f"{test.duration:.2g}")
            sessions[result.session] = dict(sorted(seconds.items()))
        return Durations(sessions=dict(sorted(sessions.items())))


def read_durations(path: Path) -> Durations:
    """Read the file of durations. Return empty durations if it does not exist."""
    if not path.exists():
        return Durations(sessions={})
    return json_files.read_json(path, Durations, Kind.BAD_CONFIG)
