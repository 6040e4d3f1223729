"""`kernelmatrix impls`: list the implementations that can be timed on a platform."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ..config import Matrix
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.results import FORMAT
from ..model.text import nearest, unknown_name
from ..output import terminal
from ..output.command_output import Output
from ..output.console import Console


def list_impls(matrix: Matrix, platform_name: str, names: Sequence[str], output: Output) -> None:
    """Print the implementations and the baseline of each named operator, or of every operator if none is named."""
    platform = matrix.platform(platform_name)
    for name in names:
        if name not in matrix.ops:
            raise KernelmatrixError(Kind.BAD_USAGE, "--op", unknown_name("operator", name, matrix.ops))

    listing = {}
    findings: list[Finding] = []
    for name in sorted(set(names or matrix.ops)):
        op = matrix.ops[name].on(platform.native.name, platform.targets[0])
        findings += _misspelled_backends(name, op.impls.values(), matrix)
        if impls := op.rivals(platform.targets):
            listing[name] = {"impls": impls, "baseline": op.baseline}
        else:
            why = op.why_not_timed(op.baseline, platform.targets) or f"has nothing to compare with {op.baseline}"
            findings.append(Finding.of(Kind.OP_LEFT_OUT, name, f"on {platform.name}, {why}"))

    terminal.show_findings(Console(stderr=True), findings)
    output.print_json({"format": FORMAT, "ops": listing, "findings": findings})
    if not output.as_json:
        for name, entry in listing.items():
            output.console.say(f"{name}: impls={','.join(entry['impls'])} baseline={entry['baseline']}")


def _misspelled_backends(op_name: str, backends: Iterable[str], matrix: Matrix) -> Iterator[Finding]:
    """Yield a finding for each backend that no target allows, but whose name is close to one that is allowed."""
    allowed = matrix.vocabulary.backends
    for backend in sorted(set(backends).difference(allowed)):
        if suggestion := nearest(backend, allowed):
            message = f"no target allows the backend {backend!r}; is it {suggestion!r}?"
            yield Finding.of(Kind.UNKNOWN_BACKEND, op_name, message)
