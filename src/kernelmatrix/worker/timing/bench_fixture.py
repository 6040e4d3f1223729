"""Make benchmark records, from our `bench` fixture and from pytest-benchmark's `benchmark` fixture."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeVar

import pytest

from ...model.results import Benchmark, benchmark_labels, scalar
from ...model.targets import Target
from ..emulate.emulation_state import NEVER_TIMED, EmulationLimit, emulation
from . import timers
from .reference import check_answer, copy_arrays

T = TypeVar("T")

_MICROSECONDS_PER_SECOND = 1e6
_TERA = 1e12


class Bench:
    """The value of the `bench` fixture. Each call times one function, and adds its measurements to `records`."""

    def __init__(self, item: pytest.Item, target: Target, skip_interpreted: Callable[[str], None]) -> None:
        self._item = item
        self._target = target
        self._skip_interpreted = skip_interpreted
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
        """Time `fn()`, and return the result of its first call."""
        __tracebackhide__ = True
        for name, amount in (("bytes", bytes), ("flops", flops), ("max_seconds", max_seconds)):
            if amount is not None and not 0 < amount < math.inf:
                raise ValueError(f"{name} should be above 0, not {amount!r}")
        if self._target.emulated:
            _compile_and_stop(fn)

        launches_before = emulation.launches.copy()
        result = timers.wait_for(fn())  # this call compiles, so it is never a sample
        for backend in emulation.launches - launches_before:
            self._skip_interpreted(backend)

        if reference is not None:
            actual = copy_arrays(result)  # the reference may write into the kernel's output
            expected = reference() if callable(reference) else reference
            check_answer(actual, expected, rtol, atol)

        timing = timers.measure(fn, result, self._target, max_seconds)
        labels = _labels(self._item, {"op": op, "variant": variant, "impl": impl}, params)
        self._record(timing, labels, bytes, flops)
        return result

    def _record(
        self, timing: timers.Timing, labels: dict[str, Any], bytes_moved: float | None, flops: float | None
    ) -> None:
        """Record the time, and also the bandwidth and the throughput if the test gave the amount of work."""

        def add(metric: str, unit: str, samples: list[float]) -> None:
            self.records.append(
                Benchmark.from_samples(samples, **labels, metric=metric, unit=unit, method=timing.method)
            )

        add("time", "us", _to_microseconds(timing.seconds))
        if bytes_moved:
            add("bandwidth", "TB/s", _to_tera_per_second(bytes_moved, timing.seconds))
        if flops:
            add("throughput", "TFLOP/s", _to_tera_per_second(flops, timing.seconds))


def _compile_and_stop(fn: Callable[[], object]) -> NoReturn:
    """Compile a benchmark's kernels in emulation, and end the test without timing them.

    A benchmark uses realistic shapes, so it is useful to know which resources the compiler gives its kernels.
    """
    __tracebackhide__ = True
    emulation.has_compiled = False
    emulation.record_unrun_kernel(NEVER_TIMED)
    with contextlib.suppress(EmulationLimit):
        fn()
    emulation.limit_reached = None
    emulation.give_up(NEVER_TIMED)


def read_pytest_benchmark(item: pytest.Item) -> list[Benchmark]:
    """Return what pytest-benchmark has measured in this test, if anything."""
    fixtures = getattr(item, "funcargs", None) or {}
    metadata = getattr(fixtures.get("benchmark"), "stats", None)
    stats = getattr(metadata, "stats", None)
    seconds = getattr(stats, "data", None)
    if not seconds:
        return []
    samples = _to_microseconds(seconds)
    labels = _labels(item, {}, None)
    return [Benchmark.from_samples(samples, **labels, metric="time", unit="us", method="pytest-benchmark")]


def _labels(item: pytest.Item, given: Mapping[str, str | None], params: Mapping[str, object] | None) -> dict[str, Any]:
    """Return a benchmark's labels. Those that are not given come from the test's name, parameters and `op` marker."""
    parameters = {}
    if op_mark := item.get_closest_marker("op"):
        parameters["op"] = op_mark.args[0]
    callspec = getattr(item, "callspec", None)
    parameters.update(getattr(callspec, "params", {}))
    parameters.update({key: value for key, value in given.items() if value is not None})

    test_name = item.nodeid.partition("::")[2]
    labels = benchmark_labels(test_name, parameters)
    if params is not None:
        labels["params"] = {str(key): scalar(value) for key, value in params.items()}
    labels["test"] = item.nodeid
    return labels


def _to_microseconds(samples: list[float]) -> list[float]:
    return [seconds * _MICROSECONDS_PER_SECOND for seconds in samples]


def _to_tera_per_second(amount: float, samples: list[float]) -> list[float]:
    return [float(amount) / seconds / _TERA for seconds in samples]
