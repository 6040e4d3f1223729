"""Every test against every session."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..model.ids import lineage, scope_of
from ..model.results import Outcome, Result, TestResult

Cells = dict[int, TestResult]  # by the session's column; one that lacks the test has no entry

_RAN = frozenset(each for each in Outcome if each.ran)


@dataclass(frozen=True, slots=True)
class Row:
    suite: tuple[str, str]
    id: str
    cells: Cells
    differs: bool
    ran_nowhere: bool


def rows(results: Sequence[Result]) -> list[Row]:
    """Return a row for each test. The work grows with the number of outcomes, and not with tests times sessions."""
    suites: dict[tuple[str, str], dict[str, Cells]] = defaultdict(lambda: defaultdict(dict))
    columns: dict[tuple[str, str], set[int]] = defaultdict(set)  # the sessions that have each suite
    for column, result in enumerate(results):
        for test in result.tests:
            suite = test.suite, test.variant
            suites[suite][test.id][column] = test
            columns[suite].add(column)
    ran: set[str] = set()
    for tests in suites.values():
        _spread_files(tests)
        ran.update(name for name, cells in tests.items() if any(test.outcome in _RAN for test in cells.values()))
    return [
        Row(suite, name, cells, _differs(cells, len(columns[suite])), name not in ran)
        for suite, tests in suites.items()
        for name, cells in tests.items()
    ]


def _differs(cells: Cells, sessions_with_suite: int) -> bool:
    return len(cells) < sessions_with_suite or len({test.outcome for test in cells.values()}) > 1


def _spread_files(tests: dict[str, Cells]) -> None:
    """A file that one session never got into stands there for each test that the others found in it."""
    files = {scope_of(name): name for name in tests if "::" not in name}
    if not 0 < len(files) < len(tests):
        return
    spread = set()
    for name, cells in tests.items():
        for file in (files[each] for each in lineage(name) if each in files and files[each] != name):
            for column, whole_file in tests[file].items():
                cells.setdefault(column, whole_file)
            spread.add(file)
    for file in spread:
        del tests[file]
