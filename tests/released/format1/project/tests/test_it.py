import os
import time

import pytest


def test_the_environment():
    assert os.environ["GREETING"] == "hello" and os.environ["MODE"] in ("plain", "other")


def test_the_target(target):
    assert (target.name, target.arch, target.vendor, target.kind, target.device) == ("cpu",) * 5
    assert target.has("bf16") and "fp8" in target.features and "python" in target.backends
    assert (target.fp8, dict(target.limits), target.emulated) == ("float8_e4m3fn", {}, False)


@pytest.mark.requires("bf16", exclusive=True)
def test_a_need_that_is_met(target):
    assert target.has("bf16")


@pytest.mark.requires("mxfp8", "amd", devices=2)
def test_a_need_that_is_unmet(target):
    assert target.vendor == "amd"


@pytest.mark.known_gap("cpu", reason="rounds wrongly", error=AssertionError, outcome="failed", strict=True)
def test_a_marked_gap():
    assert round(0.5) == 1


def test_a_configured_gap():
    raise NotImplementedError


@pytest.mark.tolerance("cpu", dtypes="fp16", atol=0.5, reason="has fewer bits")
def test_tolerances(tolerance):
    assert tolerance("float16", atol=0.01, rtol=0.01) == {"atol": 0.5, "rtol": 0.01}
    assert tolerance("bfloat16", atol=0.01) == {"atol": 0.03}


def test_a_skip():
    pytest.skip()


@pytest.mark.op("total")
def test_total(bench, impl):
    numbers = list(range(100))
    assert bench(lambda: sum(numbers), variant="small", bytes=800, flops=100, reference=4950, max_seconds=0.01) == 4950


def test_that_can_hang():
    if marker := os.environ.get("HANG"):
        open(marker, "w").close()
        time.sleep(600)
    assert not marker
