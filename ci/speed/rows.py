"""Each row sets its work up, and gives a function for each side. Ours comes first."""

import dataclasses
import functools
import json
import shutil
import subprocess
import sys
import time

import selection_rows
import uv
from projects import FRAMEWORKS, KERNELMATRIX, NOX, REPOSITORY, run

from kernelmatrix.model.results import Outcome, Result, TestResult, status_of
from kernelmatrix.results import store
from kernelmatrix.system import checkout

_BY_HAND = [*NOX, "-f", "by_hand.py", "--"]
_QUICK = """
import os, time
import pytest, torch

@pytest.mark.parametrize("n", range(20))
def test_it(n):
    if path := os.environ.get("TIMES"):
        with open(path, "a") as times:
            print(os.getpid(), time.time(), file=times)
    if n == 10 and os.environ.get("CRASH") == os.path.basename(__file__):
        os.abort()
    assert torch.ones(n).sum() == n
"""
_KERNEL = """
import torch, triton
import triton.language as tl

@triton.jit
def double(x, N: tl.constexpr):
    tl.store(x + tl.arange(0, N), 2 * tl.load(x + tl.arange(0, N)))

def test_it():
    for n in (16, 32, 64):
        double[(1,)](x := torch.ones(n, device="cuda"), n)
        assert x.sum() == 2 * n
"""


def _quick(workshop, name="quick"):
    files = {f"tests/test_{n}.py": _QUICK for n in range(10)} | {"tests/conftest.py": "import torch, triton, jax\n"}
    return workshop.project(name, files, packages=FRAMEWORKS, suite=f"preload = {FRAMEWORKS}\n")


def _python(root):
    run([*NOX, "-s", "cpu", "--install-only"], root)
    return str(root / ".nox/cpu/bin/python")


def _time_and_memory(command, root):
    """In two runs, because a short peak needs so many looks that they take time."""
    return lambda: run(command, root, watch=0.05) | run(command, root)


def _times(root):
    lines = (root / "times").read_text().splitlines()
    (root / "times").unlink()
    return [(pid, float(when)) for pid, when in map(str.split, lines)]


def warm(workshop, workers):
    root, option = _quick(workshop), f"-n{workers}"
    commands = {"kernelmatrix": [*NOX, "-s", "cpu", "--", option], "by hand": [*_BY_HAND, option]}
    return {label: _time_and_memory(command, root) for label, command in commands.items()}


def crash(workshop):
    """With one worker, so that the next test has to wait for its replacement."""
    root = _quick(workshop)

    def side(command):
        run(command, root, status=1, CRASH="test_5.py", TIMES="times")
        times = _times(root)
        last = sum(pid == times[0][0] for pid, _ in times) - 1
        return {"s": times[last + 1][1] - times[last][1]}

    commands = {"kernelmatrix": [*NOX, "-s", "cpu", "--", "-n1"], "xdist": [_python(root), "-m", "pytest", "-n1"]}
    return {label: functools.partial(side, command) for label, command in commands.items()}


def isolated(workshop):
    """One test in each file, because pytest-fkit isolates tests and not files."""
    files = {f"tests/test_{n}.py": "import torch\ndef test_it(): assert torch.ones(3).sum() == 3\n" for n in range(30)}
    root = workshop.project(
        "isolated", files, packages=["torch", "numpy"], suite='isolate = "file"\npreload = ["torch"]\n'
    )
    python = _python(root)
    subprocess.run(
        [uv.find_uv_bin(), "pip", "install", "-q", "--no-deps", f"--target={root}/fkit", "pytest-fkit==0.11.0"],
        check=True,
    )
    shutil.copy(shutil.which("env"), root / "fkit")
    fkit = [python, "-m", "pytest", "tests", "--fkit", "--fkit-workers=2", "--fkit-mode=isolate"]
    return {
        "kernelmatrix": lambda: run([*NOX, "-s", "cpu", "--", "-n2"], root),
        "xargs": lambda: run(["sh", "-c", 'ls tests/*.py | xargs -P2 -n1 "$0" -m pytest -q', python], root),
        # After a failure it resets the GPUs, if it can find the vendor's tool.
        "pytest-fkit": lambda: run(fkit, root, PYTHONPATH=f"{root}/fkit", PATH=f"{root}/fkit"),
    }


