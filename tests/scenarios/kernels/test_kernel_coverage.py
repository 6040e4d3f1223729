"""Which kernels ran where: recorded from real Triton and JAX, and shown by `kernels`, the audit and the summary."""

import json
import shutil

import jsonschema
import pytest

from harness import CPU, SUITE
from kernelmatrix import schemas

GPU = f'{CPU}[platforms.gpu]\ntarget = "gfx950"\nemulate = "cpu"\n'
LIBRARY = """
    import triton, triton.language as tl
    import maths

    @triton.jit
    def negate(value): return -value

    @triton.autotune([triton.Config({}, num_warps=1), triton.Config({}, num_warps=2)], key=[])
    @triton.jit
    def apply(x, ACTIVATION: tl.constexpr): tl.store(x, ACTIVATION(maths.twice(tl.load(x))))

    @triton.jit
    def fill(x, SIZE: tl.constexpr = 1): tl.store(x + tl.arange(0, SIZE), 1)

    @triton.jit
    def fatal(x): tl.store(x, 2)

    @triton.jit
    def broken(x): tl.store(x + tl.arange(0, 3), 3)

    @triton.jit
    def in_script(x): tl.store(x, 4)

    @triton.jit
    def unused(x): tl.store(x, 5)
"""
MATHS = """
    import triton

    @triton.jit
    def add(a, b): return a + b

    @triton.jit
    def twice(value): return add(value, value)
"""
TESTS = """
    import torch, library

    @pytest.fixture
    def x(target): return torch.ones(1, device=target.device)

    def test_helpers(x):
        library.apply[(1,)](x, library.negate)
        assert x.item() == -2

    @pytest.mark.parametrize("again", [0, 1])
    def test_fill(x, again): library.fill[(1,)](x)

    def test_no_kernel(x): assert x.sum() == 1
    def test_broken(x): library.broken[(1,)](x)

    def test_fatal(x):
        library.fatal[(1,)](x)
        os._exit(1)
"""
SCRIPT = """
    import sys, torch
    sys.path.append(".")
    import library
    library.in_script[(1,)](torch.ones(1, device="cuda" if torch.cuda.is_available() else "cpu"))
"""


def launches(run):
    """The names of the kernels that each test launched."""
    return {
        test["id"].rpartition("::")[2]: sorted(kernel.rpartition(":")[2] for kernel in test["kernels"])
        for test in run.result["tests"]
    }


def grid(project, *args):
    listing = project.command("kernels", "--json", *args).json
    jsonschema.validate(listing, schemas.schema_for("kernels"))
    return {kernel["name"]: kernel["sessions"] for kernel in listing["kernels"]}


@pytest.fixture
def library(real_project):
    real_project.configure(f'{SUITE}\n[suites.scripts]\nscripts = ["script.py"]', GPU)
    for name, text in {"library.py": LIBRARY, "maths.py": MATHS, "script.py": SCRIPT, "conftest.py": ""}.items():
        real_project.write(name, text)
    real_project.tests(TESTS)
    return real_project


def test_triton_kernels_are_recorded_for_each_test_and_listed_for_each_session(library):
    expected = {
        "test_helpers": ["apply", "negate"],
        "test_fill[0]": ["fill"],
        "test_fill[1]": ["fill"],
        "test_no_kernel": [],
        "test_broken": ["broken"],
        "test_fatal": ["fatal"],
        "script.py": ["in_script"],
    }
    for run in (library.run("-n", "0"), library.emulate("-n", "0")):
        assert launches(run) == expected
        assert run.result["kernel_calls"]["library.py:8:apply"] == ["maths.py:4:add", "maths.py:7:twice"]

    states = dict.fromkeys(["negate", "apply", "fill", "in_script", "add", "twice"], "passed")
    states |= {"fatal": "failed", "broken": "failed", "unused": "not_launched"}
    assert grid(library) == {name: {"cpu": state, "gpu_emulated": state} for name, state in states.items()}
    assert "unused     not_launched  not_launched  library.py:25\n" in library.command("kernels").output

    def audit(*args):
        return library.command("audit", "--json", *args)

    assert list(audit().found("never_launched")) == ["library.py::unused"]
    audit("--accept")
    library.write("library.py", "\n\n" + LIBRARY)
    assert audit("--fail").found("never_launched") == {}


