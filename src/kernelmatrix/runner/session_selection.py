"""A session's part in `--changed`: telling each suite which tests to leave out, and counting those that it did."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ..config import Matrix
from ..model.events import Found
from ..model.plan import Plan
from ..model.results import Source, Unchanged, suite_label
from ..selection import checkout_state
from ..selection.checkout_changes import Checkout
from ..selection.choose_tests import choose_tests
from ..system import json_files
from . import discovery
from .request import Request
from .supervisor import Supervisor


class SessionSelection:
    """The tests that one session leaves out, because nothing that they depend on has changed."""

    def __init__(
        self,
        matrix: Matrix,
        request: Request,
        conditions: Mapping[str, str],
        environ: Mapping[str, str],
        supervisor: Supervisor,
    ) -> None:
        self._supervisor = supervisor
        folder = request.maps or matrix.results
        files = checkout_state.file_digests(matrix, request.maps)
        test_files = set(discovery.files_named_as_tests(files, matrix.root))
        session_files: set[str] = set()
        for suite in matrix.suites.values():
            suite_files = discovery.suite_files(suite, matrix.root)
            test_files.update(suite_files)
            if suite.kind == "pytest" and request.platform.name in suite.platforms:
                session_files.update(suite_files)
        now = Checkout(matrix.root, files, environ, test_files, session_files, matrix.reaches_no_test)
        self._choice = choose_tests(folder, request.platform.name, conditions, now)
        supervisor.record(*map(Found, self._choice.findings))

    def narrow(self, plan: Plan) -> None:
        """Write the list of a suite's tests to leave out, where its processes look for it."""
        choice = self._choice.suites[suite_label(plan.suite, plan.variant)]
        json_files.write_json(Path(plan.unchanged_file), list(choice.unchanged))
        state = self._supervisor.suite_state(plan)
        state.why_chosen = lambda test_id: choice.reasons.get(test_id, self._choice.reason_for_others)

    def left_out(self) -> Unchanged:
        """Return what the suites have really left out. A recorded test may be gone, or be deselected anyway."""
        recorded: list[tuple[float, Source]] = []
        for key, state in self._supervisor.result_builder.suites.items():
            recorded += [self._choice.suites[suite_label(*key)].unchanged[test_id] for test_id in state.unchanged]
        sources = sorted({source for _, source in recorded}, key=str)
        return Unchanged(len(recorded), round(sum(seconds for seconds, _ in recorded), 2), tuple(sources))
