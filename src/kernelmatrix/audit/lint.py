"""Linting for code that lets a test go wrong, or go missing, on another vendor's device."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.text import first_line
from .lint_rules.capability_compare import find_capability_compares
from .lint_rules.early_return import find_early_returns
from .lint_rules.skip_without_reason import find_skips_without_reason
from .lint_rules.wall_clock import WallClockRule, is_benchmark
from .parsed_file import ParsedFile

_MESSAGES = {
    Kind.CAPABILITY_COMPARE: "compares a capability with no check of the vendor: gfx950 reports (9, 5), and has MXFP8",
    Kind.EARLY_RETURN: "passes without testing anything where there is no device; skip, or declare what it requires",
    Kind.WALL_CLOCK: "asserts on elapsed time, which holds only on one machine; make it a benchmark",
    Kind.SKIP_WITHOUT_REASON: "skips without saying why",
}
KINDS = tuple(_MESSAGES)


class _Violation(NamedTuple):
    kind: Kind
    node: ast.expr | ast.stmt


def check_file(path: str, tree: ast.Module, *, is_test: bool) -> Iterator[Finding]:
    """Yield a file's lint findings, in the order of its lines. The second line of each message is the code."""
    file = ParsedFile(tree)
    violations = [_Violation(Kind.CAPABILITY_COMPARE, node) for node in find_capability_compares(file)]
    if is_test:
        violations += _violations_in_tests(path, file)

    for kind, node in sorted(violations, key=lambda violation: violation.node.lineno):
        code = first_line(ast.unparse(node))
        yield Finding.of(kind, f"{path}:{node.lineno}", f"{_MESSAGES[kind]}\n{code}")


def _violations_in_tests(path: str, file: ParsedFile) -> Iterator[_Violation]:
    """Apply the rules that are only for test files."""
    wall_clock = WallClockRule(file)
    for test in file.tests:
        for statement in find_early_returns(file, test):
            yield _Violation(Kind.EARLY_RETURN, statement)
        for assertion in wall_clock.find_assertions(test):
            if not is_benchmark(path, test):
                yield _Violation(Kind.WALL_CLOCK, assertion)
    for skip in find_skips_without_reason(file):
        yield _Violation(Kind.SKIP_WITHOUT_REASON, skip)
