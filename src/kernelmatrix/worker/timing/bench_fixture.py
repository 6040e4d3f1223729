"""The `bench` fixture, and the same records from pytest-benchmark's."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeVar

import pytest

from ...model.results import Benchmark, identity, scalar
from ...model.targets import Target
from ..emulate.emulation_state import NEVER_TIMED, EmulationLimit, emulation
from . import timers
from .reference import check, copied

T = TypeVar("T")


class Bench:
    def __init__(self, item: pytest.Item, target: Target, refuse: Callable[[str], None]) -> None:
        self._item = item
        self._target = target
        self._refuse = refuse
        self.records: list[Benchmark] = []

    def __call__(
        self,
        fn: Callable[[], T],
        *,
        op: str | None = None,
        variant: str | None = None,
        impl: str | None = None,
        params: Mapping[str, object] | None = None,
        bytes: float | None = None,  # noqa: A002 - the name that kernel authors use
        flops: float | None = None,
        reference: object = None,
        rtol: float | None = None,
        atol: float | None = None,
        max_seconds: float = 1.0,
    ) -> T:
        """Time `fn()`, and give back what its first call returned."""
        __tracebackhide__ = True
        rates = {("bandwidth", "TB/s"): bytes, ("throughput", "TFLOP/s"): flops}
        for name, amount in (("bytes", bytes), ("flops", flops), ("max_seconds", max_seconds)):
            if amount is not None and not 0 < amount < math.inf:
                raise ValueError(f"{name} should be above 0, not {amount!r}")
        if self._target.emulated:
            _only_compile(fn)
        before = emulation.launches.copy()
        result = timers.completed(fn())  # compiles, and is never a sample
        for backend in emulation.launches - before:
            self._refuse(backend)
        if reference is not None:
            check(copied(result), reference() if callable(reference) else reference, rtol, atol)
        method, seconds = timers.measure(fn, result, self._target, max_seconds)
        labels = _labels(self._item, {"op": op, "variant": variant, "impl": impl}, params)
        figures = {("time", "us"): [each * 1e6 for each in seconds]}
        figures |= {key: [float(amount) / each / 1e12 for each in seconds] for key, amount in rates.items() if amount}
        for (metric, unit), samples in figures.items():
            self.records.append(Benchmark.of(samples, **labels, metric=metric, unit=unit, method=method))
        return result


def _only_compile(fn: Callable[[], object]) -> NoReturn:
    """A benchmark has the shapes that matter, so its kernels' resource figures are worth having."""
    __tracebackhide__ = True
    emulation.compiled = False
    emulation.unchecked(NEVER_TIMED)
    with contextlib.suppress(EmulationLimit):
        fn()
    emulation.shortfall = None
    emulation.too_large(NEVER_TIMED)


def from_pytest_benchmark(item: pytest.Item) -> list[Benchmark]:
    fixture = (getattr(item, "funcargs", None) or {}).get("benchmark")
    seconds = getattr(getattr(getattr(fixture, "stats", None), "stats", None), "data", None)
    if not seconds:
        return []
    samples = [each * 1e6 for each in seconds]
    return [Benchmark.of(samples, **_labels(item, {}, None), metric="time", unit="us", method="pytest-benchmark")]


def _labels(item: pytest.Item, given: Mapping[str, str | None], params: Mapping[str, object] | None) -> dict[str, Any]:
    """Whatever is not given comes from the test's own name, parameters and `op` marker."""
    mark = item.get_closest_marker("op")
    own = {**({"op": mark.args[0]} if mark else {}), **getattr(getattr(item, "callspec", None), "params", {})}
    chosen = {key: name for key, name in given.items() if name is not None}
    labels = identity(item.nodeid.partition("::")[2], own | chosen)
    if params is not None:
        labels["params"] = {str(key): scalar(value) for key, value in params.items()}
    return {**labels, "test": item.nodeid}
