"""The fixtures that tests can use. `pytest --fixtures` shows their docstrings to the user."""

from __future__ import annotations

from collections.abc import Callable

import pytest

from ...model.declared import Tolerance, dtype_name
from ...model.results import Relaxation
from ...model.targets import Target
from ..timing.bench_fixture import Bench
from .markers import MARKERS, skip_as_unsupported

# What the fixtures leave in a test's stash, for the journal.
RELAXATIONS = pytest.StashKey[list[Relaxation]]()
BENCH = pytest.StashKey[Bench]()


@pytest.fixture(scope="session")
def target(request: pytest.FixtureRequest) -> Target:
    """The device under test: its `device`, `features`, `limits` and `fp8` type."""
    return request.config.stash[MARKERS].platform.target


@pytest.fixture
def tolerance(request: pytest.FixtureRequest) -> Callable[..., dict[str, float]]:
    """`tolerance(dtype, atol=..., rtol=...)` gives those bounds, or the ones declared for this platform."""
    item = request.node
    marks = request.config.stash[MARKERS].marks_for(item)

    def bounds(dtype: object = None, **defaults: float) -> dict[str, float]:
        name = "" if dtype is None else dtype_name(dtype)
        declarations = [declared for declared in marks.tolerances if not declared.dtypes or name in declared.dtypes]
        winners = _last_declaration_by_bound(declarations, defaults)

        result = dict(defaults)
        for declared in declarations:
            overrides = {bound: declared.values[bound] for bound, winner in winners.items() if winner is declared}
            if overrides:
                result.update(overrides)
                relaxation = Relaxation(item.nodeid, name, overrides, declared.reason)
                item.stash.setdefault(RELAXATIONS, []).append(relaxation)
        return result

    return bounds


def _last_declaration_by_bound(declarations: list[Tolerance], defaults: dict[str, float]) -> dict[str, Tolerance]:
    """For each bound in `defaults`, such as `atol`, return the last declaration that sets it."""
    winners = {}
    for declared in declarations:
        for bound in declared.values:
            if bound in defaults:
                winners[bound] = declared
    return winners


@pytest.fixture
def bench(request: pytest.FixtureRequest) -> Bench:
    """`bench(fn, op=..., variant=..., impl=..., params=..., bytes=..., flops=...)` times `fn()`."""
    item = request.node
    markers = request.config.stash[MARKERS]
    target = markers.platform.target

    def skip_interpreted(backend: str) -> None:
        skip_as_unsupported(item, f"{backend} is only interpreted here, and so is never timed")

    for name in markers.marks_for(item).need.names:
        if name in target.interpreted and not target.emulated:
            skip_interpreted(name)

    timer = Bench(item, target, skip_interpreted)
    item.stash[BENCH] = timer
    return timer
