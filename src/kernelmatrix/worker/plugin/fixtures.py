"""The fixtures that tests can use."""

from __future__ import annotations

from collections.abc import Callable

import pytest

from ...model.declared import dtype_name
from ...model.results import Relaxation
from ...model.targets import Target
from ..timing.bench_fixture import Bench
from .markers import MARKERS, mark_unsupported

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
    marks = request.config.stash[MARKERS].of(item)

    def bounds(dtype: object = None, **defaults: float) -> dict[str, float]:
        name = "" if dtype is None else dtype_name(dtype)
        declared = [each for each in marks.tolerances if not each.dtypes or name in each.dtypes]
        winners = {key: each for each in declared for key in each.values if key in defaults}
        for each in declared:
            if used := {key: each.values[key] for key, winner in winners.items() if winner is each}:
                item.stash.setdefault(RELAXATIONS, []).append(Relaxation(item.nodeid, name, used, each.reason))
        return {**defaults, **{key: winner.values[key] for key, winner in winners.items()}}

    return bounds


@pytest.fixture
def bench(request: pytest.FixtureRequest) -> Bench:
    """`bench(fn, op=..., variant=..., impl=..., params=..., bytes=..., flops=...)` times `fn()`."""
    item, markers = request.node, request.config.stash[MARKERS]
    target = markers.platform.target

    def refuse(backend: str) -> None:
        mark_unsupported(item, f"{backend} is only interpreted here, and so is never timed")

    for name in markers.of(item).need.names:
        if name in target.interpreted and not target.emulated:
            refuse(name)
    timer = item.stash[BENCH] = Bench(item, target, refuse)
    return timer
