"""Timing with events, on a made-up GPU that runs its queue on a clock of its own."""

import types

import pytest

from kernelmatrix.model.targets import BUILT_IN
from kernelmatrix.worker.device import frameworks
from kernelmatrix.worker.timing import timers


class Gpu:
    def __init__(self):
        self.host = self.busy_until = 0.0
        self.cache_is_cold = False

    def enqueue(self, host_us, device_us):
        self.host += host_us * 1e-6
        self.busy_until = max(self.busy_until, self.host) + device_us * 1e-6
        return self.busy_until

    def synchronize(self):
        self.host = max(self.host, self.busy_until)

    def zero_(self):
        self.cache_is_cold = True
        self.enqueue(5, 90)

    def Event(self, enable_timing):
        event = types.SimpleNamespace(elapsed_time=lambda end: (end.at - event.at) * 1e3)
        event.record = lambda: setattr(event, "at", self.enqueue(2, 0))
        return event


@pytest.mark.parametrize("launch_us", [10, 400])
def test_a_slow_host_and_a_warm_cache_are_left_out(monkeypatch, launch_us):
    gpu = Gpu()
    torch = types.SimpleNamespace(empty=lambda *_, **__: gpu, int32=None)
    monkeypatch.setattr(frameworks, "imported_module", {"torch": torch}.get)
    monkeypatch.setattr(frameworks, "torch_device_module", lambda _: gpu)
    monkeypatch.setattr(timers, "_clock", lambda: gpu.host)

    def kernel():
        gpu.enqueue(launch_us, 5 if gpu.cache_is_cold else 1)
        gpu.cache_is_cold = False

    method, seconds = timers.measure(kernel, None, BUILT_IN["sm_90"], 1.0)
    assert method == "device events" and seconds == pytest.approx([5e-6] * len(seconds))