def test_a_kept_compiled_kernel_counts_in_every_test_and_shard_and_is_missed_when_it_stops(real_project):
    real_project.configure(f"{SUITE}emulation-budget = 1", GPU)
    for name, text in {"library.py": LIBRARY, "maths.py": MATHS, "conftest.py": ""}.items():
        real_project.write(name, text)
    real_project.tests("""
        import functools, torch, library

        @functools.cache
        def compiled(): return library.fill.warmup(torch.float32, grid=(1,))

        @pytest.mark.parametrize("number", range(4))
        def test_kept(number):
            if "FALL_BACK" not in os.environ:
                compiled()[(1, 1, 1)](torch.zeros(1, device="cuda"), 1)

        def test_too_large(): library.fatal[(1 << 30,)](torch.zeros(1, device="cuda"))
        def test_only_warmed_up(): library.unused.warmup(torch.float32, grid=(1,))
    """)
    for shard in ("1/2", "2/2"):
        real_project.emulate("-n", "0", "--shard", shard)
    tests = []
    for path in real_project.root.glob("results/*of2/result.json"):
        tests += json.loads(path.read_text())["tests"]
    assert [test["kernels"] for test in tests if "kept" in test["id"]] == [["library.py:12:fill"]] * 4
    launched = {name: sessions["gpu_emulated"] for name, sessions in grid(real_project).items()}
    assert (launched["fill"], launched["fatal"], launched["unused"]) == ("passed", "compiled", "not_launched")

    baseline = shutil.move(real_project.root / "results", real_project.scratch / "baseline")
    real_project.emulate("-n", "0", FALL_BACK="1")
    summary = real_project.summary("--baseline", str(baseline))
    assert summary.finding("no_longer_launched")["subject"] == "gpu_emulated: library.py::fill"
    assert (
        summary.status == 0 and "<code>unused</code><small>library.py:25" in (summary.folder / "index.html").read_text()
    )


PALLAS = """
    import functools, jax, jax.numpy as jnp
    from jax.experimental import pallas as pl

    def scaled(value, factor): return factor * value
    def scale(x_ref, y_ref, factor): y_ref[...] = scaled(x_ref[...], factor)
    def idle(x_ref, y_ref): y_ref[...] = x_ref[...]

    @jax.jit
    def double(x):
        call = pl.pallas_call(functools.partial(scale, factor=2), x, name="another_name", interpret=True)
        return jax.lax.fori_loop(0, 1, lambda _, x: call(x), x)

    def never(x): return pl.pallas_call(idle, x)(x)

    @pytest.mark.parametrize("again", range(3))
    def test_double(again): assert double(jnp.ones((8, 128))).sum() == 2048
    def test_no_kernel(): assert jnp.ones(2).sum() == 2
"""


@pytest.mark.parametrize("environment", ["cpu", "newest_jax"])
def test_a_pallas_kernel_counts_in_every_test_though_jax_traces_it_once(project, python_of, environment):
    project.python = python_of(environment)
    project.tests(PALLAS)
    # Without the TPU interpreter's callbacks, JAX dispatches in C++ from the second call on, as it does on a device.
    project.write("conftest.py", "import jax.experimental.pallas.tpu as tpu\ntpu.set_tpu_interpret_mode(None)")
    run = project.run("-n", "0")
    assert launches(run) == {**{f"test_double[{again}]": ["scale"] for again in range(3)}, "test_no_kernel": []}
    ((called,),) = run.result["kernel_calls"].values()
    assert called.endswith(":scaled")
    assert grid(project) == {"scale": {"cpu": "passed"}, "idle": {"cpu": "not_launched"}}
