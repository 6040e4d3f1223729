"""Timing a callable on the device: warm until it has stopped getting quicker, and sample until the median is sure."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable
from typing import Any, TypeVar

from ...model.results import spread_of
from ...model.targets import MIB, Target
from ..device import frameworks

T = TypeVar("T")
# Takes a number of samples, and gives each one's seconds.
Sampler = Callable[[int], list[float]]

_BATCH_SECONDS = 0.025
_SETTLED = 0.98  # of the best batch so far
_SURE_ENOUGH = 0.005  # the standard error of the median
_FEWEST_SAMPLES, _FEWEST_OF_A_SLOW_CALL, _MOST_SAMPLES = 10, 3, 1000
_SHORTEST_SAMPLE = 50e-6  # by the wall clock; shorter calls are timed several at once
_FLUSH_BYTES = 256 * MIB  # no smaller than any target's last-level cache
_MOST_FLUSHES = 16

_clock = time.perf_counter  # before a test freezes time


def completed(result: T) -> T:
    """JAX returns before it has computed."""
    jax = frameworks.imported("jax")
    if jax is not None:
        jax.block_until_ready(result)
    return result


def measure(fn: Callable[[], object], first_result: object, target: Target, cap: float) -> tuple[str, list[float]]:
    """The method's name, and the seconds that each sampled call took. Warming and sampling each get `cap`."""
    jax = frameworks.imported("jax")
    uses_jax = jax is not None and any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(first_result))
    if not uses_jax and (device := frameworks.torch_device(target)):
        method, sampler = "device events", _events(fn, device, target)
    else:
        method, sampler = "wall clock", _wall_clock((lambda: jax.block_until_ready(fn())) if uses_jax else fn)
    return method, _sample(sampler, _warm(sampler, cap), cap)


def _warm(sampler: Sampler, cap: float) -> int:
    """Until two batches in a row are no quicker. Gives the size of a batch."""
    deadline, best, calm, size = _clock() + cap, math.inf, 0, 1
    while calm < 2 and _clock() < deadline:
        started = _clock()
        median = statistics.median(sampler(size))
        took = max(_clock() - started, 1e-9)
        calm = calm + 1 if median > best * _SETTLED and took > _BATCH_SECONDS / 2 else 0
        best, size = min(best, median), min(math.ceil(size * _BATCH_SECONDS / took), _MOST_SAMPLES)
    return size


def _sample(sampler: Sampler, batch: int, cap: float) -> list[float]:
    started, samples = _clock(), sampler(batch)
    while len(samples) < _MOST_SAMPLES:
        spent, error = _clock() - started, math.sqrt(math.pi / 2 / len(samples)) * (spread_of(samples) or 0)
        enough = len(samples) >= (_FEWEST_SAMPLES if spent < 10 * cap else _FEWEST_OF_A_SLOW_CALL)
        # One batch can be steady and still have caught the machine in an odd moment.
        if enough and (spent > cap or (error < _SURE_ENOUGH and len(samples) >= 4 * batch)):
            break
        samples += sampler(batch)
    return samples


def _wall_clock(fn: Callable[[], object]) -> Sampler:
    calls = 1

    def sample() -> float:
        nonlocal calls
        started = _clock()
        for _ in range(calls):
            fn()
        seconds = max(_clock() - started, 1e-9) / calls
        calls = max(calls, math.ceil(_SHORTEST_SAMPLE / seconds))
        return seconds

    return lambda count: [sample() for _ in range(count)]


def _events(fn: Callable[[], object], device: Any, target: Target) -> Sampler:
    torch = frameworks.imported("torch")
    cache = torch.empty(_FLUSH_BYTES // 4, dtype=torch.int32, device=target.device)

    def timed(call: Callable[[], object], count: int, flushes: int) -> tuple[list[float], float]:
        """The device's seconds for each call, and the host's for a usual one."""
        pairs = [(device.Event(enable_timing=True), device.Event(enable_timing=True)) for _ in range(count)]
        launches = []
        for start, end in pairs:
            for _ in range(flushes):
                cache.zero_()
            started = _clock()
            start.record()
            call()
            end.record()
            launches.append(_clock() - started)
        device.synchronize()
        return [max(start.elapsed_time(end) / 1e3, 1e-9) for start, end in pairs], statistics.median(launches)

    # Flushing also keeps the device busy while the host launches. If it fell idle, we would time the host.
    flushing, launching = min(timed(cache.zero_, 5, 1)[0]), timed(fn, 3, 1)[1]
    flushes = min(math.ceil(2 * launching / flushing), _MOST_FLUSHES)
    return lambda count: timed(fn, count, flushes)[0]
