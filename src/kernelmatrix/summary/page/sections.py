"""What the page's tables hold."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from ...model.findings import Finding
from ...model.results import Outcome, Result, TestResult
from ...model.targets import KEY_PACKAGES
from ...model.text import clip, first_line, printable
from ...output.terminal import rerun_prefix
from .. import outcome_table as analysis
from ..overview import Overview

_EVIDENCE_CHARACTERS = 8_000_000  # shared by all the failures


def findings(found: Iterable[Finding]) -> list[tuple[Finding, list[str]]]:
    """One of each message, with all its subjects. Those that keep the summary from passing come first."""
    groups = defaultdict(list)
    for each in sorted(found, key=lambda each: (not each.status, each.severity == "note")):
        groups[each.kind, each.severity, each.message].append(each)
    return [(own[0], [each.subject for each in own]) for own in groups.values()]


@dataclass(frozen=True)
class Package:
    name: str
    versions: list[tuple[str, bool]]  # in each session, and whether it is pinned there

    @property
    def differs(self) -> bool:
        return len({version for version, _ in self.versions if version}) > 1


@dataclass(frozen=True)
class Pins:
    sessions: list[Result]
    main: list[Package]
    others: list[Package]


def pins(results: Sequence[Result]) -> Pins:
    known = [each for each in results if each.python]
    names = sorted(
        {name for each in known for name in each.versions}, key=lambda name: (name not in KEY_PACKAGES, name)
    )
    packages = [Package(name, [(each.versions.get(name, ""), name in each.pins) for each in known]) for name in names]
    from_git = {name for each in known for name, pin in each.pins.items() if "://" in pin}
    main = [each for each in packages if each.differs or each.name in (*KEY_PACKAGES, *from_git)]
    return Pins(known, main, [each for each in packages if each not in main])


def table(overview: Overview, glyphs: Mapping[Outcome, str]) -> str:
    """Return the JSON for page.js. Each text, and each pattern of outcomes across the sessions, is there once."""
    results = overview.summary.counted
    rows = analysis.rows(results)
    codes = {outcome: index for index, outcome in enumerate(Outcome)}
    suites = {key: index for index, key in enumerate(overview.suites)}
    room = _EVIDENCE_CHARACTERS // max(sum(map(len, overview.notable.values())), 1)
    texts: dict[str, int] = {}

    def said(test: TestResult) -> list[int]:
        parts = [
            first_line(test.reason),
            *(clip(each, room) for each in (test.detail, test.output) if test.detail or test.output),
        ]
        return [texts.setdefault(printable(each), len(texts)) for each in parts]

    patterns: dict[tuple[tuple[int, int], ...], int] = {}
    pattern_of_row = []
    explanations: list[dict[int, list[int]]] = [{} for _ in results]
    for index, row in enumerate(rows):
        pattern = tuple([(column, codes[test.outcome]) for column, test in row.cells.items()])
        pattern_of_row.append(patterns.setdefault(pattern, len(patterns)))
        for column, test in row.cells.items():
            if test.reason or test.detail:
                explanations[column][index] = said(test)
    sessions = [
        {
            "name": printable(result.name),
            "said": explanations[column],
            "rerun": {suites[key]: shlex.join(rerun_prefix(result, *key)) for key in overview.grid[result.name]},
        }
        for column, result in enumerate(results)
    ]
    document = {
        "outcomes": [{"name": each.value, "glyph": glyphs[each], "fails": each.fails} for each in Outcome],
        "suites": list(map(printable, overview.suites.values())),
        "ids": [printable(row.id) for row in rows],
        "suite": [suites[row.suite] for row in rows],
        "patterns": list(map(dict, patterns)),
        "pattern": pattern_of_row,
        "differs": "".join(["01"[row.differs] for row in rows]),
        "nowhere": "".join(["01"[row.ran_nowhere] for row in rows]),
        "sessions": sessions,
        "texts": list(texts),
    }
    # Only `<` can end a script element, and in JSON it is always inside a string.
    return msgspec.json.encode(document).replace(b"<", b"\\u003c").decode()
