"""Draw the tests of `run --sample`: a few at random, spread over the suites and their files.

Only as many files are imported as the sample needs, so the cost does not grow with the size of a suite.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from ..model.events import Sampled
from ..model.ids import file_of
from ..model.sample import Sample
from .suite_run import SuiteRun
from .supervisor import Supervisor

_Item = TypeVar("_Item")
_File = tuple[SuiteRun, str]


def draw(sample: Sample, suite_runs: Sequence[SuiteRun], supervisor: Supervisor) -> None:
    """Choose the sample's tests, and leave all the others out of the suites and out of the result."""
    shuffled_files = []
    for suite_run in suite_runs:
        shuffled_files.append([(suite_run, path) for path in sorted(suite_run.files, key=sample.rank)])
    tests_by_file = _collect_enough(list(_take_turns(shuffled_files)), sample.size)
    _collect_named_files(suite_runs, supervisor)
    shuffled_tests = []
    for (suite_run, _), tests in tests_by_file.items():
        shuffled_tests.append([(suite_run, test) for test in sorted(tests, key=sample.rank)])

    chosen = defaultdict(list)
    for suite_run, test in itertools.islice(_take_turns(shuffled_tests), sample.size):
        chosen[suite_run].append(test)
    for suite_run in suite_runs:
        suite_run.only = tuple(chosen[suite_run])
        supervisor.record(Sampled(suite_run.plan.suite, suite_run.plan.variant, suite_run.only))


def _collect_enough(files: Sequence[_File], wanted: int) -> dict[_File, list[str]]:
    """Collect files in order, until `wanted` of them have a test or none is left. Return the tests of those."""
    tests_by_file: dict[_File, list[str]] = {}
    start = 0
    rounds = 0
    while len(tests_by_file) < wanted and start < len(files):
        # Each round takes more, because with `-k` most files may have no test.
        end = start + (wanted - len(tests_by_file)) * 4**rounds
        tests_by_file.update(_collect(files[start:end]))
        start = end
        rounds += 1
    return tests_by_file


def _collect_named_files(suite_runs: Sequence[SuiteRun], supervisor: Supervisor) -> None:
    """Collect the files of the test ids on the command line too, so that an id that does not exist is reported."""
    named_files = {file_of(name) for name in supervisor.pytest_config.named if "::" in name}
    for suite_run in suite_runs:
        if files := named_files.intersection(supervisor.suite_state(suite_run.plan).uncollected_files):
            suite_run.collect(sorted(files))


def _collect(files: Sequence[_File]) -> dict[_File, list[str]]:
    """Return the tests of each of these files that has any, in the order of the files."""
    paths_by_suite = defaultdict(list)
    for suite_run, path in files:
        paths_by_suite[suite_run].append(path)
    tests = defaultdict(list)
    for suite_run, paths in paths_by_suite.items():
        for test in suite_run.collect(paths):
            tests[suite_run, file_of(test)].append(test)
    return {file: tests[file] for file in files if file in tests}


def _take_turns(lists: Iterable[Sequence[_Item]]) -> Iterator[_Item]:
    """Yield the first item of each list, then the second of each, and so on."""
    for items in itertools.zip_longest(*lists):
        yield from (item for item in items if item is not None)