def _trivial(workshop, number):
    test = "import pytest\n@pytest.mark.parametrize('n', range(100))\ndef test_it(n): pass\n"
    return workshop.project(f"trivial-{number}", {f"tests/test_{n}.py": test for n in range(number // 100)})


def trivial(workshop):
    root = _trivial(workshop, 10_000)
    pytest = [_python(root), "-m", "pytest", "-n2", "--junitxml=junit.xml", "tests"]
    return {"kernelmatrix": lambda: run([*NOX, "-s", "cpu", "--", "-n2"], root), "pytest": lambda: run(pytest, root)}


def growth(workshop):
    command = [*NOX, "-s", "cpu", "--", "-n2"]
    roots = {f"{number:,} tests": _trivial(workshop, number) for number in (10_000, 100_000)}
    return {label: functools.partial(run, command, root, watch=0.5) for label, root in roots.items()}


def fresh(workshop):
    """To the first test, with each installer's cache of downloads warm."""
    root = _quick(workshop, "fresh")

    def side(command):
        shutil.rmtree(root / ".nox", ignore_errors=True)
        started = time.time()
        run(command, root, TIMES="times")
        return {"s": min(when for _, when in _times(root)) - started}

    return {"kernelmatrix": lambda: side([*NOX, "-s", "cpu", "--", "-n2"]), "by hand": lambda: side([*_BY_HAND, "-n2"])}


def listing(workshop):
    root = workshop.project("listing", {"tests/test_it.py": "", "empty.py": "import nox\n"})
    with (root / "pyproject.toml").open("a") as matrix:
        for target in ("gfx942", "gfx950", "sm_90", "v6e"):
            matrix.write(f'[tool.kernelmatrix.platforms.on_{target}]\ntarget = "{target}"\nemulate = "cpu"\n')

    def side(*args, status=0):
        return {"s": sum(run([*NOX, "-l", *args], root, status=status)["s"] for _ in range(10)) / 10}

    return {"kernelmatrix": side, "empty": lambda: side("-f", "empty.py", status=3)}


def summary(workshop):
    """50,000 tests in each of 20 sessions. One in 50 skips, and one in 1,000 fails."""
    root = workshop.project("summary", {"tests/test_it.py": ""})
    for session in (f"s{n}" for n in range(20)):
        tests = tuple(map(_made_up, range(50_000)))
        status = status_of(tests, ())
        (root / "results" / session).mkdir(parents=True, exist_ok=True)
        result = Result(session=session, platform=session, started="", source=checkout.source(root), tests=tests)
        store.write(root / "results" / session, dataclasses.replace(result, finished=True, exit_status=status))
    ours = [*KERNELMATRIX, "summary"]
    theirs = [
        sys.executable,
        "-m",
        "junitparser",
        "merge",
        *map(str, root.glob("results/s[0-9]*/junit.xml")),
        "all.xml",
    ]
    return {
        "kernelmatrix": lambda: run(ours, root, status=1, watch=0.5),
        "junitparser": lambda: run(theirs, root, watch=0.5),
    }


def _made_up(number):
    name = f"tests/kernels/test_op_{number // 500}.py::test_forward[bfloat16-{number}]"
    if number % 1000 == 1:
        return TestResult(name, "main", Outcome.FAILED, "AssertionError: not close", detail="E   mismatch\n" * 40)
    outcome, reason = (Outcome.PASSED, "") if number % 50 else (Outcome.SKIPPED, "needs 2 GPUs")
    return TestResult(name, "main", outcome, reason, duration=0.01, log="logs/001-main/worker-1.log")


def compiled(workshop):
    """What an emulated run adds to Triton's cache, when that is warm and when it is empty."""
    emulated = 'platforms = "gpu"\n[tool.kernelmatrix.platforms.gpu]\ntarget = "gfx950"\nemulate = "cpu"\n'
    root = workshop.project("compiled", {"tests/test_it.py": _KERNEL}, packages=FRAMEWORKS[:2], suite=emulated)
    cache = root / ".nox/gpu_emulated/cache/triton"

    def side(*, again):
        if not again:
            shutil.rmtree(cache, ignore_errors=True)
        started = time.time()
        seconds = run([*NOX, "-s", "gpu_emulated"], root)
        return seconds | {"kernels": sum(each.stat().st_mtime > started for each in cache.glob("*/*.hsaco"))}

    return {"again": lambda: side(again=True), "first": lambda: side(again=False)}


def kernels(workshop):
    """The CPU time of five kernels: in the native engine, in Triton's stock interpreter, and in eager torch."""
    root = workshop.project("kernels", {"tests/test_it.py": ""}, packages=FRAMEWORKS[:2])
    run([*NOX, "-s", "cpu", "--install-only"], root)
    command = [root / ".nox/cpu/bin/python", REPOSITORY / "ci/speed/kernel_times.py"]
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

    def side(name):
        run([*command, name], root, PYTHONPATH=str(REPOSITORY / "src"), TRITON_CACHE_DIR=str(root / "cache"), **threads)
        times = json.loads((root / "output.log").read_text().splitlines()[-1])
        return {f"ms for {kernel}": seconds * 1000 for kernel, seconds in times.items()}

    return {name: functools.partial(side, name) for name in ("native", "stock", "torch")}


ROWS = {
    **{row.__name__: row for row in (selection_rows.launches, selection_rows.recording, selection_rows.choosing)},
    "warm-2": functools.partial(warm, workers=2),
    "warm-4": functools.partial(warm, workers=4),
    **{each.__name__: each for each in (crash, isolated, trivial, fresh, listing, summary, growth, compiled, kernels)},
}
