"""The rows for kernel coverage and for test selection."""

import json
import os
import time

from projects import FRAMEWORKS, NOX, REPOSITORY, run

from kernelmatrix.config import load
from kernelmatrix.selection import checkout_state
from kernelmatrix.selection.checkout_changes import Checkout
from kernelmatrix.selection.choose_tests import choose_tests

_EMULATED = 'platforms = "gpu"\n[tool.kernelmatrix.platforms.gpu]\ntarget = "sm_90"\nemulate = "cpu"\n'
_SMALL_TESTS = """
import pytest, torch
from refkernels.triton import gemm, rowwise

@pytest.mark.parametrize("seed", range(300))
def test_it(seed):
    torch.manual_seed(seed)
    x = torch.randn(64, 64, device="cuda", dtype=torch.half)
    torch.testing.assert_close(rowwise.softmax(gemm.matmul(x, x)), (x @ x).softmax(-1), atol=0.05, rtol=0.05)
"""
_STOPWATCH = """
import time
from _kernelmatrix.worker.launches import triton_launches

original, seconds = triton_launches.record_launch, []

def timed(*args):
    started = time.perf_counter()
    original(*args)
    seconds.append(time.perf_counter() - started)

triton_launches.record_launch = timed

def pytest_sessionfinish():
    with open("recording-seconds", "w") as file:
        print(sum(seconds), file=file)
"""


def launches(workshop):
    """The share of small tests' time that goes to recording their kernels. It is too small to show between two runs."""
    files = {"tests/test_it.py": _SMALL_TESTS, "conftest.py": _STOPWATCH}
    root = workshop.project("launches", files, packages=FRAMEWORKS[:2], suite=_EMULATED)

    def side():
        run([*NOX, "-s", "gpu_emulated", "--", "-n0"], root, PYTHONPATH=str(REPOSITORY / "src"))
        tests = json.loads((root / "results/gpu_emulated/result.json").read_text())["tests"]
        return {"%": 100 * float((root / "recording-seconds").read_text()) / sum(test["duration"] for test in tests)}

    return {"kernelmatrix": side}


def recording(_workshop):
    """This repository's own kernel suite, emulated."""
    command = [*NOX, "-s", "cuda_emulated", "--", "--suite", "kernels"]

    def side(*args):
        return run([*command, *args], REPOSITORY, log=REPOSITORY / "results/speed.log")

    (REPOSITORY / "results").mkdir(exist_ok=True)
    return {"--record": lambda: side("--record"), "plain": side}


def choosing(workshop):
    """From reading the checkout and the map to the list of tests, after an edit of one of 1,000 modules."""
    files = {"conftest.py": ""}
    for number in range(1000):
        files[f"tests/test_{number}.py"] = (
            f"import pytest\nfrom library import op_{number}\n"
            f"@pytest.mark.parametrize('size', range(100))\ndef test_it(size): op_{number}.run_{number}(size)\n"
        )
        files[f"library/op_{number}.py"] = f"def run_{number}(size): return size\n"
    root = workshop.project("choosing", files)
    run([*NOX, "-s", "cpu", "--", "--record"], root)
    conditions = json.loads((root / "results/cpu/test-map.json").read_text())["conditions"]
    (root / "library/op_0.py").write_text("def run_0(size): return size + 1\n")

    def side():
        started = time.monotonic()
        matrix = load(root)
        tests = {path for path in files if path.startswith("tests/")}
        checkout = Checkout(root, checkout_state.file_digests(matrix), os.environ, tests, tests, ("output.log",))
        choice = choose_tests(matrix.results, "cpu", conditions, checkout)
        assert len(choice.suites["main"].unchanged) == 99_900
        return {"s": time.monotonic() - started}

    return {"kernelmatrix": side}
