"""Running sessions on two sets of pins, in environments apart from the user's own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ..config import Matrix
from ..envs import resolver
from ..envs.venv import Venv
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.results import Result
from ..model.status import Status
from ..output.progress import Progress
from ..runner import session
from ..runner.request import Request
from ..system.programs import cache


def measure(
    sides: Mapping[str, Matrix], requests: Sequence[Request], rounds: int, progress: Callable[[str], Progress]
) -> dict[str, list[Result]]:
    """By side. All is built before anything runs, because a failed build makes the runs pointless."""
    results: dict[str, list[Result]] = {side: [] for side in sides}

    def on(side: str, request: Request) -> Request:
        matrix, name = sides[side], request.platform.name
        return replace(request, platform=matrix.platforms[name], venv=Venv(cache("bump", matrix.root, name) / side))

    for side in ("new", "old"):
        for request in requests:
            _go_on(side, session.install(sides[side], on(side, request), progress(f"{request.platform.name}, {side}")))
    for request in requests:
        name = request.platform.name
        for number in range(1, rounds + 1):
            for side in ("old", "new") if number % 2 else ("new", "old"):
                matrix = replace(sides[side], results=sides[side].results / "bump" / side / str(number))
                asked = replace(on(side, request), only_benchmarks=number > 1)
                results[side].append(session.run(matrix, asked, progress(f"{name}, {side}")))
                _go_on(side, results[side][-1].findings)
            if all(figure.exact for figure in results["new"][-1].benchmarks):  # only a timing varies
                break
    return results


def _go_on(side: str, findings: Sequence[Finding]) -> None:
    for each in findings:
        if each.kind is Kind.INTERRUPTED:
            raise KernelmatrixError(each.kind, "bump", f"{each.message}; no pin was changed")
        if each.status in (Status.WRONG_USAGE, Status.WRONG_ENVIRONMENT):
            unreachable = each.kind is Kind.INSTALL_FAILED and resolver.out_of_reach(each.message)
            raise KernelmatrixError(
                Kind.UNCHECKED if unreachable else each.kind, each.subject, f"on the {side} pins: {each.message}"
            )
