"""The checks of a bump that need no test run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..config import Matrix
from ..drift import UpstreamUses
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..pins import pin_checks
from ..pins.moves import Move
from ..system import checkout
from ..system.programs import Programs

_LINE_NUMBER = re.compile(r":\d+")


def new_pin_problems(old: Matrix, new: Matrix, moves: Sequence[Move], programs: Programs) -> list[Finding]:
    """Return the inconsistencies that the new pins have, and the old pins did not have."""
    platforms = list(dict.fromkeys(move.platform for move in moves))
    if not platforms:
        return []
    before = pin_checks.check_consistency(old, [old.platforms[name] for name in platforms], programs)
    after = pin_checks.check_consistency(new, [new.platforms[name] for name in platforms], programs)
    # An old problem may have moved to another line.
    known = {_without_line_numbers(finding) for finding in before}
    return [finding for finding in after if _without_line_numbers(finding) not in known]


def _without_line_numbers(finding: Finding) -> str:
    return _LINE_NUMBER.sub("", f"{finding.subject} {finding.message}")


def upstream_drift(matrix: Matrix, moves: Sequence[Move], programs: Programs) -> Iterator[Finding]:
    """Yield a finding for each use of an upstream's API that the upstream's new version breaks."""
    for module, distribution in matrix.upstreams.items():
        # Several platforms may have the same move, and one check is enough.
        upstream_moves = [move for move in moves if move.name == distribution and move.new]
        distinct_moves = {(str(move.old), str(move.new)): move for move in upstream_moves}
        if not distinct_moves:
            continue
        uses = UpstreamUses(matrix, module, checkout.python_files(matrix.root), programs)
        yield from uses.unreadable
        for move in distinct_moves.values():
            assert move.new
            try:
                yield from uses.check_move(matrix.platforms[move.platform], move.new, move.old)
            except KernelmatrixError as error:
                if error.finding.kind is not Kind.UPSTREAM_DRIFT:
                    raise
                yield error.finding
