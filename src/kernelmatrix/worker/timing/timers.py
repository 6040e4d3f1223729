"""Time a function on the device: warm up until it stops getting faster, then sample until the median is stable.

A "sample" is the time of one call. In this module, a "batch" is a group of samples that are taken together.
"""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from ...model.results import spread_of
from ...model.targets import MIB, Target
from ..device import frameworks

T = TypeVar("T")
# Takes a number of samples, and returns the seconds of each one.
Sampler = Callable[[int], list[float]]

_BATCH_SECONDS = 0.025
_STEADY_RATIO = 0.98  # a batch is steady if its median is above this share of the best median so far
_STEADY_BATCHES = 2  # in a row, to end the warm-up

_MAX_MEDIAN_ERROR = 0.005  # the standard error, as a share of the median
_MIN_BATCHES = 4  # one batch is not enough: the machine may be unusually fast or slow during all of it
_MIN_SAMPLES = 10
_MIN_SAMPLES_OF_SLOW_CALL = 3
_SLOW_CALL_FACTOR = 10  # a call is slow if sampling has taken this many times the time limit
_MAX_SAMPLES = 1000

_MIN_SECONDS = 1e-9  # so that no duration is zero
_MIN_WALL_CLOCK_SAMPLE = 50e-6  # shorter calls are timed several at once
_FLUSH_BYTES = 256 * MIB  # no smaller than any target's last-level cache
_MAX_FLUSHES = 16

_clock = time.perf_counter  # saved before a test can freeze time


class Timing(NamedTuple):
    """How a function was timed, and the seconds that each sampled call took."""

    method: str
    seconds: list[float]


class _EventTiming(NamedTuple):
    device_seconds: list[float]  # of each call
    launch_seconds: float  # the median time that the host spent on a call


def wait_for(result: T) -> T:
    """Return `result` once it is computed. JAX returns an array before it has computed the values."""
    jax = frameworks.imported_module("jax")
    if jax is not None:
        jax.block_until_ready(result)
    return result


def measure(fn: Callable[[], object], first_result: object, target: Target, max_seconds: float) -> Timing:
    """Time `fn()` with the method that suits its framework. The warm-up and the sampling each get `max_seconds`."""
    jax = frameworks.imported_module("jax")
    if jax is not None and any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(first_result)):
        method = "wall clock"
        sampler = _wall_clock_sampler(lambda: jax.block_until_ready(fn()))
    elif device := frameworks.torch_device_module(target):
        method = "device events"
        sampler = _device_event_sampler(fn, device, target)
    else:
        method = "wall clock"
        sampler = _wall_clock_sampler(fn)

    batch_size = _warm_up(sampler, max_seconds)
    return Timing(method, _collect_samples(sampler, batch_size, max_seconds))


def _warm_up(sampler: Sampler, max_seconds: float) -> int:
    """Run batches until they stop getting faster. Return the number of samples that fills a batch."""
    deadline = _clock() + max_seconds
    best_median = math.inf
    steady_batches = 0
    batch_size = 1
    while steady_batches < _STEADY_BATCHES and _clock() < deadline:
        started = _clock()
        median = statistics.median(sampler(batch_size))
        elapsed = max(_clock() - started, _MIN_SECONDS)
        is_no_faster = median > best_median * _STEADY_RATIO
        is_long_enough = elapsed > _BATCH_SECONDS / 2
        if is_no_faster and is_long_enough:
            steady_batches += 1
        else:
            steady_batches = 0
        best_median = min(best_median, median)
        batch_size = min(math.ceil(batch_size * _BATCH_SECONDS / elapsed), _MAX_SAMPLES)
    return batch_size


def _collect_samples(sampler: Sampler, batch_size: int, max_seconds: float) -> list[float]:
    """Take samples until there are enough, and either the median is stable or the time is up."""
    started = _clock()
    samples = sampler(batch_size)
    while len(samples) < _MAX_SAMPLES:
        elapsed = _clock() - started
        min_samples = _MIN_SAMPLES
        if elapsed >= _SLOW_CALL_FACTOR * max_seconds:
            min_samples = _MIN_SAMPLES_OF_SLOW_CALL
        is_stable = _median_error(samples) < _MAX_MEDIAN_ERROR and len(samples) >= _MIN_BATCHES * batch_size
        if len(samples) >= min_samples and (elapsed > max_seconds or is_stable):
            break
        samples += sampler(batch_size)
    return samples


def _median_error(samples: list[float]) -> float:
    """Return the standard error of the median, as a share of the median."""
    return math.sqrt(math.pi / 2 / len(samples)) * (spread_of(samples) or 0)


def _wall_clock_sampler(fn: Callable[[], object]) -> Sampler:
    """Return a sampler that times `fn()` on the host's clock."""
    calls_per_sample = 1

    def take_sample() -> float:
        nonlocal calls_per_sample
        started = _clock()
        for _ in range(calls_per_sample):
            fn()
        seconds = max(_clock() - started, _MIN_SECONDS) / calls_per_sample
        calls_per_sample = max(calls_per_sample, math.ceil(_MIN_WALL_CLOCK_SAMPLE / seconds))
        return seconds

    return lambda count: [take_sample() for _ in range(count)]


def _device_event_sampler(fn: Callable[[], object], device: Any, target: Target) -> Sampler:
    """Return a sampler that times `fn()` with torch's device events, and flushes the cache before each call."""
    torch = frameworks.imported_module("torch")
    flush_buffer = torch.empty(_FLUSH_BYTES // 4, dtype=torch.int32, device=target.device)

    def time_calls(call: Callable[[], object], count: int, flushes: int) -> _EventTiming:
        events = [(device.Event(enable_timing=True), device.Event(enable_timing=True)) for _ in range(count)]
        launch_seconds = []
        for start, end in events:
            for _ in range(flushes):
                flush_buffer.zero_()
            started = _clock()
            start.record()
            call()
            end.record()
            launch_seconds.append(_clock() - started)
        device.synchronize()
        device_seconds = [max(start.elapsed_time(end) / 1e3, _MIN_SECONDS) for start, end in events]
        return _EventTiming(device_seconds, statistics.median(launch_seconds))

    # Flushing also keeps the device busy while the CPU launches the call. An idle device would wait for the CPU, and
    # we would measure that wait.
    flush_seconds = min(time_calls(flush_buffer.zero_, count=5, flushes=1).device_seconds)
    launch_seconds = time_calls(fn, count=3, flushes=1).launch_seconds
    flushes = min(math.ceil(2 * launch_seconds / flush_seconds), _MAX_FLUSHES)
    return lambda count: time_calls(fn, count, flushes).device_seconds
