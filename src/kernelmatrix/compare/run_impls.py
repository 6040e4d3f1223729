"""`kernelmatrix impls`: list the implementations that can be timed on a platform."""

from __future__ import annotations

from collections.abc import Sequence

from ..config import Matrix
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.results import FORMAT
from ..model.text import nearest, unknown
from ..output import terminal
from ..output.command_output import Output
from ..output.console import Console


def list_impls(matrix: Matrix, platform_name: str, names: Sequence[str], output: Output) -> None:
    platform = matrix.platform(platform_name)
    if stranger := next((name for name in names if name not in matrix.ops), None):
        raise KernelmatrixError(Kind.BAD_USAGE, "--op", unknown("operator", stranger, matrix.ops))
    lines, findings = {}, []
    for name in sorted(set(names or matrix.ops)):
        op = matrix.ops[name].on(platform.native.name, platform.targets[0])
        for backend in sorted(set(op.impls.values()).difference(matrix.vocabulary.backends)):
            if close := nearest(backend, matrix.vocabulary.backends):
                message = f"no target allows the backend {backend!r}; is it {close!r}?"
                findings.append(Finding.of(Kind.UNKNOWN_BACKEND, name, message))
        if rivals := op.rivals(platform.targets):
            lines[name] = {"impls": rivals, "baseline": op.baseline}
        else:
            why = op.why_not(op.baseline, platform.targets) or f"has nothing to compare with {op.baseline}"
            findings.append(Finding.of(Kind.OP_LEFT_OUT, name, f"on {platform.name}, {why}"))
    terminal.show_findings(Console(stderr=True), findings)
    output.json({"format": FORMAT, "ops": lines, "findings": findings})
    for name, line in () if output.as_json else lines.items():
        output.console.say(f"{name}: impls={','.join(line['impls'])} baseline={line['baseline']}")
