"""Matching the kernels that results have launched to those in the project's source."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..model.kernel_ids import INSTALLED_PREFIX, KernelId
from ..model.results import Outcome, Result
from .kernel_finder import ProjectKernels, SourceKernel
from .kernels_file import KernelRow, KernelState

# Of the tests that launched a kernel, the one whose outcome is first here decides its state.
_STATES: dict[Outcome, KernelState] = {
    Outcome.FAILED: "failed",
    Outcome.CRASHED: "failed",
    Outcome.TIMED_OUT: "failed",
    Outcome.PASSED: "passed",
    Outcome.FLAKY: "passed",
    Outcome.KNOWN_GAP: "failed",
}


@dataclass(frozen=True)
class KernelGrid:
    """The state of each kernel in each session that has recorded its launches."""

    sessions: list[str]
    rows: list[KernelRow]

    def never_launched(self) -> list[KernelRow]:
        return [row for row in self.rows if set(row.sessions.values()) == {"not_launched"}]

    def count(self, session: str, state: KernelState) -> int:
        return sum(row.sessions[session] == state for row in self.rows)


def with_launches(results: Iterable[Result]) -> list[Result]:
    """Return the results that have recorded their launches. Older ones, and other tools' junit, have not."""
    return [result for result in results if result.kernel_calls is not None]


def build_grid(project: ProjectKernels, results: Iterable[Result]) -> KernelGrid:
    """Return the grid. Results that have the same name count as one session."""
    results = with_launches(results)
    matcher = KernelMatcher(project, results)
    outcomes: dict[str, dict[SourceKernel, set[Outcome]]] = {result.name: defaultdict(set) for result in results}
    for result in results:
        for kernel_id, test_outcomes in _outcomes_by_kernel(result).items():
            for kernel in matcher.reached_by(kernel_id, result):
                outcomes[result.name][kernel] |= test_outcomes

    rows = []
    for kernel in sorted(matcher.kernels):
        states = {session: _state(by_kernel.get(kernel)) for session, by_kernel in outcomes.items()}
        rows.append(KernelRow(kernel.name, kernel.path, kernel.line, states))
    return KernelGrid(list(outcomes), rows)


def _outcomes_by_kernel(result: Result) -> dict[str, set[Outcome]]:
    """Return the outcomes of the tests that launched each kernel. One that only an import launched has none."""
    outcomes: dict[str, set[Outcome]] = {kernel_id: set() for kernel_id in result.kernel_calls or ()}
    for test in result.tests:
        for kernel_id in test.kernels:
            outcomes.setdefault(kernel_id, set()).add(test.outcome)
    return outcomes


def _state(outcomes: set[Outcome] | None) -> KernelState:
    if outcomes is None:
        return "not_launched"
    for outcome, state in _STATES.items():
        if outcome in outcomes:
            return state
    return "compiled"


class KernelMatcher:
    """Finds the kernel in the source that a result's id means.

    A launched kernel that the search of the source has missed is added, if it is in one of the project's files.
    """

    def __init__(self, project: ProjectKernels, results: Sequence[Result]) -> None:
        self.kernels = list(project.kernels)
        self._files = set(project.python_files)
        self._files_by_ending: dict[str, list[str]] = defaultdict(list)
        self._by_name: dict[tuple[str, str], list[SourceKernel]] = defaultdict(list)
        for path in project.python_files:
            parts = path.split("/")
            for start in range(len(parts)):
                self._files_by_ending["/".join(parts[start:])].append(path)
        for kernel in project.kernels:
            self._by_name[kernel.path, kernel.name].append(kernel)

        launched = {kernel_id for result in results for kernel_id in result.kernel_calls or ()}
        for function in filter(None, map(self._in_project, sorted(launched))):
            if (function.path, function.name) not in self._by_name:
                missed = _nearest(project.functions_named(function.name, function.path), function)
                self._by_name[function.path, function.name] = missed
                self.kernels += missed

    def reached_by(self, kernel_id: str, result: Result) -> Iterator[SourceKernel]:
        """Yield the launched kernel and its helpers, as far as they are the project's."""
        for text in (kernel_id, *(result.kernel_calls or {}).get(kernel_id, ())):
            if function := self._in_project(text):
                yield from _nearest(self._by_name.get((function.path, function.name), []), function)

    def _in_project(self, text: str) -> KernelId | None:
        """Return the id with the path of the project's file, also if the tests used an installed copy of that."""
        function = KernelId.parse(text)
        if function is None or function.path in self._files:
            return function
        if function.path.startswith(INSTALLED_PREFIX):
            paths = self._files_by_ending.get(function.path.removeprefix(INSTALLED_PREFIX))
            if paths:
                return function._replace(path=min(paths, key=len))
        return None


def _nearest(candidates: Sequence[SourceKernel], function: KernelId) -> list[SourceKernel]:
    """Return the nearest candidate, if there is any. Functions may share a name, and edits may have moved them."""
    return sorted(candidates, key=lambda kernel: abs(kernel.first_line - function.line))[:1]
